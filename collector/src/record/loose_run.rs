//! Cells that were measured outside a collection, as a run of their own.

use congruence_ledger::{Error, Ledger};
use congruence_schema::{Cell, Entry, Finding, Hash, RecordedCell, RunClosing, RuntimeCell};
use jiff::Timestamp;

use crate::Collector;
use crate::record::{append, now};

/// A whole run that is not in any ledger yet.
#[derive(Debug)]
pub struct LooseRun {
    entries: Vec<Entry>,
    /// Its cells, in order.
    pub cells: Vec<RecordedCell>,
}

impl Collector {
    /// Makes a run of what `check` found.
    pub fn run_of(&self, measured: Vec<RuntimeCell>) -> LooseRun {
        let id = |entry: &Entry| Hash::of_leaf(&entry.to_bytes()).id();
        let count = measured.len() as u64;
        let opening = self.opening(Timestamp::now(), 0, "check", count, Vec::new());
        let mut entries = vec![Entry::RunOpened(Box::new(opening))];
        let (run, mut cells) = (id(&entries[0]), Vec::new());
        for mut cell in measured {
            entries.extend(cell.verdict.take_sample());
            let finding = Finding::Runtime(Box::new(cell));
            let cell = Cell::new(run, self.name.clone(), now(), finding);
            let entry = Entry::Cell(cell.clone());
            cells.push(RecordedCell::new(id(&entry), cell));
            entries.push(entry);
        }
        entries.push(Entry::RunClosed(RunClosing { run, finished_at: now(), cells: count }));
        LooseRun { entries, cells }
    }
}

impl LooseRun {
    /// Appends all of it, or none.
    pub async fn record(&mut self, ledger: &Ledger) -> Result<(), Error> {
        self.cells = append(std::mem::take(&mut self.entries), ledger).await?;
        Ok(())
    }
}
