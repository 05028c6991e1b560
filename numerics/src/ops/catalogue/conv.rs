//! Convolutions. Each output sums over input channel and then kernel position, row by row, and adds its
//! bias last.

mod truth;
mod winograd;

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Sparse, Special};

use super::windows::{along, each, fits, image, padding, room, taps, tensor};
use super::{Definition, Rounds};
use crate::Attribute;
use crate::Implied::Each;
use crate::draw::{Fill, Lines, Template, few_nightly, few_quick, over_two_axes};

const BIAS: &str = "bias?[out_channels]";

const GROUPS: Attribute = Attribute::whole("groups", 1, 1);

const IN_GROUPS: (&str, &str) = (
    "channels == groups * group_channels and out_channels == groups * group_out_channels",
    "with groups = {groups}, x must have {groups * group_channels} channels and not {channels}, and groups must divide \
    the {out_channels} of the result",
);

const FILTERS_IN_TURN: (&str, &str) = (
    "maps filters to groups in turn",
    "@out_channels // group_out_channels * => @out_channels % groups *",
);

const CHANNELS_IN_TURN: (&str, &str) = (
    "maps the input's channels to groups in turn",
    "* group_channels + @group_channels => + groups * @group_channels",
);

const CONVOLUTION: Definition = Definition {
    domain: "convolution",
    quiet: &["dilation", "groups", "output_padding"],
    look_alikes: &[FILTERS_IN_TURN],
    rounds: Rounds::BeforeBias,
    truth: Some(truth::truth),
    noise: Some(truth::noise),
    order_blind: truth::is_order_blind,
    ..Definition::DEFAULT
};

/// How many places a window takes along an axis. A last partial step is dropped.
macro_rules! places {
    ($axis:literal) => {
        concat!(room!($axis), " / stride_", $axis, " + 1")
    };
}

macro_rules! convolution {
    ($($axis:literal),+) => {
        Definition {
            inputs: &[
                tensor!("x[batch, channels", ""; $($axis),+),
                tensor!("weight[out_channels, group_channels", "kernel_"; $($axis),+),
                BIAS,
            ],
            outputs: &[tensor!("out[batch, out_channels", "out_"; $($axis),+)],
            attributes: const { &[
                along!("stride", 1, Each(1); $($axis),+),
                padding!($($axis),+),
                along!("dilation", 1, Each(1); $($axis),+),
                GROUPS,
            ] },
            sizes: &[
                ("group_channels", "channels / groups"),
                ("group_out_channels", "out_channels / groups"),
                $((concat!("out_", $axis), places!($axis))),+
            ],
            requires: &[IN_GROUPS, $(fits!($axis)),+],
            look_alikes: &[FILTERS_IN_TURN, CHANNELS_IN_TURN],
            formula: concat!(
                taps!($($axis),+),
                "channel = @out_channels // group_out_channels * group_channels + @group_channels
                pixel = x[@batch, channel", each!("at_"; $($axis),+), "]
                sum(pixel * weight, group_channels", each!("kernel_"; $($axis),+), ") + bias"
            ),
            ..CONVOLUTION
        }
    };
}

/// Lines that give `pixel`, the element of a tensor's `channel` that a tap carries to a place, if it `carries` one.
macro_rules! carried {
    ($tensor:literal, $place:literal; $($axis:literal),+) => {
        concat!(
            $(
                "spread_", $axis, " = @", $place, $axis, " + padding_", $axis, " - @kernel_", $axis, " * dilation_", $axis, "\n",
            )+
            "pixel = ", $tensor, "[@batch, channel", $(", spread_", $axis, " // stride_", $axis,)+ "]
            carries = exists(pixel)", $(" and spread_", $axis, " % stride_", $axis, " == 0",)+ "\n"
        )
    };
}

