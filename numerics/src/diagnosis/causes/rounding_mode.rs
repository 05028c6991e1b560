//! The store truncates, or breaks ties otherwise.

use congruence_schema::CauseName::RoundingMode;
use congruence_schema::grouped;

use crate::Format;
use crate::Rounding::{self, Down, NearestAway, TowardZero, Up};
use crate::diagnosis::finding::{Finding, Side};
use crate::diagnosis::replay::{Account, Choice, Traits};
use crate::diagnosis::scene::Scene;
use crate::diagnosis::{counted, spread};

const REMEDY: &str = "Round to nearest, ties to even. A bf16 that is made by dropping 16 bits needs 0x7fff, and its own last bit, added first.";

const OTHERS: [Rounding; 4] = [TowardZero, NearestAway, Up, Down];

pub(in crate::diagnosis) fn account(what: &str, rounding: Rounding) -> Account {
    Account { cause: RoundingMode, does: format!("rounds {what} {rounding}"), remedy: REMEDY }
}

pub(super) fn choices(traits: &Traits, stored: Format) -> Vec<Choice> {
    match stored {
        Format::F64 => Vec::new(),
        Format::F32 => OTHERS.into_iter().filter(|_| traits.rounds).map(Choice::Rounding).collect(),
        _ => OTHERS.map(Choice::Store).into(),
    }
}

/// A wider reference, rounded in another mode, is the candidate.
pub(super) fn inspect_store(scene: &Scene) -> Option<Finding> {
    let (format, wide) =
        (scene.format?, scene.inquiry.unrounded.filter(|_| scene.side == Side::Candidate)?);
    OTHERS.into_iter().find_map(|rounding| {
        let found = scene.test(|at| Some(format.round_by(wide.value(at), rounding)))?;
        Some(scene.matched(RoundingMode, &format!("rounded to {format} {rounding}"), found, REMEDY))
    })
}

/// Whether a suspect's value lies on one side of the baseline's.
type Leans = fn(f64, f64) -> bool;

/// Differences of one step, all in one direction.
pub(super) fn inspect_bias(scene: &Scene) -> Option<Finding> {
    const SAMPLE: usize = 1 << 16;
    let format = scene.format?;
    let differing = (0..scene.len()).filter(|&at| scene.gap(at) > 0.0 && !scene.is_excused(at));
    let differing = differing.take(SAMPLE);
    let one_step =
        |at: usize| format.ulp_distance(scene.suspect.bits(at), scene.baseline.bits(at)) == Some(1);
    let ways: [(&str, Leans); 4] = [
        ("toward zero", |suspect, baseline| suspect.abs() < baseline.abs()),
        ("away from zero", |suspect, baseline| suspect.abs() > baseline.abs()),
        ("upward", |suspect, baseline| suspect > baseline),
        ("downward", |suspect, baseline| suspect < baseline),
    ];
    let (mut count, mut leaning) = (0, [0; 4]);
    for at in differing.clone() {
        let (suspect, baseline) = scene.values(at);
        count += 1;
        for (leaning, (_, leans)) in leaning.iter_mut().zip(ways) {
            *leaning += usize::from(one_step(at) && leans(suspect, baseline));
        }
        // No way can catch up in what is left of the sample.
        if leaning.iter().all(|leaning| 50 * (count - leaning) > SAMPLE) {
            return None;
        }
    }
    // Another direction moves about half of all results. Ties alone move few, and with an op replay
    // has tried those; what is left is a function that errs to one side.
    if scene.inquiry.call.is_some() && count < SAMPLE && 5 * count < scene.len() {
        return None;
    }
    let ((way, _), leaning) = ways
        .into_iter()
        .zip(leaning)
        .find(|&(_, leaning)| count >= 16 && 50 * leaning >= 49 * count)?;
    // Where a row shares one sum or one factor, its elements lean together.
    let rows = differing.map(|at| at / scene.cols()).collect::<std::collections::BTreeSet<_>>();
    (rows.len() >= 8.min(scene.len() / scene.cols())).then(|| {
        let evidence = format!(
            "Of {} looked at, the {} is one step {way} in {}.",
            counted(count, "differing element"),
            scene.side,
            grouped(leaning as u64)
        );
        let size = scene.largest_error();
        let by_chance = scene.meets_default && !moves_half(scene);
        Finding { by_chance, ..Finding::likely(RoundingMode, scene.side, size, evidence, REMEDY) }
    })
}

/// Whether half the values of a narrow type differ, early in a binade and late. A directed store does
/// that. A factor moves more of the late ones, and an approximate function moves few.
fn moves_half(scene: &Scene) -> bool {
    let Some(format) = scene.format.filter(|format| format.digits() < 12) else { return false };
    let mut halves = [[0.0; 2]; 2];
    for at in spread(scene.len(), 1 << 16) {
        let size = scene.baseline.value(at).abs();
        if size >= format.least_normal() && size.is_finite() {
            let is_late = size * format.epsilon() >= 1.5 * format.spacing(size);
            let [moved, all] = &mut halves[usize::from(is_late)];
            (*moved, *all) = (*moved + f64::from(scene.gap(at) > 0.0), *all + 1.0);
        }
    }
    let [early, late] = halves.map(|[moved, all]| moved / all);
    let doubt = halves.iter().map(|[_, all]| 0.25 / all).sum::<f64>().sqrt();
    doubt < 0.04 && (0.35..0.6).contains(&early) && late - early < 0.04 + 1.5 * doubt
}
