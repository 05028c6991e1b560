//! Faults of range and precision, and the differences between correct kernels.

use congruence_numerics::Op;
use congruence_numerics::{Dtype, Format, Rounding};

use crate::arithmetic::{Bug, Kernel, Library, Order};
use crate::plant::*;
use crate::problem::Array;

const F32_OR_F16: Dtypes = &[(Dtype::Float32, 1), (Dtype::Float16, 1)];

#[rustfmt::skip]
pub fn plants() -> Vec<Plant> {
    vec![
        plant("nondeterminism", "atomic adds", SUMMING, |b| {
            let order = Order::Shuffled(b.random.next());
            // This may change the inputs, which both runs must share.
            let first = ordered(b, |b| Order::Shuffled(b.random.next()));
            b.rerun = Some(Kernel { order, ..b.kernel }.run(&b.problem));
            first
        }).dtypes(WIDE).correct().even_without_op(),
        plant("nondeterminism", "a race", EVERY, |b| {
            let mut racy = || b.then(|random, _, y| if random.chance(0.05) { random.normal() } else { y });
            let (first, second) = (racy(), racy());
            b.rerun = Some(second);
            first
        }).even_without_op(),

        plant("overflow", "exp of a large value", &[SOFTMAXES, &[Op::Tanh, Op::Sigmoid, Op::Softplus]], |b| {
            b.feed(|_, at, x| if at == 0 { 96.0 } else { 30.0 * x });
            b.with(Bug::Textbook)
        }).dtypes(NO_FP8).or(&["nan_introduced"])
            .brings(&["cancellation", "approximate_function", "wrong_variant"]),
        plant("overflow", "sum held in f16", &[&[Op::ReduceMean]], |b| {
            let mean = 1e5 / b.problem.shape("x")[1] as f64;
            b.feed(|_, _, x| mean * (1.0 + x / 8.0));
            b.with(Bug::Accumulator(Format::F16))
        }).dtypes(F32_OR_F16).brings(&["reduced_precision"]),
        plant("overflow", "squares held in f16", &[NORMS], |b| {
            b.feed(|_, at, x| if at == 0 { 900.0 } else { 100.0 * x });
            b.with(Bug::HalfSquares)
        }).dtypes(F32_OR_F16).brings(&["reduced_precision"]),
        plant("overflow", "result passed through f16", &[&[Op::Matmul, Op::Conv2d, Op::Mul, Op::ReduceSum]], |b| {
            b.feed(|_, _, x| 1e5 * x);
            b.then(|_, _, y| Format::F16.round(y))
        }).dtypes(SINGLE).brings(&["reduced_precision"]).even_without_op(),

        plant("nan_introduced", "stale scratch memory", EVERY, |b| {
            let share = b.pick(&[0.002, 0.02, 0.2]);
            b.then(|random, at, y| if at == 1 || random.chance(share) { f64::NAN } else { y })
        }).even_without_op(),
        plant("nan_introduced", "fully masked row", &[&[Op::Attention]], |b| {
            let shape = vec![b.problem.shape("q")[1], b.problem.shape("k")[1]];
            let mut values = vec![0.0; shape[0] * shape[1]];
            values[shape[1]..2 * shape[1]].fill(f64::NEG_INFINITY);
            b.problem.inputs.insert("mask", Array { shape, values });
            b.with(Bug::MaskedRowDividesByZero)
        }).dtypes(NO_FP8).brings(&["wrong_variant"]).even_without_op(),
        plant("nan_dropped", "fmax", &[&[Op::Relu, Op::Clamp, Op::ReduceMax, Op::MaxPool2d, Op::FusedMatmulBiasRelu]], |b| {
            feed_nans(b);
            b.with(Bug::MaxIgnoresNan)
        }).brings(&["wrong_variant"]).even_without_op(),

        plant("denormal_flush", "inputs", &[&[Op::Abs, Op::Neg, Op::Relu, Op::Scale, Op::Mul, Op::Sqrt, Op::ReduceSum, Op::MaxPool2d]], |b| {
            let format = feed_subnormals(b);
            b.misreading(|p| for name in p.operands() { p.edit(name, |_, x| flushed(format, x)) })
        }).dtypes(NO_FP8),
        plant("denormal_flush", "results", &[&[Op::Mul, Op::Div, Op::Scale, Op::LeakyRelu, Op::Silu, Op::Matmul]], |b| {
            let format = feed_subnormals(b);
            b.then(|_, _, y| flushed(format, format.round(y)))
        }).dtypes(NO_FP8).even_without_op(),
        plant("denormal_flush", "small powers", &[&[Op::Exp, Op::Softmax]], |b| {
            let format = b.problem.format();
            b.feed(|random, _, _| random.uniform(0.0, 1.2) * libm::log(format.least_normal()));
            b.then(|_, _, y| flushed(format, format.round(y)))
        }).dtypes(NO_FP8).even_without_op(),

        plant("reduced_precision", "tensor cores", &[PRODUCTS, CONVS], |b| {
            let rounding = b.pick(&[Rounding::NearestEven, Rounding::NearestAway, Rounding::TowardZero]);
            narrowed(b, Format::Tf32, rounding)
        }).dtypes(SINGLE),
        plant("reduced_precision", "narrow inputs", ROUNDING, |b| {
            let format = narrower(b);
            narrowed(b, format, Rounding::NearestEven)
        }).dtypes(WIDE),
        plant("reduced_precision", "narrow accumulator", SUMMING, |b| {
            let format = narrower(b);
            b.with(Bug::Accumulator(format))
        }),
        plant("reduced_precision", "narrow result", ROUNDING, |b| {
            let format = narrower(b);
            b.then(|_, _, y| format.round(y))
        }).dtypes(WIDE).even_without_op(),

        plant("rounding_mode", "truncating store", ROUNDING, |b| {
            let format = b.problem.format();
            b.then(|_, _, y| format.round_by(y, Rounding::TowardZero))
        }).dtypes(NARROW),
        plant("rounding_mode", "ties away", &[&[Op::Add, Op::Mul]], |b| {
            let format = b.problem.format();
            b.then(|_, _, y| format.round_by(y, Rounding::NearestAway))
        }).dtypes(NARROW),
        plant("rounding_mode", "directed arithmetic", &[ONE_ROUNDING], |b| {
            let rounding = b.pick(&[Rounding::TowardZero, Rounding::Up, Rounding::Down]);
            let exact = Kernel::plain(Format::F64).run(&b.problem);
            exact.into_iter().map(|y| Format::F32.round_by(y, rounding)).collect()
        }).dtypes(SINGLE),

        plant("cancellation", "one-pass variance", &[&[Op::LayerNorm, Op::GroupNorm]], |b| {
            let mean = b.pick(&[30.0, 100.0, 1000.0]);
            b.feed(|_, _, x| x + mean);
            b.with(Bug::Textbook)
        }).dtypes(SINGLE).brings(&["scale_or_offset"]),
        plant("cancellation", "one beside a small power", &[&[Op::Softplus, Op::Tanh]], |b| {
            let tanh = b.problem.op == Op::Tanh;
            b.feed(|_, _, x| if tanh { x / 1000.0 } else { 2.0 * x - 10.0 });
            b.with(Bug::Textbook)
        }).dtypes(SINGLE).brings(&["approximate_function"]),

        plant("reduction_order", "a usual order", SUMMING, |b| {
            ordered(b, |b| Order::usual(&mut b.random))
        }).correct(),
        plant("reduction_order", "a usual order, fused", &[PRODUCTS, CONVS, NORMS], |b| {
            b.kernel.fma = true;
            ordered(b, |b| Order::usual(&mut b.random))
        }).correct(),
        plant("reduction_order", "a random permutation", SUMMING, |b| {
            ordered(b, |b| Order::Shuffled(b.random.next()))
        }).correct(),
        plant("reduction_order", "a random tree", SUMMING, |b| {
            ordered(b, |b| Order::RandomTree(b.random.next()))
        }).correct(),
        plant("reduction_order", "bias first, or another form of attention", &[&[Op::FusedMatmulBiasRelu, Op::Conv2d, Op::Attention]], |b| {
            ordered(b, |b| match b.problem.op {
                Op::Attention => b.random.pick(&[Order::ThreePass, Order::Streaming(4), Order::Streaming(16)]),
                _ => Order::BiasFirst,
            })
        }).correct(),
        plant("fma_contraction", "fused", FUSING, |b| {
            b.kernel.fma = true;
            b.healthy()
        }).dtypes(WIDE).correct(),

        plant("approximate_function", "another library", &[FUNCTIONS, FUNCTIONS, SOFTMAXES, &[Op::Rope, Op::Attention]], |b| {
            linked(b, &[Library::Libm, Library::RoundedOnce])
        }).dtypes(SINGLE).correct(),
        plant("approximate_function", "reciprocal", &[NORMS, &[Op::Softmax]], |b| {
            linked(b, &[Library::Reciprocal])
        }).dtypes(WIDE).correct(),
        plant("approximate_function", "fast math", &[&[Op::Exp, Op::Softmax, Op::Div]], |b| {
            linked(b, &[Library::Fast])
        }).dtypes(SINGLE).correct(),

        plant("signed_zero", "relu by a product", &[&[Op::Relu, Op::FusedMatmulBiasRelu]], |b| {
            b.then(|_, _, y| if y == 0.0 { -0.0 } else { y })
        }).correct().even_without_op(),
        plant("signed_zero", "added to +0", &[&[Op::Neg, Op::Mul]], |b| {
            b.feed(|random, _, x| if random.chance(0.1) { 0.0 } else { x });
            b.then(|_, _, y| y + 0.0)
        }).correct().even_without_op(),
        plant("nan_payload", "the hardware's NaN", &[ONE_ROUNDING, FUNCTIONS, SUMS, &[Op::Matmul, Op::Softmax]], |b| {
            feed_nans(b);
            let nan = Format::F32.decode(b.pick(&[0x7fff_ffff, 0xffc0_0000]));
            b.then(|_, _, y| if y.is_nan() { nan } else { y })
        }).correct().even_without_op(),
    ]
}

