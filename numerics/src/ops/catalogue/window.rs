//! A window that slides over padded NCHW images or NCDHW volumes.

use crate::{Attribute, Call, Kind};

pub(super) const PADDING: Attribute = Attribute { name: "padding", kind: Kind::whole(0, 0) };

pub(super) const IMAGES: &str = "x[batch, channels, height, width]";

/// How many places a window takes along each axis. A last partial step is dropped.
pub(super) const OUT_HEIGHT: (&str, &str) =
    ("out_height", "(height + 2 * padding - kernel_height) / stride + 1");
pub(super) const OUT_WIDTH: (&str, &str) =
    ("out_width", "(width + 2 * padding - kernel_width) / stride + 1");

pub(super) const FITS: (&str, &str) = (
    "kernel_height <= height + 2 * padding and kernel_width <= width + 2 * padding",
    "a [{kernel_height}, {kernel_width}] window does not fit a [{height}, {width}] image",
);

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
