//! The bound passes every correct order, and fails the usual mistakes.

use congruence_numerics::{Call, Case, Library, Op, Tolerance};
use congruence_schema::{Attributes, Status, Suite, Value};
use proptest::prelude::*;

use crate::{BOUND, call, judge, on, reference, seeded, tensor};

fn case(op: Op, suite: Suite) -> Call {
    Case::quick(op, 0).iter().find(|case| case.suite() == suite).unwrap().call()
}

fn quick(op: Op) -> impl Iterator<Item = Call> {
    Case::quick(op, 0).into_iter().map(|case| case.call())
}

/// The share of an output that the bound does not admit.
fn outside(call: &Call, output: impl IntoIterator<Item = f32>) -> f64 {
    let verdict = judge(call, output, BOUND);
    verdict.outside_bound_count.unwrap() as f64 / verdict.total_floats.unwrap() as f64
}

/// What the reference gives once each input has been through `change`, with these attributes set.
fn altered(call: &Call, change: impl Fn(&str, &mut [f32]), set: &[(&str, Value)]) -> Vec<f32> {
    let inputs = call.inputs().map(|(name, input)| {
        let mut values = call.floats(name).to_vec();
        change(name, &mut values);
        (name.to_owned(), tensor(input.shape(), values))
    });
    let mut attributes: Attributes = call.attributes().clone();
    attributes.extend(set.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
    reference(&Call::new(call.op(), inputs.collect(), &attributes).unwrap())
}

fn tf32(x: f32) -> f32 {
    f32::from_bits((x.to_bits() + 0x1000) & !0x1fff)
}

fn kahan(terms: &[f32]) -> f32 {
    let step = |(sum, excess): (f32, f32), term: &f32| {
        let corrected = term - excess;
        (sum + corrected, (sum + corrected - sum) - corrected)
    };
    terms.iter().fold((0.0, 0.0), step).0
}

/// Where a streaming attention applies its scale.
#[derive(Debug, Clone, Copy)]
enum Scaling {
    Query,
    Both,
    /// Inside a base-2 exponential, with the peak's product rounded by itself.
    Exponent,
}

/// One query of attention, taking `block` keys at a time and dividing last.
fn flash(q: &[f32], k: &[f32], v: &[f32], block: usize, scaling: Scaling) -> f32 {
    let scale = (q.len() as f32).sqrt().recip();
    let (on_q, on_k) = match scaling {
        Scaling::Query => (scale, 1.0),
        Scaling::Both => (scale.sqrt(), scale.sqrt()),
        Scaling::Exponent => (1.0, 1.0),
    };
    let base_two = scale * std::f32::consts::LOG2_E;
    let dot =
        |key: &[f32]| q.iter().zip(key).fold(0.0, |sum, (q, k)| (q * on_q).mul_add(k * on_k, sum));
    let scores: Vec<f32> = k.chunks(q.len()).map(dot).collect();
    let (mut peak, mut sum, mut out) = (f32::NEG_INFINITY, 0.0, 0.0);
    for (scores, v) in scores.chunks(block).zip(v.chunks(block)) {
        let next = scores.iter().copied().fold(peak, f32::max);
        let (rescale, weight): (f32, &dyn Fn(f32) -> f32) = match scaling {
            Scaling::Exponent => (((peak - next) * base_two).exp2(), &|score| {
                score.mul_add(base_two, -next * base_two).exp2()
            }),
            _ => ((peak - next).exp(), &|score| (score - next).exp()),
        };
        sum = sum * rescale + scores.iter().map(|&score| weight(score)).sum::<f32>();
        out =
            out * rescale + scores.iter().zip(v).map(|(&score, v)| weight(score) * v).sum::<f32>();
        peak = next;
    }
    out / sum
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
    fn kahan_neumaier_and_a_wide_accumulator_pass(x in prop::collection::vec(wide(), 1..300), one_sign: bool) {
        let x: Vec<f32> = x.iter().map(|&x| if one_sign { x.abs() } else { x }).collect();
        let call = on(Op::CompensatedSum, &x);
        let in_f64 = x.iter().map(|&x| f64::from(x)).sum::<f64>() as f32;
        for sum in [kahan(&x), reference(&call)[0], in_f64] {
            prop_assert_eq!(outside(&call, [sum]), 0.0);
        }
    }

    #[test]
    fn every_streaming_attention_passes(
        q in prop::array::uniform3(-1.0_f32..1.0),
        mut keys in prop::collection::vec((prop::array::uniform3(-1.0_f32..1.0), wide()), 1..200),
        size in prop::sample::select(vec![1e-3_f32, 1.0, 30.0, 1e4]),
        offset in prop::sample::select(vec![0.0_f32, 100.0]),
        block in prop::sample::select(vec![1, 2, 7, 64, 200]),
        rising: bool,
    ) {
        // Rising scores make every block rescale all that came before it.
        if rising {
            let score = |key: [f32; 3]| q.iter().zip(key).map(|(q, k)| q * k).sum::<f32>();
            keys.sort_by(|a, b| score(a.0).total_cmp(&score(b.0)));
        }
        let k: Vec<f32> = keys.iter().flat_map(|(key, _)| key.map(|k| k * size + offset)).collect();
        let v: Vec<f32> = keys.iter().map(|&(_, v)| v).collect();
        let call = call(Op::Attention, [
            ("q", tensor(&[1, 3], q)),
            ("k", tensor(&[v.len(), 3], k.clone())),
            ("v", tensor(&[v.len(), 1], v.clone())),
        ]);
        prop_assert_eq!(outside(&call, reference(&call)), 0.0);
        for scaling in [Scaling::Query, Scaling::Both, Scaling::Exponent] {
            prop_assert_eq!(outside(&call, [flash(&q, &k, &v, block, scaling)]), 0.0, "{:?}", scaling);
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

        let log_softmax = x.iter().map(|x| x - (peak + sum.ln()));
        prop_assert_eq!(outside(&on(Op::LogSoftmax, &x), log_softmax), 0.0);

        // One channel folded into x·a + b, under a bias that dwarfs the rest.
        let (weight, bias) = (1e-5, 1.1);
        let [weights, biases] = [weight, bias].map(|value| tensor(&[1], [value]));
        let group = tensor(&[1, 1, x.len()], x.iter().copied());
        let group = call(Op::GroupNorm, [("x", group), ("weight", weights), ("bias", biases)]);
        let folded = x.iter().map(|x| x * (scale * weight) + (bias - mean * (scale * weight)));
        prop_assert_eq!(outside(&group, folded), 0.0);

        let scaled_first = x.iter().map(|x| x * n.recip()).sum();
        prop_assert_ne!(judge(&on(Op::ReduceMean, &x), [scaled_first], BOUND).status, Status::Fail);
    }
}

#[test]
fn the_textbook_gelu_passes_where_it_cancels_and_a_large_residue_does_not() {
    let x: Vec<f32> = (0..2_000).map(|step| step as f32 / -100.0).collect();
    let textbook =
        x.iter().map(|x| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh()));
    assert_eq!(judge(&on(Op::GeluTanh, &x), textbook, BOUND).status, Status::PassErrorBound);
    // A rational tanh that stops one step short of −1 leaves the first.
    let statuses = [-3e-6, -3e-4].map(|y| judge(&on(Op::GeluTanh, &[-100.0]), [y], BOUND).status);
    assert_eq!(statuses, [Status::PassErrorBound, Status::Fail]);
}

#[test]
fn a_long_sum_of_equal_terms_passes() {
    let call = on(Op::ReduceSum, &vec![0.1; 1 << 20]);
    assert!(call.truth(Library::Standard)[0].admits(reference(&call)[0]));
}

#[test]
fn the_sparse_suite_rejects_tf32_and_a_dropped_last_term() {
    let exact = case(Op::Matmul, Suite::Sparse);
    let rejected = |change: &dyn Fn(usize, f32) -> f32| {
        let changed = ["a", "b"].map(|name| {
            let values = exact.floats(name).iter().enumerate().map(|(at, &x)| change(at, x));
            (name, tensor(exact.input(name).unwrap().shape(), values))
        });
        outside(&exact, reference(&call(Op::Matmul, changed)))
    };
    assert!(rejected(&|_, x| tf32(x)) > 0.98);
    let [k] = exact.numbers(["k"]);
    assert!(rejected(&|at, x| if at % k == k - 1 { 0.0 } else { x }) > 0.98);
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
    let wgsl = Tolerance::Bound(Library::Wgsl);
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

#[test]
fn each_compensated_case_passes_kahan_and_fails_a_plain_sum() {
    for call in quick(Op::CompensatedSum) {
        let rows = || call.floats("x").chunks(call.numbers(["cols"])[0]);
        assert_eq!(outside(&call, rows().map(kahan)), 0.0);
        assert!(outside(&call, rows().map(|row| row.iter().sum())) > 0.25, "{}", call.shape_text());
    }
}

#[test]
fn tf32_inputs_fail_the_sparse_cases_of_norms_convolutions_and_attention() {
    for op in [Op::GroupNorm, Op::Conv3d, Op::ConvTranspose2d, Op::Attention] {
        let call = case(op, Suite::Sparse);
        let narrow = |name: &str, values: &mut [f32]| {
            values.iter_mut().filter(|_| name != "mask").for_each(|x| *x = tf32(*x));
        };
        let share = outside(&call, altered(&call, narrow, &[]));
        // Only the sixteen nonzero places of a group can show it.
        assert!(share > if op == Op::GroupNorm { 0.001 } else { 0.8 }, "{op}: {share}");
    }
}

#[test]
fn a_wrong_attribute_fails() {
    for (op, name, value) in [
        (Op::LeakyRelu, "slope", Value::from(0.010_001)),
        (Op::Clamp, "max", 1.000_001.into()),
        (Op::GroupNorm, "groups", 2.into()),
        (Op::GroupNorm, "eps", 1e-3.into()),
        (Op::Attention, "causal", true.into()),
        (Op::Attention, "scale", 0.125_1.into()),
    ] {
        let call = case(op, Suite::Normal);
        assert!(outside(&call, altered(&call, |_, _| (), &[(name, value)])) > 0.1, "{op} {name}");
    }
}

#[test]
fn a_flipped_kernel_and_a_dropped_key_fail() {
    for op in [Op::Conv3d, Op::ConvTranspose2d] {
        let call = case(op, Suite::Normal);
        let size = call.input("weight").unwrap().shape()[2..].iter().product();
        let flip = |name: &str, values: &mut [f32]| {
            values.chunks_mut(size).filter(|_| name == "weight").for_each(<[f32]>::reverse);
        };
        assert!(outside(&call, altered(&call, flip, &[])) > 0.98, "{op}");
    }
    let call = case(Op::Attention, Suite::Sparse);
    let [seq_k] = call.numbers(["seq_k"]);
    let drop_last = |name: &str, values: &mut [f32]| {
        let rows = values.chunks_mut(seq_k).filter(|_| name == "mask");
        rows.for_each(|row| row[seq_k - 1] = f32::NEG_INFINITY);
    };
    assert!(outside(&call, altered(&call, drop_last, &[])) > 0.98);
}

#[test]
fn formulas_that_cancel_or_overflow_fail() {
    let fails = |op: Op, formula: &dyn Fn(&Call) -> Vec<f32>| {
        quick(op).any(|call| outside(&call, formula(&call)) > 0.0)
    };
    let softplus = |formula: fn(f32) -> f32| {
        fails(Op::Softplus, &|call| call.floats("x").iter().map(|&x| formula(x)).collect())
    };
    assert!(!softplus(|x| if x > 20.0 { x } else { x.exp().ln_1p() }));
    assert!(softplus(|x| if x > 10.0 { x } else { x.exp().ln_1p() }));
    // Without log1p the error is absolute, which matters only where many results are small.
    let plain = |x: f32| if x > 20.0 { x } else { (1.0 + x.exp()).ln() };
    let low = Vec::from_iter((0..2000).map(|step| -8.0 - step as f32 / 200.0));
    assert!(
        !softplus(plain) && outside(&on(Op::Softplus, &low), low.iter().copied().map(plain)) > 0.9
    );
    assert!(softplus(|x| x.exp().ln_1p()));

    // The logarithm of a softmax that has underflowed.
    let x = [0.0, -100.0, -200.0];
    let logs = reference(&on(Op::Softmax, &x)).into_iter().map(f32::ln);
    assert!(outside(&on(Op::LogSoftmax, &x), logs) > 0.6);

    assert!(fails(Op::GroupNorm, &|call| {
        if call.input("weight").is_some() {
            return reference(call);
        }
        let [size] = call.numbers(["group_size"]);
        let one_pass = |x: &[f32]| {
            let mean = x.iter().sum::<f32>() / size as f32;
            let variance = x.iter().map(|x| x * x).sum::<f32>() / size as f32 - mean * mean;
            Vec::from_iter(x.iter().map(|x| (x - mean) / (variance + 1e-5).sqrt()))
        };
        call.floats("x").chunks(size).flat_map(one_pass).collect()
    }));
}

#[test]
fn a_reciprocal_passes_for_a_quotient_or_a_root_unless_one_rounding_is_asked_for() {
    let (div, sqrt) = (case(Op::Div, Suite::Normal), case(Op::Sqrt, Suite::Normal));
    let quotients = div.floats("a").iter().zip(div.floats("b")).map(|(a, b)| a * b.recip());
    let roots = sqrt.floats("x").iter().map(|x| x.sqrt().recip().recip());
    for (call, output) in [(&div, Vec::from_iter(quotients)), (&sqrt, Vec::from_iter(roots))] {
        let tolerances = [BOUND, Tolerance::Bound(Library::Precise)];
        let statuses = tolerances.map(|tolerance| judge(call, output.clone(), tolerance).status);
        assert_eq!(statuses, [Status::PassErrorBound, Status::Fail]);
    }
}
