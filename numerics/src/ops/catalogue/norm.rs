//! Normalisation along the last axis, or over groups of channels.

pub(super) mod backward;
mod noise;

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Sparse, Special};
use rayon::prelude::*;

use super::{AXIS, Definition, Rounds, rows};
use crate::draw::{Fill, Lines, Template, few_nightly, few_quick, over_two_axes, with_each};
use crate::float::{
    ROUNDOFF, Rules, UNDERFLOW, WideSum, any_order_agrees, growth, in_order, total,
};
use crate::{Attribute, Call, Kind, Op, Truth};

/// In standard deviations, the largest mean that a kernel may store in 16 bits, or subtract as
/// mean(x²) − mean(x)². Past it, those lose the digits that the result consists of.
const MOST_MEAN: f64 = 4.0;

const EPS: Attribute =
    Attribute { name: "eps", kind: Kind::Real { least: 0.0, default: Some(1e-5) } };

const RMS_EPS: Attribute =
    Attribute { name: "eps", kind: Kind::Real { least: 0.0, default: Some(1e-6) } };

const NORM: Definition = Definition {
    domain: "normalisation",
    inputs: &["x[rows..., cols]", "weight?[cols]", "bias?[cols]"],
    outputs: &["out[rows..., cols]"],
    attributes: &[EPS],
    rounds: Rounds::InModelDtype,
    quick,
    nightly,
    ..Definition::DEFAULT
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "layer_norm",
        meaning: "(x − mean) / √(variance + eps) · weight + bias along the last axis, with the biased variance.",
        formula: "centred = x - mean(x)
            centred / sqrt(mean(centred * centred) + eps) * weight + bias",
        truth: Some(|call, rules| {
            each_group(call, |x, affine| {
                truly_normalised(call, &truly_centred(x, rules), affine, rules)
            })
        }),
        noise: Some(noise::of),
        order_blind: |call| groups(call).all(blind_moments),
        ..NORM
    },
    Definition {
        name: "rms_norm",
        meaning: "x / √(mean(x²) + eps) · weight + bias along the last axis.",
        attributes: &[RMS_EPS],
        formula: "x / sqrt(mean(x * x) + eps) * weight + bias",
        noise: Some(noise::of),
        truth: Some(|call, rules| {
            each_group(call, |x, affine| {
                let x = Vec::from_iter(rows::widened(x).map(Truth::exact));
                truly_normalised(call, &x, affine, rules)
            })
        }),
        order_blind: |call| rows::of(call).all(blind_squares),
        ..NORM
    },
    Definition {
        name: "group_norm",
        meaning: "layer_norm over each group of the channels of x [batch, channels, ...], with a weight and a bias per channel.",
        inputs: &["x[rows, channels, spatial...]", "weight?[channels]", "bias?[channels]"],
        outputs: &["out[rows, channels, spatial...]"],
        attributes: &[EPS, Attribute { name: "groups", kind: Kind::whole(1, 1) }],
        sizes: &[
            ("cols", "channels * spatial"),
            ("group_channels", "channels / groups"),
            ("group_size", "group_channels * spatial"),
        ],
        requires: &[(
            "channels % groups == 0",
            "groups must divide the {channels} channels, which {groups} does not",
        )],
        formula: "split channels into groups, group_channels
            centred = x - mean(x, group_channels, spatial)
            centred / sqrt(mean(centred * centred, group_channels, spatial) + eps) * weight + bias",
        noise: Some(noise::of),
        truth: Some(|call, rules| each_group(call, |x, affine| true_group(call, x, affine, rules))),
        order_blind: |call| groups(call).all(blind_moments),
        quick: || {
            let case = |suite, shape: &[usize], groups: u32| {
                let groups_of_x = Lines::of(shape[1..].iter().product::<usize>() / groups as usize);
                Template::new(suite).terms("x", shape, groups_of_x).attribute("groups", groups)
            };
            let affine = |suite, shape: &[usize], groups| {
                case(suite, shape, groups).input("weight", &shape[1..2]).input("bias", &shape[1..2])
            };
            let offset = Fill::Normal { mean: 1e3, deviation: 1.0 };
            vec![
                affine(Normal, &[64, 128], 4),
                affine(Normal, &[2, 64, 16, 16], 32),
                affine(Ragged, &[3, 15, 7, 9], 5).attribute("eps", 0.5),
                case(Ragged, &[5, 7, 33], 7),
                Template::new(Ragged).filled("x", &[67, 3, 11], offset).only(Dtype::Float32),
                case(Sparse, &[11, 9, 683], 3).input("weight", &[9]),
            ]
        },
        nightly: || {
            let case = |suite, shape: &[usize], groups: usize| {
                let group = shape[1..].iter().product::<usize>() / groups;
                nightly_case(suite, shape, group).attribute("groups", groups as u32)
            };
            // With a group for each channel, a group is as long as the edge.
            let mut templates = over_two_axes((57, 43), |suite, channels, places| match suite {
                Ragged => case(suite, &[2, channels, places], channels),
                _ => case(suite, &[5, channels, places], channels / 3),
            });
            templates.push(case(Normal, &[2, 32, 64, 64], 8));
            templates
        },
        ..NORM
    },
    Definition {
        name: "add_rms_norm",
        meaning: "sum is x + residual, and out is rms_norm of that.",
        inputs: &["x[rows..., cols]", "residual[rows..., cols]", "weight[cols]"],
        outputs: &["out[rows..., cols]", "sum[rows..., cols]"],
        attributes: &[RMS_EPS],
        formula: "sum = x + residual
            out = rms_norm(sum, weight, eps = eps)",
        look_alikes: &[
            (
                "adds the residual after the norm",
                "sum = x + residual; out = rms_norm(x, weight, eps = eps) + residual",
            ),
            (
                "leaves the residual out of the norm",
                "sum = x + residual; out = rms_norm(x, weight, eps = eps)",
            ),
            (
                "multiplies by 1 + weight",
                "sum = x + residual; out = rms_norm(sum, 1 + weight, eps = eps)",
            ),
            (
                "adds eps after the root",
                "sum = x + residual; out = sum / (sqrt(mean(sum * sum)) + eps) * weight",
            ),
            ("computes layer_norm", "sum = x + residual; out = layer_norm(sum, weight, eps = eps)"),
        ],
        quick: || with_residual(quick()),
        nightly: || with_residual(nightly()),
        ..NORM
    },
    Definition {
        name: "add_layer_norm",
        meaning: "sum is x + residual, and out is layer_norm of that.",
        inputs: &["x[rows..., cols]", "residual[rows..., cols]", "weight[cols]", "bias?[cols]"],
        outputs: &["out[rows..., cols]", "sum[rows..., cols]"],
        formula: "sum = x + residual
            out = layer_norm(sum, weight, bias, eps = eps)",
        look_alikes: &[
            ("adds the residual after the norm", "layer_norm(sum, => residual + layer_norm(x,"),
            ("leaves the residual out of the norm", "layer_norm(sum, => layer_norm(x,"),
            ("computes rms_norm", "layer_norm => rms_norm"),
        ],
        quick: || {
            let mut cases = with_residual(few_quick(rows::plain));
            cases[1] = cases[1].clone().input("bias", &[67]).attribute("eps", 0.5);
            cases
        },
        nightly: || with_residual(few_nightly(rows::plain)),
        ..NORM
    },
    Definition {
        name: "batch_norm",
        meaning: "(x − running_mean) / √(running_var + eps) · weight + bias for each channel of x [batch, channels, ...], as in inference.",
        inputs: &[
            "x[rows, channels, spatial...]",
            "running_mean[channels]",
            "running_var[channels]",
            "weight?[channels]",
            "bias?[channels]",
        ],
        outputs: &["out[rows, channels, spatial...]"],
        // Kernels fold each channel into one factor and one term, so the bound must allow for that.
        formula: "factor = 1 / sqrt(running_var + eps) * weight
            x * factor + (-(running_mean * factor) + bias)",
        look_alikes: &[
            ("adds eps after the root", "sqrt(running_var + eps) => (sqrt(running_var) + eps)"),
            (
                "takes the variance for a deviation",
                "sqrt(running_var + eps) => (running_var + eps)",
            ),
        ],
        quick: || with_each(few_quick(batch), "eps", &[1e-5, 0.5]),
        nightly: || few_nightly(batch),
        ..NORM
    },
    Definition {
        name: "normalize",
        meaning: "x over its Euclidean length along an axis, or over eps if that is larger.",
        inputs: &["x[rows..., cols]"],
        attributes: &[AXIS, Attribute::size("eps", 1e-12)],
        quiet: &["axis"],
        formula: "x / max(sqrt(sum(x * x)), eps)",
        look_alikes: &[
            ("adds eps under the root", "x / sqrt(sum(x * x) + eps)"),
            ("takes the root mean square", "sum( => mean("),
        ],
        quick: || {
            let cases = with_each(few_quick(rows::plain), "eps", &[1e-12, 8.0]);
            [cases, vec![rows::along_middle(Ragged, [3, 19, 35], 0.0)]].concat()
        },
        nightly: || few_nightly(rows::plain),
        ..NORM
    },
];

