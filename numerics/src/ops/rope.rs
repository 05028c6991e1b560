//! Rotary position embedding.

use std::ops::{Add, Mul, Sub};

use congruence_schema::Suite::{Cancelling, Normal, Ragged};

use super::{Definition, Geometry, no_sum};
use crate::draw::{Fill, Lines, Stream};
use crate::layout::{Layout, over_two_axes};
use crate::row::Row;
use crate::rules::Rules;
use crate::{Attribute, Call, Input, Kind, Truth, math};

/// The largest angle that `math::sin_cos` takes, and so the largest position.
const MAX_POSITION: usize = 1 << 22;

const BASE: f64 = 10_000.0;

/// The heads of a nightly case, and the pairs in each where it is not ragged.
const HEADS: usize = 2;
const PAIRS: usize = 17;

pub(super) const ROPE: Definition = Definition {
    inputs: &[Input::required("x")],
    attributes: &[
        Attribute { name: "base", kind: Kind::Real { least: 1.0, default: Some(BASE) } },
        Attribute { name: "layout", kind: Kind::Choice(&["half", "interleaved"]) },
        Attribute { name: "offset", kind: Kind::Whole { least: 0, default: 0 } },
    ],
    geometry,
    reference: |call| {
        let ([dim], base) = (call.numbers(["dim"]), call.real("base"));
        let turn = |position: usize, pair: usize| {
            math::sin_cos(position as f32 * math::power(base, -((2 * pair) as f32 / dim as f32)))
        };
        rotated(call, |x| x, turn)
    },
    truth,
    noise: None,
    order_blind: no_sum,
    row: |call| {
        let [offset, seq] = call.numbers(["offset", "seq"]);
        Row::last(call, &["x"], 2).attribute("offset", (offset + seq - 1) as u32)
    },
    quick: || {
        vec![
            Layout::new(Normal).input("x", &[128, 8, 64]),
            Layout::new(Normal).input("x", &[64, 4, 128]).attribute("layout", "interleaved"),
            Layout::new(Ragged).input("x", &[33, 3, 34]).attribute("offset", 7),
            // One decoding step, far into a sequence.
            Layout::new(Ragged)
                .input("x", &[1, 17, 66])
                .attribute("base", 500_000.0)
                .attribute("layout", "interleaved")
                .attribute("offset", 2_047),
        ]
    },
    nightly: || {
        let mut layouts =
            over_two_axes((57, PAIRS), |suite, seq, pairs| {
                Layout::new(suite)
                    .terms("x", &[seq, HEADS, 2 * pairs], Lines::of(2 * pairs))
                    .in_suite(Cancelling, "x", Fill::Each(turned_onto_an_axis))
            });
        // The end of a long context, where an angle has few digits left after its point.
        layouts.push(Layout::new(Normal).input("x", &[8, 4, 128]).attribute("offset", 32_760));
        layouts
    },
};

fn geometry(call: &Call) -> Result<Geometry, String> {
    let shape @ [seq, heads, dim] = call.axes("x", ["seq", "heads", "dim"])?;
    let [offset] = call.numbers(["offset"]);
    if dim % 2 == 1 {
        return Err(format!("dim must be even, not {dim}"));
    }
    if offset + seq > MAX_POSITION {
        return Err(format!("offset + seq must be at most {MAX_POSITION}, not {}", offset + seq));
    }
    Ok(Geometry::new(&shape, &[("seq", seq), ("heads", heads), ("dim", dim)]))
}

fn truth(call: &Call, rules: Rules) -> Vec<Truth> {
    let [dim] = call.numbers(["dim"]);
    let log_base = rules.log(Truth::exact(call.real("base")));
    let turn = |position: usize, pair: usize| {
        // The frequency may come from exp and log, and as the reciprocal of a positive power.
        let exponent = rules.divide(Truth::exact(-2.0 * pair as f64), Truth::exact(dim as f64));
        let frequency = rules.exp(exponent * log_base).roundings(1.0);
        // ggml multiplies each frequency by a rounded ratio to get the next.
        let chained = Truth::exact(frequency.value).roundings(rules.if_fast(2.0 * pair as f64));
        let (sin, cos) =
            rules.sin_cos(Truth::exact(position as f64) * frequency.or_formula(chained));
        // Each is stored, and so is its product.
        (rules.stored_factors(rules.stored(sin), 1.0), rules.stored_factors(rules.stored(cos), 1.0))
    };
    let underflow = rules.steps.map_or(0.0, |format| format.spacing(0.0));
    rotated(call, Truth::exact, turn).into_iter().map(|truth| truth.widened(underflow)).collect()
}

/// Turns each pair by the sine and cosine that `turn` gives for its position and number.
fn rotated<T>(call: &Call, lift: impl Fn(f32) -> T, turn: impl Fn(usize, usize) -> (T, T)) -> Vec<T>
where
    T: Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Copy,
{
    let [heads, dim, interleaved, offset] = call.numbers(["heads", "dim", "layout", "offset"]);
    let mut out: Vec<T> = call.floats("x").iter().map(|&x| lift(x)).collect();
    for (step, token) in out.chunks_mut(heads * dim).enumerate() {
        for pair in 0..dim / 2 {
            let (sin, cos) = turn(step + offset, pair);
            let (first, second) =
                if interleaved == 1 { (2 * pair, 2 * pair + 1) } else { (pair, pair + dim / 2) };
            for head in token.chunks_mut(dim) {
                let (a, b) = (head[first], head[second]);
                (head[first], head[second]) = (a * cos - b * sin, a * sin + b * cos);
            }
        }
    }
    out
}

/// Each pair is nearly (sin, cos) of its own angle, so a·cos − b·sin cancels.
fn turned_onto_an_axis(stream: &mut Stream, at: usize) -> f64 {
    let (position, pair) = (at / (HEADS * 2 * PAIRS), at % PAIRS);
    let (sin, cos) = libm::sincos(position as f64 * libm::pow(BASE, -(pair as f64) / PAIRS as f64));
    stream.near_one() * if at % (2 * PAIRS) < PAIRS { sin } else { cos }
}
