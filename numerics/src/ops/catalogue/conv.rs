//! Convolutions and pooling. Each output of a convolution sums over input channel and then kernel
//! position, row by row, and adds its bias last.

mod winograd;

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Sparse};

use super::{Definition, Rounds};
use crate::draw::{Fill, Lines, Template, over_two_axes};
use crate::float::{Dots, Rules};
use crate::ops::window::Window;
use crate::{Attribute, Call, Kind, Library, Truth};

/// How many standard deviations of Winograd's transforms the bound allows for.
const WINOGRAD_DEVIATIONS: f64 = 32.0;

const PADDING: Attribute = Attribute { name: "padding", kind: Kind::whole(0, 0) };

pub(super) const IMAGES: &str = "x[batch, channels, height, width]";

/// How many places a window takes along each axis. A last partial step is dropped.
const OUT_HEIGHT: (&str, &str) =
    ("out_height", "(height + 2 * padding - kernel_height) / stride + 1");
const OUT_WIDTH: (&str, &str) = ("out_width", "(width + 2 * padding - kernel_width) / stride + 1");

const FITS: (&str, &str) = (
    "kernel_height <= height + 2 * padding and kernel_width <= width + 2 * padding",
    "a [{kernel_height}, {kernel_width}] window does not fit a [{height}, {width}] image",
);

const BIAS: &str = "bias?[out_channels]";

const CONVOLUTION: Definition = Definition {
    domain: "convolution",
    outputs: &["out[batch, out_channels, out_height, out_width]"],
    attributes: &[Attribute { name: "stride", kind: Kind::whole(1, 1) }, PADDING],
    rounds: Rounds::BeforeBias,
    truth: Some(truth),
    noise: Some(|call, rules| {
        let direct = Convolution::of(call).noise(rules, call.has_narrow_factors());
        let Some(deviations) = winograd::deviations(call) else { return direct };
        direct.into_iter().zip(deviations).map(|(noise, it)| noise.plus(it * it)).collect()
    }),
    order_blind: |call| Convolution::of(call).order_blind(),
    ..Definition::DEFAULT
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "conv2d",
        meaning: "The cross-correlation of NCHW x with OIHW weight, zero-padded, plus bias.",
        inputs: &[IMAGES, "weight[out_channels, channels, kernel_height, kernel_width]", BIAS],
        sizes: &[OUT_HEIGHT, OUT_WIDTH],
        requires: &[FITS],
        formula: "row = @out_height * stride + @kernel_height - padding
            col = @out_width * stride + @kernel_width - padding
            pixel = x[@batch, @channels, row, col]
            sum(pixel * weight, channels, kernel_height, kernel_width) + bias",
        quick: || {
            vec![
                biased(Normal, [1, 3, 16, 16], [8, 3, 3, 3]).attribute("padding", 1),
                template(Normal, [2, 16, 32, 32], [32, 16, 3, 3]),
                biased(Ragged, [3, 5, 17, 33], [7, 5, 3, 5]).stride_and_padding(2, 2),
                template(Sparse, [1, 65, 9, 11], [17, 65, 3, 3]),
            ]
        },
        nightly: || nightly(&[3], false),
        ..CONVOLUTION
    },
    Definition {
        name: "conv3d",
        meaning: "The cross-correlation of NCDHW x with OIDHW weight, zero-padded, plus bias.",
        inputs: &[
            "x[batch, channels, depth, height, width]",
            "weight[out_channels, channels, kernel_depth, kernel_height, kernel_width]",
            BIAS,
        ],
        outputs: &["out[batch, out_channels, out_depth, out_height, out_width]"],
        sizes: &[
            ("out_depth", "(depth + 2 * padding - kernel_depth) / stride + 1"),
            OUT_HEIGHT,
            OUT_WIDTH,
        ],
        requires: &[
            FITS,
            (
                "kernel_depth <= depth + 2 * padding",
                "a window {kernel_depth} deep does not fit a volume {depth} deep",
            ),
        ],
        formula: "layer = @out_depth * stride + @kernel_depth - padding
            row = @out_height * stride + @kernel_height - padding
            col = @out_width * stride + @kernel_width - padding
            voxel = x[@batch, @channels, layer, row, col]
            sum(voxel * weight, channels, kernel_depth, kernel_height, kernel_width) + bias",
        quick: || {
            vec![
                biased(Normal, [1, 4, 8, 16, 16], [8, 4, 3, 3, 3]).attribute("padding", 1),
                biased(Ragged, [2, 3, 7, 9, 17], [5, 3, 2, 3, 5]).stride_and_padding(2, 2),
                template(Sparse, [1, 33, 5, 7, 9], [11, 33, 3, 3, 3]),
            ]
        },
        nightly: || nightly(&[2, 3], false),
        ..CONVOLUTION
    },
    Definition {
        name: "conv_transpose2d",
        meaning: "The transpose of conv2d, on NCHW x with IOHW weight, plus bias.",
        inputs: &[IMAGES, "weight[channels, out_channels, kernel_height, kernel_width]", BIAS],
        sizes: &[
            ("out_height", "(height - 1) * stride + kernel_height - 2 * padding"),
            ("out_width", "(width - 1) * stride + kernel_width - 2 * padding"),
        ],
        requires: &[("1 <= min(out_height, out_width)", "a padding of {padding} leaves no output")],
        // A weight that carries nothing to a place is no term of it, so an infinite one makes no NaN.
        formula: "down = @out_height + padding - @kernel_height
            across = @out_width + padding - @kernel_width
            pixel = x[@batch, @channels, down // stride, across // stride]
            carries = down % stride == 0 and across % stride == 0 and exists(pixel)
            sum(where(carries, pixel * weight, 0), channels, kernel_height, kernel_width) + bias",
        rounds: Rounds::InOutputDtype,
        quick: || {
            // Where the windows do not overlap, each output has one term for each input channel.
            let sparse = Fill::Sparse(Lines::strided(257, 9 * 2 * 2));
            let biased = |suite, x, weight: [usize; 4]| {
                template(suite, x, weight).input("bias", &weight[1..2])
            };
            vec![
                template(Normal, [1, 8, 16, 16], [8, 8, 3, 3]),
                biased(Normal, [2, 16, 8, 8], [16, 8, 4, 4]).stride_and_padding(2, 1),
                biased(Ragged, [3, 5, 7, 9], [5, 7, 2, 5]).stride_and_padding(3, 2),
                Template::new(Sparse)
                    .input("x", &[1, 257, 5, 7])
                    .filled("weight", &[257, 9, 2, 2], sparse)
                    .attribute("stride", 2),
            ]
        },
        nightly: || nightly(&[3], true),
        ..CONVOLUTION
    },
    Definition {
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
    },
];