fn groups(call: &Call) -> std::slice::Chunks<'_, f32> {
    call.floats("x").chunks(call.coupled())
}

impl Call {
    /// How many weights a norm has, and how many consecutive elements share each.
    pub(crate) fn norm_channels(&self) -> [usize; 2] {
        if self.op() == Op::GroupNorm {
            self.numbers(["channels", "spatial"])
        } else {
            [self.coupled(), 1]
        }
    }
}

/// The weight and the bias at each place in one group, if they were given.
type Affine<'a> = &'a dyn Fn(usize) -> [Option<f64>; 2];

/// The results of each group of x in turn.
fn each_group<T: Send>(call: &Call, results: impl Fn(&[f32], Affine) -> Vec<T> + Sync) -> Vec<T> {
    let ([channels, sharing], size) = (call.norm_channels(), call.coupled());
    let given = ["weight", "bias"].map(|name| call.optional_floats(name));
    let of_group = |(group, x): (usize, &[f32])| {
        results(x, &|at| {
            let channel = (group * size + at) / sharing % channels;
            given.map(|it| it.map(|it| it[channel].into()))
        })
    };
    call.floats("x").par_chunks(size).enumerate().flat_map_iter(of_group).collect()
}

fn true_group(call: &Call, x: &[f32], affine: Affine, rules: Rules) -> Vec<Truth> {
    // Kernels fold each channel into x·a + b. Then b = bias − mean·a is rounded, which costs one
    // more rounding of the mean and one of the bias.
    let mut centred = truly_centred(x, rules);
    for (centred, x) in centred.iter_mut().zip(rows::widened(x)) {
        *centred = centred.widened(ROUNDOFF * (x - centred.value).abs());
    }
    let mean = f64::from(x[0]) - centred[0].value;
    let folded = |(at, y): (usize, Truth)| {
        // The factor a may underflow, and x and the mean magnify the loss.
        let underflow = rules.if_fast(UNDERFLOW * (f64::from(x[at].abs()) + mean.abs()));
        let [_, bias] = affine(at);
        y.widened(underflow + bias.map_or(0.0, |bias| ROUNDOFF * bias.abs()))
    };
    truly_normalised(call, &centred, affine, rules).into_iter().enumerate().map(folded).collect()
}

