//! Nearest-neighbour enlargement.

use congruence_schema::Dtype;
use congruence_schema::Suite::{Normal, Ragged};

use super::Definition;
use super::conv::IMAGES;
use crate::draw::Lines;
use crate::draw::template::{Template, over_two_axes};
use crate::{Attribute, Kind};

pub(super) const OPS: &[Definition] = &[Definition {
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
}];
