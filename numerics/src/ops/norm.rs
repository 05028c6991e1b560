//! Normalisation along the last axis, or over groups of channels.

mod noise;

use std::convert::identity;

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Sparse, Special};
use rayon::prelude::*;

use super::{Definition, Geometry, reduce, rows};
use crate::bound::{ROUNDOFF, UNDERFLOW};
use crate::draw::{Fill, Lines};
use crate::layout::{Layout, over_two_axes};
use crate::row::Row;
use crate::rules::Rules;
use crate::sum::{WideSum, any_order_agrees, growth, in_order, total};
use crate::{Attribute, Call, Input, Kind, Truth};

/// In standard deviations, the largest mean that a kernel may store in 16 bits, or subtract as
/// mean(x²) − mean(x)². Past it, those lose the digits that the result consists of.
const MOST_MEAN: f64 = 4.0;

const EPS: Attribute =
    Attribute { name: "eps", kind: Kind::Real { least: 0.0, default: Some(1e-5) } };

pub(super) const LAYER_NORM: Definition = Definition {
    inputs: &[Input::required("x"), Input::optional("weight"), Input::optional("bias")],
    attributes: &[EPS],
    geometry,
    reference: |call| {
        rows::of(call).flat_map(|row| normalised(call, &centred(row), identity)).collect()
    },
    truth: |call, rules| {
        rows::each(call, |_, row| {
            truly_normalised(call, &truly_centred(row, rules), identity, rules)
        })
    },
    noise: Some(noise::of),
    order_blind: |call| rows::of(call).all(blind_moments),
    row: |call| Row::last(call, &["x"], 1),
    quick,
    nightly: || rows::nightly(|suite, rows, cols| nightly_case(suite, &[rows, cols], cols)),
};

pub(super) const RMS_NORM: Definition = Definition {
    attributes: &[Attribute { name: "eps", kind: Kind::Real { least: 0.0, default: Some(1e-6) } }],
    reference: |call| rows::of(call).flat_map(|row| normalised(call, row, identity)).collect(),
    truth: |call, rules| {
        rows::each(call, |_, row| {
            let row: Vec<Truth> = rows::widened(row).map(Truth::exact).collect();
            truly_normalised(call, &row, identity, rules)
        })
    },
    order_blind: |call| rows::of(call).all(blind_squares),
    ..LAYER_NORM
};

pub(super) const GROUP_NORM: Definition = Definition {
    attributes: &[EPS, Attribute { name: "groups", kind: Kind::Whole { least: 1, default: 1 } }],
    geometry: group_geometry,
    reference: |call| {
        let group = |(at, x)| normalised(call, &centred(x), channel_in_group(call, at));
        groups(call).enumerate().flat_map(group).collect()
    },
    truth: |call, rules| {
        let groups = call.floats("x").par_chunks(call.coupled()).enumerate();
        groups.flat_map_iter(|(at, x)| true_group(call, at, x, rules)).collect()
    },
    order_blind: |call| groups(call).all(blind_moments),
    row: |call| Row::last(call, &["x"], call.shape("x").len() - 1),
    quick: || {
        let case = |suite, shape: &[usize], groups: u32| {
            let groups_of_x = Lines::of(shape[1..].iter().product::<usize>() / groups as usize);
            Layout::new(suite).terms("x", shape, groups_of_x).attribute("groups", groups)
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
            Layout::new(Ragged).filled("x", &[67, 3, 11], offset).only(Dtype::Float32),
            case(Sparse, &[11, 9, 683], 3).input("weight", &[9]),
        ]
    },
    nightly: || {
        let case = |suite, shape: &[usize], groups: usize| {
            let group = shape[1..].iter().product::<usize>() / groups;
            nightly_case(suite, shape, group).attribute("groups", groups as u32)
        };
        // With a group for each channel, a group is as long as the edge.
        let mut layouts = over_two_axes((57, 43), |suite, channels, places| match suite {
            Ragged => case(suite, &[2, channels, places], channels),
            _ => case(suite, &[5, channels, places], channels / 3),
        });
        layouts.push(case(Normal, &[2, 32, 64, 64], 8));
        layouts
    },
    ..LAYER_NORM
};

fn geometry(call: &Call) -> Result<Geometry, String> {
    let geometry = rows::geometry(call)?;
    let last_axis = &geometry.output[geometry.output.len() - 1..];
    call.expect_shape("weight", last_axis)?;
    call.expect_shape("bias", last_axis)?;
    Ok(geometry)
}

