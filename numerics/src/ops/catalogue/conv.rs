//! Convolutions. Each output sums over input channel and then kernel position, row by row, and adds
//! its bias last.

mod winograd;

use std::ops::Range;

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Sparse};

use super::window::{self, FITS, IMAGES, OUT_HEIGHT, OUT_WIDTH, PADDING, Window};
use super::{Definition, Rounds};
use crate::draw::template::{Template, over_two_axes};
use crate::draw::{Fill, Lines};
use crate::float::rules::Rules;
use crate::float::sum::Dots;
use crate::tensor::coordinates;
use crate::{Attribute, Call, Kind, Library, Truth};

/// How many standard deviations of Winograd's transforms the bound allows for.
const WINOGRAD_DEVIATIONS: f64 = 32.0;

const BIAS: &str = "bias?[out_channels]";

const CONVOLUTION: Definition = Definition {
    domain: "convolution",
    outputs: &["out[batch, out_channels, out_height, out_width]"],
    attributes: &[Attribute { name: "stride", kind: Kind::whole(1, 1) }, PADDING],
    rounds: Rounds::BeforeBias,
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
        truth: Some(|call, rules| {
            let convolution = Convolution::<2>::of(call);
            let mut truths = convolution.truth(rules);
            for (truth, deviation) in
                truths.iter_mut().zip(winograd::deviations(call).unwrap_or_default())
            {
                *truth = truth.widened(rules.if_fast(WINOGRAD_DEVIATIONS * deviation));
            }
            convolution.with_padding_skipped(truths, rules)
        }),
        noise: Some(|call, rules| {
            let direct = Convolution::<2>::of(call).noise(rules, call.has_narrow_factors());
            let Some(deviations) = winograd::deviations(call) else { return direct };
            direct.into_iter().zip(deviations).map(|(noise, it)| noise.plus(it * it)).collect()
        }),
        order_blind: |call| Convolution::<2>::of(call).order_blind(),
        quick: || {
            vec![
                template(Normal, [1, 3, 16, 16], [8, 3, 3, 3])
                    .input("bias", &[8])
                    .attribute("padding", 1),
                template(Normal, [2, 16, 32, 32], [32, 16, 3, 3]),
                template(Ragged, [3, 5, 17, 33], [7, 5, 3, 5])
                    .input("bias", &[7])
                    .attribute("stride", 2)
                    .attribute("padding", 2),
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
        truth: Some(|call, rules| {
            let convolution = Convolution::<3>::of(call);
            convolution.with_padding_skipped(convolution.truth(rules), rules)
        }),
        noise: Some(|call, rules| {
            Convolution::<3>::of(call).noise(rules, call.has_narrow_factors())
        }),
        order_blind: |call| Convolution::<3>::of(call).order_blind(),
        quick: || {
            vec![
                template(Normal, [1, 4, 8, 16, 16], [8, 4, 3, 3, 3])
                    .input("bias", &[8])
                    .attribute("padding", 1),
                template(Ragged, [2, 3, 7, 9, 17], [5, 3, 2, 3, 5])
                    .input("bias", &[5])
                    .attribute("stride", 2)
                    .attribute("padding", 2),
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
        truth: Some(|call, rules| Transposed(Convolution::of(call)).truth(rules)),
        noise: Some(|call, rules| {
            Transposed(Convolution::of(call)).noise(rules, call.has_narrow_factors())
        }),
        order_blind: |call| Transposed(Convolution::of(call)).order_blind(),
        quick: || {
            // Where the windows do not overlap, each output has one term for each input channel.
            let sparse = Fill::Sparse(Lines::strided(257, 9 * 2 * 2));
            vec![
                template(Normal, [1, 8, 16, 16], [8, 8, 3, 3]),
                template(Normal, [2, 16, 8, 8], [16, 8, 4, 4])
                    .input("bias", &[8])
                    .attribute("stride", 2)
                    .attribute("padding", 1),
                template(Ragged, [3, 5, 7, 9], [5, 7, 2, 5])
                    .input("bias", &[7])
                    .attribute("stride", 3)
                    .attribute("padding", 2),
                Template::new(Sparse)
                    .input("x", &[1, 257, 5, 7])
                    .filled("weight", &[257, 9, 2, 2], sparse)
                    .attribute("stride", 2),
            ]
        },
        nightly: || nightly(&[3], true),
        ..CONVOLUTION
    },
];

/// A convolution over `N` axes.
struct Convolution<'a, const N: usize> {
    x: &'a [f32],
    weight: &'a [f32],
    bias: Option<&'a [f32]>,
    channels: usize,
    window: Window<N>,
    places: [usize; N],
    /// Images, filters, and places in all.
    output: [usize; 3],
}

impl<'a, const N: usize> Convolution<'a, N> {
    fn of(call: &'a Call) -> Self {
        let output = call.output_shape();
        Self {
            x: call.floats("x"),
            weight: call.floats("weight"),
            bias: call.optional_floats("bias"),
            channels: call.shape("x")[1],
            window: Window::new(call, window::spatial(call.shape("weight"))),
            places: window::spatial(output),
            output: [output[0], output[1], output[2..].iter().product()],
        }
    }

    /// A kernel may skip its padding or multiply by zeros, which differ only for a weight that is not finite.
    fn with_padding_skipped(&self, mut truths: Vec<Truth>, rules: Rules) -> Vec<Truth> {
        let is_nan = |(_, truth): &(usize, &mut Truth)| {
            truth.value.is_nan() && rules.library != Library::Precise
        };
        for (at, truth) in truths.iter_mut().enumerate().filter(is_nan) {
            let (planes, _, place) = self.locate(at);
            let patch = planes.flat_map(|plane| self.window.over(self.x, plane, place));
            let terms = patch
                .zip(self.factors(at))
                .filter_map(|(x, (_, weight))| Some(f64::from(x?) * f64::from(weight)));
            if !terms.chain(self.bias(at).map(f64::from)).sum::<f64>().is_nan() {
                *truth = Truth::UNDEFINED;
            }
        }
        truths
    }

    /// The planes of x that one output reads, its filter, and its place.
    fn locate(&self, at: usize) -> (Range<usize>, usize, [usize; N]) {
        let [image, filter, place] = coordinates(at, self.output);
        let planes = image * self.channels..(image + 1) * self.channels;
        (planes, filter, coordinates(place, self.places))
    }
}

impl<const N: usize> Dots for Convolution<'_, N> {
    fn count(&self) -> usize {
        self.output.iter().product()
    }

    fn factors(&self, at: usize) -> impl Iterator<Item = (f32, f32)> {
        let (planes, filter, place) = self.locate(at);
        let patch = planes.flat_map(move |plane| self.window.over(self.x, plane, place));
        let weight = &self.weight[filter * self.weight.len() / self.output[1]..];
        patch.map(|x| x.unwrap_or(0.0)).zip(weight.iter().copied())
    }

    fn bias(&self, at: usize) -> Option<f32> {
        self.bias.map(|bias| bias[coordinates(at, self.output)[1]])
    }
}

struct Transposed<'a>(Convolution<'a, 2>);

