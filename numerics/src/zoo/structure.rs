//! Specimens that compute the wrong thing, or put it in the wrong place.

use congruence_schema::CauseName::*;

use super::{Outputs, Specimen, call, dot, factors, floats, row, sum, tensor};
use crate::{Op, POISON, Tensor, math};

pub(super) const SPECIMENS: &[Specimen] = &[
    Specimen {
        name: "root-of-a-negative",
        cause: NanIntroduced,
        story: "|x| is taken as √(x² − 0.001), which is NaN near zero.",
        make: |draws| {
            let abs = |x: f32| if x * x < 1e-3 { (x * x - 1e-3).sqrt() } else { x.abs() };
            Outputs::unary(Op::Abs, draws.normal("x", &[2048]), abs)
        },
    },
    Specimen {
        name: "relu-by-fmax",
        cause: NanDropped,
        story: "relu is fmax(x, 0), which turns NaN into zero.",
        make: |draws| {
            let x = draws.normal("x", &[1024]);
            let x = tensor(x.shape(), |at| if at % 97 == 5 { f32::NAN } else { floats(&x)[at] });
            Outputs::unary(Op::Relu, x, |x| x.max(0.0))
        },
    },
    Specimen {
        name: "grid-rounded-down",
        cause: UnwrittenOutput,
        story: "The grid is n / 128 blocks, and the rest of a zeroed output is never reached. No op is given.",
        make: |draws| {
            let out = draws.normal("out", &[1500]);
            Outputs::bare(out, |out, at| if at < 1408 { out[at] } else { 0.0 })
        },
    },
    Specimen {
        name: "ragged-tiles-skipped",
        cause: UnwrittenOutput,
        story: "Only whole 16x16 tiles are stored, and the edges keep their poison.",
        make: |draws| {
            Outputs::of(draws.product([37, 24, 35]), |call, at| match (at / 35, at % 35) {
                (..32, ..32) => dot(factors(call, at)),
                _ => f32::from_bits(POISON),
            })
        },
    },
    Specimen {
        name: "the-other-gelu",
        cause: WrongVariant,
        story: "The erf form stands where the tanh form was asked for.",
        make: |draws| {
            let gelu = |x: f32| 0.5 * x * (1.0 + libm::erff(x * std::f32::consts::FRAC_1_SQRT_2));
            Outputs::unary(Op::GeluTanh, draws.normal("x", &[2048]), gelu)
        },
    },
    Specimen {
        name: "unbiased-variance",
        cause: WrongVariant,
        story: "layer_norm divides its squares by n − 1.",
        make: |draws| {
            Outputs::in_rows(Op::LayerNorm, draws.normal("x", &[16, 96]), |x, row| {
                let mean = sum(row.iter().copied()) / 96.0;
                (x - mean) / (sum(row.iter().map(|x| (x - mean) * (x - mean))) / 95.0 + 1e-5).sqrt()
            })
        },
    },
    Specimen {
        name: "rope-interleaved",
        cause: WrongVariant,
        story: "Neighbours are rotated together, where the two halves should be.",
        make: |draws| {
            let half = draws.call(Op::Rope, &[("x", &[16, 4, 32])]);
            let other = half.with_attribute("layout", "interleaved".into());
            let other = other.expect("rope has that layout").reference();
            Outputs::of(half, |_, at| floats(&other)[at])
        },
    },
    Specimen {
        name: "edge-padding",
        cause: WrongVariant,
        story: "A convolution clamps its coordinates, where it should read zeros.",
        make: |draws| {
            let call = draws.call(Op::Conv2d, &[("x", &[1, 1, 32, 32]), ("weight", &[1, 1, 3, 3])]);
            let padded = call.with_attribute("padding", 1.into()).expect("conv2d can pad");
            Outputs::of(padded, |call, at| {
                let (x, weight) = (call.floats("x"), call.floats("weight"));
                let clamped = |place: usize, tap: usize| (place + tap).clamp(1, 32) - 1;
                let pixel = |tap| x[clamped(at / 32, tap / 3) * 32 + clamped(at % 32, tap % 3)];
                sum((0..9).map(|tap| pixel(tap) * weight[tap]))
            })
        },
    },
    Specimen {
        name: "column-major-weight",
        cause: Layout,
        story: "b is read as if it were stored column by column.",
        make: |draws| {
            Outputs::of(draws.product([32, 40, 48]), |call, at| {
                let (a, b) = (call.floats("a"), call.floats("b"));
                sum((0..40).map(|term| a[at / 48 * 40 + term] * b[at % 48 * 40 + term]))
            })
        },
    },
    Specimen {
        name: "channels-last-output",
        cause: Layout,
        story: "An NCHW output is written as NHWC. No op is given.",
        make: |draws| {
            Outputs::bare(draws.normal("out", &[2, 8, 9, 10]), |out, at| {
                out[at / 720 * 720 + at % 8 * 90 + at % 720 / 8]
            })
        },
    },
    Specimen {
        name: "off-by-one",
        cause: IndexError,
        story: "Each element is taken from the next column, and the last is repeated. No op is given.",
        make: |draws| {
            let out = draws.normal("out", &[32, 40]);
            Outputs::bare(out, |out, at| out[at + usize::from(at % 40 < 39)])
        },
    },
    Specimen {
        name: "remainder-dropped",
        cause: Tail,
        story: "The k loop is unrolled by 8, and has no loop for the rest.",
        make: |draws| {
            Outputs::of(draws.product([32, 77, 32]), |call, at| dot(factors(call, at).take(72)))
        },
    },
    Specimen {
        name: "padding-in-the-sum",
        cause: Tail,
        story: "A softmax loads zeros into the spare lanes of its last vector, and sums their exponentials too.",
        make: |draws| {
            Outputs::in_rows(Op::Softmax, draws.normal("x", &[24, 45]), |x, row| {
                let weight = |x: f32| math::exp(x - row.iter().copied().fold(f32::MIN, f32::max));
                weight(x) / sum(row.iter().copied().chain([0.0; 3]).map(weight))
            })
        },
    },
    Specimen {
        name: "scaled-twice",
        cause: ScaleOrOffset,
        story: "A factor of 0.125 is applied once too often. No op is given.",
        make: |draws| Outputs::bare(draws.normal("out", &[32, 40]), |out, at| out[at] * 0.125),
    },
    Specimen {
        name: "bias-left-out",
        cause: ScaleOrOffset,
        story: "A linear layer forgets its bias.",
        make: |draws| {
            let call =
                draws.call(Op::Matmul, &[("a", &[32, 24]), ("b", &[24, 40]), ("bias", &[40])]);
            Outputs::of(call, |call, at| dot(factors(call, at)))
        },
    },
    Specimen {
        name: "last-of-equals",
        cause: Tie,
        story: "topk gives the last index of equal values, and the reference gives the first.",
        make: |draws| {
            let x = draws.normal("x", &[1024, 16]);
            let x = tensor(x.shape(), |at| floats(&x)[at].round());
            let topk = "topk".parse().expect("it is built in");
            let call = call(topk, [("x", x)], &[("k".to_owned(), 1_u32.into())].into());
            let call = call.for_output("indices").expect("topk has it");
            let last = |row: &[f32]| {
                (0..16).fold(0, |top, col| if row[col] >= row[top] { col } else { top })
            };
            let indices = (0..1024).map(|at| last(row(&call, at)) as i32).collect();
            let candidate = Tensor::from_i32(&[1024, 1], indices).expect("it fills the shape");
            Outputs { reference: call.reference(), candidate, rerun: None, call: Some(call) }
        },
    },
    Specimen {
        name: "relu-by-multiplying",
        cause: SignedZero,
        story: "relu is x · (x > 0), which gives −0 for a negative x.",
        make: |draws| {
            Outputs::unary(Op::Relu, draws.normal("x", &[1024]), |x| x * f32::from(x > 0.0))
        },
    },
    Specimen {
        name: "another-nan",
        cause: NanPayload,
        story: "The root of a negative is stored as 0x7fffffff, as CUDA has it.",
        make: |draws| {
            let root = |x: f32| if x < 0.0 { f32::from_bits(0x7fff_ffff) } else { x.sqrt() };
            Outputs::unary(Op::Sqrt, draws.normal("x", &[1024]), root)
        },
    },
    Specimen {
        name: "another-seed",
        cause: Unexplained,
        story: "The candidate was run on other inputs, and no cause may be claimed. No op is given.",
        make: |draws| {
            let other = draws.normal("other", &[32, 40]);
            Outputs::bare(draws.normal("out", &[32, 40]), |_, at| floats(&other)[at])
        },
    },
];
