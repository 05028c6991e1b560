//! What a check may claim: bounds in other dtypes, and the limits of a proof.

use congruence_numerics::{Call, Check, Dtype, Format, Op, Tensor, Tolerance};
use congruence_schema::{Attributes, Confidence, Flag, Status, Suite};

use crate::{check, first, normal, on, stored, tensor};

/// One output with a single element moved by one step.
fn nudged(output: &Tensor, place: usize, by: i64) -> Tensor {
    let bits = (0..output.len())
        .map(|at| output.bits(at).wrapping_add_signed(if at == place { by } else { 0 }));
    Tensor::from_bits(output.dtype(), output.shape(), bits).unwrap()
}

#[test]
fn the_reference_of_every_op_is_inside_the_bound_in_every_float_dtype_and_is_replayed() {
    let mut unproven = Vec::new();
    for &op in Op::all() {
        let cases = crate::plain(op).into_iter().filter(|case| case.suite() == Suite::Ragged);
        let calls = cases.map(|case| case.call()).filter(|it| it.output_dtype() == Dtype::Float32);
        let size = |call: &Call| call.poisoned_output().len();
        let Some(call) = calls.min_by_key(|it| (size(it) < 64, size(it))) else { continue };
        let reference = call.reference();
        for dtype in [Dtype::Float16, Dtype::Bfloat16, Dtype::Float8E4m3, Dtype::Float8E5m2] {
            let checked = check(&call, &reference, &reference.cast(dtype));
            assert_eq!(checked.verdict().outside_bound_count, Some(0), "{checked}");
        }
        // Proving this takes a replay that gives every bit of the reference before the last step.
        let narrowed = reference.cast(Dtype::Bfloat16).cast(Dtype::Float32);
        let checked = check(&call, &reference, &narrowed);
        let is_replayed = || checked.verdict().causes[0].evidence.contains("Replaying");
        let proof = ("reduced_precision", Confidence::Proven);
        if narrowed != reference && (checked.agrees() || first(&checked) != proof || !is_replayed())
        {
            unproven.push(format!("{op}: {checked}"));
        }
    }
    assert!(unproven.is_empty(), "{}", unproven.join("\n"));
}

#[test]
fn a_narrow_store_is_allowed_its_rounding_and_no_more_even_at_a_power_of_two() {
    for dtype in [Dtype::Float16, Dtype::Bfloat16, Dtype::Float8E4m3] {
        let inputs = [("a", [0.5, 1.5]), ("b", [2.0, 2.0])]
            .map(|(name, x)| (name, tensor(&[2], x).cast(dtype)));
        let (call, right) =
            (stored(Op::Mul, inputs, &Attributes::new()), tensor(&[2], [1.0, 3.0]).cast(dtype));
        for (place, by) in [(0, -1), (0, 1), (1, -1), (1, 1)] {
            assert!(
                !check(&call, &right, &nudged(&right, place, by)).agrees(),
                "{dtype} {place} {by}"
            );
        }
    }
}

#[test]
fn past_its_range_e4m3_may_saturate_or_be_nan_but_not_change_sign() {
    let call = on(Op::Abs, &[1000.0]);
    let agrees = |bits| {
        check(
            &call,
            &call.reference(),
            &Tensor::from_bits(Dtype::Float8E4m3, &[1], [bits]).unwrap(),
        )
        .agrees()
    };
    assert_eq!([0x7e, 0x7f, 0xfe, 0x7d].map(agrees), [true, true, false, false]);
}

