//! What platforms' own functions do, at the ends of the range and in their last bits.

use congruence_numerics::{
    Call, Case, Dtype, Expected, Format, Library, Op, Tensor, Tolerance, Truth,
};
use congruence_schema::{Attributes, Outcome, Profile, Status, Suite, Verdict};

use crate::tensor;

fn case(op: Op, suite: Suite, dtype: Dtype) -> Call {
    let mut all = Case::of_profile(Profile::Nightly, op, 0).into_iter();
    all.find(|case| case.suite() == suite && case.dtype() == dtype).unwrap().call()
}

fn diagnosed(call: &Call, library: Library, kernel: impl Fn(f32) -> f32) -> Verdict {
    let output = tensor(call.output_shape(), call.floats("x").iter().map(|&x| kernel(x)));
    let (output, promise) = (output.cast(call.dtype()), Tolerance::Bound(library));
    Expected::of_reference(call).diagnose(&output, promise)
}

/// An exponential that no replay has, as a GPU's is.
fn vendor_exp(x: f32) -> f32 {
    (f64::from(x * std::f32::consts::LOG2_E).exp2() * (1.0 + 1e-7)) as f32
}

#[test]
fn a_textbook_sigmoid_gives_zero_a_little_early_which_only_one_rounding_forbids() {
    for dtype in [Dtype::Float32, Dtype::Bfloat16] {
        for exp in [f32::exp, vendor_exp] {
            let call = case(Op::Sigmoid, Suite::Wide, dtype);
            let [usual, verdict] = [Library::Standard, Library::Precise]
                .map(|library| diagnosed(&call, library, |x| 1.0 / (1.0 + exp(-x))));
            assert_eq!(usual.status, Status::PassErrorBound);
            assert_eq!((verdict.status, &*verdict.causes[0].cause), (Status::Fail, "overflow"));
        }
    }
}

#[test]
fn a_log_that_misreads_subnormals_is_blamed_for_those() {
    let by_fields = |x: f32| {
        let fraction = f32::from_bits(x.to_bits() & 0x7f_ffff | 0x3f80_0000);
        let twos = (x.to_bits() >> 23) as f32 - 127.0;
        if x.is_subnormal() && x > 0.0 {
            fraction.ln() + twos * std::f32::consts::LN_2
        } else {
            x.ln()
        }
    };
    let verdict = diagnosed(&case(Op::Log, Suite::Wide, Dtype::Float32), Library::Wgsl, by_fields);
    assert_eq!((verdict.status, &*verdict.causes[0].cause), (Status::Fail, "denormal_flush"));
}

#[test]
fn a_logarithm_of_the_base_that_is_a_step_off_is_not_another_base() {
    let x = case(Op::Neg, Suite::Normal, Dtype::Float32);
    let x = tensor(&[1_600, 1, 6], x.floats("x").iter().copied().take(9_600));
    let rope = |base: f64| {
        let attributes = Attributes::from([("base".to_owned(), base.into())]);
        Call::new(Op::Rope, [("x".to_owned(), x.clone())].into(), &attributes).unwrap()
    };
    let call = rope(10_000.0);
    let (expected, promise) = (Expected::of_reference(&call), Tolerance::Bound(Library::Standard));
    let blames_base = |base| {
        let verdict = expected.diagnose(&rope(base).reference(), promise);
        verdict.causes.iter().any(|found| found.cause == "wrong_variant")
    };
    assert!(!blames_base(9_999.99) && blames_base(9_990.0));
}

fn of_pairs(op: &str, inputs: [&str; 2], kernel: impl Fn(f32, f32) -> f32) -> Verdict {
    let call = case(op.parse().unwrap(), Suite::Special, Dtype::Float32);
    let [a, b] = inputs.map(|name| call.floats(name));
    let output = tensor(call.output_shape(), a.iter().zip(b).map(|(&a, &b)| kernel(a, b)));
    Expected::of_reference(&call).diagnose(&output, Tolerance::Bound(Library::Standard))
}

#[test]
fn a_power_may_pass_on_a_signalling_nan_and_not_a_quiet_one() {
    let passing = |passes: fn(f32) -> bool| {
        let power = |a: f32, b: f32| match passes(a) || passes(b) {
            true => f32::NAN,
            false => libm::pow(a.into(), b.into()) as f32,
        };
        of_pairs("pow", ["a", "b"], power).status
    };
    assert_eq!(passing(|x| x.is_nan() && x.to_bits() & 1 << 22 == 0), Status::PassErrorBound);
    assert_eq!(passing(f32::is_nan), Status::Fail);
}

#[test]
fn a_kernel_that_only_drops_nan_is_blamed_for_nothing_else() {
    let verdict = of_pairs("reglu", ["gate", "up"], |gate, up| gate.max(0.0) * up);
    assert_eq!((verdict.status, &*verdict.causes[0].cause), (Status::Fail, "nan_dropped"));
    assert!(verdict.causes.iter().all(|it| it.cause != "index_error"), "{:?}", verdict.causes);
}

fn flushed(x: f32) -> f32 {
    if x.is_subnormal() { 0.0_f32.copysign(x) } else { x }
}

#[test]
fn a_maximum_that_takes_subnormals_for_equal_has_no_index_error() {
    let larger = |a: f32, b: f32| if flushed(a) > flushed(b) || a.is_nan() { a } else { b };
    let verdict = of_pairs("maximum", ["a", "b"], larger);
    let causes = Vec::from_iter(verdict.causes.iter().map(|it| &*it.cause));
    assert_eq!((verdict.status, causes), (Status::Fail, vec!["denormal_flush"]));
}

