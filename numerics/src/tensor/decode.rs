//! Elements to and from f64, one or many at a time.

use std::ops::Range;

use congruence_schema::Dtype;
use rayon::prelude::*;

use super::{Tensor, TensorError, Words, value_of};
use crate::Format;
use crate::float::format::with_format;
use crate::float::simd::widest;

/// How many elements a vectorised pass decodes at a time. A few such runs fit the first cache.
pub(crate) const RUN: usize = 512;

/// About how many elements are worth a thread's while.
const PART: usize = 1 << 16;

/// Something of each stretch of so many positions, in order. The stretches are whole numbers of a unit, and do
/// not depend on the threads.
pub(crate) fn in_parts<T: Send>(
    len: usize,
    unit: usize,
    of: impl Fn(Range<usize>) -> T + Sync,
) -> Vec<T> {
    let part = PART.next_multiple_of(unit);
    match len <= part {
        true => vec![of(0..len)],
        false => (0..len)
            .into_par_iter()
            .step_by(part)
            .map(|from| of(from..len.min(from + part)))
            .collect(),
    }
}

/// Some positions, up to [`RUN`] at a time.
pub(crate) fn runs(places: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    places.clone().step_by(RUN).map(move |from| from..places.end.min(from + RUN))
}

impl Tensor {
    /// Whether every element is a zero.
    pub(crate) fn is_blank(&self) -> bool {
        let mut values = [0.0; RUN];
        runs(0..self.len()).all(|run| {
            self.decode(run.start, &mut values[..run.len()]);
            values.iter().fold(0, |bits, x| bits | x.to_bits()) << 1 == 0
        })
    }

    /// The value of the element at a row-major position. It is exact, but for integers past 2^53.
    #[inline(always)]
    pub fn value(&self, at: usize) -> f64 {
        match (&self.words, self.dtype) {
            (Words::Four(words), Dtype::Float32) => f32::from_bits(words[at]).into(),
            _ => self.other_value(at),
        }
    }

    fn other_value(&self, at: usize) -> f64 {
        match (&self.words, self.dtype) {
            (Words::Eight(words), Dtype::Float64) => f64::from_bits(words[at]),
            (Words::Two(words), Dtype::Bfloat16) => bf16(words[at]).into(),
            (Words::Two(words), Dtype::Float16) => f16(words[at]).into(),
            (Words::One(words), Dtype::Float8E4m3) => e4m3(words[at]).into(),
            (Words::One(words), Dtype::Float8E5m2) => e5m2(words[at]).into(),
            _ => value_of(self.dtype, self.bits(at)),
        }
    }

    /// The values of as many elements as `out` has, from a position on.
    pub(crate) fn decode(&self, from: usize, out: &mut [f64]) {
        match (&self.words, self.dtype) {
            (Words::Eight(words), Dtype::Float64) => each(&words[from..], out, f64::from_bits),
            (Words::Four(words), Dtype::Float32) => each(&words[from..], out, f32::from_bits),
            (Words::Two(words), Dtype::Bfloat16) => each(&words[from..], out, bf16),
            (Words::Two(words), Dtype::Float16) => each(&words[from..], out, f16),
            (Words::One(words), Dtype::Float8E5m2) => each(&words[from..], out, e5m2),
            (Words::One(words), Dtype::Float8E4m3) => each(&words[from..], out, e4m3),
            _ => out.iter_mut().zip(from..).for_each(|(out, at)| *out = self.value(at)),
        }
    }

    /// A tensor of a float dtype, each of whose values is rounded once. `fill` gives up to [`RUN`] of them
    /// from a position on.
    ///
    /// # Panics
    /// Unless the dtype is a float.
    pub(crate) fn rounded(
        dtype: Dtype,
        shape: &[usize],
        fill: &dyn Fn(usize, &mut [f64]),
    ) -> Result<Self, TensorError> {
        let (mut tensor, format) =
            (Self::filled(dtype, shape, 0)?, Format::of(dtype).expect("it is a float"));
        let (len, mut values) = (tensor.len(), [0.0; RUN]);
        for run in runs(0..len) {
            let (from, values) = (run.start, &mut values[..run.len()]);
            fill(from, values);
            match &mut tensor.words {
                Words::One(words) => encode(format, values, &mut words[from..], |bits| bits as u8),
                Words::Two(words) => encode(format, values, &mut words[from..], |bits| bits as u16),
                Words::Four(words) => {
                    encode(format, values, &mut words[from..], |bits| bits as u32)
                }
                Words::Eight(words) => {
                    words[from..][..values.len()].copy_from_slice(bytemuck::cast_slice(values))
                }
            }
        }
        Ok(tensor)
    }

