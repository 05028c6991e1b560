//! The gradients of the activations, and a step of the optimiser.

use congruence_schema::Suite::Special;

use super::elementwise::{LIGHT, light_nightly, light_quick, refilled};
use super::{Definition, Rounds};
use crate::draw::{Fill, Template, special, with_each};
use crate::float::Rules;
use crate::{Attribute, Call, Truth};

const GRADIENT: Definition = Definition {
    domain: "backward",
    inputs: &["grad[n...]", "x[n...]"],
    outputs: &["grad_x[n...]"],
    quick: || light_quick(&["grad", "x"]),
    nightly: || nightly(&["x"]),
    ..LIGHT
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "relu_backward",
        meaning: "0 where x ≤ 0, and otherwise grad.",
        formula: "where(x <= 0, 0, grad)",
        look_alikes: &[("lets the gradient through at zero", "<= => <"), ("masks by the gradient's own sign", "relu(grad)")],
        truth: Some(open_at_nan),
        ..GRADIENT
    },
    Definition {
        name: "leaky_relu_backward",
        meaning: "grad where x > 0, and otherwise grad · slope.",
        attributes: &[Attribute::real("slope", 0.01)],
        formula: "where(x > 0, grad, grad * slope)",
        look_alikes: &[("takes a slope of 1 at zero", "x > 0 => x >= 0")],
        truth: Some(open_at_nan),
        quick: || with_each(light_quick(&["grad", "x"]), "slope", &[0.01, 0.2]),
        ..GRADIENT
    },
    Definition {
        name: "elu_backward",
        meaning: "grad where x > 0, and otherwise grad · alpha · exp(x).",
        attributes: &[Attribute::real("alpha", 1.0)],
        // Kernels take it from the result, as elu(x) + alpha.
        formula: "where(x <= 0, grad * (alpha * expm1(x) + alpha), grad)",
        look_alikes: &[("takes x for the result", "alpha * expm1(x) => x")],
        truth: Some(open_at_nan),
        quick: || with_each(light_quick(&["grad", "x"]), "alpha", &[1.0, 0.3]),
        ..GRADIENT
    },
    Definition {
        name: "sigmoid_backward",
        meaning: "grad · s · (1 − s), where s = sigmoid(x).",
        formula: "s = sigmoid(x); grad * (1 - s) * s",
        look_alikes: &[("takes x for the result", "sigmoid(x) => x")],
        ..GRADIENT
    },
    Definition {
        name: "tanh_backward",
        meaning: "grad · (1 − tanh(x)²).",
        formula: "t = tanh(x); grad * (1 - t * t)",
        look_alikes: &[("takes x for the result", "tanh(x) => x")],
        ..GRADIENT
    },
    Definition {
        name: "softplus_backward",
        meaning: "grad · sigmoid(x).",
        formula: "grad * sigmoid(x)",
        look_alikes: &[("takes the sigmoid of the result", "(x) => (softplus(x))")],
        // PyTorch multiplies by exp(x) before it divides, and a subnormal product is rounded twice.
        truth: Some(|call, rules| call.carried(rules).into_iter().map(|it| it.roundings(1.0)).collect()),
        ..GRADIENT
    },
    Definition {
        name: "silu_backward",
        meaning: "grad · s · (1 + x · (1 − s)), where s = sigmoid(x).",
        formula: "s = sigmoid(x); grad * s * (1 + x * (1 - s))",
        look_alikes: &[("takes the sigmoid for a constant", "grad * sigmoid(x)"), ("leaves out the 1 − s", "x * (1 - s) => x")],
        ..GRADIENT
    },
    Definition {
        name: "mish_backward",
        meaning: "grad · (t + x · sigmoid(x) · (1 − t²)), where t = tanh(softplus(x)).",
        formula: "t = tanh(softplus(x)); grad * (t + x * sigmoid(x) * (1 - t * t))",
        look_alikes: &[("leaves out the slope of softplus", "x * sigmoid(x) => x")],
        ..GRADIENT
    },
    Definition {
        name: "gelu_erf_backward",
        meaning: "grad · (Φ(x) + x · φ(x)), with the normal distribution and its density.",
        formula: "grad * (0.5 * (1 + erf(x * sqrt(0.5))) + x * (exp(-0.5 * x * x) / sqrt(2 * pi)))",
        look_alikes: &[
            ("computes the gradient of gelu_tanh", "gelu_tanh_backward(grad, x)"),
            ("takes Φ(x) for a constant", "grad * 0.5 * (1 + erf(x * sqrt(0.5)))"),
        ],
        ..GRADIENT
    },
    Definition {
        name: "gelu_tanh_backward",
        meaning: "The gradient of gelu_tanh by x, given the gradient by its result.",
        formula: "t = tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x))
            inner = sqrt(2 / pi) * (1 + 3 * 0.044715 * x * x)
            grad * (0.5 * (1 + t) + 0.5 * x * (1 - t * t) * inner)",
        look_alikes: &[
            ("computes the gradient of gelu_erf", "gelu_erf_backward(grad, x)"),
            ("leaves the 3 out of the cubic's slope", "3 * 0.044715 => 0.044715"),
        ],
        ..GRADIENT
    },
    Definition {
        name: "swiglu_backward",
        meaning: "The gradients of swiglu by gate and up, given the gradient by its result.",
        inputs: &["grad[n...]", "gate[n...]", "up[n...]"],
        outputs: &["grad_gate[n...]", "grad_up[n...]"],
        formula: "grad_gate = silu_backward(grad * up, gate)
            grad_up = grad * silu(gate)",
        look_alikes: &[("leaves up out of grad_gate", "grad * up, => grad,"), ("gates grad_up with a sigmoid", "silu(gate) => sigmoid(gate)")],
        quick: || light_quick(&["grad", "gate", "up"]),
        nightly: || nightly(&["gate", "up"]),
        ..GRADIENT
    },
    Definition {
        name: "adamw",
        meaning: "One step of AdamW: the parameter and both moments after it. `step` counts from 1.",
        inputs: &["param[n...]", "grad[n...]", "exp_avg[n...]", "exp_avg_sq[n...]"],
        outputs: &["new_param[n...]", "new_exp_avg[n...]", "new_exp_avg_sq[n...]"],
        attributes: &[
            Attribute::size("lr", 1e-3),
            Attribute::size("beta1", 0.9),
            Attribute::size("beta2", 0.999),
            Attribute::size("eps", 1e-8),
            Attribute::size("weight_decay", 0.01),
            Attribute::whole("step", 1, 1),
        ],
        formula: "# A host works out 1 - beta from more digits than f32 has. These products give the bound room for that.
            decay1 = beta1 * 1
            decay2 = beta2 * 1
            new_exp_avg = decay1 * exp_avg + (1 - decay1) * grad
            new_exp_avg_sq = decay2 * exp_avg_sq + (1 - decay2) * grad * grad
            divisor = sqrt(new_exp_avg_sq) / sqrt(1 - decay2 ** step) + eps
            new_param = param * (1 - lr * weight_decay) - lr / (1 - decay1 ** step) * (new_exp_avg / divisor)",
        look_alikes: &[
            ("leaves out the bias corrections", "decay1 ** step => 0
                decay2 ** step => 0"),
            ("is one step ahead in its bias corrections", "** step => ** (step + 1)"),
            ("adds eps under the root", "sqrt(new_exp_avg_sq) / sqrt(1 - decay2 ** step) + eps => sqrt(new_exp_avg_sq / (1 - decay2 ** step) + eps)"),
            ("does not scale the decay by lr", "lr * weight_decay => weight_decay"),
        ],
        rounds: Rounds::Never,
        quick: || {
            let cases = moments(light_quick(&["param", "grad", "exp_avg", "exp_avg_sq"]));
            let [first, later] = cases.try_into().expect("there are two");
            let settings = [("lr", 0.1), ("beta1", 0.8), ("beta2", 0.95), ("eps", 0.01), ("weight_decay", 0.1)];
            vec![first, later.attributes(&settings).attribute("step", 7)]
        },
        nightly: || with_each(moments(nightly(&["param", "exp_avg", "exp_avg_sq"])), "step", &[1_000]),
        ..GRADIENT
    },
];

