//! A result or an intermediate left its type's range.

use congruence_schema::CauseName::{self, Overflow};

use crate::diagnose::{Account, Claim, Finding, Mismatch};
use crate::{Format, Op, Tensor};

const REMEDY: &str = "Compute in a type with more range, or rescale first: subtract the maximum before exp, and square and sum in f32.";
const SATURATION_REMEDY: &str =
    "Convert without saturating, or scale the values into the type's range.";

/// Infinities on one side only.
pub(super) fn inspect(mismatch: &mut Mismatch) -> Option<Finding> {
    // With truth, a finite value in place of an infinity is some other mistake, as in a mask.
    let either_side = mismatch.comparison.truth.is_none();
    mismatch.may_be_infinitely_wrong().then_some(())?;
    let infinite = mismatch.wrong_where(|suspect, baseline| {
        (suspect.is_infinite() & baseline.is_finite())
            | (either_side & suspect.is_finite() & (baseline == f64::INFINITY))
    });
    let Claim { side, elements, first, place, size } = mismatch.take(infinite)?;
    let (against, [suspect, baseline]) = (mismatch.against, mismatch.texts(first));
    let evidence = format!(
        "One side is infinite in {elements}. At {place} the {side} has {suspect} where {against} has {baseline}."
    );
    Some(Finding::likely(Overflow, side, size, evidence, REMEDY))
}

/// Zeros where the textbook 1 / (1 + exp(−x)) has an infinite divisor, and truth is not yet zero.
pub(super) fn inspect_divisor(mismatch: &mut Mismatch, x: &Tensor) -> Option<Finding> {
    mismatch.comparison.call.filter(|call| matches!(call.op(), Op::Sigmoid | Op::Silu))?;
    let limit = -libm::log(f32::MAX.into());
    // A kernel that flushes would give these zeros too, and no subnormal at all.
    let flushes = !mismatch.suspect.values().any(|y| Format::F32.is_subnormal(y))
        && mismatch.wrong().all(|at| Format::F32.is_subnormal(mismatch.baseline.value(at)));
    let is_lost =
        |it: &Mismatch, at| !flushes && x.value(at) < limit && it.suspect.value(at) == 0.0;
    let Claim { side, elements, place, size, .. } = mismatch.excuse(is_lost)?;
    let evidence = format!(
        "The {side} is zero in {elements} where x is below {limit:.1}, first at {place}. There exp(−x) overflows f32, so 1 / (1 + exp(−x)) is zero before the true value is."
    );
    let remedy = "For negative x use exp(x) / (1 + exp(x)), as the strict kernel does.";
    Some(Finding::likely(Overflow, side, size, evidence, remedy))
}

/// Values cut off at the greatest that some format holds.
pub(super) fn inspect_saturation(mismatch: &Mismatch) -> Option<Finding> {
    [mismatch.format?, Format::F16, Format::E4m3, Format::E5m2].into_iter().find_map(|format| {
        let most = format.greatest();
        let found = mismatch.test(|at| Some(mismatch.baseline.value(at).clamp(-most, most)))?;
        let how = format!("cut off at ±{:?}, the greatest {format}", most as f32);
        Some(mismatch.matched(Overflow, &how, found, SATURATION_REMEDY))
    })
}

pub(in crate::diagnose) fn saturating() -> Account {
    let does = "stores the greatest finite value in place of an infinity";
    Account::new(Overflow, does, SATURATION_REMEDY)
}

/// The overflow that a replayed choice leads to.
pub(in crate::diagnose) fn within(choice: &Finding, index: &[usize]) -> Finding {
    let evidence =
        format!("A value leaves its type's range on the way to {index:?}. {}", choice.evidence);
    let narrow = choice.cause == CauseName::ReducedPrecision;
    let remedy = if narrow { REMEDY.to_owned() } else { choice.remedy.clone() };
    Finding { cause: Overflow, evidence, remedy, ..choice.clone() }
}
