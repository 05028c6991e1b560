//! Stable sorts and ranks of integer keys.

use congruence_schema::Suite::{self, Normal, Ragged, Special};

use super::{Definition, INTEGERS, elements, held};
use crate::draw::{Fill, Stream, Template, with_each};
use crate::ops::row::Row;
use crate::{Attribute, Call};

const DESCENDING: Attribute = Attribute::switch("descending", false);
const BEGIN_BIT: Attribute = Attribute::whole("begin_bit", 0, 0);
const METHODS: [&str; 4] = ["min", "max", "dense", "ordinal"];

const RADIX_SORT: Definition = Definition {
    scratch: &["ranks[rows..., n]: int32"],
    requires: &[
        ("end_bit <= bits", "end_bit must be at most {bits}, not {end_bit}"),
        ("begin_bit + 1 <= end_bit", "begin_bit must be under end_bit, which is {end_bit}"),
    ],
    formula: "flip = where(descending, -1, 0)
        own = xor(keys << bits - end_bit >> bits - end_bit + begin_bit, flip)
        other = xor(keys[@rows, @others] << bits - end_bit >> bits - end_bit + begin_bit, flip)
        ranks = count(other < own or (other == own and @others < @n), others)
        place = first(ranks[@rows, @others] == @n, others)
        sorted = keys[@rows, place]
        indices = place",
    look_alikes: &[
        ("is not stable: it reverses equal keys", "@others < @n => @others > @n"),
        (
            "takes the keys as signed",
            "keys << => xor(keys, (keys & 0 | 1) << bits - 1) <<
            keys[@rows, @others] << => xor(keys[@rows, @others], (keys & 0 | 1) << bits - 1) <<",
        ),
        (
            "leaves out the pass of the lowest 8 bits",
            "+ begin_bit => + min(begin_bit + 8, end_bit - 1)",
        ),
        ("gives each key's rank in place of its index", "indices = place => indices = ranks"),
    ],
    direct: Some(sorted),
    row: Some(|call| Row::last(call, &["keys"], 1)),
    quick: || {
        let some_bits = keyed(Ragged, 31, 33).attributes(&[("begin_bit", 4), ("end_bit", 13)]);
        vec![keyed(Normal, 4, 256), keyed(Ragged, 15, 67).attribute("descending", true), some_bits]
    },
    nightly: || vec![keyed(Ragged, 335, 3), keyed(Ragged, 1, 1_025), keyed(Special, 29, 35)],
    ..INTEGERS
};

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "radix_sort",
        meaning: "Each row's unsigned keys in the order of their bits from begin_bit up to end_bit, and their indices. It is stable: equal keys keep their order, in a descending sort too.",
        inputs: &["keys[rows..., n]: uint32"],
        outputs: &["sorted[rows..., n]: uint32", "indices[rows..., n]: int32"],
        attributes: &[BEGIN_BIT, Attribute::whole("end_bit", 1, 32), DESCENDING],
        sizes: &[("others", "n"), ("bits", "32")],
        ..RADIX_SORT
    },
    Definition {
        name: "radix_sort64",
        meaning: "As radix_sort, for keys of 64 bits.",
        inputs: &["keys[rows..., n]: uint64"],
        outputs: &["sorted[rows..., n]: uint64", "indices[rows..., n]: int32"],
        attributes: &[BEGIN_BIT, Attribute::whole("end_bit", 1, 64), DESCENDING],
        sizes: &[("others", "n"), ("bits", "64")],
        ..RADIX_SORT
    },
    Definition {
        name: "segmented_rank",
        meaning: "Each key's rank, from 1, among those with its segment's number. Equal keys get what SciPy's rankdata gives: min, dense and ordinal are SQL's RANK, DENSE_RANK and ROW_NUMBER.",
        inputs: &["keys[n]: int64", "segments[n]: int32"],
        outputs: &["out[n]: int32"],
        scratch: &["earlier[n]: int32"],
        attributes: &[Attribute::choice("method", &METHODS), DESCENDING],
        sizes: &[("others", "n")],
        formula: "own = keys
            other = keys[@others]
            is_peer = segments[@others] == segments
            is_level = is_peer and other == own
            is_before = is_peer and other != own and (other < own) != descending
            earlier = count(is_level and @others < @n, others)
            below = count(is_before and (method != 2 or earlier[@others] == 0), others)
            1 + below + choose(method, 0, count(is_level, others) - 1, 0, earlier)",
        look_alikes: &[
            ("counts from 0", "1 + below => below"),
            ("takes the keys as unsigned", "other < own => uint64(other) < own"),
            (
                "compares only the low 32 bits",
                "own = keys => own = int32(keys)
                keys[@others] => int32(keys[@others])",
            ),
            (
                "ranks across the segments",
                "segments[@others] == segments => segments[@others] - segments < 2147483647",
            ),
        ],
        direct: Some(ranked),
        quick: || {
            with_each(
                vec![segmented(Normal, 1_024), segmented(Ragged, 1_003)],
                "method",
                &["min", "dense"],
            )
        },
        nightly: || {
            let cases = [(Ragged, 257), (Ragged, 33), (Special, 1_005), (Special, 259)]
                .map(|(suite, n)| segmented(suite, n));
            with_each(
                with_each(cases.into(), "method", &["max", "ordinal", "min", "dense"]),
                "descending",
                &[false, true],
            )
        },
        ..INTEGERS
    },
];

