//! Truth, conventions and bounds against mpmath and PyTorch. `fixtures/make.py` made the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use congruence_numerics::{Call, Library, Op, Tensor};
use congruence_schema::Attributes;
use serde::Deserialize;

#[derive(Deserialize)]
struct Fixture {
    op: Op,
    attributes: Attributes,
    inputs: BTreeMap<String, Written>,
    mpmath: Option<Written>,
    torch_f64: Option<Written>,
    torch_f32: Option<Written>,
}

#[derive(Deserialize)]
struct Written {
    shape: Vec<usize>,
    values: String,
}

impl Written {
    fn parse<T: FromStr<Err: std::fmt::Debug>>(&self) -> Vec<T> {
        self.values.split(' ').map(|value| value.parse().unwrap()).collect()
    }
}

fn fixtures() -> Vec<(Call, Fixture)> {
    #[derive(Deserialize)]
    struct File {
        cases: Vec<Fixture>,
    }
    let file: File = serde_json::from_str(include_str!("../fixtures/ops.json")).unwrap();
    let with_call = |fixture: Fixture| {
        let inputs = fixture.inputs.iter().map(|(name, input)| {
            let tensor = match name.as_str() {
                "ids" => Tensor::from_i32(&input.shape, input.parse()),
                _ => Tensor::from_f32(&input.shape, input.parse()),
            };
            (name.clone(), tensor.unwrap())
        });
        (Call::new(fixture.op, inputs.collect(), &fixture.attributes).unwrap(), fixture)
    };
    file.cases.into_iter().map(with_call).collect()
}

/// Checks truth against a peer's f64 answer, to within `slack` of the value and the allowance.
fn assert_truth_is(call: &Call, answer: &Written, slack: impl Fn(f64, f64) -> f64) {
    assert_eq!(call.output_shape(), answer.shape, "{}", call.op());
    for (truth, peer) in call.truth(Library::Standard).iter().zip(answer.parse::<f64>()) {
        let same = truth.value == peer || (truth.value.is_nan() && peer.is_nan());
        let near = (truth.value - peer).abs() <= slack(truth.value.abs(), truth.allowance);
        assert!(same || near, "{}: {truth:?} against {peer:e}", call.op());
    }
}

/// The binary's tests hold every op to PyTorch. These also have a truth that is written by hand.
#[test]
fn pytorch_answers_for_every_op_of_the_first_forty() {
    let answered = fixtures().into_iter().filter(|(_, fixture)| fixture.torch_f64.is_some());
    let ops: BTreeSet<Op> = answered.map(|(call, _)| call.op()).collect();
    assert_eq!(ops, crate::released().into_iter().collect());
}

#[test]
fn truth_agrees_with_mpmath_to_eleven_digits_even_where_terms_cancel() {
    for (call, fixture) in fixtures() {
        if let Some(answer) = &fixture.mpmath {
            assert_truth_is(&call, answer, |value, _| 1e-11 * value);
        }
    }
}

#[test]
fn truth_follows_the_conventions_of_pytorch() {
    for (call, fixture) in fixtures() {
        if let Some(answer) = &fixture.torch_f64 {
            assert_truth_is(&call, answer, |_, allowance| 1e-7 * allowance);
        }
    }
}

#[test]
fn the_bound_admits_pytorch_and_the_reference() {
    for (call, fixture) in fixtures() {
        let truth = call.truth(Library::Standard);
        let pytorch = fixture.torch_f32.map(|answer| answer.parse());
        for output in pytorch.into_iter().chain([crate::reference(&call)]) {
            for (truth, x) in truth.iter().zip(output) {
                assert!(truth.admits(x), "{}: {x:e} against {truth:?}", call.op());
            }
        }
    }
}

#[test]
fn ops_without_arithmetic_give_the_bits_of_pytorch() {
    let exact = [
        Op::Abs,
        Op::Neg,
        Op::Relu,
        Op::Clamp,
        Op::ReduceMax,
        Op::CausalMask,
        Op::MaxPool2d,
        Op::Upsample,
        Op::Embed,
    ];
    for (call, fixture) in fixtures().iter().filter(|(call, _)| exact.contains(&call.op())) {
        if let Some(answer) = &fixture.torch_f32 {
            assert_eq!(
                call.reference(),
                crate::tensor(&answer.shape, answer.parse()),
                "{}",
                call.op()
            );
        }
    }
}
