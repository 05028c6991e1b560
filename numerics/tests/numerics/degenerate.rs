//! Tiny shapes, special values and outputs that mean nothing: a check gives an answer, and a cause.

use congruence_numerics::{Call, Case, Check, Dtype, Op, Tensor};
use congruence_schema::{Attributes, Flag, Outcome};
use proptest::prelude::*;

use crate::{released, seeded};

fn values() -> impl Strategy<Value = Vec<f64>> {
    let specials =
        vec![0.0, -0.0, 1e-42, 1.0, 3e38, -1e300, f64::INFINITY, -f64::INFINITY, f64::NAN];
    let special = prop::sample::select(specials);
    prop_oneof![
        prop::collection::vec(prop_oneof![8 => -9.0..9.0, 1 => special.clone()], 1..40),
        prop::collection::vec(special, 1..3),
    ]
}

fn filled(shape: &[usize], values: &[f64], dtype: Dtype) -> Tensor {
    let values = values.iter().copied().cycle().take(shape.iter().product());
    Tensor::from_f64(shape, values.collect()).unwrap().cast(dtype)
}

/// The shapes of an op's inputs, from three lengths.
fn shapes(op: Op, [a, b, c]: [usize; 3]) -> Vec<Vec<usize>> {
    match op {
        Op::Matmul | Op::FusedMatmulBiasRelu => vec![vec![a, b], vec![b, c], vec![c]],
        Op::Vecmat => vec![vec![b], vec![b, c]],
        Op::Conv2d | Op::ConvTranspose2d => vec![vec![1, a, b, c], vec![a, a, b, 1], vec![a]],
        Op::Conv3d => vec![vec![1, a, 1, b, c], vec![2, a, 1, 1, c], vec![2]],
        Op::MaxPool2d | Op::Upsample => vec![vec![1, a, b + 1, c + 1]],
        Op::LayerNorm | Op::RmsNorm | Op::GroupNorm => vec![vec![a, b], vec![b], vec![b]],
        Op::Embed => vec![vec![a, b], vec![c]],
        Op::Rope => vec![vec![a, b, 2 * c]],
        Op::Attention => vec![vec![a, b], vec![c, b], vec![c, a], vec![c]],
        _ => vec![vec![a, b]; 2],
    }
}

fn assert_answered(check: Check, reference: &Tensor, candidate: &Tensor) {
    let checked = check.run().unwrap();
    let (verdict, text) = (checked.verdict(), checked.to_string());
    assert_eq!(verdict.contradiction(), None, "{text}");
    assert!(reference == candidate || verdict.outcome() != Outcome::Identical, "{text}");
    let needs_no_cause = checked.agrees() || verdict.flags.contains(&Flag::NoContent);
    assert!(!verdict.causes.is_empty() || (reference == candidate && needs_no_cause), "{text}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_500, ..seeded() })]

    #[test]
    fn with_no_op_in_any_dtype(
        dtype in prop::sample::select(Dtype::ALL),
        shape in prop::collection::vec(1..6_usize, 0..5),
        outputs in [values(), values()],
    ) {
        let [reference, candidate] = outputs.map(|values| filled(&shape, &values, dtype));
        assert_answered(Check::new(&reference, &candidate), &reference, &candidate);
    }

    #[test]
    fn with_any_op(
        op in prop::sample::select(released()),
        dtype in prop::sample::select(Vec::from_iter(Dtype::ALL.iter().copied().filter(|dtype| dtype.is_float()))),
        lengths in [1..4_usize, 1..4_usize, 1..4_usize],
        (inputs, output) in (values(), values()),
        right_reference: bool,
    ) {
        let inputs = op.signature().inputs.iter().zip(shapes(op, lengths)).map(|(input, shape)| {
            let tensor = if input.element.is_whole() { filled(&shape, &[0.0], Dtype::Int32) } else { filled(&shape, &inputs, dtype) };
            (input.name.to_owned(), tensor)
        });
        let attributes = Attributes::from_iter([("factor", 0.3.into()), ("k", 1.into())].into_iter()
            .filter(|(name, _)| op.signature().attributes.iter().any(|it| it.name == *name && it.kind.is_required()))
            .map(|(name, value)| (name.to_owned(), value)));
        let call = Call::of_stored(op, inputs.collect(), &attributes).unwrap();
        let candidate = filled(call.output_shape(), &output, dtype);
        let reference = if right_reference { call.reference().cast(dtype) } else { filled(call.output_shape(), &output[..1], dtype) };
        assert_answered(Check::new(&reference, &candidate).of(&call), &reference, &candidate);
    }
}

#[test]
fn with_each_op_on_its_special_case() {
    for case in Op::all().iter().flat_map(|&op| Case::strict_special(op, 0)) {
        let (call, nonsense) = (case.call(), [1.0, f64::NAN, -0.0, 3e38, 2.0]);
        let reference = call.reference();
        let candidate = filled(call.output_shape(), &nonsense, reference.dtype());
        assert_answered(Check::new(&reference, &candidate).of(&call), &reference, &candidate);
    }
}
