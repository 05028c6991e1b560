//! A window that slides over padded images of any rank, as the truth and the replay of a convolution see it.

use super::Call;
use crate::tensor::index_of;

pub(crate) struct Window {
    /// The axes of x that follow its batch and channels, and those of the output.
    pub image: Vec<usize>,
    output: Vec<usize>,
    /// The coordinates of each of its taps, in row-major order.
    taps: Vec<Vec<usize>>,
    /// Along each axis.
    strides: Vec<usize>,
    dilations: Vec<usize>,
    /// What goes before the image.
    pub padding: Vec<usize>,
    /// The channels that one output sums over.
    pub channels: usize,
    groups: usize,
    pub filters: usize,
    pub is_transposed: bool,
}

impl Window {
    pub(crate) fn new(call: &Call, size: &[usize]) -> Self {
        let axes = &["depth", "height", "width"][3 - size.len()..];
        let along = |name| {
            Vec::from_iter(axes.iter().map(|axis| call.numbers([&format!("{name}_{axis}")])[0]))
        };
        let [strides, dilations, padding] = ["stride", "dilation", "padding"].map(along);
        let taps = (0..size.iter().product()).map(|tap| index_of(tap, size)).collect();
        let (image, output) = (call.shape("x")[2..].to_vec(), call.output_shape()[2..].to_vec());
        let groups = call.find_number("groups").unwrap_or(1);
        let (channels, filters) = (call.shape("x")[1] / groups, call.output_shape()[1]);
        let is_transposed = call.find_number("output_padding_width").is_some();
        Self {
            image,
            output,
            taps,
            strides,
            dilations,
            padding,
            channels,
            groups,
            filters,
            is_transposed,
        }
    }

    pub(crate) fn taps(&self) -> usize {
        self.taps.len()
    }

    /// The elements in one plane of x.
    pub(crate) fn area(&self) -> usize {
        self.image.iter().product()
    }

    /// The elements in one plane of the output.
    pub(crate) fn places(&self) -> usize {
        self.output.iter().product()
    }

    pub(crate) fn filters_per_group(&self) -> usize {
        self.filters / self.groups
    }

    /// The plane of the output that holds a position.
    pub(crate) fn plane_of(&self, at: usize) -> usize {
        at / self.places()
    }

    pub(crate) fn filter_of(&self, at: usize) -> usize {
        self.plane_of(at) % self.filters
    }

    /// For one output of a convolution: where a channel's plane begins in x, and its kernel in the weight.
    pub(crate) fn starts(&self, at: usize) -> impl Fn(usize) -> (usize, usize) {
        let Self { channels, groups, filters, is_transposed, .. } = *self;
        let (image, filter) = (self.plane_of(at) / filters, self.filter_of(at));
        let (area, taps) = (self.area(), self.taps());
        let per_group = self.filters_per_group();
        let first = filter / per_group * channels;
        move |channel| {
            let kernel = if is_transposed {
                (first + channel) * per_group + filter % per_group
            } else {
                filter * channels + channel
            };
            ((image * groups * channels + first + channel) * area, kernel * taps)
        }
    }

    /// Where each tap of one output lies within a plane of x. `None` is padding, or in a transposed
    /// convolution a tap that carries nothing there.
    ///
    /// `read` is given an axis and a coordinate along it, which may lie outside the image. It says
    /// which coordinate is read, if any. [`Window::inside`] is the right way.
    pub(crate) fn sources(
        &self,
        at: usize,
        read: impl Fn(usize, isize) -> Option<isize>,
    ) -> Vec<Option<usize>> {
        let place = index_of(at, &self.output);
        let source = |tap: &Vec<usize>| {
            let offset = (0..place.len()).try_fold(0, |outer, axis| {
                let (stride, padding, reach) =
                    (self.strides[axis], self.padding[axis], tap[axis] * self.dilations[axis]);
                let along = if self.is_transposed {
                    let spread = (place[axis] + padding).checked_sub(reach)?;
                    (spread % stride == 0).then_some((spread / stride) as isize)?
                } else {
                    (place[axis] * stride + reach) as isize - padding as isize
                };
                Some(outer * self.image[axis] as isize + read(axis, along)?)
            });
            usize::try_from(offset?).ok().filter(|&offset| offset < self.area())
        };
        self.taps.iter().map(source).collect()
    }

    /// A coordinate along an axis, unless it is in the padding.
    pub(crate) fn inside(&self, axis: usize, along: isize) -> Option<isize> {
        (0..self.image[axis] as isize).contains(&along).then_some(along)
    }
}
