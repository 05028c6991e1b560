//! The truth of one query's row of attention, whichever op lays out its keys.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::super::{rows, softmax};
use super::tables::{self, NO_ROW, Tables};
use super::weights::{Scores, TERM_ROUNDINGS, Weights};
use crate::float::blocked::PANEL;
use crate::float::simd::{tabulated, total};
use crate::float::sum::{FEW_ROUNDINGS, short_growth};
use crate::float::{Noise, ROUNDOFF, Rules, UNDERFLOW, any_order_agrees, growth, in_order, wide};
use crate::ir::each;
use crate::{Call, Truth};

/// What a score's terms may meet besides the dot product's own roundings: four to scale q and k by
/// √scale, three to work the scale out from dim, two to change to base 2, and one to add the mask.
const SCORE_ROUNDINGS: u32 = 10;

/// How often a weight's term may be stored in 16 bits: the weight, their sum, the probability, and the
/// share of a block of keys before and after it is rescaled for a merge.
const STORED_STEPS: f64 = 5.0;

/// The keys, of so many, that a query at a position sees under a causal mask and a window.
pub(crate) fn visible(
    position: isize,
    keys: usize,
    is_causal: bool,
    window: usize,
) -> Range<usize> {
    let place = |at: isize| at.clamp(0, keys as isize) as usize;
    let end = if is_causal || window > 0 { place(position + 1) } else { keys };
    (if window > 0 { place(position + 1 - window as isize) } else { 0 })..end
}

/// One query, with the keys and values that it sees. The others take no part at all.
pub(super) struct Query<'a> {
    pub q: &'a [f32],
    /// The rows of k and v.
    pub rows: Vec<usize>,
    /// What a mask and ALiBi add to each score, if there is either.
    pub biases: Option<Vec<f64>>,
    /// The most that ALiBi's bias can be from any origin, since kernels count from the first key too.
    pub steepest: f64,
    pub sink: Option<f32>,
    pub scale: f32,
    pub softcap: f64,
    pub dim_v: usize,
}