#[test]
fn an_f64_sum_has_a_bound_of_its_own_and_an_f64_function_has_none() {
    let x: Vec<f64> = normal(&[64, 100], 0).values().map(|x| x / 3.0).collect();
    let input = [("x", Tensor::from_f64(&[64, 100], x.clone()).unwrap())];
    let call = stored(Op::ReduceSum, input.clone(), &Attributes::new());
    let sums =
        |sum: fn(&[f64]) -> f64| Tensor::from_f64(&[64], x.chunks(100).map(sum).collect()).unwrap();
    let forward = sums(|row| row.iter().sum());
    let backward = check(&call, &forward, &sums(|row| row.iter().rev().sum()));
    assert_eq!(
        (backward.verdict().status, first(&backward)),
        (Status::PassErrorBound, ("reduction_order", Confidence::Proven))
    );
    let single =
        check(&call, &forward, &sums(|row| row.iter().map(|&x| x as f32).sum::<f32>().into()));
    assert_eq!(
        (single.verdict().status, first(&single)),
        (Status::Fail, ("reduced_precision", Confidence::Proven))
    );

    let exps = Tensor::from_f64(&[64, 100], x.iter().map(|x| x.exp()).collect()).unwrap();
    let checked = check(&stored(Op::Exp, input, &Attributes::new()), &exps, &nudged(&exps, 0, 1));
    assert_eq!(
        (checked.verdict().status, checked.verdict().outside_bound_count),
        (Status::PassAbsTolerance, None)
    );
}

#[test]
fn a_factor_may_be_taken_as_an_f32_or_as_an_f64() {
    let x = normal(&[2000], 0);
    let call = stored(Op::Scale, [("x", x.clone())], &[("factor".to_owned(), 0.3.into())].into());
    let wide = tensor(&[2000], x.values().map(|x| (x * 0.3) as f32));
    assert_ne!(wide, call.reference());
    assert!(check(&call, &call.reference(), &wide).agrees());
    assert!(!check(&call, &call.reference(), &nudged(&wide, 5, 2)).agrees());
}

#[test]
fn a_proof_outranks_the_bound_but_not_a_stated_tolerance() {
    let x = normal(&[16, 16_000], 0);
    let call = stored(Op::ReduceSum, [("x", x.clone())], &Attributes::new());
    let halved = |row: &[f32]| row.iter().map(|&x| Format::F16.round(x.into()) as f32).sum();
    let (reference, candidate) =
        (call.reference(), tensor(&[16], x.as_f32().unwrap().chunks(16_000).map(halved)));
    let checked = check(&call, &reference, &candidate);
    let verdict = checked.verdict();
    assert_eq!((verdict.outside_bound_count, verdict.status), (Some(0), Status::Fail), "{checked}");
    assert!(
        verdict.flags.contains(&Flag::ProvenFault)
            && !verdict.tightest.contains(&"bound".to_owned())
    );
    let stated = Tolerance::Close { abs: 1.0, rel: 0.0 };
    assert!(Check::new(&reference, &candidate).of(&call).within(stated).run().unwrap().agrees());
}

#[test]
fn one_element_cannot_prove_an_order() {
    for seed in 0..8 {
        let call = stored(Op::ReduceSum, [("x", normal(&[4096], seed))], &Attributes::new());
        let checked = check(&call, &call.reference(), &nudged(&call.reference(), 0, 3));
        assert!(checked.agrees() && first(&checked).1 == Confidence::Likely, "{checked}");
    }
}

#[test]
fn a_recipe_that_misses_one_element_of_many_proves_nothing() {
    let [a, b] = [0, 1].map(|seed| normal(&[200_000], seed));
    let call = stored(Op::Div, [("a", a.clone()), ("b", b.clone())], &Attributes::new());
    let by_reciprocal =
        tensor(&[200_000], a.values().zip(b.values()).map(|(a, b)| a as f32 * (b as f32).recip()));
    let reference = call.reference();
    assert_eq!(first(&check(&call, &reference, &by_reciprocal)).1, Confidence::Proven);
    let place = (123_456..).find(|&at| reference.bits(at) == by_reciprocal.bits(at)).unwrap();
    assert_eq!(
        first(&check(&call, &reference, &nudged(&by_reciprocal, place, 1))).1,
        Confidence::Likely
    );
}

