//! Softmax and its logarithm along the last axis, with an additive mask.

mod noise;

use congruence_schema::Suite::{Cancelling, Normal, Ragged, Special, Wide};

use super::{Definition, Geometry, reduce, rows};
use crate::bound::ROUNDOFF;
use crate::draw::{Fill, Lines, MASKED};
use crate::layout::Layout;
use crate::row::Row;
use crate::rules::Rules;
use crate::sum::{WideSum, any_order_agrees, in_order, total};
use crate::{Call, Input, Tensor, Truth, math};

/// Past this size, a logit that is rounded before it is shifted has lost digits that matter.
const MOST_UNSHIFTED: f64 = 256.0;

pub(super) const SOFTMAX: Definition = Definition {
    inputs: &[Input::required("x"), Input::optional("mask")],
    attributes: &[],
    geometry,
    reference: |call| logits(call).flat_map(|logits| probabilities(&logits)).collect(),
    truth: |call, rules| {
        rows::each(call, |at, row| {
            let (logits, peak) = true_logits(row, mask(call, at), rules);
            let weights = true_weights(&logits, peak, rules);
            // The sum and its reciprocal may each be stored.
            let sum = rules.stored_factors(total(&weights), 2.0);
            let flushed = rules.if_fast(rules.weight_underflow());
            weights.into_iter().map(|weight| rules.divide(weight, sum).widened(flushed)).collect()
        })
    },
    noise: Some(noise::of_softmax),
    order_blind: |call| logits(call).all(|logits| blind_weights(&logits)),
    row: |call| Row::last(call, &["x", "mask"], 1),
    quick,
    nightly,
};

pub(super) const LOG_SOFTMAX: Definition = Definition {
    reference: |call| {
        let normalised = logits(call).flat_map(|logits| {
            let (peak, log_sum) = (reduce::max(&logits), math::log(in_order(weights(&logits))));
            logits.into_iter().map(move |logit| (logit - peak) - log_sum)
        });
        normalised.collect()
    },
    truth: |call, rules| {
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
    },
    noise: Some(noise::of_log_softmax),
    ..SOFTMAX
};

/// The reference's softmax of one row.
pub(super) fn probabilities(logits: &[f32]) -> Vec<f32> {
    let weights = weights(logits);
    let sum = in_order(weights.iter().copied());
    weights.into_iter().map(|weight| weight / sum).collect()
}

pub(super) fn blind_weights(logits: &[f32]) -> bool {
    any_order_agrees(rows::widened(&weights(logits)))
}

fn geometry(call: &Call) -> Result<Geometry, String> {
    let x = call.shape("x");
    match call.input("mask").map(Tensor::shape) {
        Some(mask) if mask.is_empty() || !x.ends_with(mask) => {
            Err(format!("mask must have the last axes of x, {x:?}, not {mask:?}"))
        }
        _ => rows::geometry(call),
    }
}

/// The mask of one row. It repeats along the axes that it lacks.
fn mask(call: &Call, row: usize) -> Option<&[f32]> {
    let [cols] = call.numbers(["cols"]);
    call.optional_floats("mask").map(|mask| &mask[row * cols % mask.len()..][..cols])
}

/// Each row plus its mask.
fn logits(call: &Call) -> impl Iterator<Item = Vec<f32>> {
    rows::of(call).enumerate().map(|(at, row)| match mask(call, at) {
        Some(mask) => row.iter().zip(mask).map(|(x, mask)| x + mask).collect(),
        None => row.to_vec(),
    })
}

/// A row's exponentials, shifted so that the largest is 1.
fn weights(logits: &[f32]) -> Vec<f32> {
    let peak = reduce::max(logits);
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

fn quick() -> Vec<Layout> {
    let mut layouts = vec![
        rows::layout((Normal, 32, 64), MASKED),
        Layout::new(Normal).input("x", &[4, 64, 64]).filled("mask", &[64, 64], Fill::Mask),
        Layout::new(Ragged).input("x", &[17, 255]).filled("mask", &[17, 255], Fill::Mask),
        // These overflow unless the peak is subtracted first.
        Layout::new(Ragged).filled("x", &[17, 129], Fill::Normal { mean: 100.0, deviation: 4.0 }),
    ];
    layouts.extend(rows::SIZES.map(|size| rows::layout(size, MASKED)));
    layouts
}

fn nightly() -> Vec<Layout> {
    let mut layouts = rows::nightly(|suite, rows, cols| {
        // Any wider, and nearly every row would be a one among zeros.
        let wide = Fill::Wide(Lines { ceiling: 4_096.0, ..Lines::of(cols) });
        Layout::new(suite)
            .terms("x", &[rows, cols], Lines::unlimited(cols))
            .in_suite(Wide, "x", wide)
            .in_suite(Cancelling, "x", Fill::Offset(Lines::of(cols)))
    });
    let hiding = Fill::Hiding(Lines::of(259));
    layouts.push(Layout::new(Special).input("x", &[2, 29, 259]).filled("mask", &[29, 259], hiding));
    layouts
}
