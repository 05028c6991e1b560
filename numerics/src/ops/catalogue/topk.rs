//! The largest elements of each row.

use std::collections::HashSet;

use congruence_schema::Suite::{self, Normal, Ragged};

use super::Definition;
use crate::draw::{Lines, Template, over_two_axes, populous};
use crate::tensor::same_value;
use crate::{Attribute, Call, Kind, Tensor};

pub(super) const OPS: &[Definition] = &[Definition {
    name: "topk",
    meaning: "The k largest values along the last axis, largest first, and their indices. NaN is the largest of all.",
    domain: "reduction",
    inputs: &["x[rows..., cols]"],
    outputs: &["values[rows..., k]", "indices[rows..., k]: int32"],
    attributes: &[Attribute { name: "k", kind: Kind::Whole { least: 1, default: None } }],
    requires: &[("k <= cols", "k must be at most the {cols} elements of a row, not {k}")],
    // Each turn takes the largest of what comes after the last in order. Equal values go by index.
    formula: "var last = 0.0
        var taken = 0
        for k {
            is_lower = x < last or (isnan(last) and not isnan(x))
            is_level = x == last or (isnan(last) and isnan(x))
            is_left = @k == 0 or is_lower or (is_level and @cols > taken)
            top = max(where(is_left, x, -inf))
            indices = first(is_left and (x == top or (isnan(top) and isnan(x))))
            values = x[@rows, indices]
            last = values
            taken = indices
        }",
    right_answers: Some(right_indices),
    quick: || {
        vec![
            case(Normal, 256, 256, 8),
            case(Ragged, 1_001, 33, 1),
            case(Ragged, 67, 17, 17),
            case(Ragged, 129, 2_049, 9),
        ]
    },
    nightly: || {
        over_two_axes((259, 131), |suite, rows, cols| {
            case(suite, populous(rows) / 3 + 1, cols, cols.min(5))
        })
    },
    ..Definition::DEFAULT
}];

fn case(suite: Suite, rows: usize, cols: usize, k: usize) -> Template {
    Template::new(suite).terms("x", &[rows, cols], Lines::unlimited(cols)).attribute("k", k as u32)
}

/// Any index of an equal value is right, once.
fn right_indices(call: &Call, indices: &Tensor) -> Vec<bool> {
    let ([cols, k], x, reference) =
        (call.numbers(["cols", "k"]), call.floats("x"), call.reference());
    let agreeing = indices.values().enumerate().filter(|&(at, index)| index == reference.value(at));
    let mut taken: HashSet<usize> =
        agreeing.map(|(at, index)| at / k * cols + index as usize).collect();
    let is_right = |(at, index): (usize, f64)| {
        let [own, right] = [index, reference.value(at)]
            .map(|index| (at / k * cols).saturating_add(index as usize));
        (0.0..cols as f64).contains(&index)
            && (own == right || (same_value(x[own].into(), x[right].into()) && taken.insert(own)))
    };
    indices.values().enumerate().map(is_right).collect()
}
