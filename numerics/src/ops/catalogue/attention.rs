//! Scaled dot-product attention. Each query gives one row of the output.

/// The streaming form, which a kernel can follow without room for a row of scores. It is given the axis of
/// the keys, which of them are seen, the product with one, what is added to its score, its value, and the sink.
macro_rules! streamed {
    ($keys:literal, $is_seen:literal, $product:literal, $bias:literal, $value:literal, $peak:literal, $total:literal) => {
        concat!(
            "var peak = ",
            $peak,
            "
            var total = ",
            $total,
            "
            var sums[dim_v] = 0.0
            for ",
            $keys,
            " {
                if ",
            $is_seen,
            " {
                    var capped = ",
            $product,
            " * scale
                    if softcap > 0 { capped = softcap * tanh(capped / softcap) }
                    score = capped",
            $bias,
            "
                    next = max(peak, score)
                    # Until a key is unmasked, subtracting the peak would give inf - inf.
                    shift = where(next == -inf, 0, next)
                    rescale = exp(peak - shift)
                    weight = exp(score - shift)
                    total = total * rescale + weight
                    sums = sums * rescale + weight * ",
            $value,
            "
                    peak = next
                }
            }
            out = where(peak == -inf, sums, sums / total)\n"
        )
    };
}

/// Lines that give the query's `shared` head of k and v, its `position` among the keys, and a `mask_row`.
macro_rules! placed {
    () => {
        "shared = @heads // (heads // kv_heads)
        position = @seq_q + where(causal == 2, seq_k - seq_q, 0)
        mask_row = (@heads // mask_heads * mask_rows + @seq_q % mask_rows) % (mask_len // mask_cols)
        masked = mask[mask_row * mask_cols + @seq_k % mask_cols]
        is_seen = ((causal == 0 and window == 0) or @seq_k <= position) and (window == 0 or position - @seq_k < window)\n"
    };
}

pub(super) mod backward;
mod mask;
mod noise;
pub(super) mod packed;
mod query;
mod tables;
mod weights;

use congruence_schema::Suite::{self, Normal, Ragged, Sparse, Special};

pub(crate) use self::query::visible;
use self::query::{Query, each_query};
use super::{Definition, Inputs, Measure, Rounds};
use crate::draw::{Fill, Lines, MASKED, Template, VALUE_SUITES, edge_pairs};
use crate::ops::row::Row;
use crate::{Attribute, Call, Kind};

const SCALE: Attribute = Attribute { name: "scale", kind: Kind::InverseRoot("dim") };
const WINDOW: Attribute = Attribute::whole("window", 0, 0);
const SOFTCAP: Attribute = Attribute::size("softcap", 0.0);

const HEADS_IN_TURN: (&str, &str) = (
    "gives query heads their key heads in turn, not in runs",
    "@heads // (heads // kv_heads) => @heads // own_heads * (own_heads * kv_heads // heads) + @heads % (own_heads * kv_heads // heads)",
);
const ONE_KEY_MORE: (&str, &str) =
    ("lets each query see one key past the diagonal", "<= position => <= position + 1");
const ONE_KEY_LESS: (&str, &str) = ("hides each query's own key", "<= position => < position");

const ATTENTION: Definition = Definition {
    domain: "attention",
    attributes: &[
        Attribute { name: "causal", kind: Kind::SwitchOr(&["bottom_right"]) },
        SCALE,
        WINDOW,
        SOFTCAP,
    ],
    quiet: &["window", "softcap"],
    sizes: &[("kv_heads", "heads")],
    prepare: mask::expand_mask,
    measure: Some(Measure {
        names: &["mask_cols", "mask_rows", "mask_heads", "own_heads"],
        values: mask::mask_sizes,
    }),
    requires: &[(
        "heads % kv_heads == 0",
        "the {kv_heads} heads of k must divide the {heads} of q",
    )],
    rounds: Rounds::InModelDtype,
    ..Definition::DEFAULT
};

pub(super) const OPS: &[Definition] = &[Definition {
    name: "attention",
    meaning: "softmax(q · kᵀ · scale + mask) · v over the last two axes. Runs of query heads may share a key head. With causal, query i sees keys 0 to i, and with bottom_right the last query sees them all. With a window it sees only its last so many. A query that sees no key gives zeros.",
    inputs: &[
        "q[heads..., seq_q, dim]",
        "k[kv_heads..., seq_k, dim]",
        "v[kv_heads..., seq_k, dim_v]",
        "mask?[mask_len...]",
        "sinks?[own_heads]: float32",
        "alibi_slopes?[own_heads]: float32",
    ],
    outputs: &["out[heads..., seq_q, dim_v]", "lse?[heads..., seq_q]: float32"],
    in_passes: true,
    formula: concat!(
        placed!(),
        "sink = sinks[@heads % own_heads]
        slope = alibi_slopes[@heads % own_heads]
        ahead = @seq_k - @seq_q - where(causal == 1, 0, seq_k - seq_q)
        bias = where(exists(slope), masked - slope * max(ahead, -ahead), masked)
        has_bias = exists(masked) or exists(slope)
        product = sum(q * k[shared, @seq_k, @dim], dim)\n",
        streamed!(
            "seq_k",
            "is_seen",
            "product",
            " + where(has_bias, bias, -0.0)",
            "v[shared, @seq_k, @dim_v]",
            "where(exists(sink), sink, -inf)",
            "where(exists(sink), 1.0, 0.0)"
        ),
        "logit = where(is_seen, where(softcap > 0, softcap * tanh(product * scale / softcap), product * scale) + bias, -inf)
        top = max(max(logit, seq_k), where(exists(sink), sink, -inf))
        lse = where(top == -inf, top, top + log(sum(exp(logit - top), seq_k) + where(exists(sink), exp(sink - top), 0)))"
    ),
    look_alikes: &[
        HEADS_IN_TURN,
        ("gives every query head the first key head", "shared = @heads // (heads // kv_heads) => shared = @heads // own_heads * (own_heads * kv_heads // heads)"),
        ONE_KEY_MORE,
        ONE_KEY_LESS,
        ("gives the log-sum-exp in base 2", "top, top + log( => top, top / log(2) + log2("),
    ],
    row: Some(|call| match call.input("sinks").or(call.input("alibi_slopes")) {
        None => Row::last(call, &["q", "k", "v", "mask"], 2),
        Some(_) => Row::last(call, &["q", "k", "v", "mask"], 3),
    }),
    truth: Some(|call, rules| each_query(call, query, |it, tables| if call.output == 0 { it.truth(tables, rules) } else { vec![it.log_sum(tables, rules)] })),
    noise: Some(|call, rules| each_query(call, query, |it, tables| if call.output == 0 { it.noise(tables, rules) } else { vec![it.log_sum_noise(tables, rules)] })),
    order_blind: |call| (0..call.numbers(["heads", "seq_q"]).iter().product()).all(|at| query(call, at).order_blind(call)),
    quick,
    nightly,
    ..ATTENTION
}];

/// What ALiBi adds to a query's score for each key, if the call has it.
pub(crate) fn alibi(call: &Call, query: usize) -> Option<impl Fn(usize) -> f64> {
    let [seq_q, seq_k, own_heads, causal] = call.numbers(["seq_q", "seq_k", "own_heads", "causal"]);
    let slope = f64::from(call.optional_floats("alibi_slopes")?[query / seq_q % own_heads]);
    let position =
        (query % seq_q) as f64 + if causal == 1 { 0.0 } else { seq_k as f64 - seq_q as f64 };
    Some(move |key: usize| -slope * (key as f64 - position).abs())
}

fn query(call: &Call, at: usize) -> Query<'_> {
    let [heads, kv_heads, own_heads, seq_q, seq_k, causal, window] =
        call.numbers(["heads", "kv_heads", "own_heads", "seq_q", "seq_k", "causal", "window"]);
    let position =
        (at % seq_q) as isize + if causal == 2 { seq_k as isize - seq_q as isize } else { 0 };
    let (seen, first_key) =
        (visible(position, seq_k, causal > 0, window), at / seq_q / (heads / kv_heads) * seq_k);
    let mut query = Query::new(call, at, seen.clone().map(|key| first_key + key));
    let (mask, alibi) = (call.optional_floats("mask").zip(call.mask_row(at)), alibi(call, at));
    let bias = |key: usize| {
        let masked = mask.map_or(0.0, |(mask, (first, step))| mask[first + key * step].into());
        alibi.as_ref().map_or(masked, |alibi| masked + alibi(key))
    };
    query.biases = (mask.is_some() || alibi.is_some()).then(|| seen.map(bias).collect());
    query.steepest = alibi.as_ref().map_or(0.0, |alibi| alibi(0).abs() + alibi(seq_k).abs());
    query.sink = call.optional_floats("sinks").map(|sinks| sinks[at / seq_q % own_heads]);
    query
}

