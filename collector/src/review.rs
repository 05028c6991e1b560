//! A run beside the cells that it replaced, and beside the waivers.

use std::collections::HashSet;

use congruence_ledger::{Error, Ledger};
use congruence_schema::{
    Change, ChangeKind, Id, RecordedCell, WaiverStanding, WaiverState, changes,
};
use jiff::Timestamp;
use serde::Serialize;

use crate::gate::{described, unchecked};
use crate::{Collected, Gate, Selection};

/// What a run changed, and what excuses its open cells.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Review {
    /// How many of its cells had no earlier verdict to be compared with.
    pub new_keys: usize,
    /// Each of its other keys that changed, most urgent first.
    pub changes: Vec<Change>,
    /// The waivers of its keys.
    pub waivers: Vec<WaiverStanding>,
}

impl Review {
    /// `before` is the ledger's current cells from before the run.
    pub async fn of(
        Collected { run, cells }: &Collected,
        mut before: Vec<RecordedCell>,
        ledger: &Ledger,
    ) -> Result<Self, Error> {
        before.retain(|it| it.cell.collector == run.opening.collector);
        let mut changes =
            changes(&before, cells, &ledger.runs_of(before.iter().chain(cells)).await?);
        let new_keys = changes.iter().filter(|it| it.kind == ChangeKind::Added).count();
        // A run need not take every key.
        changes.retain(|it| !matches!(it.kind, ChangeKind::Added | ChangeKind::Removed));
        let mut waivers = WaiverStanding::of(&ledger.waivers().await?, cells, Timestamp::now());
        waivers.retain(|it| it.cell.is_some());
        Ok(Self { new_keys, changes, waivers })
    }

    /// As [`Gate::objections`], but for the cells that are waived. `owed` is from [`Plan::owed`].
    ///
    /// [`Plan::owed`]: crate::Plan::owed
    pub fn objections(
        &self,
        gate: Gate,
        cells: &[RecordedCell],
        owed: Option<&Selection>,
    ) -> Vec<String> {
        let waived = self.waived();
        let offenders = cells.iter().filter(|it| gate.objects_to(it) && !waived.contains(&it.key));
        offenders.map(described).chain(owed.iter().flat_map(|it| unchecked(cells, it))).collect()
    }

    /// Each worse verdict that is not waived, and whatever was owed and not checked.
    pub fn regressions(&self, cells: &[RecordedCell], owed: Option<&Selection>) -> Vec<String> {
        let waived = self.waived();
        let worse = self.changes.iter().filter(|it| it.is_worse() && !waived.contains(&it.key));
        worse.map(Change::sentence).chain(owed.iter().flat_map(|it| unchecked(cells, it))).collect()
    }

    fn waived(&self) -> HashSet<Id> {
        let active = self.waivers.iter().filter(|it| it.state == WaiverState::Active);
        active.map(|it| it.waiver.key).collect()
    }
}
