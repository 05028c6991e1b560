//! Products from an emulator of NVIDIA's tensor cores, in integers, that shares no code with replay.

use congruence_numerics::{Call, Checked, Expected, Format, Gpu, Op, Tensor};
use congruence_schema::Confidence::{Likely, Proven};
use congruence_schema::{Attributes, Dtype, Flag};
use itertools::iproduct;

use crate::{BOUND, check, first, normal, stored, tensor};

/// The terms in a step, and the bits that it keeps below its largest exponent.
type Unit = (usize, i32);

const VOLTA: Unit = (4, 23);
const AMPERE: Unit = (8, 24);
const HOPPER: Unit = (16, 25);
const ADA_FP8: Unit = (16, 13);
const HOPPER_FP8: Unit = (32, 13);

/// `least` is the exponent of the factors' least normal value.
fn on_unit(start: f32, pairs: &[(f32, f32)], (terms, bits): Unit, least: i32) -> f32 {
    let parts = |x: f32| {
        let (field, fraction) =
            ((x.to_bits() >> 23 & 0xff) as i32, i128::from(x.to_bits() & 0x7f_ffff));
        let whole = if field == 0 { fraction } else { fraction | 1 << 23 };
        (if x < 0.0 { -whole } else { whole }, field.max(1) - 127)
    };
    let step = |sum: f32, pairs: &[(f32, f32)]| {
        // Each addend is a whole number, the exponent of its last place, and the one that it is aligned by.
        let product = |&(a, b): &(f32, f32)| {
            let [(a, of_a), (b, of_b)] = [a, b].map(parts);
            (a * b, of_a + of_b - 46, of_a.max(least) + of_b.max(least))
        };
        let (own, exponent) = parts(sum);
        let addends = pairs
            .iter()
            .map(product)
            .chain([(own, exponent - 23, exponent)])
            .filter(|it| it.0 != 0);
        let Some(place) = addends.clone().map(|it| it.2 - bits).max() else { return 0.0 };
        let aligned = |(whole, last, _): (i128, i32, i32)| match last - place {
            up @ 0.. => whole << up,
            down => whole / (1 << (-down).min(100)),
        };
        let total: i128 = addends.map(aligned).sum();
        let spare = (128 - total.abs().leading_zeros() as i32 - 1 - bits.min(23)).max(0);
        (total / (1 << spare)) as f32 * 2_f32.powi(place + spare)
    };
    pairs.chunks(terms).fold(start, step)
}

fn product([m, k, n]: [usize; 3], dtype: Dtype, change: fn(f32) -> f32) -> Call {
    let input = |shape: [usize; 2], seed| {
        tensor(&shape, normal(&shape, seed).values().map(|x| change(x as f32))).cast(dtype)
    };
    let transposed = Attributes::from([("transpose_b".to_owned(), true.into())]);
    stored(Op::Matmul, [("a", input([m, k], 1)), ("b", input([n, k], 2))], &transposed)
}

/// A kernel that gets the pairs of factors of each output, and its place.
fn computed(call: &Call, dtype: Dtype, kernel: impl Fn(&[(f32, f32)], usize) -> f32) -> Tensor {
    let ([m, k, n], [a, b]) = (call.numbers(["m", "k", "n"]), ["a", "b"].map(|it| call.floats(it)));
    let pairs = |at: usize| {
        Vec::from_iter(
            a[at / n * k..][..k].iter().copied().zip(b[at % n * k..][..k].iter().copied()),
        )
    };
    tensor(&[m, n], (0..m * n).map(|at| kernel(&pairs(at), at))).cast(dtype)
}

fn checked(call: &Call, dtype: Dtype, kernel: impl Fn(&[(f32, f32)], usize) -> f32) -> Checked {
    check(call, &call.reference().cast(dtype), &computed(call, dtype, kernel))
}

