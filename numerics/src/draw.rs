//! Seeded input tensors.
//!
//! ChaCha8 is value-stable, and the only arithmetic is IEEE operations and `libm`'s pure-Rust
//! logarithm and exponential, so every host draws the same bytes.

use std::collections::BTreeSet;

use congruence_schema::Hash;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::Tensor;

/// So far below any sample that its exponential is zero. It is finite because WGSL leaves
/// arithmetic on infinities undefined.
pub(crate) const MASKED: f32 = -1e4;

/// Few enough terms that the any-order bound rejects TF32, bf16 and f16 accumulation.
const SPARSE_TERMS: usize = 16;

/// How to fill one input.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Fill {
    /// Normal samples.
    Normal { mean: f32, deviation: f32 },
    /// Positive samples, whose logarithms are normal around zero.
    LogNormal { deviation: f32 },
    /// Seen as `[_, span, stride]`, each line along `span` has a few samples among `absent`.
    Sparse { span: usize, stride: usize, absent: f32 },
    /// Standard normal samples, with a quarter of the places [`MASKED`].
    Mask,
    /// Indices under a limit, the first and the last among them.
    Indices { below: usize },
}

impl Fill {
    pub(crate) const STANDARD: Self = Self::Normal { mean: 0.0, deviation: 1.0 };

    /// Sparse among zeros, in consecutive runs of `span`.
    pub(crate) fn sparse(span: usize) -> Self {
        Self::Sparse { span, stride: 1, absent: 0.0 }
    }
}

/// Draws a tensor from the stream of that name.
pub(crate) fn draw(stream: &str, shape: &[usize], fill: Fill) -> Tensor {
    let mut stream = Stream { bits: ChaCha8Rng::from_seed(Hash::of(stream).0), spare: None };
    let count = shape.iter().product();
    let tensor = match fill {
        Fill::Normal { mean, deviation } => Tensor::from_f32(
            shape,
            (0..count).map(|_| mean + deviation * stream.normal()).collect(),
        ),
        Fill::LogNormal { deviation } => Tensor::from_f32(
            shape,
            (0..count).map(|_| libm::exp((deviation * stream.normal()).into()) as f32).collect(),
        ),
        Fill::Mask => {
            let mask =
                (0..count).map(|_| if stream.below(4) == 0 { MASKED } else { stream.normal() });
            Tensor::from_f32(shape, mask.collect())
        }
        Fill::Sparse { span, stride, absent } => {
            let mut values = vec![absent; count];
            for line in 0..count / span {
                let start = line / stride * span * stride + line % stride;
                for place in stream.sparse_places(span) {
                    values[start + place * stride] = stream.normal();
                }
            }
            Tensor::from_f32(shape, values)
        }
        Fill::Indices { below } => {
            let drawn = std::iter::repeat_with(|| stream.below(below));
            let indices = [below - 1, 0].into_iter().chain(drawn).take(count);
            Tensor::from_i32(shape, indices.map(|index| index as i32).collect())
        }
    };
    tensor.expect("built-in cases are within the size limit")
}

struct Stream {
    bits: ChaCha8Rng,
    spare: Option<f32>,
}

impl Stream {
    fn below(&mut self, limit: usize) -> usize {
        (self.bits.next_u64() % limit as u64) as usize
    }

    /// Marsaglia's polar method, which yields samples in pairs.
    fn normal(&mut self) -> f32 {
        if let Some(sample) = self.spare.take() {
            return sample;
        }
        loop {
            let mut uniform = || (self.bits.next_u64() >> 11) as f64 / (1_u64 << 52) as f64 - 1.0;
            let (x, y) = (uniform(), uniform());
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let scale = (-2.0 * libm::log(square) / square).sqrt();
                self.spare = Some((y * scale) as f32);
                return (x * scale) as f32;
            }
        }
    }

    /// Where tiled code goes wrong: both ends, and either side of some tile edges. The first edge
    /// is where the last, partial tile begins.
    fn sparse_places(&mut self, span: usize) -> BTreeSet<usize> {
        if span <= SPARSE_TERMS {
            return (0..span).collect();
        }
        let last = span - 1;
        let mut places = BTreeSet::from([0, last]);
        for pick in 0..4 {
            let tile = 4 << self.below(last.ilog2() as usize - 1);
            let edge = tile * if pick == 0 { last / tile } else { 1 + self.below(last / tile) };
            places.extend([edge - 1, edge]);
        }
        while places.len() < SPARSE_TERMS {
            places.insert(self.below(span));
        }
        places
    }
}
