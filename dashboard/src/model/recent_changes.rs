//! What is broken, and what else has changed since last night.

use std::collections::HashMap;
use std::sync::Arc;

use congruence_ledger::{BreakFlags, Error, Ledger, Snapshot, Tracker};
use congruence_schema::{Change, Id, RecordedCell, Run};
use parking_lot::Mutex;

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