impl Dots for Transposed<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn factors(&self, at: usize) -> impl Iterator<Item = (f32, f32)> {
        let Convolution { x, weight, channels, window, output: [_, filters, _], .. } = self.0;
        let (planes, filter, place) = self.0.locate(at);
        let kernels =
            weight.chunks(weight.len() / channels / filters).skip(filter).step_by(filters);
        // A weight that carries nothing here is no term at all, so an infinite one makes no NaN.
        planes.zip(kernels).flat_map(move |(plane, kernel)| {
            window.onto(x, plane, place).zip(kernel).filter_map(|(x, &weight)| Some((x?, weight)))
        })
    }

    fn bias(&self, at: usize) -> Option<f32> {
        self.0.bias(at)
    }

    /// PyTorch stores one product over the channels for each kernel position, and adds those into the
    /// output one by one.
    fn stored_steps(&self, at: usize, _: f64) -> impl Iterator<Item = f64> {
        let terms: Vec<f64> = self.factors(at).map(|(a, b)| f64::from(a) * f64::from(b)).collect();
        let taps = terms.len() / self.0.channels;
        let tap = |tap: usize| terms[tap..].iter().step_by(taps).sum::<f64>();
        let mut sum = 0.0;
        let steps = (0..taps).map(tap).flat_map(|product| {
            sum += product;
            [product, sum]
        });
        Vec::from_iter(steps).into_iter()
    }
}

fn template<const RANK: usize>(suite: Suite, x: [usize; RANK], weight: [usize; RANK]) -> Template {
    let filters = Lines::of(weight[1..].iter().product());
    Template::new(suite).input("x", &x).terms("weight", &weight, filters)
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
