//! A window that slides over padded images of any rank.

use super::{Machine, Variant};
use crate::Call;
use crate::tensor::index_of;

pub(super) struct Window {
    image: Vec<usize>,
    /// The coordinates of each of its taps, in row-major order.
    taps: Vec<Vec<usize>>,
    output: Vec<usize>,
    stride: usize,
    padding: usize,
    transposed: bool,
}

/// The ways to pad that a convolution is mistaken for.
pub(super) const PADDINGS: [Variant; 4] =
    [Variant::EdgePadding, Variant::ReflectedPadding, Variant::WrappedPadding, Variant::RowsRunOn];

impl Window {
    pub(super) fn new(call: &Call, size: &[usize], transposed: bool) -> Self {
        let [stride, padding] = call.numbers(["stride", "padding"]);
        let taps = (0..size.iter().product()).map(|tap| index_of(tap, size)).collect();
        let (image, output) = (call.shape("x")[2..].to_vec(), call.output_shape()[2..].to_vec());
        Self { image, taps, output, stride, padding, transposed }
    }

    pub(super) fn taps(&self) -> usize {
        self.taps.len()
    }

    /// The elements in one plane of the input.
    pub(super) fn plane(&self) -> usize {
        self.image.iter().product()
    }

    /// An output's plane, and where each tap lies within an input plane. `None` is padding.
    pub(super) fn over(&self, m: &Machine, output: usize) -> (usize, Vec<Option<usize>>) {
        let place = index_of(output, &self.output);
        let source = |tap: &Vec<usize>| {
            let mut axes = place.iter().zip(tap).zip(&self.image).enumerate();
            axes.try_fold(0, |at, (axis, ((&place, &tap), &length))| {
                if axis + 1 == self.image.len() && m.is(Variant::RowsRunOn) && !self.transposed {
                    let at = (at * length + place * self.stride + tap).checked_sub(self.padding);
                    return at.filter(|&at| at < self.plane());
                }
                Some(at * length + self.along(m, place, tap, length)?)
            })
        };
        (output / self.output.iter().product::<usize>(), self.taps.iter().map(source).collect())
    }

    fn along(&self, m: &Machine, place: usize, tap: usize, length: usize) -> Option<usize> {
        if self.transposed {
            let spread = (place + self.padding).checked_sub(tap)?;
            return Some(spread / self.stride)
                .filter(|&at| spread % self.stride == 0 && at < length);
        }
        let padding = if m.is(Variant::PaddedAfter) { 0 } else { self.padding };
        let (at, last) =
            ((place * self.stride + tap) as isize - padding as isize, length as isize - 1);
        let at = match m.settings.variant {
            Some(Variant::EdgePadding) => at.clamp(0, last),
            Some(Variant::ReflectedPadding) => last - (last - at.abs()).abs(),
            Some(Variant::WrappedPadding) => at.rem_euclid(last + 1),
            _ => at,
        };
        (0..=last).contains(&at).then_some(at as usize)
    }
}
