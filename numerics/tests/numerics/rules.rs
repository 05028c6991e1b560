//! What a cell may claim.

use congruence_numerics::{Call, Case, Expected, Library, Op, POISON, Tolerance, ulp_distance};
use congruence_schema::{AccuracyClass, Flag, Outcome, Real, Status, Suite, Verdict};
use proptest::prelude::*;

use crate::{BOUND, judge, on, reference, seeded, tensor};

const EVERY_TOLERANCE: [Tolerance; 5] = [
    Tolerance::Exact,
    Tolerance::Ulp(u64::MAX),
    Tolerance::Close { abs: f64::MAX, rel: 1.0 },
    BOUND,
    Tolerance::Bound(Library::Wgsl),
];

fn ten_thousand(op: Op) -> Call {
    Case::quick(op, 0)[0].call()
}

fn nudged(x: f32, ulps: u32) -> f32 {
    f32::from_bits(x.to_bits() + ulps)
}

fn flags(verdict: &Verdict) -> Vec<Flag> {
    verdict.flags.iter().copied().collect()
}

#[test]
fn the_same_bits_are_green_matched_and_controlled() {
    let call = ten_thousand(Op::Exp);
    let verdict = judge(&call, reference(&call), Tolerance::Exact);
    assert_eq!((verdict.status, verdict.outcome()), (Status::BitIdentical, Outcome::Identical));
    assert_eq!((verdict.accuracy_class, flags(&verdict)), (AccuracyClass::Matched, vec![]));
    assert_eq!(verdict.total_floats, Some(10_000));
    assert!(verdict.control.unwrap().detected);
}

#[test]
fn one_bit_is_amber_with_its_tolerance_named_or_red_for_a_strict_kernel() {
    let call = ten_thousand(Op::Exp);
    let mut output = reference(&call);
    output[9_999] = nudged(output[9_999], 1);
    for (tolerance, status, name, outcome) in [
        (BOUND, Status::PassErrorBound, "bound", Outcome::Close),
        (Tolerance::Bound(Library::Wgsl), Status::PassErrorBound, "bound", Outcome::Close),
        (Tolerance::Ulp(1), Status::PassUlpTolerance, "ulp:1", Outcome::Close),
        (
            Tolerance::Close { abs: 0.0, rel: 1e-6 },
            Status::PassAbsTolerance,
            "rel:1e-6",
            Outcome::Close,
        ),
        (Tolerance::Exact, Status::Fail, "exact", Outcome::Failed),
    ] {
        let verdict = judge(&call, output.clone(), tolerance);
        assert_eq!((verdict.status, verdict.outcome()), (status, outcome));
        assert_eq!(verdict.tolerance.as_deref(), Some(name));
        assert_eq!((verdict.diverged_count, verdict.max_ulp), (Some(1), Some(1)));
        assert_eq!((&verdict.worst[0].index, &verdict.ulp_histogram), (&vec![9_999], &vec![0, 1]));
        assert_eq!(verdict.accuracy_class, AccuracyClass::Comparable);
    }
}

#[test]
fn a_vendor_bound_is_named_with_its_source_when_it_is_needed() {
    let call = ten_thousand(Op::Tanh);
    let off_by = |error: f32| reference(&call).into_iter().map(move |y| y + error);
    let verdict = judge(&call, off_by(5e-6), Tolerance::Bound(Library::Wgsl));
    assert_eq!(
        (verdict.outcome(), verdict.tolerance.as_deref()),
        (Outcome::Close, Some("bound:wgsl"))
    );
    assert_eq!(verdict.outside_bound_count, Some(10_000));
    assert!(verdict.tolerance_source.unwrap().contains("WGSL"));
    assert_eq!(judge(&call, off_by(5e-6), BOUND).status, Status::Fail);
    assert_eq!(judge(&call, off_by(2e-5), Tolerance::Bound(Library::Wgsl)).status, Status::Fail);
}

#[test]
fn agreeing_on_a_wrong_answer_is_not_green() {
    let call = ten_thousand(Op::GeluErf);
    let wrong = on(Op::GeluTanh, call.floats("x")).reference();
    let expected = Expected::of_oracle(&call, wrong.clone());
    for tolerance in EVERY_TOLERANCE {
        let verdict = expected.judge(&wrong, tolerance);
        assert_eq!((verdict.status, verdict.outcome()), (Status::BitIdentical, Outcome::Failed));
        assert_eq!(flags(&verdict), [Flag::OutsideBound, Flag::OracleOutsideBound]);
    }
    let loose = tensor(&[1], [0.5_f32.tanh() + 5e-6]);
    let within_wgsl = Expected::of_oracle(&on(Op::Tanh, &[0.5]), loose.clone())
        .judge(&loose, Tolerance::Bound(Library::Wgsl));
    assert_eq!(within_wgsl.outcome(), Outcome::Failed);

    let right = expected.judge(&call.reference(), BOUND);
    assert_eq!((right.outcome(), right.accuracy_class), (Outcome::Close, AccuracyClass::Improved));
    assert_eq!(flags(&right), [Flag::OracleOutsideBound]);
}

#[test]
fn under_a_thousand_floats_is_flagged() {
    for (count, expected) in [(999, vec![Flag::UnderExercised]), (1_000, vec![])] {
        let call = on(Op::Neg, &vec![1.0; count]);
        assert_eq!(flags(&judge(&call, vec![-1.0; count], BOUND)), expected);
    }
}

