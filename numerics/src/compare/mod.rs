//! From two outputs, and truth where there is one, to a verdict.

mod accuracy;
mod alarm;
mod block;
mod blur;
mod difference;
mod ensemble;
mod errors;
mod factor;
mod map;
mod norm;
mod odd;
mod output_truth;
mod residual;
mod rough;
mod scaled;
mod scan;
mod shortcut;
mod slices;
mod spectra;
mod survey;
mod tally;
mod tolerance;
mod worst;

use congruence_schema::{Excerpt, Flag, Outcome, Real, Status, Verdict};

pub(crate) use self::alarm::{Alarm, Test};
pub(crate) use self::blur::Blur;
pub use self::difference::ulp_distance;
pub(crate) use self::difference::{Difference, Pair, gap};
pub use self::ensemble::Ensemble;
pub(crate) use self::ensemble::Spread;
pub(crate) use self::errors::{Errors, RowFit, Sample};
pub use self::map::ErrorMap;
pub(crate) use self::output_truth::OutputTruth;
pub(crate) use self::residual::fail_for;
pub(crate) use self::scaled::Miss;
pub use self::shortcut::plainly_agree;
pub(crate) use self::survey::{Survey, control};
pub(crate) use self::tally::Tally;
pub use self::tolerance::{InvalidTolerance, Tolerance};
pub(crate) use self::worst::highest;
use crate::{Format, Tensor};

/// Judges the output of a kernel that promises `declared`. It leaves the hashes to the caller, and to
/// the diagnosis the causes and whether errors inside a bound are those of a correct kernel.
pub(crate) fn judged(
    pair: Pair,
    truth: Option<&OutputTruth>,
    declared: Tolerance,
    blur: Blur,
) -> (Verdict, Survey) {
    let (Pair { ours, stock }, mut survey) = (pair, Survey::of(pair, declared));
    if ours.is_empty() {
        return (Verdict::error("No floats were compared."), survey);
    }
    let mut tally = Tally::of(pair, survey.difference.clone(), truth, declared);
    if let (Tolerance::Scaled, Some(format)) = (declared, Format::of(ours.dtype())) {
        survey.miss = scaled::miss(pair, &survey, format, blur);
        // This tolerance judges the whole output, and not each element.
        tally.within = survey.miss.is_none();
    }
    let mut verdict = tally.verdict(ours.dtype(), pair.len() as u64, control(stock));
    if verdict.status == Status::Error {
        return (verdict, survey);
    }
    let vacuous = stock.is_blank() || tally.tolerance().0.passes_zeros(stock, truth);
    verdict.flags.extend(vacuous.then_some(Flag::Vacuous));
    verdict.flags.extend(truth.filter(|truth| truth.order_blind).map(|_| Flag::OrderBlind));
    let is_right = verdict.outside_bound_count == Some(0);
    let is_empty = !is_right && lacks_content(stock) && lacks_content(ours);
    verdict.flags.extend(is_empty.then_some(Flag::NoContent));
    truth.iter().for_each(|truth| truth.test_whole(pair, declared, &mut verdict, &mut survey));
    if verdict.outcome() == Outcome::Failed {
        verdict.failed_count = failed_count(pair, &survey, truth, &verdict, declared);
        verdict.notes.extend(survey.miss.as_ref().map(|miss| miss.sentence.clone()));
    }
    let differing = truth.filter(|_| survey.difference.diverged > 0 && ours.dtype().is_float());
    verdict.rounding_cost = differing.and_then(|truth| truth.cost(ours)).map(Real);

    let (difference, worst) = (&survey.difference, worst::places(pair, truth, &survey.difference));
    verdict.worst = worst.iter().map(|&at| worst::element(pair, truth, at)).collect();
    verdict.first = difference.first.map(|at| worst::element(pair, truth, at));
    verdict.excerpt = (worst.first()).filter(|_| difference.diverged > 0).map(|&at| Excerpt {
        spectra: truth.and_then(|it| spectra::around(at, it.call?, pair)),
        slices: truth.and_then(|it| slices::through(at, it.call?, pair)),
        ..Excerpt::around(at, ours.dtype(), [ours.bytes(), stock.bytes()])
    });
    survey.map.iter().for_each(|map| map.sketch_for(&mut verdict));
    (verdict, survey)
}

/// How many elements made a verdict fail.
fn failed_count(
    pair: Pair,
    survey: &Survey,
    truth: Option<&OutputTruth>,
    verdict: &Verdict,
    declared: Tolerance,
) -> Option<u64> {
    let missed = match &survey.miss {
        Some(miss) => Some(miss.count as u64),
        None => declared.misses(pair, survey, truth),
    };
    let outside =
        verdict.outside_bound_count.filter(|_| verdict.flags.contains(&Flag::OutsideBound));
    let counts = [missed, outside, Some(survey.difference.unwritten)];
    counts.into_iter().flatten().find(|&count| count > 0)
}

/// Whether NaN or overflow has left an output with no value to compare. Zeros among infinities are a
/// mask, and have their pattern.
fn lacks_content(output: &Tensor) -> bool {
    let Some(format) = Format::of(output.dtype()) else { return false };
    let is_lost = |x: f64| x.is_nan() || x.abs() >= format.greatest();
    output.values().all(|x| is_lost(x) || x == 0.0)
        && (output.values().any(|x| x.is_nan() || x == f64::INFINITY)
            || output.values().all(is_lost))
}

/// Gives a verdict the hashes of the two outputs that it measured.
pub(crate) fn hash(Pair { ours, stock }: Pair, verdict: &mut Verdict) {
    if verdict.status != Status::Error {
        // Each side is hashed by itself, so that a difference which was missed contradicts the cell.
        (verdict.output_sha256, verdict.oracle_sha256) =
            rayon::join(|| Some(ours.sha256().to_string()), || Some(stock.sha256().to_string()));
    }
}
