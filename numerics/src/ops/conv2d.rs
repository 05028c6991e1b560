//! Convolution. Each output sums over channel, kernel row and kernel column, then adds its bias.

use congruence_schema::Suite::{self, Normal, Ragged, Sparse};

use super::window::{self, PADDING, Window};
use super::{Definition, Geometry};
use crate::case::Layout;
use crate::draw::Fill;
use crate::sum::Dots;
use crate::tensor::coordinates;
use crate::{Attribute, Call, Input, Kind};

pub(super) const CONV2D: Definition = Definition {
    inputs: &[Input::required("x"), Input::required("weight"), Input::optional("bias")],
    attributes: &[
        Attribute { name: "stride", kind: Kind::Whole { least: 1, default: 1 } },
        PADDING,
    ],
    geometry,
    reference: |call| Convolution::of(call).reference(),
    truth: |call, _| Convolution::of(call).truth(),
    order_blind: |call| Convolution::of(call).order_blind(),
    quick: || {
        vec![
            layout(Normal, [1, 3, 16, 16], [8, 3, 3, 3])
                .input("bias", &[8])
                .attribute("padding", 1),
            layout(Normal, [2, 16, 32, 32], [32, 16, 3, 3]),
            layout(Ragged, [3, 5, 17, 33], [7, 5, 3, 5])
                .input("bias", &[7])
                .attribute("stride", 2)
                .attribute("padding", 2),
            layout(Sparse, [1, 65, 9, 11], [17, 65, 3, 3]),
        ]
    },
};

fn geometry(call: &Call) -> Result<Geometry, String> {
    let x @ [batch, channels, ..] = window::image_shape(call)?;
    let [filters, _, height, width] =
        call.axes("weight", ["out_channels", "channels", "kernel_height", "kernel_width"])?;
    call.expect_shape("weight", &[filters, channels, height, width])?;
    call.expect_shape("bias", &[filters])?;
    let [down, across] = Window::new(call, [height, width]).places()?;
    let mut geometry = window::image_geometry(x, [batch, filters, down, across]);
    geometry.sizes.extend([("kernel_height", height), ("kernel_width", width)]);
    Ok(geometry)
}

struct Convolution<'a> {
    x: &'a [f32],
    weight: &'a [f32],
    bias: Option<&'a [f32]>,
    channels: usize,
    window: Window,
    output: [usize; 4],
}

impl<'a> Convolution<'a> {
    fn of(call: &'a Call) -> Self {
        Self {
            x: call.floats("x"),
            weight: call.floats("weight"),
            bias: call.optional_floats("bias"),
            channels: call.shape("x")[1],
            window: Window::new(call, call.numbers(["kernel_height", "kernel_width"])),
            output: window::output_shape(call),
        }
    }
}

impl Dots for Convolution<'_> {
    fn count(&self) -> usize {
        self.output.iter().product()
    }

    fn factors(&self, at: usize) -> impl Iterator<Item = (f32, f32)> {
        let [image, filter, row, col] = coordinates(at, self.output);
        let planes = image * self.channels..(image + 1) * self.channels;
        let patch = planes.flat_map(move |plane| self.window.over(self.x, plane, [row, col]));
        let weight = &self.weight[filter * self.weight.len() / self.output[1]..];
        patch.map(|x| x.unwrap_or(0.0)).zip(weight.iter().copied())
    }

    fn bias(&self, at: usize) -> Option<f32> {
        self.bias.map(|bias| bias[coordinates(at, self.output)[1]])
    }
}

fn layout(suite: Suite, x: [usize; 4], weight: [usize; 4]) -> Layout {
    let sparse = Fill::sparse(weight[1..].iter().product());
    Layout::new(suite).input("x", &x).terms("weight", &weight, sparse)
}
