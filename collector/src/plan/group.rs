//! Kernels that share their cases, their oracle and their workers.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use congruence_numerics::{Case, Op};
use congruence_runners::Kernel;
use congruence_schema::Profile;

use crate::Job;
use crate::kernels::{Implementation, Oracle, Sample, UserKernel};

/// The built-in kernels are one group. Each user's kernel is another, so that it can spoil no
/// worker but its own.
#[derive(Debug)]
pub(crate) struct KernelGroup {
    /// There is at least one.
    pub implementations: Vec<Implementation>,
    /// Each implementation has at least one, unless other shards have them. The error says why there can be none.
    pub samples: Result<Vec<Sample>, String>,
    pub oracle: Oracle,
}

impl KernelGroup {
    pub(crate) fn built_in(
        kernels: impl IntoIterator<Item = Kernel>,
        oracle: Oracle,
        Job { selection, profile, .. }: &Job,
    ) -> Option<Self> {
        let kernels = kernels.into_iter().filter(|kernel| {
            selection.admits(&kernel.name, Some(kernel.op), kernel.backend, kernel.variant)
                && oracle.computes(kernel.op)
                && !oracle.is(&kernel.name, kernel.backend)
        });
        let kernels: Vec<Kernel> = kernels.collect();
        let ops: BTreeSet<Op> = kernels.iter().map(|kernel| kernel.op).collect();
        let cases = ops.into_iter().flat_map(|op| {
            let special =
                (*profile == Profile::Quick).then(|| Case::strict_special(op, selection.seed));
            Case::of_profile(*profile, op, selection.seed)
                .into_iter()
                .chain(special.into_iter().flatten())
        });
        let implementations = kernels.into_iter().map(Implementation::from).collect();
        let samples = Ok(cases.map(Sample::Drawn).collect());
        let mut group = Self { implementations, samples, oracle };
        group.retain(|sample| selection.admits_sample(sample)).then_some(group)
    }

    /// Of those of a kernel's ops that are selected, and that `takes` lets through.
    pub(crate) fn own(
        kernel: &Arc<UserKernel>,
        takes: impl Fn(Op) -> bool,
        oracle: Oracle,
        Job { selection, profile, .. }: &Job,
    ) -> Option<Self> {
        let mut implementations = Implementation::all_of(kernel);
        implementations.retain(|Implementation { op, backend, .. }| {
            takes(*op) && selection.admits_own(*op, *backend)
        });
        let jobs = implementations.iter().filter_map(|implementation| kernel.op(implementation.op));
        let samples = jobs.map(|job| {
            if !oracle.computes(job.op) {
                let rule = "has no formula, so this kernel needs another as its `oracle`";
                return Err(format!("{} {rule}.", job.op));
            }
            let samples = kernel.samples(job, *profile, selection.seed);
            samples.map_err(|why| format!("Its cases cannot be made: {why}"))
        });
        let samples = samples.collect::<Result<Vec<_>, _>>().map(|each| each.concat());
        let mut group = Self { implementations, samples, oracle };
        group.retain(|sample| selection.admits_sample(sample)).then_some(group)
    }

    /// Keeps some of its cases, and the kernels that still have one. Returns whether any is left.
    pub(crate) fn retain(&mut self, keeps: impl Fn(&Sample) -> bool) -> bool {
        if let Ok(samples) = &mut self.samples {
            let variants =
                HashSet::<_>::from_iter(self.implementations.iter().map(|it| it.variant));
            samples.retain(|sample| keeps(sample) && variants.iter().any(|&it| sample.suits(it)));
            let suited = |sample: &Sample| {
                Vec::from_iter(
                    variants.iter().filter(|&&it| sample.suits(it)).map(|&it| (sample.op(), it)),
                )
            };
            let taken = HashSet::<_>::from_iter(samples.iter().flat_map(suited));
            self.implementations.retain(|it| taken.contains(&(it.op.as_str(), it.variant)));
        }
        !self.implementations.is_empty()
    }
}
