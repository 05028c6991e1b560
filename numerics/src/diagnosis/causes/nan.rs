//! NaN on one side only: `nan_introduced` and `nan_dropped`.

use congruence_schema::CauseName;

use crate::diagnosis::finding::{Finding, Side};
use crate::diagnosis::scene::Scene;
use crate::diagnosis::{Inquiry, counted};
use crate::element_text;

const INTRODUCED_REMEDY: &str = "Look at what that element is computed from, for 0/0, ∞ − ∞, ∞/∞, 0 · ∞, the root or log of a negative, or a read outside an input.";
pub(super) const DROPPED_REMEDY: &str = "fmin, fmax and a select on a comparison pass over NaN, and fast math assumes that there is none. Test for it, or order the comparison so that it is kept.";

pub(super) fn introduced(scene: &mut Scene) -> Option<Finding> {
    let (count, at, size) = scene.excuse(|scene, at| scene.suspect.value(at).is_nan())?;
    let evidence = format!(
        "The {} holds NaN in {} where {} does not, first at {} in place of {}.",
        scene.side,
        counted(count, "element"),
        scene.against,
        scene.place(at),
        element_text(scene.baseline.dtype(), scene.baseline.bits(at)),
    );
    Some(Finding::likely(CauseName::NanIntroduced, scene.side, size, evidence, INTRODUCED_REMEDY))
}

pub(super) fn dropped(scene: &mut Scene) -> Option<Finding> {
    let (count, at, size) = scene.excuse(|scene, at| scene.baseline.value(at).is_nan())?;
    let evidence = format!(
        "The {} holds a number in {} where {} has NaN, first {} at {}.",
        scene.side,
        counted(count, "element"),
        scene.against,
        element_text(scene.suspect.dtype(), scene.suspect.bits(at)),
        scene.place(at),
    );
    Some(Finding::likely(CauseName::NanDropped, scene.side, size, evidence, DROPPED_REMEDY))
}

/// One side is NaN where correct kernels may be either.
pub(in crate::diagnosis) fn undefined(inquiry: &Inquiry) -> Option<Finding> {
    let (truth, pair) = (inquiry.truth?, inquiry.pair);
    let open = inquiry.survey.apart.filter(|at| truth.at(at).truth.is_undefined());
    let skips = pair.stock.value(open.iter().next()?).is_nan();
    let evidence = format!(
        "In {}, a weight that is not finite meets the padding. The candidate {}, and the reference does not.",
        counted(open.len(), "element"),
        if skips { "skips the padding" } else { "multiplies it by zero" }
    );
    let cause = if skips { CauseName::NanDropped } else { CauseName::NanIntroduced };
    Some(Finding::likely(cause, Side::Candidate, 0.0, evidence, "Correct kernels do either."))
}
