//! Outputs against truth.

use congruence_schema::{ErrorSummary, MeasuredClass};

use super::{Pair, Yardstick};
use crate::Tensor;

/// How many standard deviations make a difference significant. Chance gets there about three times
/// in a thousand, and never with fewer than ten differing samples.
const SIGNIFICANT: f64 = 3.0;

/// One output's distance from truth.
#[derive(Debug, Clone, Copy)]
pub(super) struct Standing {
    pub summary: ErrorSummary,
    /// How many elements the bound does not admit.
    pub outside: u64,
    pub max_ratio: f64,
}

impl Standing {
    pub(super) fn of(output: &Tensor, truth: &Yardstick) -> Self {
        let (mut total, mut correctly_rounded, mut outside, mut max_ratio) = (0.0, 0, 0, 0.0_f64);
        for (at, x) in output.values().enumerate() {
            let truth = truth.at(at);
            total += truth.error(x);
            correctly_rounded += u64::from(truth.rounds_to(x));
            outside += u64::from(!truth.admits(x));
            max_ratio = max_ratio.max(truth.ratio(x));
        }
        let summary = ErrorSummary { mean_abs_err: total / output.len() as f64, correctly_rounded };
        Self { summary, outside, max_ratio }
    }
}

/// Says which side is nearer to truth.
pub(super) fn classify(
    pair: Pair,
    (our_standing, stock_standing): (Standing, Standing),
    truth: &Yardstick,
) -> MeasuredClass {
    let coupled = truth.call.coupled();
    let error = |output: &Tensor, at| truth.at(at).error(output.value(at));
    let excess = |at: usize| match (error(pair.ours, at), error(pair.stock, at)) {
        // Two infinite errors are a tie too.
        (ours, stock) if ours == stock => 0.0,
        (ours, stock) => ours - stock,
    };
    // A paired test: were the sides equally good, each sample's excess would be as likely to have
    // either sign, and their sum would have a deviation of √Σexcess². A softmax row is one sample,
    // or one lucky denominator would count a thousand times.
    let (mut sum, mut squares) = (0.0, 0.0);
    for first in (0..pair.len()).step_by(coupled) {
        let sample: f64 = (first..first + coupled).map(excess).sum();
        sum += sample;
        squares += sample * sample;
    }
    let significant = sum.abs() > SIGNIFICANT * squares.sqrt();
    // That test cannot see one wild element. Leaving the bound is never chance.
    if sum > 0.0 && (significant || our_standing.outside > stock_standing.outside) {
        MeasuredClass::Inaccurate
    } else if sum < 0.0 && (significant || our_standing.outside < stock_standing.outside) {
        MeasuredClass::Improved
    } else {
        MeasuredClass::Comparable
    }
}
