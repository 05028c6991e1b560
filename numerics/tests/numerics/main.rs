//! The numerics crate, through its public interface.

mod accuracy;
mod algebra;
mod attention;
mod bounds;
mod calls;
mod cases;
mod causes;
mod checks;
mod degenerate;
mod ends;
mod formats;
mod gradients;
mod integers;
mod nightly;
mod peers;
mod reference;
mod row_alone;
mod rules;
mod scaled;
mod shipped;
mod shortcut;
mod signals;
mod sweeps;
mod tailoring;
mod tensor_cores;
mod tracking;
mod volumes;
mod words;

use congruence_numerics::{Call, Case, Check, Checked, Expected, Library, Op, Tensor, Tolerance};
use congruence_schema::{Attributes, Confidence, Dtype, Profile, Suite, Verdict};
use proptest::test_runner::{Config, RngSeed};

const BOUND: Tolerance = Tolerance::Bound(Library::Standard);

fn seeded() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn tensor(shape: &[usize], values: impl IntoIterator<Item = f32>) -> Tensor {
    Tensor::from_f32(shape, values.into_iter().collect()).unwrap()
}

fn integers(dtype: Dtype, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Tensor {
    Tensor::from_bits(dtype, shape, values.into_iter().map(i64::cast_unsigned)).unwrap()
}

/// Attributes as a command line has them.
fn given(text: &str) -> Attributes {
    let each = text.split_whitespace().filter_map(|it| it.split_once('='));
    let value = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.into());
    each.map(|(name, text)| (name.to_owned(), value(text))).collect()
}

fn call<const N: usize>(op: Op, inputs: [(&str, Tensor); N]) -> Call {
    let inputs = inputs.map(|(name, tensor)| (name.to_owned(), tensor));
    Call::new(op, inputs.into(), &Attributes::new()).unwrap()
}

/// A call of an op on one row.
fn on(op: Op, x: &[f32]) -> Call {
    call(op, [("x", tensor(&[x.len()], x.iter().copied()))])
}

fn judge(call: &Call, output: impl IntoIterator<Item = f32>, tolerance: Tolerance) -> Verdict {
    Expected::of_reference(call).judge(&tensor(call.output_shape(), output), tolerance)
}

fn reference(call: &Call) -> Vec<f32> {
    let reference = call.reference();
    reference
        .as_f32()
        .map_or_else(|| reference.values().map(|it| it as f32).collect(), <[f32]>::to_vec)
}

fn normal(shape: &[usize], seed: u64) -> Tensor {
    let draw = |part: u64| Case::quick(Op::Abs, seed + (part << 32))[1].call().floats("x").to_vec();
    tensor(shape, (0..).flat_map(draw).take(shape.iter().product()))
}

fn stored<const N: usize>(op: Op, inputs: [(&str, Tensor); N], attributes: &Attributes) -> Call {
    Call::of_stored(op, inputs.map(|(name, x)| (name.to_owned(), x)).into(), attributes).unwrap()
}

fn check(call: &Call, reference: &Tensor, candidate: &Tensor) -> Checked {
    Check::new(reference, candidate).of(call).run().unwrap()
}

fn passes(call: &Call, output: &Tensor) -> bool {
    Check::new(&call.reference(), output).of(call).undiagnosed().run().unwrap().agrees()
}

fn op(name: &str) -> Op {
    name.parse().unwrap()
}

/// The first case of a suite, which is in f32 if it has floats.
fn drawn(name: &str, suite: Suite) -> Call {
    let cases = Case::of_profile(Profile::Nightly, op(name), 0);
    cases.iter().find(|it| it.suite() == suite).unwrap().call()
}

/// Why an op does not take some inputs, which are in its order.
fn refusal(name: &str, inputs: Vec<Tensor>) -> String {
    let names = op(name).signature().inputs.iter().map(|it| it.name.to_owned());
    Call::of_stored(op(name), names.zip(inputs).collect(), &Attributes::new()).unwrap_err().problem
}

fn first(checked: &Checked) -> (&str, Confidence) {
    checked.verdict().causes.first().map(|cause| (&*cause.cause, cause.confidence)).unwrap()
}

/// The `quick` cases that any kernel of the op gets.
fn plain(op: Op) -> Vec<Case> {
    Case::quick(op, 0).into_iter().filter(Case::is_plain).collect()
}

/// The first forty ops, in the order of their pinned hashes.
fn released() -> Vec<congruence_numerics::Op> {
    let names = "abs neg exp relu sigmoid tanh silu mish gelu_erf gelu_tanh scale add mul reduce_sum \
        reduce_mean reduce_max softmax causal_mask layer_norm rms_norm matmul vecmat \
        fused_matmul_bias_relu conv2d max_pool2d upsample embed rope log sqrt softplus leaky_relu clamp \
        div compensated_sum log_softmax group_norm conv3d conv_transpose2d attention";
    names.split(' ').map(|name| name.parse().unwrap()).collect()
}
