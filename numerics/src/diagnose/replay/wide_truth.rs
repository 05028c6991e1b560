//! Truth for an f64 output, where f64 itself is not wide enough to compute it in.

use crate::Op;
use rayon::prelude::*;

use super::machine::Machine;
use super::models::{self, Staged};
use super::recipe::{Choice, Recipe};
use crate::float::sum::WideSum;
use crate::{Call, Format, Truth};

/// The correctly rounded value of each element, and its allowance in f64 arithmetic. Only ops with
/// no math function have one: a single IEEE operation is its own truth, and a sum is kept exact.
pub(crate) fn f64_truth(call: &Call, single_attributes: bool) -> Option<Vec<Truth>> {
    let model = models::specialised(call)?;
    let traits = model.traits();
    if traits.functions || (traits.sums && !traits.only_sums()) || traits.unit > 1 {
        return None;
    }
    let m = Machine::new(
        call,
        Format::F64,
        traits.order,
        &Recipe::default().with(single_attributes.then_some(&Choice::SingleAttributes)),
    );
    let truth = |staged: &mut Staged, unit: usize| {
        staged.unit = unit;
        model.stage(&m, unit, staged);
        if !traits.sums {
            let mut out = Vec::new();
            model.finish(&m, staged, 0..1, &mut out);
            return Truth::exact(out[0]);
        }
        let bias = staged.extra.map(|bias| (bias, 1.0));
        let factors =
            staged.a.iter().enumerate().map(|(at, &a)| (a, *staged.b.get(at).unwrap_or(&1.0)));
        let sum = any_order(factors.chain(bias), call.op() == Op::CompensatedSum);
        match call.op() {
            Op::FusedMatmulBiasRelu if sum.value < 0.0 => {
                Truth { value: 0.0, allowance: (sum.value + sum.allowance).max(0.0) }
            }
            // The allowance already counts three roundings more than a sum has.
            Op::ReduceMean => Truth {
                value: sum.value / traits.terms as f64,
                allowance: sum.allowance / traits.terms as f64,
            },
            _ => sum,
        }
    };
    let count = call.output_shape().iter().product();
    Some((0..count).into_par_iter().map_init(Staged::default, truth).collect())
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
