//! Inputs that do not fit an op are refused by name, and those that fit never panic.

use std::collections::BTreeMap;

use congruence_numerics::{Call, Library, Op, Tensor};
use congruence_schema::{Attributes, Dtype, Value};
use proptest::prelude::*;

use crate::{call, on, seeded, tensor};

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
    let attention = |name, shape: &[usize]| {
        let mut inputs =
            BTreeMap::from([("q", &[2, 3, 4][..]), ("k", &[2, 5, 4]), ("v", &[2, 5, 6])]);
        inputs.insert(name, shape);
        refusal(Op::Attention, &Vec::from_iter(inputs), &[])
    };
    let kernel: &[(&str, &[usize])] = &[image[0], ("weight", &[1, 3, 1, 1])];
    for (refusal, cause) in [
        (attention("k", &[1, 5, 4]), "v must be [1, 5, 6], not [2, 5, 6]"),
        (attention("v", &[5]), "v must be [kv_heads..., seq_k, dim_v], not [5]"),
        (attention("mask", &[5, 3]), "mask must broadcast to [2, 3, 5]"),
        (attention("mask", &[1, 2, 3, 5]), "mask must broadcast"),
        (refusal(Op::GroupNorm, image, &[("groups", 2.into())]), "must divide the 1 channels"),
        (
            refusal(Op::ConvTranspose2d, kernel, &[("padding", 1.into())]),
            "leaves the result no height",
        ),
        (refusal(Op::ConvTranspose2d, kernel, &[("stride", u32::MAX.into())]), "over the limit"),
        (refusal(Op::Clamp, image, &[("max", f64::INFINITY.into())]), "a finite f32"),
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
        (refusal(Op::MaxPool2d, image, &[("stride", 0.into())]), "at least 1, or a list of them"),
        (refusal(Op::MaxPool2d, image, &[("kernel", 3.into())]), "does not fit a height"),
        (refusal(Op::Upsample, image, &[("factor", u32::MAX.into())]), "over the limit"),
        (
            refusal(Op::Rope, &[("x", &[1, 1, 2])], &[("layout", "neox".into())]),
            "half or interleaved",
        ),
    ] {
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_call_reports_its_defaults_in_a_form_that_builds_it_again() {
    let ones = |name| (name, tensor(&[2, 16], [1.0; 32]));
    let attention = call(Op::Attention, ["q", "k", "v"].map(ones));
    assert_eq!(attention.real("scale"), 0.25);
    for first in [attention, on(Op::Clamp, &[f32::NEG_INFINITY, f32::INFINITY])] {
        let written = serde_json::to_string(first.attributes()).unwrap();
        let inputs = first.inputs().map(|(name, input)| (name.to_owned(), input.clone()));
        let again =
            Call::new(first.op(), inputs.collect(), &serde_json::from_str(&written).unwrap());
        assert_eq!(again.unwrap().reference(), first.reference());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5_000, ..seeded() })]

    #[test]
    fn any_shapes_are_refused_or_computed(
        op in prop::sample::select(Op::all()),
        shapes in prop::collection::vec(prop::collection::vec(1..3_usize, 0..6), 1..5),
        bits in prop::sample::select(vec![0, 1, 0x3f80_0000, 0x7f7f_ffff, 0xff80_0000, u32::MAX]),
    ) {
        let inputs = op.signature().inputs.iter().zip(&shapes);
        let inputs: BTreeMap<String, Tensor> = inputs
            .map(|(input, shape)| (input.name.to_owned(), Tensor::filled(if input.element.is_whole() { Dtype::Int32 } else { Dtype::Float32 }, shape, bits).unwrap()))
            .collect();
        if let Ok(call) = Call::new(op, inputs, &Attributes::new()) {
            prop_assert_eq!(call.reference().len(), call.truth(Library::Wgsl).len());
            call.is_order_blind();
        }
    }
}

#[test]
fn kernel_names_map_by_table_and_pattern_and_never_by_guess() {
    let aliases = congruence_numerics::Registry::default().aliases([]);
    assert_eq!(aliases.op_of("gelu_cpu"), Some("gelu_erf".to_owned()));
    assert_eq!(aliases.op_of("k_vecmat_gelu"), Some("gelu_tanh".to_owned()));
    assert_eq!(
        (aliases.op_of("k_rope"), aliases.op_of("tanh_cpu")),
        (Some("rope".to_owned()), Some("tanh".to_owned()))
    );
    for unmapped in ["k_gelu", "softmax_cuda", "k_exp_cpu", ""] {
        assert_eq!(aliases.op_of(unmapped), None);
    }
}

#[test]
fn an_unknown_name_is_answered_with_the_nearest() {
    for (typed, nearest) in [
        ("matmull", "matmul"),
        ("gelu", "gelu_erf"),
        ("LayerNorm", "layer_norm"),
        ("sofmtax", "softmax"),
    ] {
        let message = typed.parse::<Op>().unwrap_err().to_string();
        assert!(message.contains(&format!("the nearest is `{nearest}`")), "{message}");
    }
}
