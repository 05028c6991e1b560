//! One module for each cause, and the order in which they are asked.

pub(super) mod approximate_function;
pub(super) mod cancellation;
pub(super) mod denormal_flush;
pub(super) mod equal_values;
pub(super) mod fma_contraction;
mod index_error;
pub(super) mod layout;
pub(super) mod nan;
pub(super) mod nondeterminism;
pub(super) mod other_call;
pub(super) mod overflow;
pub(super) mod reduced_precision;
pub(super) mod reduction_order;
pub(super) mod rounding_mode;
pub(super) mod scale_or_offset;
pub(super) mod tail;
pub(super) mod tensor_core;
pub(super) mod tie;
pub(super) mod unexplained;
mod unwritten_output;
pub(super) mod wrong_variant;

use congruence_schema::{CauseName, Value};
use itertools::iproduct;

pub(super) use self::approximate_function::Functions;
pub(super) use self::cancellation::Formula;
pub(super) use self::denormal_flush::Flush;
pub(super) use self::fma_contraction::Fusion;
pub(super) use self::layout::Misread;
pub(super) use self::reduced_precision::{Held, Narrowing};
pub(super) use self::reduction_order::Bias;
pub(super) use self::tail::Tail;
pub(super) use self::wrong_variant::Variant;
use super::{Choice, Comparison, Finding, Mismatch, Replayed, Traits};
use crate::ir::{Kernel, Operation};
use crate::{Call, Format};

/// Causes that predict every element from the baseline.
const WHOLE: [fn(&Mismatch) -> Option<Finding>; 8] = [
    unwritten_output::inspect_unchanged,
    denormal_flush::inspect_whole,
    overflow::inspect_saturation,
    layout::inspect,
    index_error::inspect_shift,
    reduced_precision::inspect_copy,
    rounding_mode::inspect_store,
    scale_or_offset::inspect_overall,
];

/// Causes that take some of the wrong elements, and leave the rest to others.
const PARTIAL: [fn(&mut Mismatch) -> Option<Finding>; 5] = [
    denormal_flush::inspect,
    unwritten_output::inspect,
    overflow::inspect,
    nan::introduced,
    nan::dropped,
];

/// Causes that are fitted, or known by a pattern, and so are never proven.
const FITTED: [fn(&Mismatch) -> Option<Finding>; 9] = [
    index_error::inspect_neighbours,
    scale_or_offset::inspect_along_axes,
    scale_or_offset::inspect_part,
    layout::inspect_permutation,
    index_error::inspect_elsewhere,
    wrong_variant::inspect,
    reduced_precision::inspect_grid,
    rounding_mode::inspect_bias,
    tail::inspect,
];

/// What the two outputs show by themselves. The mismatch is left with what nothing explains.
pub(super) fn inspect(mismatch: &mut Mismatch) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut last = whole(mismatch);
    if last.is_none() && !mismatch.faint {
        findings.extend(PARTIAL.iter().filter_map(|inspect| inspect(mismatch)));
        last = (!findings.is_empty()).then(|| whole(mismatch)).flatten();
    }
    if last.is_none() && mismatch.meets_default {
        // What is no larger than rounding fits the others by chance.
        last = rounding_mode::inspect_bias(mismatch);
    } else if last.is_none() && !mismatch.wrong.is_empty() {
        last = FITTED.iter().find_map(|inspect| inspect(mismatch));
    }
    // With no truth to say which side is wrong, it may be the reference.
    if last.is_none() && findings.is_empty() && mismatch.comparison.truth.is_none() {
        let mut reversed = Mismatch::new(mismatch.comparison, mismatch.side.other(), None, None);
        last = denormal_flush::inspect_whole(&reversed)
            .or_else(|| reduced_precision::inspect_copy(&reversed));
        last = last.or_else(|| unwritten_output::inspect_all(&mut reversed));
    }
    if let Some(last) = last {
        findings.extend(tail::behind(mismatch, &last));
        findings.push(last);
        mismatch.wrong = Default::default();
    }
    findings
}

