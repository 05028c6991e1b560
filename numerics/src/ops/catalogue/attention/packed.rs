//! Attention as inference engines lay it out: sequences end to end, and keys in pages.

use congruence_schema::Suite::{self, Ragged, Special};

use super::query::{Query, each_query, visible};
use super::{ATTENTION, Definition, ONE_KEY_LESS, ONE_KEY_MORE, SCALE, SOFTCAP, WINDOW};
use crate::draw::{Fill, Lines, Template, few_nightly, few_quick};
use crate::ops::catalogue::indexing::shuffled;
use crate::{Attribute, Call};

const PACKED: Definition =
    Definition { sizes: &[], prepare: |_| Ok(()), measure: None, quiet: &[], ..ATTENTION };

const HEADS_IN_TURN: (&str, &str) =
    (super::HEADS_IN_TURN.0, "@heads // (heads // kv_heads) => @heads % kv_heads");

pub(in super::super) const OPS: &[Definition] = &[
    Definition {
        name: "varlen_attention",
        meaning: "Attention within each of some sequences that lie end to end. Sequence i runs from cu_seqlens[i] to cu_seqlens[i + 1], and with causal its last query sees all its keys.",
        inputs: &[
            "q[tokens, heads, dim]",
            "k[keys, kv_heads, dim]",
            "v[keys, kv_heads, dim_v]",
            "cu_seqlens_q[bounds]: int32",
            "cu_seqlens_k[bounds]: int32",
        ],
        outputs: &["out[tokens, heads, dim_v]"],
        attributes: &[Attribute::switch("causal", false), SCALE, WINDOW, SOFTCAP],
        formula: concat!(
            "shared = @heads // (heads // kv_heads)
            after = first(cu_seqlens_q > @tokens, bounds)
            position = @tokens + cu_seqlens_k[after] - cu_seqlens_q[after]
            is_own = cu_seqlens_k[after - 1] <= @keys and @keys < cu_seqlens_k[after]
            is_near = ((not causal and window == 0) or @keys <= position) and (window == 0 or position - @keys < window)\n",
            streamed!("keys", "is_own and is_near", "sum(q * k[@keys, shared, @dim], dim)", "", "v[@keys, shared, @dim_v]", "-inf", "0.0")
        ),
        look_alikes: &[
            HEADS_IN_TURN,
            ONE_KEY_MORE,
            ONE_KEY_LESS,
            ("lets a query see the sequences before its own", "cu_seqlens_k[after - 1] <= => 0 <="),
            ("starts the diagonal at each sequence's first key", "cu_seqlens_k[after] - cu_seqlens_q[after] => cu_seqlens_k[after - 1] - cu_seqlens_q[after - 1]"),
        ],
        check: |call| check_bounds(call, "cu_seqlens_q", "tokens").and_then(|()| check_bounds(call, "cu_seqlens_k", "keys")),
        truth: Some(|call, rules| each_query(call, in_sequence, |it, tables| it.truth(tables, rules))),
        noise: Some(|call, rules| each_query(call, in_sequence, |it, tables| it.noise(tables, rules))),
        quick: || {
            let [round, ragged] = few_quick(sequences).try_into().expect("there are two");
            vec![round, ragged.attribute("causal", true), sequences(Ragged, 35, 47).attribute("window", 5).attribute("softcap", 1.5)]
        },
        nightly: || few_nightly(|suite, tokens, more| sequences(suite, tokens + 32, tokens + 32 + more).attribute("causal", true)),
        ..PACKED
    },
    Definition {
        name: "paged_attention",
        meaning: "One decoding step of each sequence, whose first `lengths` keys lie in the pages that its row of block_table names.",
        inputs: &[
            "q[batch, heads, dim]",
            "k[pages, page_size, kv_heads, dim]",
            "v[pages, page_size, kv_heads, dim_v]",
            "block_table[batch, own_pages]: int32",
            "lengths[batch]: int32",
        ],
        outputs: &["out[batch, heads, dim_v]"],
        attributes: &[SCALE, WINDOW, SOFTCAP],
        sizes: &[("keys", "own_pages * page_size")],
        formula: concat!(
            "shared = @heads // (heads // kv_heads)
            page = block_table[@batch, @keys // page_size]\n",
            streamed!(
                "keys",
                "@keys < lengths and (window == 0 or lengths - @keys <= window)",
                "sum(q * k[page, @keys % page_size, shared, @dim], dim)",
                "",
                "v[page, @keys % page_size, shared, @dim_v]",
                "-inf",
                "0.0"
            )
        ),
        look_alikes: &[
            HEADS_IN_TURN,
            ("tail: reads the whole of its last page", "@keys < lengths => @keys - @keys % page_size < lengths"),
            ("tail: leaves out the last key", "@keys < lengths => @keys < lengths - 1"),
            ("index_error: takes a sequence's pages to follow one another", "block_table[@batch, @keys // page_size] => block_table[@batch, 0] + @keys // page_size"),
        ],
        check: check_pages,
        truth: Some(|call, rules| each_query(call, in_pages, |it, tables| it.truth(tables, rules))),
        noise: Some(|call, rules| each_query(call, in_pages, |it, tables| it.noise(tables, rules))),
        quick: || [few_quick(paged), vec![paged(Ragged, 35, 47).attribute("window", 5).attribute("softcap", 1.5)]].concat(),
        nightly: || few_nightly(paged),
        ..PACKED
    },
];

fn check_bounds(call: &Call, input: &str, size: &str) -> Result<(), String> {
    match (call.wholes(input), call.numbers([size])) {
        (all @ &[0, .., last], [count]) if last as usize == count && all.is_sorted() => Ok(()),
        (_, [count]) => Err(format!("{input} must rise from 0 to {count}")),
    }
}

/// The entries past a sequence's last page are never read, and engines leave anything there.
fn check_pages(call: &Call) -> Result<(), String> {
    let [pages, page_size, own_pages, keys] =
        call.numbers(["pages", "page_size", "own_pages", "keys"]);
    for (table, &length) in call.wholes("block_table").chunks(own_pages).zip(call.wholes("lengths"))
    {
        let length = usize::try_from(length)
            .ok()
            .filter(|&it| it <= keys)
            .ok_or(format!("a length must be from 0 to {keys}, not {length}"))?;
        if let Some(page) =
            table[..length.div_ceil(page_size)].iter().find(|&&it| it < 0 || it as usize >= pages)
        {
            return Err(format!("the page {page} is outside a cache of {pages}"));
        }
    }
    Ok(())
}

fn in_sequence(call: &Call, at: usize) -> Query<'_> {
    let [heads, kv_heads, causal, window] = call.numbers(["heads", "kv_heads", "causal", "window"]);
    let ([of_q, of_k], token) =
        (["cu_seqlens_q", "cu_seqlens_k"].map(|it| call.wholes(it)), (at / heads) as i32);
    let after = of_q.partition_point(|&bound| bound <= token);
    let (first, count) = (of_k[after - 1] as usize, of_k[after] - of_k[after - 1]);
    let seen = visible((token + count - of_q[after]) as isize, count as usize, causal == 1, window);
    Query::new(call, at, seen.map(|key| (first + key) * kv_heads + at % heads / (heads / kv_heads)))
}

