//! What a run will do.

mod fresh;
mod group;
mod job;
mod share;
mod sweep;

use std::collections::BTreeMap;
use std::sync::Arc;

use congruence_runners::{StartError, WorkerCommand};
use congruence_schema::{Axis, Backend, Profile, UnknownName};

pub use self::fresh::fresh_seed;
pub(crate) use self::group::KernelGroup;
pub use self::job::{Job, JobError};
pub use self::share::Share;
use self::share::Split;
pub use self::sweep::SweepError;
use crate::config::lookup::KernelLookup;
use crate::devices::DeviceRunner;
use crate::devices::{self, Adapters, UnknownDevice};
use crate::kernels::Oracle;
use crate::migration::Generators;
use crate::migration::{Pins, Unit};
use crate::{Config, Selection, SweepProgress};

/// A selection that cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// A run of no cells would look like a pass.
    #[error(
        "the filters leave nothing to collect\nhelp: drop one of them; each must match a kernel and one of its cases. 16-bit dtypes and the wide, special and cancelling suites need --profile nightly"
    )]
    Empty,
}

/// A config, a selection and an oracle that cannot be run together.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The selection is at fault.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// No kernel or oracle has that name.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// The oracle is the only kernel that is selected, or computes the op of no other.
    #[error(
        "no selected kernel can be held against {0}\nhelp: an oracle serves the other kernels of its own ops"
    )]
    NoRival(String),
    /// The oracle that was asked for cannot run here. No other stands in for it.
    #[error("the oracle {0} cannot run. {1}")]
    NoOracle(String, StartError),
    /// The kernels cannot be swept.
    #[error(transparent)]
    Sweep(#[from] SweepError),
}

/// The kernels, cases and emitted texts of one run.
#[derive(Debug)]
pub struct Plan {
    pub(crate) seed: u64,
    pub(crate) profile: Profile,
    pub(crate) groups: Vec<KernelGroup>,
    pub(crate) units: Vec<Unit>,
    pub(crate) generators: Generators,
    /// The devices, unless they are the default ones.
    pub(crate) devices: Option<Vec<Adapters>>,
    /// The oracles whose workers have started already, by name.
    pub(crate) oracles: BTreeMap<String, DeviceRunner>,
    pub(crate) split: Option<Split>,
    /// Whether its cells are marked as having a fresh seed.
    pub(crate) fresh: bool,
    pub(crate) timing: bool,
    pub(crate) gated: bool,
    /// If its cases are sweeps.
    pub(crate) sweeping: Option<Arc<SweepProgress>>,
    pub(crate) named_backends: Vec<Backend>,
}

impl Plan {
    /// Selects among a config's kernels and generators, and the built-in ones. `oracle` replaces
    /// each kernel's own, and leaves out the kernels whose ops it does not compute.
    pub fn of_config(
        config: &Config,
        profile: Profile,
        oracle: Option<&str>,
        selection: &Selection,
    ) -> Result<Self, SetupError> {
        let lookup = KernelLookup::new(config);
        let mut own = config.kernels().to_vec();
        if !selection.kernels.is_empty() {
            own = selection.kernels.iter().filter_map(|name| lookup.own(name)).collect();
            own.sort_by(|a, b| a.name.cmp(&b.name));
            own.dedup_by(|a, b| a.name == b.name);
        }
        // A user's kernel hides the built-in one of its name.
        let wanted = |name: &str| config.runs_built_in() && lookup.own(name).is_none();
        let names = if config.runs_built_in() { lookup.names() } else { lookup.own_names() };
        let known = |name: &&String| lookup.own(name).is_some() || names.contains(&&***name);
        let generators = Generators::new(config, selection);
        // Only running a generator tells its kernels' names.
        if let Some(name) = selection.kernels.iter().find(|name| !known(name))
            && generators.is_empty()
        {
            return Err(UnknownName::new("kernel", name, names).into());
        }
        let chosen = oracle.map(|name| lookup.oracle(name, None, false)).transpose()?;

        let mut groups = Vec::new();
        for kernel in own.iter().filter(|_| selection.has(Axis::Runtime)) {
            let is_foreign = kernel.ops().any(|op| !Oracle::Reference.computes(op));
            // The reference and PyTorch do not know such an op, so its kernel keeps its own oracle.
            let chosen = (chosen.as_ref())
                .filter(|oracle| !is_foreign || kernel.ops().any(|op| oracle.computes(op)));
            let serves =
                || config.kernels().iter().any(|it| it.oracle.as_ref() == Some(&kernel.name));
            let oracle = match (chosen, &kernel.oracle) {
                (Some(chosen), _) => chosen.clone(),
                (None, Some(stated)) => lookup.oracle(stated, Some(kernel.backend), true)?,
                (None, None) if is_foreign && serves() => continue,
                (None, None) => Oracle::Reference,
            };
            if !oracle.is(&kernel.name, kernel.backend) {
                let takes = |op| chosen.is_none_or(|oracle| oracle.computes(op));
                groups.extend(KernelGroup::own(kernel, takes, oracle, profile, selection));
            }
        }

        let mut units = Vec::new();
        if selection.has(Axis::Runtime) {
            let kernels = lookup.built_in().iter().filter(|kernel| wanted(&kernel.name)).cloned();
            let oracle = chosen.clone().unwrap_or(Oracle::Reference);
            groups.extend(KernelGroup::built_in(kernels, oracle, profile, selection));
        }
        if selection.has(Axis::Migration) {
            // Only the catalogue's texts are pinned, and a user's op may hide one of those.
            let (own, pinned): (Vec<_>, Vec<_>) =
                lookup.built_in().iter().cloned().partition(|it| !it.op.declarations().is_empty());
            units = Unit::plan(&pinned, &Pins::released(), selection);
            units.retain(|unit| {
                wanted(unit.kernel()) && !own.iter().any(|it| it.name == unit.kernel())
            });
        }
        // Generators alone make a run where nothing asks for a kernel to be run.
        let has_kernels = config.runs_built_in() || !config.kernels().is_empty();
        let asks_for_kernels =
            match selection.kernels.as_slice() {
                [] => has_kernels,
                names => names.iter().any(|name| known(&name)),
            } || !(selection.dtypes.is_empty() && selection.suites.is_empty() && chosen.is_none());
        let needs_kernels = selection.has(Axis::Runtime) && asks_for_kernels;
        let generators_suffice = !generators.is_empty() && !needs_kernels;

        let plan = Self { generators, ..Self::of_parts(profile, groups, units, selection) };
        if generators_suffice {
            return Ok(plan);
        }
        match (plan.unless_empty(selection), chosen) {
            (Err(_), Some(Oracle::Kernel { label, .. })) => Err(SetupError::NoRival(label)),
            (plan, _) => Ok(plan?),
        }
    }

