//! Which current cells are stale, waived or broken, and which to look at first. The pages, `cells`,
//! `show` and the JUnit export all ask here.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use congruence_schema::{
    Breaks, CLOCK_SKEW, CollectorState, Id, RecordedCell, STALE_AFTER, Waiver, WaiverStanding,
    left_behind,
};
use jiff::Timestamp;

use crate::{Error, Ledger, Snapshot};

/// What the history says of a snapshot's cells, by their ids. It holds until an entry is appended.
#[derive(Debug)]
pub struct BreakFlags {
    broken: HashSet<Id>,
    /// The cells whose key has changed since last night.
    recent: HashSet<Id>,
    left_behind: HashSet<Id>,
}

impl BreakFlags {
    /// `breaks` must have followed the ledger as far as the snapshot that has these cells.
    pub fn of(cells: &[RecordedCell], breaks: &Breaks) -> Self {
        let ids = |holds: &dyn Fn(Id) -> bool| {
            cells.iter().filter(|it| holds(it.key)).map(|it| it.id).collect()
        };
        Self {
            broken: ids(&|key| breaks.of(key).is_some_and(|turn| turn.broke)),
            recent: ids(&|key| breaks.is_recent(key)),
            left_behind: left_behind(cells, breaks),
        }
    }
}

/// How a snapshot's cells stand at one moment, beyond their own verdicts.
#[derive(Debug)]
pub struct Standing {
    /// That moment.
    pub now: Timestamp,
    /// Every collector that is expected to report again.
    pub collectors: Vec<CollectorState>,
    /// Each waiver beside its cell.
    pub waivers: Vec<WaiverStanding>,
    waived: HashSet<Id>,
    /// When each collector's cells fell due to be measured again.
    stale_before: HashMap<String, Timestamp>,
    flags: Arc<BreakFlags>,
}

impl Ledger {
    /// As of now. It writes nothing.
    pub async fn standing(&self, snapshot: &Snapshot) -> Result<Standing, Error> {
        let flags = BreakFlags::of(&snapshot.cells, &self.tracker_at(snapshot.size).await?.breaks);
        let (waivers, collectors) = (self.waivers().await?, self.collectors(snapshot).await?);
        Ok(Standing::new(&snapshot.cells, Arc::new(flags), &waivers, collectors))
    }
}

impl Standing {
    /// As of now, for a reader that keeps the flags and the waivers until the ledger grows.
    pub fn new(
        cells: &[RecordedCell],
        flags: Arc<BreakFlags>,
        waivers: &[Waiver],
        collectors: Vec<CollectorState>,
    ) -> Self {
        let now = Timestamp::now();
        let waivers = WaiverStanding::of(waivers, cells, now);
        let waived = WaiverStanding::covered(&waivers);
        let stale_before = collectors.iter().map(|it| (it.name.clone(), it.stale_before)).collect();
        Self { now, collectors, waivers, waived, stale_before, flags }
    }

    /// Whether a cell should have been measured again by now. A claim has no schedule, and a cell
    /// that is dated in the future is always overdue.
    fn is_overdue(&self, RecordedCell { cell, .. }: &RecordedCell) -> bool {
        let due = self.stale_before.get(&cell.collector).filter(|_| cell.finding.claim().is_none());
        cell.measured_at < due.copied().unwrap_or(self.now - STALE_AFTER)
            || cell.measured_at > self.now + CLOCK_SKEW
    }

    /// Whether a cell is overdue, or its kernel has been tried since and gave no verdict.
    pub fn is_stale(&self, it: &RecordedCell) -> bool {
        self.is_overdue(it) || self.flags.left_behind.contains(&it.id)
    }

    /// Whether an active waiver covers it.
    pub fn is_waived(&self, it: &RecordedCell) -> bool {
        self.waived.contains(&it.id)
    }

    /// Whether it got worse or came in red, and has been neither mended nor waived.
    pub fn is_broken(&self, it: &RecordedCell) -> bool {
        self.flags.broken.contains(&it.id) && !self.is_waived(it)
    }

    /// Whether it is broken, and broke since last night.
    pub fn broke(&self, it: &RecordedCell) -> bool {
        self.flags.recent.contains(&it.id) && self.is_broken(it) && !self.is_overdue(it)
    }

    /// Whether its last change is still shown: a break until it is mended, and any other until the
    /// cell is stale.
    pub fn shows_change(&self, it: &RecordedCell) -> bool {
        self.flags.broken.contains(&it.id) || !self.is_stale(it)
    }

    /// Whether it is a failure of a built-in `native` kernel that has not got worse.
    pub fn is_platform_finding(&self, it: &RecordedCell) -> bool {
        it.is_platform_finding() && !self.is_broken(it)
    }

    /// Whether it fails, and is neither waived nor a finding about the platform.
    pub fn needs_attention(&self, it: &RecordedCell) -> bool {
        it.is_failing() && !self.is_waived(it) && !self.is_platform_finding(it)
    }

    /// Greatest for the cell to look at first.
    pub fn urgency(&self, it: &RecordedCell) -> impl Ord + use<> {
        let (broke, needs_attention) = (self.broke(it), self.needs_attention(it));
        (broke, needs_attention, self.is_broken(it), it.is_failing(), it.severity())
    }
}
