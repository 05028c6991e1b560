//! A pytest session as a run in a ledger.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use congruence_ledger::{Error, Ledger, LooseRun, now};
use congruence_schema::{
    Build, Entry, Host, RecordedCell, Retirement, RunOpening, RuntimeCell, Verdict,
};
use jiff::Timestamp;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::error::refused;
use crate::threads::detached;

/// The run's profile, and every cell's oracle.
const PYTEST: &str = "pytest";

/// Appends the cells, whose kernels are named `TEST #NUMBER …`, and returns how many. `passed` says how
/// each test that ran has ended.
#[pyfunction]
pub fn record(
    py: Python<'_>,
    ledger: PathBuf,
    collector: String,
    host: &str,
    cells: Vec<String>,
    passed: HashMap<String, bool>,
) -> PyResult<usize> {
    let host: Host = serde_json::from_str(host).map_err(refused)?;
    let read = |cell: &String| serde_json::from_str(cell).map_err(refused);
    let mut cells: Vec<RuntimeCell> = cells.iter().map(read).collect::<PyResult<_>>()?;
    cells.iter_mut().for_each(|cell| PYTEST.clone_into(&mut cell.oracle));
    let session = Session { collector, host, cells, passed };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let work = async {
        let ledger = Ledger::open_or_create(&ledger).await?;
        let recorded = session.append_to(&ledger).await;
        ledger.close().await;
        recorded
    };
    detached(py, || runtime.block_on(work))?.map_err(|error| PyOSError::new_err(error.to_string()))
}

struct Session {
    collector: String,
    host: Host,
    cells: Vec<RuntimeCell>,
    passed: HashMap<String, bool>,
}

impl Session {
    /// No cell of an earlier session stays current for a test that ran in this one. If the test passed
    /// without making it, it is retired. If the test failed before it got there, it becomes an error.
    async fn append_to(self, ledger: &Ledger) -> Result<usize, Error> {
        let at = now();
        let run_of = |cells: Vec<_>| LooseRun::of_cells(self.opening(at, cells.len()), cells);
        let made: HashSet<_> = run_of(self.cells.clone()).cells.iter().map(|it| it.key).collect();
        let (mut cells, mut retirements) = (self.cells.clone(), Vec::new());
        for old in ledger.snapshot().await?.cells.iter().filter(|old| !made.contains(&old.key)) {
            match self.test_of(old) {
                Some((_, true)) => {
                    let reason = "Its test passed, and no longer makes this comparison.".to_owned();
                    let retirement = Retirement { key: old.key, retired_at: at, reason };
                    retirements.push(Entry::Retired(retirement));
                }
                Some((cell, false)) => {
                    let verdict = Verdict::error("Its test failed without making this comparison.");
                    cells.push(RuntimeCell { verdict, ..cell.clone() });
                }
                None => {}
            }
        }
        let count = cells.len();
        if count > 0 {
            run_of(cells).record(ledger).await?;
        }
        if !retirements.is_empty() {
            ledger.append(&retirements).await?;
        }
        Ok(count)
    }

    /// If a cell is of a test that ran here, whether that passed.
    fn test_of<'a>(&self, old: &'a RecordedCell) -> Option<(&'a RuntimeCell, bool)> {
        let cell = old.cell.finding.runtime()?;
        (cell.oracle == PYTEST && old.cell.collector == self.collector).then_some(())?;
        let mut tests = cell.kernel.match_indices(" #").map(|(at, _)| &cell.kernel[..at]);
        Some((cell, *tests.find_map(|test| self.passed.get(test))?))
    }

    fn opening(&self, started_at: Timestamp, cells: usize) -> RunOpening {
        RunOpening {
            collector: self.collector.clone(),
            started_at,
            seed: 0,
            profile: PYTEST.to_owned(),
            planned_cells: cells as u64,
            host: self.host.clone(),
            build: Build {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                commit: None,
                rustc: env!("CONGRUENCE_RUSTC").to_owned(),
                executable_sha256: None,
            },
            backends: Vec::new(),
            gated: false,
        }
    }
}
