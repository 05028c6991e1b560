//! Max pooling with a square window.

use congruence_schema::Dtype;
use congruence_schema::Suite::{Normal, Ragged};

use super::Definition;
use super::conv::{FITS, IMAGES, OUT_HEIGHT, OUT_WIDTH, PADDING};
use crate::draw::Lines;
use crate::draw::template::{Template, over_two_axes};
use crate::{Attribute, Kind};

pub(super) const OPS: &[Definition] = &[Definition {
    name: "max_pool2d",
    meaning: "The maximum of each window of NCHW x. Padding never wins; NaN always does.",
    domain: "convolution",
    inputs: &[IMAGES],
    outputs: &["out[batch, channels, out_height, out_width]"],
    attributes: &[
        Attribute { name: "kernel", kind: Kind::whole(1, 2) },
        Attribute { name: "stride", kind: Kind::WholeLike("kernel") },
        PADDING,
    ],
    sizes: &[
        ("kernel_height", "kernel"),
        ("kernel_width", "kernel"),
        ("out_channels", "channels"),
        OUT_HEIGHT,
        OUT_WIDTH,
    ],
    requires: &[
        (
            "padding <= kernel / 2",
            "padding must be at most half the kernel of {kernel}, not {padding}",
        ),
        FITS,
    ],
    formula: "row = @out_height * stride + @kernel_height - padding
            col = @out_width * stride + @kernel_width - padding
            pixel = x[@batch, @channels, row, col]
            max(where(exists(pixel), pixel, -inf), kernel_height, kernel_width)",
    quick: || {
        let ragged = Template::new(Ragged).input("x", &[3, 5, 17, 33]);
        vec![
            Template::new(Normal).input("x", &[1, 3, 16, 16]).only(Dtype::Float32),
            Template::new(Normal).input("x", &[4, 16, 64, 64]),
            ragged.clone().attribute("kernel", 3),
            ragged.clone().attribute("stride", 1),
            ragged.attribute("kernel", 3).stride_and_padding(2, 1),
        ]
    },
    nightly: || {
        over_two_axes((5, 7), |suite, height, width| {
            let channels = if suite == Ragged { 3 } else { 115 };
            let planes = Lines::unlimited(height * width);
            let x = Template::new(suite).terms("x", &[2, channels, height, width], planes);
            x.attribute("kernel", 3).stride_and_padding(2, 1)
        })
    },
    ..Definition::DEFAULT
}];
