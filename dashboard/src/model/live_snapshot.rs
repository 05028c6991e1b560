//! The current cells as they stand at this moment: which are stale, waived or newly broken.

use std::collections::HashSet;
use std::sync::Arc;

use congruence_ledger::{Error, Ledger, Standing};
use congruence_schema::{Change, Id, RecordedCell, Refusal, Run};

use crate::model::current::Current;

#[derive(derive_more::Deref)]
pub(crate) struct LiveSnapshot {
    pub current: Arc<Current>,
    #[deref]
    standing: Standing,
    /// The watched files that could not be taken in.
    pub refused: Vec<Refusal>,
}

impl LiveSnapshot {
    /// The ledger only grows, so what `last` read of it holds until its size changes.
    pub(crate) async fn read(
        ledger: &Ledger,
        refused: Vec<Refusal>,
        last: Option<&Self>,
    ) -> Result<Self, Error> {
        let size = ledger.size().await?;
        let current = match last.map(|it| &it.current) {
            Some(last) if last.snapshot.size == size => last.clone(),
            last => Arc::new(Current::read(ledger, last.map(Arc::as_ref)).await?),
        };
        let collectors = ledger.collectors(&current.snapshot).await?;
        let (cells, flags) = (&current.snapshot.cells, current.recent.flags.clone());
        let standing = Standing::new(cells, flags, &current.waivers, collectors);
        Ok(Self { refused, standing, current })
    }

    pub(crate) fn cells(&self) -> &[RecordedCell] {
        &self.current.snapshot.cells
    }

    pub(crate) fn is_current(&self, id: Id) -> bool {
        self.current.snapshot.cell(id).is_some()
    }

    /// How it is broken, or else how it differs from last night.
    pub(crate) fn change(&self, recorded: &RecordedCell) -> Option<&Change> {
        self.current.recent.changes.get(&recorded.id).filter(|_| self.shows_change(recorded))
    }

    /// The unfinished runs that matter to these cells: a collector's latest, or one with a fresh cell.
    pub(crate) fn unfinished(&self, cells: &[&RecordedCell]) -> Vec<&Run> {
        let hosts: HashSet<&str> = cells.iter().map(|it| &*it.cell.collector).collect();
        let latest =
            self.current.snapshot.runs.iter().filter(|it| hosts.contains(&*it.opening.collector));
        let is_open = |it: &&Run| it.finished_at.is_none();
        let has_fresh_cell =
            |run: &&Run| cells.iter().any(|it| it.cell.run == run.id && !self.is_stale(it));
        let with_fresh_cells =
            self.current.recent.runs.values().filter(is_open).filter(has_fresh_cell);
        latest.filter(is_open).chain(with_fresh_cells).collect()
    }
}
