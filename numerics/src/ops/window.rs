//! A window that slides over padded NCHW images.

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

#[derive(Clone, Copy)]
pub(super) struct Window {
    image: [usize; 2],
    size: [usize; 2],
    stride: usize,
    padding: usize,
}

impl Window {
    pub(super) fn new(call: &Call, size: [usize; 2]) -> Self {
        let ([stride, padding], x) = (call.numbers(["stride", "padding"]), call.shape("x"));
        Self { image: [x[2], x[3]], size, stride, padding }
    }

    /// How many places it takes down and across. A last partial step is dropped.
    pub(super) fn places(self) -> Result<[usize; 2], String> {
        let along = |axis: usize| {
            Some(
                (self.image[axis] + 2 * self.padding).checked_sub(self.size[axis])? / self.stride
                    + 1,
            )
        };
        let too_large =
            || format!("a {:?} window does not fit a {:?} image", self.size, self.image);
        along(0).zip(along(1)).map(Into::into).ok_or_else(too_large)
    }

    /// What lies under the window at one place of one plane, row by row; `None` is padding.
    pub(super) fn over(
        self,
        x: &[f32],
        plane: usize,
        [row, col]: [usize; 2],
    ) -> impl Iterator<Item = Option<f32>> {
        let [height, width] = self.image;
        let inside = move |place: usize, offset: usize, length: usize| {
            (place * self.stride + offset).checked_sub(self.padding).filter(|&at| at < length)
        };
        (0..self.size[0]).flat_map(move |down| {
            (0..self.size[1]).map(move |across| {
                Some(
                    x[(plane * height + inside(row, down, height)?) * width
                        + inside(col, across, width)?],
                )
            })
        })
    }
}
