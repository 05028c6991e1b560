//! Writing runs to the ledger: who collects, on what host, and when.

use congruence_ledger::LooseRun;
use congruence_runners::WorkerCommand;
use congruence_schema::{Build, Hash, Host, RecordedCell, Run, RunOpening, RuntimeCell};
use jiff::Timestamp;
use serde::Serialize;
use sysinfo::System;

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
        LooseRun::of_cells(self.opening("check", measured.len() as u64), measured)
    }

    /// Of a run that starts now, and has no seed, backend or gate.
    pub(crate) fn opening(&self, profile: &str, planned_cells: u64) -> RunOpening {
        RunOpening {
            collector: self.name.clone(),
            started_at: Timestamp::now(),
            seed: 0,
            profile: profile.to_owned(),
            planned_cells,
            host: host(),
            build: self.build.clone(),
            backends: Vec::new(),
            gated: false,
        }
    }
}

pub(crate) fn host() -> Host {
    let known = |fact: Result<String, _>| fact.unwrap_or_else(|_| "unknown".to_owned());
    Host {
        name: known(System::host_name()),
        os: known(System::long_os_version()),
        kernel: known(System::kernel_version()),
        arch: std::env::consts::ARCH.to_owned(),
    }
}

/// Describes the running program, given what only its own build script can know.
pub fn describe_build(commit: Option<&str>, rustc: &str) -> Build {
    let executable =
        std::env::current_exe().and_then(std::fs::File::open).and_then(Hash::of_reader);
    Build {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        commit: commit.map(str::to_owned),
        rustc: rustc.to_owned(),
        executable_sha256: executable.ok().map(|hash| hash.to_string()),
    }
}
