//! The rounding noise of attention: that of each score, of each weight, and of their sums.

use super::query::Query;
use super::tables::Tables;
use super::weights::highest;
use crate::Truth;
use crate::float::blocked::{Moments, PANEL};
use crate::float::simd::{tabulated, total};
use crate::float::{
    F32_VARIANCE, Noise, PartialSums, RELATIVE_VARIANCE, ROUNDOFF, Rules, UNDERFLOW,
    rounding_variance, wide,
};

/// A score that is stored in 16 bits is charged as if it were at most this large. Past it, that
/// rounding moves a weight by several percent, which would hide any fault. A kernel that does store
/// such scores is recognised by replay.
const MOST_STORED_SCORE: f64 = 16.0;

/// Each key's score.
struct Scores {
    values: Vec<f64>,
    /// Without the mask.
    scaled: Vec<f64>,
    variances: Vec<f64>,
}

impl Query<'_> {
    pub(super) fn noise(&self, tables: &Tables, rules: Rules) -> Vec<Noise> {
        let Scores { values, scaled, variances } = self.scores(tables, rules);
        let peak = highest(&values);
        let weights = tabulated(
            [&values],
            #[inline(always)]
            |[score]| wide::exp(score - peak),
        );
        let sums = PartialSums::of(weights.iter().copied());
        let shares = tabulated(
            [&weights],
            #[inline(always)]
            |[weight]| weight / sums.sum,
        );
        let ulps = tabulated(
            [&values],
            #[inline(always)]
            |[score]| rules.exp_ulps(score - peak),
        );
        let stored = match rules.steps {
            None => vec![0.0; shares.len()],
            Some(format) => tabulated(
                [&shares],
                #[inline(always)]
                move |[share]| rounding_variance(Some(format), share),
            ),
        };
        let variances = tabulated(
            [&values, &variances, &shares, &weights, &ulps, &stored],
            #[inline(always)]
            |[score, variance, share, weight, ulps, stored]| {
                // A function's worst error counts as two deviations. A peak may be rounded by itself.
                let exp = ROUNDOFF * (ulps + score.abs() + peak.abs());
                if weight > 0.0 { share * share * (variance + exp * exp) + stored } else { 0.0 }
            },
        );
        let (least_weight, floor) =
            (rules.steps.map_or(0.0, |format| format.spacing(0.0)), rules.weight_underflow());
        let by_scale = tabulated(
            [&shares, &scaled],
            #[inline(always)]
            |[share, scaled]| share * scaled,
        );
        // A share that the steps' format cannot hold is lost.
        let small = tabulated(
            [&shares],
            #[inline(always)]
            |[share]| (if share < least_weight { share } else { 0.0 }) + floor + 16.0 * UNDERFLOW,
        );
        let (rows, count) =
            (&self.value_rows(), weights.iter().filter(|&&weight| weight > 0.0).count() as f64);

        // Where a few keys have all the weight, their few roundings move the whole row.
        let (sum, squares) = (
            total(&variances),
            total(&tabulated(
                [&variances],
                #[inline(always)]
                |[it]| it * it,
            )),
        );
        let crowd = 1.0 + self.dim_v as f64 * (squares / (sum * sum)).min(1.0);
        let step = RELATIVE_VARIANCE * rules.step().powi(2);
        // A weight that is rounded after it has joined the sum scales the result, as the sum's error does.
        let of_sum = 2.0 * sums.variance() / (sums.sum * sums.sum) + (2.0 * ROUNDOFF).powi(2);
        let shared = (of_sum + 2.0 * step).sqrt();
        let scale_error = self.scale_error(rules);
        let truncating = if rules.steps.is_some() { count / 8.0 } else { 0.0 };
        let columns = |first: usize| {
            // The running sum of weighted values, its largest square, and the sum of the terms' squares.
            let [results, highest, squares] = tables.columns(
                first,
                (rows, [&weights, &shares]),
                |[weight, _]| weight > 0.0,
                |[sum, highest, squares], [_, share], _, v| {
                    let (term, sum) = (share * v, sum + share * v);
                    let highest = if sum * sum > highest { sum * sum } else { highest };
                    [sum, highest, term.mul_add(term, squares)]
                },
            );
            // The variance that the weights' errors give, the derivative by the logarithm of the scale, and
            // the size of the terms whose weights are lost or may underflow.
            let [variances, by_scale, lost] = tables.columns(
                first,
                (rows, [&weights, &variances, &by_scale, &small]),
                |[weight, ..]| weight > 0.0,
                |[variance, moved, lost], [_, own, by_scale, small], lane, v| {
                    let apart = v - results[lane];
                    [
                        (own * apart).mul_add(apart, variance),
                        by_scale.mul_add(apart, moved),
                        small.mul_add(v.abs(), lost),
                    ]
                },
            );
            (0..PANEL.min(self.dim_v - first)).map(move |at| {
                let partials = highest[at].max(squares[at]);
                // Each block rescales the accumulator, and a share of the keys may be stored before a merge.
                let own = variances[at] + (F32_VARIANCE * (2.0 * count + 16.0) + step) * partials;
                let drift = scale_error * by_scale[at].abs()
                    + ROUNDOFF * (truncating + 4.0) * partials.sqrt()
                    + lost[at]
                    + (floor + 16.0 * UNDERFLOW) * count;
                Noise { shared: [results[at] * shared, 0.0], crowd, ..Noise::new(own, drift) }
            })
        };
        (0..self.dim_v).step_by(PANEL).flat_map(columns).collect()
    }

    fn scores(&self, tables: &Tables, rules: Rules) -> Scores {
        #[inline(always)]
        fn walk([sum, squares, partials, forward]: [f64; 4], term: f64, counts: bool) -> [f64; 4] {
            let counted = if counts { sum + term } else { 0.0 };
            [
                sum + term,
                term.mul_add(term, squares),
                partials + counted,
                counted.mul_add(counted, forward),
            ]
        }
        let [sums, squares, partials, forward] = match tables.has_zeros(self.q) {
            true => tables.dots(self.q, &self.rows, |sums, q, k| walk(sums, q * k, q * k != 0.0)),
            false => tables.dots(self.q, &self.rows, |sums, q, k| walk(sums, q * k, true)),
        };
        let counts = tables.counts(self.q, &self.rows);
        let (scale, step, masks) =
            (f64::from(self.scale), RELATIVE_VARIANCE * rules.step().powi(2), self.added());
        let mut scaled = tabulated(
            [&sums],
            #[inline(always)]
            |[sum]| sum * scale,
        );
        let variances = tabulated(
            [&sums, &squares, &counts, &partials, &forward, &masks],
            #[inline(always)]
            |[sum, squares, nonzero, partials, forward, mask]| {
                let dot = PartialSums::of_moments(Moments {
                    sum,
                    squares,
                    nonzero,
                    forward: [partials, forward],
                    ..Moments::default()
                });
                let (scaled, stored) = (sum * scale, |square: f64| {
                    step * square.min(MOST_STORED_SCORE * MOST_STORED_SCORE)
                });
                // Model code stores the product and then the scaled score, or first scales q and k.
                let scaled_first = 2.0 * stored(squares * scale * scale);
                let masked = if mask == 0.0 { 0.0 } else { stored((scaled + mask).powi(2)) };
                let steps =
                    stored(scaled * scaled) + stored(scaled * scaled).max(scaled_first) + masked;
                dot.variance() * scale * scale + steps
            },
        );
        let (mut values, mut variances) = (scaled.clone(), variances);
        if self.softcap != 0.0 || self.biases.is_some() {
            for ((value, variance), mask) in values.iter_mut().zip(&mut variances).zip(&*masks) {
                let Truth { value: capped, allowance } = self.capped(Truth::exact(*value), rules);
                // The worst error of a cap, or of ALiBi's product, counts as two deviations.
                *variance += (allowance / 2.0 + ROUNDOFF * self.steepest).powi(2);
                *value = capped + mask;
            }
        }
        if let Some(sink) = self.sink {
            values.push(sink.into());
            scaled.push(0.0);
            variances.push(0.0);
        }
        Scores { values, scaled, variances }
    }

    /// The relative error of the scale, where a kernel holds it or its reciprocal in the steps' format.
    fn scale_error(&self, rules: Rules) -> f64 {
        let scale = f64::from(self.scale);
        let error = |x: f64| rules.steps.map_or(0.0, |format| (format.round(x) / x - 1.0).abs());
        // `max` passes over the NaN of a scale of zero.
        4.0 * ROUNDOFF + error(scale).max(error(scale.recip())).max(0.0).min(rules.step())
    }
}
