//! Dense row-major tensors.

pub(crate) mod decode;
pub(crate) mod places;
pub(crate) mod regions;
mod store;

use std::ops::Range;

use bytes::Bytes;
use congruence_schema::{Dtype, Hash};
use itertools::Itertools;

use crate::Format;
use crate::tensor::store::Store;

/// The most elements that one tensor may hold.
pub const MAX_ELEMENTS: usize = 1 << 28;

/// The only NaN that the reference and `strict` kernels store, since hardware disagrees on payloads.
/// It rounds to 0x7e00 in f16 and 0x7fc0 in bf16.
pub const CANONICAL_NAN: u32 = 0x7fc0_0000;

/// What an output holds before a kernel runs: a NaN with a payload that no arithmetic produces.
pub const POISON: u32 = 0x7fda_5a5a;

/// The dtypes that kernels store their floats in.
pub const STORAGE_DTYPES: [Dtype; 3] = [Dtype::Float32, Dtype::Float16, Dtype::Bfloat16];

/// The poison of a dtype that outputs are stored in. Its upper half is a NaN in both 16-bit formats.
pub(crate) fn poison(dtype: Dtype) -> Option<u32> {
    match dtype {
        Dtype::Float32 => Some(POISON),
        Dtype::Float16 | Dtype::Bfloat16 => Some(POISON >> 16),
        _ => None,
    }
}

/// The inputs that become the poison in a kernel that passes a NaN on, or sets its sign or quiet bit.
pub fn poison_look_alikes(dtype: Dtype) -> impl Iterator<Item = u64> {
    let alikes = move |(poison, format): (u32, Format)| {
        let (sign, quiet) = (1 << (8 * dtype.size() - 1), 1 << (format.digits() - 2));
        [0, sign, quiet, sign | quiet].map(|flipped: u64| u64::from(poison) ^ flipped)
    };
    poison(dtype).zip(Format::of(dtype)).into_iter().flat_map(alikes)
}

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
    words: Words,
}

/// The elements' bits, by their size.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Words {
    One(Store<u8>),
    Two(Store<u16>),
    Four(Store<u32>),
    Eight(Store<u64>),
}

/// Evaluates one expression for whichever size the words have.
macro_rules! of_any_size {
    ($words:expr, $name:ident => $body:expr) => {
        match $words {
            Words::One($name) => $body,
            Words::Two($name) => $body,
            Words::Four($name) => $body,
            Words::Eight($name) => $body,
        }
    };
}

impl Tensor {
    /// A float32 tensor.
    pub fn from_f32(shape: &[usize], values: Vec<f32>) -> Result<Self, TensorError> {
        Self::from_words(Dtype::Float32, shape, Words::Four(bytemuck::cast_vec(values).into()))
    }

    /// A float64 tensor.
    pub fn from_f64(shape: &[usize], values: Vec<f64>) -> Result<Self, TensorError> {
        Self::from_words(Dtype::Float64, shape, Words::Eight(bytemuck::cast_vec(values).into()))
    }

    /// An int32 tensor.
    pub fn from_i32(shape: &[usize], values: Vec<i32>) -> Result<Self, TensorError> {
        Self::from_words(Dtype::Int32, shape, Words::Four(bytemuck::cast_vec(values).into()))
    }

    /// A tensor of any dtype, from each element's bits. Bits past the dtype's size are dropped.
    pub fn from_bits(
        dtype: Dtype,
        shape: &[usize],
        bits: impl IntoIterator<Item = u64>,
    ) -> Result<Self, TensorError> {
        let bits = bits.into_iter();
        let words = match dtype.size() {
            1 => Words::One(bits.map(|bits| bits as u8).collect()),
            2 => Words::Two(bits.map(|bits| bits as u16).collect()),
            4 => Words::Four(bits.map(|bits| bits as u32).collect()),
            _ => Words::Eight(bits.collect()),
        };
        Self::from_words(dtype, shape, words)
    }

    /// A tensor of any dtype, from its little-endian bytes.
    pub fn from_bytes(dtype: Dtype, shape: &[usize], bytes: &[u8]) -> Result<Self, TensorError> {
        if element_count(shape)? * dtype.size() != bytes.len() {
            let given = bytes.len() / dtype.size();
            return Err(TensorError::WrongLength { shape: shape.to_vec(), given });
        }
        let mut tensor = Self::filled(dtype, shape, 0)?;
        tensor.bytes_mut().copy_from_slice(bytes);
        Ok(tensor)
    }