fn quick() -> Vec<Template> {
    let few_keys = Fill::Sparse(Lines { absent: MASKED, ..Lines::of(1_025) });
    vec![
        template(Normal, &[4], [64, 64, 64, 64]),
        template(Normal, &[2, 2], [128, 128, 32, 32]).attribute("causal", true),
        template(Ragged, &[3], [33, 67, 17, 19]).filled("mask", &[33, 67], Fill::Mask),
        // With more keys than queries, it shows which corner the causal diagonal starts from.
        template(Ragged, &[3], [17, 35, 9, 23]).attribute("causal", true).attribute("scale", 0.7),
        // One decoding step, with scores that overflow unless the peak is subtracted first.
        template(Ragged, &[31], [1, 129, 33, 33]).attribute("scale", 6.0),
        template(Sparse, &[2], [17, 1_025, 33, 33]).filled("mask", &[17, 1_025], few_keys),
        grouped(Ragged, [9, 35, 17, 19]).needing(&["kv_heads"]),
        // A kernel that reads `causal` may take it for a switch, so only one that lists this value is given it.
        template(Ragged, &[3], [17, 35, 9, 23])
            .attribute("causal", "bottom_right")
            .needing(&["bottom_right"]),
        causal().attribute("window", 7).needing(&["window"]),
        causal().attribute("softcap", 1.5).needing(&["softcap"]),
        causal().filled("sinks", &[3], Fill::Uniform(-1.0, 3.0)).needing(&["sinks"]),
        causal().filled("alibi_slopes", &[3], Fill::Uniform(0.0, 0.5)).needing(&["alibi_slopes"]),
        template(Ragged, &[31], [33, 19, 5, 3]).with_output("lse").needing(&["lse"]),
    ]
}