/// The GPUs that a proven `tensor_core` names.
fn named(checked: &Checked) -> String {
    let causes = &checked.verdict().causes;
    let cause = causes.iter().find(|it| it.cause == "tensor_core" && it.confidence == Proven);
    let evidence = &cause.unwrap_or_else(|| panic!("{checked}")).evidence;
    Vec::from_iter(Gpu::ALL.into_iter().map(Gpu::name).filter(|it| evidence.contains(it))).join(" ")
}

fn in_runs(pairs: &[(f32, f32)], run: usize, unit: Unit, least: i32) -> f32 {
    pairs.chunks(run).map(|run| on_unit(0.0, run, unit, least)).sum()
}

#[test]
fn each_generation_is_proven_and_so_is_a_dropped_tail_on_top_of_it() {
    use Dtype::{Bfloat16, Float16, Float32};
    for (unit, (dtype, out, side), gpus) in [
        (VOLTA, (Float16, Float32, 8), "V100"),
        (AMPERE, (Bfloat16, Float32, 8), "A100 Ada"),
        (HOPPER, (Float16, Float32, 8), "H100 B200"),
        (AMPERE, (Float16, Float16, 32), "A100 Ada"),
        (HOPPER, (Bfloat16, Bfloat16, 96), "H100 B200"),
    ] {
        let (call, least) =
            (product([side, 4096, side], dtype, |x| x), if dtype == Float16 { -14 } else { -126 });
        let whole = checked(&call, out, |pairs, _| on_unit(0.0, pairs, unit, least));
        assert!(whole.agrees(), "{whole}");
        assert_eq!((first(&whole), named(&whole).as_str()), (("tensor_core", Proven), gpus));

        let short = checked(&call, out, |pairs, _| on_unit(0.0, &pairs[..4093], unit, least));
        assert!(!short.agrees(), "{short}");
        assert_eq!((first(&short), named(&short).as_str()), (("tail", Proven), gpus), "{short}");
    }
}

#[test]
fn a_fault_that_is_smaller_than_the_units_own_error_is_proven() {
    let call = product([8, 4096, 8], Dtype::Float16, |x| x);
    let faint = |(at, x): (usize, &f32)| if at % 4096 == 4095 { x * 4e-5 } else { *x };
    let a = tensor(&[8, 4096], call.floats("a").iter().enumerate().map(faint)).cast(Dtype::Float16);
    let call = stored(
        Op::Matmul,
        [("a", a), ("b", call.input("b").unwrap().cast(Dtype::Float16))],
        call.attributes(),
    );
    let short =
        checked(&call, Dtype::Float32, |pairs, _| on_unit(0.0, &pairs[..4095], AMPERE, -14));
    assert!(!short.agrees() && short.verdict().outside_bound_count == Some(0), "{short}");
    assert!(
        short.verdict().causes.iter().any(|it| it.cause == "tail" && it.confidence == Proven),
        "{short}"
    );
}

#[test]
fn tiles_splits_and_epilogues_are_replayed_on_top() {
    let plain = product([8, 1000, 8], Dtype::Float16, |x| x);
    let [a, b] = ["a", "b"].map(|it| (it, plain.input(it).unwrap().cast(Dtype::Float16)));
    let call = stored(Op::Matmul, [a, b, ("bias", normal(&[8], 3))], plain.attributes());
    let (bias, unit) = (
        |at: usize| call.floats("bias")[at % 8],
        |start, pairs: &[_]| on_unit(start, pairs, HOPPER, -14),
    );
    type Kernel<'a> = &'a dyn Fn(&[(f32, f32)], usize) -> f32;
    let kernels: [(Kernel, &str); 4] = [
        (&|pairs, at| unit(bias(at), pairs), "starts from the bias"),
        (&|pairs, at| in_runs(pairs, 64, HOPPER, -14) + bias(at), "64 terms"),
        (&|pairs, at| in_runs(pairs, 384, HOPPER, -14) + bias(at), "parts of 384 terms"),
        (&|pairs, at| unit(unit(0.0, &pairs[..40]), &pairs[40..]) + bias(at), "remainder"),
    ];
    for (kernel, said) in kernels {
        let checked = checked(&call, Dtype::Float32, kernel);
        assert!(
            checked.agrees() && checked.verdict().causes[0].evidence.contains(said),
            "{checked}"
        );
        assert_eq!(named(&checked), "H100 B200");
    }
    let narrow = |pairs: &[_], at| {
        pairs.chunks(256).map(|it| Format::F16.round(unit(0.0, it).into()) as f32).sum::<f32>()
            + bias(at)
    };
    let checked = checked(&call, Dtype::Float32, narrow);
    assert_eq!(
        (checked.agrees(), first(&checked)),
        (false, ("reduced_precision", Proven)),
        "{checked}"
    );
}