fn group_geometry(call: &Call) -> Result<Geometry, String> {
    let shape = call.shape("x");
    let &[rows, channels, ref rest @ ..] = shape else {
        return Err(format!("x must be [batch, channels, ...], not {shape:?}"));
    };
    let [groups] = call.numbers(["groups"]);
    if channels % groups != 0 {
        return Err(format!("groups must divide the {channels} channels, which {groups} does not"));
    }
    call.expect_shape("weight", &[channels])?;
    call.expect_shape("bias", &[channels])?;
    let spatial: usize = rest.iter().product();
    let group_size = channels / groups * spatial;
    let sizes = [
        ("rows", rows),
        ("cols", channels * spatial),
        ("channels", channels),
        ("spatial", spatial),
        ("group_size", group_size),
    ];
    Ok(Geometry { coupled: group_size, ..Geometry::new(shape, &sizes) })
}

fn groups(call: &Call) -> std::slice::Chunks<'_, f32> {
    call.floats("x").chunks(call.coupled())
}

/// The channel of each place in one group.
fn channel_in_group(call: &Call, group: usize) -> impl Fn(usize) -> usize + Copy {
    let [channels, spatial, size] = call.numbers(["channels", "spatial", "group_size"]);
    move |at| (group * size + at) / spatial % channels
}

fn true_group(call: &Call, group: usize, x: &[f32], rules: Rules) -> Vec<Truth> {
    let (channel, bias) = (channel_in_group(call, group), call.optional_floats("bias"));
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
        y.widened(
            underflow + bias.map_or(0.0, |bias| ROUNDOFF * f64::from(bias[channel(at)].abs())),
        )
    };
    truly_normalised(call, &centred, channel, rules).into_iter().enumerate().map(folded).collect()
}

fn centred(row: &[f32]) -> Vec<f32> {
    let mean = reduce::mean(row);
    row.iter().map(|x| x - mean).collect()
}

/// `channel` says which weight and bias apply at each place in the row.
fn normalised(call: &Call, row: &[f32], channel: impl Fn(usize) -> usize) -> Vec<f32> {
    let mean_square = in_order(row.iter().map(|x| x * x)) / row.len() as f32;
    let spread = (mean_square + call.real("eps")).sqrt();
    let (weight, bias) = (call.optional_floats("weight"), call.optional_floats("bias"));
    let transformed = row.iter().enumerate().map(|(at, x)| {
        let y = weight.map_or(x / spread, |weight| x / spread * weight[channel(at)]);
        bias.map_or(y, |bias| y + bias[channel(at)])
    });
    transformed.collect()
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

fn truly_normalised(
    call: &Call,
    row: &[Truth],
    channel: impl Fn(usize) -> usize,
    rules: Rules,
) -> Vec<Truth> {
    let squares: Vec<Truth> = row.iter().map(|&x| x * x).collect();
    let mean_square = rules.divide(total(&squares), Truth::exact(row.len() as f64));
    let eps = Truth::exact(call.real("eps"));
    // Stored may be the squares, their sum, their mean and that plus eps; then the root and its reciprocal.
    let inverse = rules.inverse_sqrt(rules.stored_factors(mean_square + eps, 4.0), eps.value);
    let inverse = rules.stored_factors(inverse, 2.0);
    let (weight, bias) = (call.optional_floats("weight"), call.optional_floats("bias"));
    let transformed = row.iter().enumerate().map(|(at, &x)| {
        let y = x * inverse;
        let y = weight.map_or(y, |weight| rules.stored(y) * Truth::exact(weight[channel(at)]));
        bias.map_or(y, |bias| rules.stored(y) + Truth::exact(bias[channel(at)]))
    });
    transformed.collect()
}

fn blind_moments(row: &[f32]) -> bool {
    any_order_agrees(rows::widened(row)) && blind_squares(&centred(row))
}

fn blind_squares(row: &[f32]) -> bool {
    any_order_agrees(rows::widened(row).map(|x| x * x))
}

fn quick() -> Vec<Layout> {
    let case = |size @ (_, _, cols)| rows::layout(size, 0.0).input("weight", &[cols]);
    let mut layouts = vec![
        case((Normal, 8, 128)).input("bias", &[128]),
        // An eps as large as the variance shows where a kernel adds it.
        case((Ragged, 17, 255)).input("bias", &[255]).attribute("eps", 0.5),
        rows::layout((Ragged, 67, 17), 0.0),
        // Here mean(x²) − mean(x)² cancels to nothing.
        Layout::new(Ragged)
            .filled("x", &[67, 31], Fill::Normal { mean: 1e3, deviation: 1.0 })
            .only(Dtype::Float32),
    ];
    layouts.extend(rows::SIZES.map(case));
    layouts
}

/// The channels are the second axis, and `span` elements are normalised together.
fn nightly_case(suite: Suite, shape: &[usize], span: usize) -> Layout {
    let case = Layout::new(suite)
        .terms("x", shape, Lines::of(span))
        .in_suite(Cancelling, "x", Fill::Offset(Lines::of(span)))
        .input("weight", &shape[1..2]);
    // A bias would swallow the zeros and subnormals.
    if suite == Special { case } else { case.input("bias", &shape[1..2]) }
}
