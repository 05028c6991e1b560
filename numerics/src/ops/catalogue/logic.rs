//! Comparisons, logic, bits and casts, element by element.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged, Special};

use super::elementwise::{
    LIGHT, LIGHT_PAIR, broadcast, each_truth, light_nightly, light_quick, refilled,
};
use super::{Definition, Inputs, Rounds};
use crate::draw::{Fill, Template, with_each};
use crate::float::Rules;
use crate::tensor::{saturating_bits, value_of};
use crate::{Attribute, Call, Truth};

/// In each suite, so few values that many are equal.
const OFTEN_EQUAL: [Fill; 3] = [
    Fill::Each(|stream, _| (2.0 * stream.sample()).round() / 2.0),
    Fill::Each(|stream, _| stream.power_of_two(-14..=14)),
    Fill::Each(|stream, at| if at % 2 == 0 { 1.0 } else { stream.near_one() }),
];

const COMPARISON: Definition = Definition {
    domain: "logic",
    outputs: &["out[n...]: bool"],
    prepare: |inputs| as_floats(inputs).and_then(|()| broadcast(inputs)),
    quick: || refilled(refilled(light_quick(&["a", "b"]), "a", OFTEN_EQUAL), "b", OFTEN_EQUAL),
    nightly: || refilled(refilled(light_nightly(&["a", "b"]), "a", OFTEN_EQUAL), "b", OFTEN_EQUAL),
    ..LIGHT_PAIR
};

const TEST: Definition = Definition {
    domain: "logic",
    outputs: &["out[n...]: bool"],
    quick: || refilled(light_quick(&["x"]), "x", [SOME_NOT_FINITE; 3]),
    nightly: || refilled(light_nightly(&["x"]), "x", [SOME_NOT_FINITE; 3]),
    ..LIGHT
};

const SOME_NOT_FINITE: Fill = Fill::Each(|stream, _| {
    let sample = stream.sample();
    stream.pick(&[sample, sample, f64::NAN, f64::INFINITY, f64::NEG_INFINITY])
});

const LOGICAL: Definition = Definition {
    domain: "logic",
    inputs: &["a[n...]: bool", "b[n...]: bool"],
    outputs: &["out[n...]: bool"],
    quick: || of_bits(&["a", "b"], &[(Normal, 4_096), (Ragged, 4_099)]),
    nightly: || of_bits(&["a", "b"], &[(Ragged, 1_025), (Special, 1_027)]),
    ..LIGHT_PAIR
};

const LOGICAL_UNARY: Definition = Definition {
    inputs: &["x[n...]: bool"],
    quick: || of_bits(&["x"], &[(Normal, 4_096), (Ragged, 4_099)]),
    nightly: || of_bits(&["x"], &[(Ragged, 1_025), (Special, 1_027)]),
    ..LOGICAL
};

const BITWISE: Definition = Definition {
    inputs: &["a[n...]: int32", "b[n...]: int32"],
    outputs: &["out[n...]: int32"],
    ..LOGICAL
};

