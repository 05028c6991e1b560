//! A run beside the cells that it replaced, and beside the waivers.

use congruence_ledger::{Error, Ledger};
use congruence_schema::{Change, ChangeKind, RecordedCell, WaiverStanding, changes};
use jiff::Timestamp;
use serde::Serialize;

use super::gate::described;
use crate::{Collected, Gate, Owed};

/// What a run changed, and what excuses its open cells.
#[derive(Debug, Serialize)]
pub struct Review {
    /// How many of its cells had no earlier verdict to be compared with.
    pub new_keys: usize,
    /// Each of its other keys that changed, most urgent first.
    pub changes: Vec<Change>,
    /// Each of its keys that is broken and not waived, against its baseline, whichever run broke it.
    pub broken: Vec<Change>,
    /// The waivers of its keys.
    pub waivers: Vec<WaiverStanding>,
}

impl Review {
    /// `before` is its collector's current cells from before the run.
    pub async fn of(
        Collected { cells, .. }: &Collected,
        before: Vec<RecordedCell>,
        ledger: &Ledger,
    ) -> Result<Self, Error> {
        let mut changes =
            changes(&before, cells, &ledger.runs_of(before.iter().chain(cells)).await?);
        let new_keys = changes.iter().filter(|it| it.kind == ChangeKind::Added).count();
        // A run need not take every key.
        changes.retain(|it| !matches!(it.kind, ChangeKind::Added | ChangeKind::Removed));
        let mut waivers = WaiverStanding::of(&ledger.waivers().await?, cells, Timestamp::now());
        waivers.retain(|it| it.cell.is_some());

        let waived = WaiverStanding::covered(&waivers);
        let open = cells.iter().filter(|it| !waived.contains(&it.id));
        let turns = ledger.turns_of(&Vec::from_iter(open)).await?;
        let turns = turns.into_iter().filter(|turn| turn.broke);
        let broken = ledger.changes_of(&Vec::from_iter(turns)).await?;
        let broken = broken.into_iter().map(|(change, _)| change).collect();
        Ok(Self { new_keys, changes, broken, waivers })
    }

    /// What keeps a run from passing a gate, a sentence each. Waived cells pass.
    pub fn objections(
        &self,
        gate: Gate,
        cells: &[RecordedCell],
        owed: Option<&Owed>,
    ) -> Vec<String> {
        let waived = WaiverStanding::covered(&self.waivers);
        let offenders = cells.iter().filter(|it| gate.objects_to(it) && !waived.contains(&it.id));
        let offenders = offenders.filter(|it| owed.is_none_or(|owed| !owed.excuses(it)));
        let unmet = owed.iter().flat_map(|it| it.unmet(cells, &waived));
        offenders.map(described).chain(unmet).collect()
    }

    /// The same for the gate on regressions.
    pub fn regressions(&self, cells: &[RecordedCell], owed: Option<&Owed>) -> Vec<String> {
        let waived = WaiverStanding::covered(&self.waivers);
        let broken = self.broken.iter().map(Change::sentence);
        broken.chain(owed.iter().flat_map(|it| it.unmet(cells, &waived))).collect()
    }
}
