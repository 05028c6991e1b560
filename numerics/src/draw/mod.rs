//! Seeded input tensors.
//!
//! ChaCha8 is value-stable, and the only arithmetic is IEEE operations and `libm`'s pure-Rust
//! functions, so every host draws the same bytes.

mod image;
mod lines;
mod matrix;
mod signal;
pub(crate) mod special;
mod stream;
pub(crate) mod template;

use congruence_schema::{Dtype, Suite};

pub(crate) use self::image::Pixels;
pub(crate) use self::lines::Lines;
pub(crate) use self::matrix::Structure;
pub(crate) use self::signal::Samples;
pub(crate) use self::stream::Stream;
pub(crate) use self::template::{
    EDGES, Template, VALUE_SUITES, edge_pairs, few_nightly, few_quick, over_two_axes, populous,
    with_each,
};
use crate::tensor::{poison, saturating_bits};
use crate::{Format, Tensor};

/// So far below any sample that its exponential is zero. It is finite because WGSL leaves
/// arithmetic on infinities undefined.
pub(crate) const MASKED: f32 = -1e4;

/// How to fill one input.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Fill {
    /// Normal samples.
    Normal { mean: f32, deviation: f32 },
    /// Positive samples, whose logarithms are normal around zero.
    LogNormal { deviation: f32 },
    /// Standard normal samples, with a quarter of the places [`MASKED`].
    Mask,
    /// Indices under a limit, the first and the last among them.
    Indices { below: usize },
    /// The same under one of the call's sizes.
    Below(&'static str),
    /// Samples spread evenly between two ends.
    Uniform(f64, f64),
    /// Any bits of an integer dtype, or true and false.
    Bits,
    /// Whatever a function gives for so many places, knowing the call's sizes.
    Sized(fn(&mut Stream, Numbers, usize) -> Vec<f64>),
    /// The same for integers, whose bits it gives.
    Integers(fn(&mut Stream, Numbers, usize) -> Vec<i64>),
    /// Whatever a function gives for each place.
    Each(fn(&mut Stream, usize) -> f64),
    /// Normal samples among zeros, ones and subnormals. A large input has an infinity of each sign
    /// and a NaN too.
    Sprinkled,
    /// Every bit pattern of a 16-bit format, or every upper half of an f32; then special values.
    Patterns,
    /// Special values, and then some of those patterns. Its one kind of NaN has this sign.
    SomePatterns { nan_sign: f64 },
    /// One side of every pair of special values; then special values among normal samples.
    Pairs { second: bool },
    /// Each line has a few samples, and its other terms are absent.
    Sparse(Lines),
    /// Each line has a magnitude of its own, and outliers.
    Wide(Lines),
    /// Each line is special in one way.
    Special(Lines),
    /// Each line's second half is nearly its first, negated and backwards.
    Opposed(Lines),
    /// Each line reads the same backwards, so its products with an opposed line cancel.
    Mirrored(Lines),
    /// Each line has a mean that is far larger than its spread.
    Offset(Lines),
    /// An additive mask, each of whose lines hides keys in one way.
    Hiding(Lines),
    /// Each run of so many last axes is a signal of a kind that belongs to the suite.
    Signals { suite: Suite, axes: usize, samples: Samples },
    /// The last two axes are a matrix of a kind that belongs to the suite.
    Matrices(Suite, Structure),
    /// The last three axes, or as many as there are, are a volume of such a kind.
    Images(Suite, Pixels),
}

/// The value of each of a call's sizes and whole attributes.
pub(crate) type Numbers<'a> = &'a dyn Fn(&str) -> usize;

impl Fill {
    /// Normal samples among zeros, ones and subnormals.
    pub(crate) const FINITE: Self = Self::Each(|stream, _| special::sprinkle(stream));
    pub(crate) const STANDARD: Self = Self::Normal { mean: 0.0, deviation: 1.0 };
}

