//! Kernels that share their cases, their oracle and their workers.

use std::collections::BTreeSet;
use std::sync::Arc;

use congruence_numerics::Case;
use congruence_numerics::Op;
use congruence_runners::Kernel;
use congruence_schema::Profile;

use crate::Selection;
use crate::kernels::Implementation;
use crate::kernels::Oracle;
use crate::kernels::Sample;
use crate::kernels::UserKernel;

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
        profile: Profile,
        selection: &Selection,
    ) -> Option<Self> {
        let kernels = kernels.into_iter().filter(|kernel| {
            selection.admits(&kernel.name, Some(kernel.op), kernel.backend, kernel.variant)
                && oracle.computes(kernel.op)
                && !oracle.is(&kernel.name, kernel.backend)
        });
        let kernels: Vec<Kernel> = kernels.collect();
        let ops: BTreeSet<Op> = kernels.iter().map(|kernel| kernel.op).collect();
        let cases = ops.into_iter().flat_map(|op| Case::of_profile(profile, op, selection.seed));
        let implementations = kernels.into_iter().map(Implementation::from).collect();
        Self::new(implementations, Ok(cases.map(Sample::Drawn).collect()), oracle, selection)
    }

    /// Of those of a kernel's ops that are selected, and that `takes` lets through.
    pub(crate) fn own(
        kernel: &Arc<UserKernel>,
        takes: impl Fn(Op) -> bool,
        oracle: Oracle,
        profile: Profile,
        selection: &Selection,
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
            let samples = kernel.samples(job, profile, selection.seed);
            samples.map_err(|why| format!("Its cases cannot be made: {why}"))
        });
        let samples = samples.collect::<Result<Vec<_>, _>>().map(|each| each.concat());
        Self::new(implementations, samples, oracle, selection)
    }

    fn new(
        mut implementations: Vec<Implementation>,
        mut samples: Result<Vec<Sample>, String>,
        oracle: Oracle,
        selection: &Selection,
    ) -> Option<Self> {
        if let Ok(samples) = &mut samples {
            samples.retain(|sample| selection.admits_sample(sample));
            let ops: BTreeSet<&str> = samples.iter().map(Sample::op).collect();
            implementations.retain(|implementation| ops.contains(implementation.op.as_str()));
        }
        (!implementations.is_empty()).then_some(Self { implementations, samples, oracle })
    }
}
