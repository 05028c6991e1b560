//! Every CPU kernel gives the reference's bits: with and without vectors, at any size, on any value.

use congruence_numerics::{Call, Case, Signature, Tensor};
use congruence_schema::{Dtype, Op, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulp::Arch;

use super::Cpu;
use crate::BUILT_IN_OPS;

fn assert_same_bits(call: &Call) {
    let reference = call.reference();
    for arch in [Arch::Scalar, Arch::new()] {
        let mut output = call.poisoned_output();
        Cpu { arch }.compute(call, output.as_f32_mut().unwrap()).unwrap();
        assert!(
            output == reference,
            "{} {} {:?} on {arch:?}",
            call.op(),
            call.shape_text(),
            call.attributes()
        );
    }
}

#[test]
fn on_the_quick_cases_with_any_number_of_threads() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for case in BUILT_IN_OPS.iter().flat_map(|&op| Case::quick(op, 3)) {
        pool.install(|| assert_same_bits(&case.call()));
    }
}

#[test]
fn across_all_floats() {
    use Op::*;
    let x: Vec<f32> = (0..=u32::MAX).step_by(8_209).map(f32::from_bits).collect();
    let x = Tensor::from_f32(&[x.len()], x).unwrap();
    for op in [Abs, Neg, Exp, Relu, Sigmoid, Tanh, Silu, Mish, GeluErf, GeluTanh] {
        assert_same_bits(&Call::new(op, [("x".to_owned(), x.clone())].into(), &[].into()).unwrap());
    }
}

type Setting = (Vec<Vec<usize>>, Vec<(&'static str, Value)>);

/// Input shapes and attributes that fit an op, from three sizes and four small numbers.
fn setting(op: Op, [a, b, c]: [usize; 3], [p, q, r, s]: [u32; 4]) -> Setting {
    use Op::*;
    let image = vec![2, 1 + a % 3, b + 3, c + 3];
    let window = vec![("stride", (q + 1).into()), ("padding", r.min(p.div_ceil(2)).into())];
    match op {
        Scale => (vec![vec![a]], vec![("factor", 0.7.into())]),
        Softmax => (vec![vec![a, b, c], vec![b, c]], vec![]),
        LayerNorm | RmsNorm => (vec![vec![a, b], vec![b], vec![b]], vec![]),
        Matmul if p == 0 => {
            (vec![vec![a, b], vec![c, b], vec![c]], vec![("transpose_b", true.into())])
        }
        Matmul | FusedMatmulBiasRelu => (vec![vec![a, b], vec![b, c], vec![c]], vec![]),
        Vecmat => (vec![vec![b], vec![b, c]], vec![]),
        Conv2d => {
            (vec![image, vec![5, 1 + a % 3, 1 + p as usize, 1 + s as usize], vec![5]], window)
        }
        MaxPool2d => (vec![image], [window, vec![("kernel", (p + 1).into())]].concat()),
        Upsample => (vec![image], vec![("factor", (p + 1).into())]),
        Embed => (vec![vec![a, b], vec![c]], vec![]),
        Rope => {
            let layout = ("layout", ["half", "interleaved"][p as usize % 2].into());
            let (base, offset) =
                ([1.0, 1.5, 1e4, 3e38][q as usize], [0, 9, 70_000, 4_000_000][r as usize]);
            (
                vec![vec![a, 3, 2 * b]],
                vec![layout, ("base", base.into()), ("offset", offset.into())],
            )
        }
        _ => (vec![vec![a, b, c]; 2], vec![]),
    }
}

fn values() -> impl Strategy<Value = Vec<f32>> {
    let specials = vec![0.0, -0.0, 1e-42, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, -f32::NAN];
    let mixed = prop_oneof![30 => -9.0_f32..9.0, 1 => prop::sample::select(specials)];
    let zeros = prop::sample::select(vec![0.0, -0.0]);
    prop_oneof![4 => prop::collection::vec(mixed, 1..200), 1 => prop::collection::vec(zeros, 1..9)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn at_small_and_ragged_sizes_with_special_values(
        op in prop::sample::select(BUILT_IN_OPS),
        sizes in prop::array::uniform3(prop_oneof![1..4_usize, 1..36_usize]),
        numbers in prop::array::uniform4(0..4_u32),
        with_optional: bool,
        values in values(),
    ) {
        let (shapes, attributes) = setting(op, sizes, numbers);
        let mut values = values.into_iter().cycle();
        let given = Signature::of(op).inputs.iter().filter(|input| with_optional || !input.optional);
        let inputs = given.zip(shapes).map(|(input, shape)| {
            let count = shape.iter().product();
            let tensor = match input.dtype {
                Dtype::Float32 => Tensor::from_f32(&shape, values.by_ref().take(count).collect()),
                _ => Tensor::from_i32(&shape, (0..count).map(|at| (at * 7 % sizes[0]) as i32).collect()),
            };
            (input.name.to_owned(), tensor.unwrap())
        });
        let attributes = attributes.into_iter().map(|(name, value)| (name.to_owned(), value));
        assert_same_bits(&Call::new(op, inputs.collect(), &attributes.collect()).unwrap());
    }
}