fn causal() -> Template {
    template(Ragged, &[3], [33, 33, 9, 11]).attribute("causal", true)
}

/// Two sequences of six query heads, and two key heads.
fn grouped(suite: Suite, size: [usize; 4]) -> Template {
    let mut case = template(suite, &[2, 2], size);
    case.inputs[0].1[1] = 6;
    case
}

const FINITE: Fill = Fill::FINITE;

fn nightly() -> Vec<Template> {
    // A software driver ends a shader's loops early, so the longest sequences get short keys.
    let dims = [3, 5, 15, 17, 255, 257, 31, 33, 7, 7];
    let ragged = edge_pairs().zip(dims).enumerate().map(|(at, ((seq_k, seq_q), dim))| {
        let heads = 1_000_usize.div_ceil(seq_q * dim).max(2);
        // With few queries, `causal` would hide nearly every key.
        let causal = seq_q >= seq_k && at % 2 == 0;
        template(Ragged, &[heads], [seq_q, seq_k, dim, dim]).attribute("causal", causal)
    });
    let size @ [seq_q, seq_k, ..] = [39, 67, 17, 19];
    // These two give the special values to one input each, so that most outputs stay finite.
    let special = |finite| template(Special, &[3], size).in_suite(Special, finite, FINITE);
    let masked = special("v").filled("mask", &[seq_q, seq_k], Fill::Hiding(Lines::of(seq_k)));
    let causal = special("q").attribute("causal", true);
    let others = VALUE_SUITES.into_iter().filter(|&suite| suite != Special);
    let everything = |suite| {
        let case = grouped(suite, [9, 67, 17, 19])
            .in_suite(Special, "q", FINITE)
            .in_suite(Special, "v", FINITE);
        let case = case
            .attribute("causal", "bottom_right")
            .attribute("window", 33)
            .attribute("softcap", 30.0);
        let case = case.filled("sinks", &[6], Fill::Uniform(-1.0, 3.0)).filled(
            "alibi_slopes",
            &[6],
            Fill::Uniform(0.0, 0.5),
        );
        case.with_output("lse").needing(&[
            "kv_heads",
            "bottom_right",
            "window",
            "softcap",
            "sinks",
            "alibi_slopes",
            "lse",
        ])
    };
    let plain =
        ragged.chain(others.map(|suite| template(suite, &[3], size))).chain([masked, causal]);
    plain.chain([Ragged, Special].map(everything)).collect()
}

fn template(suite: Suite, leading: &[usize], [seq_q, seq_k, dim, dim_v]: [usize; 4]) -> Template {
    let matrices = |rows: usize, cols: usize| [leading, &[rows, cols]].concat();
    // A score's absolute error is its weight's relative one, so huge scores would test nothing.
    let queries = Lines { ceiling: 64.0, ..Lines::of(dim) };
    Template::new(suite)
        .terms("q", &matrices(seq_q, dim), queries)
        .factors("k", &matrices(seq_k, dim), Lines::of(dim))
        .terms("v", &matrices(seq_k, dim_v), Lines::strided(seq_k, dim_v))
        // The mask thins out the keys, and one key that is not finite would spoil its whole head.
        .in_suite(Sparse, "v", Fill::STANDARD)
        .in_suite(Special, "k", FINITE)
}