#[test]
fn an_output_of_another_shape_is_an_error() {
    let call = on(Op::Neg, &[1.0, 2.0]);
    for output in [tensor(&[0], []), tensor(&[1], [-1.0]), tensor(&[2, 1], [-1.0, -2.0])] {
        assert_eq!(Expected::of_reference(&call).judge(&output, BOUND).status, Status::Error);
    }
}

#[test]
fn a_check_that_zeros_would_pass_is_vacuous() {
    let all_zero = judge(&on(Op::Relu, &[-1.0; 1_000]), [0.0; 1_000], Tolerance::Exact);
    assert_eq!(
        (flags(&all_zero), all_zero.outcome()),
        (vec![Flag::Vacuous], Outcome::Inconclusive)
    );
    let loose = Tolerance::Close { abs: 1e-5, rel: 0.0 };
    assert_eq!(judge(&on(Op::Neg, &[1e-6]), [1e-6], loose).outcome(), Outcome::Inconclusive);
}

#[test]
fn small_integers_are_order_blind_and_no_built_in_case_is() {
    let integers: Vec<f32> = (0..100).map(|at| (at % 7) as f32 - 2.0).collect();
    let call = on(Op::ReduceSum, &integers);
    assert!(flags(&judge(&call, reference(&call), BOUND)).contains(&Flag::OrderBlind));
    assert!(!on(Op::ReduceSum, &[16_777_216.0, 1.0, 1.0]).is_order_blind());
    for &op in Op::all() {
        let sparse = Case::quick(op, 0).into_iter().filter(|case| case.suite() != Suite::Normal);
        assert!(!sparse.map(|case| case.call()).any(|call| call.is_order_blind()), "{op}");
    }
}

#[test]
fn poison_fails_even_where_a_nan_is_right() {
    for tolerance in EVERY_TOLERANCE {
        let verdict =
            judge(&on(Op::Neg, &[1.0, f32::NAN]), [-1.0, f32::from_bits(POISON)], tolerance);
        assert_eq!(verdict.status, Status::Fail);
        assert!(verdict.flags.contains(&Flag::UnwrittenOutput));
    }
}

#[test]
fn a_nan_or_infinity_on_one_side_fails_every_tolerance() {
    for (x, output) in
        [(1.0, f32::NAN), (f32::NAN, 1.0), (f32::MAX, f32::INFINITY), (f32::INFINITY, f32::MAX)]
    {
        for tolerance in EVERY_TOLERANCE {
            let verdict = judge(&on(Op::Abs, &[x, 2.0]), [output, 2.0], tolerance);
            assert_eq!(
                (verdict.status, verdict.accuracy_class),
                (Status::Fail, AccuracyClass::Inaccurate)
            );
            assert_eq!(verdict.mean_abs_err_ours, Some(Real(f64::INFINITY)));
        }
    }
}

#[test]
fn signed_zeros_and_nan_payloads_are_zero_apart_and_not_identical() {
    let verdict =
        judge(&on(Op::Abs, &[0.0, f32::NAN, 1.0]), [-0.0, -f32::NAN, 1.0], Tolerance::Ulp(0));
    assert_eq!(verdict.status, Status::PassUlpTolerance);
    assert_eq!((verdict.diverged_count, verdict.max_ulp), (Some(2), Some(0)));
    assert_eq!(ulp_distance(f32::from_bits(2), -f32::from_bits(3)), Some(5));
}

#[test]
fn the_accuracy_class_follows_truth() {
    let call = ten_thousand(Op::Silu);
    let class = |output: Vec<f32>| judge(&call, output, BOUND).accuracy_class;
    let rounded = call.truth(Library::Standard).iter().map(|truth| truth.rounded()).collect();
    assert_eq!(class(rounded), AccuracyClass::Improved);
    assert_eq!(
        class(reference(&call).iter().map(|&y| nudged(y, 2)).collect()),
        AccuracyClass::Inaccurate
    );
    let mut one_wild = reference(&call);
    one_wild[5] += 1.0;
    assert_eq!(class(one_wild), AccuracyClass::Inaccurate);
}

#[test]
fn one_lucky_denominator_is_no_improvement() {
    let call = on(Op::Softmax, ten_thousand(Op::Abs).floats("x"));
    let rounded = call.truth(Library::Standard).into_iter().map(|truth| truth.rounded());
    let verdict = judge(&call, rounded, BOUND);
    assert!(verdict.mean_abs_err_ours < verdict.mean_abs_err_stock);
    assert_eq!(verdict.accuracy_class, AccuracyClass::Comparable);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn tolerances_are_monotone(
        elements in prop::collection::vec((0.5_f32..4.0, 1..8_u32, 0..4_u32), 1..4),
        tolerance in prop::sample::select(vec![
            BOUND,
            Tolerance::Bound(Library::Wgsl),
            Tolerance::Ulp(4),
            Tolerance::Close { abs: 1e-6, rel: 1e-7 },
        ]),
    ) {
        let call = on(Op::Exp, &elements.iter().map(|element| element.0).collect::<Vec<_>>());
        let fails = |further: u32| {
            let output = reference(&call).into_iter().zip(&elements);
            let output = output.map(|(y, &(_, near, more))| nudged(y, near + further * more));
            judge(&call, output, tolerance).status == Status::Fail
        };
        prop_assert!(!fails(0) || fails(1));
    }
}
