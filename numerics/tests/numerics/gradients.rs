//! Gradients in 16 bits, whose bounds are the widest.

use congruence_numerics::{Call, Dtype, Format, Tensor};
use congruence_schema::{Attributes, Outcome};

use crate::{check, first, normal, stored, tensor};

fn in_bf16<const N: usize>(op: &str, inputs: [(&str, &[usize]); N], output: &str) -> Call {
    let mut seed = 0;
    let inputs = inputs.map(|(name, shape)| {
        seed += 1;
        (name, normal(shape, seed).cast(Dtype::Bfloat16))
    });
    stored(op.parse().unwrap(), inputs, &Attributes::new()).for_output(output).unwrap()
}

/// The reference times a factor, rounded twice, as by a kernel that stores a step.
fn scaled(call: &Call, factor: f64) -> Tensor {
    let reference = call.reference();
    let values = reference.values().map(|x| (Format::Bf16.round(x * 1.3) / 1.3 * factor) as f32);
    tensor(call.output_shape(), values).cast(Dtype::Bfloat16)
}

#[test]
fn a_factor_of_two_percent_fails_and_one_of_a_rounding_passes() {
    let (heads, rows): (&[usize], &[usize]) = (&[2, 48, 32], &[24, 256]);
    let attention = [("grad", heads), ("q", heads), ("k", heads), ("v", heads)];
    let norm = [("grad", rows), ("x", rows), ("weight", &rows[1..])];
    for call in [
        in_bf16("attention_backward", attention, "grad_q"),
        in_bf16("attention_backward", attention, "grad_k"),
        in_bf16("rms_norm_backward", norm, "grad_x"),
        in_bf16("layer_norm_backward", norm, "grad_weight"),
    ] {
        let reference = call.reference().cast(Dtype::Bfloat16);
        let checked = |factor| check(&call, &reference, &scaled(&call, factor));
        assert_eq!(checked(1.003).verdict().outcome(), Outcome::Close, "{}", call.op());
        for wrong in [0.98, 1.02, 1.1].map(checked) {
            assert_eq!(wrong.verdict().outcome(), Outcome::Failed, "{}", call.op());
            assert_eq!(first(&wrong).0, "scale_or_offset", "{}", call.op());
        }
    }
}
