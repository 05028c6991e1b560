//! None of the causes fits. What can still be said is how large the difference is.

use congruence_schema::CauseName::Unexplained;

use crate::diagnosis::finding::{Finding, Side};
use crate::diagnosis::scene::Scene;
use crate::diagnosis::{Inquiry, counted, location, spread};

const WITHOUT_OP: &str =
    "Name the op and give its inputs, so that each side can be held against truth and replayed.";
const WITH_OP: &str = "Check that both sides had these inputs and attributes. Then shrink the case, and look at the worst element.";

pub(in crate::diagnosis) fn is(finding: &Finding) -> bool {
    finding.cause == Unexplained
}

/// The start of a sentence on how far two sides are apart.
pub(super) fn extent(inquiry: &Inquiry) -> String {
    format!("The sides differ by at most {:.2e}", inquiry.survey.difference.widest_gap())
}

pub(super) fn faint(inquiry: &Inquiry, has_op: bool) -> Finding {
    let (more, remedy) = if has_op {
        ("inside the bound, but by more than the order of a sum accounts for", WITH_OP)
    } else if inquiry.pair.ours.dtype().is_float() {
        ("which is the size of rounding", WITHOUT_OP)
    } else {
        ("which is small beside these values", "Look at the first element that differs.")
    };
    let evidence = format!("{}, {more}, and no pattern fits.", extent(inquiry));
    Finding::likely(Unexplained, Side::Candidate, 0.0, evidence, remedy)
}

pub(in crate::diagnosis) fn gross(scene: &Scene) -> Finding {
    let mut errors: Vec<f64> = scene.some_wrong(256).map(|at| scene.gap(at)).collect();
    errors.sort_by(f64::total_cmp);
    let points = spread(scene.len(), 1 << 14)
        .map(|at| scene.values(at))
        .filter(|(a, b)| (a + b).is_finite());
    let [ab, aa, bb] =
        points.fold([0.0; 3], |[ab, aa, bb], (a, b)| [ab + a * b, aa + a * a, bb + b * b]);
    let relation = match ab / (aa * bb).sqrt() {
        likeness if likeness.abs() < 0.2 && scene.len() >= 100 => " The two look unrelated.",
        _ => "",
    };
    let place = match (scene.wrong.len(), location::of(scene)) {
        (1..=4, _) => {
            format!("at {}", Vec::from_iter(scene.wrong().map(|at| scene.place(at))).join(", "))
        }
        (_, Some(place)) => place,
        _ => "all over the output".to_owned(),
    };
    let evidence = format!(
        "No known cause fits {} of the {}. The error lies {place}. Its median is {:.2e}, on values of about {:.2e}.{relation}",
        counted(scene.wrong.len(), "wrong element"),
        scene.side,
        errors[errors.len() / 2],
        scene.typical,
    );
    let remedy = if scene.inquiry.call.is_some() { WITH_OP } else { WITHOUT_OP };
    Finding::likely(Unexplained, scene.side, scene.largest_error(), evidence, remedy)
}

/// `sentence` says where the errors are too large, and by how much.
pub(super) fn as_a_whole(scene: &Scene, sentence: &str) -> Finding {
    let remedy = if scene.inquiry.call.is_some() { WITH_OP } else { WITHOUT_OP };
    Finding::likely(
        Unexplained,
        scene.side,
        scene.largest_error(),
        format!("{sentence} No known cause fits."),
        remedy,
    )
}
