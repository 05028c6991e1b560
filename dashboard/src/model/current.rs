//! The current cells, as of one size of the ledger.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use congruence_ledger::{BreakFlags, Error, Ledger, Snapshot, Tracker};
use congruence_numerics::Op;
use congruence_schema::{
    Change, Id, Matrix, RecordedCell, Run, ShardGroup, UnknownName, Waiver, WaiverStanding,
    status_file,
};
use jiff::Timestamp;
use parking_lot::Mutex;

/// The current cells and their join.
pub(crate) struct Current {
    pub snapshot: Arc<Snapshot>,
    pub matrix: Matrix,
    pub incomplete_groups: Vec<ShardGroup>,
    pub waivers: Vec<Waiver>,
    pub recent: RecentChanges,
    status_file: OnceLock<Bytes>,
}

impl Current {
    /// It goes on from the `last` reading, and unpacks only the cells that are new since.
    pub(crate) async fn read(ledger: &Ledger, last: Option<&Self>) -> Result<Self, Error> {
        let reader = last.map_or(ledger.clone(), |it| ledger.knowing(it.snapshot.clone()));
        let snapshot = Arc::new(reader.snapshot().await?);
        let ledger = ledger.knowing(snapshot.clone());
        Ok(Self {
            recent: RecentChanges::read(&snapshot, last.map(|it| &it.recent), &ledger).await?,
            matrix: Matrix::of(&snapshot.cells, Op::names()),
            waivers: ledger.waivers().await?,
            incomplete_groups: ledger.incomplete_groups().await?,
            status_file: OnceLock::new(),
            snapshot,
        })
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
        let is_recorded = self.matrix.ops.iter().any(|row| row.op == name);
        if is_recorded { Ok(()) } else { name.parse::<Op>().map(drop) }
    }
}

/// What is broken, and what else has changed since last night.
pub(crate) struct RecentChanges {
    /// By the id of the current cell.
    pub changes: HashMap<Id, Change>,
    /// The next reading takes it, and goes on from here.
    tracker: Mutex<Option<Tracker>>,
    /// What the changes are counted from, unless nothing has been measured twice.
    pub since: Option<Since>,
    pub flags: Arc<BreakFlags>,
    /// The runs of the cells, by id.
    pub runs: HashMap<Id, Run>,
}

#[derive(Clone, Copy)]
pub(crate) enum Since {
    LastNight,
    /// The ledger does not reach back to last night.
    FirstRun,
}

impl RecentChanges {
    pub(crate) async fn read(
        Snapshot { size, cells, .. }: &Snapshot,
        last: Option<&Self>,
        ledger: &Ledger,
    ) -> Result<Self, Error> {
        let mut tracker = match last.and_then(|it| it.tracker.lock().take()) {
            Some(tracker) => tracker,
            None => ledger.tracker_at(*size).await?,
        };
        ledger.follow(&mut tracker, *size, |_, _| {}).await?;
        ledger.keep(&mut tracker).await;

        let breaks = &tracker.breaks;
        let turns = Vec::from_iter(cells.iter().filter_map(|it| breaks.of(it.key)));
        let found = ledger.changes_of(&turns).await?.into_iter();
        let mut found: HashMap<Id, Change> = found.map(|(it, _)| (it.key, it)).collect();
        let item = |it: &RecordedCell| Some((it.id, found.remove(&it.key)?));
        let since = match cells.iter().map(|it| it.cell.measured_at).max() {
            _ if !breaks.has_repeats() => None,
            Some(newest) if breaks.has_night_before(newest) => Some(Since::LastNight),
            _ => Some(Since::FirstRun),
        };
        Ok(Self {
            changes: cells.iter().filter_map(item).collect(),
            since,
            flags: Arc::new(BreakFlags::of(cells, breaks)),
            runs: ledger.runs_of(cells).await?,
            tracker: Mutex::new(Some(tracker)),
        })
    }
}
