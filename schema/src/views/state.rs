//! How a cell stands, beyond its own verdict: stale, waived or broken. Every page and verb asks here.

use serde::{Deserialize, Serialize};

use crate::{ChangeKind, Outcome, RecordedCell};

/// Where a cell's date lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Age {
    /// Before its collector's last due run.
    Overdue,
    /// Since then.
    Fresh,
    /// In the future, so that it would never fall due.
    Ahead,
}

/// All that decides how a cell is counted and ranked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CellState {
    /// Its colour.
    pub outcome: Outcome,
    /// As [`RecordedCell::is_failing`].
    pub fails: bool,
    /// As [`RecordedCell::is_platform_finding`].
    of_platform: bool,
    /// How its key is broken, or else how it has changed since last night.
    pub turn: Option<ChangeKind>,
    /// Whether that leaves the key broken, waived or not.
    pub unmended: bool,
    /// Whether the key has changed since last night.
    pub recent: bool,
    /// Whether its kernel has been tried since, and gave no verdict.
    pub left_behind: bool,
    /// This and `waived` depend on the time, so a reader sets them.
    pub age: Age,
    /// Whether an active waiver covers it.
    pub waived: bool,
}

impl CellState {
    /// Of a fresh cell with no history.
    pub fn of(recorded: &RecordedCell) -> Self {
        Self {
            outcome: recorded.outcome,
            fails: recorded.is_failing(),
            of_platform: recorded.is_platform_finding(),
            turn: None,
            unmended: false,
            recent: false,
            left_behind: false,
            age: Age::Fresh,
            waived: false,
        }
    }

    /// Whether it is overdue, or its kernel has been tried since and gave no verdict.
    pub fn is_stale(self) -> bool {
        self.age != Age::Fresh || self.left_behind
    }

    /// Whether it got worse or came in red, and has been neither mended nor waived.
    pub fn is_broken(self) -> bool {
        self.unmended && !self.waived
    }

    /// Whether it is broken, and broke since last night.
    pub fn broke(self) -> bool {
        self.recent && self.is_broken() && self.age == Age::Fresh
    }

    /// Its last change, while that is shown: a break until it is mended, and any other until the cell
    /// is stale.
    pub fn change(self) -> Option<ChangeKind> {
        self.turn.filter(|_| self.unmended || !self.is_stale())
    }

    /// Whether it is a failure of a built-in `native` kernel that has not got worse.
    pub fn is_platform_finding(self) -> bool {
        self.of_platform && !self.is_broken()
    }

    /// Whether it fails, and is neither waived nor a finding about the platform.
    pub fn needs_attention(self) -> bool {
        self.fails && !self.waived && !self.is_platform_finding()
    }

    /// Greatest for the cell to look at first. [`RecordedCell::severity`] decides among equals.
    pub fn urgency(self) -> [bool; 4] {
        [self.broke(), self.needs_attention(), self.is_broken(), self.fails]
    }
}
