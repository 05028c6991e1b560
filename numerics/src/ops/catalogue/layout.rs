//! Ops that only move values: enlargement and table look-up.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged};

use super::Definition;
use super::conv::IMAGES;
use crate::draw::{Fill, Lines, Template, over_two_axes};
use crate::{Attribute, Call, Kind, Tensor};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "upsample",
        meaning: "Nearest-neighbour enlargement of NCHW x by a whole factor.",
        domain: "layout",
        inputs: &[IMAGES],
        outputs: &["out[batch, channels, out_height, out_width]"],
        attributes: &[Attribute { name: "factor", kind: Kind::whole(1, 2) }],
        sizes: &[
            ("out_channels", "channels"),
            ("out_height", "height * factor"),
            ("out_width", "width * factor"),
        ],
        formula: "x[@batch, @channels, @out_height // factor, @out_width // factor]",
        quick: || {
            vec![
                Template::new(Normal).input("x", &[1, 8, 4, 4]).only(Dtype::Float32),
                Template::new(Normal).input("x", &[2, 16, 32, 32]),
                Template::new(Ragged).input("x", &[3, 5, 7, 17]).attribute("factor", 3),
            ]
        },
        nightly: || {
            over_two_axes((57, 19), |suite, height, width| {
                Template::new(suite).terms("x", &[2, 1, height, width], Lines::unlimited(width))
            })
        },
        ..Definition::DEFAULT
    },
    Definition {
        name: "embed",
        meaning: "The rows of table that ids name.",
        domain: "layout",
        inputs: &["table[vocab, dim]", "ids[tokens...]: int32"],
        outputs: &["out[tokens..., dim]"],
        formula: "table[ids, @dim]",
        check: check_ids,
        quick: || vec![template(Normal, 1_024, 256, 512), template(Ragged, 257, 33, 67)],
        nightly: || {
            let mut templates =
                over_two_axes((259, 35), |suite, tokens, dim| template(suite, 115, dim, tokens));
            // Most of these ids fit neither 16 bits nor a 16-bit float.
            templates.extend([template(Ragged, 151_937, 5, 515), template(Ragged, 115, 2_049, 1)]);
            templates
        },
        ..Definition::DEFAULT
    },
];

fn check_ids(call: &Call) -> Result<(), String> {
    let [vocab] = call.numbers(["vocab"]);
    let ids = call.input("ids").and_then(Tensor::as_i32).unwrap_or_default();
    let outside = ids.iter().find(|&&id| id < 0 || id as usize >= vocab);
    outside.map_or(Ok(()), |id| Err(format!("the id {id} is outside a table of {vocab} rows")))
}

fn template(suite: Suite, vocab: usize, dim: usize, tokens: usize) -> Template {
    let table = Template::new(suite).terms("table", &[vocab, dim], Lines::unlimited(dim));
    table.filled("ids", &[tokens], Fill::Indices { below: vocab })
}
