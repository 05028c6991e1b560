//! The values at the edges of a format, and where to put them.

use super::{Lines, Stream};
use crate::Format;

const INFINITY: f64 = f64::INFINITY;

/// The bit patterns of a 16-bit format.
pub(crate) const PATTERNS: usize = 1 << 16;

/// Its multiples reach all parts of a range early. It has no factor in common with the number of patterns,
/// or of pairs.
const SCATTER: usize = 25_033;

/// The ways in which a line is special. They repeat, so an input needs this many lines.
const THEMES: [Theme; 19] = {
    use Theme::*;
    [
        Subnormals,
        Nan,
        RoundingTie,
        NegativeZeros,
        TiedMaxima,
        Infinity,
        ZeroMaxima,
        Greatest,
        BesideSubnormals,
        BothInfinities,
        Zeros,
        Constant,
        Overflow,
        NegativeInfinities,
        RoundingTie,
        PassingOverflow,
        Sprinkled,
        Infinity,
        Sprinkled,
    ]
};

/// One special value decides a whole reduction, so each line has one kind, and most stay finite.
#[derive(Clone, Copy)]
enum Theme {
    NegativeZeros,
    Zeros,
    Subnormals,
    /// Either side of the least normal value.
    BesideSubnormals,
    Constant,
    /// Two terms whose sum is halfway between two stored values.
    RoundingTie,
    TiedMaxima,
    /// Negative terms, one +0 and one −0.
    ZeroMaxima,
    Greatest,
    /// The greatest term and half its last place: the least sum that rounds up from it.
    Overflow,
    /// Partial sums that the format cannot hold, and a total that it can.
    PassingOverflow,
    Sprinkled,
    Infinity,
    BothInfinities,
    NegativeInfinities,
    Nan,
}

/// The line of that number.
pub(super) fn line(stream: &mut Stream, lines: Lines, number: usize) -> Vec<f64> {
    let (format, span, theme) = (stream.format, lines.span, THEMES[number % THEMES.len()]);
    let (top, sample) = (lines.top(format), format.round(stream.sample()));
    let background = |_| match theme {
        Theme::NegativeZeros => -0.0,
        Theme::Zeros | Theme::RoundingTie | Theme::Overflow => stream.signed(0.0),
        Theme::Subnormals => subnormal(stream),
        Theme::BesideSubnormals => format.least_normal() * stream.sample(),
        Theme::Constant => sample,
        Theme::ZeroMaxima => -stream.sample().abs(),
        // Their sum stays under half a last place, so no order of additions decides an overflow.
        Theme::Greatest | Theme::PassingOverflow => stream.sample() / 16.0,
        Theme::Sprinkled => sprinkle(stream),
        Theme::NegativeInfinities => -INFINITY,
        _ => stream.sample(),
    };
    let mut line: Vec<f64> = (0..span).map(background).collect();
    let sign = stream.signed(1.0);
    let marks = match theme {
        Theme::RoundingTie => vec![sample, sign * format.spacing(sample) / 2.0],
        Theme::TiedMaxima => vec![line.iter().copied().fold(-INFINITY, f64::max); 2],
        Theme::ZeroMaxima => vec![sign * 0.0, -sign * 0.0],
        Theme::Greatest => vec![sign * top],
        Theme::Overflow => vec![sign * top, sign * format.spacing(top) / 2.0],
        Theme::PassingOverflow => {
            // Only f16 is narrower than the arithmetic. In the others a partial sum must stay finite.
            let large = sign * top.min(f64::from(f32::MAX) / 4.0);
            vec![large, large, -large]
        }
        Theme::Infinity => vec![sign * INFINITY],
        Theme::BothInfinities => vec![INFINITY, -INFINITY],
        Theme::Nan => vec![stream.pick(&nans(format)).copysign(sign)],
        _ => Vec::new(),
    };
    // The first term starts an accumulator and the last falls in a tail, so both are favoured.
    let anywhere = stream.below(span);
    let first = stream.pick(&[0, span - 1, anywhere]);
    let step = 1 + stream.below((span / 3).max(1));
    for (at, mark) in marks.into_iter().enumerate() {
        line[(first + at * step) % span] = mark;
    }
    line
}

/// The line of that number in an additive mask.
pub(super) fn mask(stream: &mut Stream, span: usize, number: usize) -> Vec<f64> {
    let (edge, lowest) = (stream.below(span), -stream.format.greatest());
    let hiding = |hidden, by| if hidden { by } else { 0.0 };
    let value = |at: usize| match number % 7 {
        // A causal tail, and the same as frameworks write it to stay finite.
        0 => hiding(at > edge, -INFINITY),
        1 => hiding(at > edge, lowest),
        // Left padding: a streaming kernel meets whole blocks with no peak.
        2 => hiding(at < edge, -INFINITY),
        3 => -INFINITY,
        4 => hiding(at != edge, -INFINITY),
        _ => hiding(stream.one_in(4), -INFINITY) + stream.sample(),
    };
    (0..span).map(value).collect()
}

pub(super) fn sprinkled(stream: &mut Stream, count: usize) -> Vec<f64> {
    let mut values: Vec<f64> = (0..count).map(|_| sprinkle(stream)).collect();
    // Each of these spoils every output that reads it.
    for value in [INFINITY, nans(stream.format)[1], -INFINITY].into_iter().take(count / 1_024) {
        values[stream.below(count)] = value;
    }
    values
}

