//! Softmax along the last axis, with an additive mask.

use congruence_schema::Suite::{Normal, Ragged};

use super::{Definition, Geometry, reduce, rows};
use crate::case::Layout;
use crate::draw::{Fill, MASKED};
use crate::sum::{any_order_agrees, in_order, total};
use crate::{Call, Input, Library, Tensor, Truth, math};

pub(super) const SOFTMAX: Definition = Definition {
    inputs: &[Input::required("x"), Input::optional("mask")],
    attributes: &[],
    geometry,
    reference: |call| {
        let normalised = weights(call).flat_map(|weights| {
            let sum = in_order(weights.iter().copied());
            weights.into_iter().map(move |weight| weight / sum)
        });
        normalised.collect()
    },
    truth: |call, library| rows::truth(call, |at, row| truth(row, mask(call, at), library)),
    order_blind: |call| weights(call).all(|weights| any_order_agrees(rows::widened(&weights))),
    quick,
};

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

/// Each row's exponentials, shifted so that the largest is 1.
fn weights(call: &Call) -> impl Iterator<Item = Vec<f32>> {
    rows::of(call).enumerate().map(|(at, row)| {
        let logits = match mask(call, at) {
            Some(mask) => row.iter().zip(mask).map(|(x, mask)| x + mask).collect(),
            None => row.to_vec(),
        };
        let peak = reduce::max(&logits);
        logits.into_iter().map(|logit| math::exp(logit - peak)).collect()
    })
}

fn truth(row: &[f32], mask: Option<&[f32]>, library: Library) -> Vec<Truth> {
    let logit = |at: usize| match mask.map(|mask| mask[at]) {
        None | Some(0.0) => Truth::exact(row[at]),
        Some(mask) => Truth::exact(row[at]) + Truth::exact(mask),
    };
    let logits = (0..row.len()).map(logit);
    // Any shift cancels in the quotient, so the peak's own rounding costs nothing.
    let peak =
        Truth::exact(logits.clone().map(|logit| logit.value).fold(f64::NEG_INFINITY, f64::max));
    let weights: Vec<Truth> = logits.map(|logit| library.exp(logit - peak)).collect();
    let sum = total(&weights);
    weights.into_iter().map(|weight| library.divide(weight, sum)).collect()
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
