//! Hides the future: the part of each matrix above its main diagonal.

use congruence_schema::Suite::{Normal, Ragged};

use super::Definition;
use crate::draw::{Lines, Template, over_two_axes};

pub(super) const OPS: &[Definition] = &[Definition {
    name: "causal_mask",
    meaning: "x, with −∞ wherever the column exceeds the row.",
    domain: "attention",
    inputs: &["x[matrices..., rows, cols]"],
    outputs: &["out[matrices..., rows, cols]"],
    formula: "where(@cols > @rows, -inf, x)",
    look_alikes: &[("masks the diagonal too", "@cols > @rows => @cols >= @rows")],
    quick: || {
        vec![
            Template::new(Normal).input("x", &[256, 256]),
            Template::new(Ragged).input("x", &[3, 33, 47]),
            Template::new(Ragged).input("x", &[257, 17]),
        ]
    },
    // A kernel that adds −∞, in place of storing it, turns a hidden +∞ into NaN.
    nightly: || {
        over_two_axes((57, 43), |suite, rows, cols| {
            Template::new(suite).terms("x", &[2, rows, cols], Lines::unlimited(cols))
        })
    },
    ..Definition::DEFAULT
}];
