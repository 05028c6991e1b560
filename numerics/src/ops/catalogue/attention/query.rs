//! The truth of one query's row of attention, whichever op lays out its keys.

use std::ops::Range;

use rayon::prelude::*;

use super::super::{rows, softmax};
use crate::float::{
    Noise, ROUNDOFF, Rules, UNDERFLOW, WideSum, any_order_agrees, growth, in_order,
};
use crate::ir::each;
use crate::{Call, Truth};

/// What a score's terms may meet besides the dot product's own roundings: four to scale q and k by
/// √scale, three to work the scale out from dim, two to change to base 2, and one to add the mask.
const SCORE_ROUNDINGS: u32 = 10;

/// What a weight meets besides additions and rescalings: its product with a value, and a division
/// that may come first. That is one rounding and five, under the weakest promise.
const TERM_ROUNDINGS: usize = 6;

/// How often a weight's term may be stored in 16 bits: the weight, their sum, the probability, and the
/// share of a block of keys before and after it is rescaled for a merge.
const STORED_STEPS: f64 = 5.0;

/// This far below the peak, a score's exponential is zero in f32.
const NO_WEIGHT: f64 = 110.0;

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
    pub keys: Vec<&'a [f32]>,
    /// A sink is one more, which is empty.
    pub values: Vec<&'a [f32]>,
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
    results: impl Fn(Query<'a>) -> Vec<T> + Sync,
) -> Vec<T> {
    let queries = call.floats("q").len() / call.numbers(["dim"])[0];
    (0..queries).into_par_iter().flat_map_iter(|at| results(of(call, at))).collect()
}

impl<'a> Query<'a> {
    /// The query of this number, given the rows of k and v that it sees.
    pub(super) fn new(call: &'a Call, at: usize, seen: impl Iterator<Item = usize>) -> Self {
        let ([dim, dim_v], [q, k, v]) =
            (call.numbers(["dim", "dim_v"]), ["q", "k", "v"].map(|it| call.floats(it)));
        let (keys, values) =
            seen.map(|row| (&k[row * dim..][..dim], &v[row * dim_v..][..dim_v])).unzip();
        let (scale, softcap) = (call.real("scale"), call.real("softcap").into());
        Self {
            q: &q[at * dim..][..dim],
            keys,
            values,
            biases: None,
            steepest: 0.0,
            sink: None,
            scale,
            softcap,
            dim_v,
        }
    }

    /// The score of each key, from the key and its bias.
    pub(super) fn each_score<T>(&self, score: impl Fn(&[f32], Option<f64>) -> T) -> Vec<T> {
        let bias = |at: usize| self.biases.as_ref().map(|biases| biases[at]);
        self.keys.iter().enumerate().map(|(at, key)| score(key, bias(at))).collect()
    }

    /// One element of every value.
    fn column(&self, col: usize) -> impl Iterator<Item = f32> {
        self.values.iter().map(move |value| value.get(col).copied().unwrap_or(0.0))
    }

    /// The logarithm of the sum of the scores' exponentials. Where there is none, kernels store either infinity.
    pub(super) fn log_sum(&self, rules: Rules) -> Truth {
        let scores = self.true_scores(rules);
        let peak = scores.iter().map(|score| score.value).fold(f64::NEG_INFINITY, f64::max);
        let log_sum = |side: f64| {
            let weights = scores.iter().map(|it| libm::exp(it.value + side * it.allowance - peak));
            libm::log(WideSum::of(weights).value())
        };
        if !peak.is_finite() {
            return Truth::UNDEFINED;
        }
        let weights = Weight::of(&scores, rules);
        let rounded: f64 = weights.iter().map(|it| it.rounding + it.error).sum();
        let log = rules
            .log(Truth::exact(libm::exp(log_sum(0.0))))
            .widened(rounded.max(log_sum(1.0) - log_sum(0.0)));
        (Truth::exact(peak).roundings(3.0) + log).widened(2.0 * rules.step())
    }