    /// The same, from a list that fills the shape.
    pub(crate) fn rounded_from<T: Copy>(
        dtype: Dtype,
        shape: &[usize],
        list: &[T],
        value: impl Fn(T) -> f64,
    ) -> Result<Self, TensorError> {
        if super::element_count(shape)? != list.len() {
            return Err(TensorError::WrongLength { shape: shape.to_vec(), given: list.len() });
        }
        Self::rounded(dtype, shape, &|from, out| {
            out.iter_mut().zip(&list[from..]).for_each(|(out, &it)| *out = value(it));
        })
    }
}

#[inline(always)]
fn encode<W>(format: Format, values: &[f64], words: &mut [W], cut: impl Fn(u64) -> W) {
    widest(
        #[inline(always)]
        || {
            with_format!(format, format => for (word, &value) in words.iter_mut().zip(values) {
                *word = cut(format.encoded(value));
            })
        },
    );
}

#[inline(always)]
fn each<W: Copy, F: Into<f64>>(words: &[W], out: &mut [f64], value: impl Fn(W) -> F) {
    let words = &words[..out.len()];
    widest(
        #[inline(always)]
        || {
            for (out, &word) in out.iter_mut().zip(words) {
                *out = value(word).into();
            }
        },
    );
}

/// Evaluates an expression with the function that gives a format's words as f32, unless f32 does not hold them.
macro_rules! with_single {
    ($format:expr, $name:ident => $body:expr) => {{
        use $crate::tensor::decode::{bf16, e4m3, e5m2, f16};
        with_single!(@ $format, $name, $body, F32 f32::from_bits, F16 f16, Bf16 bf16, E4m3 e4m3, E5m2 e5m2)
    }};
    (@ $format:expr, $name:ident, $body:expr, $($variant:ident $function:path),+) => {
        match $format {
            $(Format::$variant => {
                let $name = $function;
                Some($body)
            })+
            _ => None,
        }
    };
}
pub(crate) use with_single;

#[inline(always)]
pub(crate) fn bf16(word: u16) -> f32 {
    f32::from_bits(u32::from(word) << 16)
}

#[inline(always)]
pub(crate) fn e5m2(word: u8) -> f32 {
    f16(u16::from(word) << 8)
}

#[inline(always)]
pub(crate) fn f16(word: u16) -> f32 {
    let size = u32::from(word & 0x7fff);
    widened(word >> 15 == 1, size << 13, 15, size >= 0x7c00)
}

#[inline(always)]
pub(crate) fn e4m3(word: u8) -> f32 {
    let size = u32::from(word & 0x7f);
    widened(word >> 7 == 1, size << 20, 7, size == 0x7f)
}

/// `fields` has a narrow exponent and fraction where an f32 has its own. No step makes a subnormal
/// f32, on which some processors are a hundred times slower.
#[inline(always)]
fn widened(is_negative: bool, fields: u32, bias: u32, is_special: bool) -> f32 {
    const ONE: u32 = 1 << 23;
    let (rebiased, least) = (fields + (127 - bias) * ONE, f32::from_bits((128 - bias) * ONE));
    let subnormal = (f32::from_bits(rebiased + ONE) - least).to_bits();
    let finite = if fields < ONE { subnormal } else { rebiased };
    let size = if is_special { fields | f32::INFINITY.to_bits() } else { finite };
    f32::from_bits(size | u32::from(is_negative) << 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_narrow_pattern_has_its_format_s_value() {
        for dtype in [Dtype::Float16, Dtype::Bfloat16, Dtype::Float8E4m3, Dtype::Float8E5m2] {
            let (count, format) = (1 << (8 * dtype.size()), Format::of(dtype).unwrap());
            let tensor = Tensor::from_bits(dtype, &[count], 0..count as u64).unwrap();
            let mut values = vec![0.0; count];
            tensor.decode(0, &mut values);
            for (at, many) in values.into_iter().enumerate() {
                // Widening makes a signalling NaN quiet.
                let quiet = |x: f64| x.to_bits() | u64::from(x.is_nan()) << 51;
                let due = quiet(format.decode(at as u64));
                assert_eq!([quiet(many), quiet(tensor.value(at))], [due; 2], "{dtype} {at:#x}");
            }
        }
    }
}
