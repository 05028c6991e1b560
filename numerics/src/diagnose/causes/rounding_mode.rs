//! The store truncates, or breaks ties otherwise.

use congruence_schema::CauseName::RoundingMode;
use congruence_schema::grouped;

use crate::Rounding::{Down, NearestAway, TowardZero, Up};
use crate::diagnose::{Account, Choice, Finding, Mismatch, Side, Traits, counted, spread};
use crate::{Format, Rounding};

const REMEDY: &str = "Round to nearest, ties to even. A bf16 that is made by dropping 16 bits needs 0x7fff, and its own last bit, added first.";

const OTHERS: [Rounding; 4] = [TowardZero, NearestAway, Up, Down];

pub(in crate::diagnose) fn account(what: &str, rounding: Rounding) -> Account {
    Account::new(RoundingMode, format!("rounds {what} {rounding}"), REMEDY)
}

pub(super) fn choices(traits: &Traits, stored: Format) -> Vec<Choice> {
    match stored {
        Format::F64 => Vec::new(),
        Format::F32 => OTHERS.into_iter().filter(|_| traits.rounds).map(Choice::Rounding).collect(),
        _ => OTHERS.map(Choice::Store).into(),
    }
}

/// A wider reference, rounded in another mode, is the candidate.
pub(super) fn inspect_store(mismatch: &Mismatch) -> Option<Finding> {
    let format = mismatch.format?;
    let wide = mismatch.comparison.unrounded.filter(|_| mismatch.side == Side::Candidate)?;
    OTHERS.into_iter().find_map(|rounding| {
        let found = mismatch.test(|at| Some(format.round_by(wide.value(at), rounding)))?;
        let how = format!("rounded to {format} {rounding}");
        Some(mismatch.matched(RoundingMode, &how, found, REMEDY))
    })
}

/// Whether a suspect's value lies on one side of the baseline's.
type Leans = fn(f64, f64) -> bool;

/// Differences of one step, all in one direction.
pub(super) fn inspect_bias(mismatch: &Mismatch) -> Option<Finding> {
    const SAMPLE: usize = 1 << 16;
    let format = mismatch.format?;
    let differing =
        (0..mismatch.len()).filter(|&at| mismatch.gap(at) > 0.0 && !mismatch.is_excused(at));
    let differing = differing.take(SAMPLE);
    let one_step = |at: usize| {
        format.ulp_distance(mismatch.suspect.bits(at), mismatch.baseline.bits(at)) == Some(1)
    };
    let ways: [(&str, Leans); 4] = [
        ("toward zero", |suspect, baseline| suspect.abs() < baseline.abs()),
        ("away from zero", |suspect, baseline| suspect.abs() > baseline.abs()),
        ("upward", |suspect, baseline| suspect > baseline),
        ("downward", |suspect, baseline| suspect < baseline),
    ];
    let (mut count, mut leaning) = (0, [0; 4]);
    for at in differing.clone() {
        let (suspect, baseline) = mismatch.values(at);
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
    if mismatch.comparison.call.is_some() && count < SAMPLE && 5 * count < mismatch.len() {
        return None;
    }
    let mut tallies = ways.into_iter().zip(leaning);
    let ((way, _), leaning) = tallies.find(|&(_, it)| count >= 16 && 50 * it >= 49 * count)?;
    // Where a row shares one sum or one factor, its elements lean together.
    let rows = differing.map(|at| at / mismatch.cols()).collect::<std::collections::BTreeSet<_>>();
    let moved = Moved::of(mismatch);
    let is_a_factor = moved.is_some_and(|it| it.late > 1.2 * it.early + 3.0 * it.doubt);
    (rows.len() >= 8.min(mismatch.len() / mismatch.cols()) && !is_a_factor).then(|| {
        let evidence = format!(
            "Of {} looked at, the {} is one step {way} in {}.",
            counted(count, "differing element"),
            mismatch.side,
            grouped(leaning as u64)
        );
        let by_chance = mismatch.meets_default && !moved.is_some_and(Moved::is_half);
        Finding { by_chance, ..mismatch.likely(RoundingMode, evidence, REMEDY) }
    })
}

/// The shares of a narrow type's values that differ, early in a binade and late. A directed store moves
/// half of each. A factor moves more of the late ones, and an approximate function moves few.
#[derive(Clone, Copy)]
struct Moved {
    early: f64,
    late: f64,
    /// The standard error of their difference.
    doubt: f64,
}

impl Moved {
    fn of(mismatch: &Mismatch) -> Option<Self> {
        let format = mismatch.format.filter(|format| format.digits() < 12)?;
        let mut halves = [[0.0; 2]; 2];
        for at in spread(mismatch.len(), 1 << 16) {
            let size = mismatch.baseline.value(at).abs();
            if size >= format.least_normal() && size.is_finite() {
                let is_late = size * format.epsilon() >= 1.5 * format.spacing(size);
                let [moved, all] = &mut halves[usize::from(is_late)];
                (*moved, *all) = (*moved + f64::from(mismatch.gap(at) > 0.0), *all + 1.0);
            }
        }
        let [early, late] = halves.map(|[moved, all]| moved / all);
        let doubt = halves.iter().map(|[_, all]| 0.25 / all).sum::<f64>().sqrt();
        Some(Self { early, late, doubt })
    }

    fn is_half(self) -> bool {
        let Self { early, late, doubt } = self;
        doubt < 0.04 && (0.35..0.6).contains(&early) && late - early < 0.04 + 1.5 * doubt
    }
}
