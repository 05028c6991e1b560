//! Writing runs to the ledger: who collects, on what host, and when.

pub(crate) mod environment;
mod loose_run;

use congruence_ledger::{Error, Ledger};
use congruence_runners::WorkerCommand;
use congruence_schema::{BackendReport, Build, Entry, RecordedCell, Run, RunOpening};
use jiff::Timestamp;
use serde::Serialize;

pub use self::loose_run::LooseRun;

/// Who collects, and with what.
#[derive(Debug, Clone)]
pub struct Collector {
    /// Its name, which is part of every key.
    pub name: String,
    /// The running program.
    pub build: Build,
    /// How to start workers.
    pub worker: WorkerCommand,
}

/// A finished run.
#[derive(Debug, Serialize)]
pub struct Collected {
    /// Its environment and times.
    pub run: Run,
    /// Its cells, in order.
    pub cells: Vec<RecordedCell>,
}

impl Collector {
    pub(crate) fn opening(
        &self,
        started_at: Timestamp,
        seed: u64,
        profile: &str,
        planned_cells: u64,
        backends: Vec<BackendReport>,
    ) -> RunOpening {
        RunOpening {
            collector: self.name.clone(),
            started_at,
            seed,
            profile: profile.to_owned(),
            planned_cells,
            host: environment::host(),
            build: self.build.clone(),
            backends,
            gated: false,
        }
    }
}

/// Appends what has just been measured, and gives the cells among it.
pub(crate) async fn append(
    mut entries: Vec<Entry>,
    ledger: &Ledger,
) -> Result<Vec<RecordedCell>, Error> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let ids = ledger.append_measured(&mut entries).await?;
    let cell = |(id, entry)| match entry {
        Entry::Cell(cell) => Some(RecordedCell::new(id, cell)),
        _ => None,
    };
    Ok(ids.into_iter().zip(entries).filter_map(cell).collect())
}

/// The time, to the microsecond that the ledger orders by.
pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    now.round(jiff::Unit::Microsecond).unwrap_or(now)
}
