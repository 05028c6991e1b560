//! Sign changes, single IEEE operations and log, element by element.

use congruence_schema::Suite::{Cancelling, Normal, Ragged, Special, Wide};
use rayon::prelude::*;

use super::{Definition, Inputs, Rounds};
use crate::draw::{EDGES, Fill, Stream, Template, edge_pairs, special, with_each};
use crate::float::simd;
use crate::tensor::broadcast_shape;
use crate::{Attribute, Call, Kind, Tensor, Truth};

/// What an op of one input has, unless it says otherwise.
pub(super) const UNARY: Definition = Definition {
    domain: "elementwise",
    inputs: &["x[n...]"],
    outputs: &["out[n...]"],
    quick: || quick(&["x"]),
    nightly: || nightly(&["x"]),
    ..Definition::DEFAULT
};

/// The same for two operands, which broadcast.
const BROADCAST: Definition = Definition {
    inputs: &["a[n...]", "b[n...]"],
    prepare: broadcast,
    quick: || quick(&["a", "b"]),
    nightly: || nightly(&["a", "b"]),
    ..UNARY
};

/// The same two, with fewer and shorter cases. Their kernels differ from the others only in their formulas.
pub(super) const LIGHT: Definition =
    Definition { quick: || light_quick(&["x"]), nightly: || light_nightly(&["x"]), ..UNARY };
pub(super) const LIGHT_PAIR: Definition = Definition {
    quick: || light_quick(&["a", "b"]),
    nightly: || light_nightly(&["a", "b"]),
    ..BROADCAST
};

/// The same for a function of positive numbers.
const POSITIVE: Definition = Definition {
    rounds: Rounds::Never,
    quick: || filled_quick(&["x"], |deviation| Fill::LogNormal { deviation }),
    nightly: || {
        filled_nightly(&[Operand {
            ragged: Fill::LogNormal { deviation: 1.0 },
            wide: Fill::Each(|stream, _| stream.magnitude()),
            cancelling: Fill::Each(|stream, _| stream.near_one()),
            ..X
        }])
    },
    ..UNARY
};

pub(super) const OPS: &[Definition] = &[
    Definition { name: "abs", meaning: "The magnitude of x.", formula: "abs(x)", ..UNARY },
    Definition { name: "neg", meaning: "x with its sign flipped.", formula: "-x", ..UNARY },
    Definition {
        name: "scale",
        meaning: "x · factor.",
        attributes: &[Attribute { name: "factor", kind: Kind::any_real(None) }],
        formula: "x * factor",
        truth: Some(|call, rules| {
            let factor = f64::from(call.real("factor"));
            each_truth(call, |x| rules.scaled(one_rounding(x.value * factor), x.value, factor))
        }),
        // A power of two would never round.
        quick: || with_each(quick(&["x"]), "factor", &[0.3, -1.7]),
        // Half of all products with 1.5 are ties.
        nightly: || nightly_with("factor", -0.3, 1.5),
        ..UNARY
    },
    Definition {
        name: "add",
        meaning: "a + b, element by element.",
        formula: "a + b",
        rounds: Rounds::Never,
        truth: Some(|call, _| pairs(call, |a, b| one_rounding(f64::from(a) + f64::from(b)))),
        ..BROADCAST
    },
    Definition {
        name: "mul",
        meaning: "a · b, element by element.",
        formula: "a * b",
        rounds: Rounds::Never,
        truth: Some(|call, _| pairs(call, |a, b| one_rounding(f64::from(a) * f64::from(b)))),
        ..BROADCAST
    },
    Definition {
        name: "div",
        meaning: "a / b, element by element.",
        formula: "a / b",
        truth: Some(|call, rules| pairs(call, |a, b| rules.lone_divide(a.into(), b.into()))),
        ..BROADCAST
    },
    Definition {
        name: "sqrt",
        meaning: "The square root of x.",
        formula: "sqrt(x)",
        truth: Some(|call, rules| each_truth(call, |x| rules.lone_sqrt(x.value))),
        ..POSITIVE
    },
    Definition {
        name: "log",
        meaning: "The natural logarithm of x.",
        formula: "log(x)",
        truth: Some(|call, rules| each_truth(call, |x| rules.lone_log(x.value))),
        ..POSITIVE
    },
];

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

/// Repeats each operand along the axes that it lacks, by NumPy's rules.
pub(super) fn broadcast(operands: &mut Inputs) -> Result<(), String> {
    let shapes = Vec::from_iter(operands.values().map(Tensor::shape));
    let whole =
        broadcast_shape(&shapes).ok_or(format!("the shapes {shapes:?} do not broadcast"))?;
    for operand in operands.values_mut().filter(|operand| operand.shape() != whole) {
        *operand = operand.broadcast_to(&whole).map_err(|error| error.to_string())?;
    }
    Ok(())
}