#[test]
fn values_that_fit_two_causes_prove_neither() {
    // Backward, this ramp is its own negative.
    let ramp = tensor(&[64], (0..64).map(|at| at as f32 - 31.5));
    let checked =
        Check::new(&ramp, &tensor(&[64], ramp.values().map(|x| -x as f32))).run().unwrap();
    assert_eq!(first(&checked).1, Confidence::Likely, "{checked}");
}

#[test]
fn a_tolerance_reads_back_as_it_is_written() {
    for text in
        "exact ulp:3 abs:1e-5 rel:2.5e-3 abs:1e-5,rel:1.3e-6 rms:1e-2 scaled bound bound:once bound:wgsl".split(' ')
    {
        assert_eq!(text.parse::<Tolerance>().unwrap().to_string(), text);
    }
    for text in
        ["", "ulp:-1", "ulp:1.5", "abs:nan", "abs:inf", "rel:", "abs:1,abs:2", "rms:-1", "close"]
    {
        assert!(text.parse::<Tolerance>().is_err(), "{text}");
    }
}

#[test]
fn a_second_run_is_judged_too() {
    let (right, other) = (normal(&[2000], 0), normal(&[2000], 1));
    let with = |rerun: &Tensor| Check::new(&right, &right).rerun(rerun).run().unwrap();
    assert_eq!((with(&other).agrees(), first(&with(&other)).0), (false, "nondeterminism"));
    assert_eq!(with(&nudged(&right, 7, 1)).verdict().status, Status::PassAbsTolerance);
    assert_eq!(with(&right).verdict().status, Status::BitIdentical);
}

#[test]
fn a_wrong_sum_fails_inside_the_bound_and_the_worst_correct_orders_do_not() {
    let x = normal(&[2, 100_000], 0);
    let call = stored(Op::ReduceSum, [("x", x.clone())], &Attributes::new());
    let reference = call.reference();
    let checked =
        check(&call, &reference, &tensor(&[2], reference.values().map(|x| x as f32 + 50.0)));
    assert_eq!(
        (checked.verdict().outside_bound_count, checked.word()),
        (Some(0), "FAIL"),
        "{checked}"
    );

    // Ascending order has the largest partial sums, and is still correct.
    let sorted = x.as_f32().unwrap().chunks(100_000).map(|row| {
        let mut row = row.to_vec();
        row.sort_by(f32::total_cmp);
        row.iter().sum()
    });
    assert!(check(&call, &reference, &tensor(&[2], sorted)).agrees());
    // On equal terms the roundings line up, in any order.
    let tenths = on(Op::ReduceSum, &[0.1; 100_000]);
    let thirds: f32 = [0.1_f32; 100_000].chunks(41_017).map(|part| part.iter().sum::<f32>()).sum();
    assert!(check(&tenths, &tenths.reference(), &tensor(&[], [thirds])).agrees());
}

#[test]
fn zeros_in_place_of_small_values_are_unwritten_and_do_not_agree() {
    for scale in [1e-4, 1e-8] {
        let small = tensor(&[2000], normal(&[2000], 0).values().map(|x| (x * scale) as f32));
        let checked = Check::new(&small, &tensor(&[2000], [0.0; 2000])).run().unwrap();
        assert_eq!((checked.agrees(), first(&checked).0), (false, "unwritten_output"), "{checked}");
    }
}

#[test]
fn a_few_values_among_a_million_rows_of_zeros_still_set_the_scale() {
    let output = |error: f32| {
        let mut values = vec![0.0; 1 << 21];
        for (nth, value) in [1e-4, 0.7, -1.3, 0.9].into_iter().enumerate() {
            values[500_003 * nth + 77] = value + error;
        }
        Tensor::from_f32(&[1 << 20, 2], values).unwrap()
    };
    let agrees = |error| Check::new(&output(0.0), &output(error)).run().unwrap().agrees();
    assert!(agrees(2e-7));
    assert!(!agrees(1e-2));
}
