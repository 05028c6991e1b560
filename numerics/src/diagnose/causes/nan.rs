//! NaN on one side only: `nan_introduced` and `nan_dropped`.

use congruence_schema::CauseName::{NanDropped, NanIntroduced};

use crate::diagnose::{Claim, Comparison, Finding, Mismatch, Side, counted};

const INTRODUCED_REMEDY: &str = "Look at what that element is computed from, for 0/0, ∞ − ∞, ∞/∞, 0 · ∞, the root or log of a negative, or a read outside an input.";
pub(super) const DROPPED_REMEDY: &str = "fmin, fmax and a select on a comparison pass over NaN, and fast math assumes that there is none. Test for it, or order the comparison so that it is kept.";

pub(super) fn introduced(mismatch: &mut Mismatch) -> Option<Finding> {
    let Claim { side, elements, first, place, size } =
        mismatch.excuse(|it, at| it.suspect.value(at).is_nan())?;
    let (against, [_, right]) = (mismatch.against, mismatch.texts(first));
    let evidence = format!(
        "The {side} holds NaN in {elements} where {against} does not, first at {place} in place of {right}."
    );
    Some(Finding::likely(NanIntroduced, side, size, evidence, INTRODUCED_REMEDY))
}

pub(super) fn dropped(mismatch: &mut Mismatch) -> Option<Finding> {
    let Claim { side, elements, first, place, size } =
        mismatch.excuse(|it, at| it.baseline.value(at).is_nan())?;
    let (against, [held, _]) = (mismatch.against, mismatch.texts(first));
    let evidence = format!(
        "The {side} holds a number in {elements} where {against} has NaN, first {held} at {place}."
    );
    Some(Finding::likely(NanDropped, side, size, evidence, DROPPED_REMEDY))
}

/// One side is NaN where correct kernels may be either.
pub(in crate::diagnose) fn undefined(comparison: &Comparison) -> Option<Finding> {
    let (truth, pair) = (comparison.truth?, comparison.pair);
    let open = comparison.survey.apart.filter(|at| truth.at(at).truth.is_undefined());
    let skips = pair.stock.value(open.iter().next()?).is_nan();
    let (elements, held) = (counted(open.len(), "element"), if skips { "a number" } else { "NaN" });
    let evidence = match comparison.call.map(|call| call.op().domain()) {
        Some("convolution") => format!(
            "In {elements}, a weight that is not finite meets the padding. The candidate {}, and the reference does not.",
            if skips { "skips the padding" } else { "multiplies it by zero" }
        ),
        _ => format!("The op leaves {elements} open, and the candidate has {held} in the first."),
    };
    let cause = if skips { NanDropped } else { NanIntroduced };
    Some(Finding::likely(cause, Side::Candidate, 0.0, evidence, "Correct kernels do either."))
}
