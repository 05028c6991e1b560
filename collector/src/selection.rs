//! Which part of everything a run takes.

use std::collections::BTreeSet;

use congruence_numerics::Op;
use congruence_schema::{Axis, Backend, Dtype, Finding, MigrationCell, Suite, Variant};

use crate::kernels::Sample;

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

impl Selection {
    pub(crate) fn has(&self, axis: Axis) -> bool {
        self.axis.is_none_or(|only| only == axis)
    }

    /// Whether it lets an op of a user's kernel through, whatever that kernel's name.
    pub(crate) fn admits_own(&self, op: Op, backend: Backend) -> bool {
        allows(&self.ops, &op.as_str())
            && allows(&self.backends, &backend)
            && self.variants.is_empty()
    }

    pub(crate) fn admits_sample(&self, sample: &Sample) -> bool {
        sample.drawing().map_or(self.suites.is_empty(), |(suite, _)| allows(&self.suites, &suite))
            && allows(&self.dtypes, &sample.dtype())
    }

    pub(crate) fn admits(
        &self,
        name: &str,
        op: Option<Op>,
        backend: Backend,
        variant: Option<Variant>,
    ) -> bool {
        allows(&self.kernels, &name)
            && op.map_or(self.ops.is_empty(), |op| allows(&self.ops, &op.as_str()))
            && allows(&self.backends, &backend)
            && variant.map_or(self.variants.is_empty(), |variant| allows(&self.variants, &variant))
    }
}

fn allows<T: PartialEq<V>, V>(filter: &[T], value: &V) -> bool {
    filter.is_empty() || filter.iter().any(|it| it == value)
}

/// The kernels in `foreign` have ops with no formula, and may only ever run as another's oracle.
pub(crate) fn took_part(finding: &Finding, kernel: &str, foreign: &BTreeSet<String>) -> bool {
    is_named(finding, kernel)
        || (foreign.contains(kernel) && finding.runtime().is_some_and(|it| it.oracle == kernel))
}

/// Whether `--kernel NAME` picks this finding.
pub(crate) fn is_named(finding: &Finding, name: &str) -> bool {
    match finding {
        Finding::Migration(cell) => answers_to(cell, name),
        Finding::Runtime(cell) => cell.kernel == name,
    }
}

pub(crate) fn answers_to(cell: &MigrationCell, name: &str) -> bool {
    cell.kernel == name || (cell.is_users() && cell.generator == name)
}
