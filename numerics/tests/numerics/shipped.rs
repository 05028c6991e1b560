//! Kernels as models run them, at the sizes of models: the correct ones pass, and their bugs fail.

use congruence_numerics::{Call, Check, Checked, Dtype, Expected, Format, Op, Rounding, Tensor};
use congruence_schema::{Attributes, Confidence, Flag, Status};

use crate::{BOUND, check, first, normal, on, stored, tensor};

fn bf16(x: f32) -> f32 {
    Format::Bf16.round(x.into()) as f32
}

fn narrow(shape: &[usize], seed: u64) -> Tensor {
    normal(shape, seed).cast(Dtype::Bfloat16)
}

fn in_bf16(call: &Call, output: impl IntoIterator<Item = f32>) -> Checked {
    let output = tensor(call.output_shape(), output).cast(Dtype::Bfloat16);
    check(call, &call.reference(), &output)
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[track_caller]
fn assert_fails_by(checked: &Checked, cause: &str) {
    assert_eq!((checked.word(), first(checked).0), ("FAIL", cause), "{checked}");
}

/// A product with k = 14,336, from each pair of a row and a column.
fn down_projection(kernel: impl Fn(&[f32], &[f32]) -> f32) -> Checked {
    let inputs = [("a", narrow(&[4, 14_336], 1)), ("b", narrow(&[64, 14_336], 2))];
    let call = stored(Op::Matmul, inputs, &[("transpose_b".to_owned(), true.into())].into());
    let line = |name, at: usize| &call.floats(name)[at * 14_336..][..14_336];
    in_bf16(&call, (0..256).map(|at| kernel(line("a", at / 64), line("b", at % 64))))
}

fn splits(a: &[f32], b: &[f32], stored: fn(f32) -> f32) -> f32 {
    a.chunks(1792).zip(b.chunks(1792)).map(|(a, b)| stored(dot(a, b))).sum()
}

#[test]
fn a_long_product_may_split_k_but_not_be_a_percent_too_large() {
    let right = down_projection(|a, b| splits(a, b, |part| part));
    assert!(right.agrees(), "{right}");
    let large = down_projection(|a, b| 1.01 * dot(a, b));
    assert_fails_by(&large, "scale_or_offset");
    assert_eq!(large.verdict().outside_bound_count, Some(0));
    assert!(large.verdict().flags.contains(&Flag::ExcessError), "{large}");
}

#[test]
fn narrow_partial_sums_fail_with_the_tolerance_that_accepts_them() {
    let checked = down_projection(|a, b| splits(a, b, bf16));
    assert_fails_by(&checked, "reduced_precision");
    let rms = checked.verdict().tightest.iter().find(|it| it.starts_with("rms:")).unwrap();
    assert!(checked.verdict().causes[0].remedy.contains(rms), "{checked}");
}

/// FlashAttention over 8,192 keys of which it takes so many, with its scale times a factor.
fn flash(keys: usize, factor: f32) -> Checked {
    let inputs = [("q", [1, 8, 32]), ("k", [1, 8192, 32]), ("v", [1, 8192, 32])];
    let inputs = inputs.map(|(name, shape)| (name, narrow(&shape, name.as_bytes()[0].into())));
    let call = stored(Op::Attention, inputs, &Attributes::new());
    let attend = |query: &[f32]| {
        let scores = call.floats("k").chunks(32).take(keys);
        let scores = Vec::from_iter(scores.map(|key| dot(query, key) * factor / 32_f32.sqrt()));
        let (mut peak, mut total, mut sums) = (f32::MIN, 0.0, [0.0; 32]);
        for (scores, values) in scores.chunks(96).zip(call.floats("v").chunks(96 * 32)) {
            let next = scores.iter().copied().fold(peak, f32::max);
            let rescale = (peak - next).exp();
            (peak, total, sums) = (next, total * rescale, sums.map(|sum| sum * rescale));
            for (score, value) in scores.iter().zip(values.chunks(32)) {
                let weight = (score - peak).exp();
                total += weight;
                sums.iter_mut().zip(value).for_each(|(sum, v)| *sum += bf16(weight) * v);
            }
        }
        sums.map(|sum| sum / total)
    };
    in_bf16(&call, call.floats("q").chunks(32).flat_map(attend))
}

#[test]
fn flash_attention_passes_and_says_what_its_rounding_costs() {
    let checked = flash(8192, 1.0);
    let verdict = checked.verdict();
    assert_eq!((checked.word(), first(&checked).0), ("PASS_ERROR_BOUND", "reduced_precision"));
    assert!((1.1..2.0).contains(&verdict.rounding_cost.unwrap().0), "{checked}");
    assert!(verdict.causes[0].evidence.contains("times the error of one rounding"), "{checked}");
    assert!(!verdict.flags.contains(&Flag::Vacuous), "{checked}");
}

#[test]
fn one_key_in_8192_or_a_percent_of_the_scale_fails_attention() {
    assert_fails_by(&flash(8191, 1.0), "tail");
    assert_fails_by(&flash(8192, 1.01), "wrong_variant");
}

#[test]
fn part_of_a_vocabulary_that_is_a_little_too_large_fails() {
    let call = on(Op::Softmax, normal(&[151_936], 0).as_f32().unwrap());
    let reference = call.reference();
    let scaled = |(at, y): (usize, f64)| (y * if at < 131_072 { 1.0 } else { 1.002 }) as f32;
    let checked =
        check(&call, &reference, &tensor(&[151_936], reference.values().enumerate().map(scaled)));
    assert_fails_by(&checked, "scale_or_offset");
    assert_eq!(checked.verdict().outside_bound_count, Some(0));
}

/// RMSNorm as model code has it, which stores the norm before it applies the weight.
fn stepwise_norm(eps: f32, given: Attributes) -> (Call, Tensor) {
    let x = tensor(&[8, 1024], normal(&[8, 1024], 0).values().map(|x| 0.02 * x as f32));
    let inputs = [("x", x.cast(Dtype::Bfloat16)), ("weight", narrow(&[1024], 1))];
    let call = stored(Op::RmsNorm, inputs, &given).stored_as(Dtype::Bfloat16).unwrap();
    let output = call.floats("x").chunks(1024).flat_map(|row| {
        let inverse = (dot(row, row) / 1024.0 + eps).sqrt().recip();
        row.iter().zip(call.floats("weight")).map(move |(x, weight)| bf16(x * inverse) * weight)
    });
    let output = tensor(&[8, 1024], output).cast(Dtype::Bfloat16);
    (call, output)
}

#[test]
fn a_norm_that_rounds_between_steps_passes_unless_one_rounding_is_asked_for() {
    let (call, output) = stepwise_norm(1e-6, Attributes::new());
    let (expected, once) = (Expected::of_reference(&call), "bound:once".parse().unwrap());
    assert_eq!(expected.diagnose(&output, BOUND).status, Status::PassErrorBound);
    let strictly = expected.diagnose(&output, once);
    assert_eq!((strictly.status, &*strictly.causes[0].cause), (Status::Fail, "reduced_precision"));
    assert!(expected.diagnose(&call.reference(), once).agrees());
}

#[test]
fn a_wrong_eps_in_bf16_is_not_blamed_on_precision() {
    let (call, output) = stepwise_norm(1e-5, [("eps".to_owned(), 1e-6.into())].into());
    assert_fails_by(&check(&call, &call.reference(), &output), "wrong_variant");
}

#[test]
fn a_reference_that_fits_another_eps_puts_the_call_in_doubt() {
    let (call, reference) = stepwise_norm(1e-5, Attributes::new());
    for candidate in [&call.reference(), &reference] {
        let checked = check(&call, &reference, candidate);
        assert_fails_by(&checked, "wrong_variant");
        assert!(checked.verdict().causes[0].remedy.contains("with --attr eps=1e-5"), "{checked}");
    }
    // An attribute that was given is meant.
    let (call, reference) = stepwise_norm(1e-5, [("eps".to_owned(), 1e-6.into())].into());
    let checked = check(&call, &reference, &call.reference());
    assert!(checked.agrees() && checked.verdict().flags.contains(&Flag::OracleOutsideBound));
}

#[test]
fn a_fast_exp_passes_and_one_that_is_ten_times_further_off_does_not() {
    let x = tensor(&[20_000], normal(&[20_000], 0).values().map(|x| 5.0 * x as f32));
    let call = on(Op::Exp, x.as_f32().unwrap());
    let with = |digits_lost: f32| {
        let log2_e = std::f32::consts::LOG2_E * (1.0 + digits_lost);
        let output = tensor(&[20_000], x.values().map(|x| libm::exp2f(x as f32 * log2_e)));
        check(&call, &call.reference(), &output)
    };
    assert_eq!([with(0.0).word(), with(1e-6).word()], ["PASS_ERROR_BOUND", "FAIL"]);
}

#[test]
fn tf32_fails_on_a_long_product_and_the_tolerance_that_it_names_accepts_it() {
    let inputs = [("a", normal(&[8, 4096], 1)), ("b", normal(&[4096, 32], 2))];
    let cut = |x: f64| Format::Tf32.round_by(x, Rounding::TowardZero) as f32;
    let narrowed = inputs.clone().map(|(name, x)| (name, tensor(x.shape(), x.values().map(cut))));
    let [call, narrowed] = [inputs, narrowed].map(|it| stored(Op::Matmul, it, &Attributes::new()));
    let (reference, candidate) = (call.reference(), narrowed.reference());
    let checked = check(&call, &reference, &candidate);
    assert_eq!(
        (checked.word(), first(&checked)),
        ("FAIL", ("reduced_precision", Confidence::Proven))
    );
    let named = checked.verdict().causes[0].remedy.split(' ').find(|it| it.starts_with("rms:"));
    let stated =
        Check::new(&reference, &candidate).of(&call).within(named.unwrap().parse().unwrap());
    assert!(stated.run().unwrap().agrees());
}

#[test]
fn a_convolution_may_skip_its_padding_beside_an_infinite_weight() {
    let weight = tensor(&[1, 1, 3, 3], (0..9).map(|at| if at == 0 { f32::INFINITY } else { 0.0 }));
    let inputs = [("x", tensor(&[1, 1, 2, 2], [1.0; 4])), ("weight", weight)];
    let call = stored(Op::Conv2d, inputs, &[("padding".to_owned(), 1.into())].into());
    let with =
        |last: f32| check(&call, &call.reference(), &tensor(&[1, 1, 2, 2], [0.0, 0.0, 0.0, last]));
    let skipping = with(f32::INFINITY);
    assert_eq!((skipping.agrees(), first(&skipping).0), (true, "nan_dropped"), "{skipping}");
    assert_eq!(with(0.0).word(), "FAIL");
}
