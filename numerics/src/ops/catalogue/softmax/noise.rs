//! The rounding noise of a softmax. A row shares the error of its sum.

use super::{mask, true_logits};
use crate::Call;
use crate::float::{Noise, PartialSums, RELATIVE_VARIANCE, ROUNDOFF, Rules, rounding_variance};
use crate::ops::catalogue::rows;

/// One element's exponential.
struct Weight {
    /// The logit less the row's peak.
    shifted: f64,
    value: f64,
    /// The variance of its exponent, from roundings between steps.
    variance: f64,
    /// Its relative error in f32.
    drift: f64,
}

/// A row's weights, and what they share.
struct Row {
    weights: Vec<Weight>,
    peak: f64,
    sum: f64,
    /// The relative variance of the sum.
    variance: f64,
}

impl Row {
    fn of(call: &Call, at: usize, row: &[f32], rules: Rules) -> Self {
        let mask = mask(call, at);
        let (logits, peak) = true_logits(row, mask, Rules::in_f32(rules.library));
        let weight = |(col, logit): (usize, &crate::Truth)| {
            let shifted = logit.value - peak.value;
            let masked = mask.is_some_and(|mask| mask[col] != 0.0);
            let variance = rounding_variance(rules.steps, shifted)
                + rounding_variance(rules.steps.filter(|_| masked), logit.value);
            let roundings = 2.0 * rules.exp_ulps(shifted) + shifted.abs();
            let drift = logit.allowance + ROUNDOFF * roundings;
            Weight { shifted, value: libm::exp(shifted), variance, drift }
        };
        let weights: Vec<Weight> = logits.iter().enumerate().map(weight).collect();
        let live = || weights.iter().filter(|weight| weight.value > 0.0);
        let sums = PartialSums::of(live().map(|weight| weight.value));
        let step = RELATIVE_VARIANCE * rules.step().powi(2);
        let own: f64 = live().map(|it| it.value * it.value * (it.variance + step)).sum();
        // A function may err to one side throughout. A quarter of its worst counts as a deviation.
        let leaning = live().map(|weight| weight.value * weight.drift).sum::<f64>() / 4.0;
        let variance = (sums.variance() + own + leaning * leaning) / (sums.sum * sums.sum);
        let variance = variance + rounding_variance(rules.steps, sums.sum) / (sums.sum * sums.sum);
        Self { weights, peak: peak.value, sum: sums.sum, variance }
    }
}

pub(super) fn of_softmax(call: &Call, rules: Rules) -> Vec<Noise> {
    rows::each(call, |at, row| {
        let Row { weights, sum, variance, .. } = Row::of(call, at, row, rules);
        let step = RELATIVE_VARIANCE * rules.step().powi(2);
        // The reciprocal of the sum may be stored too.
        let shared = (variance + step).sqrt();
        let noise = |weight: &Weight| {
            let share = weight.value / sum;
            let own = share * share * weight.variance
                + rounding_variance(rules.steps, weight.value) / (sum * sum);
            let drift = share * (weight.drift + 6.0 * ROUNDOFF) + 16.0 * rules.weight_underflow();
            Noise { shared: [share * shared, 0.0], ..Noise::new(own, drift) }
        };
        weights.iter().map(noise).collect()
    })
}

pub(super) fn of_log_softmax(call: &Call, rules: Rules) -> Vec<Noise> {
    rows::each(call, |at, row| {
        let Row { weights, peak, sum, variance } = Row::of(call, at, row, rules);
        let log = libm::log(sum);
        let stored =
            rounding_variance(rules.steps, log) + rounding_variance(rules.steps, peak + log);
        let logarithm = ROUNDOFF * (4.0 + 2.0 * log + (peak + log).abs());
        let shared = (variance + stored + logarithm * logarithm).sqrt();
        let noise = |weight: &Weight| {
            // Logits lie on a coarse grid, so the peak's last bits round a whole row the same way.
            let stored =
                rules.steps.map_or(0.0, |it| (it.round(weight.shifted) - weight.shifted).abs());
            let drift = weight.drift + stored + 2.0 * ROUNDOFF * (weight.shifted - log).abs();
            Noise { shared: [shared, 0.0], ..Noise::new(weight.variance, drift) }
        };
        weights.iter().map(noise).collect()
    })
}
