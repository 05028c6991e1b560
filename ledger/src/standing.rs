//! How the current cells stand at this moment: which are stale, waived or broken.

use std::collections::HashSet;

use congruence_schema::{Breaks, Deadlines, Id, RecordedCell, Waiver, left_behind};
use jiff::Timestamp;

use crate::{Error, Ledger, Snapshot};

/// What a ledger says of its cells beyond their own verdicts.
#[derive(Debug)]
#[non_exhaustive]
pub struct Standing {
    /// What broke.
    pub breaks: Breaks,
    /// The waivers in force.
    pub waivers: Vec<Waiver>,
    deadlines: Deadlines,
    left_behind: HashSet<Id>,
}

impl Ledger {
    /// As of a snapshot. It writes nothing.
    pub async fn standing(&self, snapshot: &Snapshot) -> Result<Standing, Error> {
        let breaks = self.tracker_at(snapshot.size).await?.breaks;
        Ok(Standing {
            waivers: self.waivers().await?,
            deadlines: Deadlines::new(&self.collectors(snapshot).await?, Timestamp::now()),
            left_behind: left_behind(&snapshot.cells, &breaks),
            breaks,
        })
    }
}

impl Standing {
    /// Whether a cell is overdue, or its kernel has been tried since and gave no verdict.
    pub fn is_stale(&self, recorded: &RecordedCell) -> bool {
        self.deadlines.is_overdue(&recorded.cell) || self.left_behind.contains(&recorded.id)
    }
}
