//! Softmax and its logarithm along an axis, with an additive mask.

mod noise;

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special, Wide};

use super::{AXIS, Definition, rows};
use crate::draw::{Fill, Lines, MASKED, Template, few_nightly, few_quick};
use crate::float::{ROUNDOFF, Rules, WideSum, any_order_agrees, total};
use crate::ir::each_pair;
use crate::{Call, Truth, math};

/// Past this size, a logit that is rounded before it is shifted has lost digits that matter.
const MOST_UNSHIFTED: f64 = 256.0;

const SOFTMAX: Definition = Definition {
    domain: "softmax",
    inputs: &["x[rows..., cols]", "mask?"],
    outputs: &["out[rows..., cols]"],
    attributes: &[AXIS],
    quiet: &["axis"],
    quick,
    nightly,
    ..Definition::DEFAULT
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "softmax",
        meaning: "exp(x + mask), divided by its sum along an axis.",
        formula: "logit = x + mask
            weight = exp(logit - max(logit))
            weight / sum(weight)",
        truth: Some(|call, rules| {
            rows::each(call, |at, row| {
                let (logits, peak) = true_logits(row, mask(call, at), rules);
                let weights = true_weights(&logits, peak, rules);
                // The sum and its reciprocal may each be stored.
                let sum = rules.stored_factors(total(&weights), 2.0);
                let flushed = rules.if_fast(rules.weight_underflow());
                let share = |weight| rules.divide(weight, sum).widened(flushed);
                weights.into_iter().map(share).collect()
            })
        }),
        noise: Some(noise::of_softmax),
        order_blind,
        ..SOFTMAX
    },
    Definition {
        name: "log_softmax",
        meaning: "The logarithm of softmax(x + mask) along an axis.",
        formula: "logit = x + mask
            shifted = logit - max(logit)
            shifted - log(sum(exp(shifted)))",
        order_blind,
        truth: Some(|call, rules| {
            rows::each(call, |at, row| {
                let (logits, peak) = true_logits(row, mask(call, at), rules);
                let weights = true_weights(&logits, peak, rules);
                // The peak's weight of 1 would swallow the others, and they are all of its own result.
                let others = WideSum::of(weights.iter().map(|weight| weight.value).chain([-1.0]));
                let log_sum = rules.stored(rules.log(rules.stored(total(&weights))));
                let log_sum = Truth { value: libm::log1p(others.value()), ..log_sum };
                // The second form rounds at the size of the peak, however small the result.
                let either = |x: Truth| {
                    (rules.stored(x - peak) - log_sum).or_formula(x - rules.stored(peak + log_sum))
                };
                logits.into_iter().map(either).collect()
            })
        }),
        noise: Some(noise::of_log_softmax),
        ..SOFTMAX
    },
];

const GRADIENT: Definition = Definition {
    domain: "backward",
    inputs: &["grad[rows..., cols]", "x[rows..., cols]", "mask?"],
    outputs: &["grad_x[rows..., cols]"],
    ..SOFTMAX
};

pub(super) const BACKWARD: &[Definition] = &[
    Definition {
        name: "softmax_backward",
        meaning: "The gradient of softmax by x, given the gradient by its result.",
        formula: "p = softmax(x, mask)
            p * (grad - sum(grad * p))",
        look_alikes: &[
            ("takes x for the probabilities", "(x + mask) * (grad - sum(grad * (x + mask)))"),
            ("leaves out the sum along the row", "softmax(x, mask) * grad"),
            ("keeps only the diagonal of the Jacobian", "p = softmax(x, mask); grad * p * (1 - p)"),
            ("computes the gradient of log_softmax", "grad - softmax(x, mask) * sum(grad)"),
        ],
        quick: || with_gradient(quick()),
        nightly: || with_gradient(nightly()),
        ..GRADIENT
    },
    Definition {
        name: "log_softmax_backward",
        meaning: "The gradient of log_softmax by x, given the gradient by its result.",
        formula: "grad - exp(log_softmax(x, mask)) * sum(grad)",
        look_alikes: &[
            ("takes x for the log-probabilities", "grad - exp(x + mask) * sum(grad)"),
            (
                "computes the gradient of softmax",
                "p = softmax(x, mask); p * (grad - sum(grad * p))",
            ),
        ],
        quick: || {
            with_gradient(
                [few_quick(logits), vec![rows::along_middle(Ragged, [3, 19, 35], MASKED)]].concat(),
            )
        },
        nightly: || with_gradient(few_nightly(logits)),
        ..GRADIENT
    },
];

