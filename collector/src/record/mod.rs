//! Writing runs to the ledger: who collects, on what host, and when.

pub(crate) mod environment;

use congruence_ledger::LooseRun;
use congruence_runners::WorkerCommand;
use congruence_schema::{BackendReport, Build, RecordedCell, Run, RunOpening, RuntimeCell};
use jiff::Timestamp;
use serde::Serialize;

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
    /// Makes a run of what `check` found.
    pub fn run_of(&self, measured: Vec<RuntimeCell>) -> LooseRun {
        let opening = self.opening(Timestamp::now(), 0, "check", measured.len() as u64, Vec::new());
        LooseRun::of_cells(opening, measured)
    }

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
