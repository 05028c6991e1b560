//! A window that slides over padded NCHW images or NCDHW volumes.

use super::Geometry;
use crate::{Attribute, Call, Kind};

pub(super) const PADDING: Attribute =
    Attribute { name: "padding", kind: Kind::Whole { least: 0, default: 0 } };

pub(super) fn image_shape(call: &Call) -> Result<[usize; 4], String> {
    call.axes("x", ["batch", "channels", "height", "width"])
}

/// The geometry of an op from NCHW images to NCHW images.
pub(super) fn image_geometry(input: [usize; 4], output: [usize; 4]) -> Geometry {
    let names = ["batch", "channels", "height", "width", "out_channels", "out_height", "out_width"];
    let sizes = input.into_iter().chain(output.into_iter().skip(1));
    Geometry::new(&output, &names.into_iter().zip(sizes).collect::<Vec<_>>())
}

pub(super) fn output_shape(call: &Call) -> [usize; 4] {
    call.numbers(["batch", "out_channels", "out_height", "out_width"])
}

/// A window over the `N` axes of x that follow its batch and channels.
#[derive(Clone, Copy)]
pub(super) struct Window<const N: usize> {
    image: [usize; N],
    size: [usize; N],
    stride: usize,
    padding: usize,
}

impl<const N: usize> Window<N> {
    pub(super) fn new(call: &Call, size: [usize; N]) -> Self {
        let [stride, padding] = call.numbers(["stride", "padding"]);
        Self { image: spatial(call.shape("x")), size, stride, padding }
    }

    /// How many places it takes along each axis. A last partial step is dropped.
    pub(super) fn places(self) -> Result<[usize; N], String> {
        let room = |axis: usize| (self.image[axis] + 2 * self.padding).checked_sub(self.size[axis]);
        along_each(|axis| Some(room(axis)? / self.stride + 1)).ok_or_else(|| {
            format!("a {:?} window does not fit a {:?} image", self.size, self.image)
        })
    }

    /// The size of the smallest image over which it takes one place for each element of x.
    pub(super) fn transposed_places(self) -> Result<[usize; N], String> {
        let last = |axis: usize| (self.image[axis] - 1) * self.stride + self.size[axis] - 1;
        along_each(|axis| Some(last(axis).checked_sub(2 * self.padding)? + 1))
            .ok_or_else(|| format!("a padding of {} leaves no output", self.padding))
    }

    /// What lies under the window at one place of one plane, row by row; `None` is padding.
    pub(super) fn over(
        self,
        x: &[f32],
        plane: usize,
        place: [usize; N],
    ) -> impl Iterator<Item = Option<f32>> {
        self.read(x, plane, move |axis, offset| {
            (place[axis] * self.stride + offset).checked_sub(self.padding)
        })
    }

    /// For each position in the window, the element of one plane that the transpose carries through
    /// it to this place, if there is one.
    pub(super) fn onto(
        self,
        x: &[f32],
        plane: usize,
        place: [usize; N],
    ) -> impl Iterator<Item = Option<f32>> {
        self.read(x, plane, move |axis, offset| {
            let start = (place[axis] + self.padding).checked_sub(offset)?;
            (start % self.stride == 0).then_some(start / self.stride)
        })
    }

    /// One element for each position in the window. `source` gives its coordinate along an axis.
    fn read(
        self,
        x: &[f32],
        plane: usize,
        source: impl Fn(usize, usize) -> Option<usize>,
    ) -> impl Iterator<Item = Option<f32>> {
        let mut offset = [0; N];
        (0..self.size.iter().product()).map(move |_: usize| {
            let at = (0..N).try_fold(plane, |outer, axis| {
                let inner = source(axis, offset[axis]).filter(|&at| at < self.image[axis])?;
                Some(outer * self.image[axis] + inner)
            });
            // Counting with a carry spares a division for each term.
            for axis in (0..N).rev() {
                offset[axis] += 1;
                if offset[axis] < self.size[axis] {
                    break;
                }
                offset[axis] = 0;
            }
            at.map(|at| x[at])
        })
    }
}

/// The axes of a shape after its first two.
pub(super) fn spatial<const N: usize>(shape: &[usize]) -> [usize; N] {
    std::array::from_fn(|axis| shape[2 + axis])
}

fn along_each<const N: usize>(length: impl Fn(usize) -> Option<usize>) -> Option<[usize; N]> {
    (0..N).map(length).collect::<Option<Vec<_>>>()?.try_into().ok()
}
