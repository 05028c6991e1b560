//! The reference is accurate, and keeps its order.

use congruence_numerics::{CANONICAL_NAN, Case, Library, Op, math};

use crate::{on, reference};

const FUNCTIONS: [Op; 8] =
    [Op::Exp, Op::Sigmoid, Op::Tanh, Op::Silu, Op::Mish, Op::GeluErf, Op::GeluTanh, Op::Softplus];

/// A million floats from every binade of both signs, NaNs among them.
fn everywhere() -> Vec<f32> {
    let specials = [-0.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY];
    (0..=u32::MAX).step_by(4_099).map(f32::from_bits).chain(specials).collect()
}

#[test]
fn each_function_is_inside_a_narrow_bound_across_all_floats() {
    let x = everywhere();
    for op in FUNCTIONS {
        let call = on(op, &x);
        for ((x, y), truth) in x.iter().zip(reference(&call)).zip(call.truth(Library::Precise)) {
            assert!(truth.admits(y), "{op}({x:e}) = {y:e} against {truth:?}");
            let widest = 4e-6 * truth.value.abs().max(1.0);
            assert!(truth.allowance <= widest, "{op}({x:e}) is allowed {truth:?}");
        }
    }
}

#[test]
fn exp_log_and_tanh_are_within_two_ulp_of_the_system_library_in_f64() {
    for x in everywhere() {
        let wide = f64::from(x);
        for (ours, exact) in
            [(math::exp(x), wide.exp()), (math::log(x), wide.ln()), (math::tanh(x), wide.tanh())]
        {
            let nearest = (exact as f32).abs();
            if nearest < f32::MAX {
                let ulp = f64::from(nearest.next_up() - nearest);
                assert!((f64::from(ours) - exact).abs() <= 2.0 * ulp, "at {x:e}");
            }
        }
    }
}

#[test]
fn exp_and_tanh_keep_their_special_values_and_thresholds() {
    let (inf, tiny) = (f32::INFINITY, f32::from_bits(1));
    // ln(f32::MAX) is 88.722839, and ln(2^-150) is −103.972077.
    for x in [0.0, -0.0, tiny, -tiny, inf, -inf, 88.722_84, -103.972_08, -103.972_07, 1e-20] {
        assert_eq!(math::exp(x).to_bits(), (f64::from(x).exp() as f32).to_bits(), "exp({x:e})");
        assert_eq!(math::tanh(x).to_bits(), (f64::from(x).tanh() as f32).to_bits(), "tanh({x:e})");
    }
    assert!(math::exp(88.722_83).is_finite());
    assert!(math::exp(f32::NAN).is_nan() && math::tanh(f32::NAN).is_nan());
}

#[test]
fn the_parts_of_rope_are_accurate() {
    for step in 0..100_000 {
        let angle = step as f32 * 0.1237;
        let ((sin, cos), (true_sin, true_cos)) = (math::sin_cos(angle), f64::from(angle).sin_cos());
        assert!(
            (f64::from(sin) - true_sin).hypot(f64::from(cos) - true_cos) < 1.5e-7,
            "at {angle}"
        );

        let (base, exponent) = (1.0 + step as f32 * 17.3, -(step % 97) as f32 / 97.0);
        let ratio = f64::from(math::power(base, exponent)) / f64::from(base).powf(exponent.into());
        assert!((ratio - 1.0).abs() < 2.4e-7, "at {base}^{exponent}");
    }
}

#[test]
fn every_quick_case_is_inside_the_bound() {
    for case in Op::all().iter().flat_map(|&op| Case::quick(op, 7)) {
        let call = case.call();
        if call.output_dtype() == congruence_numerics::Dtype::Float32 {
            let truth = call.truth(Library::Standard);
            assert!(truth.iter().zip(reference(&call)).all(|(t, y)| t.admits(y)), "{case:?}");
        }
    }
}

#[test]
fn a_sum_runs_from_first_to_last() {
    // Each 1 is lost against 2^24, unless the ones meet first.
    assert_eq!(reference(&on(Op::ReduceSum, &[16_777_216.0, 1.0, 1.0])), [16_777_216.0]);
    assert_eq!(reference(&on(Op::ReduceSum, &[1.0, 1.0, 16_777_216.0])), [16_777_218.0]);
}

#[test]
fn a_compensated_sum_recovers_what_a_larger_term_swallowed() {
    assert_eq!(reference(&on(Op::CompensatedSum, &[1.0, 1e30, 1.0, -1e30])), [2.0]);
}

#[test]
fn only_one_nan_is_stored() {
    let negated = reference(&on(Op::Neg, &[f32::from_bits(0x7f80_0001)]));
    assert_eq!(negated[0].to_bits(), CANONICAL_NAN);
}
