//! Sign changes, single IEEE operations and log, element by element.

use congruence_schema::Suite::{Cancelling, Normal, Ragged, Special, Wide};
use rayon::prelude::*;

use super::{Definition, Geometry, no_arithmetic, no_sum};
use crate::draw::{Fill, Stream, special};
use crate::layout::{EDGES, Layout, edge_pairs};
use crate::row::Row;
use crate::{Attribute, Call, Input, Kind, Truth, math, simd};

pub(super) const ABS: Definition = Definition {
    inputs: &[Input::required("x")],
    attributes: &[],
    geometry: |call| Ok(like(call, "x")),
    reference: |call| each(call, f32::abs),
    truth: no_arithmetic,
    noise: None,
    order_blind: no_sum,
    row: Row::tail,
    quick: || layouts(&["x"]),
    nightly: unary_nightly,
};

pub(super) const NEG: Definition = Definition { reference: |call| each(call, |x| -x), ..ABS };

pub(super) const SCALE: Definition = Definition {
    attributes: &[Attribute { name: "factor", kind: Kind::any_real(None) }],
    reference: |call| {
        let factor = call.real("factor");
        each(call, |x| x * factor)
    },
    truth: |call, rules| {
        let factor = f64::from(call.real("factor"));
        each_truth(call, |x| rules.scaled(one_rounding(x.value * factor), x.value, factor))
    },
    // A power of two would never round.
    quick: || {
        let cases = layouts(&["x"]).into_iter().zip([0.3, -1.7].into_iter().cycle());
        cases.map(|(case, factor)| case.attribute("factor", factor)).collect()
    },
    // Half of all products with 1.5 are ties.
    nightly: || {
        let factor = |case: &Layout| if case.suite == Special { 1.5 } else { -0.3 };
        unary_nightly().iter().map(|case| case.clone().attribute("factor", factor(case))).collect()
    },
    ..ABS
};

pub(super) const ADD: Definition = Definition {
    inputs: &[Input::required("a"), Input::required("b")],
    geometry: |call| call.expect_shape("b", call.shape("a")).map(|()| like(call, "a")),
    reference: |call| pairs(call, |a, b| a + b),
    truth: |call, _| pairs(call, |a, b| one_rounding(f64::from(a) + f64::from(b))),
    quick: || layouts(&["a", "b"]),
    nightly: || {
        let cancelling = [
            Fill::Each(|stream, at| shared(at) * stream.near_one()),
            Fill::Each(|stream, at| -shared(at) * stream.near_one()),
        ];
        let operand = |name, second: bool| Operand {
            name,
            special: Fill::Pairs { second },
            cancelling: cancelling[usize::from(second)],
            ..X
        };
        nightly(&[operand("a", false), operand("b", true)])
    },
    ..ABS
};

pub(super) const MUL: Definition = Definition {
    reference: |call| pairs(call, |a, b| a * b),
    truth: |call, _| pairs(call, |a, b| one_rounding(f64::from(a) * f64::from(b))),
    ..ADD
};

pub(super) const DIV: Definition = Definition {
    reference: |call| pairs(call, |a, b| a / b),
    truth: |call, rules| pairs(call, |a, b| rules.lone_divide(a.into(), b.into())),
    ..ADD
};

pub(super) const SQRT: Definition = Definition {
    reference: |call| each(call, f32::sqrt),
    truth: |call, rules| each_truth(call, |x| rules.lone_sqrt(x.value)),
    quick: || filled_layouts(&["x"], |deviation| Fill::LogNormal { deviation }),
    nightly: || {
        nightly(&[Operand {
            ragged: Fill::LogNormal { deviation: 1.0 },
            wide: Fill::Each(|stream, _| stream.magnitude()),
            cancelling: Fill::Each(|stream, _| stream.near_one()),
            ..X
        }])
    },
    ..ABS
};

pub(super) const LOG: Definition = Definition {
    reference: |call| each(call, math::log),
    truth: |call, rules| each_truth(call, |x| rules.lone_log(x.value)),
    ..SQRT
};

