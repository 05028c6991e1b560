//! What the routes read.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use congruence_ledger::{Error, KnownCells, Ledger, Snapshot};
use congruence_schema::{
    Id, Matrix, Op, RecordedCell, Refusal, Run, ShardGroup, UnknownName, Waiver, WaiverStanding,
    status_file,
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::{Mutex, Semaphore};

use crate::Settings;
use crate::components::mark::Tally;
use crate::failure::Failure;
use crate::latest::Latest;
use crate::pages::cell::Pasts;

/// How many cells of a key's history are shown.
const HISTORY: u32 = 50;

/// How many runs' counts are remembered.
const TALLIES: usize = 10_000;

#[derive(Clone)]
pub(crate) struct State {
    pub ledger: Ledger,
    pub latest: Arc<Latest>,
    pub pasts: Arc<Pasts>,
    /// The verdicts of each run that has been counted, and how many cells it had then.
    tallies: Arc<Mutex<HashMap<Id, (u64, Tally)>>>,
    pub settings: Arc<Settings>,
    /// A place for each export and each check that may be under way at once.
    pub exports: Arc<Semaphore>,
    pub checks: Arc<Semaphore>,
    /// The same for pushes and cells' pages. Each takes a thread, and may wait for a reading that
    /// needs one too.
    pub pushes: Arc<Semaphore>,
    pub cell_pages: Arc<Semaphore>,
}

/// The current cells and their join.
pub(crate) struct Current {
    pub snapshot: Snapshot,
    pub matrix: Matrix,
    pub incomplete_groups: Vec<ShardGroup>,
    pub waivers: Vec<Waiver>,
    /// Where each cell is in the snapshot.
    places: HashMap<Id, usize>,
    status_file: OnceLock<Bytes>,
}

/// One cell with what surrounds it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Detail {
    #[serde(flatten)]
    pub recorded: RecordedCell,
    /// Whether the matrix still shows it.
    pub current: bool,
    /// The run that measured it.
    pub environment: Option<Run>,
    /// The latest cells of its key, newest first.
    pub history: Vec<RecordedCell>,
}

impl State {
    pub(crate) fn new(ledger: Ledger, settings: Settings) -> Self {
        let (exports, checks) = (Arc::new(Semaphore::new(4)), Arc::new(Semaphore::new(1)));
        Self {
            ledger,
            latest: Arc::default(),
            pasts: Arc::default(),
            tallies: Arc::default(),
            settings: Arc::new(settings),
            exports,
            checks,
            pushes: Arc::new(Semaphore::new(4)),
            cell_pages: Arc::new(Semaphore::new(8)),
        }
    }

    /// The watched files that could not be taken in.
    pub(crate) fn refused(&self) -> Vec<Refusal> {
        self.settings.refusals.as_ref().map(|latest| latest.borrow().clone()).unwrap_or_default()
    }

    pub(crate) async fn current(&self) -> Result<Arc<Current>, Error> {
        Ok(self.board().await?.current.clone())
    }

    /// A run's verdicts. Counting them reads every cell, so it is done once, and only if `may_count`.
    pub(crate) async fn tally(&self, run: &Run, may_count: bool) -> Result<Option<Tally>, Error> {
        let mut tallies = self.tallies.lock().await;
        let known = tallies.get(&run.id).filter(|(cells, _)| *cells == run.recorded_cells);
        if known.is_some() || !may_count {
            return Ok(known.map(|(_, tally)| tally.clone()));
        }
        let tally = Tally::of(self.ledger.cells_of(run).await?.iter().map(|it| it.outcome));
        if tallies.len() >= TALLIES {
            tallies.clear();
        }
        tallies.insert(run.id, (run.recorded_cells, tally.clone()));
        Ok(Some(tally))
    }

    pub(crate) async fn detail(&self, id: &str) -> Result<Detail, Failure> {
        let missing = |why: &dyn std::fmt::Display| {
            Failure::not_found(format!("There is no cell {id:?}: {why}."))
        };
        let id = id.parse().map_err(|error| missing(&error))?;
        let recorded =
            self.ledger.cell(id).await?.ok_or_else(|| missing(&"it may be in another ledger"))?;
        Ok(Detail {
            current: self.board_since(id).await?.current.cell(id).is_some(),
            environment: self.ledger.run(recorded.cell.run).await?,
            history: self.ledger.history(recorded.key, HISTORY).await?,
            recorded,
        })
    }
}

impl KnownCells for Current {
    fn cell(&self, id: Id) -> Option<&RecordedCell> {
        self.cell(id)
    }
}

impl Current {
    pub(crate) async fn read(ledger: &Ledger) -> Result<Self, Error> {
        let snapshot = ledger.snapshot().await?;
        Ok(Self {
            places: snapshot.cells.iter().enumerate().map(|(at, cell)| (cell.id, at)).collect(),
            matrix: Matrix::of(&snapshot.cells),
            waivers: ledger.waivers().await?,
            incomplete_groups: ledger.incomplete_groups().await?,
            status_file: OnceLock::new(),
            snapshot,
        })
    }

    /// The cell with this id, if it is current.
    pub(crate) fn cell(&self, id: Id) -> Option<&RecordedCell> {
        self.places.get(&id).map(|&at| &self.snapshot.cells[at])
    }

    /// Each waiver beside its cell, as of now.
    pub(crate) fn waivers(&self) -> Vec<WaiverStanding> {
        WaiverStanding::of(&self.waivers, &self.snapshot.cells, Timestamp::now())
    }

    /// The cells as a status file.
    pub(crate) fn status_file(&self) -> Bytes {
        self.status_file.get_or_init(|| status_file(&self.snapshot.cells).into()).clone()
    }

    /// Checks that an op is in the catalogue or in the ledger.
    pub(crate) fn check_op(&self, name: &str) -> Result<(), UnknownName> {
        if self.matrix.ops.iter().any(|row| row.op == name) {
            Ok(())
        } else {
            name.parse::<Op>().map(drop)
        }
    }
}
