//! The gradients of the norms.

use congruence_schema::Suite::{self, Ragged, Special};

use super::{Definition, EPS, RMS_EPS, rows};
use crate::Attribute;
use crate::draw::{Fill, Template, few_nightly, few_quick, with_each};

const GRADIENT: Definition = Definition {
    domain: "backward",
    inputs: &["grad[rows..., cols]", "x[rows..., cols]", "weight?[cols]", "bias?[cols]"],
    outputs: &["grad_x[rows..., cols]", "grad_weight?[cols]", "grad_bias?[cols]"],
    attributes: &[EPS],
    quick: || {
        let bare = rows::plain(Ragged, 67, 17).with_gradient(&[67, 17]).attribute("eps", 0.5);
        [few_quick(case), vec![bare]].concat()
    },
    nightly: || few_nightly(case),
    ..Definition::DEFAULT
};

pub(in super::super) const OPS: &[Definition] = &[
    Definition {
        name: "layer_norm_backward",
        meaning: "The gradients of layer_norm by x, weight and bias, given the gradient by its result.",
        scratch: &["means[rows...]", "scales[rows...]"],
        formula: "means = mean(x)
            centred = x - means
            scales = 1 / sqrt(mean(centred * centred) + eps)
            normal = centred * scales
            pull = grad * weight
            grad_x = (pull - mean(pull) - normal * mean(pull * normal)) * scales
            grad_weight = sum(grad * normal, rows)
            grad_bias = sum(grad, rows)",
        look_alikes: &[
            ("takes the mean for a constant", "- mean(pull) - => -"),
            ("takes the variance for a constant", "- normal * mean(pull * normal)) => )"),
            ("leaves the weight out of grad_x", "pull = grad * weight => pull = grad"),
            ("takes x unnormalised for grad_weight", "sum(grad * normal, rows) => sum(grad * x, rows)"),
        ],
        ..GRADIENT
    },
    Definition {
        name: "rms_norm_backward",
        meaning: "The gradients of rms_norm by x, weight and bias, given the gradient by its result.",
        attributes: &[RMS_EPS],
        scratch: &["scales[rows...]"],
        formula: "scales = 1 / sqrt(mean(x * x) + eps)
            normal = x * scales
            pull = grad * weight
            grad_x = (pull - normal * mean(pull * normal)) * scales
            grad_weight = sum(grad * normal, rows)
            grad_bias = sum(grad, rows)",
        look_alikes: &[
            ("takes the mean square for a constant", "(pull - normal * mean(pull * normal)) => pull"),
            ("leaves the weight out of the row's sum", "mean(pull * normal) => mean(grad * normal)"),
            ("takes x unnormalised for grad_weight", "sum(grad * normal, rows) => sum(grad * x, rows)"),
        ],
        ..GRADIENT
    },
    Definition {
        name: "group_norm_backward",
        meaning: "The gradients of group_norm by x, weight and bias, given the gradient by its result.",
        inputs: &["grad[rows, channels, spatial...]", "x[rows, channels, spatial...]", "weight?[channels]", "bias?[channels]"],
        outputs: &["grad_x[rows, channels, spatial...]", "grad_weight?[channels]", "grad_bias?[channels]"],
        attributes: &[EPS, Attribute::whole("groups", 1, 1)],
        sizes: &[("members", "channels / groups")],
        requires: &[("channels % groups == 0", "groups must divide the {channels} channels, which {groups} does not")],
        scratch: &["means[rows, groups]", "scales[rows, groups]", "shifts[rows, groups]", "slopes[rows, groups]"],
        formula: "channel = @groups * members + @members
            means = mean(x[@rows, channel, @spatial], members, spatial)
            centred = x[@rows, channel, @spatial] - means
            scales = 1 / sqrt(mean(centred * centred, members, spatial) + eps)
            pull = grad[@rows, channel, @spatial] * weight[channel]
            shifts = mean(pull, members, spatial)
            slopes = mean(pull * (centred * scales), members, spatial)
            group = @channels // members
            normal = (x - means[@rows, group]) * scales[@rows, group]
            grad_x = (grad * weight - shifts[@rows, group] - normal * slopes[@rows, group]) * scales[@rows, group]
            grad_weight = sum(grad * normal, rows, spatial)
            grad_bias = sum(grad, rows, spatial)",
        look_alikes: &[
            ("maps channels to groups in turn", "@channels // members => @channels % groups"),
            ("takes the variance for a constant", "- normal * slopes[@rows, group]) => )"),
        ],
        quick: || with_each(few_quick(grouped), "eps", &[1e-5, 0.5]),
        nightly: || few_nightly(grouped),
        ..GRADIENT
    },
];

/// One row that is not finite would spoil the whole gradient of the weight.
fn finite(case: Template, shape: &[usize]) -> Template {
    let case = case.in_suite(Special, "x", Fill::FINITE).input("weight", &shape[1..2]);
    case.input("bias", &shape[1..2]).with_gradient(shape)
}

fn case(suite: Suite, rows: usize, cols: usize) -> Template {
    finite(rows::plain(suite, rows, cols), &[rows, cols])
}

fn grouped(suite: Suite, places: usize, members: usize) -> Template {
    let shape = [3, 3 * (members % 7 + 3), places + 16];
    finite(Template::new(suite).input("x", &shape), &shape).attribute("groups", 3)
}
