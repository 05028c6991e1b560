//! exp and the activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use congruence_schema::Suite::{Ragged, Special};

use super::Definition;
use super::elementwise::{ABS, each, each_truth, layouts, one_rounding, unary_nightly};
use crate::draw::Fill;
use crate::layout::Layout;
use crate::places::spread;
use crate::rules::Rules;
use crate::{Attribute, Call, Kind, Truth, math, simd, wide};

const ONE: Truth = Truth { value: 1.0, allowance: 0.0 };

/// Below this a gate is zero in any f32 formula, and a huge x must not magnify its allowance.
const SATURATED: f64 = -200.0;

pub(super) const RELU: Definition = Definition { reference: |call| each(call, math::relu), ..ABS };

pub(super) const LEAKY_RELU: Definition = Definition {
    attributes: &[Attribute { name: "slope", kind: Kind::any_real(Some(0.01)) }],
    reference: |call| {
        let slope = call.real("slope");
        each(call, |x| if x > 0.0 { x } else { x * slope })
    },
    truth: |call, rules| {
        let slope = f64::from(call.real("slope"));
        let leak = |x: f64| rules.scaled(one_rounding(x * slope), x, slope);
        each_truth(call, |x| if x.value > 0.0 { x } else { leak(x.value) })
    },
    // With a slope over 1, max(x, x · slope) is another function.
    quick: || {
        let cases = layouts(&["x"]).into_iter().zip([0.01, 0.2, 0.01, 1.7, 0.01]);
        cases.map(|(case, slope)| case.attribute("slope", slope)).collect()
    },
    // Many products with 0.75 are ties.
    nightly: || {
        let slope = |case: &Layout| if case.suite == Special { 0.75 } else { 0.01 };
        unary_nightly().iter().map(|case| case.clone().attribute("slope", slope(case))).collect()
    },
    ..ABS
};

pub(super) const CLAMP: Definition = Definition {
    attributes: &[
        Attribute { name: "min", kind: Kind::any_real(Some(f32::MIN as f64)) },
        Attribute { name: "max", kind: Kind::any_real(Some(f32::MAX as f64)) },
    ],
    reference: |call| {
        // JSON has no infinity, so the end of the range stands for no limit.
        let (min, max) = (call.real("min"), call.real("max"));
        each(call, |x| {
            let raised = if x < min && min != f32::MIN { min } else { x };
            if raised > max && max != f32::MAX { max } else { raised }
        })
    },
    quick: || {
        let limits: [&[(&str, f64)]; 5] = [
            &[("min", -1.0), ("max", 1.0)],
            &[("min", -0.3), ("max", 1.7)],
            &[("min", -0.3)],
            &[("max", 0.3)],
            &[("min", 0.0), ("max", 6.0)],
        ];
        let limited = |(case, limits): (Layout, &[(&str, f64)])| {
            limits.iter().fold(case, |case, &(name, limit)| case.attribute(name, limit))
        };
        layouts(&["x"]).into_iter().zip(limits).map(limited).collect()
    },
    nightly: || {
        // A limit of zero shows which zero is kept, and no limit what becomes of the infinities.
        let limited = |case: Layout| match case.suite {
            Special => case.attribute("min", 0.0),
            _ => case.attribute("min", -2.7).attribute("max", 0.3),
        };
        unary_nightly().into_iter().map(limited).collect()
    },
    ..ABS
};

pub(super) const EXP: Definition =
    Definition { reference: |call| each(call, math::exp), truth: exp_truth, ..ABS };

pub(super) const TANH: Definition = Definition {
    reference: |call| each(call, math::tanh),
    truth: |call, rules| {
        with_absolute_error(call, each_truth(call, |x| rules.lone_tanh(x.value)), |_| {
            rules.saturating_error()
        })
    },
    ..ABS
};

pub(super) const SIGMOID: Definition = Definition {
    reference: |call| each(call, math::sigmoid),
    truth: |call, rules| {
        each_truth(
            call,
            #[inline(always)]
            |x| sigmoid(x, rules),
        )
    },
    ..ABS
};

pub(super) const SILU: Definition = Definition {
    reference: |call| each(call, math::silu),
    truth: |call, rules| {
        each_truth(
            call,
            #[inline(always)]
            |x| weighted(x, rules.stored(sigmoid(x, rules))),
        )
    },
    ..ABS
};

pub(super) const SOFTPLUS: Definition = Definition {
    reference: |call| each(call, math::softplus),
    truth: |call, rules| {
        let truths = each_truth(call, |x| {
            let direct = |x: f64| rules.log1p(rules.stored(rules.exp(Truth::exact(x))));
            let stable = Truth::exact(x.value.max(0.0)) + rules.stored(direct(-x.value.abs()));
            // Past 89 the direct form has overflowed. A kernel that returns x past 20 is off by
            // exp(−20), which is far less than a rounding.
            if x.value < 89.0 { stable.or_formula(direct(x.value)) } else { stable }
        });
        with_absolute_error(call, truths, |_| rules.saturating_error())
    },
    quick: || {
        // These cross the usual threshold, and reach where exp overflows.
        let far = Fill::Normal { mean: 40.0, deviation: 20.0 };
        [layouts(&["x"]), vec![Layout::new(Ragged).filled("x", &[8_191], far)]].concat()
    },
    ..ABS
};