/// Causes at the ends of the range, if they take every wrong element between them. There a few
/// elements lose all their digits, which the search would take for many a fault that comes near.
pub(super) fn at_the_ends(mismatch: &Mismatch) -> Option<Vec<Finding>> {
    let x = mismatch.comparison.call.filter(|call| call.is_unary())?.first_input();
    let mut mismatch = mismatch.clone();
    let loose = approximate_function::inspect_loose(&mut mismatch);
    let first = overflow::inspect_divisor(&mut mismatch, x)
        .or_else(|| denormal_flush::inspect_arguments(&mut mismatch, x))?;
    let findings = [Some(first), denormal_flush::inspect_zeros(&mut mismatch)];
    let findings = findings.into_iter().flatten().chain(loose).collect();
    mismatch.wrong.is_empty().then_some(findings)
}

/// The best of the causes that predict every element. Two that give the same bits prove neither.
fn whole(mismatch: &Mismatch) -> Option<Finding> {
    (!mismatch.wrong.is_empty()).then_some(())?;
    let found: Vec<Finding> = WHOLE.iter().filter_map(|inspect| inspect(mismatch)).collect();
    let mut proven = found.iter().filter(|finding| finding.proven);
    match (proven.next(), proven.next()) {
        (Some(only), None) => Some(only.clone()),
        (Some(first), Some(rival)) => {
            let evidence = format!("{} So does {}, on these values.", first.evidence, rival.cause);
            Some(Finding { evidence, proven: false, ..first.clone() })
        }
        _ => found.into_iter().next(),
    }
}

/// Accounts for wrong elements that neither structure nor replay explains.
pub(super) fn last_resort(mismatch: &Mismatch, traits: Option<&Traits>) -> Option<Finding> {
    let by_size = || approximate_function::inspect(mismatch, traits?);
    (!mismatch.faint && !mismatch.wrong.is_empty()).then(|| {
        (by_size().or_else(|| reduced_precision::inspect_cancelled(mismatch)))
            .unwrap_or_else(|| unexplained::gross(mismatch))
    })
}

/// Accounts for errors that are too large or lean as a whole. `factor` is their slope, if they lean.
pub(super) fn as_a_whole(mismatch: &Mismatch, sentence: &str, factor: Option<f64>) -> Finding {
    let scaled = factor.and_then(|factor| scale_or_offset::faint(mismatch, factor));
    scaled.unwrap_or_else(|| unexplained::as_a_whole(mismatch, sentence))
}

/// Whether a cause is known by a pattern that rounding to nearest has no part in.
pub(super) fn is_pattern(finding: &Finding) -> bool {
    use CauseName::*;
    [UnwrittenOutput, Layout, IndexError, DenormalFlush, RoundingMode].contains(&finding.cause)
        && !finding.by_chance
}

/// Whether all of these could be mere signs of an unstable formula or a narrow type.
pub(super) fn are_symptoms(findings: &[Finding]) -> bool {
    use CauseName::*;
    let symptoms = [Overflow, NanIntroduced, ScaleOrOffset, ReducedPrecision];
    findings.iter().all(|finding| !finding.proven && symptoms.contains(&finding.cause))
}