#[test]
fn tf32_on_f32_inputs_is_a_proven_fault() {
    let call = product([8, 1024, 8], Dtype::Float32, |x| x);
    for (half, unit, gpus) in [(0x1000, (4, 24), "A100 Ada"), (0, (8, 25), "H100 B200")] {
        let cut = |x: f32| f32::from_bits((x.to_bits() + half) & !0x1fff);
        let checked = checked(&call, Dtype::Float32, |pairs, _| {
            on_unit(0.0, &Vec::from_iter(pairs.iter().map(|&(a, b)| (cut(a), cut(b)))), unit, -126)
        });
        assert_eq!(
            (checked.agrees(), first(&checked)),
            (false, ("reduced_precision", Proven)),
            "{checked}"
        );
        assert_eq!(named(&checked), gpus);
    }
}

#[test]
fn an_fp8_sum_passes_if_it_is_promoted_and_is_a_fault_if_it_is_long_and_is_not() {
    for (unit, gpu) in [(ADA_FP8, "Ada"), (HOPPER_FP8, "H100")] {
        let call = product([8, 2048, 8], Dtype::Float8E4m3, |x| x);
        for run in [32, 128] {
            let promoted = checked(&call, Dtype::Float32, |pairs, _| in_runs(pairs, run, unit, -6));
            assert!(promoted.agrees(), "{promoted}");
            assert_eq!(named(&promoted), gpu);
        }
        let whole = checked(&call, Dtype::Float32, |pairs, _| on_unit(0.0, pairs, unit, -6));
        assert_eq!(
            (whole.agrees(), first(&whole)),
            (false, ("reduced_precision", Proven)),
            "{whole}"
        );
        assert_eq!(named(&whole), gpu);
    }
    // In between, the errors decide.
    for (k, change, agrees) in [(160, (|x| x) as fn(f32) -> f32, true), (1024, f32::abs, false)] {
        let call = product([8, k, 8], Dtype::Float8E4m3, change);
        let checked =
            checked(&call, Dtype::Float32, |pairs, _| on_unit(0.0, pairs, HOPPER_FP8, -6));
        let cause = if agrees { "tensor_core" } else { "reduced_precision" };
        assert_eq!((checked.agrees(), first(&checked)), (agrees, (cause, Proven)), "{checked}");
    }
}

#[test]
fn scales_for_blocks_are_applied_as_each_is_promoted() {
    let plain = product([8, 512, 8], Dtype::Float8E4m3, |x| x);
    let [a, b] = ["a", "b"].map(|it| (it, plain.input(it).unwrap().cast(Dtype::Float8E4m3)));
    let scales = |shape: [usize; 2], seed| {
        tensor(&shape, normal(&shape, seed).values().map(|x| 2.0 + x.sin() as f32))
    };
    let inputs = [a, b, ("scale_a", scales([8, 4], 3)), ("scale_b", scales([1, 4], 4))];
    let transposed = Attributes::from([("transpose_b".to_owned(), true.into())]);
    let call = stored("scaled_matmul".parse().unwrap(), inputs, &transposed);
    let checked = checked(&call, Dtype::Float32, |pairs, at| {
        pairs.chunks(128).enumerate().fold(0.0, |sum, (block, pairs)| {
            let scale = call.floats("scale_a")[at / 8 * 4 + block] * call.floats("scale_b")[block];
            on_unit(0.0, pairs, HOPPER_FP8, -6).mul_add(scale, sum)
        })
    });
    assert_eq!((checked.agrees(), named(&checked).as_str()), (true, "H100"), "{checked}");
}