const CASTS: &[&str] = &[
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "int8",
    "uint8",
    "bool",
    "int32",
];

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "eq",
        meaning: "Whether a = b.",
        formula: "a == b",
        look_alikes: &[("takes NaN to equal anything", "not (a < b or a > b)")],
        ..COMPARISON
    },
    Definition {
        name: "ne",
        meaning: "Whether a ≠ b, as it is for any NaN.",
        formula: "a != b",
        look_alikes: &[("takes NaN to equal anything", "a < b or a > b")],
        ..COMPARISON
    },
    Definition {
        name: "lt",
        meaning: "Whether a < b.",
        formula: "a < b",
        look_alikes: &[("lets equal values through", "a <= b"), ("lets NaN through", "not a >= b")],
        ..COMPARISON
    },
    Definition {
        name: "le",
        meaning: "Whether a ≤ b.",
        formula: "a <= b",
        look_alikes: &[("leaves equal values out", "a < b"), ("lets NaN through", "not a > b")],
        ..COMPARISON
    },
    Definition {
        name: "gt",
        meaning: "Whether a > b.",
        formula: "a > b",
        look_alikes: &[("lets equal values through", "a >= b"), ("lets NaN through", "not a <= b")],
        ..COMPARISON
    },
    Definition {
        name: "ge",
        meaning: "Whether a ≥ b.",
        formula: "a >= b",
        look_alikes: &[("leaves equal values out", "a > b"), ("lets NaN through", "not a < b")],
        ..COMPARISON
    },
    Definition {
        name: "isnan",
        meaning: "Whether x is NaN.",
        formula: "isnan(x)",
        look_alikes: &[("counts the infinities too", "not isfinite(x)")],
        ..TEST
    },
    Definition {
        name: "isinf",
        meaning: "Whether x is +∞ or −∞.",
        formula: "isinf(x)",
        look_alikes: &[("misses −∞", "x == inf"), ("counts NaN too", "not isfinite(x)")],
        ..TEST
    },
    Definition {
        name: "logical_not",
        meaning: "Whether x is false.",
        formula: "x == 0",
        look_alikes: &[("passes x on", "x != 0")],
        ..LOGICAL_UNARY
    },
    Definition {
        name: "logical_and",
        meaning: "Whether a and b are both true.",
        formula: "a != 0 and b != 0",
        look_alikes: &[("takes either", "a != 0 or b != 0")],
        ..LOGICAL
    },
    Definition {
        name: "logical_or",
        meaning: "Whether a or b is true.",
        formula: "a != 0 or b != 0",
        look_alikes: &[("takes exactly one", "a != b")],
        ..LOGICAL
    },
    Definition {
        name: "logical_xor",
        meaning: "Whether exactly one of a and b is true.",
        formula: "(a != 0) != (b != 0)",
        look_alikes: &[("takes both too", "a != 0 or b != 0")],
        ..LOGICAL
    },
    Definition {
        name: "bitwise_not",
        meaning: "x with every bit flipped.",
        inputs: &["x[n...]: int32"],
        outputs: BITWISE.outputs,
        formula: "-1 - x",
        look_alikes: &[("takes the logical not", "x == 0")],
        ..LOGICAL_UNARY
    },
    Definition {
        name: "bitwise_and",
        meaning: "The bits that a and b share.",
        formula: "bitwise_and(a, b)",
        look_alikes: &[("takes the logical and", "a != 0 and b != 0")],
        ..BITWISE
    },
    Definition {
        name: "bitwise_or",
        meaning: "The bits that a or b has.",
        formula: "a + (b - bitwise_and(a, b))",
        look_alikes: &[("takes the exclusive or", "bitwise_xor(a, b)")],
        ..BITWISE
    },
    Definition {
        name: "bitwise_xor",
        meaning: "The bits that exactly one of a and b has.",
        formula: "shared = bitwise_and(a, b); (a - shared) + (b - shared)",
        look_alikes: &[("keeps the shared bits too", "bitwise_or(a, b)")],
        ..BITWISE
    },
    Definition {
        name: "where",
        meaning: "a where the condition is true, and otherwise b.",
        domain: "logic",
        inputs: &["condition[n...]: bool", "a[n...]", "b[n...]"],
        formula: "where(condition != 0, a, b)",
        look_alikes: &[
            ("swaps a and b", "!= => =="),
            (
                "nan_introduced: multiplies by the condition, so that the other side's NaN gets through",
                "condition * a + (1 - condition) * b",
            ),
        ],
        quick: || with_condition(light_quick(&["a", "b"])),
        nightly: || with_condition(light_nightly(&["a", "b"])),
        ..LIGHT_PAIR
    },
    Definition {
        name: "cast",
        meaning: "x in another dtype. A float rounds to nearest with ties to even, and an integer toward zero.",
        domain: "logic",
        outputs: &["out[n...]: dtype"],
        attributes: &[Attribute::choice("dtype", CASTS)],
        formula: "x",
        look_alikes: &[(
            "rounding_mode: rounds to the nearest whole number",
            "where(dtype > 4, round(x), x)",
        )],
        prepare: as_floats,
        rounds: Rounds::Never,
        truth: Some(cast_truth),
        quick: || {
            [
                casts(&light_quick(&["x"])[..1], &CASTS[1..2]),
                casts(&light_quick(&["x"])[1..], CASTS),
            ]
            .concat()
        },
        nightly: || {
            let (special, others): (Vec<_>, _) =
                light_nightly(&["x"]).into_iter().partition(|it| it.suite == Special);
            [casts(&special, &CASTS[1..]), with_each(others, "dtype", &CASTS[2..3])].concat()
        },
        ..LIGHT
    },
];

/// Integers are compared and converted as the floats that hold them.
fn as_floats(inputs: &mut Inputs) -> Result<(), String> {
    for (name, x) in inputs.iter_mut().filter(|(_, x)| !x.dtype().is_float()) {
        *x = x
            .exactly_as(Dtype::Float32)
            .ok_or(format!("{name} holds an integer that float32 does not have"))?;
    }
    Ok(())
}

fn of_bits(inputs: &[&'static str], sizes: &[(Suite, usize)]) -> Vec<Template> {
    let ends = Fill::Each(|stream, _| stream.pick(&[0, 0, 0, 0, 1, -1, i32::MIN, i32::MAX]).into());
    let case = |&(suite, n): &(Suite, usize)| {
        let fill = if suite == Special { ends } else { Fill::Bits };
        inputs.iter().fold(Template::new(suite), |case, name| case.filled(name, &[n], fill))
    };
    sizes.iter().map(case).collect()
}

fn with_condition(cases: Vec<Template>) -> Vec<Template> {
    let with = |case: Template| {
        let shape = case.inputs[0].1.clone();
        case.filled("condition", &shape, Fill::Bits)
    };
    cases.into_iter().map(with).collect()
}

fn casts(cases: &[Template], dtypes: &[&'static str]) -> Vec<Template> {
    let each = |case: &Template| with_each(vec![case.clone(); dtypes.len()], "dtype", dtypes);
    cases.iter().flat_map(each).collect()
}

/// C leaves open what an integer makes of a value that it cannot hold.
fn cast_truth(call: &Call, _: Rules) -> Vec<Truth> {
    let dtype = call.output_dtype();
    each_truth(call, |x| match value_of(dtype, saturating_bits(dtype, x.value)) {
        _ if dtype.is_float() => x,
        kept if dtype == Dtype::Bool || kept == x.value.trunc() => Truth::exact(kept),
        _ => Truth::UNDEFINED,
    })
}
