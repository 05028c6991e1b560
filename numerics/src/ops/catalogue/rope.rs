//! Rotary position embedding.

use congruence_schema::Suite::{Cancelling, Normal, Ragged};

use super::Definition;
use crate::draw::{Fill, Lines, Stream, Template, over_two_axes};
use crate::float::Rules;
use crate::ops::row::Row;
use crate::{Attribute, Call, Kind, Truth};

const BASE: f64 = 10_000.0;

/// The heads of a nightly case, and the pairs in each where it is not ragged.
const HEADS: usize = 2;
const PAIRS: usize = 17;

pub(super) const OPS: &[Definition] = &[Definition {
    name: "rope",
    meaning: "Rotates pair i of x [seq, heads, dim] by (position + offset) · base^(−2i / dim).",
    domain: "attention",
    inputs: &["x[seq, heads, dim]"],
    outputs: &["out[seq, heads, dim]"],
    attributes: &[
        Attribute { name: "base", kind: Kind::Real { least: 1.0, default: Some(BASE) } },
        Attribute { name: "layout", kind: Kind::Choice(&["half", "interleaved"]) },
        Attribute { name: "offset", kind: Kind::whole(0, 0) },
    ],
    requires: &[
        ("dim % 2 == 0", "dim must be even, not {dim}"),
        // That is the largest angle that `math::sin_cos` takes.
        ("offset + seq <= 4194304", "offset + seq must be at most 4194304, not {offset + seq}"),
    ],
    formula: "is_interleaved = layout == 1
            pair = where(is_interleaved, @dim // 2, @dim % (dim // 2))
            first = where(is_interleaved, 2 * pair, pair)
            a = x[@seq, @heads, first]
            b = x[@seq, @heads, first + where(is_interleaved, 1, dim // 2)]
            angle = (@seq + offset) * fractional_power(base, -(2 * pair / dim))
            where(@dim == first, a * cos(angle) - b * sin(angle), a * sin(angle) + b * cos(angle))",
    row: Some(|call| {
        let [offset, seq] = call.numbers(["offset", "seq"]);
        Row::last(call, &["x"], 2).attribute("offset", (offset + seq - 1) as u32)
    }),
    truth: Some(truth),
    quick: || {
        vec![
            Template::new(Normal).input("x", &[128, 8, 64]),
            Template::new(Normal).input("x", &[64, 4, 128]).attribute("layout", "interleaved"),
            Template::new(Ragged).input("x", &[33, 3, 34]).attribute("offset", 7),
            // One decoding step, far into a sequence.
            Template::new(Ragged)
                .input("x", &[1, 17, 66])
                .attribute("base", 500_000.0)
                .attribute("layout", "interleaved")
                .attribute("offset", 2_047),
        ]
    },
    nightly: || {
        let mut templates = over_two_axes((57, PAIRS), |suite, seq, pairs| {
            Template::new(suite)
                .terms("x", &[seq, HEADS, 2 * pairs], Lines::of(2 * pairs))
                .in_suite(Cancelling, "x", Fill::Each(turned_onto_an_axis))
        });
        // The end of a long context, where an angle has few digits left after its point.
        templates.push(Template::new(Normal).input("x", &[8, 4, 128]).attribute("offset", 32_760));
        templates
    },
    ..Definition::DEFAULT
}];

fn truth(call: &Call, rules: Rules) -> Vec<Truth> {
    let [heads, dim, interleaved, offset] = call.numbers(["heads", "dim", "layout", "offset"]);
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
    let mut out: Vec<Truth> = call.floats("x").iter().map(|&x| Truth::exact(x)).collect();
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
    out.into_iter().map(|truth| truth.widened(underflow)).collect()
}

/// Each pair is nearly (sin, cos) of its own angle, so a·cos − b·sin cancels.
fn turned_onto_an_axis(stream: &mut Stream, at: usize) -> f64 {
    let (position, pair) = (at / (HEADS * 2 * PAIRS), at % PAIRS);
    let (sin, cos) = libm::sincos(position as f64 * libm::pow(BASE, -(pair as f64) / PAIRS as f64));
    stream.near_one() * if at % (2 * PAIRS) < PAIRS { sin } else { cos }
}
