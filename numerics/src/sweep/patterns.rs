//! The inputs of a sweep.

use std::ops::Range;

use congruence_schema::Dtype;
use serde::{Deserialize, Serialize};

use crate::float::simd::widest;
use crate::tensor::element_count;
use crate::{Tensor, TensorError};

/// Bit patterns of one dtype, in even steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patterns {
    dtype: Dtype,
    first: u32,
    step: u32,
}

impl Patterns {
    /// Those that leave `index` when divided by `count`, so that each shard covers the whole range.
    /// Nothing, unless the dtype is one that kernels store and the shard has a pattern.
    pub fn shard(dtype: Dtype, index: u32, count: u32) -> Option<Self> {
        let all = Self { dtype, first: index, step: count };
        (crate::tensor::poison(dtype).is_some() && index < count && all.count() > 0).then_some(all)
    }

    /// Their dtype.
    pub fn dtype(self) -> Dtype {
        self.dtype
    }

    /// How many there are.
    pub fn count(self) -> usize {
        let end = 1_u64 << (8 * self.dtype.size().min(4));
        end.saturating_sub(self.first.into()).div_ceil(self.step.max(1).into()) as usize
    }

    /// The one at a position. Past the last they wrap around.
    #[inline]
    pub fn at(self, at: usize) -> u64 {
        self.first.wrapping_add(self.step.wrapping_mul(at as u32)).into()
    }

    /// Those from a position on.
    #[must_use]
    pub fn from(self, at: usize) -> Self {
        Self { first: self.at(at) as u32, ..self }
    }

    /// As many of them as fill a shape.
    pub fn tensor(self, shape: &[usize]) -> Result<Tensor, TensorError> {
        let count = element_count(shape)?;
        if self.dtype != Dtype::Float32 {
            return Tensor::from_bits(self.dtype, shape, (0..count).map(|at| self.at(at)));
        }
        let (mut values, mut line) = (Vec::with_capacity(count.next_multiple_of(64)), [0.0; 64]);
        widest(
            #[inline(always)]
            || {
                for from in (0..count).step_by(line.len()) {
                    for (value, at) in line.iter_mut().zip(from..) {
                        *value = f32::from_bits(self.at(at) as u32);
                    }
                    values.extend_from_slice(&line);
                }
            },
        );
        values.truncate(count);
        Tensor::from_f32(shape, values)
    }

    /// The positions in a range at which a kernel may give the poison by passing a NaN on.
    pub(super) fn echoes(self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let position = move |bits: u64| {
            let (past, step) = (bits.checked_sub(self.first.into())?, u64::from(self.step));
            (past % step == 0).then_some((past / step) as usize)
        };
        let all = crate::tensor::poison_look_alikes(self.dtype);
        all.filter_map(position).filter(move |at| range.contains(at))
    }
}
