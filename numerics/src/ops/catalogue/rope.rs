//! Rotary position embedding.

use std::collections::HashMap;

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged};

use super::{Definition, Inputs, Measure};
use crate::draw::{Fill, Lines, Stream, Template, few_nightly, few_quick, over_two_axes};
use crate::float::Rules;
use crate::ops::row::Row;
use crate::{Attribute, Call, Kind, Tensor, Truth};

const BASE: f64 = 10_000.0;

/// The heads of a nightly case, and the pairs in each where it is not ragged.
const HEADS: usize = 2;
const PAIRS: usize = 17;

/// The most that a position may be. That is the largest angle that `math::sin_cos` takes.
const LAST_POSITION: i32 = 4_194_303;

const LAYOUT: Attribute = Attribute::choice("layout", &["half", "interleaved"]);
const HEADS_FIRST: Attribute = Attribute::switch("heads_first", false);

const X: &str = "x[batch..., seq, heads, dim] or [batch..., heads, seq, dim] if heads_first";
const POSITIONS: &str = "positions?[positions_len...]: int32";

const ROTATION: Definition = Definition {
    domain: "attention",
    outputs: &["out[n...]"],
    // Models hold x as [batch, heads, seq, dim].
    infer: |inputs, _| {
        let is_batched = inputs.get("x").is_some_and(|x| x.shape().len() > 3);
        [(HEADS_FIRST.name.to_owned(), is_batched.into())].into()
    },
    measure: Some(Measure { names: &["n"], values: |sizes| Ok(vec![sizes.first_shape().into()]) }),
    ..Definition::DEFAULT
};