    /// Whether it runs any of the config's generators, whose cells [`Selection::met_by`] must check.
    pub fn has_generators(&self) -> bool {
        !self.generators.is_empty()
    }

    /// How far its sweeps have come, if it has any.
    pub fn sweep_progress(&self) -> Option<Arc<SweepProgress>> {
        self.sweeping.clone()
    }

    fn of_parts(
        profile: Profile,
        groups: Vec<KernelGroup>,
        units: Vec<Unit>,
        selection: &Selection,
    ) -> Self {
        let (seed, named_backends) = (selection.seed, selection.backends.clone());
        Self {
            seed,
            profile,
            groups,
            units,
            generators: Generators::default(),
            devices: None,
            oracles: BTreeMap::new(),
            split: None,
            fresh: false,
            timing: false,
            gated: false,
            sweeping: None,
            named_backends,
        }
    }

    fn unless_empty(self, selection: &Selection) -> Result<Self, PlanError> {
        let empty =
            self.groups.is_empty() && (selection.has(Axis::Runtime) || self.units.is_empty());
        if empty { Err(PlanError::Empty) } else { Ok(self) }
    }

    /// Starts the oracle that [`Plan::of_config`] was given, so that its absence stops the run before
    /// it begins. An oracle that only a config names gives its kernel's cells the reason instead.
    pub fn with_oracle_started(mut self, command: &WorkerCommand) -> Result<Self, SetupError> {
        for group in &self.groups {
            if let Oracle::Kernel { label, implementations, required: false } = &group.oracle
                && !self.oracles.contains_key(label)
            {
                let runner =
                    DeviceRunner::first_for(&implementations[0], self.devices.as_deref(), command);
                let runner = runner.map_err(|why| SetupError::NoOracle(label.clone(), why))?;
                self.oracles.insert(label.clone(), runner);
            }
        }
        Ok(self)
    }

    /// Runs only on the devices that these names pick, if there are any names. A name is `all`, a
    /// backend, a place such as `cuda:1` or `1`, or a part of a model or a driver in any case.
    ///
    /// An absent backend is then recorded as skipped only if the selection named it, or with `all`.
    pub fn on_devices(
        mut self,
        names: &[String],
        command: &WorkerCommand,
    ) -> Result<Self, UnknownDevice> {
        if !names.is_empty() && !self.groups.is_empty() {
            let mut listings: Vec<_> =
                self.backends().map(|backend| Adapters::of(command, backend)).collect();
            devices::pick(&mut listings, names)?;
            let all = names.iter().any(|name| name.trim().eq_ignore_ascii_case("all"));
            listings.retain(|it| match it.adapters {
                Ok(_) => true,
                _ if all || self.named_backends.contains(&it.backend) => true,
                // A driver that crashes may be hiding one of the devices that were asked for.
                Err(StartError::Fault(_)) => devices::might_pick(names, it.backend),
                Err(StartError::Unavailable(_)) => false,
            });
            self.devices = Some(listings);
        }
        Ok(self)
    }

    /// The backends that it has kernels for.
    fn backends(&self) -> impl Iterator<Item = Backend> {
        let implementations = || self.groups.iter().flat_map(|group| &group.implementations);
        let used = move |backend: &Backend| implementations().any(|it| it.backend == *backend);
        Backend::ALL.iter().copied().filter(used)
    }
}
