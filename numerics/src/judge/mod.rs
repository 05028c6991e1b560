//! From two outputs, and truth where there is one, to a verdict.

mod accuracy;
mod difference;
mod expected;
mod glance;
mod map;
mod survey;
mod tally;
mod tolerance;
mod worst;
mod yardstick;

use congruence_schema::{Excerpt, Flag, Status, Verdict};

pub use self::difference::ulp_distance;
pub(crate) use self::difference::{Difference, Pair, gap};
pub use self::expected::Expected;
pub use self::map::ErrorMap;
pub(crate) use self::survey::{Survey, control};
pub(crate) use self::tally::Tally;
pub use self::tolerance::{InvalidTolerance, Tolerance};
pub(crate) use self::worst::highest;
pub(crate) use self::yardstick::{Mark, Yardstick};

/// Judges the output of a kernel that promises `declared`. It leaves the hashes and the causes to the
/// caller.
pub(crate) fn judged(
    pair: Pair,
    truth: Option<&Yardstick>,
    declared: Tolerance,
) -> (Verdict, Survey) {
    let (Pair { ours, stock }, survey) = (pair, Survey::of(pair, declared));
    if ours.is_empty() {
        return (Verdict::error("No floats were compared."), survey);
    }
    let tally = Tally::of(pair, survey.difference.clone(), truth, declared);
    let mut verdict = tally.verdict(ours.dtype(), pair.len() as u64, control(stock));
    if verdict.status == Status::Error {
        return (verdict, survey);
    }
    let vacuous =
        stock.values().all(|x| x == 0.0) || tally.tolerance().0.passes_zeros(stock, truth);
    verdict.flags.extend(vacuous.then_some(Flag::Vacuous));
    verdict.flags.extend(truth.filter(|truth| truth.order_blind).map(|_| Flag::OrderBlind));

    let (difference, worst) = (&survey.difference, worst::places(pair, truth, &survey.difference));
    verdict.worst = worst.iter().map(|&at| worst::element(pair, truth, at)).collect();
    verdict.first = difference.first.map(|at| worst::element(pair, truth, at));
    verdict.excerpt = (worst.first())
        .filter(|_| difference.diverged > 0)
        .map(|&at| Excerpt::around(at, ours.dtype(), [ours.bytes(), stock.bytes()]));
    survey.map.iter().for_each(|map| map.sketch_for(&mut verdict));
    (verdict, survey)
}

/// Gives a verdict the hashes of the two outputs that it measured.
pub(crate) fn hash(Pair { ours, stock }: Pair, verdict: &mut Verdict) {
    if verdict.status != Status::Error {
        // Each side is hashed by itself, so that a difference which was missed contradicts the cell.
        (verdict.output_sha256, verdict.oracle_sha256) =
            rayon::join(|| Some(ours.sha256().to_string()), || Some(stock.sha256().to_string()));
    }
}