/// What an op's formula leaves room for, when the sides differ by no more than rounding and
/// neither structure nor replay says how.
pub(super) fn presume(comparison: &Comparison, replayed: Option<&Replayed>) -> Vec<Finding> {
    let Some(Replayed { traits, candidate, reference, .. }) = replayed else {
        return vec![unexplained::faint(comparison, false)];
    };
    let unusual = [candidate, reference].into_iter().filter(|fit| !fit.ordinary);
    let hunches: Vec<Finding> = unusual.filter_map(|fit| fit.hunch.clone()).collect();
    if !hunches.is_empty() {
        return hunches;
    }
    let is_softmax = traits.functions && traits.unit == traits.terms && !traits.fuses;
    let other_exp = is_softmax
        && Format::of(comparison.pair.ours.dtype()).is_some_and(|format| {
            !reduction_order::differ_by_row_factors(comparison.pair, traits.unit, format)
        });
    let mut findings = Vec::new();
    // Other exponentials give another sum in any order, so then nothing shows the order.
    if traits.sums && candidate.ordinary && reference.ordinary && !other_exp {
        findings.push(reduction_order::presumed(comparison));
    }
    // Replay sees only an op's last pass.
    let calls = |pass: &Kernel| pass.has(|it| matches!(it, Operation::Call(_)));
    let calls_earlier =
        || comparison.call.is_some_and(|it| it.entry.is_in_passes() && it.any_pass(calls));
    if traits.functions
        || (traits.divides && !traits.sums)
        || (findings.is_empty() && calls_earlier())
    {
        findings.push(approximate_function::presumed(comparison));
    }
    let adds = |pass: &Kernel| pass.has_real(|it| it == Operation::Add);
    if findings.is_empty()
        && !traits.sums
        && comparison.call.is_some_and(|it| it.entry.is_in_passes() && it.any_pass(adds))
    {
        findings.push(reduction_order::presumed(comparison));
    }
    if findings.is_empty() {
        findings.push(unexplained::faint(comparison, true));
    }
    findings
}

/// The faults that the search tries, one at a time. Of two that fit as well it keeps the earlier.
pub(super) fn faults(call: &Call, traits: &Traits, stored: Format) -> Vec<Choice> {
    let unstable = traits.formulas.iter().filter(|formula| !formula.is_stable());
    [
        traits.variants.iter().copied().map(Choice::Variant).collect(),
        unstable.copied().map(Choice::Formula).collect(),
        tail::choices(traits),
        denormal_flush::choices(),
        rounding_mode::choices(traits, stored),
        reduced_precision::choices(call, traits, stored),
        vec![Choice::Saturating],
        layout::choices(call),
    ]
    .concat()
}

/// Every combination of innocent choices but the order: first those that staging depends on, then
/// those that it does not. Each list begins with the reference's way.
pub(super) fn styles(call: &Call, traits: &Traits, stored: Format) -> [Vec<Vec<Choice>>; 2] {
    let has_reals = call.attributes().values().any(|value| matches!(value, Value::Real(_)));
    let stable = traits.formulas.iter().filter(|formula| formula.is_stable());
    let mut staged = combinations([
        stable.copied().map(Choice::Formula).collect(),
        reduction_order::walks(traits),
        approximate_function::choices(traits),
        (0..traits.groupings.len()).map(Choice::Grouping).collect(),
        Vec::from_iter(traits.divides.then_some(Choice::Reciprocal)),
    ]);
    let single = Some(Choice::SingleAttributes).filter(|_| has_reals);
    if stored == Format::F64 {
        let both = |style: Vec<Choice>| {
            [Some(style.clone()), single.clone().map(|single| [style, vec![single]].concat())]
        };
        staged = staged.into_iter().flat_map(both).flatten().collect();
    } else if traits.rounds {
        let wide = Choice::Arithmetic(Format::F64);
        let with_single = single.map(|single| vec![wide.clone(), single]);
        staged.splice(1..1, [vec![wide]].into_iter().chain(with_single));
    }
    [staged, combinations([reduction_order::biases(traits), fma_contraction::choices(traits)])]
}

/// At most one choice from each list, the shorter combinations first.
fn combinations<const N: usize>(lists: [Vec<Choice>; N]) -> Vec<Vec<Choice>> {
    let mut all = vec![Vec::new()];
    for list in lists {
        for (so_far, next) in iproduct!(all.clone(), list) {
            all.push([so_far, vec![next]].concat());
        }
    }
    all.sort_by_key(Vec::len);
    all
}
