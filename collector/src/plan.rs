//! What a run will do.

use std::collections::BTreeSet;

use congruence_numerics::Case;
use congruence_runners::{BUILT_IN_BACKENDS, BUILT_IN_OPS, Kernel};
use congruence_schema::{Axis, Backend, Dtype, Op, Suite, UnknownName, Variant};

use crate::migration::{Pins, Unit};

/// Filters on a run. An empty list lets everything through.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Only this axis.
    pub axis: Option<Axis>,
    /// Only these ops.
    pub ops: Vec<Op>,
    /// Only these backends.
    pub backends: Vec<Backend>,
    /// Only the kernels with these names.
    pub kernels: Vec<String>,
    /// Only these variants.
    pub variants: Vec<Variant>,
    /// Only cases of these element types.
    pub dtypes: Vec<Dtype>,
    /// Only cases of these suites.
    pub suites: Vec<Suite>,
    /// The seed of the cases.
    pub seed: u64,
}

/// A selection that cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// No kernel has that name.
    #[error(transparent)]
    UnknownKernel(#[from] UnknownName),
    /// A run of no cells would look like a pass.
    #[error(
        "the filters leave nothing to collect\nhelp: drop one of them; each must match a kernel and one of its cases"
    )]
    Empty,
    /// An op that can be checked, and that nothing here runs.
    #[error(
        "no kernel computes {0}\nhelp: `congruence check --op {0}` judges an output that you have saved"
    )]
    NoKernel(Op),
}

/// The kernels, cases and emitted texts of one run.
#[derive(Debug)]
pub struct Plan {
    pub(crate) seed: u64,
    /// Each of these has at least one of the cases.
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) cases: Vec<Case>,
    /// Backends that were asked for by name and have no kernels, with the ops to mark as skipped.
    pub(crate) without_kernels: Vec<(Backend, Op)>,
    pub(crate) units: Vec<Unit>,
}

impl Plan {
    /// Selects among the built-in kernels.
    pub fn built_in(selection: &Selection) -> Result<Self, PlanError> {
        Self::new(Kernel::built_in(), &Pins::released(), selection)
    }

    /// Selects among any kernels, whose emitted text is held against `pins`.
    pub fn new(all: Vec<Kernel>, pins: &Pins, selection: &Selection) -> Result<Self, PlanError> {
        let names = || all.iter().map(|kernel| kernel.name.as_str());
        if let Some(name) =
            selection.kernels.iter().find(|name| !names().any(|known| known == *name))
        {
            return Err(UnknownName::new("kernel", name, names()).into());
        }
        let has_kernel = |op: &Op| all.iter().any(|kernel| kernel.op == *op);
        if let Some(&op) =
            selection.ops.iter().find(|op| !has_kernel(op) && !BUILT_IN_OPS.contains(op))
        {
            return Err(PlanError::NoKernel(op));
        }
        let on = |axis| selection.axis.is_none_or(|only| only == axis);
        let selected = |kernel: &Kernel| {
            selection.admits(&kernel.name, Some(kernel.op), kernel.backend, kernel.variant)
        };
        let units =
            if on(Axis::Migration) { Unit::plan(&all, pins, selection) } else { Vec::new() };

        let ops = Op::ALL
            .iter()
            .filter(|op| on(Axis::Runtime) && has_kernel(op) && allows(&selection.ops, op));
        let mut cases: Vec<Case> = ops.flat_map(|&op| Case::quick(op, selection.seed)).collect();
        cases.retain(|case| {
            allows(&selection.suites, &case.suite()) && allows(&selection.dtypes, &case.dtype())
        });
        let ops: BTreeSet<Op> = cases.iter().map(Case::op).collect();

        let absent = Backend::ALL.iter().filter(|backend| {
            selection.backends.contains(backend) && !BUILT_IN_BACKENDS.contains(backend)
        });
        let without_kernels: Vec<_> =
            absent.flat_map(|&backend| ops.iter().map(move |&op| (backend, op))).collect();
        let kernels: Vec<_> =
            all.into_iter().filter(|kernel| selected(kernel) && ops.contains(&kernel.op)).collect();
        let nothing_runs = kernels.is_empty() && without_kernels.is_empty();
        if nothing_runs && (on(Axis::Runtime) || units.is_empty()) {
            return Err(PlanError::Empty);
        }
        Ok(Self { seed: selection.seed, kernels, cases, without_kernels, units })
    }
}

impl Selection {
    pub(crate) fn admits(
        &self,
        name: &str,
        op: Option<Op>,
        backend: Backend,
        variant: Option<Variant>,
    ) -> bool {
        (self.kernels.is_empty() || self.kernels.iter().any(|wanted| wanted == name))
            && op.map_or(self.ops.is_empty(), |op| allows(&self.ops, &op))
            && allows(&self.backends, &backend)
            && variant.map_or(self.variants.is_empty(), |variant| allows(&self.variants, &variant))
    }
}

fn allows<T: PartialEq>(filter: &[T], value: &T) -> bool {
    filter.is_empty() || filter.contains(value)
}
