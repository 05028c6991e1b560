//! Max pooling with a square window.

use congruence_schema::Dtype;
use congruence_schema::Suite::{Normal, Ragged};

use super::window::{self, PADDING, Window};
use super::{Definition, Geometry, no_arithmetic, no_sum};
use crate::draw::Lines;
use crate::layout::{Layout, over_two_axes};
use crate::row::Row;
use crate::tensor::coordinates;
use crate::{Attribute, Call, Input, Kind, math};

pub(super) const MAX_POOL2D: Definition = Definition {
    inputs: &[Input::required("x")],
    attributes: &[
        Attribute { name: "kernel", kind: Kind::Whole { least: 1, default: 2 } },
        Attribute { name: "stride", kind: Kind::WholeLike("kernel") },
        PADDING,
    ],
    geometry,
    reference,
    truth: no_arithmetic,
    noise: None,
    order_blind: no_sum,
    row: |call| Row::last(call, &["x"], 3),
    quick: || {
        let ragged = Layout::new(Ragged).input("x", &[3, 5, 17, 33]);
        vec![
            Layout::new(Normal).input("x", &[1, 3, 16, 16]).only(Dtype::Float32),
            Layout::new(Normal).input("x", &[4, 16, 64, 64]),
            ragged.clone().attribute("kernel", 3),
            ragged.clone().attribute("stride", 1),
            ragged.attribute("kernel", 3).attribute("stride", 2).attribute("padding", 1),
        ]
    },
    nightly: || {
        over_two_axes((5, 7), |suite, height, width| {
            let channels = if suite == Ragged { 3 } else { 115 };
            let x = Layout::new(suite).terms(
                "x",
                &[2, channels, height, width],
                Lines::unlimited(height * width),
            );
            x.attribute("kernel", 3).attribute("stride", 2).attribute("padding", 1)
        })
    },
};

fn geometry(call: &Call) -> Result<Geometry, String> {
    let x @ [batch, channels, ..] = window::image_shape(call)?;
    let [kernel, padding] = call.numbers(["kernel", "padding"]);
    if padding > kernel / 2 {
        return Err(format!("padding must be at most half the kernel of {kernel}, not {padding}"));
    }
    let [down, across] = Window::new(call, [kernel; 2]).places()?;
    Ok(window::image_geometry(x, [batch, channels, down, across]))
}

fn reference(call: &Call) -> Vec<f32> {
    let (x, window) = (call.floats("x"), Window::new(call, call.numbers(["kernel"; 2])));
    let [batch, channels, down, across] = window::output_shape(call);
    let pooled = (0..batch * channels * down * across).map(|at| {
        let [plane, row, col] = coordinates(at, [batch * channels, down, across]);
        window.over(x, plane, [row, col]).flatten().fold(f32::NEG_INFINITY, math::larger)
    });
    pooled.collect()
}