fn truly_centred(row: &[f32], rules: Rules) -> Vec<Truth> {
    let count = row.len() as f64;
    // Every term is charged, zeros too, because a running mean rounds at each of them.
    let magnitude: f64 = rows::widened(row).map(f64::abs).sum();
    let sum = Truth::exact(WideSum::of(rows::widened(row)).value());
    let mean = rules.divide(sum.widened(growth(row.len() as u32) * magnitude), Truth::exact(count));
    let variance = rows::widened(row).map(|x| (x - mean.value).powi(2)).sum::<f64>() / count;
    let mean = mean.widened(2.0 * rules.step() * mean.value.abs().min(MOST_MEAN * variance.sqrt()));
    // Kernels also compute x·r − mean·r, which rounds both products before they cancel.
    let centre = |x: f64| {
        rules.stored(Truth::exact(x) - mean).widened(ROUNDOFF * (x.abs() + mean.value.abs()))
    };
    rows::widened(row).map(centre).collect()
}

fn truly_normalised(call: &Call, row: &[Truth], affine: Affine, rules: Rules) -> Vec<Truth> {
    let squares: Vec<Truth> = row.iter().map(|&x| x * x).collect();
    let mean_square = rules.divide(total(&squares), Truth::exact(row.len() as f64));
    let eps = Truth::exact(call.real("eps"));
    // Stored may be the squares, their sum, their mean and that plus eps; then the root and its reciprocal.
    let inverse = rules.inverse_sqrt(rules.stored_factors(mean_square + eps, 4.0), eps.value);
    let inverse = rules.stored_factors(inverse, 2.0);
    let transformed = row.iter().enumerate().map(|(at, &x)| {
        let (y, [weight, bias]) = (x * inverse, affine(at));
        let y = weight.map_or(y, |weight| rules.stored(y) * Truth::exact(weight));
        bias.map_or(y, |bias| rules.stored(y) + Truth::exact(bias))
    });
    transformed.collect()
}

