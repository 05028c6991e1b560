//! The error that a model's later tensors carry from its earlier ones, and where more than that enters.

use congruence_schema::{Outcome, Real, Status};
use itertools::Itertools;

use super::Checked;
use super::distance::Distance;
use crate::{Format, Tolerance};

fn format_of(checked: &Checked) -> Option<Format> {
    checked.cell.dtype.and_then(Format::of)
}

fn has_failed(checked: &Checked) -> bool {
    checked.verdict().outcome() == Outcome::Failed
}

/// Whether the errors look like those of one run through a model. A few outputs of one kernel do not,
/// nor do weights, nor tensors that are all equally far off.
pub(super) fn builds_up<'a>(tensors: impl Iterator<Item = &'a Checked>) -> bool {
    let floats = Vec::from_iter(tensors.filter_map(|it| Some((it, format_of(it)?))));
    let is_weight = |(it, _): &&(&Checked, Format)| {
        let name = &it.cell.kernel;
        !name.contains("grad") && name.split(['.', ':', '/']).any(|part| part == "weight")
    };
    let is_large = |(it, format): &&(&Checked, Format)| {
        has_failed(it) || it.relative_error > 2.0 * format.epsilon()
    };
    let large = Vec::from_iter(floats.iter().filter(is_large).map(|(it, _)| it.relative_error));
    large.iter().map(|error| error.to_bits()).unique().count() >= 3
        && large.iter().any(|&error| error >= 1.25 * floats[0].0.relative_error)
        && 3 * floats.iter().filter(is_weight).count() < floats.len()
}

/// The first tensor in `order` that fails by more than those before it account for. If it `excuses`,
/// those before it pass with what they carry.
pub(super) fn first_jump(tensors: &mut [Checked], order: &[usize], excuses: bool) -> Option<usize> {
    let (mut least, mut before) = (Distance::default(), Distance::default());
    for &at in order {
        let checked = &mut tensors[at];
        let differs = checked.verdict().diverged_count.is_some_and(|count| count > 0);
        if let Some(format) = format_of(checked).filter(|_| differs) {
            least = least.or(Distance::least(format));
        }
        let limit = before.or(least).grown(least);
        if has_failed(checked) {
            let is_proven = checked.verdict().flags.iter().any(|flag| flag.fails());
            if is_proven || !checked.distance.is_some_and(|it| limit.admits(it)) {
                return Some(at);
            }
            if excuses {
                excuse(checked, limit.rms);
            }
        }
        let whole = Distance { rms: checked.relative_error, ..Distance::default() };
        before = before.or(checked.distance.unwrap_or(whole));
    }
    None
}

/// Its causes were found as if it were one kernel's output, and do not hold.
fn excuse(checked: &mut Checked, rms: f64) {
    let verdict = &mut checked.cell.verdict;
    let rms = Real(rms).to_string().parse().unwrap_or(rms).max(checked.relative_error);
    (verdict.status, verdict.failed_count) = (Status::PassAbsTolerance, None);
    verdict.tolerance = Some(Tolerance::Rms(rms).to_string());
    verdict.causes.clear();
    verdict.notes.retain(|note| Some(note) != checked.missed.as_ref());
    verdict.notes.push(
        "A tensor may have the error that those before it carry, which can hide a small fault. \
         --tolerance scaled holds each to one kernel's error."
            .to_owned(),
    );
}
