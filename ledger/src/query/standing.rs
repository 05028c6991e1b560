//! What depends on the time: who is silent, which cells are overdue, and which waivers hold.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use congruence_schema::{
    Age, CLOCK_SKEW, CollectorState, Group, Id, RecordedCell, Run, STALE_AFTER, Waiver,
    WaiverStanding, WaiverState,
};
use jiff::{SignedDuration, Timestamp};

use crate::log::rollup::section::section_of;
use crate::query::collectors::Collector;
use crate::{Error, Ledger};

/// How long a silent daemon that never had a cell on the matrix is still listed.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The collectors and the waivers at one moment.
#[derive(Debug)]
pub struct Standing {
    /// That moment.
    pub now: Timestamp,
    /// It has seen at least so many entries.
    pub size: u64,
    /// Every collector that is expected to report again. One whose cells have all been retired is not.
    pub collectors: Vec<CollectorState>,
    /// Each waiver beside its cell.
    pub waivers: Vec<WaiverStanding>,
    /// The cells that an active waiver covers, with their sections.
    pub(crate) waived: HashMap<Id, Id>,
    /// Where each key's waiver is in `waivers`.
    waiver_places: HashMap<Id, usize>,
    /// When each collector's cells fell due to be measured again.
    stale_before: HashMap<String, Timestamp>,
    runs: BTreeMap<String, Arc<Collector>>,
    /// The waivers and their keys' cells, which hold until the ledger grows.
    given: Arc<(Vec<Waiver>, Vec<RecordedCell>)>,
}

impl Ledger {
    /// As of now. It reads again only what has changed since `last`, and writes nothing.
    pub async fn standing(&self, last: Option<&Standing>) -> Result<Standing, Error> {
        let size = self.size().await?;
        let runs = self.collectors(last.map(|it| (it.size, &it.runs))).await?;
        let given = match last.filter(|it| it.size == size) {
            Some(last) => last.given.clone(),
            None => {
                let waivers = self.waivers().await?;
                let keys = Vec::from_iter(waivers.iter().map(|it| it.key));
                Arc::new((waivers, self.current_with_keys(&keys).await?))
            }
        };
        let (beats, now) = (self.heartbeats().await?, Timestamp::now());

        let scheduled = Vec::from_iter(runs.values().map(|it| it.scheduled.clone()));
        let mut collectors = CollectorState::of(&scheduled, &beats, now);
        let stale_before = collectors.iter().map(|it| (it.name.clone(), it.stale_before)).collect();
        collectors.retain(|it| {
            let has_cells = runs.get(&it.name).is_some_and(|it| it.has_cells);
            let is_new =
                it.last_run.is_none() && now.duration_since(it.last_seen) < FORGOTTEN_AFTER;
            has_cells || is_new || (it.heartbeat.is_some() && !it.silent)
        });

        let waivers = WaiverStanding::of(&given.0, &given.1, now);
        let covered = WaiverStanding::covered(&waivers);
        let waived = given.1.iter().filter(|it| covered.contains(&it.id));
        let waived = waived.map(|it| (it.id, section_of(&it.cell))).collect();
        let waiver_places =
            waivers.iter().enumerate().map(|(at, it)| (it.waiver.key, at)).collect();
        Ok(Standing {
            now,
            size,
            collectors,
            waivers,
            waived,
            waiver_places,
            stale_before,
            runs,
            given,
        })
    }
}

impl Standing {
    /// The latest run of each collector, by name.
    pub fn latest_runs(&self) -> impl Iterator<Item = &Run> + Clone {
        self.runs.values().map(|it| &it.latest)
    }

    /// Every run that has not been closed.
    pub fn open_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().flat_map(|it| &it.open)
    }

    pub(crate) fn waiver_of(&self, key: Id) -> Option<&WaiverStanding> {
        self.waivers.get(*self.waiver_places.get(&key)?)
    }

    /// Whether an active waiver covers a current cell, even one that has come since this was read.
    pub(crate) fn covers(&self, recorded: &RecordedCell) -> bool {
        let state =
            self.waiver_of(recorded.key).map(|it| it.waiver.state(Some(recorded), self.now));
        state == Some(WaiverState::Active)
    }

    /// A claim has no schedule, whatever its collector's name.
    pub(crate) fn age(&self, collector: &str, is_claim: bool, measured_at: Timestamp) -> Age {
        let due = self.stale_before.get(collector).filter(|_| !is_claim);
        match measured_at {
            at if at > self.now + CLOCK_SKEW => Age::Ahead,
            at if at < due.copied().unwrap_or(self.now - STALE_AFTER) => Age::Overdue,
            _ => Age::Fresh,
        }
    }

    /// The age of a group's cells, if they all have the same.
    pub(crate) fn age_of(&self, group: &Group) -> Option<Age> {
        let age = |at| self.age(&group.place.collector, group.is_claimed(), at);
        Some(age(group.oldest))
            .filter(|&it| group.oldest == group.newest || it == age(group.newest))
    }
}
