//! The picture of an image or a volume that a cell keeps.

use congruence_schema::{Plane, Real, Slices};
use itertools::iproduct;

use super::Pair;
use crate::Call;
use crate::tensor::{index_of, strides};

/// The most pixels along a side of an image, and of each of a volume's three slices.
const SIDES: [usize; 2] = [48, 32];

/// Through an element, if the op's output is images or volumes.
pub(super) fn through(at: usize, call: &Call, pair: Pair) -> Option<Slices> {
    let shape = call.output_shape();
    let (index, strides, last) = (index_of(at, shape), strides(shape), shape.len().checked_sub(1)?);
    let (side, shown) = match call.entry.definition.image_axes.min(shape.len()) {
        2 => (SIDES[0], vec![[last - 1, last]]),
        3 => (SIDES[1], vec![[last - 1, last], [last - 2, last], [last - 2, last - 1]]),
        _ => return None,
    };
    // Each pixel has the kernel's value, the oracle's and their gap, at the element where that is widest.
    let pixels = |&axes: &[usize; 2]| {
        let size = axes.map(|axis| shape[axis]);
        let step = size[0].max(size[1]).div_ceil(side);
        let corner = at - axes.iter().map(|&axis| index[axis] * strides[axis]).sum::<usize>();
        let pixel = |(top, left): (usize, usize)| {
            let within = iproduct!(top..size[0].min(top + step), left..size[1].min(left + step));
            let places =
                within.map(|(row, col)| corner + row * strides[axes[0]] + col * strides[axes[1]]);
            let widest = places.reduce(|a, b| if pair.gap(b) > pair.gap(a) { b } else { a });
            widest.map_or([0.0; 3], |at| [pair.ours.value(at), pair.stock.value(at), pair.gap(at)])
        };
        let corners = iproduct!((0..size[0]).step_by(step), (0..size[1]).step_by(step));
        (axes, size, step, Vec::from_iter(corners.map(pixel)))
    };
    // A volume that is one voxel deep is an image.
    let is_shown = |(nth, axes): &(usize, &[usize; 2])| *nth == 0 || shape[axes[0]] > 1;
    let planes = Vec::from_iter(shown.iter().enumerate().filter(is_shown).map(|it| pixels(it.1)));
    let finite = |part: usize| {
        planes.iter().flat_map(|it| &it.3).map(move |it| it[part]).filter(|it| it.is_finite())
    };
    // The oracle sets the greys, so that one wild element does not wash the picture out.
    let [low, high] = [f64::min, f64::max].map(|extreme| finite(1).reduce(extreme).unwrap_or(0.0));
    let top = finite(2).fold(0.0, f64::max);
    let levels = f64::from(Plane::LEVELS - 1);
    let digit = |pixel: &[f64; 3], part: usize| {
        let level = match part {
            2 => (levels * pixel[2] / top).ceil(),
            _ => (levels * (pixel[part] - low) / (high - low)).round(),
        };
        let digit = char::from_digit(level.min(levels) as u32, Plane::LEVELS);
        match digit.filter(|_| pixel[part].is_finite()) {
            Some(_) if level.is_nan() => '0',
            digit => digit.unwrap_or(Plane::NOT_FINITE),
        }
    };
    let plane = |(axes, size, step, pixels): &(_, _, _, Vec<_>)| {
        let [ours, stock, residual] =
            [0, 1, 2].map(|part| pixels.iter().map(|it| digit(it, part)).collect());
        Plane { axes: *axes, size: *size, step: *step, ours, stock, residual }
    };
    let planes = planes.iter().map(plane).collect();
    Some(Slices { index, low: Real(low), high: Real(high), top: Real(top), planes })
}