pub(super) const MISH: Definition = Definition {
    reference: |call| each(call, math::mish),
    truth: |call, rules| {
        let truths = each_truth(call, |x| {
            // Past 40 the tanh is 1 in f64 too, and exp would go on to overflow.
            let softplus = rules.log1p(rules.stored(rules.exp(Truth::exact(x.value.min(40.0)))));
            weighted(x, rules.stored(rules.tanh(rules.stored(softplus))))
        });
        with_absolute_error(call, truths, |x| rules.saturating_error() * x.abs().min(-SATURATED))
    },
    ..ABS
};

pub(super) const GELU_ERF: Definition = Definition {
    reference: |call| each(call, math::gelu_erf),
    truth: |call, rules| {
        each_truth(call, |x| {
            // One rounding for the constant, one for the product.
            let z = Truth::exact(x.value * FRAC_1_SQRT_2).roundings(2.0);
            let z = rules.stored_factors(z, 2.0);
            // 1 + erf(z) cancels for negative z; erfc keeps every digit.
            gelu(x, halved(rules.erfc(-z)), rules.erf(z), rules)
        })
    },
    ..ABS
};

pub(super) const GELU_TANH: Definition = Definition {
    reference: |call| each(call, math::gelu_tanh),
    truth: |call, rules| {
        each_truth(call, |x| {
            let cubic = x.value + 0.044715 * (x.value * x.value * x.value);
            // Two constants, four products and a sum, none of which cancels.
            let u = Truth::exact(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * cubic).roundings(7.0);
            // Of the seven, the linear term meets three, and only the cubic one meets all.
            let u = rules.stored_factors(u, 7.0 - 4.0 / (1.0 + 0.044715 * x.value * x.value));
            gelu(x, sigmoid(u.through(|u| 2.0 * u), rules), rules.tanh(u), rules)
        })
    },
    ..ABS
};

fn exp_truth(call: &Call, rules: Rules) -> Vec<Truth> {
    let truth = |x: Truth, value: f64| Truth::within_ulps(value, rules.exp_ulps(x.value));
    if simd::all(call.floats("x"), |x| wide::saturated_exp(x.into()).is_some()) {
        return each_truth(call, |x| truth(x, wide::saturated_exp(x.value).unwrap_or(f64::NAN)));
    }
    each_truth(
        call,
        #[inline(always)]
        |x| truth(x, wide::exp(x.value)),
    )
}

#[inline(always)]
fn sigmoid(x: Truth, rules: Rules) -> Truth {
    // Either way the exponent is not positive, so nothing overflows.
    let e = rules.stored(rules.exp_by(wide::exp, if x.value < 0.0 { x } else { -x }));
    let quotient = rules.divide(if x.value < 0.0 { e } else { ONE }, rules.stored(ONE + e));
    // Inference runtimes take it as a rational function, or as (1 + tanh(x/2)) / 2.
    quotient.or_formula(Truth::exact(quotient.value).widened(rules.tanh_error() / 2.0))
}

/// Truth from the stable `weight`, and room for the textbook x · (1 + `odd`) / 2.
fn gelu(x: Truth, weight: Truth, odd: Truth, rules: Rules) -> Truth {
    let stable = weighted(x, rules.stored(weight));
    // The textbook form's allowance grows with |x|. Far out it must have cancelled to zero, or nearly.
    stable.or_formula(if x.value < -10.0 {
        let residue = if x.value < SATURATED { 0.0 } else { -x.value * rules.tanh_error() / 2.0 };
        Truth::exact(0.0).widened(stable.value.abs() + residue)
    } else {
        let odd = rules.stored(odd.widened(rules.saturating_error()));
        weighted(x, halved(rules.stored(ONE + odd)))
    })
}

/// Also admits a formula that has only an absolute error, such as tanh from exp or log(1 + exp(x)).
/// That is sound for results of ordinary size. Where a quarter of them are small, it loses their digits,
/// and its error is admitted only in proportion.
fn with_absolute_error(
    call: &Call,
    mut truths: Vec<Truth>,
    error: impl Fn(f64) -> f64,
) -> Vec<Truth> {
    const ORDINARY: f64 = 1.0 / 64.0;
    let x = call.floats("x");
    let telling = |at: &usize| x[*at] != 0.0 && x[*at].is_finite();
    let mut sizes =
        Vec::from_iter(spread(x.len(), 256).filter(telling).map(|at| truths[at].value.abs()));
    sizes.sort_by(f64::total_cmp);
    let share = sizes.get(sizes.len() / 4).map_or(0.0, |quartile| (quartile / ORDINARY).min(1.0));
    for (truth, &x) in truths.iter_mut().zip(x) {
        *truth = truth.or_formula(Truth::exact(truth.value).widened(share * error(x.into())));
    }
    truths
}

#[inline(always)]
fn weighted(x: Truth, weight: Truth) -> Truth {
    if x.value < SATURATED {
        return Truth::exact(x.value * weight.value).roundings(1.0);
    }
    // A kernel may fold x in at another step, which rounds once more.
    (x * weight).roundings(1.0)
}

fn halved(x: Truth) -> Truth {
    x.through(|x| 0.5 * x)
}