/// The cases of the forward op, with a gradient. Wide values stop short of overflow in a cube.
fn nightly(inputs: &[&'static str]) -> Vec<Template> {
    let wide = Fill::Each(|stream, _| stream.power_of_two(-12..=5) * stream.sample());
    let fills = [Fill::STANDARD, wide, Fill::Uniform(-12.0, 12.0)];
    let with = |case: Template| {
        let shape = case.inputs[0].1.clone();
        case.with_gradient(&shape)
    };
    let cases = inputs.iter().fold(light_nightly(inputs), |cases, it| refilled(cases, it, fills));
    cases.into_iter().map(with).collect()
}

/// The second moment is not negative.
fn moments(cases: Vec<Template>) -> Vec<Template> {
    let cases = refilled(cases, "exp_avg_sq", [Fill::LogNormal { deviation: 2.0 }; 3]).into_iter();
    let sizes = Fill::Each(|stream, _| special::sprinkle(stream).abs());
    cases
        .map(|case| {
            case.in_suite(Special, "exp_avg_sq", sizes).in_suite(Special, "exp_avg", Fill::FINITE)
        })
        .collect()
}

/// A NaN is on neither side of zero, and correct kernels take either branch for it.
fn open_at_nan(call: &Call, rules: Rules) -> Vec<Truth> {
    let truths = call.carried(rules).into_iter().zip(call.floats("x"));
    truths.map(|(truth, x)| if x.is_nan() { Truth::UNDEFINED } else { truth }).collect()
}