    /// Its error is mostly its scores', which no two queries share.
    pub(super) fn log_sum_noise(&self, rules: Rules) -> Noise {
        Noise::new(0.0, self.log_sum(rules).allowance)
    }

    pub(super) fn order_blind(&self) -> bool {
        if self.sink.is_some() || self.softcap > 0.0 {
            return false;
        }
        let scores = self.each_score(|key, mask| {
            let scaled = in_order(self.q.iter().zip(key).map(|(q, k)| q * k)) * self.scale;
            mask.map_or(scaled, |mask| scaled + mask as f32)
        });
        let weights = softmax::weights(&scores);
        let sum = in_order(weights.iter().copied());
        let no_key = scores.iter().all(|&score| score == f32::NEG_INFINITY);
        let probabilities = each(&weights, |weight| if no_key { 0.0 } else { weight / sum });
        let mean = |col| products(&probabilities, self.column(col));
        let dot = |key: &[f32]| any_order_agrees(products(self.q, key.iter().copied()));
        self.keys.iter().copied().all(dot)
            && any_order_agrees(rows::widened(&weights))
            && (0..self.dim_v).map(mean).all(any_order_agrees)
    }

    fn true_scores(&self, rules: Rules) -> Vec<Truth> {
        let scale = f64::from(self.scale);
        let size = |row: &[f32]| rows::widened(row).map(f64::abs).sum::<f64>() + row.len() as f64;
        let query_size = size(self.q);
        let mut scores = self.each_score(|key, mask| {
            let terms = WideSum::of(products(self.q, key.iter().copied()));
            // Stored may be q and k once they are scaled, and the scale itself; then the product.
            let stored = 3.0 * rules.step() * terms.magnitude;
            let dot = terms.as_scaled_dot(SCORE_ROUNDINGS).widened(stored);
            let dot = rules.stored_factors(dot, 2.0);
            let mask = mask.unwrap_or(0.0);
            // A factor that is scaled first may underflow, and its partner magnifies the loss.
            let underflow = UNDERFLOW * (1.0 + scale.abs()) * (query_size + size(key));
            let scaled =
                Truth::exact(dot.value * scale).widened(dot.allowance * scale.abs() + underflow);
            let capped = self.capped(scaled, rules);
            // The mask is added, and may be changed to base 2.
            let allowance = capped.allowance + 3.0 * ROUNDOFF * (mask.abs() + self.steepest);
            let score = Truth::exact(capped.value + mask).widened(allowance);
            if mask == 0.0 { score } else { rules.stored(score) }
        });
        scores.extend(self.sink.map(|sink| Truth::exact(sink).roundings(3.0)));
        scores
    }

    /// Model code stores the quotient, its tanh and the product.
    pub(super) fn capped(&self, score: Truth, rules: Rules) -> Truth {
        if self.softcap == 0.0 {
            return score;
        }
        let cap = Truth::exact(self.softcap);
        let tanh =
            rules.tanh(rules.stored(rules.divide(score, cap))).widened(rules.saturating_error());
        rules.stored(rules.stored(tanh) * cap)
    }

    pub(super) fn truth(&self, rules: Rules) -> Vec<Truth> {
        let weights = Weight::of(&self.true_scores(rules), rules);
        // Probabilities sum to one however wrong they are, so the sum's error is a mean of these.
        let roundings = weights.iter().map(|weight| weight.rounding).sum::<f64>();
        let most = growth((2 * self.values.len() + TERM_ROUNDINGS) as u32);
        let sum = Truth::exact(1.0).widened(roundings.min(most));
        let least_weight = rules.steps.map_or(0.0, |format| format.spacing(0.0) / 2.0);
        let mean = |col| {
            let terms = || weights.iter().zip(self.column(col).map(f64::from));
            let value = WideSum::of(terms().map(|(weight, v)| weight.probability * v)).value();
            // A wrong weight is wrong in the divisor too, so it only pulls the result towards its
            // own value, and all of them together cannot pull it past the furthest.
            let (mut pulled, mut furthest, mut rounded) = (0.0, 0.0_f64, 0.0);
            for (weight, v) in terms().filter(|(weight, _)| weight.rounding > 0.0) {
                pulled += weight.error * (v - value).abs();
                furthest = furthest.max((v - value).abs());
                let most = (weight.probability + weight.error).min(1.0);
                let stored = STORED_STEPS * rules.step() * most + least_weight.min(most);
                rounded += (weight.rounding + stored) * v.abs() + 2.0 * UNDERFLOW;
            }
            rules.divide(Truth::exact(value).widened(pulled.min(furthest) + rounded), sum)
        };
        (0..self.dim_v).map(mean).collect()
    }
}

