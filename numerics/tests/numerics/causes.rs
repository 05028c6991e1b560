//! A cause is named only where the inputs tell it from its rivals.

use congruence_numerics::{Call, Dtype, Format, Op, Tensor};
use congruence_schema::{Attributes, Confidence};

use crate::{check, first, given, normal, op, stored, tensor};

fn sums(x: Tensor) -> Call {
    stored(Op::ReduceSum, [("x", x)], &Attributes::new())
}

#[test]
fn an_output_of_zeros_is_unwritten_and_proves_no_tail() {
    let call = sums(normal(&[16, 65_536], 0));
    let checked = check(&call, &call.reference(), &tensor(&[16], [0.0; 16]));
    assert_eq!(
        (checked.word(), first(&checked)),
        ("FAIL", ("unwritten_output", Confidence::Likely))
    );
}

#[test]
fn a_row_that_is_all_remainder_and_is_dropped_is_a_tail() {
    let call = sums(normal(&[1003, 3], 0));
    let checked = check(&call, &call.reference(), &tensor(&[1003], [0.0; 1003]));
    assert_eq!(first(&checked), ("tail", Confidence::Likely), "{checked}");
}

#[test]
fn five_terms_cannot_prove_a_count_of_lanes() {
    let x = normal(&[500, 1024], 0);
    let kept =
        |at: usize| if [0, 1, 2, 3, 64].contains(&(at % 1024)) { x.value(at) as f32 } else { 0.0 };
    let call = sums(tensor(&[500, 1024], (0..x.len()).map(kept)));
    let in_lanes = call
        .floats("x")
        .chunks(1024)
        .map(|row| (0..64).map(|lane| row[lane..].iter().step_by(64).sum::<f32>()).sum());
    let checked = check(&call, &call.reference(), &tensor(&[500], in_lanes));
    assert_eq!(first(&checked), ("reduction_order", Confidence::Likely), "{checked}");
}

#[test]
fn f16_is_not_called_tf32() {
    let inputs = [("a", normal(&[16, 200], 1)), ("b", normal(&[200, 32], 2))];
    let half = |x: f64| Format::F16.round(x) as f32;
    let narrowed = inputs.clone().map(|(name, x)| (name, tensor(x.shape(), x.values().map(half))));
    let [call, narrowed] = [inputs, narrowed].map(|it| stored(Op::Matmul, it, &Attributes::new()));
    // A step in one element keeps any replay from the bits, as a GPU's own order does.
    let output = narrowed.reference();
    let bits = (0..output.len()).map(|at| output.bits(at) + u64::from(at % 7 == 0));
    let output = Tensor::from_bits(Dtype::Float32, output.shape(), bits).unwrap();
    let checked = check(&call, &call.reference(), &output);
    let cause = &checked.verdict().causes[0];
    assert_eq!(cause.cause, "reduced_precision");
    assert!(cause.evidence.contains("f16") && cause.remedy.contains("f16"), "{checked}");
}

#[test]
fn what_nothing_explains_is_placed_and_is_not_called_precision() {
    let inputs = [("q", 1), ("k", 2), ("v", 3)];
    let inputs =
        inputs.map(|(name, seed)| (name, normal(&[4, 32, 32], seed).cast(Dtype::Bfloat16)));
    let call = stored(Op::Attention, inputs, &Attributes::new());
    let (reference, noise) = (call.reference(), normal(&[4, 32, 32], 4));
    let spoilt =
        |at: usize| reference.value(at) + if at / 1024 == 2 { 0.05 * noise.value(at) } else { 0.0 };
    let output = tensor(&[4, 32, 32], (0..4096).map(|at| spoilt(at) as f32)).cast(Dtype::Bfloat16);
    let checked = check(&call, &reference, &output);
    assert_eq!((checked.word(), first(&checked).0), ("FAIL", "unexplained"), "{checked}");
    assert!(checked.verdict().causes[0].evidence.contains("index 2 of axis 0"), "{checked}");
}

#[test]
fn two_wrong_sums_are_too_few_to_be_fitted_to_a_narrow_accumulator() {
    for seed in 0..4 {
        let call = sums(normal(&[2, 30_000], seed));
        let reference = call.reference();
        let off = tensor(&[2], reference.values().zip([3.0, -2.0]).map(|(x, by)| x as f32 + by));
        let checked = check(&call, &reference, &off);
        assert!(checked.word() == "FAIL" && first(&checked).0 != "reduced_precision", "{checked}");
    }
}

#[test]
fn squares_that_overflow_f16_are_no_mainstream_rounding() {
    let x = tensor(&[8, 128], normal(&[8, 128], 0).values().map(|x| 100.0 * x as f32));
    let call = stored(Op::RmsNorm, [("x", x.cast(Dtype::Float16))], &Attributes::new());
    let half = |x: f32| Format::F16.round(x.into()) as f32;
    let output = call.floats("x").chunks(128).flat_map(|row| {
        let mean_square = half(row.iter().map(|x| half(x * x)).sum::<f32>() / 128.0);
        row.iter().map(move |x| x / half(half(mean_square + 1e-6).sqrt()))
    });
    let checked = check(&call, &call.reference(), &tensor(&[8, 128], output).cast(Dtype::Float16));
    assert_eq!((checked.word(), first(&checked).0), ("FAIL", "overflow"), "{checked}");
    assert!(!checked.to_string().contains("no bug"), "{checked}");
}

#[test]
fn a_convolution_is_proven_only_if_every_element_has_the_replayed_bits() {
    let layers = [
        ("conv2d", &[3, 10, 19, 23][..], &[70, 5, 3, 2][..], 70, "groups=2 stride=2 padding=1"),
        ("conv2d", &[2, 6, 41, 43], &[6, 1, 3, 3], 6, "groups=6"),
        ("conv3d", &[2, 4, 7, 9, 11], &[33, 4, 2, 3, 2], 33, "dilation=2 padding=1"),
        ("conv_transpose2d", &[2, 6, 11, 13], &[6, 9, 3, 3], 18, "groups=2 stride=2"),
    ];
    for (name, x, weight, filters, attributes) in layers {
        let inputs =
            [("x", normal(x, 1)), ("weight", normal(weight, 2)), ("bias", normal(&[filters], 3))];
        let half = |x: f64| Format::F16.round(x) as f32;
        let narrowed =
            inputs.clone().map(|(name, x)| (name, tensor(x.shape(), x.values().map(half))));
        let [call, narrowed] =
            [inputs, narrowed].map(|it| stored(op(name), it, &given(attributes)));
        let (reference, output) = (call.reference(), narrowed.reference());
        let checked = check(&call, &reference, &output);
        assert_eq!(first(&checked), ("reduced_precision", Confidence::Proven), "{checked}");
        // An element that is right draws no probe, so only the whole replay meets it.
        for right in [1, output.len() / 2 + 1, output.len() - 2] {
            let value = |at| (if at == right { &reference } else { &output }).value(at) as f32;
            let mixed = tensor(output.shape(), (0..output.len()).map(value));
            let checked = check(&call, &reference, &mixed);
            assert_eq!(first(&checked), ("reduced_precision", Confidence::Likely), "{checked}");
        }
    }
}
