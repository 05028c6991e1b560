//! The functions of a math library, and the roundings to a whole number.

use super::elementwise::{LIGHT, POSITIVES, each_truth, light_nightly, light_quick, refilled};
use super::{Definition, Rounds};
use crate::draw::Fill;
use crate::float::Rules;
use crate::{Call, Library, Truth};

/// The most that OpenCL's table of ULP values allows any of these functions. CUDA documents 4 or less.
const LIBRARY_ULPS: f64 = 6.0;

const MATH: Definition = Definition { domain: "math", rounds: Rounds::Never, ..LIGHT };

/// An op whose cases have these fills.
macro_rules! on {
    ($fills:expr) => {
        Definition {
            quick: || refilled(light_quick(&["x"]), "x", $fills),
            nightly: || refilled(light_nightly(&["x"]), "x", $fills),
            ..MATH
        }
    };
}

/// Between −1 and 1: anywhere, near zero, and near the ends.
const UNIT: [Fill; 3] = [
    Fill::Uniform(-1.0, 1.0),
    Fill::Each(|stream, _| stream.power_of_two(-24..=0) * (2.0 * stream.uniform() - 1.0)),
    Fill::Each(|stream, _| {
        let size = 1.0 - stream.nearness() * stream.uniform();
        stream.signed(size)
    }),
];

/// Wide values stop short of overflow, and of angles that have no digit after their point.
const MODERATE: [Fill; 3] = [
    Fill::Normal { mean: 0.0, deviation: 2.0 },
    Fill::Each(|stream, _| stream.power_of_two(-24..=4) * stream.sample()),
    Fill::Uniform(-0.01, 0.01),
];

const FROM_ONE: [Fill; 3] = [
    Fill::Uniform(1.0, 9.0),
    Fill::Each(|stream, _| 1.0 + stream.magnitude()),
    Fill::Each(|stream, _| 1.0 + stream.nearness() * stream.uniform()),
];

/// Many are whole, or halfway between two whole numbers.
const QUARTERS: Fill = Fill::Each(|stream, at| match at % 2 {
    0 => (16.0 * stream.sample()).round() / 4.0,
    _ => 4.0 * stream.sample(),
});

const ROUNDING: Definition =
    Definition { quick: || refilled(light_quick(&["x"]), "x", [QUARTERS; 3]), ..MATH };

