//! Hides the future: the part of each matrix above its main diagonal.

use congruence_schema::Suite::{Normal, Ragged};

use super::{Definition, Geometry, no_arithmetic, no_sum};
use crate::Input;
use crate::case::Layout;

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
    order_blind: no_sum,
    quick: || {
        vec![
            Layout::new(Normal).input("x", &[256, 256]),
            Layout::new(Ragged).input("x", &[3, 33, 47]),
            Layout::new(Ragged).input("x", &[257, 17]),
        ]
    },
};
