//! The bound passes every correct order, and fails the usual mistakes.

use congruence_numerics::{Call, Case, Library, Op};
use congruence_schema::{Status, Suite};
use proptest::prelude::*;

use crate::{BOUND, call, judge, on, reference, seeded, tensor};

fn case(op: Op, suite: Suite) -> Call {
    Case::quick(op, 0).iter().find(|case| case.suite() == suite).unwrap().call()
}

fn pairwise(terms: &[f32]) -> f32 {
    match terms {
        [one] => *one,
        _ => pairwise(&terms[..terms.len() / 2]) + pairwise(&terms[terms.len() / 2..]),
    }
}

/// Values from the subnormals up to 2^40, so that products underflow and sums cancel.
fn wide() -> impl Strategy<Value = f32> {
    (-1.0_f32..1.0, prop_oneof![-2..2, -149..40]).prop_map(|(x, power)| x * (power as f32).exp2())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_order_of_a_dot_product_fails(pairs in prop::collection::vec((wide(), wide()), 1..200)) {
        let (a, b): (Vec<f32>, Vec<f32>) = pairs.iter().copied().unzip();
        let k = pairs.len();
        let call = call(Op::Vecmat, [("a", tensor(&[k], a)), ("b", tensor(&[k, 1], b))]);
        let truth = call.truth(Library::Standard)[0];
        let products: Vec<f32> = pairs.iter().map(|(a, b)| a * b).collect();
        let sum_of_products = on(Op::ReduceSum, &products).truth(Library::Standard)[0];

        prop_assert!(truth.admits(pairs.iter().fold(0.0, |sum, &(a, b)| a.mul_add(b, sum))));
        let blocks = products.chunks(7).map(|block| block.iter().sum::<f32>());
        for sum in [products.iter().rev().sum(), pairwise(&products), blocks.sum()] {
            prop_assert!(truth.admits(sum));
            prop_assert!(sum_of_products.admits(sum));
        }
    }

    #[test]
    fn other_correct_formulas_pass(x in prop::collection::vec(-30.0_f32..30.0, 2..100), shift in -1e3_f32..1e3) {
        let x: Vec<f32> = x.iter().map(|x| x + shift).collect();
        let n = x.len() as f32;

        // Welford's running variance, with the scale and shift folded together.
        let (mut mean, mut squares) = (0.0_f32, 0.0);
        for (seen, x) in x.iter().enumerate() {
            let step = x - mean;
            mean += step / (seen + 1) as f32;
            squares += step * (x - mean);
        }
        let scale = (squares / n + 1e-5).sqrt().recip();
        let normalised = x.iter().map(|x| x * scale - mean * scale);
        prop_assert_ne!(judge(&on(Op::LayerNorm, &x), normalised, BOUND).status, Status::Fail);

        // The streaming softmax, which rescales its sum at each new peak.
        let (peak, sum) = x.iter().fold((f32::MIN, 0.0), |(peak, sum), &x| {
            let next = peak.max(x);
            (next, sum * (peak - next).exp() + (x - next).exp())
        });
        let softmax = x.iter().map(|x| (x - peak).exp() * sum.recip());
        prop_assert_ne!(judge(&on(Op::Softmax, &x), softmax, BOUND).status, Status::Fail);

        let scaled_first = x.iter().map(|x| x * n.recip()).sum();
        prop_assert_ne!(judge(&on(Op::ReduceMean, &x), [scaled_first], BOUND).status, Status::Fail);
    }
}

#[test]
fn the_textbook_gelu_passes_where_it_cancels_and_a_residue_does_not() {
    let x: Vec<f32> = (0..2_000).map(|step| step as f32 / -100.0).collect();
    let textbook =
        x.iter().map(|x| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh()));
    assert_eq!(judge(&on(Op::GeluTanh, &x), textbook, BOUND).status, Status::PassErrorBound);
    // A tanh that stops one step short of −1 leaves this much.
    assert_eq!(judge(&on(Op::GeluTanh, &[-100.0]), [-3e-6], BOUND).status, Status::Fail);
}

#[test]
fn a_long_sum_of_equal_terms_passes() {
    let call = on(Op::ReduceSum, &vec![0.1; 1 << 20]);
    assert!(call.truth(Library::Standard)[0].admits(reference(&call)[0]));
}

#[test]
fn the_sparse_suite_rejects_tf32_and_a_dropped_last_term() {
    let exact = case(Op::Matmul, Suite::Sparse);
    let outside = |change: &dyn Fn(usize, f32) -> f32| {
        let changed = ["a", "b"].map(|name| {
            let values = exact.floats(name).iter().enumerate().map(|(at, &x)| change(at, x));
            (name, tensor(exact.input(name).unwrap().shape(), values))
        });
        let verdict = judge(&exact, reference(&call(Op::Matmul, changed)), BOUND);
        verdict.outside_bound_count.unwrap() as f64 / verdict.total_floats.unwrap() as f64
    };
    assert!(outside(&|_, x| f32::from_bits((x.to_bits() + 0x1000) & !0x1fff)) > 0.98);
    let [k] = exact.numbers(["k"]);
    assert!(outside(&|at, x| if at % k == k - 1 { 0.0 } else { x }) > 0.98);
}

#[test]
fn one_operation_is_allowed_its_rounding_and_no_more() {
    let call = case(Op::Mul, Suite::Normal);
    let truncated = call.floats("a").iter().zip(call.floats("b")).map(|(&a, &b)| {
        let rounded_away = f64::from(a * b).abs() > (f64::from(a) * f64::from(b)).abs();
        f32::from_bits((a * b).to_bits() - u32::from(rounded_away))
    });
    let verdict = judge(&call, truncated, BOUND);
    assert_eq!((verdict.status, verdict.max_ulp), (Status::Fail, Some(1)));
    assert_eq!(verdict.outside_bound_count, verdict.diverged_count);
}

#[test]
fn a_flushed_subnormal_fails() {
    let call =
        call(Op::Mul, [("a", tensor(&[2], [1e-20, 1.0])), ("b", tensor(&[2], [1e-20, 1.0]))]);
    assert_eq!(judge(&call, [0.0, 1.0], BOUND).status, Status::Fail);
}

#[test]
fn a_library_function_is_allowed_four_ulp() {
    let e_plus = |ulps: u32| [f32::from_bits(std::f32::consts::E.to_bits() + ulps)];
    // The nearest f32 lies a third of a ULP below e.
    assert_eq!(judge(&on(Op::Exp, &[1.0]), e_plus(4), BOUND).status, Status::PassErrorBound);
    assert_eq!(judge(&on(Op::Exp, &[1.0]), e_plus(5), BOUND).status, Status::Fail);
}

#[test]
fn a_neighbouring_definition_fails_even_under_the_wgsl_bound() {
    let wgsl = congruence_numerics::Tolerance::Bound(Library::Wgsl);
    for (op, neighbour) in [(Op::GeluErf, Op::GeluTanh), (Op::GeluTanh, Op::GeluErf)] {
        let call = case(op, Suite::Normal);
        assert_eq!(
            judge(&call, reference(&on(neighbour, call.floats("x"))), wgsl).status,
            Status::Fail
        );
    }
    let plain = on(Op::LayerNorm, case(Op::LayerNorm, Suite::Normal).floats("x"));
    let unbiased = reference(&plain).into_iter().map(|y| y * (1023.0_f32 / 1024.0).sqrt());
    assert_eq!(judge(&plain, unbiased, wgsl).status, Status::Fail);
}