/// One key's part in a query's result. Both errors are shares of the sum of all weights.
#[derive(Clone, Copy, Default)]
struct Weight {
    probability: f64,
    /// The error of its exponential, which the dividend and the divisor have in common.
    error: f64,
    /// The error that it picks up in either of those two sums alone.
    rounding: f64,
}

impl Weight {
    /// The softmax of the scores, with errors that hold for the plain form and for any streaming one.
    fn of(scores: &[Truth], rules: Rules) -> Vec<Self> {
        let hidden = |score: &Truth| score.value == f64::NEG_INFINITY;
        if scores.iter().all(hidden) {
            return vec![Self::default(); scores.len()];
        }
        let highest = |side: f64| {
            let ends = scores.iter().map(|score| score.value + side * score.allowance);
            ends.fold(f64::NEG_INFINITY, f64::max)
        };
        let (peak, weightless) = (highest(0.0), highest(-1.0) - NO_WEIGHT);
        let tops = scores.iter().map(|score| score.value + score.allowance);
        let mut live: Vec<f64> = tops.filter(|&top| top >= weightless).collect();
        live.sort_unstable_by(|a, b| b.total_cmp(a));

        // For each key: its exponent, how far that may be off, the relative error that either sum
        // may give it, and the ULP of all its exponentials.
        let exponent = |score: &Truth| {
            let gap = peak - score.value;
            // A streaming kernel rescales a term whenever its running peak rises. In any order of
            // blocks, that is at most once for each other key that may score higher.
            let rescales = live.partition_point(|&top| top >= score.value - score.allowance);
            let rescales = rescales.saturating_sub(1);
            let ulps = rules.exp_ulps(gap) + rescales as f64 * rules.exp_ulps(0.0);
            // The steps down from the peak add up to the gap. Each is rounded, and twice more in
            // base 2, where the running peak may also be rounded by itself.
            let drift = score.allowance
                + ROUNDOFF * (4.0 * gap + peak.abs() + 2.0 * ulps)
                + rules.step() * gap;
            let additions = live.len().saturating_sub(1);
            (-gap, drift, growth((additions + rescales + TERM_ROUNDINGS) as u32), ulps)
        };
        let exponents: Vec<_> =
            scores.iter().map(|score| (!hidden(score)).then(|| exponent(score))).collect();
        let sum = |side: f64| {
            let each = exponents.iter().flatten();
            WideSum::of(each.map(|(power, drift, ..)| libm::exp(power + side * drift))).value()
        };
        let (sum, least_sum) = (sum(0.0), sum(-1.0));
        let weight = |(power, drift, growth, ulps): (f64, f64, f64, f64)| {
            let (weight, most) = (libm::exp(power), libm::exp(power + drift));
            // Among the subnormals, an exponential's and a quotient's errors are absolute.
            let underflow = (2.0 * ulps + 4.0) * UNDERFLOW + rules.weight_underflow();
            let share = |part: f64| if part == 0.0 { 0.0 } else { part / least_sum };
            let rounding = share(most).min(1.0) * growth + underflow;
            Self { probability: weight / sum, error: share(most - weight), rounding }
        };
        exponents.into_iter().map(|exponent| exponent.map(weight).unwrap_or_default()).collect()
    }
}

pub(super) fn products(a: &[f32], b: impl Iterator<Item = f32>) -> impl Iterator<Item = f64> {
    rows::widened(a).zip(b).map(|(a, b)| a * f64::from(b))
}
