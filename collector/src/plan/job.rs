//! What a run is asked to do, from which a plan can be made again under a changed config.

use congruence_runners::WorkerCommand;
use congruence_schema::{Attributes, Hash, Id, Profile};
use jiff::Timestamp;

use super::fresh::fresh_seed;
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