pub(super) fn pairs<T>(call: &Call, function: impl Fn(f32, f32) -> T) -> Vec<T> {
    call.floats("a").iter().zip(call.floats("b")).map(|(&a, &b)| function(a, b)).collect()
}

pub(super) fn one_rounding(value: f64) -> Truth {
    Truth::within_ulps(value, 0.5)
}

pub(crate) fn quick(inputs: &[&'static str]) -> Vec<Template> {
    filled_quick(inputs, |deviation| Fill::Normal { mean: 0.0, deviation })
}

fn filled_quick(inputs: &[&'static str], fill: fn(f32) -> Fill) -> Vec<Template> {
    let case = |(suite, n, deviation)| {
        let fill = fill(deviation);
        inputs.iter().fold(Template::new(suite), |case, name| case.filled(name, &[n], fill))
    };
    // Standard samples never reach the clamps and cut-offs that kernels put at 6 or 10.
    let spread = (Ragged, 4_099, 4.0);
    let normal = [(Normal, 10_000, 1.0), (Normal, 262_144, 1.0)];
    let ragged = [(Ragged, 2_047, 1.0), (Ragged, 65_537, 1.0), spread];
    normal.into_iter().chain(ragged).map(case).collect()
}

pub(super) fn light_quick(inputs: &[&'static str]) -> Vec<Template> {
    let case = |(suite, n, deviation)| {
        let fill = Fill::Normal { mean: 0.0, deviation };
        inputs.iter().fold(Template::new(suite), |case, name| case.filled(name, &[n], fill))
    };
    [(Normal, 4_096, 1.0), (Ragged, 4_099, 4.0)].map(case).into()
}

pub(super) fn light_nightly(inputs: &[&'static str]) -> Vec<Template> {
    let mut cases = nightly(inputs);
    cases.retain(|case| case.suite != Ragged || case.inputs[0].1.iter().product::<usize>() < 2_050);
    for case in cases.iter_mut().filter(|case| case.suite != Ragged) {
        let has_patterns = case.suite == Special && inputs.len() == 1;
        case.inputs.iter_mut().filter(|_| !has_patterns).for_each(|input| input.1 = vec![8_195]);
    }
    cases
}

/// Fills one input of some cases otherwise: in the suites of ordinary values, in `wide` and in `cancelling`.
pub(super) fn refilled(
    cases: Vec<Template>,
    input: &str,
    [usual, wide, cancelling]: [Fill; 3],
) -> Vec<Template> {
    let fills = [(Normal, usual), (Ragged, usual), (Wide, wide), (Cancelling, cancelling)];
    let refill = |case| {
        fills.iter().fold(case, |case: Template, &(suite, fill)| case.in_suite(suite, input, fill))
    };
    cases.into_iter().map(refill).collect()
}

/// Those three fills, for an input that must be positive.
pub(super) const POSITIVES: [Fill; 3] = [
    Fill::LogNormal { deviation: 2.0 },
    Fill::Each(|stream, _| stream.magnitude()),
    Fill::Each(|stream, _| stream.near_one()),
];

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

/// The same with an attribute, which has a value of its own in the special suite.
pub(super) fn nightly_with(name: &str, usual: f64, special: f64) -> Vec<Template> {
    let with = |case: Template| {
        let value = if case.suite == Special { special } else { usual };
        case.attribute(name, value)
    };
    nightly(&["x"]).into_iter().map(with).collect()
}

/// The first two inputs meet in every pair of special values, and nearly cancel.
pub(crate) fn nightly(inputs: &[&'static str]) -> Vec<Template> {
    let cancelling = [
        Fill::Each(|stream, at| shared(at) * stream.near_one()),
        Fill::Each(|stream, at| -shared(at) * stream.near_one()),
    ];
    let operand = |(at, &name): (usize, _)| match at {
        _ if inputs.len() == 1 => Operand { name, ..X },
        0 | 1 => {
            let special = Fill::Pairs { second: at == 1 };
            Operand { name, special, cancelling: cancelling[at], ..X }
        }
        _ => Operand { name, special: Fill::Sprinkled, ..X },
    };
    filled_nightly(&Vec::from_iter(inputs.iter().enumerate().map(operand)))
}

fn filled_nightly(operands: &[Operand]) -> Vec<Template> {
    let case = |suite, shape: &[usize], fill: fn(&Operand) -> Fill| {
        operands.iter().fold(Template::new(suite), |case, x| case.filled(x.name, shape, fill(x)))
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
