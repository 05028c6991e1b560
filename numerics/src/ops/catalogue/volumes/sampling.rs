//! Images that are read between their voxels: under an affine map, or in regions of interest.

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special};
use congruence_schema::{Attributes, Value};
use itertools::iproduct;
use rayon::prelude::*;

use super::{
    Definition, IMAGE, Inputs, Measure, SIDES, check_finite, intensities, nightly, offset_of,
    place_of, quick, rank, scan,
};
use crate::draw::{Fill, Numbers, Pixels, Stream, Template, VALUE_SUITES, with_each};
use crate::float::{ROUNDOFF, Rules, UNDERFLOW, growth};
use crate::ops::geometry::Sizes;
use crate::tensor::index_of;
use crate::{Attribute, Call, Implied, Truth};

/// The roundings of a coordinate that is worked out in f32, each at the size of its terms and of the image's
/// side. A kernel may go through coordinates from −1 to 1.
const COORDINATE_ROUNDINGS: f64 = 4.0;

/// Those of the weights and of the sum, at the size of the largest voxel that is read.
const BLEND_ROUNDINGS: f64 = 12.0;

const MODES: [&str; 3] = ["constant", "nearest", "grid-constant"];
const NEW_SIDES: [&str; 3] = ["new_depth", "new_height", "new_width"];

/// Lines that give a corner's place `at_AXIS` and its `weight_AXIS`, from `place_AXIS`.
macro_rules! corner {
    ($axis:literal, $bit:literal) => {
        concat!(
            "share_",
            $axis,
            " = place_",
            $axis,
            " - floor(place_",
            $axis,
            ")
            at_",
            $axis,
            " = whole(floor(place_",
            $axis,
            ")) + (@corners >> ",
            $bit,
            " & 1)
            weight_",
            $axis,
            " = where(@corners >> ",
            $bit,
            " & 1 == 1, share_",
            $axis,
            ", 1 - share_",
            $axis,
            ")\n"
        )
    };
}

