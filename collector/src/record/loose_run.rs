//! Cells that were measured outside a collection, as a run of their own.

use congruence_ledger::{Error, Ledger};
use congruence_schema::{
    Cell, Entry, Finding, Id, RecordedCell, RunClosing, RunOpening, RuntimeCell,
};
use jiff::Timestamp;

use super::{append, now};
use crate::Collector;

/// A whole run that is not in any ledger yet.
#[derive(Debug)]
pub struct LooseRun {
    /// Its opening comes first.
    pub(crate) entries: Vec<Entry>,
    /// Its cells, in order.
    pub cells: Vec<RecordedCell>,
}

impl Collector {
    /// Makes a run of what `check` found.
    pub fn run_of(&self, measured: Vec<RuntimeCell>) -> LooseRun {
        let opening = self.opening(Timestamp::now(), 0, "check", measured.len() as u64, Vec::new());
        LooseRun::new(opening, |run| {
            measured.into_iter().flat_map(move |mut cell| {
                let (sample, finding) =
                    (cell.verdict.take_sample(), Finding::Runtime(Box::new(cell)));
                let cell = Entry::Cell(Cell::new(run, self.name.clone(), now(), finding));
                sample.into_iter().chain([cell])
            })
        })
    }
}

impl LooseRun {
    /// `body` is given the run's id, and makes as many cells as the opening plans.
    pub(crate) fn new<I: IntoIterator<Item = Entry>>(
        opening: RunOpening,
        body: impl FnOnce(Id) -> I,
    ) -> Self {
        let (started_at, cells) = (opening.started_at, opening.planned_cells);
        let mut entries = vec![Entry::RunOpened(Box::new(opening))];
        let run = entries[0].id();
        entries.extend(body(run));
        let finished_at = now().max(started_at);
        entries.push(Entry::RunClosed(RunClosing { run, finished_at, cells }));
        let recorded = |entry: &Entry| match entry {
            Entry::Cell(cell) => Some(RecordedCell::new(entry.id(), cell.clone())),
            _ => None,
        };
        Self { cells: entries.iter().filter_map(recorded).collect(), entries }
    }

    /// Appends all of it, or none.
    pub async fn record(&mut self, ledger: &Ledger) -> Result<(), Error> {
        self.cells = append(std::mem::take(&mut self.entries), ledger).await?;
        Ok(())
    }
}
