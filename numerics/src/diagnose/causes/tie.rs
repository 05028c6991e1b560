//! Two right answers: each side names another of some equal elements.

use congruence_schema::CauseName;

use crate::diagnose::{Comparison, Finding, Side, counted};
use crate::tensor::index_of;

const REMEDY: &str =
    "Either is right. To have the same indices, take the lowest of equal elements first.";

const ROUNDING_REMEDY: &str = "Either is right. To have the same levels, divide by the scale in f32 and round halves to even.";

/// For outputs that truth admits on both sides.
pub(in crate::diagnose) fn inspect(comparison: &Comparison) -> Option<Finding> {
    let Comparison { pair, survey, truth, .. } = *comparison;
    truth.filter(|_| !pair.ours.dtype().is_float())?;
    let at = survey.apart.iter().next()?;
    let is_index = comparison.call.is_some_and(|it| it.entry.definition.right_answers.is_some());
    let (differ, remedy) = match is_index {
        true => ("name different elements that have one value", REMEDY),
        false => (
            "round a value that lies halfway, or within a rounding of that, to different levels",
            ROUNDING_REMEDY,
        ),
    };
    let evidence = format!(
        "In {} the two sides {differ}. At {:?} the candidate has {} and the reference {}.",
        counted(survey.apart.len(), "place"),
        index_of(at, pair.ours.shape()),
        pair.ours.value(at),
        pair.stock.value(at),
    );
    Some(Finding::likely(CauseName::Tie, Side::Candidate, 0.0, evidence, remedy).proven_if(true))
}