    /// A tensor with these same bits in every element.
    pub fn filled(dtype: Dtype, shape: &[usize], bits: u32) -> Result<Self, TensorError> {
        let count = element_count(shape)?;
        let words = match dtype.size() {
            1 => Words::One(vec![bits as u8; count].into()),
            2 => Words::Two(vec![bits as u16; count].into()),
            4 => Words::Four(vec![bits; count].into()),
            _ => Words::Eight(vec![bits.into(); count].into()),
        };
        Self::from_words(dtype, shape, words)
    }

    /// A tensor of [`POISON`], or in 16 bits of its upper half, unless no kernel stores that dtype
    /// or the shape is too large.
    pub fn poisoned(dtype: Dtype, shape: &[usize]) -> Option<Self> {
        Self::filled(dtype, shape, poison(dtype)?).ok()
    }

    /// Elements that stay where their owner has them, such as in a mapped file. There may be more than
    /// [`MAX_ELEMENTS`]. Nothing, if they are not aligned or do not fill the shape.
    pub fn shared(
        dtype: Dtype,
        shape: &[usize],
        owner: impl AsRef<[u8]> + Send + 'static,
    ) -> Option<Self> {
        let bytes = Bytes::from_owner(owner);
        let size = shape.iter().try_fold(dtype.size(), |size, &length| size.checked_mul(length));
        (size == Some(bytes.len())).then_some(())?;
        let words = match dtype.size() {
            1 => Words::One(Store::shared(bytes)?),
            2 => Words::Two(Store::shared(bytes)?),
            4 => Words::Four(Store::shared(bytes)?),
            _ => Words::Eight(Store::shared(bytes)?),
        };
        Some(Self { dtype, shape: shape.to_vec(), words })
    }

    /// The same tensor, whose clones and parts copy no element.
    #[must_use]
    pub fn into_shared(self) -> Self {
        let (dtype, shape) = (self.dtype, self.shape.clone());
        Self::shared(dtype, &shape, self).expect("a tensor's own bytes are aligned")
    }

    /// A flat copy of the elements at some row-major positions, which must be under [`Tensor::len`].
    pub fn part(&self, range: Range<usize>) -> Self {
        let shape = vec![range.len()];
        let words = match &self.words {
            Words::One(words) => Words::One(words.part(range)),
            Words::Two(words) => Words::Two(words.part(range)),
            Words::Four(words) => Words::Four(words.part(range)),
            Words::Eight(words) => Words::Eight(words.part(range)),
        };
        Self { dtype: self.dtype, shape, words }
    }

    fn from_words(dtype: Dtype, shape: &[usize], words: Words) -> Result<Self, TensorError> {
        let given = of_any_size!(&words, words => words.len());
        if element_count(shape)? != given {
            return Err(TensorError::WrongLength { shape: shape.to_vec(), given });
        }
        Ok(Self { dtype, shape: shape.to_vec(), words })
    }

