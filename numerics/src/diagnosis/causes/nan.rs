//! NaN on one side only: `nan_introduced` and `nan_dropped`.

use congruence_schema::CauseName;

use crate::diagnosis::counted;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::scene::Scene;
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