/// The same under an affine map. An image's matrix has no row or column for depth, and reads zero there.
macro_rules! mapped {
    ($axis:literal, $row:literal, $bit:literal) => {
        concat!(
            "given_",
            $axis,
            " = matrix[",
            $row,
            ", rank - 3] * @new_depth + matrix[",
            $row,
            ", rank - 2] * @new_height +
                matrix[",
            $row,
            ", rank - 1] * @new_width + matrix[",
            $row,
            ", rank]
            is_in_",
            $axis,
            " = given_",
            $axis,
            " >= 0 and given_",
            $axis,
            " <= ",
            $axis,
            " - 1
            near_",
            $axis,
            " = clip(given_",
            $axis,
            ", -(mode == 2), ",
            $axis,
            " - (mode != 2))
            place_",
            $axis,
            " = where(order == 0, floor(near_",
            $axis,
            " + 0.5), near_",
            $axis,
            ")\n",
            corner!($axis, $bit)
        )
    };
}

/// The same for a sample in a bin of a region, and whether that `counts_AXIS`.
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
        name: "affine_transform",
        meaning: "An image or a volume, read at matrix · (index, 1) for each index of the output, as SciPy's ndimage.affine_transform reads it. Order 0 takes the nearest voxel, and 1 is linear. An out_ size of 0 is that of x.",
        inputs: &["x[depth..., height, width]", "matrix[rank, terms]: float32"],
        outputs: &["out[new_depth..., new_height, new_width]"],
        attributes: &[
            Attribute::whole("order", 0, 1),
            Attribute::choice("mode", &MODES),
            Attribute::real("cval", 0.0),
            Attribute::whole("out_depth", 0, 0),
            Attribute::whole("out_height", 0, 0),
            Attribute::whole("out_width", 0, 0),
        ],
        sizes: &[("terms", "rank + 1"), ("corners", "8")],
        measure: Some(Measure { names: &["rank", "new_depth", "new_height", "new_width"], values: new_sides }),
        requires: &[("order <= 1", "order must be 0 or 1, not {order}")],
        prepare: without_last_row,
        check: |call| check_finite(call, "matrix"),
        formula: concat!(
            mapped!("depth", "rank - 3", "2"),
            mapped!("height", "rank - 2", "1"),
            mapped!("width", "rank - 1", "0"),
            "weight = weight_depth * weight_height * weight_width
            read = x[at_depth, at_height, at_width]
            blend = sum(where(weight == 0, 0, weight * where(exists(read), read, cval)), corners)
            where(mode > 0 or (is_in_depth and is_in_height and is_in_width), blend, cval)"
        ),
        look_alikes: &[
            ("puts the origin at the corner of the first voxel", "@new_depth => (@new_depth + 0.5)
                @new_height => (@new_height + 0.5)
                @new_width + => (@new_width + 0.5) - 0.5 +"),
            ("takes the voxel below, and not the nearest", "+ 0.5), near_ => ), near_"),
            ("leaves out the translation", ", rank] => , rank + 1]"),
        ],
        truth: Some(transformed),
        ties: Some(["read other voxels, where a coordinate is within rounding of an edge or of halfway", "Either is right. To have the same, work each coordinate out in f32 from its first term to its last."]),
        image_axes: 3,
        quick: || {
            let [volume, image] = quick(turned).try_into().expect("there are two");
            vec![volume, image.attribute("mode", "grid-constant").attributes(&[("out_height", 37), ("out_width", 29)])]
        },
        nightly: || {
            let nearest = turned(Ragged, &[33, 37]).attribute("order", 0).attribute("cval", -1.5);
            [with_each(nightly(turned), "mode", &MODES), vec![nearest]].concat()
        },
        ..IMAGE
    },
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

fn new_sides(sizes: &Sizes) -> Result<Vec<Vec<usize>>, String> {
    let rank = rank(sizes)?;
    if let Some(shape) = sizes.shape("matrix").filter(|it| *it != [rank, rank + 1]) {
        return Err(format!(
            "matrix must be [{rank}, {}], with the offset as its last column, not {shape:?}",
            rank + 1
        ));
    }
    let side = |own, given| {
        vec![Some(sizes.number(given)).filter(|&it| it > 0).unwrap_or(sizes.number(own))]
    };
    let depth = if rank == 3 { side("depth", "out_depth") } else { Vec::new() };
    Ok(vec![vec![rank], depth, side("height", "out_height"), side("width", "out_width")])
}

/// A matrix in homogeneous coordinates has one more row, which says nothing.
fn without_last_row(inputs: &mut Inputs) -> Result<(), String> {
    let rank = inputs.get("x").map_or(0, |x| x.shape().len());
    if let Some(matrix) = inputs.get_mut("matrix").filter(|it| it.shape() == [rank + 1; 2]) {
        let kept = rank * (rank + 1);
        if !matrix.values().skip(kept).eq((0..=rank).map(|at| f64::from(at == rank))) {
            return Err("the last row of a square matrix must be zeros and a one".to_owned());
        }
        *matrix = matrix.part(0..kept).reshaped(&[rank, rank + 1]).expect("it has those rows");
    }
    intensities(inputs)
}

/// The linear blend of the voxels around a place, and the size of the largest. That is NaN unless all are finite.
fn blend<const N: usize>(place: [f64; N], read: impl Fn([i64; N]) -> f32) -> [f64; 2] {
    let low = place.map(f64::floor);
    (0..1 << N).fold([0.0; 2], |[sum, largest], corner: i64| {
        let value =
            f64::from(read(std::array::from_fn(|axis| low[axis] as i64 + (corner >> axis & 1))));
        let weight =
            |axis: usize| 1.0 - (low[axis] + (corner >> axis & 1) as f64 - place[axis]).abs();
        [sum + value * (0..N).map(weight).product::<f64>(), largest.max(value.abs()) + 0.0 * value]
    })
}

/// A sample at a place that each kernel knows only to within a doubt. The corners of that box bound a blend, and
/// show both sides of any step.
fn in_doubt<const N: usize>(
    place: [f64; N],
    doubt: [f64; N],
    sample: impl Fn([f64; N]) -> [f64; 2],
) -> Truth {
    let [value, largest] = sample(place);
    let moved = |corner: usize| {
        let [other, size] = sample(std::array::from_fn(|axis| {
            place[axis] + [-1.0, 1.0][corner >> axis & 1] * doubt[axis]
        }));
        (other - value).abs() + BLEND_ROUNDINGS * ROUNDOFF * size.max(largest) + 0.0 * size
    };
    let reach =
        (0..1 << N).map(moved).fold(0.0 * largest, |a, b| if b > a || b.is_nan() { b } else { a });
    // Kernels differ on whether a weight of zero reads its voxel.
    if reach.is_finite() {
        Truth { value, allowance: reach + BLEND_ROUNDINGS * UNDERFLOW }
    } else {
        Truth::UNDEFINED
    }
}

fn transformed(call: &Call, _: Rules) -> Vec<Truth> {
    let (sides, new_sides, [rank, order, mode]) =
        (call.numbers(SIDES), call.numbers(NEW_SIDES), call.numbers(["rank", "order", "mode"]));
    let (x, matrix, cval) = (call.floats("x"), call.floats("matrix"), call.real("cval"));
    let entry = |row: usize, col: usize| {
        let place = (row + rank).checked_sub(3).zip((col + rank).checked_sub(3));
        place.map_or(0.0, |(row, col)| f64::from(matrix[row * (rank + 1) + col]))
    };
    let (last, margin) = (sides.map(|side| side as f64 - 1.0), f64::from(mode == 2));
    let of_voxel = |at: usize| {
        let index = place_of(at, new_sides);
        let terms = [0, 1, 2].map(|row| {
            [0, 1, 2, 3].map(|col| entry(row, col) * index.get(col).map_or(1.0, |&it| it as f64))
        });
        let (centre, sizes) = (
            terms.map(|it| it.iter().sum::<f64>()),
            terms.map(|it| it.iter().map(|it| it.abs()).sum::<f64>()),
        );
        // Where every sum of the terms is exact, no kernel may take an edge to be outside.
        let is_exact = [0, 1, 2].map(|axis| {
            sizes[axis] < 4_096.0 && terms[axis].iter().all(|it| (it * 4_096.0).fract() == 0.0)
        });
        let sample = |place: [f64; 3]| {
            let is_in = |axis: usize| {
                (0.0..=last[axis]).contains(if is_exact[axis] {
                    &centre[axis]
                } else {
                    &place[axis]
                })
            };
            let near = [0, 1, 2].map(|axis| place[axis].clamp(-margin, last[axis] + margin));
            let read = |place| {
                offset_of(place, sides).map_or(if mode == 2 { cval } else { 0.0 }, |at| x[at])
            };
            match order {
                _ if mode == 0 && !(0..3).all(is_in) => [cval.into(), 0.0],
                0 => blend([], |[]| read(near.map(|it| (it + 0.5).floor() as i64))),
                _ => blend(near, read),
            }
        };
        let doubt =
            [0, 1, 2].map(|axis| COORDINATE_ROUNDINGS * ROUNDOFF * (sizes[axis] + last[axis]));
        in_doubt(centre, doubt, sample)
    };
    (0..call.output_len()).into_par_iter().map(of_voxel).collect()
}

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

/// A small turn, shear and zoom about the centre. A special one is a flip and a shift of whole and half voxels.
fn matrix<const IS_SPECIAL: bool>(stream: &mut Stream, numbers: Numbers, _: usize) -> Vec<f64> {
    let axes = 3 - numbers("rank")..3;
    let row = |row: usize| {
        let [last, new_last] =
            [SIDES, NEW_SIDES].map(|names| names.map(|name| numbers(name) as f64 - 1.0));
        let entry = |col: usize| match IS_SPECIAL {
            true => f64::from(row == col) * if row == 1 { -1.0 } else { 1.0 },
            false => {
                (f64::from(row == col) + stream.sample() / 8.0) * (last[row] + 1.0)
                    / (new_last[col] + 1.0)
            }
        };
        let mut entries = Vec::from_iter(axes.clone().map(entry));
        let moved: f64 =
            entries.iter().zip(axes.clone()).map(|(entry, col)| entry * new_last[col] / 2.0).sum();
        let shift = if IS_SPECIAL {
            [0.0, 1.0, 0.5][row]
        } else {
            stream.sample() * last[row].min(1.0) / 4.0
        };
        entries.push(last[row] / 2.0 - moved + shift);
        entries
    };
    axes.clone().flat_map(row).collect()
}

fn turned(suite: Suite, shape: &[usize]) -> Template {
    let fill = Fill::Sized(if suite == Special { matrix::<true> } else { matrix::<false> });
    let case = scan(suite, "x", shape, Pixels::Intensities).in_suite(Special, "x", Fill::Sprinkled);
    case.filled("matrix", &[shape.len(), shape.len() + 1], fill)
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
