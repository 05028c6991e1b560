//! What platforms' own functions do, at the ends of the range and in their last bits.

use congruence_numerics::{Call, Case, Dtype, Expected, Library, Op, Tolerance};
use congruence_schema::{Attributes, Profile, Status, Suite, Verdict};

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