macro_rules! transposed {
    ($($axis:literal),+) => {
        Definition {
            inputs: &[
                tensor!("x[batch, channels", ""; $($axis),+),
                tensor!("weight[channels, group_out_channels", "kernel_"; $($axis),+),
                BIAS,
            ],
            attributes: &[
                along!("stride", 1, Each(1); $($axis),+),
                padding!($($axis),+),
                along!("dilation", 1, Each(1); $($axis),+),
                GROUPS,
                along!("output_padding", 0, Each(0); $($axis),+),
            ],
            sizes: &[
                ("group_channels", "channels / groups"),
                ("group_out_channels", "out_channels / groups"),
                ("out_channels", "group_out_channels * groups"),
                $((
                    concat!("out_", $axis),
                    concat!("(", $axis, " - 1) * stride_", $axis, " + ", $axis, " - ", room!($axis), " + output_padding_", $axis),
                )),+
            ],
            requires: &[IN_GROUPS, $((concat!("1 <= out_", $axis), concat!("the padding leaves the result no ", $axis))),+],
            // A weight that carries nothing to a place is no term of it, so an infinite one makes no NaN.
            formula: concat!(
                "channel = @out_channels // group_out_channels * group_channels + @group_channels\n",
                carried!("x", "out_"; $($axis),+),
                "tap = weight[channel, @out_channels % group_out_channels", each!("@kernel_"; $($axis),+), "]
                sum(where(carries, pixel * tap, 0), group_channels", each!("kernel_"; $($axis),+), ") + bias"
            ),
            rounds: Rounds::InOutputDtype,
            ..const { convolution!($($axis),+) }
        }
    };
}

macro_rules! gradient {
    ($($axis:literal),+) => {
        Definition {
            domain: "backward",
            inputs: &[
                tensor!("grad[batch, out_channels", "out_"; $($axis),+),
                tensor!("x[batch, channels", ""; $($axis),+),
                tensor!("weight[out_channels, group_channels", "kernel_"; $($axis),+),
                BIAS,
            ],
            outputs: &[
                tensor!("grad_x[batch, channels", ""; $($axis),+),
                tensor!("grad_weight[out_channels, group_channels", "kernel_"; $($axis),+),
                "grad_bias?[out_channels]",
            ],
            in_passes: true,
            requires: &[IN_GROUPS, $(
                fits!($axis),
                (
                    concat!("out_", $axis, " == ", places!($axis)),
                    concat!("grad must have a ", $axis, " of {", places!($axis), "}, not {out_", $axis, "}"),
                )
            ),+],
            formula: concat!(
                "channel = @channels // group_channels * group_out_channels + @group_out_channels\n",
                carried!("grad", ""; $($axis),+),
                "tap = weight[channel, @channels % group_channels", each!("@kernel_"; $($axis),+), "]
                grad_x = sum(where(carries, pixel * tap, 0), group_out_channels", each!("kernel_"; $($axis),+), ")\n",
                taps!($($axis),+),
                "source = @out_channels // group_out_channels * group_channels + @group_channels
                grad_weight = sum(grad * x[@batch, source", each!("at_"; $($axis),+), "], batch", each!("out_"; $($axis),+), ")
                grad_bias = sum(grad, batch", each!("out_"; $($axis),+), ")"
            ),
            look_alikes: &[
                FILTERS_IN_TURN,
                ("flips the kernel's last axis for grad_x", "@kernel_width] => kernel_width - 1 - @kernel_width]"),
            ],
            rounds: Rounds::Never,
            truth: None,
            noise: None,
            order_blind: |_| false,
            ..const { convolution!($($axis),+) }
        }
    };
}

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "conv1d",
        meaning: "The cross-correlation of NCW x with OIW weight, zero-padded, plus bias.",
        quick: || [few_quick(light::<1, false>), general(1, false)].concat(),
        nightly: || few_nightly(light::<1, false>),
        ..convolution!("width")
    },
    Definition {
        name: "conv2d",
        meaning: "The cross-correlation of NCHW x with OIHW weight, zero-padded, plus bias.",
        quick: || {
            let plain = vec![
                biased(Normal, [1, 3, 16, 16], [8, 3, 3, 3]).attribute("padding", 1),
                template(Normal, [2, 16, 32, 32], [32, 16, 3, 3]),
                biased(Ragged, [3, 5, 17, 33], [7, 5, 3, 5]).stride_and_padding(2, 2),
                template(Sparse, [1, 65, 9, 11], [17, 65, 3, 3]),
            ];
            [plain, general(2, false)].concat()
        },
        nightly: || nightly(&[3], false),
        ..convolution!("height", "width")
    },
    Definition {
        name: "conv3d",
        meaning: "The cross-correlation of NCDHW x with OIDHW weight, zero-padded, plus bias.",
        quick: || {
            let plain = vec![
                biased(Normal, [1, 4, 8, 16, 16], [8, 4, 3, 3, 3]).attribute("padding", 1),
                biased(Ragged, [2, 3, 7, 9, 17], [5, 3, 2, 3, 5]).stride_and_padding(2, 2),
                template(Sparse, [1, 33, 5, 7, 9], [11, 33, 3, 3, 3]),
            ];
            [plain, general(3, false)].concat()
        },
        // The others are too shallow for a kernel that does not pad.
        nightly: || {
            [nightly(&[2, 3], false), vec![template(Special, [1, 5, 4, 5, 19], [7, 5, 2, 3, 3])]]
                .concat()
        },
        ..convolution!("depth", "height", "width")
    },
    Definition {
        name: "conv_transpose1d",
        meaning: "The transpose of conv1d, on NCW x with IOW weight, plus bias.",
        quick: || [few_quick(light::<1, true>), general(1, true)].concat(),
        nightly: || few_nightly(light::<1, true>),
        ..transposed!("width")
    },
    Definition {
        name: "conv_transpose2d",
        meaning: "The transpose of conv2d, on NCHW x with IOHW weight, plus bias.",
        quick: || {
            // Where the windows do not overlap, each output has one term for each input channel.
            let sparse = Fill::Sparse(Lines::strided(257, 9 * 2 * 2));
            let biased = |suite, x, weight: [usize; 4]| {
                template(suite, x, weight).input("bias", &weight[1..2])
            };
            let plain = vec![
                template(Normal, [1, 8, 16, 16], [8, 8, 3, 3]),
                biased(Normal, [2, 16, 8, 8], [16, 8, 4, 4]).stride_and_padding(2, 1),
                biased(Ragged, [3, 5, 7, 9], [5, 7, 2, 5]).stride_and_padding(3, 2),
                Template::new(Sparse)
                    .input("x", &[1, 257, 5, 7])
                    .filled("weight", &[257, 9, 2, 2], sparse)
                    .attribute("stride", 2),
            ];
            [plain, general(2, true)].concat()
        },
        nightly: || nightly(&[3], true),
        ..transposed!("height", "width")
    },
    Definition {
        name: "conv_transpose3d",
        meaning: "The transpose of conv3d, on NCDHW x with IODHW weight, plus bias.",
        quick: || [few_quick(light::<3, true>), general(3, true)].concat(),
        nightly: || few_nightly(light::<3, true>),
        ..transposed!("depth", "height", "width")
    },
];