fn truth(call: &Call, rules: Rules) -> Vec<Truth> {
    let convolution = Convolution::of(call);
    let mut truths = convolution.truth(rules);
    let deviations = winograd::deviations(call).unwrap_or_default();
    for (truth, deviation) in truths.iter_mut().zip(deviations) {
        *truth = truth.widened(rules.if_fast(WINOGRAD_DEVIATIONS * deviation));
    }
    // A kernel may skip its padding or multiply by zeros, which differ only for a weight that is not finite.
    for (at, truth) in truths.iter_mut().enumerate().filter(|(_, truth)| truth.value.is_nan()) {
        let products = convolution.pairs(at, true).into_iter().map(product);
        let skipping: f64 = products.chain(convolution.bias(at).map(f64::from)).sum();
        if !skipping.is_nan() && rules.library != Library::Precise {
            *truth = Truth::UNDEFINED;
        }
    }
    truths
}

fn product((x, weight): (f32, f32)) -> f64 {
    f64::from(x) * f64::from(weight)
}

struct Convolution<'a> {
    x: &'a [f32],
    weight: &'a [f32],
    bias: Option<&'a [f32]>,
    window: Window,
    count: usize,
}

impl<'a> Convolution<'a> {
    fn of(call: &'a Call) -> Self {
        Self {
            x: call.floats("x"),
            weight: call.floats("weight"),
            bias: call.optional_floats("bias"),
            window: Window::new(call, &call.shape("weight")[2..]),
            count: call.output_len(),
        }
    }

    /// Each pixel of one output with its weight.
    fn pairs(&self, at: usize, skips_padding: bool) -> Vec<(f32, f32)> {
        let Self { x, weight, window, .. } = self;
        let sources = window.sources(at, |axis, along| window.inside(axis, along));
        let mut pairs = Vec::with_capacity(window.channels * window.taps());
        for (plane, kernel) in (0..window.channels).map(window.starts(at)) {
            for (source, &weight) in sources.iter().zip(&weight[kernel..]) {
                let pixel = source.map(|at| x[plane + at]).or((!skips_padding).then_some(0.0));
                pairs.extend(pixel.map(|pixel| (pixel, weight)));
            }
        }
        pairs
    }
}

impl Dots for Convolution<'_> {
    fn count(&self) -> usize {
        self.count
    }

    /// A weight that a transposed convolution carries nothing through is no term at all, so an infinite one
    /// makes no NaN.
    fn factors(&self, at: usize) -> impl Iterator<Item = (f32, f32)> {
        self.pairs(at, self.window.is_transposed).into_iter()
    }

    fn bias(&self, at: usize) -> Option<f32> {
        self.bias.map(|bias| bias[self.window.filter_of(at)])
    }

    /// In a transposed convolution, PyTorch stores one product over the channels for each kernel position,
    /// and adds those into the output one by one.
    fn stored_steps(&self, at: usize, truth: f64) -> Vec<f64> {
        if !self.window.is_transposed {
            return Vec::from_iter(self.before_bias(at, truth));
        }
        let terms = Vec::from_iter(self.factors(at).map(product));
        let (taps, mut sum) = (terms.len() / self.window.channels, 0.0);
        let steps = (0..taps).flat_map(|tap| {
            let product: f64 = terms[tap..].iter().step_by(taps).sum();
            sum += product;
            [product, sum]
        });
        steps.collect()
    }
}

fn template<const RANK: usize>(suite: Suite, x: [usize; RANK], weight: [usize; RANK]) -> Template {
    let filters = Lines::of(weight[1..].iter().product());
    Template::new(suite).input("x", &x).terms("weight", &weight, filters)
}

fn biased<const RANK: usize>(suite: Suite, x: [usize; RANK], weight: [usize; RANK]) -> Template {
    template(suite, x, weight).input("bias", &weight[..1])
}

impl Template {
    fn stride_and_padding(self, stride: u32, padding: u32) -> Self {
        self.attribute("stride", stride).attribute("padding", padding)
    }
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
