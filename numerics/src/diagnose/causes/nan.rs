//! NaN on one side only: `nan_introduced` and `nan_dropped`.

use congruence_schema::CauseName::{NanDropped, NanIntroduced};

use crate::diagnose::finding::{Finding, Side};
use crate::diagnose::mismatch::Mismatch;
use crate::diagnose::{Comparison, counted};

const INTRODUCED_REMEDY: &str = "Look at what that element is computed from, for 0/0, ∞ − ∞, ∞/∞, 0 · ∞, the root or log of a negative, or a read outside an input.";
pub(super) const DROPPED_REMEDY: &str = "fmin, fmax and a select on a comparison pass over NaN, and fast math assumes that there is none. Test for it, or order the comparison so that it is kept.";

pub(super) fn introduced(mismatch: &mut Mismatch) -> Option<Finding> {
    let (count, at, size) = mismatch.excuse(|mismatch, at| mismatch.suspect.value(at).is_nan())?;
    let evidence = format!(
        "The {} holds NaN in {} where {} does not, first at {} in place of {}.",
        mismatch.side,
        counted(count, "element"),
        mismatch.against,
        mismatch.place(at),
        mismatch.texts(at)[1],
    );
    Some(Finding::likely(NanIntroduced, mismatch.side, size, evidence, INTRODUCED_REMEDY))
}

pub(super) fn dropped(mismatch: &mut Mismatch) -> Option<Finding> {
    let (count, at, size) = mismatch.excuse(|mismatch, at| mismatch.baseline.value(at).is_nan())?;
    let evidence = format!(
        "The {} holds a number in {} where {} has NaN, first {} at {}.",
        mismatch.side,
        counted(count, "element"),
        mismatch.against,
        mismatch.texts(at)[0],
        mismatch.place(at),
    );
    Some(Finding::likely(NanDropped, mismatch.side, size, evidence, DROPPED_REMEDY))
}

/// One side is NaN where correct kernels may be either.
pub(in crate::diagnose) fn undefined(comparison: &Comparison) -> Option<Finding> {
    let (truth, pair) = (comparison.truth?, comparison.pair);
    let open = comparison.survey.apart.filter(|at| truth.at(at).truth.is_undefined());
    let skips = pair.stock.value(open.iter().next()?).is_nan();
    let evidence = format!(
        "In {}, a weight that is not finite meets the padding. The candidate {}, and the reference does not.",
        counted(open.len(), "element"),
        if skips { "skips the padding" } else { "multiplies it by zero" }
    );
    let cause = if skips { NanDropped } else { NanIntroduced };
    Some(Finding::likely(cause, Side::Candidate, 0.0, evidence, "Correct kernels do either."))
}
