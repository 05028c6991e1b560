//! Pooling of bilinear samples in regions of interest.

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special};
use congruence_schema::{Attributes, Value};
use itertools::iproduct;
use rayon::prelude::*;

use super::sampling::{BLEND_ROUNDINGS, COORDINATE_ROUNDINGS, blend, in_doubt};
use super::{Definition, IMAGE, Inputs, check_finite, offset_of, scan};
use crate::draw::{Fill, Numbers, Pixels, Stream, Template, VALUE_SUITES};
use crate::float::{ROUNDOFF, Rules, growth};
use crate::tensor::index_of;
use crate::{Attribute, Call, Implied, Truth};

/// Lines that give a corner's place and weight for a sample in a bin of a region, and whether that `counts_AXIS`.
macro_rules! binned {
    ($axis:literal, $column:literal, $bit:literal) => {
        concat!(
            "start_",
            $axis,
            " = rois[@k, ",
            $column,
            "] * spatial_scale - where(aligned, 0.5, 0)
            span_",
            $axis,
            " = rois[@k, ",
            $column,
            " + 2] * spatial_scale - where(aligned, 0.5, 0) - start_",
            $axis,
            "
            bin_",
            $axis,
            " = where(aligned, span_",
            $axis,
            ", max(span_",
            $axis,
            ", 1)) / out_",
            $axis,
            "
            grid_",
            $axis,
            " = where(sampling_ratio > 0, sampling_ratio, whole(ceil(bin_",
            $axis,
            ")))
            given_",
            $axis,
            " = start_",
            $axis,
            " + @out_",
            $axis,
            " * bin_",
            $axis,
            " + (@samples_",
            $axis,
            " + 0.5) * bin_",
            $axis,
            " / max(grid_",
            $axis,
            ", 1)
            counts_",
            $axis,
            " = @samples_",
            $axis,
            " < grid_",
            $axis,
            " and given_",
            $axis,
            " >= -1 and given_",
            $axis,
            " <= ",
            $axis,
            "
            place_",
            $axis,
            " = clip(given_",
            $axis,
            ", 0, ",
            $axis,
            " - 1)\n",
            corner!($axis, $bit)
        )
    };
}

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "roi_align",
        meaning: "The mean of bilinear samples in each bin of each region (image, x1, y1, x2, y2), as torchvision gives it. A sampling_ratio of 0 takes ⌈bin size⌉ samples along each axis, and max_samples is the most that this gives.",
        inputs: &["x[batch, channels, height, width]", "rois[k, 5]: float32"],
        outputs: &["out[k, channels, out_height, out_width]"],
        attributes: &[
            Attribute::per_axis("output_size", &["out_height", "out_width"], 1, Implied::Nothing),
            Attribute::size("spatial_scale", 1.0),
            Attribute::whole("sampling_ratio", 0, 0),
            Attribute::switch("aligned", false),
            Attribute::required("max_samples"),
        ],
        sizes: &[("samples_height", "sampling_ratio + (sampling_ratio == 0) * max_samples"), ("samples_width", "samples_height"), ("corners", "4")],
        requires: &[("samples_height <= 256", "a bin has at most 256 samples along an axis, not {samples_height}")],
        infer: most_samples,
        check: check_regions,
        formula: concat!(
            binned!("height", "2", "1"),
            binned!("width", "1", "0"),
            "weight = weight_height * weight_width
            term = where(counts_height and counts_width and weight > 0, weight * x[whole(rois[@k, 0]), @channels, at_height, at_width], 0)
            sum(term, samples_height, samples_width, corners) / max(grid_height * grid_width, 1)"
        ),
        look_alikes: &[
            ("takes the regions as y1, x1, y2, x2", "rois[@k, 2 => rois[@k, 0 + 1
                rois[@k, 1 => rois[@k, 2"),
            ("samples the corners of a bin's cells, and not their centres", "+ 0.5) * bin_ => + 0.0) * bin_"),
            ("takes every region from the first image", "whole(rois[@k, 0]) => 0"),
            ("takes the edge for a sample that is far outside", ">= -1 and => >= -1e9 and
                <= height => <= 1e9
                <= width => <= 1e9"),
        ],
        truth: Some(pooled),
        image_axes: 2,
        quick: || vec![regions(Normal, [2, 4, 16, 16], 16, "4"), regions(Ragged, [3, 5, 13, 19], 15, "5,3").attributes(&[("aligned", true)]).attribute("spatial_scale", 0.75)],
        nightly: || {
            let fixed = regions(Ragged, [1, 3, 33, 31], 9, "7").attribute("sampling_ratio", 2);
            [fixed].into_iter().chain(VALUE_SUITES.map(|suite| regions(suite, [2, 7, 11, 13], 17, "3"))).collect()
        },
        ..IMAGE
    },
];

/// The most samples that any bin takes along an axis, with one for a size that rounding makes larger.
fn most_samples(inputs: &Inputs, given: &Attributes) -> Attributes {
    let number = |name| given.get(name).map(Value::to_string).unwrap_or_default();
    let scale = number("spatial_scale").parse().unwrap_or(1.0);
    let bins = crate::parse_shape(&number("output_size"))
        .ok()
        .and_then(|it| it.into_iter().min())
        .unwrap_or(1);
    let rois = Vec::from_iter(inputs.get("rois").into_iter().flat_map(|it| it.values()));
    let longest = rois
        .as_chunks()
        .0
        .iter()
        .map(|[_, x1, y1, x2, y2]| (x2 - x1).max(y2 - y1))
        .fold(0.0, f64::max);
    [("max_samples".to_owned(), ((longest * scale / bins as f64 + 1.01) as u32).into())].into()
}

/// A region along one axis: where it starts, the size of a bin, and how far either may be off in f32.
fn bins(call: &Call, roi: &[f32; 5], axis: usize) -> [f64; 3] {
    let ([aligned, bins], scale) = (
        call.numbers(["aligned", ["out_height", "out_width"][axis]]),
        f64::from(call.real("spatial_scale")),
    );
    let [start, end] =
        [2, 4].map(|column| f64::from(roi[column - axis]) * scale - aligned as f64 / 2.0);
    let span = if aligned == 1 { end - start } else { (end - start).max(1.0) };
    [
        start,
        span / bins as f64,
        2.0 * COORDINATE_ROUNDINGS * ROUNDOFF * (start.abs() + end.abs() + 1.0),
    ]
}

fn check_regions(call: &Call) -> Result<(), String> {
    check_finite(call, "rois")?;
    let [batch, ratio, most] = call.numbers(["batch", "sampling_ratio", "max_samples"]);
    for (at, roi @ [image, x1, y1, x2, y2]) in call.floats("rois").as_chunks().0.iter().enumerate()
    {
        if image.fract() != 0.0 || !(0.0..batch as f32).contains(image) || x1 > x2 || y1 > y2 {
            return Err(format!(
                "region {at} must be an image from 0 to {}, then x1, y1, x2 and y2, not {roi:?}",
                batch - 1
            ));
        }
        if ratio == 0 && (0..2).any(|axis| bins(call, roi, axis)[1] > most as f64) {
            return Err(format!(
                "region {at} takes more samples than max_samples, which is {most}"
            ));
        }
    }
    Ok(())
}

fn pooled(call: &Call, _: Rules) -> Vec<Truth> {
    let ([channels, ratio], sides @ [height, width]) =
        (call.numbers(["channels", "sampling_ratio"]), call.numbers(["height", "width"]));
    let rois = call.floats("rois").as_chunks().0;
    let regions = Vec::from_iter(rois.iter().map(|roi| [0, 1].map(|axis| bins(call, roi, axis))));
    let (x, shape) = (call.floats("x"), call.output_shape());
    let of_bin = |at: usize| {
        let [region, channel, bin @ ..] =
            <[_; 4]>::try_from(index_of(at, shape)).expect("it has four axes");
        let (image, axes) = (
            &x[(rois[region][0] as usize * channels + channel) * height * width..],
            regions[region],
        );
        let sample = |place: [f64; 2]| match (0..2)
            .all(|axis| (-1.0..=sides[axis] as f64).contains(&place[axis]))
        {
            true => blend(
                [0, 1].map(|axis| place[axis].clamp(0.0, sides[axis] as f64 - 1.0)),
                |[row, col]| {
                    offset_of([0, row, col], [1, height, width]).map_or(0.0, |at| image[at])
                },
            ),
            false => [0.0; 2],
        };
        let mean = |grid: [usize; 2]| {
            let (mut value, mut allowance, count) = (0.0, 0.0, (grid[0] * grid[1]).max(1));
            for (row, col) in iproduct!(0..grid[0], 0..grid[1]) {
                let cell = |axis: usize| ([row, col][axis] as f64 + 0.5) / grid[axis] as f64;
                let place = [0, 1]
                    .map(|axis| axes[axis][0] + (bin[axis] as f64 + cell(axis)) * axes[axis][1]);
                let one = in_doubt(place, axes.map(|it| it[2]), sample);
                value += one.value;
                allowance += one.allowance * (1.0 + count as f64 / BLEND_ROUNDINGS).sqrt()
                    + growth(4 * count as u32 + 4) * one.value.abs();
            }
            Truth { value: value / count as f64, allowance: allowance / count as f64 }
        };
        // A bin whose size is within rounding of a whole number may take either count, unless it is that number.
        let grids = axes.map(|[_, size, doubt]| match ratio {
            0 if size.fract() != 0.0 => {
                [size, size - doubt, size + doubt].map(|it| it.ceil() as usize)
            }
            0 => [size as usize; 3],
            _ => [ratio; 3],
        });
        let own = [grids[0][0], grids[1][0]];
        let others =
            iproduct!(grids[0], grids[1]).map(<[_; 2]>::from).filter(|&it| it != own).map(mean);
        let truth = others
            .fold(mean(own), |all, it| all.or_formula(it.widened((it.value - all.value).abs())));
        if truth.value.is_nan() { Truth::UNDEFINED } else { truth }
    };
    (0..call.output_len()).into_par_iter().map(of_bin).collect()
}

/// Some lie partly outside the image, and some are smaller than a pixel. Special ones have whole corners.
fn boxes<const IS_SPECIAL: bool>(stream: &mut Stream, numbers: Numbers, count: usize) -> Vec<f64> {
    let region = |_| {
        let [[y1, y2], [x1, x2]] =
            [["height", "out_height"], ["width", "out_width"]].map(|names| {
                let [side, bins] = names.map(|name| numbers(name) as f64);
                let span = stream.uniform() * side.min(bins * numbers("max_samples") as f64 - 1.0);
                let start = stream.uniform() * (side + 4.0 - span) - 2.0 + stream.sample();
                [start, start + span].map(|it| if IS_SPECIAL { it.round() } else { it })
            });
        [stream.below(numbers("batch")) as f64, x1, y1, x2, y2]
    };
    (0..count / 5).flat_map(region).collect()
}

fn regions(suite: Suite, shape: [usize; 4], k: usize, output_size: &str) -> Template {
    let fill = Fill::Sized(if matches!(suite, Special | Cancelling) {
        boxes::<true>
    } else {
        boxes::<false>
    });
    let case = scan(suite, "x", &shape, Pixels::Intensities).filled("rois", &[k, 5], fill);
    case.attribute("output_size", output_size).attribute("max_samples", 3)
}
