//! exp and the activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use congruence_schema::Suite::{Ragged, Special};

use super::Definition;
use super::elementwise::{ABS, each, each_truth, layouts, one_rounding, unary_nightly};
use crate::draw::Fill;
use crate::layout::Layout;
use crate::{Attribute, Call, Kind, Library, Truth, math, simd, wide};

const ONE: Truth = Truth { value: 1.0, allowance: 0.0 };

pub(super) const RELU: Definition = Definition { reference: |call| each(call, math::relu), ..ABS };

pub(super) const LEAKY_RELU: Definition = Definition {
    attributes: &[Attribute { name: "slope", kind: Kind::any_real(Some(0.01)) }],
    reference: |call| {
        let slope = call.real("slope");
        each(call, |x| if x > 0.0 { x } else { x * slope })
    },
    truth: |call, _| {
        let slope = f64::from(call.real("slope"));
        each_truth(call, |x| if x.value > 0.0 { x } else { one_rounding(x.value * slope) })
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
    truth: |call, library| each_truth(call, |x| library.lone_tanh(x.value)),
    ..ABS
};

pub(super) const SIGMOID: Definition = Definition {
    reference: |call| each(call, math::sigmoid),
    truth: |call, library| {
        each_truth(
            call,
            #[inline(always)]
            |x| sigmoid(x, library),
        )
    },
    ..ABS
};

pub(super) const SILU: Definition = Definition {
    reference: |call| each(call, math::silu),
    truth: |call, library| {
        each_truth(
            call,
            #[inline(always)]
            |x| weighted(x, sigmoid(x, library)),
        )
    },
    ..ABS
};

pub(super) const SOFTPLUS: Definition = Definition {
    reference: |call| each(call, math::softplus),
    truth: |call, library| {
        each_truth(call, |x| {
            let direct = |x: f64| library.log1p(library.exp(Truth::exact(x)));
            let stable = Truth::exact(x.value.max(0.0)) + direct(-x.value.abs());
            // Past 89 the direct form has overflowed. A kernel that returns x past 20 is off by
            // exp(−20), which is far less than a rounding.
            if x.value < 89.0 { stable.or_formula(direct(x.value)) } else { stable }
        })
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
    truth: |call, library| {
        each_truth(call, |x| {
            // Past 40 the tanh is 1 in f64 too, and exp would go on to overflow.
            let softplus = library.log1p(library.exp(Truth::exact(x.value.min(40.0))));
            weighted(x, library.tanh(softplus))
        })
    },
    ..ABS
};

pub(super) const GELU_ERF: Definition = Definition {
    reference: |call| each(call, math::gelu_erf),
    truth: |call, library| {
        each_truth(call, |x| {
            // One rounding for the constant, one for the product.
            let z = Truth::exact(x.value * FRAC_1_SQRT_2).roundings(2.0);
            // 1 + erf(z) cancels for negative z; erfc keeps every digit.
            gelu(x, halved(library.erfc(-z)), library.erf(z))
        })
    },
    ..ABS
};

pub(super) const GELU_TANH: Definition = Definition {
    reference: |call| each(call, math::gelu_tanh),
    truth: |call, library| {
        each_truth(call, |x| {
            let cubic = x.value + 0.044715 * (x.value * x.value * x.value);
            // Two constants, four products and a sum, none of which cancels.
            let u = Truth::exact(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * cubic).roundings(7.0);
            gelu(x, sigmoid(u.through(|u| 2.0 * u), library), library.tanh(u))
        })
    },
    ..ABS
};

fn exp_truth(call: &Call, library: Library) -> Vec<Truth> {
    let truth = |x: Truth, value: f64| Truth::within_ulps(value, library.exp_ulps(x.value));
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
fn sigmoid(x: Truth, library: Library) -> Truth {
    // Either way the exponent is not positive, so nothing overflows.
    let e = library.exp_by(wide::exp, if x.value < 0.0 { x } else { -x });
    library.divide(if x.value < 0.0 { e } else { ONE }, ONE + e)
}

/// Truth from the stable `weight`, and room for the textbook x · (1 + `odd`) / 2.
fn gelu(x: Truth, weight: Truth, odd: Truth) -> Truth {
    let stable = weighted(x, weight);
    // The textbook form's allowance grows with |x|. Far out it must simply have cancelled to zero.
    stable.or_formula(if x.value < -10.0 {
        Truth::exact(0.0).widened(stable.value.abs())
    } else {
        weighted(x, halved(ONE + odd))
    })
}

#[inline(always)]
fn weighted(x: Truth, weight: Truth) -> Truth {
    // Out here the weight is zero in any f32 formula, and a huge x must not magnify its allowance.
    if x.value < -200.0 {
        return Truth::exact(x.value * weight.value).roundings(1.0);
    }
    // A kernel may fold x in at another step, which rounds once more.
    (x * weight).roundings(1.0)
}

fn halved(x: Truth) -> Truth {
    x.through(|x| 0.5 * x)
}
