//! What a run is asked to do, from which a plan can be made again under a changed config. It
//! may explore with a seed that changes every day.

use std::collections::HashMap;

use congruence_runners::WorkerCommand;
use congruence_schema::{Attributes, Hash, Id, Profile, RecordedCell};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::kernels::{Sample, case_of};
use crate::{Config, Plan, PlanError, Selection, Share};

/// The choices of one `collect`.
#[derive(Debug, Clone)]
pub struct Job {
    /// Its filters and its seed.
    pub selection: Selection,
    /// Its set of cases.
    pub profile: Profile,
    /// What replaces each kernel's own oracle.
    pub oracle: Option<String>,
    /// The names that pick its devices.
    pub devices: Vec<String>,
    /// Its part of the whole.
    pub share: Option<Share>,
    /// Whether the day's seed replaces the selection's.
    pub fresh: bool,
    /// Whether each kernel is also timed beside a baseline.
    pub timing: bool,
    /// Whether a gate will judge it.
    pub gated: bool,
    /// With these attributes, sweeps take the place of the cases.
    pub(crate) sweep: Option<Attributes>,
}

impl Job {
    /// All that a selection admits, on the default devices and against each kernel's own oracle.
    pub fn new(selection: Selection, profile: Profile) -> Self {
        let (oracle, devices, share, fresh, timing, gated, sweep) = Default::default();
        Self { selection, profile, oracle, devices, share, fresh, timing, gated, sweep }
    }

    /// Chooses the kernels, cases and devices, and starts the oracle if one is named.
    pub fn plan(&self, config: &Config, worker: &WorkerCommand) -> Result<Plan, PlanError> {
        let mut plan = self.cases(config)?;
        plan.pick_devices(&self.devices, worker)?;
        plan.start_oracle(worker).map(|()| plan)
    }

    /// Chooses the kernels and cases, and starts nothing.
    pub(crate) fn cases(&self, config: &Config) -> Result<Plan, PlanError> {
        let mut job = self.clone();
        if self.fresh {
            job.selection.seed = fresh_seed(Timestamp::now());
        }
        let mut plan = Plan::new(job, config)?;
        if let Some(attributes) = &self.sweep {
            return self.sweeps(plan, attributes, config);
        }
        if self.fresh {
            plan.freshen()?;
        }
        if let Some(share) = &self.share {
            plan.split(share.clone(), self.digest(share));
        }
        Ok(plan)
    }

    /// What its shards have in common. Devices are left out, since a scheduler hands each another.
    pub(crate) fn digest(&self, share: &Share) -> Id {
        let Selection { axis, ops, backends, kernels, variants, dtypes, suites, seed } =
            &self.selection;
        let filters = (axis, ops, backends, kernels, variants, dtypes, suites);
        let shared = (filters, seed, self.fresh, self.profile, &self.oracle, share.count);
        Hash::of(serde_json::json!(shared).to_string()).id()
    }
}

/// The date in UTC as YYYYMMDD, so that every host and shard draws the same inputs that day.
fn fresh_seed(now: Timestamp) -> u64 {
    let date = jiff::ZonedDateTime::new(now, TimeZone::UTC).date();
    (i64::from(date.year()) * 10_000 + i64::from(date.month()) * 100 + i64::from(date.day())) as u64
}

impl Plan {
    /// Keeps only what a seed changes, under keys of its own.
    fn freshen(&mut self) -> Result<(), PlanError> {
        (self.units, self.generators) = Default::default();
        self.groups.retain_mut(|group| {
            group.samples.is_ok() && group.retain(|sample| sample.drawing().is_some())
        });
        if self.groups.is_empty() { Err(PlanError::Empty) } else { Ok(()) }
    }

    /// A case that a fresh seed made fail keeps that seed until it passes. A luckier one would turn
    /// the cell green with the fault still there.
    pub(crate) fn keep_failing_seeds<'a>(
        &mut self,
        current: impl Iterator<Item = &'a RecordedCell>,
    ) {
        let failing = current.filter(|it| it.is_failing()).filter_map(RecordedCell::runtime);
        let failing: Vec<_> = failing.filter(|it| it.verdict.fresh_seed).collect();
        for group in &mut self.groups {
            let own = failing.iter().filter(|cell| {
                group.implementations.iter().any(|it| it.is(&cell.kernel, cell.backend))
            });
            let seeds: HashMap<_, _> = own.filter_map(|it| Some((case_of(it), it.seed?))).collect();
            for sample in group.samples.iter_mut().flatten().filter(|_| !seeds.is_empty()) {
                if let (Some(&seed), Sample::Drawn(case)) = (seeds.get(&sample.case()), sample) {
                    *case = case.clone().with_seed(seed);
                }
            }
        }
    }
}
