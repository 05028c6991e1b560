//! Reductions along the last axis.

use congruence_schema::Dtype;
use congruence_schema::Suite::{Normal, Ragged, Sparse};

use super::{Definition, Geometry, no_arithmetic, no_sum, rows};
use crate::draw::{Fill, Lines, MASKED};
use crate::layout::{Layout, over_two_axes, populous};
use crate::noise::{Noise, PartialSums, rounding_variance};
use crate::row::Row;
use crate::rules::Rules;
use crate::sum::{WideSum, any_order_agrees, compensated, in_order};
use crate::{Input, Truth, math};

pub(super) const SUM: Definition = Definition {
    inputs: &[Input::required("x")],
    attributes: &[],
    geometry: |call| {
        let Geometry { output, sizes, .. } = rows::geometry(call)?;
        Ok(Geometry::new(&output[..output.len() - 1], &sizes))
    },
    reference: |call| rows::of(call).map(|row| in_order(row.iter().copied())).collect(),
    truth: |call, _| rows::each(call, |_, row| vec![WideSum::of(rows::widened(row)).as_sum()]),
    noise: Some(|call, _| {
        rows::each(call, |_, row| vec![PartialSums::of(rows::widened(row)).noise(false)])
    }),
    order_blind: |call| rows::of(call).all(|row| any_order_agrees(rows::widened(row))),
    row: |call| Row::last(call, &["x"], 1),
    quick: || layouts(0.0),
    nightly: || nightly_sums(Lines::unlimited),
};

pub(super) const COMPENSATED_SUM: Definition = Definition {
    reference: |call| rows::of(call).map(compensated).collect(),
    truth: |call, _| {
        rows::each(call, |_, row| {
            vec![WideSum::of(rows::widened(row)).as_compensated(row.len() as u32)]
        })
    },
    noise: None,
    quick: || {
        // Around zero the partial sums stay small, and a plain sum is as good. So the terms are
        // mostly of one sign, or lie among others so small that a plain sum drops them.
        let offset = |suite, shape: [usize; 2], mean| {
            Layout::new(suite).filled("x", &shape, Fill::Normal { mean, deviation: 1.0 })
        };
        vec![
            offset(Normal, [1_024, 2_048], 1.0),
            offset(Ragged, [1_001, 257], -100.0).only(Dtype::Float32),
            rows::layout((Sparse, 1_000, 2_049), 2e-8),
        ]
    },
    nightly: || {
        let positive = Fill::Normal { mean: 1.0, deviation: 1.0 };
        let offset =
            |case: Layout| case.in_suite(Normal, "x", positive).in_suite(Ragged, "x", positive);
        nightly_sums(Lines::unlimited).into_iter().map(offset).collect()
    },
    ..SUM
};

pub(super) const MEAN: Definition = Definition {
    reference: |call| rows::of(call).map(mean).collect(),
    truth: |call, rules| rows::each(call, |_, row| vec![true_mean(row, rules)]),
    noise: Some(|call, rules| rows::each(call, |_, row| vec![mean_noise(row, rules)])),
    // A sum that overflows f32 has a mean that does not.
    nightly: || nightly_sums(Lines::of),
    ..SUM
};

pub(super) const MAX: Definition = Definition {
    reference: |call| rows::of(call).map(max).collect(),
    truth: no_arithmetic,
    noise: None,
    order_blind: no_sum,
    quick: || layouts(MASKED),
    nightly: || nightly(Lines::unlimited),
    ..SUM
};

pub(super) fn mean(row: &[f32]) -> f32 {
    in_order(row.iter().copied()) / row.len() as f32
}

pub(super) fn max(row: &[f32]) -> f32 {
    row.iter().copied().fold(f32::NEG_INFINITY, math::larger)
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

fn layouts(absent: f32) -> Vec<Layout> {
    let many_rows =
        [(Normal, 1_024, 1_024), (Ragged, 1_001, 257), (Ragged, 1_003, 3), (Sparse, 1_000, 2_049)];
    let one_row = Layout::new(Normal).input("x", &[1_024]).only(Dtype::Float32);
    [one_row].into_iter().chain(many_rows.map(|size| rows::layout(size, absent))).collect()
}

fn nightly(lines: fn(usize) -> Lines) -> Vec<Layout> {
    over_two_axes((1_025, 131), |suite, rows, cols| {
        Layout::new(suite).terms("x", &[populous(rows), cols], lines(cols))
    })
}

fn nightly_sums(lines: fn(usize) -> Lines) -> Vec<Layout> {
    // Around zero, a few sums this long could all be smaller than their allowance.
    let leaning = Fill::Normal { mean: 0.125, deviation: 1.0 };
    let model = |(rows, cols)| Layout::new(Normal).filled("x", &[rows, cols], leaning);
    nightly(lines).into_iter().chain(rows::MODEL_SIZES.map(model)).collect()
}
