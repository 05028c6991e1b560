//! The gradients of attention.

use congruence_schema::Suite::{self, Ragged, Special};

use super::{ATTENTION, Definition, FINITE, HEADS_IN_TURN, ONE_KEY_MORE, grouped, template};
use crate::draw::{Fill, Template, few_nightly, few_quick};

pub(in super::super) const OPS: &[Definition] = &[Definition {
    name: "attention_backward",
    meaning: "The gradients of attention by q, k and v, given the gradient by its result.",
    domain: "backward",
    inputs: &[
        "grad[heads..., seq_q, dim_v]",
        "q[heads..., seq_q, dim]",
        "k[kv_heads..., seq_k, dim]",
        "v[kv_heads..., seq_k, dim_v]",
        "mask?[mask_len...]",
    ],
    outputs: &[
        "grad_q[heads..., seq_q, dim]",
        "grad_k[kv_heads..., seq_k, dim]",
        "grad_v[kv_heads..., seq_k, dim_v]",
    ],
    scratch: &[
        "scores[heads..., seq_q, seq_k]",
        "weights[heads..., seq_q, seq_k]",
        "pulls[heads..., seq_q, seq_k]",
        "slopes[heads..., seq_q, seq_k]",
    ],
    sizes: &[("kv_heads", "heads"), ("sharing", "heads / kv_heads")],
    formula: concat!(
        placed!(),
        "scaled = sum(q * k[shared, @seq_k, @dim], dim) * scale
        scores = where(softcap > 0, softcap * tanh(scaled / softcap), scaled)
        logit = where(is_seen, scores + masked, -inf)
        peak = max(logit, seq_k)
        weights = where(peak == -inf, 0, exp(logit - peak) / sum(exp(logit - peak), seq_k))
        pulls = sum(grad * v[shared, @seq_k, @dim_v], dim_v)
        capping = where(softcap > 0, 1 - square(scores / softcap), 1)
        slopes = weights * (pulls - sum(weights * pulls, seq_k)) * capping * scale
        grad_q = sum(slopes * k[shared, @seq_k, @dim], seq_k)
        head = @kv_heads * sharing + @sharing
        grad_k = sum(slopes[head, @seq_q, @seq_k] * q[head, @seq_q, @dim], sharing, seq_q)
        grad_v = sum(weights[head, @seq_q, @seq_k] * grad[head, @seq_q, @dim_v], sharing, seq_q)"
    ),
    look_alikes: &[
        HEADS_IN_TURN,
        ONE_KEY_MORE,
        (
            "scale_or_offset: leaves the scale out of grad_q and grad_k",
            "* capping * scale => * capping",
        ),
        (
            "leaves out the sum along each row of scores",
            "(pulls - sum(weights * pulls, seq_k)) => pulls",
        ),
        (
            "averages over the query heads that share a key head",
            "sharing, seq_q) => sharing, seq_q) / sharing",
        ),
    ],
    quick: || {
        let shared = with_gradient(grouped(Ragged, [9, 35, 9, 11])).needing(&["kv_heads"]);
        let capped = case(Ragged, 35, 33)
            .attribute("causal", true)
            .attribute("window", 7)
            .attribute("softcap", 1.5);
        let masked = case(Ragged, 35, 37).filled("mask", &[35, 37], Fill::Mask);
        let [round, ragged] = few_quick(case).try_into().expect("there are two");
        vec![
            round,
            ragged.attribute("causal", true),
            shared,
            capped.needing(&["window", "softcap"]),
            masked,
        ]
    },
    nightly: || few_nightly(case),
    ..ATTENTION
}];

fn case(suite: Suite, seq_q: usize, seq_k: usize) -> Template {
    let dim = if suite == Suite::Normal { 16 } else { 17 };
    let case = template(suite, &[2], [seq_q, seq_k, dim, dim]);
    with_gradient(case.in_suite(Special, "q", FINITE).in_suite(Special, "v", FINITE))
}

fn with_gradient(case: Template) -> Template {
    let (q, v) = (&case.inputs[0].1, &case.inputs[2].1);
    let shape = [&q[..q.len() - 1], &v[v.len() - 1..]].concat();
    case.with_gradient(&shape)
}