/// A formula that turns the first `pairs` pairs of each head, from lines that give `cosine` and `sine`.
macro_rules! rotation {
    ($waves:literal) => {
        concat!(
            "image = @n // (seq * heads * dim)
            token = where(heads_first, @n // dim, @n // (heads * dim)) % seq
            head = where(heads_first, @n // (seq * dim), @n // dim) % heads
            col = @n % dim
            is_interleaved = layout == 1
            pair = where(is_interleaved, col // 2, col % pairs)
            first = where(is_interleaved, 2 * pair, pair)
            a = x[image, token, head, first]
            b = x[image, token, head, first + where(is_interleaved, 1, pairs)]
            given = positions[(image * seq + token) % positions_len]\n",
            $waves,
            "\nturned = where(col == first, a * cosine - b * sine, a * sine + b * cosine)
            where(col < 2 * pairs, turned, x[image, token, head, col])"
        )
    };
}

pub(super) const OPS: &[Definition] = &[Definition {
    name: "rope",
    meaning: "Rotates pair i of x by (position + offset) · base^(−2i / rotary_dim) / factor. x is [seq, heads, dim], or [batch, heads, seq, dim] unless heads_first is false.",
    inputs: &[X, POSITIONS, "frequencies?[pairs]: float32"],
    attributes: &[
        Attribute { name: "base", kind: Kind::Real { least: 1.0, default: Some(BASE) } },
        LAYOUT,
        Attribute::whole("offset", 0, 0),
        HEADS_FIRST,
        Attribute::whole("rotary_dim", 0, 0),
        Attribute { name: "factor", kind: Kind::Real { least: 1.0, default: Some(1.0) } },
        Attribute::size("attention_factor", 1.0),
    ],
    quiet: &["heads_first", "rotary_dim", "factor", "attention_factor"],
    sizes: &[("turning", "rotary_dim + (rotary_dim == 0) * dim"), ("pairs", "turning / 2")],
    requires: &[
        ("rotary_dim <= dim and rotary_dim % 2 == 0", "rotary_dim must be even and at most {dim}, not {rotary_dim}"),
        ("turning % 2 == 0", "dim must be even, not {dim}"),
        ("2 * pairs == turning", "{pairs} frequencies need rotary_dim = {2 * pairs}"),
        ("offset + seq <= 4194304", "offset + seq must be at most 4194304, not {offset + seq}"),
    ],
    formula: rotation!(
        "frequency = where(exists(frequencies[pair]), frequencies[pair], fractional_power(base, -(pair / pairs)))
        angle = (where(exists(positions[0]), given, token) + offset) * (frequency / factor)
        cosine = cos(angle) * attention_factor
        sine = sin(angle) * attention_factor"
    ),
    look_alikes: &[("takes the frequencies over the whole of dim", "pair / pairs => 2 * pair / dim")],
    check: |call| check_positions(call, LAST_POSITION - call.numbers(["offset"])[0] as i32),
    row: Some(|call| match call.numbers(["offset", "seq", "batch", "heads_first"]) {
        [offset, seq, 1, 0] if call.input("positions").is_none() => {
            Row::last(call, &["x"], 2).attribute("offset", (offset + seq - 1) as u32)
        }
        _ => Row::default(),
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
            Template::new(Ragged).input("x", &[2, 3, 17, 18]).attribute("heads_first", true).needing(&["batch", "heads_first"]),
            Template::new(Ragged).input("x", &[17, 3, 34]).attribute("rotary_dim", 18).needing(&["rotary_dim"]),
            Template::new(Ragged)
                .input("x", &[17, 3, 34])
                .attributes(&[("factor", 4.0), ("attention_factor", 1.14)])
                .needing(&["factor", "attention_factor"]),
            Template::new(Ragged)
                .input("x", &[17, 3, 34])
                .filled("positions", &[17], SOME_POSITIONS)
                .filled("frequencies", &[17], Fill::Uniform(0.0, 1.0))
                .needing(&["positions", "frequencies"]),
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
    ..ROTATION
},
Definition {
    name: "apply_rotary",
    meaning: "As rope, with the cosines and sines from tables: a row for each position, and a column for each pair.",
    inputs: &[X, "cosines[places..., pairs]", "sines[places..., pairs]", POSITIONS],
    attributes: &[LAYOUT, HEADS_FIRST],
    requires: &[("2 * pairs <= dim", "the tables have {pairs} columns, and a head of {dim} has only {dim / 2} pairs")],
    formula: rotation!(
        "place = where(exists(positions[0]), given, where(places == batch * seq, image * seq + token, token))
        cosine = cosines[place, pair]
        sine = sines[place, pair]"
    ),
    look_alikes: &[("turns the other way", "sine = sines => sine = -sines")],
    // The zeros that stand in for a case's tables have equal halves, which its drawn values will not.
    prepare: |inputs| match inputs.get("cosines").is_some_and(|x| x.values().any(|it| it != 0.0)) {
        true => halve_tables(inputs),
        false => Ok(()),
    },
    check: |call| match call.numbers(["places", "seq"]) {
        [places, seq] if places < seq && call.input("positions").is_none() => {
            Err(format!("the tables have {places} rows, for {seq} positions"))
        }
        [places, _] => check_positions(call, places as i32 - 1),
    },
    quick: || {
        let batched = tabled(Ragged, 17, 7).attribute("heads_first", true).attribute("layout", "interleaved");
        let mut batched = batched.filled("positions", &[2, 17], Fill::Below("places")).needing(&["batch", "heads_first", "positions"]);
        batched.inputs[0].1 = vec![2, 3, 17, 18];
        [few_quick(tabled), vec![batched]].concat()
    },
    nightly: || few_nightly(tabled),
    ..ROTATION
}];

const SOME_POSITIONS: Fill =
    Fill::Sized(|stream, _, count| (0..count).map(|_| stream.below(4_096) as f64).collect());

fn tabled(suite: Suite, seq: usize, pairs: usize) -> Template {
    let case = Template::new(suite).terms("x", &[seq, HEADS, 2 * pairs], Lines::of(2 * pairs));
    let waves = Fill::Uniform(-1.0, 1.0);
    case.filled("cosines", &[seq, pairs], waves).filled("sines", &[seq, pairs], waves)
}

/// Model code has each column of a table twice, once for each half of a head.
fn halve_tables(inputs: &mut Inputs) -> Result<(), String> {
    let dim = inputs.get("x").and_then(|x| x.shape().last().copied()).unwrap_or(0);
    for name in ["cosines", "sines"] {
        let Some(table) =
            inputs.get_mut(name).filter(|it| dim > 1 && it.shape().last() == Some(&dim))
        else {
            continue;
        };
        let firsts = (0..table.len()).filter(|at| at % dim < dim / 2);
        if firsts.clone().all(|at| table.bits(at) == table.bits(at + dim / 2)) {
            let shape = [&table.shape()[..table.shape().len() - 1], &[dim / 2]].concat();
            *table = Tensor::from_bits(table.dtype(), &shape, firsts.map(|at| table.bits(at)))
                .map_err(|it| it.to_string())?;
        }
    }
    Ok(())
}

fn check_positions(call: &Call, most: i32) -> Result<(), String> {
    let Some(positions) = call.input("positions").and_then(Tensor::as_i32) else { return Ok(()) };
    let [batch, seq] = call.numbers(["batch", "seq"]);
    if ![seq, batch * seq].contains(&positions.len()) {
        return Err(format!(
            "positions must be [{seq}] or [{batch}, {seq}], not {:?}",
            call.shape("positions")
        ));
    }
    let outside = positions.iter().find(|it| !(0..=most).contains(it));
    outside.map_or(Ok(()), |it| Err(format!("a position must be from 0 to {most}, not {it}")))
}

/// The position of each head of x in turn, with the offset.
pub(crate) fn positions(call: &Call) -> Vec<usize> {
    let [batch, seq, heads, is_heads_first, offset] =
        call.numbers(["batch", "seq", "heads", "heads_first", "offset"]);
    let given = call.input("positions").and_then(Tensor::as_i32);
    let position = |head: usize| {
        let token = if is_heads_first == 1 { head } else { head / heads } % seq;
        offset
            + given.map_or(token, |it| it[(head / (seq * heads) * seq + token) % it.len()] as usize)
    };
    (0..batch * seq * heads).map(position).collect()
}

fn truth(call: &Call, rules: Rules) -> Vec<Truth> {
    let [dim, pairs, interleaved] = call.numbers(["dim", "pairs", "layout"]);
    let [base, factor, size] =
        ["base", "factor", "attention_factor"].map(|it| Truth::exact(call.real(it)));
    let log_base = rules.log(base);
    let turn = |position: usize, pair: usize| {
        // The frequency may come from exp and log, and as the reciprocal of a positive power.
        let exponent =
            rules.divide(Truth::exact(-2.0 * pair as f64), Truth::exact(2.0 * pairs as f64));
        let frequency = rules.exp(exponent * log_base).roundings(1.0);
        // ggml multiplies each frequency by a rounded ratio to get the next.
        let chained = Truth::exact(frequency.value).roundings(rules.if_fast(2.0 * pair as f64));
        let given = call.optional_floats("frequencies").map(|it| Truth::exact(it[pair]));
        let frequency = given.unwrap_or(frequency.or_formula(chained));
        let frequency =
            if factor.value == 1.0 { frequency } else { rules.divide(frequency, factor) };
        let (sin, cos) = rules.sin_cos(Truth::exact(position as f64) * frequency);
        // Each is stored, and so is its product.
        [sin, cos].map(|wave| {
            rules.stored_factors(
                rules.stored(if size.value == 1.0 { wave } else { wave * size }),
                1.0,
            )
        })
    };
    let underflow = rules.steps.map_or(0.0, |format| format.spacing(0.0));
    let (mut out, mut turns) =
        (Vec::from_iter(call.floats("x").iter().map(|&x| Truth::exact(x))), HashMap::new());
    for (head, position) in out.chunks_mut(dim).zip(positions(call)) {
        let turns = turns
            .entry(position)
            .or_insert_with(|| Vec::from_iter((0..pairs).map(|pair| turn(position, pair))));
        for (pair, &[sin, cos]) in turns.iter().enumerate() {
            let (first, second) =
                if interleaved == 1 { (2 * pair, 2 * pair + 1) } else { (pair, pair + pairs) };
            let (a, b) = (head[first], head[second]);
            [head[first], head[second]] =
                [a * cos - b * sin, a * sin + b * cos].map(|it| it.widened(underflow));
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
