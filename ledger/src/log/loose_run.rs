//! Cells that were measured outside a collection, as a run of their own.

use congruence_schema::{
    Cell, Entry, Finding, Id, RecordedCell, RunClosing, RunOpening, RuntimeCell,
};
use jiff::Timestamp;

use crate::{Error, Ledger};

/// A whole run that is not in any ledger yet.
#[derive(Debug)]
pub struct LooseRun {
    /// Its opening comes first.
    pub entries: Vec<Entry>,
    /// Its cells, in order.
    pub cells: Vec<RecordedCell>,
}

impl LooseRun {
    /// `body` is given the run's id, and makes as many cells as the opening plans.
    pub fn new<I: IntoIterator<Item = Entry>>(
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

    /// A run of runtime cells that have just been measured.
    pub fn of_cells(opening: RunOpening, measured: Vec<RuntimeCell>) -> Self {
        let collector = &opening.collector.clone();
        Self::new(opening, |run| {
            measured.into_iter().flat_map(move |mut cell| {
                let (sample, finding) =
                    (cell.verdict.take_sample(), Finding::Runtime(Box::new(cell)));
                let cell = Entry::Cell(Cell::new(run, collector.clone(), now(), finding));
                sample.into_iter().chain([cell])
            })
        })
    }

    /// Appends all of it, or none.
    pub async fn record(&mut self, ledger: &Ledger) -> Result<(), Error> {
        self.cells = ledger.append_cells(std::mem::take(&mut self.entries)).await?;
        Ok(())
    }
}

impl Ledger {
    /// Appends what has just been measured, and gives the cells among it.
    pub async fn append_cells(&self, mut entries: Vec<Entry>) -> Result<Vec<RecordedCell>, Error> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let ids = self.append_measured(&mut entries).await?;
        let cell = |(id, entry)| match entry {
            Entry::Cell(cell) => Some(RecordedCell::new(id, cell)),
            _ => None,
        };
        Ok(ids.into_iter().zip(entries).filter_map(cell).collect())
    }
}

/// The time, to the microsecond that the ledger orders by.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    now.round(jiff::Unit::Microsecond).unwrap_or(now)
}
