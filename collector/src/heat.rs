//! Kernels that share their cases, their oracle and their workers.

use std::collections::BTreeSet;
use std::sync::Arc;

use congruence_numerics::Case;
use congruence_runners::Kernel;
use congruence_schema::{Op, Profile};

use crate::Selection;
use crate::entrant::Entrant;
use crate::own::OwnKernel;
use crate::roster::Oracle;
use crate::sample::Sample;

/// The built-in kernels are one heat. Each user's kernel is another, so that it can spoil no
/// worker but its own.
#[derive(Debug)]
pub(crate) struct Heat {
    /// There is at least one.
    pub entrants: Vec<Entrant>,
    /// Each entrant has at least one, unless other shards have them. The error says why there can be none.
    pub samples: Result<Vec<Sample>, String>,
    pub oracle: Oracle,
}

impl Heat {
    pub(crate) fn built_in(
        kernels: impl IntoIterator<Item = Kernel>,
        oracle: Oracle,
        profile: Profile,
        selection: &Selection,
    ) -> Option<Self> {
        let kernels = kernels.into_iter().filter(|kernel| {
            selection.admits(&kernel.name, Some(kernel.op), kernel.backend, kernel.variant)
                && oracle.computes(kernel.op.as_str())
                && !oracle.is(&kernel.name, kernel.backend)
        });
        let kernels: Vec<Kernel> = kernels.collect();
        let ops: BTreeSet<Op> = kernels.iter().map(|kernel| kernel.op).collect();
        let cases = ops.into_iter().flat_map(|op| Case::of_profile(profile, op, selection.seed));
        let entrants = kernels.into_iter().map(Entrant::from).collect();
        Self::new(entrants, Ok(cases.map(Sample::Drawn).collect()), oracle, selection)
    }

    /// Of those of a kernel's ops that are selected, and that `takes` lets through.
    pub(crate) fn own(
        kernel: &Arc<OwnKernel>,
        takes: impl Fn(&str) -> bool,
        oracle: Oracle,
        profile: Profile,
        selection: &Selection,
    ) -> Option<Self> {
        let mut entrants = Entrant::all_of(kernel);
        entrants
            .retain(|Entrant { op, backend, .. }| takes(op) && selection.admits_own(op, *backend));
        let jobs = entrants.iter().filter_map(|entrant| kernel.job(&entrant.op));
        let samples = jobs.map(|job| {
            if !oracle.computes(job.op()) {
                let rule = "is outside the catalogue, so this kernel needs another as its `oracle`";
                return Err(format!("{} {rule}.", job.op()));
            }
            let samples = kernel.samples(job, profile, selection.seed);
            samples.map_err(|why| format!("Its cases cannot be made: {why}"))
        });
        let samples = samples.collect::<Result<Vec<_>, _>>().map(|each| each.concat());
        Self::new(entrants, samples, oracle, selection)
    }

    fn new(
        mut entrants: Vec<Entrant>,
        mut samples: Result<Vec<Sample>, String>,
        oracle: Oracle,
        selection: &Selection,
    ) -> Option<Self> {
        if let Ok(samples) = &mut samples {
            samples.retain(|sample| selection.admits_sample(sample));
            let ops: BTreeSet<&str> = samples.iter().map(Sample::op).collect();
            entrants.retain(|entrant| ops.contains(entrant.op.as_str()));
        }
        (!entrants.is_empty()).then_some(Self { entrants, samples, oracle })
    }
}
