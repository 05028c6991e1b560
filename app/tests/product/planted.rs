//! Runs that were really collected, put into a ledger under another date, name or finding.

use congruence_ledger::Ledger;
use congruence_schema::{
    Cell, Entry, Finding, RecordedCell, Run, RunClosing, RunOpening, RuntimeCell,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::harness::Scratch;

#[derive(Clone)]
pub struct Planted {
    pub opening: RunOpening,
    pub cells: Vec<Finding>,
    finishes: bool,
}

impl Planted {
    /// From what `collect --json` printed. Samples and texts stay behind in its ledger.
    pub fn of(collected: &Value) -> Self {
        let run: Run = serde_json::from_value(collected["run"].clone()).unwrap();
        let cells: Vec<RecordedCell> = serde_json::from_value(collected["cells"].clone()).unwrap();
        let mut cells = Vec::from_iter(cells.into_iter().map(|it| it.cell.finding));
        for finding in &mut cells {
            match finding {
                Finding::Runtime(cell) => cell.verdict.sample = None,
                Finding::Migration(cell) => cell.texts = None,
            }
        }
        Self { opening: run.opening, cells, finishes: true }
    }

    pub fn hours_ago(&self, hours: i64) -> Self {
        let mut run = self.clone();
        run.opening.started_at = Timestamp::now() - SignedDuration::from_hours(hours);
        run
    }

    pub fn named(mut self, name: &str) -> Self {
        (self.opening.collector, self.opening.host.name) = (name.to_owned(), name.to_owned());
        self
    }

    pub fn cut_short(self) -> Self {
        Self { finishes: false, ..self }
    }

    /// In place of its cells, a changed copy of its first for each of these.
    pub fn with_copies<T>(
        mut self,
        each: impl IntoIterator<Item = T>,
        change: impl Fn(&mut RuntimeCell, T),
    ) -> Self {
        let first = self.cells[0].runtime().unwrap().clone();
        let copy = |it| {
            let mut cell = first.clone();
            change(&mut cell, it);
            Finding::Runtime(Box::new(cell))
        };
        self.cells = each.into_iter().map(copy).collect();
        self.opening.planned_cells = self.cells.len() as u64;
        self
    }

    /// Gives the run's id, and then its cells'.
    pub fn into_ledger(self, scratch: &Scratch) -> Vec<String> {
        let Self { opening, cells, finishes } = self;
        let (at, collector, count) = (opening.started_at, opening.collector.clone(), cells.len());
        let opening = Entry::RunOpened(Box::new(opening));
        let run = opening.id();
        let cell = |finding| Entry::Cell(Cell::new(run, collector.clone(), at, finding));
        let closing = Entry::RunClosed(RunClosing { run, finished_at: at, cells: count as u64 });
        let entries = [opening].into_iter().chain(cells.into_iter().map(cell));
        let entries = Vec::from_iter(entries.chain(finishes.then_some(closing)));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let ledger = Ledger::open_or_create(&scratch.path("congruence.db")).await.unwrap();
            let ids = ledger.append(&entries).await.unwrap();
            ledger.close().await;
            ids[..=count].iter().map(ToString::to_string).collect()
        })
    }
}

/// A run of the kernel `sum`, of the collector `lab`, for each way to build it.
pub fn sums<const N: usize>(ways: [&str; N]) -> [Planted; N] {
    ways.map(|way| Planted::of(&crate::fleet::collector("lab", way).json("collect")))
}