/// Draws a tensor from the stream of that name. Floats are rounded to the dtype, and those that
/// depend on a range or a precision take the dtype's.
pub(crate) fn draw(
    name: &str,
    dtype: Dtype,
    shape: &[usize],
    fill: Fill,
    numbers: Numbers,
) -> Tensor {
    let format = Format::of(dtype).unwrap_or_default();
    let stream = &mut Stream::new(name, format);
    let count = shape.iter().product();
    let places = 0..count;
    let values: Vec<f64> = match fill {
        Fill::Normal { mean, deviation } => {
            stream.normals(count, |x| (mean + deviation * x).into())
        }
        Fill::LogNormal { deviation } => {
            stream.normals(count, |x| libm::exp((deviation * x).into()))
        }
        Fill::Mask => {
            places.map(|_| if stream.one_in(4) { MASKED.into() } else { stream.sample() }).collect()
        }
        Fill::Indices { below } => {
            let drawn = std::iter::repeat_with(|| stream.below(below));
            [below - 1, 0].into_iter().chain(drawn).take(count).map(|index| index as f64).collect()
        }
        Fill::Below(size) => {
            return draw(name, dtype, shape, Fill::Indices { below: numbers(size) }, numbers);
        }
        Fill::Uniform(low, high) => places.map(|_| low + (high - low) * stream.uniform()).collect(),
        Fill::Bits => {
            let most = if dtype == Dtype::Bool { 1 } else { u64::MAX };
            let mut word = || (stream.below(1 << 16) << 16 | stream.below(1 << 16)) as u64 & most;
            let bits =
                places.map(|_| if dtype.size() == 8 { word() << 32 | word() } else { word() });
            return Tensor::from_bits(dtype, shape, bits)
                .expect("built-in cases are within the size limit");
        }
        Fill::Sized(values) => {
            let mut values = values(stream, numbers, count);
            values.resize(count, 0.0);
            values
        }
        Fill::Integers(values) => {
            let bits = values(stream, numbers, count).into_iter().chain(std::iter::repeat(0));
            return Tensor::from_bits(dtype, shape, bits.take(count).map(i64::cast_unsigned))
                .expect("built-in cases are within the size limit");
        }
        Fill::Each(value) => places.map(|at| value(stream, at)).collect(),
        Fill::Sprinkled => special::sprinkled(stream, count),
        Fill::Patterns => special::patterns(stream, count),
        Fill::SomePatterns { nan_sign } => special::some_patterns(stream, count, nan_sign),
        Fill::Pairs { second } => special::pairs(stream, count, second),
        Fill::Sparse(lines) => lines.fill(count, |_| lines.sparse(stream)),
        Fill::Wide(lines) => lines.fill(count, |_| lines.wide(stream)),
        Fill::Special(lines) => lines.fill(count, |line| special::line(stream, lines, line)),
        Fill::Opposed(lines) => lines.fill(count, |_| lines.opposed(stream)),
        Fill::Mirrored(lines) => lines.fill(count, |_| lines.mirrored(stream)),
        Fill::Offset(lines) => lines.fill(count, |_| lines.offset(stream)),
        Fill::Hiding(lines) => lines.fill(count, |line| special::mask(stream, lines.span, line)),
        Fill::Matrices(suite, structure) => {
            let sides @ [rows, cols] = *shape.last_chunk().expect("a matrix has two axes");
            Lines::of(rows * cols)
                .fill(count, |number| matrix::draw(stream, (suite, structure), sides, number))
        }
        Fill::Images(suite, pixels) => {
            let sides = *[&[1; 3], shape].concat().last_chunk().expect("it has three");
            Lines::of(sides.iter().product())
                .fill(count, |number| image::draw(stream, (suite, pixels), sides, number))
        }
        Fill::Signals { suite, axes, samples } => {
            let lines = Lines::of(shape.iter().rev().take(axes).product());
            lines.fill(count, |line| signal::line(stream, (suite, samples), lines, line, numbers))
        }
    };
    if !dtype.is_float() {
        let bits = values.into_iter().map(|x| saturating_bits(dtype, x));
        return Tensor::from_bits(dtype, shape, bits)
            .expect("built-in cases are within the size limit");
    }
    let mut tensor = Tensor::rounded_from(dtype, shape, &values, |x| x)
        .expect("built-in cases are within the size limit");
    let elements = tensor.bytes_mut().chunks_exact_mut(dtype.size()).zip(values);
    for (bytes, nan) in elements.filter(|(bytes, x)| x.is_nan() && bytes.len() > 1) {
        bytes.copy_from_slice(&nan_bits(nan, dtype, format).to_le_bytes()[..bytes.len()]);
    }
    tensor
}

/// The same tensor, less the NaNs whose payload is the poison's once they are converted to `output`.
pub(crate) fn without_poison_of(output: Dtype, x: Tensor) -> Tensor {
    let (Some(from), Some(to)) = (Format::of(x.dtype()), Format::of(output)) else { return x };
    if !x.values().any(f64::is_nan) {
        return x;
    }
    let safe = |bits| match from.decode(bits) {
        nan if nan.is_nan() && poison(output).map(u64::from) == Some(to.encode(nan)) => {
            from.encode(f64::NAN)
        }
        _ => bits,
    };
    let bits = (0..x.len()).map(|at| safe(x.bits(at)));
    Tensor::from_bits(x.dtype(), x.shape(), bits).expect("it has the same size")
}

/// A NaN with its sign and payload, and still signalling if it was.
fn nan_bits(nan: f64, dtype: Dtype, format: Format) -> u64 {
    // A kernel that passed the poison's payload on would seem not to have written its output.
    let poisonous = poison(dtype).map(u64::from) == Some(format.encode(nan.abs()));
    let signalling = nan.to_bits() >> 51 & 1 == 0;
    format.encode(nan) ^ u64::from(poisonous) ^ u64::from(signalling) << (format.digits() - 2)
}
