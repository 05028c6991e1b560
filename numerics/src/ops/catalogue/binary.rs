//! More functions of two operands, which broadcast.

use congruence_schema::Suite::Ragged;

use super::elementwise::{
    LIGHT_PAIR, POSITIVES, light_nightly, light_quick, one_rounding, pairs, refilled,
};
use super::math::within_library_ulps;
use super::{Definition, Rounds};
use crate::Truth;
use crate::draw::{Fill, Template};

const PAIR: Definition = Definition { rounds: Rounds::Never, ..LIGHT_PAIR };

/// Such quotients have whole parts that f32 can hold.
const DIVISION: Definition = Definition {
    nightly: || {
        let wide = Fill::Each(|stream, _| stream.power_of_two(-4..=8) * stream.sample());
        let multiples = Fill::Each(|stream, _| stream.below(64) as f64 * stream.near_one());
        let cases = refilled(light_nightly(&["a", "b"]), "a", [Fill::STANDARD, wide, multiples]);
        refilled(cases, "b", [Fill::STANDARD, wide, POSITIVES[2]])
    },
    ..PAIR
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "sub",
        meaning: "a − b, element by element.",
        formula: "a - b",
        look_alikes: &[("subtracts a from b", "b - a"), ("adds b", "a + b")],
        truth: Some(|call, _| pairs(call, |a, b| one_rounding(f64::from(a) - f64::from(b)))),
        nightly: || {
            let fills = [Fill::STANDARD, POSITIVES[1], POSITIVES[2]];
            refilled(refilled(light_nightly(&["a", "b"]), "a", fills), "b", fills)
        },
        ..PAIR
    },
    Definition {
        name: "pow",
        meaning: "a to the power b, with the special cases of C's pow.",
        formula: "a ** b",
        look_alikes: &[
            ("takes exp(b · log a), which has no value for a negative a", "exp(b * log(a))"),
            ("drops the sign of a", "abs(a) ** b"),
        ],
        // IEEE 754 gives 1 for pow(1, NaN) and pow(NaN, 0) only if the NaN is quiet, and glibc follows it.
        truth: Some(|call, rules| {
            let signals = |x: f32| x.is_nan() && x.to_bits() & 1 << 22 == 0;
            let truths = call.carried(rules).into_iter().zip(pairs(call, |a, b| signals(a) || signals(b)));
            truths.map(|(it, signals)| if signals && it.value == 1.0 { Truth::UNDEFINED } else { it }).collect()
        }),
        quick: || {
            let wholes = Fill::Each(|stream, _| (2.0 * stream.sample()).round());
            let signed = Template::new(Ragged).input("a", &[1_027]).filled("b", &[1_027], wholes);
            [refilled(light_quick(&["a", "b"]), "a", [Fill::LogNormal { deviation: 1.0 }; 3]), vec![signed]].concat()
        },
        nightly: || {
            let exponents = [Fill::STANDARD, Fill::Uniform(-0.9, 0.9), Fill::Normal { mean: 0.0, deviation: 8.0 }];
            refilled(refilled(light_nightly(&["a", "b"]), "a", POSITIVES), "b", exponents)
        },
        ..PAIR
    },
    Definition {
        name: "fmod",
        meaning: "What is left of a after whole multiples of b, with the sign of a.",
        formula: "fmod(a, b)",
        look_alikes: &[("gives the result the sign of b", "remainder(a, b)")],
        ..DIVISION
    },
    Definition {
        name: "remainder",
        meaning: "What is left of a after whole multiples of b, with the sign of b.",
        formula: "rest = fmod(a, b)
            where(rest != 0 and (rest < 0) != (b < 0), rest + b, rest)",
        look_alikes: &[("gives the result the sign of a", "fmod(a, b)")],
        ..DIVISION
    },
    Definition {
        name: "floor_divide",
        meaning: "a / b, rounded down.",
        formula: "is_just_below_zero = isinf(b) and isfinite(a) and a != 0 and (a < 0) != (b < 0)
            where(isinf(a) and b != 0, nan, where(is_just_below_zero, -1.0, floor(a / b)))",
        look_alikes: &[("rounds toward zero", "trunc(a / b)")],
        rounds: Rounds::InOutputDtype,
        ..DIVISION
    },
    Definition {
        name: "trunc_divide",
        meaning: "a / b, rounded toward zero.",
        formula: "trunc(a / b)",
        look_alikes: &[("rounds down", "floor(a / b)")],
        // PyTorch rounds the quotient to 16 bits first.
        rounds: Rounds::InOutputDtype,
        ..DIVISION
    },
    Definition {
        name: "atan2",
        meaning: "The angle of the point (b, a), from −π to π.",
        formula: "is_diagonal = abs(a) == abs(b)
            is_steep = abs(a) > abs(b)
            ratio = where(is_diagonal, where(a == 0, 0.0, 1.0), where(is_steep, abs(b), abs(a)) / where(is_steep, abs(a), abs(b)))
            acute = where(is_steep, pi / 2 - atan(ratio), atan(ratio))
            copysign(where(copysign(1.0, b) < 0, pi - acute, acute), a)",
        look_alikes: &[("swaps a and b", "atan2(b, a)"), ("ignores the quadrant", "atan(a / b)")],
        truth: Some(|call, rules| {
            within_library_ulps(call, rules, pairs(call, |a, b| Truth::exact(libm::atan2(a.into(), b.into()))))
        }),
        ..PAIR
    },
    Definition {
        name: "maximum",
        meaning: "The greater of a and b; NaN if either is.",
        formula: "max(a, b)",
        look_alikes: &[
            ("nan_dropped: passes over NaN, as fmax does", "where(isnan(a), b, where(isnan(b), a, max(a, b)))"),
            ("takes the lesser", "min(a, b)"),
        ],
        ..PAIR
    },
    Definition {
        name: "minimum",
        meaning: "The lesser of a and b; NaN if either is.",
        formula: "min(a, b)",
        look_alikes: &[
            ("nan_dropped: passes over NaN, as fmin does", "where(isnan(a), b, where(isnan(b), a, min(a, b)))"),
            ("takes the greater", "max(a, b)"),
        ],
        ..PAIR
    },
    Definition {
        name: "copysign",
        meaning: "The magnitude of a, with the sign bit of b.",
        formula: "copysign(a, b)",
        look_alikes: &[("takes −0 for positive", "where(b < 0, -abs(a), abs(a))")],
        // A conversion to a wider float may lose the sign of a NaN.
        truth: Some(|call, _| {
            pairs(call, |a, b| if b.is_nan() { Truth::UNDEFINED } else { Truth::exact(a.copysign(b)) })
        }),
        ..PAIR
    },
];