pub(super) const BACKWARD: &[Definition] = &[
    Definition {
        name: "conv1d_backward",
        meaning: "The gradients of conv1d by x, weight and bias, given the gradient by its result.",
        quick: || with_gradients([few_quick(light::<1, false>), general(1, false)].concat()),
        nightly: || with_gradients(few_nightly(light::<1, false>)),
        ..gradient!("width")
    },
    Definition {
        name: "conv2d_backward",
        meaning: "The gradients of conv2d by x, weight and bias, given the gradient by its result.",
        quick: || with_gradients([few_quick(light::<2, false>), general(2, false)].concat()),
        nightly: || with_gradients(few_nightly(light::<2, false>)),
        ..gradient!("height", "width")
    },
];

fn template<const RANK: usize>(suite: Suite, x: [usize; RANK], weight: [usize; RANK]) -> Template {
    let filters = Lines::of(weight[1..].iter().product());
    Template::new(suite).input("x", &x).terms("weight", &weight, filters)
}

fn biased<const RANK: usize>(suite: Suite, x: [usize; RANK], weight: [usize; RANK]) -> Template {
    template(suite, x, weight).input("bias", &weight[..1])
}

/// A small case of any rank, whose result is as large as its image.
fn light<const RANK: usize, const IS_TRANSPOSED: bool>(
    suite: Suite,
    channels: usize,
    width: usize,
) -> Template {
    let (channels, filters, width) =
        if RANK == 1 { (channels, 17, width) } else { (channels % 4 + 8, 5, width % 16 + 8) };
    let sides = if IS_TRANSPOSED { [channels, filters] } else { [filters, channels] };
    let x = [&[2, channels], &image(suite, RANK, width)[..]].concat();
    let case =
        Template::new(suite).input("x", &x).input("weight", &[&sides[..], &[3; RANK]].concat());
    case.in_suite(Special, "weight", Fill::FINITE).input("bias", &[filters]).attribute("padding", 1)
}

