//! Scaled dot-product attention. Each query gives one row of the output.

mod noise;

use congruence_schema::Suite::{self, Normal, Ragged, Sparse, Special};
use rayon::prelude::*;

use super::{Definition, Inputs, Measure, Rounds, rows, softmax};
use crate::draw::{Fill, Lines, MASKED, Template, VALUE_SUITES, edge_pairs, special};
use crate::float::{ROUNDOFF, Rules, UNDERFLOW, WideSum, any_order_agrees, growth, in_order};
use crate::ir::each;
use crate::ops::geometry::Sizes;
use crate::ops::row::Row;
use crate::tensor::{index_of, position_of};
use crate::{Attribute, Call, Kind, Truth};

pub(super) const OPS: &[Definition] = &[Definition {
    name: "attention",
    meaning: "softmax(q · kᵀ · scale + mask) · v over the last two axes. With causal, query i sees keys 0 to i. A query that sees no key gives zeros.",
    domain: "attention",
    inputs: &[
        "q[heads..., seq_q, dim]",
        "k[heads..., seq_k, dim]",
        "v[heads..., seq_k, dim_v]",
        "mask?[mask_len...]",
    ],
    outputs: &["out[heads..., seq_q, dim_v]"],
    attributes: &[
        Attribute { name: "causal", kind: Kind::Switch { default: false } },
        Attribute { name: "scale", kind: Kind::InverseRoot("dim") },
    ],
    // The streaming form, which a kernel can follow without room for a row of scores.
    formula: "var peak = -inf
            var total = 0.0
            var sums[dim_v] = 0.0
            mask_row = (@heads // mask_heads * mask_rows + @seq_q % mask_rows) % (mask_len // mask_cols)
            for seq_k {
                if not causal or @seq_k <= @seq_q {
                    score = sum(q * k, dim) * scale + mask[mask_row * mask_cols + @seq_k % mask_cols]
                    next = max(peak, score)
                    # Until a key is unmasked, subtracting the peak would give inf - inf.
                    shift = where(next == -inf, 0, next)
                    rescale = exp(peak - shift)
                    weight = exp(score - shift)
                    total = total * rescale + weight
                    sums = sums * rescale + weight * v
                    peak = next
                }
            }
            where(peak == -inf, sums, sums / total)",
    prepare: expand_mask,
    measure: Some(Measure { names: &["mask_cols", "mask_rows", "mask_heads"], values: mask_sizes }),
    rounds: Rounds::InModelDtype,
    row: Some(|call| Row::last(call, &["q", "k", "v", "mask"], 2)),
    truth: Some(|call, rules| {
        let truth = |at| Query::of(call, at).truth(rules);
        queries(call).into_par_iter().flat_map_iter(truth).collect()
    }),
    noise: Some(|call, rules| {
        let noise = |at| Query::of(call, at).noise(rules);
        queries(call).into_par_iter().flat_map_iter(noise).collect()
    }),
    order_blind: |call| queries(call).all(|at| Query::of(call, at).order_blind()),
    quick,
    nightly,
    ..Definition::DEFAULT
}];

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

/// The shape of the scores, if q and k have one.
fn scores(q: &[usize], k: &[usize]) -> Option<Vec<usize>> {
    Some([q.split_last()?.1, &[*k.iter().nth_back(1)?]].concat())
}

fn broadcasts(mask: &[usize], scores: &[usize]) -> bool {
    let fits = |(&given, &full): (&usize, &usize)| given == 1 || given == full;
    mask.len() <= scores.len() && mask.iter().rev().zip(scores.iter().rev()).all(fits)
}

/// The length of each axis of the scores with that of the mask along it, the last first.
fn beside<'a>(scores: &'a [usize], mask: &'a [usize]) -> impl Iterator<Item = (usize, usize)> + 'a {
    scores.iter().rev().copied().zip(mask.iter().rev().copied().chain(std::iter::repeat(1)))
}

/// Whether a mask repeats along an axis between two that it has, which no kernel's sizes can describe.
fn has_gaps(mask: &[usize], scores: &[usize]) -> bool {
    let leading = Vec::from_iter(beside(scores, mask).skip(2).filter(|&(full, _)| full > 1));
    leading.chunk_by(|a, b| (a.1 == 1) == (b.1 == 1)).filter(|run| run[0].1 > 1).count() > 1
}

/// Gives such a mask a matrix for each head.
fn expand_mask(inputs: &mut Inputs) -> Result<(), String> {
    let scores =
        inputs.get("q").zip(inputs.get("k")).and_then(|(q, k)| scores(q.shape(), k.shape()));
    if let (Some(scores), Some(mask)) = (scores, inputs.get_mut("mask"))
        && broadcasts(mask.shape(), &scores)
        && has_gaps(mask.shape(), &scores)
    {
        let whole = [&scores[..scores.len() - 2], &mask.shape()[mask.shape().len() - 2..]].concat();
        *mask = mask.broadcast_to(&whole).map_err(|error| error.to_string())?;
    }
    Ok(())
}

/// How a kernel finds its way in a mask that broadcasts: the columns and rows of each matrix, and
/// how many heads in a row share one. The matrices then repeat.
fn mask_sizes(sizes: &Sizes) -> Result<Vec<usize>, String> {
    let [q, k, mask] = ["q", "k", "mask"].map(|name| sizes.shape(name).unwrap_or_default());
    let scores = scores(q, k).ok_or("k must have as many axes as q")?;
    if !broadcasts(mask, &scores) || has_gaps(mask, &scores) {
        return Err(format!("mask must broadcast to {scores:?}, which {mask:?} does not"));
    }
    let mut axes = beside(&scores, mask);
    let matrix = Vec::from_iter(axes.by_ref().take(2).map(|(_, own)| own));
    let sharing = axes.take_while(|&(_, own)| own == 1).map(|(full, _)| full).product();
    Ok([matrix, vec![sharing]].concat())
}

impl Call {
    /// Where a query's row of attention's mask begins, and the step from one key to the next.
    pub(crate) fn mask_row(&self, query: usize) -> Option<(usize, usize)> {
        let (mask, q) = (self.input("mask")?.shape(), self.shape("q"));
        let first_key = [index_of(query, &q[..q.len() - 1]), vec![0]].concat();
        let step = usize::from(mask.last().is_some_and(|&keys| keys > 1));
        Some((position_of(&first_key, mask), step))
    }
}

fn queries(call: &Call) -> std::ops::Range<usize> {
    0..call.numbers(["heads", "seq_q"]).iter().product()
}

/// One query, with the keys and values that `causal` leaves it. The others take no part at all.
struct Query<'a> {
    q: &'a [f32],
    k: &'a [f32],
    v: &'a [f32],
    /// From this query's first element on, with the step from one key to the next.
    mask: Option<(&'a [f32], usize)>,
    scale: f32,
    seen: usize,
    dim_v: usize,
}

impl<'a> Query<'a> {
    fn of(call: &'a Call, at: usize) -> Self {
        let [seq_q, seq_k, dim, dim_v, causal] =
            call.numbers(["seq_q", "seq_k", "dim", "dim_v", "causal"]);
        let first_key = at / seq_q * seq_k;
        let seen = if causal == 1 { seq_k.min(at % seq_q + 1) } else { seq_k };
        let mask = call.optional_floats("mask").zip(call.mask_row(at));
        let mask = mask.map(|(mask, (first, step))| (&mask[first..], step));
        Self {
            q: &call.floats("q")[at * dim..][..dim],
            k: &call.floats("k")[first_key * dim..][..seen * dim],
            v: &call.floats("v")[first_key * dim_v..][..seen * dim_v],
            mask,
            scale: call.real("scale"),
            seen,
            dim_v,
        }
    }

    /// The score of each key, from the key and its mask.
    fn each_score<T>(&self, score: impl Fn(&[f32], Option<f32>) -> T) -> Vec<T> {
        let mask = |at: usize| self.mask.map(|(mask, step)| mask[at * step]);
        self.k.chunks(self.q.len()).enumerate().map(|(at, key)| score(key, mask(at))).collect()
    }

    /// One element of every value.
    fn column(&self, col: usize) -> impl Iterator<Item = f32> {
        self.v.chunks(self.dim_v).map(move |value| value[col])
    }

    fn order_blind(&self) -> bool {
        let scores = self.each_score(|key, mask| {
            let scaled = in_order(self.q.iter().zip(key).map(|(q, k)| q * k)) * self.scale;
            mask.map_or(scaled, |mask| scaled + mask)
        });
        let weights = softmax::weights(&scores);
        let sum = in_order(weights.iter().copied());
        let no_key = scores.iter().all(|&score| score == f32::NEG_INFINITY);
        let probabilities = each(&weights, |weight| if no_key { 0.0 } else { weight / sum });
        let mean = |col| products(&probabilities, self.column(col));
        let dot = |key: &[f32]| any_order_agrees(products(self.q, key.iter().copied()));
        self.k.chunks(self.q.len()).all(dot)
            && any_order_agrees(rows::widened(&weights))
            && (0..self.dim_v).map(mean).all(any_order_agrees)
    }

    fn true_scores(&self, rules: Rules) -> Vec<Truth> {
        let scale = f64::from(self.scale);
        let size = |row: &[f32]| rows::widened(row).map(f64::abs).sum::<f64>() + row.len() as f64;
        let query_size = size(self.q);
        self.each_score(|key, mask| {
            let terms = WideSum::of(products(self.q, key.iter().copied()));
            // Stored may be q and k once they are scaled, and the scale itself; then the product.
            let stored = 3.0 * rules.step() * terms.magnitude;
            let dot = terms.as_scaled_dot(SCORE_ROUNDINGS).widened(stored);
            let dot = rules.stored_factors(dot, 2.0);
            let mask = mask.map_or(0.0, f64::from);
            // A factor that is scaled first may underflow, and its partner magnifies the loss.
            let underflow = UNDERFLOW * (1.0 + scale.abs()) * (query_size + size(key));
            // The mask is added, and may be changed to base 2.
            let allowance = dot.allowance * scale.abs() + underflow + 3.0 * ROUNDOFF * mask.abs();
            let score = Truth::exact(dot.value * scale + mask).widened(allowance);
            if mask == 0.0 { score } else { rules.stored(score) }
        })
    }

    fn truth(&self, rules: Rules) -> Vec<Truth> {
        let weights = Weight::of(&self.true_scores(rules), rules);
        // Probabilities sum to one however wrong they are, so the sum's error is a mean of these.
        let roundings = weights.iter().map(|weight| weight.rounding).sum::<f64>();
        let most = growth((2 * self.seen + TERM_ROUNDINGS) as u32);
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

fn products(a: &[f32], b: impl Iterator<Item = f32>) -> impl Iterator<Item = f64> {
    rows::widened(a).zip(b).map(|(a, b)| a * f64::from(b))
}

fn quick() -> Vec<Template> {
    let few_keys = Fill::Sparse(Lines { absent: MASKED, ..Lines::of(1_025) });
    vec![
        template(Normal, &[4], [64, 64, 64, 64]),
        template(Normal, &[2, 2], [128, 128, 32, 32]).attribute("causal", true),
        template(Ragged, &[3], [33, 67, 17, 19]).filled("mask", &[33, 67], Fill::Mask),
        // With more keys than queries, it shows which corner the causal diagonal starts from.
        template(Ragged, &[3], [17, 35, 9, 23]).attribute("causal", true).attribute("scale", 0.7),
        // One decoding step, with scores that overflow unless the peak is subtracted first.
        template(Ragged, &[31], [1, 129, 33, 33]).attribute("scale", 6.0),
        template(Sparse, &[2], [17, 1_025, 33, 33]).filled("mask", &[17, 1_025], few_keys),
    ]
}

const FINITE: Fill = Fill::Each(|stream, _| special::sprinkle(stream));

fn nightly() -> Vec<Template> {
    // A software driver ends a shader's loops early, so the longest sequences get short keys.
    let dims = [3, 5, 15, 17, 255, 257, 31, 33, 7, 7];
    let ragged = edge_pairs().zip(dims).enumerate().map(|(at, ((seq_k, seq_q), dim))| {
        let heads = 1_000_usize.div_ceil(seq_q * dim).max(2);
        // With few queries, `causal` would hide nearly every key.
        let causal = seq_q >= seq_k && at % 2 == 0;
        template(Ragged, &[heads], [seq_q, seq_k, dim, dim]).attribute("causal", causal)
    });
    let size @ [seq_q, seq_k, ..] = [39, 67, 17, 19];
    // These two give the special values to one input each, so that most outputs stay finite.
    let special = |finite| template(Special, &[3], size).in_suite(Special, finite, FINITE);
    let masked = special("v").filled("mask", &[seq_q, seq_k], Fill::Hiding(Lines::of(seq_k)));
    let causal = special("q").attribute("causal", true);
    let others = VALUE_SUITES.into_iter().filter(|&suite| suite != Special);
    ragged.chain(others.map(|suite| template(suite, &[3], size))).chain([masked, causal]).collect()
}

fn template(suite: Suite, leading: &[usize], [seq_q, seq_k, dim, dim_v]: [usize; 4]) -> Template {
    let matrices = |rows: usize, cols: usize| [leading, &[rows, cols]].concat();
    // A score's absolute error is its weight's relative one, so huge scores would test nothing.
    let queries = Lines { ceiling: 64.0, ..Lines::of(dim) };
    Template::new(suite)
        .terms("q", &matrices(seq_q, dim), queries)
        .factors("k", &matrices(seq_k, dim), Lines::of(dim))
        .terms("v", &matrices(seq_k, dim_v), Lines::strided(seq_k, dim_v))
        // The mask thins out the keys, and one key that is not finite would spoil its whole head.
        .in_suite(Sparse, "v", Fill::STANDARD)
        .in_suite(Special, "k", FINITE)
}
