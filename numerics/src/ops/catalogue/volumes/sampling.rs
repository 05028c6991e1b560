//! Reading an image between its voxels, at a place that is known only to within rounding.

use crate::Truth;
use crate::float::{ROUNDOFF, UNDERFLOW};

/// The roundings of a coordinate that is worked out in f32, each at the size of its terms and of the image's
/// side. A kernel may go through coordinates from −1 to 1.
pub(super) const COORDINATE_ROUNDINGS: f64 = 4.0;

/// Those of the weights and of the sum, at the size of the largest voxel that is read.
pub(super) const BLEND_ROUNDINGS: f64 = 12.0;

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

/// The linear blend of the voxels around a place, and the size of the largest. That is NaN unless all are finite.
pub(super) fn blend<const N: usize>(place: [f64; N], read: impl Fn([i64; N]) -> f32) -> [f64; 2] {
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
pub(super) fn in_doubt<const N: usize>(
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