pub(super) fn each(call: &Call, function: impl Fn(f32) -> f32) -> Vec<f32> {
    simd::map(call.floats("x"), function)
}

pub(super) fn each_truth(call: &Call, function: impl Fn(Truth) -> Truth + Sync) -> Vec<Truth> {
    const GRAIN: usize = 1 << 13;
    let part = |x| {
        simd::map(
            x,
            #[inline(always)]
            |x| function(Truth::exact(x)),
        )
    };
    match call.floats("x") {
        x if x.len() <= GRAIN => part(x),
        x => x.par_chunks(GRAIN).flat_map_iter(part).collect(),
    }
}

fn pairs<T>(call: &Call, function: impl Fn(f32, f32) -> T) -> Vec<T> {
    call.floats("a").iter().zip(call.floats("b")).map(|(&a, &b)| function(a, b)).collect()
}

pub(super) fn one_rounding(value: f64) -> Truth {
    Truth::within_ulps(value, 0.5)
}

fn like(call: &Call, input: &str) -> Geometry {
    Geometry::new(call.shape(input), &[("n", call.floats(input).len())])
}

pub(super) fn layouts(inputs: &[&'static str]) -> Vec<Layout> {
    filled_layouts(inputs, |deviation| Fill::Normal { mean: 0.0, deviation })
}

fn filled_layouts(inputs: &[&'static str], fill: fn(f32) -> Fill) -> Vec<Layout> {
    let case = |(suite, n, deviation)| {
        let fill = fill(deviation);
        inputs.iter().fold(Layout::new(suite), |case, name| case.filled(name, &[n], fill))
    };
    // Standard samples never reach the clamps and cut-offs that kernels put at 6 or 10.
    let spread = (Ragged, 4_099, 4.0);
    [
        (Normal, 10_000, 1.0),
        (Normal, 262_144, 1.0),
        (Ragged, 2_047, 1.0),
        (Ragged, 65_537, 1.0),
        spread,
    ]
    .map(case)
    .into()
}

/// How each suite fills one input at night.
struct Operand {
    name: &'static str,
    ragged: Fill,
    wide: Fill,
    special: Fill,
    cancelling: Fill,
}

const X: Operand = Operand {
    name: "x",
    ragged: Fill::STANDARD,
    wide: Fill::Each(|stream, _| {
        let magnitude = stream.magnitude();
        stream.signed(magnitude)
    }),
    special: Fill::Patterns,
    cancelling: Fill::Each(ill_conditioned),
};

pub(super) fn unary_nightly() -> Vec<Layout> {
    nightly(&[X])
}

fn nightly(operands: &[Operand]) -> Vec<Layout> {
    let case = |suite, shape: &[usize], fill: fn(&Operand) -> Fill| {
        operands.iter().fold(Layout::new(suite), |case, x| case.filled(x.name, shape, fill(x)))
    };
    // Only the count matters to most kernels, so half of the pairs say all that there is to say.
    let pairs = edge_pairs().take(EDGES.len() / 2).map(|(rows, cols)| vec![rows, cols]);
    let ragged = pairs.chain([vec![2_049]]).map(|shape| case(Ragged, &shape, |x| x.ragged));
    let others = [
        case(Wide, &[262_147], |x| x.wide),
        case(Special, &[special::PATTERNS + 515], |x| x.special),
        case(Cancelling, &[16_387], |x| x.cancelling),
    ];
    ragged.chain(others).collect()
}

/// Where textbook formulas cancel: exp(x) − 1 near zero, and 1 + erf(x), 1 + tanh(x) and
/// log(1 + exp(x)) far below it.
fn ill_conditioned(stream: &mut Stream, _: usize) -> f64 {
    if stream.one_in(2) {
        stream.nearness() * stream.sample()
    } else {
        -2.0 - 18.0 * stream.uniform()
    }
}

/// What two operands have in common at one place, though each is drawn from its own stream.
fn shared(at: usize) -> f64 {
    libm::scalbn(libm::sin(at as f64), (at % 17) as i32 - 8)
}
