//! Ops on sampled signals. A complex number is a last axis of two: its real part, and then its imaginary part.

/// The lines that leave in `total` the bin `$k` of a transform of length n = early · late, by two plain sums.
/// `$sign` is 1 for e^−iθ and 3 for e^iθ, `$batch` indexes what lies before n in `partial`, and `$term` is
/// the sample `j` times the twiddle `turn`.
macro_rules! two_sums {
    ($sign:literal, $batch:literal, $k:literal, $($term:expr),+) => {
        concat!(
            "twiddles = cos_turn(4 * @n + ", $sign, " * n * @parts, 4 * n)
            j = @early * late + @n % late
            turn = @early * (@n // late) % early * late
            ", $($term),+, "
            partial = sum(term, early)
            place = ", $k, " % early * late + @late
            last_turn = product_mod(@late, ", $k, ", n)
            crossed = (2 * @parts - 1) * partial[", $batch, ", place, 1] * twiddles[last_turn, 1 - @parts]
            total = sum(partial[", $batch, ", place, 0] * twiddles[last_turn, @parts] + crossed, late)\n"
        )
    };
}

mod biquad;
pub(super) mod constant_q;
pub(super) mod cosine;
pub(super) mod filter;
pub(super) mod fourier;
pub(super) mod frames;
pub(super) mod onset;

use congruence_schema::Suite::{self, Cancelling, Special, Wide};

use super::Measure;
use crate::draw::{Fill, Samples, Template};
use crate::ops::definition::Signals;
use crate::{Attribute, Call, Kind};

/// Where the division by n goes, in NumPy's words.
const NORM: Attribute = Attribute::choice("norm", &["backward", "ortho", "forward"]);

const HOP: Attribute = Attribute { name: "hop", kind: Kind::Whole { least: 1, default: None } };

const SAMPLE_RATE: Attribute =
    Attribute { name: "sample_rate", kind: Kind::Real { least: 1.0, default: None } };

const PARTS: (&str, &str) = ("parts", "2");

/// Past this, the formula's whole numbers would overflow.
const N_FITS: (&str, &str) =
    ("1 <= n and n <= 16777216", "a transform has from 1 to 16,777,216 samples, not {n}");

/// The two factors of n that are nearest to each other, the lesser first.
const FACTORS: Option<Measure> = Some(Measure {
    names: &["early", "late"],
    values: |sizes| {
        let n = sizes.number("n").clamp(1, 1 << 24);
        let early = (1..=n.isqrt()).rfind(|&it| n.is_multiple_of(it)).unwrap_or(1);
        Ok(vec![vec![early], vec![n / early]])
    },
});

/// What a transform of this length is divided by.
fn divisor(call: &Call, len: usize, is_inverse: bool) -> f64 {
    match (call.numbers(["norm"])[0], is_inverse) {
        (1, _) => (len as f64).sqrt(),
        (0, true) | (2, false) => len as f64,
        _ => 1.0,
    }
}

/// Each of the op's rows is one signal, of real or of complex samples.
fn in_rows(call: &Call, parts: usize) -> Signals {
    let [rows] = call.numbers(["rows"]);
    Signals { span: call.output_len() / rows / parts, between: 1, parts }
}

/// Each frame of each row is one signal, along the axis before the frames.
fn in_frames(call: &Call, axis: &str, parts: usize) -> Signals {
    let [span, between] = call.numbers([axis, "frames"]);
    Signals { span, between, parts }
}

fn widened(values: &[f32]) -> Vec<f64> {
    super::rows::widened(values).collect()
}

fn magnitude(values: &[f64]) -> f64 {
    values.iter().map(|x| x.abs()).sum()
}

/// Tells whether a time is within reach of a sample that is not finite, if samples lie `step` apart.
fn spoiled(x: &[f32], step: usize, reach: usize) -> impl Fn(usize) -> bool {
    let times = Vec::from_iter((0..x.len()).filter(|&at| !x[at].is_finite()).map(|at| at * step));
    move |time| {
        let next = times.get(times.partition_point(|&it| it + reach < time));
        next.is_some_and(|&it| it <= time + reach)
    }
}

/// A case whose `x` has a signal in each place of its first axis.
fn signals(suite: Suite, shape: &[usize], samples: Samples) -> Template {
    Template::new(suite).filled("x", shape, Fill::Signals { suite, axes: shape.len() - 1, samples })
}

/// A case of each value suite. It should have 19 rows or more, to meet every kind of special one.
fn of_values(case: impl Fn(Suite) -> Template) -> Vec<Template> {
    [Wide, Special, Cancelling].map(case).into()
}
