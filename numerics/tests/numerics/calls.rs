//! Inputs that do not fit an op are refused by name, and those that fit never panic.

use std::collections::BTreeMap;

use congruence_numerics::{Call, Library, Op, Signature, Tensor};
use congruence_schema::{Attributes, Dtype, Value};
use proptest::prelude::*;

use crate::seeded;

fn refusal(op: Op, inputs: &[(&str, &[usize])], attributes: &[(&str, Value)]) -> String {
    let ones = |&(name, shape): &(&str, &[usize])| {
        let dtype = if name == "ids" { Dtype::Int32 } else { Dtype::Float32 };
        (name.to_owned(), Tensor::filled(dtype, shape, 1).unwrap())
    };
    let attributes = attributes.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
    Call::new(op, inputs.iter().map(ones).collect(), &attributes.collect()).unwrap_err().to_string()
}

#[test]
fn a_refusal_names_the_cause() {
    let image: &[(&str, &[usize])] = &[("x", &[1, 1, 2, 2])];
    for (refusal, cause) in [
        (refusal(Op::Add, &[("a", &[2])], &[]), "add: the input b is missing"),
        (refusal(Op::Abs, &[("x", &[0])], &[]), "x has no elements"),
        (
            refusal(Op::Matmul, &[("a", &[2, 3]), ("b", &[4, 5])], &[]),
            "b must be [3, 5], not [4, 5]",
        ),
        (
            refusal(Op::Embed, &[("table", &[1, 4]), ("ids", &[1])], &[]),
            "id 1 is outside a table of 1",
        ),
        (refusal(Op::Scale, image, &[]), "the attribute factor is missing"),
        (refusal(Op::LayerNorm, image, &[("esp", 0.1.into())]), "the nearest is `eps`"),
        (refusal(Op::MaxPool2d, image, &[("stride", 0.into())]), "at least 1, not 0"),
        (refusal(Op::MaxPool2d, image, &[("kernel", 3.into())]), "window does not fit"),
        (refusal(Op::Upsample, image, &[("factor", u32::MAX.into())]), "over the limit"),
        (
            refusal(Op::Rope, &[("x", &[1, 1, 2])], &[("layout", "neox".into())]),
            "half or interleaved",
        ),
    ] {
        assert!(refusal.contains(cause), "{refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5_000, ..seeded() })]

    #[test]
    fn any_shapes_are_refused_or_computed(
        op in prop::sample::select(Op::ALL),
        shapes in prop::collection::vec(prop::collection::vec(1..3_usize, 0..5), 1..4),
        bits in prop::sample::select(vec![0, 1, 0x3f80_0000, 0x7f7f_ffff, 0xff80_0000, u32::MAX]),
    ) {
        let inputs = Signature::of(op).inputs.iter().zip(&shapes);
        let inputs: BTreeMap<String, Tensor> = inputs
            .map(|(input, shape)| (input.name.to_owned(), Tensor::filled(input.dtype, shape, bits).unwrap()))
            .collect();
        if let Ok(call) = Call::new(op, inputs, &Attributes::new()) {
            prop_assert_eq!(call.reference().len(), call.truth(Library::Wgsl).len());
            call.is_order_blind();
        }
    }
}