/// Something for each element of the output, from each query in turn.
pub(super) fn each_query<'a, T: Send>(
    call: &'a Call,
    of: fn(&'a Call, usize) -> Query<'a>,
    results: impl Fn(Query<'a>, &Tables) -> Vec<T> + Sync,
) -> Vec<T> {
    let queries = call.floats("q").len() / call.numbers(["dim"])[0];
    let tables = &Tables::of(call);
    (0..queries).into_par_iter().flat_map_iter(|at| results(of(call, at), tables)).collect()
}

impl<'a> Query<'a> {
    /// The query of this number, given the rows of k and v that it sees.
    pub(super) fn new(call: &'a Call, at: usize, seen: impl Iterator<Item = usize>) -> Self {
        let [dim, dim_v] = call.numbers(["dim", "dim_v"]);
        Self {
            q: &call.floats("q")[at * dim..][..dim],
            rows: seen.collect(),
            biases: None,
            steepest: 0.0,
            sink: None,
            scale: call.real("scale"),
            softcap: call.real("softcap").into(),
            dim_v,
        }
    }

    /// What is added to each score.
    pub(super) fn added(&self) -> Cow<'_, [f64]> {
        self.biases.as_ref().map_or_else(|| vec![0.0; self.rows.len()].into(), Cow::from)
    }

    /// The row of v of each score, a sink's too.
    pub(super) fn value_rows(&self) -> Cow<'_, [usize]> {
        self.sink.map_or(Cow::from(&self.rows), |_| [&self.rows[..], &[NO_ROW]].concat().into())
    }

    /// The logarithm of the sum of the scores' exponentials. Where there is none, kernels store either infinity.
    pub(super) fn log_sum(&self, tables: &Tables, rules: Rules) -> Truth {
        let scores = self.true_scores(tables, rules);
        let peak = scores.highest(0.0);
        if !peak.is_finite() {
            return Truth::UNDEFINED;
        }
        let [log_sum, most] = [0.0, 1.0].map(|side| {
            libm::log(total(&tabulated(
                [&scores.moved(side)],
                #[inline(always)]
                |[score]| wide::exp(score - peak),
            )))
        });
        let Weights { errors, roundings, .. } = scores.weights(rules);
        let rounded = total(&roundings) + total(&errors);
        let log = rules.log(Truth::exact(libm::exp(log_sum))).widened(rounded.max(most - log_sum));
        (Truth::exact(peak).roundings(3.0) + log).widened(2.0 * rules.step())
    }

    /// Its error is mostly its scores', which no two queries share.
    pub(super) fn log_sum_noise(&self, tables: &Tables, rules: Rules) -> Noise {
        Noise::new(0.0, self.log_sum(tables, rules).allowance)
    }

    pub(super) fn order_blind(&self, call: &Call) -> bool {
        if self.sink.is_some() || self.softcap > 0.0 {
            return false;
        }
        let (dim, [k, v]) = (self.q.len(), ["k", "v"].map(|it| call.floats(it)));
        let keys = || self.rows.iter().map(|row| &k[row * dim..][..dim]);
        let score = |(at, key): (usize, &[f32])| {
            let scaled = in_order(self.q.iter().zip(key).map(|(q, k)| q * k)) * self.scale;
            self.biases.as_ref().map_or(scaled, |biases| scaled + biases[at] as f32)
        };
        let scores = Vec::from_iter(keys().enumerate().map(score));
        let weights = softmax::weights(&scores);
        let sum = in_order(weights.iter().copied());
        let no_key = scores.iter().all(|&score| score == f32::NEG_INFINITY);
        let probabilities = each(&weights, |weight| if no_key { 0.0 } else { weight / sum });
        let mean = |col| {
            products(&probabilities, self.rows.iter().map(move |row| v[row * self.dim_v + col]))
        };
        keys().all(|key| any_order_agrees(products(self.q, key.iter().copied())))
            && any_order_agrees(rows::widened(&weights))
            && (0..self.dim_v).map(mean).all(any_order_agrees)
    }

    fn true_scores(&self, tables: &Tables, rules: Rules) -> Scores {
        let (scale, query_size, step) = (f64::from(self.scale), tables::size(self.q), rules.step());
        let [sums, magnitudes] = tables.dots(self.q, &self.rows, |[sum, magnitude], q, k| {
            [q.mul_add(k, sum), q.abs().mul_add(k.abs(), magnitude)]
        });
        let counts = tables.counts(self.q, &self.rows);
        let growths = match self.q.len() as u32 + SCORE_ROUNDINGS <= FEW_ROUNDINGS {
            true => tabulated(
                [&counts],
                #[inline(always)]
                |[count]| short_growth(count + f64::from(SCORE_ROUNDINGS)),
            ),
            false => each(&counts, |count| growth(count as u32 + SCORE_ROUNDINGS)),
        };
        let sizes = each(&self.rows, |row| tables.key_sizes[row]);
        let mut values = tabulated(
            [&sums],
            #[inline(always)]
            |[sum]| sum * scale,
        );
        let mut allowances = tabulated(
            [&sums, &magnitudes, &counts, &growths, &sizes],
            #[inline(always)]
            |[sum, magnitude, count, growth, size]| {
                // Its own roundings in f64 are far less than the spare ones of f32.
                let dot = growth * (magnitude + count * UNDERFLOW) + count * UNDERFLOW;
                // Stored may be q and k once they are scaled, and the scale itself; then the product.
                let dot = dot + 3.0 * step * magnitude;
                let dot = dot + 2.0 * step * (sum.abs() + dot);
                // A factor that is scaled first may underflow, and its partner magnifies the loss.
                let underflow = UNDERFLOW * (1.0 + scale.abs()) * (query_size + size);
                Truth::exact(sum * scale).widened(dot * scale.abs() + underflow).allowance
            },
        );
        if self.softcap != 0.0 || self.biases.is_some() {
            for ((value, allowance), &mask) in
                values.iter_mut().zip(&mut allowances).zip(&*self.added())
            {
                let capped = self.capped(Truth { value: *value, allowance: *allowance }, rules);
                // The mask is added, and may be changed to base 2.
                let added = 3.0 * ROUNDOFF * (mask.abs() + self.steepest);
                let score = Truth::exact(capped.value + mask).widened(capped.allowance + added);
                Truth { value: *value, allowance: *allowance } =
                    if mask == 0.0 { score } else { rules.stored(score) };
            }
        }
        if let Some(Truth { value, allowance }) =
            self.sink.map(|it| Truth::exact(it).roundings(3.0))
        {
            values.push(value);
            allowances.push(allowance);
        }
        Scores { values, allowances }
    }

    /// Model code stores the quotient, its tanh and the product.
    #[inline]
    pub(super) fn capped(&self, score: Truth, rules: Rules) -> Truth {
        if self.softcap == 0.0 {
            return score;
        }
        let cap = Truth::exact(self.softcap);
        let tanh =
            rules.tanh(rules.stored(rules.divide(score, cap))).widened(rules.saturating_error());
        rules.stored(rules.stored(tanh) * cap)
    }

    pub(super) fn truth(&self, tables: &Tables, rules: Rules) -> Vec<Truth> {
        let Weights { probabilities, errors, roundings } =
            self.true_scores(tables, rules).weights(rules);
        // Probabilities sum to one however wrong they are, so the sum's error is a mean of these.
        let most = growth((2 * roundings.len() + TERM_ROUNDINGS) as u32);
        let sum = Truth::exact(1.0).widened(total(&roundings).min(most));
        let (least_weight, step) =
            (rules.steps.map_or(0.0, |format| format.spacing(0.0) / 2.0), rules.step());
        let charges = tabulated(
            [&probabilities, &errors, &roundings],
            #[inline(always)]
            |[probability, error, rounding]| {
                let most = (probability + error).min(1.0);
                rounding + STORED_STEPS * step * most + least_weight.min(most)
            },
        );
        let live = roundings.iter().filter(|&&rounding| rounding > 0.0).count();
        let (rows, underflow) = (&self.value_rows(), 2.0 * UNDERFLOW * live as f64);
        let means = |first: usize| {
            let [values] = tables.columns(
                first,
                (rows, [&probabilities]),
                |_| true,
                |[sum], [probability], _, v| [probability.mul_add(v, sum)],
            );
            // A wrong weight is wrong in the divisor too, so it only pulls the result towards its
            // own value, and all of them together cannot pull it past the furthest.
            let [pulled, furthest, rounded] = tables.columns(
                first,
                (rows, [&errors, &charges, &roundings]),
                |[.., rounding]| rounding > 0.0,
                |[pulled, furthest, rounded], [error, charge, _], lane, v| {
                    let apart = (v - values[lane]).abs();
                    [
                        error.mul_add(apart, pulled),
                        if apart > furthest { apart } else { furthest },
                        charge.mul_add(v.abs(), rounded),
                    ]
                },
            );
            (0..PANEL.min(self.dim_v - first)).map(move |at| {
                let allowance = pulled[at].min(furthest[at]) + rounded[at] + underflow;
                rules.divide(Truth::exact(values[at]).widened(allowance), sum)
            })
        };
        (0..self.dim_v).step_by(PANEL).flat_map(means).collect()
    }
}

fn products(a: &[f32], b: impl Iterator<Item = f32>) -> impl Iterator<Item = f64> {
    rows::widened(a).zip(b).map(|(a, b)| a * f64::from(b))
}
