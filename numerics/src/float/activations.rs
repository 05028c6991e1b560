//! The truth and the bound of each activation function, on an exact argument.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::{Rules, wide};
use crate::Truth;

const ONE: Truth = Truth { value: 1.0, allowance: 0.0 };

/// Below this a gate is zero in any f32 formula, and a huge x must not magnify its allowance.
const SATURATED: f64 = -200.0;

#[inline(always)]
pub(crate) fn silu(x: Truth, rules: Rules) -> Truth {
    weighted(x, rules.stored(sigmoid(x, rules)))
}

pub(crate) fn softplus(x: Truth, rules: Rules) -> Truth {
    let direct = |x: f64| rules.log1p(rules.stored(rules.exp(Truth::exact(x))));
    let stable = Truth::exact(x.value.max(0.0)) + rules.stored(direct(-x.value.abs()));
    // Past 89 the direct form has overflowed. A kernel that returns x past 20 is off by
    // exp(−20), which is far less than a rounding.
    if x.value < 89.0 { stable.or_formula(direct(x.value)) } else { stable }
}

pub(crate) fn mish(x: Truth, rules: Rules) -> Truth {
    // Past 40 the tanh is 1 in f64 too, and exp would go on to overflow.
    let softplus = rules.log1p(rules.stored(rules.exp(Truth::exact(x.value.min(40.0)))));
    weighted(x, rules.stored(rules.tanh(rules.stored(softplus))))
}

/// The error of a mish whose tanh has only an absolute one.
pub(crate) fn mish_floor(x: f64, rules: Rules) -> f64 {
    rules.saturating_error() * x.abs().min(-SATURATED)
}

pub(crate) fn gelu_erf(x: Truth, rules: Rules) -> Truth {
    // One rounding for the constant, one for the product.
    let z = Truth::exact(x.value * FRAC_1_SQRT_2).roundings(2.0);
    let z = rules.stored_factors(z, 2.0);
    // 1 + erf(z) cancels for negative z; erfc keeps every digit.
    gelu(x, halved(rules.erfc(-z)), rules.erf(z), rules)
}

pub(crate) fn gelu_tanh(x: Truth, rules: Rules) -> Truth {
    let cubic = x.value + 0.044715 * (x.value * x.value * x.value);
    // Two constants, four products and a sum, none of which cancels.
    let u = Truth::exact(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * cubic).roundings(7.0);
    // Of the seven, the linear term meets three, and only the cubic one meets all.
    let u = rules.stored_factors(u, 7.0 - 4.0 / (1.0 + 0.044715 * x.value * x.value));
    gelu(x, sigmoid(u.through(|u| 2.0 * u), rules), rules.tanh(u), rules)
}

#[inline(always)]
pub(crate) fn sigmoid(x: Truth, rules: Rules) -> Truth {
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