/// The mask of one row. It repeats along the axes that it lacks.
fn mask(call: &Call, row: usize) -> Option<&[f32]> {
    let [cols] = call.numbers(["cols"]);
    call.optional_floats("mask").map(|mask| &mask[row * cols % mask.len()..][..cols])
}

fn order_blind(call: &Call) -> bool {
    let is_blind = |logits: &[f32]| any_order_agrees(rows::widened(&weights(logits)));
    rows::of(call).enumerate().all(|(at, row)| match mask(call, at) {
        Some(mask) => is_blind(&each_pair(row, mask, |x, mask| x + mask)),
        None => is_blind(row),
    })
}

/// A row's exponentials, shifted so that the largest is 1.
pub(super) fn weights(logits: &[f32]) -> Vec<f32> {
    let peak = logits.iter().copied().fold(f32::NEG_INFINITY, math::larger);
    logits.iter().map(|logit| math::exp(logit - peak)).collect()
}

/// A row plus its mask, and the peak of that.
fn true_logits(row: &[f32], mask: Option<&[f32]>, rules: Rules) -> (Vec<Truth>, Truth) {
    let logit = |at: usize| match mask.map(|mask| mask[at]) {
        None | Some(0.0) => Truth::exact(row[at]),
        Some(mask) => rules.stored(Truth::exact(row[at]) + Truth::exact(mask)),
    };
    let logits: Vec<Truth> = (0..row.len()).map(logit).collect();
    // Any shift cancels in the result, so the peak's own rounding costs nothing.
    let peak = logits.iter().map(|logit| logit.value).fold(f64::NEG_INFINITY, f64::max);
    // Kernels change a logit to base 2 before they shift it, or subtract the log of the sum from it.
    // Either rounds at the size of the peak.
    let unshifted = rules.if_fast(2.0 * ROUNDOFF * peak.abs().min(MOST_UNSHIFTED));
    (logits.into_iter().map(|logit| logit.widened(unshifted)).collect(), Truth::exact(peak))
}

fn true_weights(logits: &[Truth], peak: Truth, rules: Rules) -> Vec<Truth> {
    let weight = |&logit: &Truth| {
        let shifted = logit - peak;
        // A weight that is zero in f32 stays so, however coarsely its exponent is stored.
        let shifted = if shifted.value < -200.0 { shifted } else { rules.stored(shifted) };
        rules.stored(rules.exp(shifted))
    };
    logits.iter().map(weight).collect()
}

fn quick() -> Vec<Template> {
    let mut templates = vec![
        rows::template((Normal, 32, 64), MASKED),
        Template::new(Normal).input("x", &[4, 64, 64]).filled("mask", &[64, 64], Fill::Mask),
        Template::new(Ragged).input("x", &[17, 255]).filled("mask", &[17, 255], Fill::Mask),
        // These overflow unless the peak is subtracted first.
        Template::new(Ragged).filled("x", &[17, 129], Fill::Normal { mean: 100.0, deviation: 4.0 }),
    ];
    templates.extend(rows::SIZES.map(|size| rows::template(size, MASKED)));
    templates.push(rows::along_first(Ragged, [67, 35], MASKED));
    templates
}

pub(super) fn logits(suite: Suite, rows: usize, cols: usize) -> Template {
    // Any wider, and nearly every row would be a one among zeros.
    let wide = Fill::Wide(Lines { ceiling: 4_096.0, ..Lines::of(cols) });
    Template::new(suite)
        .terms("x", &[rows, cols], Lines::unlimited(cols))
        .in_suite(Wide, "x", wide)
        .in_suite(Cancelling, "x", Fill::Offset(Lines::of(cols)))
}

fn nightly() -> Vec<Template> {
    let mut templates = rows::nightly(logits);
    let masked = Template::new(Special).input("x", &[2, 29, 259]);
    templates.push(masked.filled("mask", &[29, 259], Fill::Hiding(Lines::of(259))));
    templates.push(rows::along_middle(Ragged, [3, 33, 35], MASKED).filled(
        "mask",
        &[33, 35],
        Fill::Mask,
    ));
    templates
}

/// Its kernel has four loops along a row, and some drivers stop after 65,535 turns in all.
fn with_gradient(cases: Vec<Template>) -> Vec<Template> {
    let with = |case: Template| {
        let shape = case.inputs[0].1.clone();
        (shape[shape.len() - 1] < 16_384).then(|| case.input("grad", &shape))
    };
    cases.into_iter().filter_map(with).collect()
}
