//! Hides the future: the part of each matrix above its main diagonal.

use congruence_schema::Suite::{Normal, Ragged};

use super::{Definition, Geometry, no_arithmetic, no_sum};
use crate::Input;
use crate::draw::Lines;
use crate::layout::{Layout, over_two_axes};
use crate::row::Row;

pub(super) const CAUSAL_MASK: Definition = Definition {
    inputs: &[Input::required("x")],
    attributes: &[],
    geometry: |call| match *call.shape("x") {
        ref shape @ [.., rows, cols] => Ok(Geometry::new(shape, &[("rows", rows), ("cols", cols)])),
        ref shape => Err(format!("x must be [..., rows, cols], not {shape:?}")),
    },
    reference: |call| {
        let [rows, cols] = call.numbers(["rows", "cols"]);
        let masked = |(at, &x)| if at % cols > at / cols % rows { f32::NEG_INFINITY } else { x };
        call.floats("x").iter().enumerate().map(masked).collect()
    },
    truth: no_arithmetic,
    noise: None,
    order_blind: no_sum,
    row: |call| Row::last(call, &["x"], 2),
    quick: || {
        vec![
            Layout::new(Normal).input("x", &[256, 256]),
            Layout::new(Ragged).input("x", &[3, 33, 47]),
            Layout::new(Ragged).input("x", &[257, 17]),
        ]
    },
    // A kernel that adds −∞, in place of storing it, turns a hidden +∞ into NaN.
    nightly: || {
        over_two_axes((57, 43), |suite, rows, cols| {
            Layout::new(suite).terms("x", &[2, rows, cols], Lines::unlimited(cols))
        })
    },
};