fn in_pages(call: &Call, at: usize) -> Query<'_> {
    let [heads, kv_heads, page_size, own_pages, window] =
        call.numbers(["heads", "kv_heads", "page_size", "own_pages", "window"]);
    let (table, length) =
        (&call.wholes("block_table")[at / heads * own_pages..], call.wholes("lengths")[at / heads]);
    let slots = visible(length as isize - 1, length as usize, true, window)
        .map(|key| table[key / page_size] as usize * page_size + key % page_size);
    Query::new(call, at, slots.map(|slot| slot * kv_heads + at % heads / (heads / kv_heads)))
}

/// Four query heads and two key heads.
fn heads(suite: Suite, queries: usize, keys: &[usize]) -> Template {
    let (dim, of_keys) =
        (if suite == Suite::Normal { 16 } else { 17 }, |dim: usize| [keys, &[2, dim]].concat());
    let case = Template::new(suite).terms(
        "q",
        &[queries, 4, dim],
        Lines { ceiling: 64.0, ..Lines::of(dim) },
    );
    let case = case.factors("k", &of_keys(dim), Lines::of(dim)).input("v", &of_keys(dim));
    case.in_suite(Special, "k", Fill::FINITE).in_suite(Special, "v", Fill::FINITE)
}

/// Four sequences, of which one is empty and one has a single query.
fn sequences(suite: Suite, tokens: usize, keys: usize) -> Template {
    fn bounds(total: usize, third: usize, count: usize) -> Vec<f64> {
        let inner =
            [0, total / 3, total / 3].into_iter().chain(std::iter::repeat(total / 3 + third));
        inner.take(count - 1).chain([total]).map(|it| it as f64).collect()
    }
    let case = heads(suite, tokens, &[keys]);
    let case = case.filled(
        "cu_seqlens_q",
        &[5],
        Fill::Sized(|_, numbers, count| bounds(numbers("tokens"), 1, count)),
    );
    case.filled(
        "cu_seqlens_k",
        &[5],
        Fill::Sized(|_, numbers, count| bounds(numbers("keys"), numbers("keys") / 4, count)),
    )
}

fn paged(suite: Suite, batch: usize, keys: usize) -> Template {
    let (batch, own_pages) = (batch % 16 + 16, keys.div_ceil(8));
    let table = Fill::Sized(|stream, numbers, count| shuffled(stream, numbers("pages"), count));
    let lengths = Fill::Sized(|stream, numbers, count| {
        let keys = numbers("keys");
        let drawn = std::iter::repeat_with(|| 1 + stream.below(keys));
        [keys, 1, numbers("page_size")]
            .into_iter()
            .chain(drawn)
            .take(count)
            .map(|it| it as f64)
            .collect()
    });
    let case = heads(suite, batch, &[batch * own_pages + 3, 8]);
    case.filled("block_table", &[batch, own_pages], table).filled("lengths", &[batch], lengths)
}
