//! What a run will do.

use std::collections::BTreeMap;
use std::sync::Arc;

use congruence_runners::{Kernel, StartError, WorkerCommand};
use congruence_schema::{Axis, Backend, Op, Profile, UnknownName};

use crate::devices::{self, Offer, UnknownDevice};
use crate::generators::Generators;
use crate::heat::Heat;
use crate::migration::{Pins, Unit};
use crate::roster::{Oracle, Roster};
use crate::share::Split;
use crate::station::Station;
use crate::{Config, Selection, SweepError, SweepProgress};

/// A selection that cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// No kernel has that name.
    #[error(transparent)]
    UnknownKernel(#[from] UnknownName),
    /// A run of no cells would look like a pass.
    #[error(
        "the filters leave nothing to collect\nhelp: drop one of them; each must match a kernel and one of its cases. 16-bit dtypes and the wide, special and cancelling suites need --profile nightly"
    )]
    Empty,
    /// An op that can be checked, and that nothing here runs.
    #[error(
        "no kernel computes {0}\nhelp: `congruence check --op {0}` judges an output that you have saved"
    )]
    NoKernel(Op),
}

/// A config, a selection and an oracle that cannot be run together.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
    pub(crate) heats: Vec<Heat>,
    pub(crate) units: Vec<Unit>,
    pub(crate) generators: Generators,
    /// The devices, unless they are the default ones.
    pub(crate) devices: Option<Vec<Offer>>,
    /// The oracles whose workers have started already, by name.
    pub(crate) oracles: BTreeMap<String, Station>,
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
    /// Selects among the built-in kernels and the quick cases.
    pub fn built_in(selection: &Selection) -> Result<Self, PlanError> {
        Self::new(Kernel::built_in(), &Pins::released(), selection)
    }

    /// Selects among any kernels, whose emitted text is held against `pins`.
    pub fn new(all: Vec<Kernel>, pins: &Pins, selection: &Selection) -> Result<Self, PlanError> {
        Self::of_profile(Profile::Quick, all, pins, selection)
    }

    /// The same, among the cases of any profile.
    pub fn of_profile(
        profile: Profile,
        all: Vec<Kernel>,
        pins: &Pins,
        selection: &Selection,
    ) -> Result<Self, PlanError> {
        let on = |axis| selection.has(axis);
        let names = || all.iter().map(|kernel| kernel.name.as_str());
        if let Some(name) =
            selection.kernels.iter().find(|name| !names().any(|known| known == *name))
        {
            return Err(UnknownName::new("kernel", name, names()).into());
        }
        let has_kernel = |op: &Op| all.iter().any(|kernel| kernel.op == *op);
        if let Some(&op) = selection.ops.iter().find(|op| on(Axis::Runtime) && !has_kernel(op)) {
            return Err(PlanError::NoKernel(op));
        }

        let units =
            if on(Axis::Migration) { Unit::plan(&all, pins, selection) } else { Vec::new() };
        let heat =
            on(Axis::Runtime).then(|| Heat::built_in(all, Oracle::Reference, profile, selection));
        Self::of_parts(profile, Vec::from_iter(heat.flatten()), units, selection)
            .unless_empty(selection)
    }

    /// Selects among a config's kernels and generators, and the built-in ones. `oracle` replaces
    /// each kernel's own, and leaves out the kernels whose ops it does not compute.
    pub fn of_config(
        config: &Config,
        profile: Profile,
        oracle: Option<&str>,
        selection: &Selection,
    ) -> Result<Self, SetupError> {
        let roster = Roster::new(config);
        let mut own = config.kernels().to_vec();
        if !selection.kernels.is_empty() {
            own = selection.kernels.iter().filter_map(|name| roster.own(name)).collect();
            own.sort_by(|a, b| a.name.cmp(&b.name));
            own.dedup_by(|a, b| a.name == b.name);
        }
        // A user's kernel hides the built-in one of its name.
        let wanted = |name: &str| config.runs_built_in() && roster.own(name).is_none();
        let names = if config.runs_built_in() { roster.names() } else { roster.own_names() };
        let known = |name: &&String| roster.own(name).is_some() || names.contains(&&***name);
        let generators = Generators::new(config, selection);
        // Only running a generator tells its kernels' names.
        if let Some(name) = selection.kernels.iter().find(|name| !known(name))
            && generators.is_empty()
        {
            return Err(UnknownName::new("kernel", name, names).into());
        }
        let chosen = oracle.map(|name| roster.oracle(name, None, false)).transpose()?;

        let mut heats = Vec::new();
        for kernel in own.iter().filter(|_| selection.has(Axis::Runtime)) {
            let is_foreign = kernel.ops().any(|op| !Oracle::Reference.computes(op));
            // The reference and PyTorch do not know such an op, so its kernel keeps its own oracle.
            let chosen = (chosen.as_ref())
                .filter(|oracle| !is_foreign || kernel.ops().any(|op| oracle.computes(op)));
            let serves =
                || config.kernels().iter().any(|it| it.oracle.as_ref() == Some(&kernel.name));
            let oracle = match (chosen, &kernel.oracle) {
                (Some(chosen), _) => chosen.clone(),
                (None, Some(stated)) => roster.oracle(stated, Some(kernel.backend), true)?,
                (None, None) if is_foreign && serves() => continue,
                (None, None) => Oracle::Reference,
            };
            if !oracle.is(&kernel.name, kernel.backend) {
                let takes = |op: &str| chosen.is_none_or(|oracle| oracle.computes(op));
                heats.extend(Heat::own(kernel, takes, oracle, profile, selection));
            }
        }

        let mut units = Vec::new();
        if selection.has(Axis::Runtime) {
            let kernels = roster.built_in().iter().filter(|kernel| wanted(&kernel.name)).cloned();
            let oracle = chosen.clone().unwrap_or(Oracle::Reference);
            heats.extend(Heat::built_in(kernels, oracle, profile, selection));
        }
        if selection.has(Axis::Migration) {
            units = Unit::plan(roster.built_in(), &Pins::released(), selection);
            units.retain(|unit| wanted(unit.kernel()));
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

        let plan = Self { generators, ..Self::of_parts(profile, heats, units, selection) };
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
        heats: Vec<Heat>,
        units: Vec<Unit>,
        selection: &Selection,
    ) -> Self {
        let (seed, named_backends) = (selection.seed, selection.backends.clone());
        Self {
            seed,
            profile,
            heats,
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
            self.heats.is_empty() && (selection.has(Axis::Runtime) || self.units.is_empty());
        if empty { Err(PlanError::Empty) } else { Ok(self) }
    }

    /// Starts the oracle that [`Plan::of_config`] was given, so that its absence stops the run before
    /// it begins. An oracle that only a config names gives its kernel's cells the reason instead.
    pub fn with_oracle_started(mut self, command: &WorkerCommand) -> Result<Self, SetupError> {
        for heat in &self.heats {
            if let Oracle::Kernel { label, entrants, required: false } = &heat.oracle
                && !self.oracles.contains_key(label)
            {
                let station = Station::first_for(&entrants[0], self.devices.as_deref(), command);
                let station = station.map_err(|why| SetupError::NoOracle(label.clone(), why))?;
                self.oracles.insert(label.clone(), station);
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
        if !names.is_empty() && !self.heats.is_empty() {
            let mut offers: Vec<_> =
                self.backends().map(|backend| Offer::of(command, backend)).collect();
            devices::pick(&mut offers, names)?;
            let all = names.iter().any(|name| name.trim().eq_ignore_ascii_case("all"));
            offers.retain(|it| match it.adapters {
                Ok(_) => true,
                _ if all || self.named_backends.contains(&it.backend) => true,
                // A driver that crashes may be hiding one of the devices that were asked for.
                Err(StartError::Fault(_)) => devices::might_pick(names, it.backend),
                Err(StartError::Unavailable(_)) => false,
            });
            self.devices = Some(offers);
        }
        Ok(self)
    }

    /// The backends that it has kernels for.
    fn backends(&self) -> impl Iterator<Item = Backend> {
        let entrants = || self.heats.iter().flat_map(|heat| &heat.entrants);
        let used = move |backend: &Backend| entrants().any(|it| it.backend == *backend);
        Backend::ALL.iter().copied().filter(used)
    }
}