#[test]
fn a_flush_is_named_in_a_kernel_whose_bits_no_replay_gives() {
    for op in ["pow", "rfft", "phase_deviation"] {
        let call = case(op.parse().unwrap(), Suite::Special, Dtype::Float32);
        let flush = |x: &Tensor| tensor(x.shape(), x.values().map(|x| flushed(x as f32)));
        let inputs = call.inputs().map(|(name, x)| (name.to_owned(), flush(x))).collect();
        let output = flush(&Call::new(call.op(), inputs, call.attributes()).unwrap().reference());
        let nudged = output.values().enumerate().map(|(at, x)| match x as f32 {
            x if at % 7 == 0 && x.is_normal() && x.fract() != 0.0 => x.next_up(),
            x => x,
        });
        let verdict = Expected::of_reference(&call)
            .diagnose(&tensor(output.shape(), nudged), Tolerance::Bound(Library::Standard));
        let found = (verdict.status, &*verdict.causes[0].cause);
        assert_eq!(found, (Status::Fail, "denormal_flush"), "{op}: {:?}", verdict.causes);
    }
}

#[test]
fn a_fault_among_subnormals_is_not_taken_for_a_flush() {
    // With one value in two subnormal, and then with all.
    for period in [2, 1] {
        let value = |at: usize| (1 + at * 37 % 1_009) as f32 * [1e-42, 1.0][at % period];
        let call = crate::on(Op::Abs, &Vec::from_iter((0..1_000).map(value)));
        let misread =
            (0..1_000).map(|at| value(if at < 900 { at } else { at * 7 % 450 * 2 + at % 2 }));
        let verdict = Expected::of_reference(&call)
            .diagnose(&tensor(&[1_000], misread), Tolerance::Bound(Library::Standard));
        let found = (verdict.status, &*verdict.causes[0].cause);
        assert_eq!(found, (Status::Fail, "index_error"), "{:?}", verdict.causes);
    }
}

#[test]
fn a_cast_that_keeps_the_payload_of_a_nan_has_written_its_output() {
    let cases = Case::of_profile(Profile::Nightly, "cast".parse().unwrap(), 0);
    let special = cases.iter().filter(|case| case.suite() == Suite::Special).map(Case::call);
    let mut payloads = 0;
    for call in special {
        let (x, dtype) = (call.inputs().next().unwrap().1, call.output_dtype());
        let Some(poison) = Tensor::poisoned(dtype, &[1]) else { continue };
        let (from, to) = (Format::of(x.dtype()).unwrap(), Format::of(dtype).unwrap());
        for nan in (0..x.len()).map(|at| from.decode(x.bits(at))).filter(|x| x.is_nan()) {
            assert_ne!(to.encode(nan), poison.bits(0), "{} to {dtype}", x.dtype());
            payloads += 1;
        }
    }
    assert!(payloads > 1_000);
}

#[test]
fn a_gradient_may_take_either_branch_at_nan_and_only_there() {
    let status =
        |kernel: fn(f32, f32) -> f32| of_pairs("relu_backward", ["grad", "x"], kernel).outcome();
    assert!(status(|grad, x| if x > 0.0 { grad } else { 0.0 }) < Outcome::Error);
    assert!(status(|grad, x| if x <= 0.0 { 0.0 } else { grad }) < Outcome::Error);
    assert_eq!(status(|grad, x| if x >= 0.0 { grad } else { 0.0 }), Outcome::Failed);
}

#[test]
fn a_true_value_just_past_the_range_admits_the_last_finite_one() {
    let truth = |steps: f64, allowed: f64| {
        let step = 2f64.powi(104);
        Truth { value: f64::from(f32::MAX) + steps * step, allowance: allowed * step }
    };
    assert!(truth(0.75, 2.0).admits(f32::MAX) && truth(0.75, 2.0).admits(f32::INFINITY));
    assert!(!truth(3.0, 2.0).admits(f32::MAX) && !truth(0.5, 0.5).admits(f32::MAX));
}

#[test]
fn a_whole_quotient_may_be_taken_of_a_stored_one() {
    let call = case("trunc_divide".parse().unwrap(), Suite::Normal, Dtype::Bfloat16);
    let judged = |whole: fn(f64) -> f64| {
        let pairs = call.floats("a").iter().zip(call.floats("b"));
        let values = pairs.map(|(a, b)| whole(Format::Bf16.round((a / b).into())) as f32);
        let output = tensor(call.output_shape(), values).cast(call.dtype());
        Expected::of_reference(&call).diagnose(&output, Tolerance::Bound(Library::Standard)).status
    };
    assert_eq!([f64::trunc, f64::round].map(judged), [Status::PassErrorBound, Status::Fail]);
}

#[test]
fn a_sine_of_a_huge_angle_must_still_be_in_range() {
    for (op, function) in [("sin", f32::sin as fn(f32) -> f32), ("cos", f32::cos)] {
        let x = tensor(&[1_000], (0..1_000).map(|at| 5e6 * 1.075_f32.powi(at)));
        let call = Call::new(op.parse().unwrap(), [("x".to_owned(), x)].into(), &Attributes::new());
        let call = &call.unwrap();
        assert!(call.reference().values().all(|y| y.abs() <= 1.0));
        assert_eq!(diagnosed(call, Library::Standard, function).outside_bound_count, Some(0));
        for wrong in [1_000.0, f32::NAN, f32::NEG_INFINITY] {
            assert_eq!(diagnosed(call, Library::Standard, |_| wrong).status, Status::Fail);
        }
    }
}