/// Grouped, depthwise, and with another stride, dilation and padding along each axis.
fn general(rank: usize, is_transposed: bool) -> Vec<Template> {
    let case = |channels: usize, filters: usize, groups: usize| {
        let sides =
            if is_transposed { [channels, filters / groups] } else { [filters, channels / groups] };
        let x = [&[2, channels], &image(Ragged, rank, 19)[..]].concat();
        let case = Template::new(Ragged)
            .input("x", &x)
            .input("weight", &[&sides[..], &[2, 3, 3][3 - rank..]].concat());
        case.input("bias", &[filters]).attribute("groups", groups as u32)
    };
    let lists = [
        ("stride", ["2", "1,2", "2,1,2"]),
        ("dilation", ["3", "2,3", "1,2,3"]),
        ("padding", ["3,0", "2,1,0,3", "1,2,1,0,0,3"]),
        ("output_padding", ["1", "0,1", "1,0,1"]),
    ];
    let lists = lists.map(|(name, values)| (name, values[rank - 1]));
    vec![
        case(6, 9, 3).attribute("padding", 1).needing(&["groups"]),
        case(7, 7, 7).stride_and_padding(2, 1).needing(&["groups"]),
        case(3, 5, 1).attributes(&lists[..3 + usize::from(is_transposed)]).needing(&[
            "stride_width",
            "dilation_width",
            "padding_after_width",
        ]),
    ]
}

fn with_gradients(cases: Vec<Template>) -> Vec<Template> {
    let with = |case: Template| {
        let forward =
            if case.inputs[0].1.len() == 3 { crate::Op::Conv1d } else { crate::Op::Conv2d };
        let named =
            |(name, shape, _): &(&str, Vec<usize>, Fill)| ((*name).to_owned(), shape.clone());
        let shape =
            forward.output_shapes(&case.inputs.iter().map(named).collect(), &case.attributes);
        case.in_suite(Special, "x", Fill::FINITE)
            .with_gradient(&shape.expect("cases fit their ops")[0])
    };
    cases.into_iter().map(with).collect()
}

/// `across` is the size of x between its channels and its width.
fn nightly(across: &[usize], transposed: bool) -> Vec<Template> {
    over_two_axes((10, 19), |suite, channels, width| {
        // Where the windows do not overlap, an output's terms are one line of the weight.
        let apart = transposed && suite != Ragged;
        // Networks mix thousands of channels one place at a time.
        let side: usize = if channels > 1_000 {
            1
        } else if apart {
            2
        } else {
            3
        };
        let image = [across, &[width]].concat();
        let kernel = vec![side; image.len()];
        let places: usize = image.iter().product();
        let filters = if suite == Ragged { 512_usize.div_ceil(places).max(2) | 1 } else { 39 };
        let x = [&[2, channels], &image[..]].concat();
        let case = Template::new(suite).factors("x", &x, Lines::strided(channels, places));
        let taps: usize = kernel.iter().product();
        let case = if transposed {
            let weight = [&[channels, filters], &kernel[..]].concat();
            case.terms("weight", &weight, Lines::strided(channels, filters * taps))
        } else {
            // Terms cancel channel against channel, so that padding leaves them in pairs.
            let opposed = Fill::Opposed(Lines::strided(channels, taps));
            let weight = [&[filters, channels], &kernel[..]].concat();
            case.terms("weight", &weight, Lines::of(channels * taps))
                .in_suite(Cancelling, "weight", opposed)
        };
        let case = if apart {
            case.attribute("stride", 2)
        } else {
            case.attribute("padding", side as u32 / 2)
        };
        if suite == Ragged { case.input("bias", &[filters]) } else { case }
    })
}
