//! Truth for an f64 output, where f64 itself is not wide enough to compute it in.

use rayon::prelude::*;

use super::{Choice, Machine, Recipe, Staged, models};
use crate::float::WideSum;
use crate::{Call, Format, Op, Truth};

/// The correctly rounded value of each element, and its allowance in f64 arithmetic. Only ops with
/// no math function have one: a single IEEE operation is its own truth, and a sum is kept exact.
pub(crate) fn f64_truth(call: &Call, single_attributes: bool) -> Option<Vec<Truth>> {
    if let Some(moved) = call.along_last() {
        return f64_truth(&moved, single_attributes).map(|truths| call.moved_back(&truths));
    }
    let (model, traits) = models::specialised(call)?;
    if traits.functions || (traits.sums && !traits.only_sums()) || traits.unit > 1 {
        return None;
    }
    let recipe = Recipe::default().with(single_attributes.then_some(&Choice::SingleAttributes));
    let m = Machine::new(call, &traits, Format::F64, &recipe);
    let truth = |staged: &mut Staged, unit: usize| {
        staged.unit = unit;
        model.stage(&m, unit, staged);
        if !traits.sums {
            let mut out = Vec::new();
            model.finish(&m, staged, 0..1, &mut out);
            return Truth::exact(out[0]);
        }
        let (bias, count) = (staged.extra.map(|bias| (bias, 1.0)), traits.terms as f64);
        let sum = any_order(staged.factors().chain(bias), call.op() == Op::CompensatedSum);
        match call.op() {
            Op::FusedMatmulBiasRelu if sum.value < 0.0 => {
                Truth { value: 0.0, allowance: (sum.value + sum.allowance).max(0.0) }
            }
            // The allowance already counts three roundings more than a sum has.
            Op::ReduceMean => Truth { value: sum.value / count, allowance: sum.allowance / count },
            _ => sum,
        }
    };
    Some((0..call.output_len()).into_par_iter().map_init(Staged::default, truth).collect())
}

/// The bound of f32 dot products with f64's roundoff, and three roundings more: truth's own, and
/// two for a mean's division.
fn any_order(factors: impl Iterator<Item = (f64, f64)> + Clone, compensated: bool) -> Truth {
    // The rounded product and what it lost are the exact one.
    let halves = |(a, b): (f64, f64)| {
        [a * b, if (a * b).is_finite() { a.mul_add(b, -(a * b)) } else { 0.0 }]
    };
    let value = WideSum::of(factors.clone().flat_map(halves)).value();
    let magnitude: f64 = factors.clone().map(|(a, b)| (a * b).abs()).sum();
    let count = factors.filter(|&(a, b)| a != 0.0 && b != 0.0).count() as f64;
    let growth = |roundings: f64| libm::expm1(roundings * f64::EPSILON / 2.0);
    let relative =
        if compensated { growth(4.0) + growth(count + 2.0).powi(2) } else { growth(count + 3.0) };
    Truth::exact(value).widened(relative * magnitude + count * f64::from_bits(1))
}