/// Each output has a split of its own, as under stream-k, so no replay excuses its errors.
#[test]
fn the_verdict_allows_for_truncation_by_itself_and_still_sees_a_small_factor() {
    let data: [fn(f32) -> f32; 4] = [|x| x, f32::abs, |x| x * x * x / 8.0, |x| x * 3e-6];
    let units = [
        (VOLTA, Dtype::Float16, -14),
        (HOPPER, Dtype::Float16, -14),
        (ADA_FP8, Dtype::Float8E4m3, -6),
        (HOPPER_FP8, Dtype::Float8E4m3, -6),
    ];
    for ((unit, dtype, least), (kind, change), k) in
        iproduct!(units, data.into_iter().enumerate(), [40, 2048])
    {
        let is_fp8 = dtype.size() == 1;
        if is_fp8 && kind == 3 {
            continue;
        }
        let call = product([24, k, 24], dtype, change);
        let kernel = |pairs: &[(f32, f32)], at: usize| {
            let (head, rest) = pairs.split_at(at % 5 * 8);
            on_unit(0.0, head, unit, least)
                + in_runs(rest, if is_fp8 { 128 } else { k }, unit, least)
        };
        let judged = |factor: f32| {
            let output = computed(&call, Dtype::Float32, |pairs, at| kernel(pairs, at) * factor);
            Expected::of_reference(&call).diagnose(&output, BOUND)
        };
        let (right, case) = (judged(1.0), format!("{unit:?}, data {kind}, k {k}"));
        assert!(
            right.flags.is_disjoint(&[Flag::ExcessError, Flag::ProvenFault].into()),
            "{case}: {right:?}"
        );
        assert_eq!(right.outside_bound_count, Some(0), "{case}");
        assert!(!judged(if is_fp8 { 1.01 } else { 1.001 }).agrees(), "{case}");
    }
}

#[test]
fn under_a_narrow_store_only_sums_that_truncate_are_likely_a_tensor_cores() {
    let rounding = |pairs: &[(f32, f32)]| pairs.iter().fold(0.0, |sum, (a, b)| a.mul_add(*b, sum));
    let truncating = |pairs: &[(f32, f32)]| on_unit(0.0, pairs, HOPPER, -14);
    let is_named = |dtype, side, sum: fn(&[(f32, f32)]) -> f32| {
        let call = product([side, 2048, side], dtype, |x| x);
        let checked = checked(&call, dtype, |pairs, at| {
            let (head, rest) = pairs.split_at((1 + at % 29) * 64);
            sum(head) + sum(rest)
        });
        assert!(checked.agrees(), "{checked}");
        checked.verdict().causes.iter().any(|it| it.cause == "tensor_core")
    };
    assert!(is_named(Dtype::Float16, 128, truncating));
    for (dtype, side) in iproduct!([Dtype::Float16, Dtype::Bfloat16], [128, 256, 384]) {
        assert!(!is_named(dtype, side, rounding), "{dtype} {side}");
    }
}

#[test]
fn the_bound_holds_where_every_term_is_cut_away() {
    // Each small product is just under the last place that V100 keeps beside the first.
    let row = |first: f32, rest: f32| {
        tensor(&[1, 256], [first].into_iter().chain([rest; 255])).cast(Dtype::Float16)
    };
    let transposed = Attributes::from([("transpose_b".to_owned(), true.into())]);
    let call =
        stored(Op::Matmul, [("a", row(1.0, 0.000_488)), ("b", row(1.0, 0.000_244))], &transposed);
    let output = computed(&call, Dtype::Float32, |pairs, _| on_unit(0.0, pairs, VOLTA, -14));
    assert_eq!(output.value(0), 1.0);
    assert_eq!(Expected::of_reference(&call).judge(&output, BOUND).outside_bound_count, Some(0));
}

