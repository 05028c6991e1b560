//! Two right answers, such as other indices of equal elements, or other signs in a factorisation.

use congruence_schema::CauseName;

use crate::compare::Pair;
use crate::diagnose::{Comparison, Finding, Side, counted};
use crate::tensor::index_of;
use crate::{Library, element_text};

const REMEDY: &str =
    "Either is right. To have the same indices, take the lowest of equal elements first.";

const ROUNDING_REMEDY: &str = "Either is right. To have the same levels, divide by the scale in f32 and round halves to even.";

const BOTH_FIT: &str = "Both sides fit the input to within rounding, as factorisations and solutions in any order of steps do.";

const ORDER_REMEDY: &str =
    "Nothing is wrong. To have the reference's bits, take the steps of its formula.";

/// For outputs that truth admits on both sides.
pub(in crate::diagnose) fn inspect(comparison: &Comparison) -> Option<Finding> {
    let Comparison { pair, survey, truth, .. } = *comparison;
    let (call, mut at) = (truth.and(comparison.call)?, survey.apart.iter().next()?);
    let definition = &call.entry.definition;
    let mut count = survey.apart.len();
    if pair.ours.dtype().is_float() && definition.right_items.is_some() {
        let (format, truths) = (truth?.format, call.truth(Library::Standard));
        let is_moved = |at: usize| {
            pair.gap(at) > 2.0 * (truths[at].allowance + format.spacing(truths[at].value))
        };
        let moved = survey.apart.filter(is_moved);
        (at, count) = (moved.iter().next()?, moved.len());
    } else if pair.ours.dtype().is_float() && definition.residual.is_none() {
        let far = definition.ties.map(|_| far_apart(pair, pair.len()))?;
        (at, count) = (*far.first()?, far.len());
    } else if pair.ours.dtype().is_float() {
        let far = far_apart(pair, pair.len() / call.numbers(["rows"])[0]);
        let Some(&first) = far.first().filter(|_| definition.ties.is_some()) else {
            let cause = CauseName::ReductionOrder;
            return Some(Finding::likely(
                cause,
                Side::Candidate,
                0.0,
                BOTH_FIT.to_owned(),
                ORDER_REMEDY,
            ));
        };
        (at, count) = (first, far.len());
    }
    let [differ, remedy] = definition.ties.unwrap_or(match definition.right_answers {
        Some(_) => ["name different elements that have one value", REMEDY],
        None => [
            "round a value that lies halfway, or within a rounding of that, to different levels",
            ROUNDING_REMEDY,
        ],
    });
    let evidence = format!(
        "In {} the two sides {differ}. At {:?} the candidate has {} and the reference {}.",
        counted(count, "place"),
        index_of(at, pair.ours.shape()),
        element_text(pair.ours.dtype(), pair.ours.bits(at)),
        element_text(pair.stock.dtype(), pair.stock.bits(at)),
    );
    Some(Finding::likely(CauseName::Tie, Side::Candidate, 0.0, evidence, remedy).proven_if(true))
}

/// The places where two outputs differ by a good part of the largest element of their matrix.
fn far_apart(Pair { ours, stock }: Pair, len: usize) -> Vec<usize> {
    let of_matrix = |start: usize| {
        let largest = (start..start + len).map(|at| stock.value(at).abs()).fold(0.0, f64::max);
        (start..start + len)
            .filter(move |&at| (ours.value(at) - stock.value(at)).abs() > largest / 8.0)
    };
    (0..ours.len()).step_by(len).flat_map(of_matrix).collect()
}
