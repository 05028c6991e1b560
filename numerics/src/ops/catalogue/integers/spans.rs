//! Spans of 64-bit positions, such as reads on a genome or stretches of time. Each holds its start and not its end.

use std::collections::HashSet;

use congruence_schema::Suite::{self, Normal, Ragged, Special};

use super::super::{CAPACITY, some_capacity};
use super::{Definition, INTEGERS, elements, held};
use crate::draw::{Fill, Stream, Template};
use crate::ops::evaluate::same_wholes;
use crate::{Call, Tensor};

type Span = [i64; 2];

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "span_overlap",
        meaning: "The index of a query and of a span for each two that share a position, and the count of those pairs. A span holds its start and not its end, so an empty one overlaps nothing.",
        inputs: &["spans[n, 2]: int64", "queries[m, 2]: int64"],
        outputs: &["pairs[capacity, sides]: int32", "count[]: int32"],
        scratch: &["work[one, slots]: int32"],
        attributes: &[CAPACITY],
        sizes: &[("sides", "2"), ("one", "1"), ("slots", "2 * capacity + 1")],
        is_counted: true,
        infer: |_, _| some_capacity(),
        check: |call| {
            ["spans", "queries"].into_iter().try_for_each(|name| check_ends(call, name))?;
            let total: usize = counts(call).iter().sum();
            (total < 1 << 31).then_some(()).ok_or(format!("there are {total} pairs, and the limit is 2^31"))
        },
        formula: "var work = -1
            var found = 0
            for m { for n { if max(spans[@n, 0], queries[@m, 0]) < min(spans[@n, 1], queries[@m, 1]) {
                if found < capacity {
                    work[@one, 2 * found] = @m
                    work[@one, 2 * found + 1] = @n
                }
                found = found + 1
            } } }
            work[@one, 2 * capacity] = found
            pairs = work[0, 2 * @capacity + @sides]
            count = work[0, 2 * capacity]",
        look_alikes: &[
            ("takes spans that only touch to overlap", ") < min( => ) <= min("),
            ("takes an empty span to overlap one around it", "max(spans[@n, 0], queries[@m, 0]) < min(spans[@n, 1], queries[@m, 1]) => spans[@n, 0] < queries[@m, 1] and queries[@m, 0] < spans[@n, 1]"),
            ("layout: gives the span before the query", "+ @sides => + 1 - @sides"),
        ],
        direct: Some(overlaps),
        right_answers: Some(right_pairs),
        ties: Some(["list the same pairs in another order", "Either is right. To have the same list, sort it by query and then by span."]),
        quick: || vec![overlapping(Normal, 128, 128), overlapping(Ragged, 131, 67)],
        nightly: || vec![overlapping(Ragged, 3, 257), overlapping(Ragged, 257, 129).attribute("capacity", 33), overlapping(Special, 115, 99)],
        ..INTEGERS
    },
    Definition {
        name: "span_search",
        meaning: "The index of the span that holds each position, or −1. The spans are in order and do not overlap. Each holds its start and not its end.",
        inputs: &["spans[n, 2]: int64", "positions[m...]: int64"],
        outputs: &["out[m...]: int32"],
        sizes: &[("halvings", "28")],
        check: |call| {
            check_ends(call, "spans")?;
            match spans(call, "spans").windows(2).position(|it| it[0][1] > it[1][0]) {
                Some(at) => Err(format!("span {} starts before the one before it ends", at + 1)),
                None => Ok(()),
            }
        },
        formula: "var low = 0
            var high = n
            for halvings { if low < high {
                middle = (low + high) // 2
                has_begun = spans[middle, 0] <= positions
                low = where(has_begun, middle + 1, low)
                high = where(has_begun, high, middle)
            } }
            where(low > 0 and positions < spans[low - 1, 1], low - 1, -1)",
        look_alikes: &[
            ("takes a span to hold its end", "positions < spans => positions <= spans"),
            ("takes a span not to hold its start", "<= positions => < positions"),
            ("gives the span before a gap", "low > 0 and positions < spans[low - 1, 1] => low > 0"),
        ],
        quick: || vec![searched(Normal, 256, 1_024), searched(Ragged, 67, 1_003)],
        nightly: || vec![searched(Ragged, 1, 1_001), searched(Ragged, 2_049, 2_047), searched(Special, 35, 1_003)],
        ..INTEGERS
    },
];

fn spans<'a>(call: &'a Call, name: &str) -> &'a [Span] {
    elements(call, name).as_chunks().0
}

fn check_ends(call: &Call, name: &str) -> Result<(), String> {
    match spans(call, name).iter().enumerate().find(|(_, [start, end])| start > end) {
        Some((at, [start, end])) => {
            Err(format!("row {at} of {name} ends at {end}, before its start at {start}"))
        }
        None => Ok(()),
    }
}

/// How many spans each query overlaps: those that start before its end, less those that end by its start.
fn counts(call: &Call) -> Vec<usize> {
    let [starts, ends] = [0, 1].map(|side| {
        let mut all = Vec::from_iter(
            spans(call, "spans").iter().filter(|it| it[0] < it[1]).map(|it| it[side]),
        );
        all.sort_unstable();
        all
    });
    let count = |&[start, end]: &Span| match start < end {
        true => starts.partition_point(|&it| it < end) - ends.partition_point(|&it| it <= start),
        false => 0,
    };
    spans(call, "queries").iter().map(count).collect()
}

