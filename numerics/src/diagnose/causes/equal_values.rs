//! Equal values with different bits: `signed_zero` and `nan_payload`.

use congruence_schema::CauseName;

use crate::diagnose::{Comparison, Finding, Side, counted};
use crate::tensor::index_of;

const ZERO_REMEDY: &str = "It matters only to a division, copysign, atan2 or a hash. To match, turn off fast math, start sums from the same zero, and use the same form of max or select.";
const NAN_REMEDY: &str =
    "Hardware picks a NaN's sign and payload. To match, store one canonical NaN on both sides.";

/// Each is proven where these are the only differences, since nothing is then left to reproduce.
pub(in crate::diagnose) fn inspect(&Comparison { pair, survey, .. }: &Comparison) -> Vec<Finding> {
    let (alone, found) = (survey.apart.is_empty(), &survey.difference);
    // Only two zeros differ by no step.
    let zeros = found.histogram.first().map_or(0, |&count| count as usize);
    let counts = [zeros, found.diverged as usize - survey.apart.len() - zeros];
    let find = |cause, kind: usize, what: &str, remedy| {
        let at = survey.first_equal[kind]?;
        let evidence = format!(
            "Both sides hold {what} in {}. At {:?} the candidate has {:#x} and the reference {:#x}.",
            counted(counts[kind], "element"),
            index_of(at, pair.ours.shape()),
            pair.ours.bits(at),
            pair.stock.bits(at),
        );
        Some(Finding::likely(cause, Side::Candidate, 0.0, evidence, remedy).proven_if(alone))
    };
    let zeros = find(CauseName::SignedZero, 0, "a zero, with other signs,", ZERO_REMEDY);
    let nans = find(CauseName::NanPayload, 1, "a NaN, with other bits,", NAN_REMEDY);
    zeros.into_iter().chain(nans).collect()
}