pub(super) const OPS: &[Definition] = &[
    Definition { name: "sin", meaning: "The sine of x.", formula: "sin(x)", ..on!(MODERATE) },
    Definition { name: "cos", meaning: "The cosine of x.", formula: "cos(x)", ..on!(MODERATE) },
    Definition {
        name: "tan",
        meaning: "The tangent of x.",
        formula: "sin(x) / cos(x)",
        ..on!(MODERATE)
    },
    Definition {
        name: "asin",
        meaning: "The arcsine of x.",
        formula: "atan(x / sqrt((1 - x) * (1 + x)))",
        truth: Some(|call, rules| of_a_library(call, rules, libm::asin)),
        ..on!(UNIT)
    },
    Definition {
        name: "acos",
        meaning: "The arccosine of x.",
        formula: "2 * atan(sqrt((1 - x) / (1 + x)))",
        truth: Some(|call, rules| of_a_library(call, rules, libm::acos)),
        ..on!(UNIT)
    },
    Definition { name: "atan", meaning: "The arctangent of x.", formula: "atan(x)", ..MATH },
    Definition {
        name: "sinh",
        meaning: "The hyperbolic sine of x.",
        formula:
            "grown = expm1(abs(x))
            # exp(x) overflows before its half does.
            root = exp(0.5 * abs(x))
            copysign(where(abs(x) > 20, 0.5 * root * root, 0.5 * (grown + grown / (grown + 1))), x)",
        truth: Some(|call, rules| of_a_library(call, rules, libm::sinh)),
        ..on!(MODERATE)
    },
    Definition {
        name: "cosh",
        meaning: "The hyperbolic cosine of x.",
        formula: "root = exp(0.5 * abs(x))
            where(abs(x) > 20, 0.5 * root * root, 0.5 * (exp(abs(x)) + 1 / exp(abs(x))))",
        truth: Some(|call, rules| of_a_library(call, rules, libm::cosh)),
        ..on!(MODERATE)
    },
    Definition {
        name: "asinh",
        meaning: "The inverse hyperbolic sine of x.",
        formula: "near = log1p(abs(x) + x * x / (1 + sqrt(1 + x * x)))
            copysign(where(abs(x) > 4096, log(abs(x)) + log(2), near), x)",
        truth: Some(|call, rules| of_a_library(call, rules, libm::asinh)),
        ..MATH
    },
    Definition {
        name: "acosh",
        meaning: "The inverse hyperbolic cosine of x.",
        formula: "near = log1p(x - 1 + sqrt((x - 1) * (x + 1)))
            where(x < 1, nan, where(x > 4096, log(x) + log(2), near))",
        truth: Some(|call, rules| {
            of_a_library(call, rules, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) })
        }),
        ..on!(FROM_ONE)
    },
    Definition {
        name: "atanh",
        meaning: "The inverse hyperbolic tangent of x.",
        formula: "copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)",
        truth: Some(|call, rules| of_a_library(call, rules, libm::atanh)),
        ..on!(UNIT)
    },
    Definition {
        name: "erf",
        meaning: "The error function of x.",
        formula: "erf(x)",
        ..on!(MODERATE)
    },
    Definition {
        name: "erfc",
        meaning: "1 − erf(x), with all its digits.",
        formula: "erfc(x)",
        ..on!(MODERATE)
    },
    Definition {
        name: "expm1",
        meaning: "exp(x) − 1, with all its digits.",
        formula: "expm1(x)",
        look_alikes: &[("cancellation: subtracts 1 from a rounded exp(x)", "exp(x) - 1")],
        truth: Some(|call, rules| of_a_library(call, rules, libm::expm1)),
        ..on!(MODERATE)
    },
    Definition {
        name: "exp2",
        meaning: "2 to the power x.",
        formula: "twos = round(clip(x, -200.0, 200.0))
            ldexp(exp((x - twos) * log(2)), whole(twos))",
        truth: Some(|call, rules| of_a_library(call, rules, libm::exp2)),
        ..on!(MODERATE)
    },
    Definition {
        name: "log1p",
        meaning: "log(1 + x), with all its digits.",
        formula: "log1p(x)",
        look_alikes: &[("cancellation: takes the logarithm of a rounded 1 + x", "log(1 + x)")],
        truth: Some(|call, rules| of_a_library(call, rules, libm::log1p)),
        ..on!([Fill::Uniform(-1.0, 4.0), POSITIVES[1], UNIT[1]])
    },
    Definition {
        name: "log2",
        meaning: "The logarithm of x to base 2.",
        formula: "log2(x)",
        ..on!(POSITIVES)
    },
    Definition {
        name: "log10",
        meaning: "The logarithm of x to base 10.",
        formula: "log(x) / log(10)",
        ..on!(POSITIVES)
    },
    Definition {
        name: "rsqrt",
        meaning: "1 / √x.",
        formula: "rsqrt(x)",
        truth: Some(|call, rules| of_a_library(call, rules, |x| x.sqrt().recip())),
        rounds: Rounds::InOutputDtype,
        ..on!(POSITIVES)
    },
    Definition {
        name: "reciprocal",
        meaning: "1 / x.",
        formula: "1 / x",
        truth: Some(|call, rules| each_truth(call, |x| rules.lone_divide(1.0, x.value))),
        ..MATH
    },
    Definition { name: "square", meaning: "x · x.", formula: "x * x", ..MATH },
    Definition {
        name: "sign",
        meaning: "1 where x > 0, −1 where x < 0, and otherwise 0.",
        formula: "sign(x)",
        look_alikes: &[("gives zero a sign", "copysign(1.0, x)")],
        ..ROUNDING
    },
    Definition { name: "floor", meaning: "x, rounded down.", formula: "floor(x)", ..ROUNDING },
    Definition { name: "ceil", meaning: "x, rounded up.", formula: "ceil(x)", ..ROUNDING },
    Definition {
        name: "trunc",
        meaning: "x, rounded toward zero.",
        formula: "trunc(x)",
        ..ROUNDING
    },
    Definition {
        name: "round",
        meaning: "The nearest whole number, and of two as near the even one.",
        formula: "round(x)",
        look_alikes: &[
            (
                "rounding_mode: rounds halves away from zero, as C's round does",
                "where(abs(x - trunc(x)) == 0.5, trunc(x) + sign(x), round(x))",
            ),
            ("rounding_mode: rounds halves up", "floor(x + 0.5)"),
        ],
        ..ROUNDING
    },
];

fn of_a_library(call: &Call, rules: Rules, function: fn(f64) -> f64) -> Vec<Truth> {
    within_library_ulps(call, rules, each_truth(call, |x| Truth::exact(function(x.value))))
}

/// Gives true values the allowance of a math library. WGSL promises only what the formula's steps give.
pub(super) fn within_library_ulps(call: &Call, rules: Rules, values: Vec<Truth>) -> Vec<Truth> {
    let truths = values.into_iter().map(|it| Truth::within_ulps(it.value, LIBRARY_ULPS));
    if rules.library != Library::Wgsl && rules.steps.is_none() {
        return truths.collect();
    }
    let either = |(truth, carried): (Truth, Truth)| {
        if carried.is_undefined() { carried } else { truth.or_formula(carried) }
    };
    truths.zip(call.carried(rules)).map(either).collect()
}