#[test]
fn a_gpu_as_the_oracle_gives_the_emulators_bits() {
    for (gpu, dtype, unit, least, run) in [
        (Gpu::V100, Dtype::Float16, VOLTA, -14, 300),
        (Gpu::Ada, Dtype::Bfloat16, AMPERE, -126, 300),
        (Gpu::B200, Dtype::Float16, HOPPER, -14, 300),
        (Gpu::H100, Dtype::Float8E5m2, HOPPER_FP8, -14, 128),
        (Gpu::B200, Dtype::Float8E4m3, (32, 25), -6, 300),
    ] {
        let call = product([9, 300, 7], dtype, |x| x.powi(7) / 256.0);
        let expected = computed(&call, Dtype::Float32, |pairs, _| in_runs(pairs, run, unit, least));
        assert!(call.on_tensor_cores(gpu).unwrap() == expected, "{gpu:?} in {dtype}");
    }
    let refusal = product([1, 4, 1], Dtype::Bfloat16, |x| x).tensor_core_refusal(Gpu::V100);
    assert_eq!(refusal.unwrap(), "V100 has no tensor core for bf16");
}

/// Each value was worked out on paper from the rules of arXiv 2511.10909.
#[test]
fn amds_units_flush_or_round_downward() {
    let on = |gpu, a: &[f32]| {
        let inputs = [
            ("a", tensor(&[1, a.len()], a.iter().copied())),
            ("b", tensor(&[a.len(), 1], a.iter().map(|x| x.abs()))),
        ];
        let call = stored(
            Op::Matmul,
            inputs.map(|(name, x)| (name, x.cast(Dtype::Float16))),
            &Attributes::new(),
        );
        call.on_tensor_cores(gpu).unwrap().value(0)
    };
    let two_to = |power| 2_f32.powi(power);
    assert_eq!([Gpu::Mi250, Gpu::Mi300].map(|gpu| on(gpu, &[two_to(-15)])), [0.0, 2_f64.powi(-30)]);
    // 1 + 2^-24 is a tie, and rounds back to 1. The other pair is exact, and then shows.
    assert_eq!(
        on(Gpu::Mi250, &[1.0, two_to(-12), two_to(-12), two_to(-12)]),
        1.0 + 2_f64.powi(-23)
    );
    // Beside the next step's 1, an accumulator of −2^-28 falls to −2^-24, where NVIDIA's is cut to zero.
    let steps = [&[-two_to(-14)][..], &[0.0; 7], &[1.0]].concat();
    assert_eq!([Gpu::Mi300, Gpu::A100].map(|gpu| on(gpu, &steps)), [1.0 - 2_f64.powi(-24), 1.0]);
}

#[test]
fn a_product_too_large_to_replay_whole_is_likely_and_says_how_large_its_sample_was() {
    // Repeated rows and columns make its output cheap to emulate.
    let (small, side) = (product([32, 4096, 32], Dtype::Float16, |x| x), 544);
    let tile = computed(&small, Dtype::Float32, |pairs, _| on_unit(0.0, pairs, HOPPER, -14));
    let repeated = |name| {
        (
            name,
            tensor(&[side, 4096], small.floats(name).iter().copied().cycle().take(side * 4096))
                .cast(Dtype::Float16),
        )
    };
    let call = stored(Op::Matmul, ["a", "b"].map(repeated), small.attributes());
    let tiled = |tile: &Tensor| {
        tensor(
            &[side, side],
            (0..side * side).map(|at| tile.value(at / side % 32 * 32 + at % 32) as f32),
        )
    };
    let checked = check(&call, &tiled(&small.reference()), &tiled(&tile));
    assert_eq!((checked.agrees(), first(&checked)), (true, ("tensor_core", Likely)), "{checked}");
    assert!(checked.verdict().causes[0].evidence.contains("of its 295,936 elements"), "{checked}");
}