    /// The same elements in another shape.
    pub fn reshaped(self, shape: &[usize]) -> Result<Self, TensorError> {
        match shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length)) {
            Some(count) if count == self.len() => Ok(Self { shape: shape.to_vec(), ..self }),
            _ => Self::from_words(self.dtype, shape, self.words),
        }
    }

    /// Each value rounded once to a float dtype, to nearest with ties to even. For an integer dtype
    /// each value is cut to a whole number, and wraps.
    pub fn cast(&self, dtype: Dtype) -> Self {
        if dtype.is_float() {
            let rounded = Self::rounded(dtype, &self.shape, &|from, out| self.decode(from, out));
            return rounded.expect("the shape is unchanged");
        }
        let whole = |at| self.whole(at).unwrap_or_else(|| self.value(at) as i128);
        let bits = (0..self.len()).map(|at| whole(at) as u64);
        Self::from_bits(dtype, &self.shape, bits).expect("the shape is unchanged")
    }

    /// The same bits as another dtype of the same size.
    pub(crate) fn reread_as(&self, dtype: Dtype) -> Self {
        assert_eq!(dtype.size(), self.dtype.size());
        Self { dtype, ..self.clone() }
    }

    /// The same values in another dtype, if it holds them all.
    pub(crate) fn exactly_as(&self, dtype: Dtype) -> Option<Self> {
        let cast = self.cast(dtype);
        let kept = |at: usize| match self.whole(at).zip(cast.whole(at)) {
            Some((before, after)) => before == after,
            None => same_value(self.value(at), cast.value(at)),
        };
        (0..self.len()).all(kept).then_some(cast)
    }

    /// Repeats it along the axes that it lacks, or has one element along. `shape` must have room for it.
    pub(crate) fn broadcast_to(&self, shape: &[usize]) -> Result<Self, TensorError> {
        element_count(shape)?;
        let own = strides(&self.shape).into_iter().zip(&self.shape);
        let mut steps = vec![0; shape.len() - self.shape.len()];
        steps.extend(own.map(|(stride, &length)| if length == 1 { 0 } else { stride }));
        let places = strided_places(shape.to_vec(), steps);
        Self::from_bits(self.dtype, shape, places.map(|at| self.bits(at)))
    }

    /// The same elements with one axis put in another place, as NumPy's `moveaxis` gives them.
    pub(crate) fn with_axis_moved(&self, from: usize, to: usize) -> Self {
        let places = moved_places(&self.shape, from, to);
        Self::from_bits(self.dtype, &moved(&self.shape, from, to), places.map(|at| self.bits(at)))
            .expect("the count is unchanged")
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
        of_any_size!(&self.words, words => words.len())
    }

    /// Whether an axis has length zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bits of the element at a row-major position, which must be under [`Tensor::len`].
    #[inline(always)]
    pub fn bits(&self, at: usize) -> u64 {
        match &self.words {
            Words::One(words) => words[at].into(),
            Words::Two(words) => words[at].into(),
            Words::Four(words) => words[at].into(),
            Words::Eight(words) => words[at],
        }
    }

    /// The bits of those elements in a range whose lowest 16 are marked, less repeats in a row.
    pub(crate) fn bits_where(&self, range: Range<usize>, marked: &[bool; 1 << 16]) -> Vec<u64> {
        fn kept<W: Copy + Into<u64>>(words: &[W], marked: &[bool; 1 << 16]) -> Vec<u64> {
            let all = words.iter().map(|&word| word.into());
            all.filter(|&bits| marked[usize::from(bits as u16)]).dedup().collect()
        }
        of_any_size!(&self.words, words => kept(&words[range], marked))
    }

    /// For each of up to 64 elements from a position on, a bit that says whether another tensor of
    /// this dtype and length has other bits there.
    pub(crate) fn differences(&self, other: &Self, from: usize) -> u64 {
        fn mask<T: PartialEq>(a: &[T], b: &[T]) -> u64 {
            if a == b {
                0
            } else {
                a.iter().zip(b).rfold(0, |mask, (a, b)| mask << 1 | u64::from(a != b))
            }
        }
        let run = from..self.len().min(from + 64);
        of_any_size!(&self.words, words => {
            mask(&words[run.clone()], &bytemuck::cast_slice(other.bytes())[run])
        })
    }

    /// That element's exact value, unless the dtype is a float.
    pub fn whole(&self, at: usize) -> Option<i128> {
        whole_of(self.dtype, self.bits(at))
    }

    /// Every element's value.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        (0..self.len()).map(|at| self.value(at))
    }

    /// The elements, if they are float32.
    pub fn as_f32(&self) -> Option<&[f32]> {
        (self.dtype == Dtype::Float32).then(|| bytemuck::cast_slice(self.bytes()))
    }

    /// The elements to write to, if they are float32.
    pub fn as_f32_mut(&mut self) -> Option<&mut [f32]> {
        (self.dtype == Dtype::Float32).then(|| bytemuck::cast_slice_mut(self.bytes_mut()))
    }

    /// The elements, if they are int32.
    pub fn as_i32(&self) -> Option<&[i32]> {
        (self.dtype == Dtype::Int32).then(|| bytemuck::cast_slice(self.bytes()))
    }

    /// The elements as little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        of_any_size!(&self.words, words => bytemuck::cast_slice(&words[..]))
    }

    /// The same bytes, to write to.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        of_any_size!(&mut self.words, words => bytemuck::cast_slice_mut(&mut words[..]))
    }

    /// The hash of those bytes.
    pub fn sha256(&self) -> Hash {
        Hash::of(self.bytes())
    }
}

