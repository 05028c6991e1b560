//! Images and volumes that are read under an affine map.

use congruence_schema::Suite::{self, Ragged, Special};
use rayon::prelude::*;

use super::sampling::{COORDINATE_ROUNDINGS, blend, in_doubt};
use super::{
    Definition, IMAGE, Inputs, Measure, SIDES, check_finite, intensities, nightly, offset_of,
    place_of, quick, rank, scan,
};
use crate::draw::{Fill, Numbers, Pixels, Stream, Template, with_each};
use crate::float::{ROUNDOFF, Rules};
use crate::ops::geometry::Sizes;
use crate::{Attribute, Call, Truth};

const MODES: [&str; 3] = ["constant", "nearest", "grid-constant"];
const NEW_SIDES: [&str; 3] = ["new_depth", "new_height", "new_width"];

/// Lines that give a corner's place and weight under the map. An image's matrix has no row or column for depth, and reads zero there.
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

pub(in crate::ops) const OPS: &[Definition] = &[Definition {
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
    measure: Some(Measure {
        names: &["rank", "new_depth", "new_height", "new_width"],
        values: new_sides,
    }),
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
        (
            "puts the origin at the corner of the first voxel",
            "@new_depth => (@new_depth + 0.5)
                @new_height => (@new_height + 0.5)
                @new_width + => (@new_width + 0.5) - 0.5 +",
        ),
        ("takes the voxel below, and not the nearest", "+ 0.5), near_ => ), near_"),
        ("leaves out the translation", ", rank] => , rank + 1]"),
    ],
    truth: Some(transformed),
    ties: Some([
        "read other voxels, where a coordinate is within rounding of an edge or of halfway",
        "Either is right. To have the same, work each coordinate out in f32 from its first term to its last.",
    ]),
    image_axes: 3,
    quick: || {
        let [volume, image] = quick(turned).try_into().expect("there are two");
        vec![
            volume,
            image
                .attribute("mode", "grid-constant")
                .attributes(&[("out_height", 37), ("out_width", 29)]),
        ]
    },
    nightly: || {
        let nearest = turned(Ragged, &[33, 37]).attribute("order", 0).attribute("cval", -1.5);
        [with_each(nightly(turned), "mode", &MODES), vec![nearest]].concat()
    },
    ..IMAGE
}];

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