fn ordered(b: &mut Bench, order: fn(&mut Bench) -> Order) -> Vec<f64> {
    // Terms of one sign, or of one size, make the errors pile up and so test the bound.
    match b.pick(&["normal", "normal", "normal", "positive", "nearly equal"]) {
        "positive" => b.feed(|_, _, x| x.abs() / 8.0),
        "nearly equal" => b.feed(|_, _, x| 0.1 + x / 1024.0),
        _ => {}
    }
    b.kernel.order = order(b);
    b.healthy()
}

fn linked(b: &mut Bench, libraries: &[Library]) -> Vec<f64> {
    b.kernel.library = b.random.pick(libraries);
    b.healthy()
}

/// A format narrower than the kernel's registers.
fn narrower(b: &mut Bench) -> Format {
    let wide = b.problem.dtype == Dtype::Float64;
    b.pick(if wide { &[Format::F32] } else { &[Format::F16, Format::Bf16] })
}

fn narrowed(b: &mut Bench, format: Format, rounding: Rounding) -> Vec<f64> {
    b.misreading(|problem| {
        for name in problem.operands() {
            problem.edit(name, |_, x| format.round_by(x, rounding));
        }
    })
}

fn feed_nans(b: &mut Bench) {
    b.feed(|random, at, x| if at == 1 || random.chance(0.001) { f64::NAN } else { x });
}

fn feed_subnormals(b: &mut Bench) -> Format {
    let format = b.problem.format();
    b.feed(|_, _, x| x * format.least_normal());
    format
}

fn flushed(format: Format, x: f64) -> f64 {
    if format.is_subnormal(x) { 0.0_f64.copysign(x) } else { x }
}
