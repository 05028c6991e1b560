//! Ops on images and volumes, with the conventions of SciPy's ndimage unless they say otherwise.
//!
//! Axes are depth, height and width. A coordinate is an index, so the origin is the centre of the first voxel.

#[macro_use]
mod sampling;

pub(in crate::ops) mod affine;
pub(in crate::ops) mod boxes;
pub(in crate::ops) mod cubes;
#[macro_use]
pub(in crate::ops) mod distance;
pub(in crate::ops) mod filters;
pub(in crate::ops) mod histogram;
pub(in crate::ops) mod regions;
pub(in crate::ops) mod roi_align;
pub(in crate::ops) mod surface;

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged};

use super::{Definition, Inputs, Measure, Rounds};
use crate::draw::{Fill, Pixels, Template, VALUE_SUITES};
use crate::ops::geometry::Sizes;
use crate::{Attribute, Call, Kind};

const IMAGE: Definition = Definition {
    domain: "image",
    rounds: Rounds::Never,
    prepare: intensities,
    ..Definition::DEFAULT
};

const SEGMENTATION: Definition =
    Definition { domain: "segmentation", rounds: Rounds::Never, ..Definition::DEFAULT };

const SIDES: [&str; 3] = ["depth", "height", "width"];

const fn spacing(name: &'static str) -> Attribute {
    Attribute { name, kind: Kind::Real { least: 1e-6, default: Some(1.0) } }
}

/// The distance between neighbouring voxels along each axis.
const SPACING: [Attribute; 3] =
    [spacing("spacing_depth"), spacing("spacing_height"), spacing("spacing_width")];

fn spacings(call: &Call) -> [f32; 3] {
    SPACING.map(|it| call.real(it.name))
}

fn check_spacing(call: &Call) -> Result<(), String> {
    match spacings(call).into_iter().find(|&it| it > 1e6) {
        Some(spacing) => Err(format!("a spacing must be at most 1e6, not {spacing}")),
        None => Ok(()),
    }
}

/// Gives a case the voxels of a CT scan with thick slices.
fn anisotropic(case: Template) -> Template {
    SPACING
        .iter()
        .zip([2.5, 0.7, 0.8])
        .fold(case, |case, (it, value)| case.attribute(it.name, value))
}

/// For an op that takes one image or one volume.
const RANK: Measure = Measure { names: &["rank"], values: |sizes| Ok(vec![vec![rank(sizes)?]]) };

fn rank(sizes: &Sizes) -> Result<usize, String> {
    match sizes.first_shape() {
        shape @ ([_, _] | [_, _, _]) => Ok(shape.len()),
        shape => Err(format!("it takes one image or one volume, with 2 or 3 axes, not {shape:?}")),
    }
}

/// Scanners store intensities as integers, and boxes and weights often are too.
fn intensities(inputs: &mut Inputs) -> Result<(), String> {
    let is_real = |name: &str| !["footprint", "labels"].contains(&name);
    for (name, input) in
        inputs.iter_mut().filter(|(name, it)| is_real(name) && !it.dtype().is_float())
    {
        *input = input
            .exactly_as(Dtype::Float32)
            .ok_or(format!("{name} holds an integer that float32 does not have"))?;
    }
    Ok(())
}

/// For an op that takes a batch of volumes, an image is a volume that is one voxel deep.
fn deepened(inputs: &mut Inputs) -> Result<(), String> {
    for input in inputs.values_mut() {
        if let [height, width] = *input.shape() {
            *input = input.clone().reshaped(&[1, height, width]).expect("it has as many elements");
        }
    }
    Ok(())
}

fn check_finite(call: &Call, name: &str) -> Result<(), String> {
    match call.floats(name).iter().find(|it| it.is_nan() || it.abs() > 1e18) {
        Some(value) => Err(format!("{name} must be finite and at most 1e18 in size, not {value}")),
        None => Ok(()),
    }
}

fn place_of(at: usize, [_, height, width]: [usize; 3]) -> [usize; 3] {
    [at / width / height, at / width % height, at % width]
}

/// The offset of a voxel, if it is inside.
fn offset_of(place: [i64; 3], sides: [usize; 3]) -> Option<usize> {
    let step = |outer: usize, (at, side): (i64, usize)| {
        Some(outer * side + usize::try_from(at).ok().filter(|&it| it < side)?)
    };
    place.into_iter().zip(sides).try_fold(0, step)
}

/// A case with one input, each run of whose last three axes or fewer is a volume.
fn scan(suite: Suite, name: &'static str, shape: &[usize], pixels: Pixels) -> Template {
    Template::new(suite).filled(name, shape, Fill::Images(suite, pixels))
}

/// The `quick` cases of an op on one image or volume: a round volume and a ragged image.
fn quick(case: impl Fn(Suite, &[usize]) -> Template) -> Vec<Template> {
    vec![case(Normal, &[8, 8, 16]), case(Ragged, &[31, 35])]
}

/// A ragged volume, one that is thinner than any window, and each value suite.
fn nightly(case: impl Fn(Suite, &[usize]) -> Template) -> Vec<Template> {
    let ragged = [case(Ragged, &[7, 9, 17]), case(Ragged, &[2, 1, 257])];
    ragged.into_iter().chain(VALUE_SUITES.map(|suite| case(suite, &[9, 11, 13]))).collect()
}