fn blind_moments(row: &[f32]) -> bool {
    let mean = in_order(row.iter().copied()) / row.len() as f32;
    let centred = Vec::from_iter(row.iter().map(|x| x - mean));
    any_order_agrees(rows::widened(row)) && blind_squares(&centred)
}

fn blind_squares(row: &[f32]) -> bool {
    any_order_agrees(rows::widened(row).map(|x| x * x))
}

fn quick() -> Vec<Template> {
    let case = |size @ (_, _, cols)| rows::template(size, 0.0).input("weight", &[cols]);
    let mut templates = vec![
        case((Normal, 8, 128)).input("bias", &[128]),
        // An eps as large as the variance shows where a kernel adds it.
        case((Ragged, 17, 255)).input("bias", &[255]).attribute("eps", 0.5),
        rows::template((Ragged, 67, 17), 0.0),
        // Here mean(x²) − mean(x)² cancels to nothing.
        Template::new(Ragged)
            .filled("x", &[67, 31], Fill::Normal { mean: 1e3, deviation: 1.0 })
            .only(Dtype::Float32),
    ];
    templates.extend(rows::SIZES.map(case));
    templates
}

fn nightly() -> Vec<Template> {
    rows::nightly(|suite, rows, cols| nightly_case(suite, &[rows, cols], cols))
}

fn batch(suite: Suite, channels: usize, places: usize) -> Template {
    let case = Template::new(suite)
        .terms("x", &[2, channels, places], Lines::of(places))
        .input("running_mean", &[channels])
        .filled("running_var", &[channels], Fill::LogNormal { deviation: 1.0 });
    if suite == Normal {
        case
    } else {
        case.input("weight", &[channels]).input("bias", &[channels])
    }
}

/// The same cases with a residual, and with a weight and no bias.
fn with_residual(cases: Vec<Template>) -> Vec<Template> {
    let with = |mut case: Template| {
        let (_, shape, fill) = case.inputs[0].clone();
        case.inputs.truncate(1);
        case.filled("residual", &shape, fill).input("weight", &shape[1..])
    };
    cases.into_iter().map(with).collect()
}

/// The channels are the second axis, and `span` elements are normalised together.
fn nightly_case(suite: Suite, shape: &[usize], span: usize) -> Template {
    let case = Template::new(suite)
        .terms("x", shape, Lines::of(span))
        .in_suite(Cancelling, "x", Fill::Offset(Lines::of(span)))
        .input("weight", &shape[1..2]);
    // A bias would swallow the zeros and subnormals.
    if suite == Special { case } else { case.input("bias", &shape[1..2]) }
}