/// A finite value that leaves a product informative. One times 1.5 is often a tie.
pub(crate) fn sprinkle(stream: &mut Stream) -> f64 {
    if !stream.one_in(4) {
        return stream.sample();
    }
    let subnormal = subnormal(stream);
    let magnitude = stream.pick(&[0.0, 1.0, 1.5, subnormal]);
    stream.signed(magnitude)
}

pub(super) fn patterns(stream: &mut Stream, count: usize) -> Vec<f64> {
    let named = both_signs([edges(stream.format), thresholds(stream.format)].concat());
    let all = (0..PATTERNS).map(|upper| pattern(stream, upper));
    all.chain(named.into_iter().cycle()).take(count).collect()
}

/// For a tensor that cannot hold every pattern: the named values from the NaNs down, and then patterns
/// from all over. Each NaN is the usual quiet one, with this sign.
pub(super) fn some_patterns(stream: &mut Stream, count: usize, nan_sign: f64) -> Vec<f64> {
    let format = stream.format;
    let named = both_signs(edges(format).into_iter().rev().chain(thresholds(format)).collect());
    let spread = (0..count).map(|at| pattern(stream, at * SCATTER % PATTERNS));
    let quieted = |x: f64| if x.is_nan() { nans(format)[0].copysign(nan_sign) } else { x };
    named.into_iter().chain(spread).take(count).map(quieted).collect()
}

/// A 16-bit pattern, or an f32 with that upper half.
fn pattern(stream: &mut Stream, upper: usize) -> f64 {
    let (format, upper) = (stream.format, upper as u64);
    if format != Format::F32 {
        return format.decode(upper);
    }
    // A bf16, a tie of bf16, a tie of f16 and TF32, the last before a carry, or any.
    let any = stream.below(1 << 16) as u64;
    format.decode(upper << 16 | stream.pick(&[0, 0x8000, 0x1000, 0xffff, any]))
}

pub(super) fn pairs(stream: &mut Stream, count: usize, second: bool) -> Vec<f64> {
    let values = both_signs(edges(stream.format));
    let all = values.len() * values.len();
    let place = |at: usize| if count < all { at * SCATTER % all } else { at };
    let value = |at: usize| match (place(at) / values.len(), place(at) % values.len()) {
        (row, col) if row < values.len() => values[if second { col } else { row }],
        _ if stream.one_in(4) => stream.pick(&values),
        _ => sprinkle(stream),
    };
    (0..count).map(value).collect()
}

/// The ends of each range, and values whose sums, products and quotients with them and with each
/// other are ties, overflow or underflow.
fn edges(format: Format) -> Vec<f64> {
    let (least, normal, epsilon) = (format.spacing(0.0), format.least_normal(), format.epsilon());
    let (greatest, last_place) = (format.greatest(), format.spacing(format.greatest()));
    let small = [0.0, least, 3.0 * least, normal / 2.0, normal - least, normal, normal + least];
    let middle = [normal.sqrt(), epsilon / 2.0, 0.5, 1.0, 1.5, 2.0, 3.0];
    let beside_one = [1.0 - epsilon / 2.0, 1.0 + epsilon, 1.0 + 3.0 * epsilon];
    let large = [2.0 / normal.sqrt(), last_place / 4.0, last_place / 2.0, greatest / 2.0, greatest];
    [&small[..], &middle, &beside_one, &large, &[INFINITY], &nans(format)].concat()
}

/// The neighbours of each argument at which a function or its usual formula changes regime.
fn thresholds(format: Format) -> Vec<f64> {
    let (least, greatest) = (format.spacing(0.0), format.greatest());
    // Where exp(x) or exp(2x) overflows, goes subnormal, goes to zero, or is lost beside 1.
    let results = [greatest, format.least_normal(), least, least / 2.0, format.epsilon() / 2.0];
    let exponents = results.into_iter().flat_map(|y| [libm::log(y), libm::log(y) / 2.0]);
    let others = [greatest.sqrt(), libm::cbrt(greatest), 0.5, 1.0, 2.0, 6.0, 10.0, 20.0];
    let neighbours = |x: f64| {
        let bits = format.encode(x);
        (bits - 4..=bits + 4).map(move |bits| format.decode(bits))
    };
    exponents.chain(others).flat_map(neighbours).collect()
}

/// The usual one, the last, which carries into the sign if it is rounded, and the first, which is
/// signalling and becomes an infinity if it is cut short.
fn nans(format: Format) -> [f64; 3] {
    let (infinity, quiet) = (format.encode(INFINITY), 1 << (format.digits() - 2));
    [quiet, 2 * quiet - 1, 1].map(|payload| format.decode(infinity | payload))
}

fn subnormal(stream: &mut Stream) -> f64 {
    let steps = 1 + stream.below((1 << (stream.format.digits() - 1)) - 1);
    stream.signed(steps as f64 * stream.format.spacing(0.0))
}

fn both_signs(values: Vec<f64>) -> Vec<f64> {
    values.into_iter().flat_map(|x| [x, -x]).collect()
}