impl AsRef<[u8]> for Tensor {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

/// The value that these bits have in a dtype.
pub(crate) fn value_of(dtype: Dtype, bits: u64) -> f64 {
    match Format::of(dtype) {
        Some(format) => format.decode(bits),
        None => whole_of(dtype, bits).unwrap_or_default() as f64,
    }
}

fn whole_of(dtype: Dtype, bits: u64) -> Option<i128> {
    let spare = 64 - 8 * dtype.size();
    match dtype {
        _ if dtype.is_float() => None,
        Dtype::Int8 | Dtype::Int16 | Dtype::Int32 | Dtype::Int64 => {
            Some(((bits << spare) as i64 >> spare).into())
        }
        _ => Some(bits.into()),
    }
}

/// An element's bits as a cell spells them.
pub(crate) fn element_hex(dtype: Dtype, bits: u64) -> String {
    format!("{bits:#0width$x}", width = 2 + 2 * dtype.size())
}

/// An element as a decimal that reads back as the same value.
pub fn element_text(dtype: Dtype, bits: u64) -> String {
    match (dtype, whole_of(dtype, bits)) {
        (Dtype::Bool, _) if bits < 2 => (bits == 1).to_string(),
        (_, Some(whole)) => whole.to_string(),
        (Dtype::Float64, _) => format!("{:?}", f64::from_bits(bits)),
        _ => format!("{:?}", value_of(dtype, bits) as f32),
    }
}

/// The same, for bits in hex as a cell's elements have them.
pub fn element_value(dtype: Dtype, hex: &str) -> Option<String> {
    Some(element_text(dtype, u64::from_str_radix(hex.trim_start_matches("0x"), 16).ok()?))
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

/// Reads a shape as people write it: `2x3`, `2,3`, `(2, 3)` or `[2, 3]`.
pub fn parse_shape(text: &str) -> Result<Vec<usize>, std::num::ParseIntError> {
    let lengths = text.trim().trim_matches(['(', ')', '[', ']']).trim_end_matches(',');
    lengths.split(['x', 'X', ',']).map(|length| length.trim().parse()).collect()
}

/// The coordinates of a row-major position.
pub(crate) fn index_of(mut at: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, length) in index.iter_mut().zip(shape).rev() {
        (*coordinate, at) = (at % length, at / length);
    }
    index
}

/// The row-major position of some coordinates, in a shape that may broadcast to theirs.
pub(crate) fn position_of(index: &[usize], shape: &[usize]) -> usize {
    let axes = index[index.len() - shape.len()..].iter().zip(shape);
    axes.fold(0, |outer, (coordinate, length)| outer * length + coordinate % length)
}

/// How many elements lie between neighbours along each axis of a row-major tensor.
pub(crate) fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// A list with one item put in another place.
pub(crate) fn moved(items: &[usize], from: usize, to: usize) -> Vec<usize> {
    let mut items = items.to_vec();
    let item = items.remove(from);
    items.insert(to, item);
    items
}

/// Where each element lay before one axis of this shape was moved.
pub(crate) fn moved_places(
    shape: &[usize],
    from: usize,
    to: usize,
) -> impl Iterator<Item = usize> + use<> {
    strided_places(moved(shape, from, to), moved(&strides(shape), from, to))
}

/// Where each element of a view lies, in row-major order of the view.
pub(crate) fn strided_places(
    shape: Vec<usize>,
    strides: Vec<usize>,
) -> impl Iterator<Item = usize> {
    (0..shape.iter().product()).map(move |at: usize| {
        let step =
            |(place, rest), (length, stride)| (place + rest % length * stride, rest / length);
        shape.iter().copied().zip(strides.iter().copied()).rfold((0, at), step).0
    })
}

/// Equal, or both NaN.
#[inline(always)]
pub(crate) fn same_value(a: f64, b: f64) -> bool {
    (a == b) | (a.is_nan() & b.is_nan())
}

/// The bits of the value that a store in this dtype keeps. An integer dtype cuts it toward zero, saturates,
/// and takes a NaN to zero.
pub(crate) fn saturating_bits(dtype: Dtype, x: f64) -> u64 {
    match dtype {
        Dtype::Bool => (x != 0.0).into(),
        Dtype::Int8 => (x as i8).cast_unsigned().into(),
        Dtype::Uint8 => (x as u8).into(),
        _ => Format::of(dtype).map_or((x as i32).cast_unsigned().into(), |it| it.encode(x)),
    }
}

/// The shape that these broadcast to by NumPy's rules, if they do.
pub(crate) fn broadcast_shape(shapes: &[&[usize]]) -> Option<Vec<usize>> {
    let mut whole = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (full, &length) in
            whole.iter_mut().rev().zip(shape.iter().rev()).filter(|it| *it.1 != 1)
        {
            *full = Some(length).filter(|_| *full == 1 || *full == length)?;
        }
    }
    Some(whole)
}
