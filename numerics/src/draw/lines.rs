//! Inputs that are drawn line by line, along the axis that an op reduces.

use std::collections::BTreeSet;

use super::Stream;
use crate::Format;

/// Few enough terms that the any-order bound rejects TF32, bf16 and f16 accumulation.
const SPARSE_TERMS: usize = 16;

/// An input seen as `[_, span, stride]`, in which the terms of one output lie along `span`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lines {
    pub span: usize,
    pub stride: usize,
    /// The value of a term that does not count.
    pub absent: f32,
    /// No finite term is larger. It keeps a correct kernel's f32 intermediates from overflowing.
    pub ceiling: f64,
}

impl Lines {
    /// Consecutive runs of `span`, whose squares and products can be summed in f32.
    pub(crate) fn of(span: usize) -> Self {
        Self { span, stride: 1, absent: 0.0, ceiling: (1_u64 << 50) as f64 }
    }

    /// The same, for an op that takes any finite value.
    pub(crate) fn unlimited(span: usize) -> Self {
        Self { ceiling: f64::INFINITY, ..Self::of(span) }
    }

    pub(crate) fn strided(span: usize, stride: usize) -> Self {
        Self { stride, ..Self::of(span) }
    }

    /// The greatest term.
    pub(super) fn top(self, format: Format) -> f64 {
        self.ceiling.min(format.greatest())
    }

    /// Lays out the lines that `line` gives for each number.
    pub(super) fn fill(self, count: usize, mut line: impl FnMut(usize) -> Vec<f64>) -> Vec<f64> {
        let Self { span, stride, .. } = self;
        let mut values = vec![0.0; count];
        for number in 0..count / span {
            let start = number / stride * span * stride + number % stride;
            for (place, value) in line(number).into_iter().enumerate() {
                values[start + place * stride] = value;
            }
        }
        values
    }

    pub(super) fn sparse(self, stream: &mut Stream) -> Vec<f64> {
        let mut line = vec![self.absent.into(); self.span];
        for place in sparse_places(stream, self.span) {
            line[place] = stream.sample();
        }
        line
    }

    pub(super) fn wide(self, stream: &mut Stream) -> Vec<f64> {
        let top = self.top(stream.format);
        // The outliers and the sum need room above, so the scales lean towards the small.
        let third = libm::ilogb(top) / 3;
        let scale = stream.power_of_two(-2 * third..=third);
        let term = |_| {
            let powers = if stream.one_in(64) { 4..=9 } else { -8..=1 };
            (scale * stream.power_of_two(powers) * stream.sample()).clamp(-top, top)
        };
        (0..self.span).map(term).collect()
    }

    pub(super) fn mirrored(self, stream: &mut Stream) -> Vec<f64> {
        let half = stream.samples(self.span.div_ceil(2));
        (0..self.span).map(|at| half[at.min(self.span - 1 - at)]).collect()
    }

    pub(super) fn opposed(self, stream: &mut Stream) -> Vec<f64> {
        // Lines cancel to different depths, so that some sums stay well outside their allowance.
        let (nearness, mut line) = (stream.nearness(), self.mirrored(stream));
        for (term, x) in line[self.span.div_ceil(2)..].iter_mut().zip(stream.samples(self.span / 2))
        {
            *term *= nearness * x - 1.0;
        }
        if self.span % 2 == 1 {
            line[self.span / 2] *= nearness;
        }
        line
    }

    pub(super) fn offset(self, stream: &mut Stream) -> Vec<f64> {
        // The format must still resolve a spread of 1, and past 2^12 an f32 mean's bound does not.
        let mean = stream.power_of_two(2..=(stream.format.digits() as i32 - 2).min(12));
        let mean = stream.signed(mean);
        stream.normals(self.span, |x| mean + f64::from(x))
    }
}

/// Where tiled code goes wrong: both ends, and either side of some tile edges. The first edge is
/// where the last, partial tile begins.
fn sparse_places(stream: &mut Stream, span: usize) -> BTreeSet<usize> {
    if span <= SPARSE_TERMS {
        return (0..span).collect();
    }
    let last = span - 1;
    let mut places = BTreeSet::from([0, last]);
    for pick in 0..4 {
        let tile = 4 << stream.below(last.ilog2() as usize - 1);
        let edge = tile * if pick == 0 { last / tile } else { 1 + stream.below(last / tile) };
        places.extend([edge - 1, edge]);
    }
    while places.len() < SPARSE_TERMS {
        places.insert(stream.below(span));
    }
    places
}
