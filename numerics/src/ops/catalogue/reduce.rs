//! Reductions along the last axis.

use congruence_schema::Dtype;
use congruence_schema::Suite::{Normal, Ragged, Sparse};
use rayon::prelude::*;

use super::{Definition, Rounds, rows};
use crate::draw::{Fill, Lines, MASKED, Template, over_two_axes, populous};
use crate::float::{Noise, PartialSums, Rules, WideSum, any_order_agrees, rounding_variance};
use crate::{Call, Truth};

const REDUCTION: Definition = Definition {
    domain: "reduction",
    inputs: &["x[rows..., cols]"],
    outputs: &["out[rows...]"],
    rounds: Rounds::Never,
    order_blind: |call| rows::of(call).all(|row| any_order_agrees(rows::widened(row))),
    quick: || templates(0.0),
    nightly: || nightly_sums(Lines::unlimited),
    ..Definition::DEFAULT
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "reduce_sum",
        meaning: "The sum along the last axis.",
        formula: "sum(x)",
        truth: Some(|call, _| each(call, |row| WideSum::of(rows::widened(row)).as_sum())),
        noise: Some(|call, _| each(call, |row| PartialSums::of(rows::widened(row)).noise(false))),
        ..REDUCTION
    },
    Definition {
        name: "reduce_mean",
        meaning: "The mean along the last axis.",
        formula: "mean(x)",
        rounds: Rounds::InOutputDtype,
        truth: Some(|call, rules| each(call, |row| true_mean(row, rules))),
        noise: Some(|call, rules| each(call, |row| mean_noise(row, rules))),
        // A sum that overflows f32 has a mean that does not.
        nightly: || nightly_sums(Lines::of),
        ..REDUCTION
    },
    Definition {
        name: "reduce_max",
        meaning: "The maximum along the last axis; NaN if the row holds one.",
        formula: "max(x)",
        order_blind: |_| false,
        quick: || templates(MASKED),
        nightly: || nightly(Lines::unlimited),
        ..REDUCTION
    },
    Definition {
        name: "compensated_sum",
        meaning: "The sum along the last axis, with its rounding errors added back.",
        // Neumaier's sum: what each addition rounds away is summed too, and added last.
        formula: "var total = 0.0
            var lost = 0.0
            for cols {
                next = total + x
                swaps = abs(total) < abs(x)
                lost = lost + (where(swaps, x, total) - next + where(swaps, total, x))
                total = next
            }
            # An infinite sum has made a NaN of what was lost.
            where(isfinite(total), total + lost, total)",
        truth: Some(|call, _| {
            each(call, |row| WideSum::of(rows::widened(row)).as_compensated(row.len() as u32))
        }),
        quick: || {
            // Around zero the partial sums stay small, and a plain sum is as good. So the terms are
            // mostly of one sign, or lie among others so small that a plain sum drops them.
            let offset = |suite, shape: [usize; 2], mean| {
                Template::new(suite).filled("x", &shape, Fill::Normal { mean, deviation: 1.0 })
            };
            vec![
                offset(Normal, [1_024, 2_048], 1.0),
                offset(Ragged, [1_001, 257], -100.0).only(Dtype::Float32),
                rows::template((Sparse, 1_000, 2_049), 2e-8),
            ]
        },
        nightly: || {
            let positive = Fill::Normal { mean: 1.0, deviation: 1.0 };
            let offset = |case: Template| {
                case.in_suite(Normal, "x", positive).in_suite(Ragged, "x", positive)
            };
            nightly_sums(Lines::unlimited).into_iter().map(offset).collect()
        },
        ..REDUCTION
    },
];

/// One result for each row.
fn each<T: Send>(call: &Call, result: impl Fn(&[f32]) -> T + Sync + Send) -> Vec<T> {
    call.floats("x").par_chunks(call.numbers(["cols"])[0]).map(result).collect()
}

fn true_mean(row: &[f32], rules: Rules) -> Truth {
    let count = row.len() as f64;
    let divided_last = rules.divide(WideSum::of(rows::widened(row)).as_sum(), Truth::exact(count));
    // A kernel may scale each term by a rounded 1/n instead.
    let divided_first = WideSum::of(rows::widened(row).map(|x| x / count)).as_dot().roundings(1.0);
    // The sum may be stored before it is divided.
    rules.stored_factors(divided_last, 1.0).or_formula(divided_first)
}

fn mean_noise(row: &[f32], rules: Rules) -> Noise {
    let count = row.len() as f64;
    let sums = PartialSums::of(rows::widened(row).map(|x| x / count));
    sums.noise(false).plus(rounding_variance(rules.steps, sums.sum * count) / (count * count))
}

fn templates(absent: f32) -> Vec<Template> {
    let many_rows =
        [(Normal, 1_024, 1_024), (Ragged, 1_001, 257), (Ragged, 1_003, 3), (Sparse, 1_000, 2_049)];
    let one_row = Template::new(Normal).input("x", &[1_024]).only(Dtype::Float32);
    [one_row].into_iter().chain(many_rows.map(|size| rows::template(size, absent))).collect()
}

fn nightly(lines: fn(usize) -> Lines) -> Vec<Template> {
    over_two_axes((1_025, 131), |suite, rows, cols| {
        Template::new(suite).terms("x", &[populous(rows), cols], lines(cols))
    })
}

fn nightly_sums(lines: fn(usize) -> Lines) -> Vec<Template> {
    // Around zero, a few sums this long could all be smaller than their allowance.
    let leaning = Fill::Normal { mean: 0.125, deviation: 1.0 };
    let model = |(rows, cols)| Template::new(Normal).filled("x", &[rows, cols], leaning);
    nightly(lines).into_iter().chain(rows::MODEL_SIZES.map(model)).collect()
}
