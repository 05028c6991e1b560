//! Many collectors: how they split a run, and whether each is still there.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Id, Run};

/// How far one host's clock may be ahead of another's.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// A cell that follows no schedule is stale at this age: one night, and two hours' grace.
pub const STALE_AFTER: SignedDuration = SignedDuration::from_hours(26);

/// How many heartbeats may be missed before a collector is silent.
const MISSED_BEATS: i64 = 3;

/// A run's place among those that split one plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// The run.
    pub run: Id,
    /// A digest of the filters, profile, seed and count that the shards must share.
    pub plan: Id,
    /// What tells one night's shards from the next's.
    pub group: String,
    /// Its place, from 0.
    pub index: u32,
    /// How many there are.
    pub count: u32,
}

impl Shard {
    /// The most shards of one plan.
    pub const MAX_COUNT: u32 = 1024;
}

/// The shards of one plan and group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShardGroup {
    /// The digest that they share.
    pub plan: Id,
    /// The group's name.
    pub group: String,
    /// How many there should be.
    pub count: u32,
    /// The places of those that have no finished run.
    pub missing: Vec<u32>,
    /// When the first of them started.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
}

impl ShardGroup {
    /// Groups shards, oldest group first.
    pub fn of<'a>(shards: impl IntoIterator<Item = (&'a Shard, &'a Run)>) -> Vec<Self> {
        let mut groups = BTreeMap::<_, (Timestamp, BTreeSet<u32>)>::new();
        for (shard, run) in shards {
            let (started_at, missing) = (groups.entry((shard.plan, &shard.group, shard.count)))
                .or_insert_with(|| (Timestamp::MAX, (0..shard.count).collect()));
            *started_at = run.opening.started_at.min(*started_at);
            if run.finished_at.is_some() {
                missing.remove(&shard.index);
            }
        }
        let groups = groups.into_iter().map(|((plan, group, count), (started_at, missing))| Self {
            plan,
            group: group.clone(),
            count,
            missing: Vec::from_iter(missing),
            started_at,
        });
        let mut groups: Vec<Self> = groups.collect();
        groups.sort_by_key(|group| group.started_at);
        groups
    }

    /// Which are missing, for a person.
    pub fn sentence(&self) -> String {
        let listed: Vec<_> = self.missing.iter().take(20).map(u32::to_string).collect();
        let more = if self.missing.len() > listed.len() { ", and more" } else { "" };
        let (group, missing, count) = (&self.group, self.missing.len(), self.count);
        format!("Group {group} lacks {missing} of its {count} shards: {}{more}.", listed.join(", "))
    }
}

/// A collector's word that it is there, and of when it collects. It is no evidence, and no entry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Heartbeat {
    /// The collector's name.
    pub collector: String,
    /// How long until the next heartbeat; null if a scheduler starts the collector for each run.
    pub every_seconds: Option<u32>,
    /// Its cron line and time zone.
    pub schedule: Option<String>,
    /// When it will next collect.
    #[schemars(with = "Option<String>")]
    pub next_run_at: Option<Timestamp>,
    /// The last slot of its schedule, and the last whose two hours of grace have run out.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub past_slots: Vec<Timestamp>,
}

impl Heartbeat {
    /// How long after a slot its results may arrive.
    pub const GRACE: SignedDuration = SignedDuration::from_hours(2);

    /// How long a daemon may go unheard before it is silent.
    pub fn patience(&self) -> Option<SignedDuration> {
        self.every_seconds.map(|every| SignedDuration::from_secs(MISSED_BEATS * i64::from(every)))
    }

    /// Whether its collector should have been heard from again by some moment.
    fn has_lapsed(&self, heard: Timestamp, at: Timestamp) -> bool {
        match self.patience() {
            Some(patience) => at.duration_since(heard) > patience,
            None => at.duration_since(heard.max(self.next_run_at.unwrap_or(heard))) > Self::GRACE,
        }
    }

    /// The latest slot whose results are due. A collector that is silent gets no grace.
    fn last_due(&self, silent: bool, now: Timestamp) -> Option<Timestamp> {
        let grace = if silent { SignedDuration::ZERO } else { Self::GRACE };
        let slots = self.past_slots.iter().copied().chain(self.next_run_at);
        slots.filter(|&slot| now.duration_since(slot) >= grace).max()
    }
}

/// A collector, and whether it is still heard from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CollectorState {
    /// Its name.
    pub name: String,
    /// The id of its latest run.
    pub last_run: Option<Id>,
    /// The time of its latest entry or heartbeat.
    #[schemars(with = "String")]
    pub last_seen: Timestamp,
    /// Its last heartbeat, unless it has started a run since without one.
    pub heartbeat: Option<Heartbeat>,
    /// Whether it has missed three heartbeats or a run that it announced; or has no schedule, and no
    /// run for 26 hours.
    pub silent: bool,
    /// Its cells from before this time are stale: the last slot whose results are due, or without a
    /// schedule 26 hours ago.
    #[schemars(with = "String")]
    pub stale_before: Timestamp,
}

impl CollectorState {
    /// From each collector's latest run, and its last heartbeat with the time that it came. Imports
    /// and saved checks follow no schedule, and are left out.
    pub fn of(runs: &[Run], beats: &[(Heartbeat, Timestamp)], now: Timestamp) -> Vec<Self> {
        type Heard<'a> = (Option<&'a Run>, Option<&'a (Heartbeat, Timestamp)>);
        let mut heard = BTreeMap::<&str, Heard>::new();
        for run in runs.iter().filter(|run| run.opening.runs_kernels()) {
            heard.entry(&run.opening.collector).or_default().0 = Some(run);
        }
        for beat in beats.iter().filter(|(_, heard)| *heard <= now + CLOCK_SKEW) {
            heard.entry(&beat.0.collector).or_default().1 = Some(beat);
        }
        let state = |(name, (run, beat)): (&str, Heard)| {
            // A host may have gone back from the daemon to cron.
            let beat = beat.filter(|(beat, at)| {
                run.is_none_or(|run| !beat.has_lapsed(*at, run.opening.started_at))
            });
            let last_seen = run.map(|run| run.active_at).max(beat.map(|(_, at)| *at))?;
            let (heartbeat, last_night) = (beat.map(|(beat, _)| beat.clone()), now - STALE_AFTER);
            let lapsed = heartbeat.as_ref().map(|beat| beat.has_lapsed(last_seen, now));
            // A date in the future would make a dead host look alive until that date.
            let silent = lapsed.unwrap_or(last_seen < last_night) || last_seen > now + CLOCK_SKEW;
            let due = heartbeat.as_ref().and_then(|beat| beat.last_due(silent, now));
            Some(Self {
                name: name.to_owned(),
                last_run: run.map(|run| run.id),
                last_seen,
                heartbeat,
                silent,
                stale_before: due.unwrap_or(last_night),
            })
        };
        heard.into_iter().filter_map(state).collect()
    }
}
