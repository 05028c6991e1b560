//! Nearest-neighbour enlargement.

use congruence_schema::Dtype;
use congruence_schema::Suite::{Normal, Ragged};

use super::{Definition, no_arithmetic, no_sum, window};
use crate::draw::Lines;
use crate::layout::{Layout, over_two_axes};
use crate::row::Row;
use crate::tensor::coordinates;
use crate::{Attribute, Input, Kind};

pub(super) const UPSAMPLE: Definition = Definition {
    inputs: &[Input::required("x")],
    attributes: &[Attribute { name: "factor", kind: Kind::Whole { least: 1, default: 2 } }],
    geometry: |call| {
        let x @ [batch, channels, height, width] = window::image_shape(call)?;
        let [factor] = call.numbers(["factor"]);
        Ok(window::image_geometry(x, [batch, channels, height * factor, width * factor]))
    },
    reference: |call| {
        let [factor, height, width] = call.numbers(["factor", "height", "width"]);
        let (x, output) = (call.floats("x"), window::output_shape(call));
        let enlarged = (0..output.iter().product()).map(|at| {
            let [image, channel, row, col] = coordinates(at, output);
            x[((image * output[1] + channel) * height + row / factor) * width + col / factor]
        });
        enlarged.collect()
    },
    truth: no_arithmetic,
    noise: None,
    order_blind: no_sum,
    row: |call| Row::last(call, &["x"], 3),
    quick: || {
        vec![
            Layout::new(Normal).input("x", &[1, 8, 4, 4]).only(Dtype::Float32),
            Layout::new(Normal).input("x", &[2, 16, 32, 32]),
            Layout::new(Ragged).input("x", &[3, 5, 7, 17]).attribute("factor", 3),
        ]
    },
    nightly: || {
        over_two_axes((57, 19), |suite, height, width| {
            Layout::new(suite).terms("x", &[2, 1, height, width], Lines::unlimited(width))
        })
    },
};
