//! None of the causes fits. What can still be said is how large the difference is.

use congruence_schema::CauseName::{self, Unexplained};
use itertools::Itertools;

use crate::diagnose::{Comparison, Finding, Mismatch, Side, counted, location, median, spread};

const WITHOUT_OP: &str =
    "Name the op and give its inputs, so that each side can be held against truth and replayed.";
const WITH_OP: &str = "Check that both sides had these inputs and attributes. Then shrink the case, and look at the worst element.";

/// A finding that has only how far the sides are apart to go on. `why` ends its sentence.
pub(super) fn by_extent(
    comparison: &Comparison,
    cause: CauseName,
    why: &str,
    remedy: &str,
) -> Finding {
    let extent = comparison.survey.difference.widest_gap();
    let evidence = format!("The sides differ by at most {extent:.2e}, {why}.");
    Finding::likely(cause, Side::Candidate, 0.0, evidence, remedy)
}

pub(super) fn faint(comparison: &Comparison, has_op: bool) -> Finding {
    let (more, remedy) = if has_op {
        ("inside the bound, but by more than the order of a sum accounts for", WITH_OP)
    } else if comparison.pair.ours.dtype().is_float() {
        ("which is the size of rounding", WITHOUT_OP)
    } else {
        ("which is small beside these values", "Look at the first element that differs.")
    };
    by_extent(comparison, Unexplained, &format!("{more}, and no pattern fits"), remedy)
}

pub(in crate::diagnose) fn gross(mismatch: &Mismatch) -> Finding {
    let points = spread(mismatch.len(), 1 << 14)
        .map(|at| mismatch.values(at))
        .filter(|(a, b)| (a + b).is_finite());
    let [ab, aa, bb] =
        points.fold([0.0; 3], |[ab, aa, bb], (a, b)| [ab + a * b, aa + a * a, bb + b * b]);
    let relation = match ab / (aa * bb).sqrt() {
        likeness if likeness.abs() < 0.2 && mismatch.len() >= 100 => " The two look unrelated.",
        _ => "",
    };
    let place = match (mismatch.wrong.len(), location::of(mismatch)) {
        (1..=4, _) => format!("at {}", mismatch.wrong().map(|at| mismatch.place(at)).join(", ")),
        (_, Some(place)) => place,
        _ => "all over the output".to_owned(),
    };
    let evidence = format!(
        "No known cause fits {} of the {}. The error lies {place}. Its median is {:.2e}, on values of about {:.2e}.{relation}",
        counted(mismatch.wrong.len(), "wrong element"),
        mismatch.side,
        median(mismatch.some_wrong(256).map(|at| mismatch.gap(at))),
        mismatch.typical,
    );
    finding(mismatch, evidence)
}

/// `sentence` says where the errors are too large, and by how much.
pub(super) fn as_a_whole(mismatch: &Mismatch, sentence: &str) -> Finding {
    finding(mismatch, format!("{sentence} No known cause fits."))
}

fn finding(mismatch: &Mismatch, evidence: String) -> Finding {
    let remedy = if mismatch.comparison.call.is_some() { WITH_OP } else { WITHOUT_OP };
    mismatch.likely(Unexplained, evidence, remedy)
}
