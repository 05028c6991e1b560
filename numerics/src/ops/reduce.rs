//! Reductions along the last axis.

use congruence_schema::Suite::{Normal, Ragged, Sparse};

use super::{Definition, Geometry, no_arithmetic, no_sum, rows};
use crate::case::Layout;
use crate::draw::{Fill, MASKED};
use crate::sum::{WideSum, any_order_agrees, compensated, in_order};
use crate::{Input, Library, Truth, math};

pub(super) const SUM: Definition = Definition {
    inputs: &[Input::required("x")],
    attributes: &[],
    geometry: |call| {
        let Geometry { output, sizes, .. } = rows::geometry(call)?;
        Ok(Geometry::new(&output[..output.len() - 1], &sizes))
    },
    reference: |call| rows::of(call).map(|row| in_order(row.iter().copied())).collect(),
    truth: |call, _| rows::truth(call, |_, row| vec![WideSum::of(rows::widened(row)).as_sum()]),
    order_blind: |call| rows::of(call).all(|row| any_order_agrees(rows::widened(row))),
    quick: || layouts(0.0),
};

pub(super) const COMPENSATED_SUM: Definition = Definition {
    reference: |call| rows::of(call).map(compensated).collect(),
    truth: |call, _| {
        rows::truth(call, |_, row| {
            vec![WideSum::of(rows::widened(row)).as_compensated(row.len() as u32)]
        })
    },
    quick: || {
        // Around zero the partial sums stay small, and a plain sum is as good. So the terms are
        // mostly of one sign, or lie among others so small that a plain sum drops them.
        let offset = |suite, shape: [usize; 2], mean| {
            Layout::new(suite).filled("x", &shape, Fill::Normal { mean, deviation: 1.0 })
        };
        vec![
            offset(Normal, [1_024, 2_048], 1.0),
            offset(Ragged, [1_001, 257], -100.0),
            rows::layout((Sparse, 1_000, 2_049), 2e-8),
        ]
    },
    ..SUM
};

pub(super) const MEAN: Definition = Definition {
    reference: |call| rows::of(call).map(mean).collect(),
    truth: |call, library| rows::truth(call, |_, row| vec![true_mean(row, library)]),
    ..SUM
};

pub(super) const MAX: Definition = Definition {
    reference: |call| rows::of(call).map(max).collect(),
    truth: no_arithmetic,
    order_blind: no_sum,
    quick: || layouts(MASKED),
    ..SUM
};

pub(super) fn mean(row: &[f32]) -> f32 {
    in_order(row.iter().copied()) / row.len() as f32
}

pub(super) fn max(row: &[f32]) -> f32 {
    row.iter().copied().fold(f32::NEG_INFINITY, math::larger)
}

fn true_mean(row: &[f32], library: Library) -> Truth {
    let count = row.len() as f64;
    let divided_last =
        library.divide(WideSum::of(rows::widened(row)).as_sum(), Truth::exact(count));
    // A kernel may scale each term by a rounded 1/n instead.
    let divided_first = WideSum::of(rows::widened(row).map(|x| x / count)).as_dot().roundings(1.0);
    divided_last.or_formula(divided_first)
}

fn layouts(absent: f32) -> Vec<Layout> {
    let many_rows =
        [(Normal, 1_024, 1_024), (Ragged, 1_001, 257), (Ragged, 1_003, 3), (Sparse, 1_000, 2_049)];
    let one_row = Layout::new(Normal).input("x", &[1_024]);
    [one_row].into_iter().chain(many_rows.map(|size| rows::layout(size, absent))).collect()
}