/// A sweep over the starts, of only those queries whose pairs have room.
fn overlaps(call: &Call) -> Vec<f32> {
    let ([capacity], counts) = (call.numbers(["capacity"]), counts(call));
    if call.output == 1 {
        return held(call, [counts.iter().sum::<usize>() as u64]);
    }
    let (all, queries, mut before) = (spans(call, "spans"), spans(call, "queries"), 0);
    let has_room = |&query: &usize| {
        before += counts[query];
        before - counts[query] < capacity
    };
    let mut wanted =
        Vec::from_iter((0..queries.len()).filter(|&it| counts[it] > 0).take_while(has_room));
    let mut waiting = Vec::from_iter((0..all.len()).filter(|&it| all[it][0] < all[it][1]));
    wanted.sort_by_key(|&it| queries[it][0]);
    waiting.sort_by_key(|&it| all[it][0]);
    let (mut waiting, mut open, mut pairs) = (&waiting[..], Vec::new(), Vec::new());
    for query in wanted {
        let [start, end] = queries[query];
        let begun;
        (begun, waiting) = waiting.split_at(waiting.partition_point(|&it| all[it][0] <= start));
        open.extend(begun);
        open.retain(|&it: &usize| all[it][1] > start);
        let within = waiting.iter().take_while(|&&it| all[it][0] < end);
        pairs.extend(open.iter().chain(within).map(|&span| [query as u64, span as u64]));
    }
    pairs.sort_unstable();
    pairs.resize(capacity, [u64::MAX; 2]);
    held(call, pairs.into_flattened())
}

/// Any pairs that overlap are right, each once, in as many places as the reference fills.
fn right_pairs(call: &Call, output: &Tensor, reference: &Tensor) -> Vec<bool> {
    let (mut is_right, mut seen) = (same_wholes(output, reference), HashSet::new());
    for at in
        (0..output.len()).step_by(2).filter(|&at| call.output == 0 && reference.value(at) >= 0.0)
    {
        let named = |name, at| spans(call, name).get(usize::try_from(output.whole(at)?).ok()?);
        let both = named("queries", at).zip(named("spans", at + 1));
        let overlaps = both.is_some_and(|(a, b)| a[0].max(b[0]) < a[1].min(b[1]));
        is_right[at..at + 2].fill(overlaps && seen.insert([output.bits(at), output.bits(at + 1)]));
    }
    is_right
}

/// Nanoseconds of today, which an f64 cannot tell apart, around a carry out of the low word.
const LATE: i64 = 400_000_000 << 32;

/// The position of this number among `count`. Special ones lie around zero and at both ends of the range.
fn position<const IS_SPECIAL: bool>(at: usize, count: usize) -> i64 {
    let (at, count) = (at as i64, count as i64);
    match 4 * at / count {
        _ if !IS_SPECIAL => LATE - count / 2 + at,
        0 => i64::MIN + at,
        1 | 2 => at - count / 2,
        _ => i64::MAX - (count - 1 - at),
    }
}

/// Most are short, some are empty, and a few are long.
fn scattered<const IS_SPECIAL: bool>(stream: &mut Stream, count: usize) -> Vec<i64> {
    let span = |_| {
        let start = stream.below(500);
        let end = (start + stream.pick(&[0, 1, 1, 2, 5, 9, 20, 90])).min(499);
        [start, end].map(|at| position::<IS_SPECIAL>(at, 500))
    };
    (0..count / 2).flat_map(span).collect()
}

fn overlapping(suite: Suite, n: usize, m: usize) -> Template {
    let fill = match suite {
        Special => Fill::Integers(|stream, _, count| scattered::<true>(stream, count)),
        _ => Fill::Integers(|stream, _, count| scattered::<false>(stream, count)),
    };
    Template::new(suite)
        .filled("spans", &[n, 2], fill)
        .filled("queries", &[m, 2], fill)
        .attribute("capacity", 1_536)
}

/// Some spans touch, some have gaps between them, and some are empty.
fn in_order<const IS_SPECIAL: bool>() -> [Fill; 2] {
    [
        Fill::Integers(|stream, _, count| {
            let mut ends = Vec::from_iter((0..count).map(|_| stream.below(4 * count)));
            ends.sort_unstable();
            ends.into_iter().map(|at| position::<IS_SPECIAL>(at, 4 * count)).collect()
        }),
        Fill::Integers(|stream, numbers, count| {
            let all = 8 * numbers("n");
            (0..count).map(|_| position::<IS_SPECIAL>(stream.below(all), all)).collect()
        }),
    ]
}

fn searched(suite: Suite, n: usize, m: usize) -> Template {
    let [spans, positions] =
        if suite == Special { in_order::<true>() } else { in_order::<false>() };
    Template::new(suite).filled("spans", &[n, 2], spans).filled("positions", &[m], positions)
}
