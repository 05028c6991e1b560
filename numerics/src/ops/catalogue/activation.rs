//! exp and the activation functions.

use congruence_schema::Suite::{self, Ragged, Special};

use super::elementwise::{
    LIGHT, UNARY, each_truth, light_nightly, light_quick, nightly, nightly_with, one_rounding,
    quick,
};
use super::{AXIS, Definition, Rounds, rows};
use crate::draw::{Fill, Template, few_nightly, few_quick, with_each};
use crate::float::{ROUNDOFF, Rules, activations, simd, wide};
use crate::tensor::places::spread;
use crate::{Attribute, Call, Kind, Truth};

const ACTIVATION: Definition = Definition { domain: "activation", ..UNARY };

const LIGHT_ACTIVATION: Definition = Definition { domain: "activation", ..LIGHT };

const GATED: Definition = Definition {
    inputs: &["gate[n...]", "up[n...]"],
    quick: || light_quick(&["gate", "up"]),
    nightly: || light_nightly(&["gate", "up"]),
    ..ACTIVATION
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "exp",
        meaning: "e to the power x.",
        formula: "exp(x)",
        rounds: Rounds::Never,
        truth: Some(exp_truth),
        ..UNARY
    },
    Definition {
        name: "relu",
        meaning: "0 where x < 0, otherwise x.",
        formula: "relu(x)",
        ..ACTIVATION
    },
    Definition {
        name: "leaky_relu",
        meaning: "x where x > 0, otherwise x · slope.",
        attributes: &[Attribute { name: "slope", kind: Kind::any_real(Some(0.01)) }],
        formula: "where(x > 0, x, x * slope)",
        truth: Some(|call, rules| {
            let slope = f64::from(call.real("slope"));
            let leak = |x: f64| rules.scaled(one_rounding(x * slope), x, slope);
            each_truth(call, |x| if x.value > 0.0 { x } else { leak(x.value) })
        }),
        // With a slope over 1, max(x, x · slope) is another function.
        quick: || with_each(quick(&["x"]), "slope", &[0.01, 0.2, 0.01, 1.7, 0.01]),
        // Many products with 0.75 are ties.
        nightly: || nightly_with("slope", 0.01, 0.75),
        ..ACTIVATION
    },
    Definition {
        name: "elu",
        meaning: "x where x > 0, otherwise alpha · (exp(x) − 1).",
        attributes: &[Attribute { name: "alpha", kind: Kind::any_real(Some(1.0)) }],
        formula: "where(x > 0, x, alpha * expm1(x))",
        look_alikes: &[
            ("divides x by alpha, as celu does", "where(x > 0, x, alpha * expm1(x / alpha))"),
            ("leaves out the − 1", "where(x > 0, x, alpha * exp(x))"),
        ],
        quick: || with_each(quick(&["x"]), "alpha", &[1.0, 0.3, 1.7]),
        ..ACTIVATION
    },
    Definition {
        name: "clamp",
        meaning: "x, raised to min and then lowered to max. The defaults set no limit.",
        attributes: &[
            Attribute { name: "min", kind: Kind::any_real(Some(f32::MIN as f64)) },
            Attribute { name: "max", kind: Kind::any_real(Some(f32::MAX as f64)) },
        ],
        // JSON has no infinity, so the end of the range stands for no limit.
        formula: "raised = where(x < min and min != -3.4028234663852886e38, min, x)
            where(raised > max and max != 3.4028234663852886e38, max, raised)",
        quick: || {
            let limits: [&[(&str, f64)]; 5] = [
                &[("min", -1.0), ("max", 1.0)],
                &[("min", -0.3), ("max", 1.7)],
                &[("min", -0.3)],
                &[("max", 0.3)],
                &[("min", 0.0), ("max", 6.0)],
            ];
            let limited = |(case, limits): (Template, &[(&str, f64)])| {
                limits.iter().fold(case, |case, &(name, limit)| case.attribute(name, limit))
            };
            quick(&["x"]).into_iter().zip(limits).map(limited).collect()
        },
        nightly: || {
            // A limit of zero shows which zero is kept, and no limit what becomes of the infinities.
            let limited = |case: Template| match case.suite {
                Special => case.attribute("min", 0.0),
                _ => case.attribute("min", -2.7).attribute("max", 0.3),
            };
            nightly(&["x"]).into_iter().map(limited).collect()
        },
        ..ACTIVATION
    },
    Definition {
        name: "tanh",
        meaning: "The hyperbolic tangent of x.",
        formula: "tanh(x)",
        truth: Some(|call, rules| {
            let truths = each_truth(call, |x| rules.lone_tanh(x.value));
            with_absolute_error(call, truths, |_| rules.saturating_error())
        }),
        ..ACTIVATION
    },
    Definition {
        name: "sigmoid",
        meaning: "1 / (1 + exp(−x)).",
        formula: "sigmoid(x)",
        truth: Some(|call, rules| {
            each_truth(
                call,
                #[inline(always)]
                |x| activations::sigmoid(x, rules),
            )
        }),
        ..ACTIVATION
    },
    Definition {
        name: "silu",
        meaning: "x · sigmoid(x).",
        formula: "silu(x)",
        truth: Some(|call, rules| {
            each_truth(
                call,
                #[inline(always)]
                |x| activations::silu(x, rules),
            )
        }),
        ..ACTIVATION
    },
    Definition {
        name: "softplus",
        meaning: "log(1 + exp(x)).",
        formula: "softplus(x)",
        truth: Some(|call, rules| {
            let truths = each_truth(call, |x| activations::softplus(x, rules));
            with_absolute_error(call, truths, |_| rules.saturating_error())
        }),
        quick: || {
            // These cross the usual threshold, and reach where exp overflows.
            let far = Fill::Normal { mean: 40.0, deviation: 20.0 };
            [quick(&["x"]), vec![Template::new(Ragged).filled("x", &[8_191], far)]].concat()
        },
        ..ACTIVATION
    },
    Definition {
        name: "mish",
        meaning: "x · tanh(log(1 + exp(x))).",
        formula: "mish(x)",
        truth: Some(|call, rules| {
            let truths = each_truth(call, |x| activations::mish(x, rules));
            with_absolute_error(call, truths, |x| activations::mish_floor(x, rules))
        }),
        ..ACTIVATION
    },
    Definition {
        name: "gelu_erf",
        meaning: "x · (1 + erf(x / √2)) / 2.",
        formula: "gelu_erf(x)",
        truth: Some(|call, rules| each_truth(call, |x| activations::gelu_erf(x, rules))),
        ..ACTIVATION
    },
    Definition {
        name: "gelu_tanh",
        meaning: "x · (1 + tanh(√(2/π) · (x + 0.044715 x³))) / 2.",
        formula: "gelu_tanh(x)",
        truth: Some(|call, rules| each_truth(call, |x| activations::gelu_tanh(x, rules))),
        ..ACTIVATION
    },
    Definition {
        name: "swiglu",
        meaning: "silu(gate) · up, element by element.",
        inputs: &["gate[n...]", "up[n...]"],
        formula: "silu(gate) * up",
        look_alikes: &[
            ("swaps gate and up", "silu(up) * gate"),
            ("gates with a sigmoid, as glu does", "sigmoid(gate) * up"),
            ("gates with gelu_erf", "gelu_erf(gate) * up"),
            ("gates with gelu_tanh", "gelu_tanh(gate) * up"),
            ("gates with relu", "relu(gate) * up"),
        ],
        quick: || quick(&["gate", "up"]),
        nightly: || nightly(&["gate", "up"]),
        ..ACTIVATION
    },
    Definition {
        name: "geglu",
        meaning: "gelu(gate) · up, element by element.",
        attributes: &[Attribute::choice("approximate", &["none", "tanh"])],
        formula: "where(approximate == 1, gelu_tanh(gate), gelu_erf(gate)) * up",
        look_alikes: &[
            ("swaps gate and up", "where(approximate == 1, gelu_tanh(up), gelu_erf(up)) * gate"),
            ("gates with silu", "silu(gate) * up"),
        ],
        quick: || with_each(light_quick(&["gate", "up"]), "approximate", &["none", "tanh"]),
        ..GATED
    },
    Definition {
        name: "reglu",
        meaning: "relu(gate) · up, element by element.",
        formula: "relu(gate) * up",
        look_alikes: &[("swaps gate and up", "relu(up) * gate")],
        ..GATED
    },
    Definition {
        name: "glu",
        meaning: "The first half of x along an axis, times the sigmoid of the second half.",
        inputs: &["x[rows..., cols]"],
        outputs: &["out[rows..., half]"],
        attributes: &[AXIS],
        quiet: &["axis"],
        sizes: &[("half", "cols / 2")],
        requires: &[("cols % 2 == 0", "the axis must have an even length, not {cols}")],
        formula: "x[@rows, @half] * sigmoid(x[@rows, half + @half])",
        look_alikes: &[
            ("swaps the halves", "x[@rows, half + @half] * sigmoid(x[@rows, @half])"),
            (
                "takes the halves as interleaved",
                "x[@rows, 2 * @half] * sigmoid(x[@rows, 2 * @half + 1])",
            ),
        ],
        quick: || [few_quick(halves), vec![rows::along_middle(Ragged, [5, 14, 33], 0.0)]].concat(),
        nightly: || few_nightly(halves),
        ..ACTIVATION
    },
    Definition {
        name: "hardsigmoid",
        meaning: "x / 6 + 1/2, kept between 0 and 1.",
        formula: "clip(x + 3, 0.0, 6.0) / 6",
        look_alikes: &[(
            "has a slope of 0.2, as ONNX's default does",
            "clip(0.2 * x + 0.5, 0.0, 1.0)",
        )],
        truth: Some(|call, rules| with_cancellation(call, rules, |_| 1.0)),
        ..LIGHT_ACTIVATION
    },
    Definition {
        name: "hardswish",
        meaning: "x · hardsigmoid(x).",
        formula: "x * (clip(x + 3, 0.0, 6.0) / 6)",
        truth: Some(|call, rules| with_cancellation(call, rules, f64::abs)),
        ..LIGHT_ACTIVATION
    },
    Definition {
        name: "log_sigmoid",
        meaning: "log(sigmoid(x)).",
        formula: "-softplus(-x)",
        ..LIGHT_ACTIVATION
    },
    Definition {
        name: "softsign",
        meaning: "x / (1 + |x|).",
        formula: "x / (1 + abs(x))",
        ..LIGHT_ACTIVATION
    },
];

fn halves(suite: Suite, rows: usize, half: usize) -> Template {
    rows::plain(suite, rows, 2 * half)
}

/// Kernels also compute x / 6 + 1/2, which cancels near −3. That costs two roundings at the size of a half,
/// times whatever multiplies it.
fn with_cancellation(call: &Call, rules: Rules, factor: fn(f64) -> f64) -> Vec<Truth> {
    let extra = |x: f64| if x.abs() <= 3.0 { rules.step().max(ROUNDOFF) * factor(x) } else { 0.0 };
    let truths = call.carried(rules).into_iter().zip(call.floats("x"));
    truths.map(|(truth, &x)| truth.or_formula(truth.widened(extra(x.into())))).collect()
}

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