fn sorted(call: &Call) -> Vec<f32> {
    let [n, begin, end, descending] = call.numbers(["n", "begin_bit", "end_bit", "descending"]);
    let (keys, flip) = (call.first_input(), (descending as u64).wrapping_neg());
    let of_row = |start: usize| {
        let mut places = Vec::from_iter(0..n);
        places.sort_by_cached_key(|at| {
            keys.bits(start + at) << (64 - end) >> (64 - end + begin) ^ flip
        });
        places
            .into_iter()
            .map(move |at| if call.output == 0 { keys.bits(start + at) } else { at as u64 })
    };
    held(call, (0..keys.len()).step_by(n).flat_map(of_row))
}

fn ranked(call: &Call) -> Vec<f32> {
    let [method, descending] = call.numbers(["method", "descending"]);
    let (keys, segments) = (elements::<i64>(call, "keys"), call.wholes("segments"));
    let (mut places, mut ranks) = (Vec::from_iter(0..keys.len()), vec![0; keys.len()]);
    places.sort_by_cached_key(|&at| (segments[at], keys[at] ^ -(descending as i64)));
    for segment in places.chunk_by(|&a, &b| segments[a] == segments[b]) {
        let mut below = 0;
        for (distinct, level) in segment.chunk_by(|&a, &b| keys[a] == keys[b]).enumerate() {
            for (nth, &at) in level.iter().enumerate() {
                ranks[at] =
                    1 + [below, below + level.len() - 1, distinct, below + nth][method] as u64;
            }
            below += level.len();
        }
    }
    held(call, ranks)
}

/// A third repeat an earlier key, and a third are one bit from one.
fn related(stream: &mut Stream, count: usize, fresh: fn(&mut Stream) -> i64) -> Vec<i64> {
    let mut keys = vec![fresh(stream)];
    while keys.len() < count {
        let earlier = keys[keys.len() - 1 - stream.below(keys.len().min(16))];
        let near = earlier ^ 1 << stream.pick(&[0, 1, 7, 8, 16, 31, 32, 53, 63]);
        let fresh = fresh(stream);
        keys.push(stream.pick(&[earlier, near, fresh]));
    }
    keys
}

fn keys(suite: Suite) -> Fill {
    const ENDS: [i64; 8] = [0, -1, i64::MIN, i64::MAX, 1 << 31, 1 << 32, 1 << 53, 0xffff_ffff];
    match suite {
        Special => Fill::Integers(|stream, _, count| related(stream, count, |it| it.pick(&ENDS))),
        _ => Fill::Integers(|stream, _, count| related(stream, count, Stream::long)),
    }
}

fn keyed(suite: Suite, rows: usize, n: usize) -> Template {
    Template::new(suite).filled("keys", &[rows, n], keys(suite))
}

/// The segments are runs, most of them short, as an offsets array would give them.
fn segmented(suite: Suite, n: usize) -> Template {
    let runs = Fill::Integers(|stream, _, count| {
        (0..)
            .flat_map(|number| vec![number; stream.pick(&[1, 2, 5, 31, 33, 130])])
            .take(count)
            .collect()
    });
    Template::new(suite).filled("keys", &[n], keys(suite)).filled("segments", &[n], runs)
}
