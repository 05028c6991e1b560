//! Dense row-major tensors.

use congruence_schema::{Dtype, Hash};

/// The most elements that one tensor may hold.
pub const MAX_ELEMENTS: usize = 1 << 28;

/// The only NaN that the reference and `strict` kernels store. Hardware disagrees on payloads.
pub const CANONICAL_NAN: u32 = 0x7fc0_0000;

/// What an output holds before a kernel runs: a NaN with a payload that no arithmetic produces.
pub const POISON: u32 = 0x7fda_5a5a;

// Hashes and the worker protocol take a tensor's bytes as they lie in memory.
const _: () = assert!(cfg!(target_endian = "little"), "Congruence needs a little-endian host");

/// A shape that cannot be, or that does not fit its data.
#[derive(Debug, thiserror::Error)]
pub enum TensorError {
    /// Past [`MAX_ELEMENTS`].
    #[error("a tensor of shape {0:?} is over the limit of {MAX_ELEMENTS} elements")]
    TooLarge(Vec<usize>),
    /// The number of values is not the shape's.
    #[error("{given} values do not fill the shape {shape:?}")]
    WrongLength {
        /// The shape asked for.
        shape: Vec<usize>,
        /// The number of values given.
        given: usize,
    },
}

/// A dense row-major tensor. Two are equal when their bits are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tensor {
    dtype: Dtype,
    shape: Vec<usize>,
    words: Vec<u32>,
}

impl Tensor {
    /// A float32 tensor.
    pub fn from_f32(shape: &[usize], values: Vec<f32>) -> Result<Self, TensorError> {
        Self::from_words(Dtype::Float32, shape, bytemuck::cast_vec(values))
    }

    /// An int32 tensor.
    pub fn from_i32(shape: &[usize], values: Vec<i32>) -> Result<Self, TensorError> {
        Self::from_words(Dtype::Int32, shape, bytemuck::cast_vec(values))
    }

    /// A tensor with these same bits in every element.
    pub fn filled(dtype: Dtype, shape: &[usize], bits: u32) -> Result<Self, TensorError> {
        Self::from_words(dtype, shape, vec![bits; element_count(shape)?])
    }

    fn from_words(dtype: Dtype, shape: &[usize], words: Vec<u32>) -> Result<Self, TensorError> {
        if element_count(shape)? != words.len() {
            return Err(TensorError::WrongLength { shape: shape.to_vec(), given: words.len() });
        }
        Ok(Self { dtype, shape: shape.to_vec(), words })
    }

    /// The element type.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether an axis has length zero.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The elements, if they are float32.
    pub fn as_f32(&self) -> Option<&[f32]> {
        (self.dtype == Dtype::Float32).then(|| bytemuck::cast_slice(&self.words))
    }

    /// The elements to write to, if they are float32.
    pub fn as_f32_mut(&mut self) -> Option<&mut [f32]> {
        (self.dtype == Dtype::Float32).then(|| bytemuck::cast_slice_mut(&mut self.words))
    }

    /// The elements, if they are int32.
    pub fn as_i32(&self) -> Option<&[i32]> {
        (self.dtype == Dtype::Int32).then(|| bytemuck::cast_slice(&self.words))
    }

    /// The elements as little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    /// The same bytes, to write to.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.words)
    }

    /// The hash of those bytes.
    pub fn sha256(&self) -> Hash {
        Hash::of(self.bytes())
    }
}

/// The number of elements in a shape, within [`MAX_ELEMENTS`].
pub fn element_count(shape: &[usize]) -> Result<usize, TensorError> {
    let count = shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length));
    count
        .filter(|&count| count <= MAX_ELEMENTS)
        .ok_or_else(|| TensorError::TooLarge(shape.to_vec()))
}

/// A shape as cells spell it: `512x512`.
pub fn shape_text(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

/// The coordinates of a row-major position.
pub(crate) fn coordinates<const RANK: usize>(at: usize, shape: [usize; RANK]) -> [usize; RANK] {
    let mut index = [0; RANK];
    unravel(at, &shape, &mut index);
    index
}

/// Writes the coordinates of a row-major position into `index`.
pub(crate) fn unravel(mut at: usize, shape: &[usize], index: &mut [usize]) {
    for (coordinate, length) in index.iter_mut().zip(shape).rev() {
        *coordinate = at % length;
        at /= length;
    }
}
