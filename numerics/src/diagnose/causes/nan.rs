//! NaN on one side only: `nan_introduced` and `nan_dropped`.

use congruence_schema::CauseName::{NanDropped, NanIntroduced, Tie};

use crate::diagnose::{Claim, Comparison, Finding, Mismatch, Side, counted};

const INTRODUCED_REMEDY: &str = "Look at what that element is computed from, for 0/0, ∞ − ∞, ∞/∞, 0 · ∞, the root or log of a negative, or a read outside an input.";
pub(super) const DROPPED_REMEDY: &str = "fmin, fmax and a select on a comparison pass over NaN, and fast math assumes that there is none. Test for it, or order the comparison so that it is kept.";

pub(super) fn introduced(mismatch: &mut Mismatch) -> Option<Finding> {
    mismatch.may_be_infinitely_wrong().then_some(())?;
    let Claim { side, elements, first, place, size } =
        mismatch.take(mismatch.wrong_where(|suspect, _| suspect.is_nan()))?;
    let (against, [_, right]) = (mismatch.against, mismatch.texts(first));
    let evidence = format!(
        "The {side} holds NaN in {elements} where {against} does not, first at {place} in place of {right}."
    );
    Some(Finding::likely(NanIntroduced, side, size, evidence, INTRODUCED_REMEDY))
}

pub(super) fn dropped(mismatch: &mut Mismatch) -> Option<Finding> {
    mismatch.may_be_infinitely_wrong().then_some(())?;
    let Claim { side, elements, first, place, size } =
        mismatch.take(mismatch.wrong_where(|_, baseline| baseline.is_nan()))?;
    let (against, [held, _]) = (mismatch.against, mismatch.texts(first));
    let evidence = format!(
        "The {side} holds a number in {elements} where {against} has NaN, first {held} at {place}."
    );
    Some(Finding::likely(NanDropped, side, size, evidence, DROPPED_REMEDY))
}

/// The sides differ where correct kernels may have any value, NaN too.
pub(in crate::diagnose) fn undefined(comparison: &Comparison) -> Option<Finding> {
    let (truth, pair) = (comparison.truth?, comparison.pair);
    let open = comparison.survey.apart.filter(|at| truth.at(at).truth.is_undefined());
    let with_nan = open.filter(|at| pair.ours.value(at).is_nan() || pair.stock.value(at).is_nan());
    let Some(first) = with_nan.iter().next() else {
        let evidence = format!(
            "The sides differ only in {} that the op leaves open.",
            counted(open.len(), "element")
        );
        let is_all = !open.is_empty() && open.len() == comparison.survey.apart.len();
        return is_all.then(|| {
            Finding::likely(Tie, Side::Candidate, 0.0, evidence, "Any value is right there.")
        });
    };
    let skips = pair.stock.value(first).is_nan();
    let (elements, held) =
        (counted(with_nan.len(), "element"), if skips { "a number" } else { "NaN" });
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
