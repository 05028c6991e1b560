//! The rounding noise of attention: that of each score, of each weight, and of their sums.

use std::iter::repeat;

use super::query::{Query, products};
use crate::Truth;
use crate::float::{
    F32_VARIANCE, Noise, PartialSums, RELATIVE_VARIANCE, ROUNDOFF, Rules, UNDERFLOW,
    rounding_variance,
};

/// A score that is stored in 16 bits is charged as if it were at most this large. Past it, that
/// rounding moves a weight by several percent, which would hide any fault. A kernel that does store
/// such scores is recognised by replay.
const MOST_STORED_SCORE: f64 = 16.0;

/// One key's score.
struct Score {
    value: f64,
    /// Without the mask.
    scaled: f64,
    variance: f64,
}

/// What one column of the result gathers over the keys.
#[derive(Clone, Copy, Default)]
struct Column {
    /// The variance that the weights' errors give it.
    variance: f64,
    /// Its derivative by the logarithm of the scale.
    by_scale: f64,
    /// The running sum of weighted values, its largest square, and the sum of the terms' squares.
    partial: f64,
    highest: f64,
    squares: f64,
    /// The size of the terms whose weights the steps' format cannot hold.
    lost: f64,
    magnitude: f64,
}

impl Query<'_> {
    pub(super) fn noise(&self, rules: Rules) -> Vec<Noise> {
        let mut scores = self.each_score(|key, mask| self.score(key, mask, rules));
        scores.extend(self.sink.map(|sink| Score {
            value: sink.into(),
            scaled: 0.0,
            variance: 0.0,
        }));
        let peak = scores.iter().map(|score| score.value).fold(f64::NEG_INFINITY, f64::max);
        let weights: Vec<f64> = scores.iter().map(|score| libm::exp(score.value - peak)).collect();
        let sums = PartialSums::of(weights.iter().copied());
        let keys = scores.iter().zip(&weights).zip(&self.values);
        let keys = keys.filter(|((_, weight), _)| **weight > 0.0);
        let keys = keys.map(|((score, weight), value)| (score, weight / sums.sum, value));

        let mut result = vec![0.0; self.dim_v];
        for (_, share, value) in keys.clone() {
            result.iter_mut().zip(*value).for_each(|(sum, &v)| *sum += share * f64::from(v));
        }
        let (mut columns, mut total, mut total_squares) =
            (vec![Column::default(); self.dim_v], 0.0, 0.0);
        let least_weight = rules.steps.map_or(0.0, |format| format.spacing(0.0));
        for (score, share, value) in keys.clone() {
            // A function's worst error counts as two deviations. A peak may be rounded by itself.
            let exp =
                ROUNDOFF * (rules.exp_ulps(score.value - peak) + score.value.abs() + peak.abs());
            let variance = share * share * (score.variance + exp * exp)
                + rounding_variance(rules.steps, share);
            (total, total_squares) = (total + variance, total_squares + variance * variance);
            let lost = if share < least_weight { share } else { 0.0 };
            for ((column, &v), result) in
                columns.iter_mut().zip(value.iter().chain(repeat(&0.0))).zip(&result)
            {
                let (v, apart) = (f64::from(v), f64::from(v) - result);
                column.variance += variance * apart * apart;
                column.by_scale += share * score.scaled * apart;
                column.partial += share * v;
                column.highest = column.highest.max(column.partial * column.partial);
                column.squares += share * share * v * v;
                column.lost += lost * v.abs();
                column.magnitude += v.abs();
            }
        }

        // Where a few keys have all the weight, their few roundings move the whole row.
        let crowd = 1.0 + self.dim_v as f64 * (total_squares / (total * total)).min(1.0);
        let (count, step) = (keys.count() as f64, RELATIVE_VARIANCE * rules.step().powi(2));
        // A weight that is rounded after it has joined the sum scales the result, as the sum's error does.
        let of_sum = 2.0 * sums.variance() / (sums.sum * sums.sum) + (2.0 * ROUNDOFF).powi(2);
        let shared = (of_sum + 2.0 * step).sqrt();
        let (scale_error, floor) = (self.scale_error(rules), rules.weight_underflow());
        let truncating = if rules.steps.is_some() { count / 8.0 } else { 0.0 };
        let noise = |(column, result): (&Column, &f64)| {
            let partials = column.highest.max(column.squares);
            // Each block rescales the accumulator, and a share of the keys may be stored before a merge.
            let own = column.variance + (F32_VARIANCE * (2.0 * count + 16.0) + step) * partials;
            let drift = scale_error * column.by_scale.abs()
                + ROUNDOFF * (truncating + 4.0) * partials.sqrt()
                + column.lost
                + (floor + 16.0 * UNDERFLOW) * (column.magnitude + count);
            Noise { shared: [result * shared, 0.0], crowd, ..Noise::new(own, drift) }
        };
        columns.iter().zip(&result).map(noise).collect()
    }

    fn score(&self, key: &[f32], mask: Option<f64>, rules: Rules) -> Score {
        let (scale, dot) =
            (f64::from(self.scale), PartialSums::of(products(self.q, key.iter().copied())));
        let (scaled, mask) = (dot.sum * scale, mask.unwrap_or(0.0));
        let step = RELATIVE_VARIANCE * rules.step().powi(2);
        let stored = |square: f64| step * square.min(MOST_STORED_SCORE * MOST_STORED_SCORE);
        // Model code stores the product and then the scaled score, or first scales q and k.
        let scaled_first = 2.0 * stored(dot.squares * scale * scale);
        let masked = if mask == 0.0 { 0.0 } else { stored((scaled + mask).powi(2)) };
        let steps = stored(scaled * scaled) + stored(scaled * scaled).max(scaled_first) + masked;
        let Truth { value: capped, allowance } = self.capped(Truth::exact(scaled), rules);
        // The worst error of a cap, or of ALiBi's product, counts as two deviations.
        let others = (allowance / 2.0 + ROUNDOFF * self.steepest).powi(2);
        Score {
            value: capped + mask,
            scaled,
            variance: dot.variance() * scale * scale + steps + others,
        }
    }

    /// The relative error of the scale, where a kernel holds it or its reciprocal in the steps' format.
    fn scale_error(&self, rules: Rules) -> f64 {
        let scale = f64::from(self.scale);
        let error = |x: f64| rules.steps.map_or(0.0, |format| (format.round(x) / x - 1.0).abs());
        // `max` passes over the NaN of a scale of zero.
        4.0 * ROUNDOFF + error(scale).max(error(scale.recip())).max(0.0).min(rules.step())
    }
}
