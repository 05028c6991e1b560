//! Every `strict` kernel gives the reference's bits: with and without vectors, at any size, on any
//! value. Every `native` one keeps to the bound.

use congruence_numerics::{Call, Case, Library, Op, POISON, Tensor};
use congruence_schema::{Dtype, Value, Variant};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulp::Arch;

use super::Cpu;

const MATH_FUNCTIONS: [Op; 9] = [
    Op::Exp,
    Op::Log,
    Op::Sigmoid,
    Op::Tanh,
    Op::Silu,
    Op::Mish,
    Op::Softplus,
    Op::GeluErf,
    Op::GeluTanh,
];

/// The ops with a tuned kernel or an index of their own, and some of each other kind.
const SHAPED: &str = "add add_rms_norm attention causal_mask clamp compensated_sum conv2d conv3d conv_transpose2d
    cumsum div embed exp fused_matmul_bias_relu gelu_erf group_norm layer_norm log_softmax logsumexp matmul
    max_pool2d pow reduce_max reduce_mean reduce_sum relu rms_norm rope scale softmax sort topk upsample vecmat";

fn output(arch: Arch, call: &Call, variant: Variant) -> Tensor {
    let words =
        call.output_shape().iter().product::<usize>() * call.output_dtype().size().div_ceil(4);
    let mut values = vec![f32::from_bits(POISON); words];
    Cpu { arch }.compute(call, variant, call.output_place(), &mut values);
    call.stored_output(call.output_place(), values)
}

fn described(call: &Call) -> String {
    format!("{} {} {:?}", call.op(), call.shape_text(), call.attributes())
}

/// None, the widest, and AVX2 where the widest is AVX-512.
fn instruction_sets() -> Vec<Arch> {
    #[cfg(target_arch = "x86_64")]
    if let Arch::V4(widest) = Arch::new() {
        return vec![Arch::Scalar, Arch::V3(*widest), Arch::V4(widest)];
    }
    vec![Arch::Scalar, Arch::new()]
}

fn assert_same_bits(call: &Call) {
    let reference = call.reference();
    for arch in instruction_sets() {
        assert!(
            output(arch, call, Variant::Strict) == reference,
            "{} on {arch:?}",
            described(call)
        );
    }
}

fn quick_calls() -> impl Iterator<Item = Call> {
    Op::all().iter().flat_map(|&op| Case::quick(op, 3)).map(|case| case.call())
}

fn on(op: Op, x: &[f32]) -> Call {
    let x = Tensor::from_f32(&[x.len()], x.to_vec()).unwrap();
    Call::new(op, [("x".to_owned(), x)].into(), &[].into()).unwrap()
}

#[test]
fn on_the_quick_cases_with_any_number_of_threads() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    pool.install(|| quick_calls().for_each(|call| assert_same_bits(&call)));
}

#[test]
fn across_all_floats() {
    let ends = [0.0, f32::from_bits(1), f32::MIN_POSITIVE, 1.0, f32::MAX, f32::INFINITY];
    let strided = (0..=u32::MAX).step_by(8_209).map(f32::from_bits);
    let x: Vec<f32> = strided.chain(ends).chain(ends.map(|x| -x)).collect();
    let simple = [Op::Abs, Op::Neg, Op::Sqrt, Op::Relu, Op::LeakyRelu, Op::Clamp];
    for op in simple.into_iter().chain(MATH_FUNCTIONS) {
        assert_same_bits(&on(op, &x));
    }
}

#[test]
fn the_functions_that_no_op_is_named_for_across_all_floats() {
    let x = Vec::from_iter((0..=u32::MAX).step_by(8_209).map(f32::from_bits));
    for function in ["expm1(x)", "log1p(x)", "erf(x)", "erfc(x)", "sin(x)", "cos(x)"] {
        let declared = congruence_numerics::Declaration {
            name: "own".to_owned(),
            inputs: vec!["x".to_owned()],
            formula: Some(function.to_owned()),
            ..Default::default()
        };
        let is_reduced = |x: &f32| !function.contains('s') || x.abs() < 4e6;
        assert_same_bits(&on(
            Op::declared(&[declared]).unwrap(),
            &Vec::from_iter(x.iter().copied().filter(is_reduced)),
        ));
    }
}

#[test]
fn native_is_inside_the_bound_on_the_quick_cases_with_and_without_vectors() {
    for call in quick_calls().filter(|call| call.output_dtype() == Dtype::Float32) {
        let native = output(Arch::new(), &call, Variant::Native);
        for (truth, &y) in call.truth(Library::Standard).iter().zip(native.as_f32().unwrap()) {
            assert!(truth.admits(y), "{}: {y:e} against {truth:?}", described(&call));
        }
        assert!(native == output(Arch::Scalar, &call, Variant::Native), "{}", described(&call));
    }
}

#[test]
fn native_has_the_functions_of_the_platform() {
    for op in
        MATH_FUNCTIONS.into_iter().chain([Op::Softmax, Op::LogSoftmax, Op::Rope, Op::Attention])
    {
        let mut calls = Case::quick(op, 3).into_iter().map(|case| case.call());
        let differs = |call: Call| output(Arch::new(), &call, Variant::Native) != call.reference();
        assert!(calls.any(differs), "{op}");
    }
}

#[test]
fn native_keeps_a_payload_and_its_maximum_drops_a_nan() {
    let x = [f32::from_bits(0x7fc0_0123), 2.0];
    let first_bits =
        |op| output(Arch::new(), &on(op, &x), Variant::Native).as_f32().unwrap()[0].to_bits();
    assert_eq!(first_bits(Op::Neg), 0xffc0_0123);
    assert_eq!(first_bits(Op::ReduceMax), 2.0_f32.to_bits());
}

#[test]
fn attention_with_its_first_keys_or_all_of_them_masked() {
    let (queries, keys) = (21, 19);
    let tensor = |shape: [usize; 2], value: &dyn Fn(usize) -> f32| {
        Tensor::from_f32(&shape, (0..shape[0] * shape[1]).map(value).collect()).unwrap()
    };
    let wave = |at: usize| (at as f32).sin();
    let mask = |at: usize| if at % keys < at / keys { f32::NEG_INFINITY } else { 0.0 };
    let inputs = [
        ("q", tensor([queries, 5], &wave)),
        ("k", tensor([keys, 5], &wave)),
        ("v", tensor([keys, 11], &wave)),
        ("mask", tensor([queries, keys], &mask)),
    ];
    let inputs = inputs.map(|(name, tensor)| (name.to_owned(), tensor));
    assert_same_bits(&Call::new(Op::Attention, inputs.into(), &[].into()).unwrap());
}

type Setting = (Vec<Vec<usize>>, Vec<(&'static str, Value)>);

/// Input shapes and attributes that fit an op, from three sizes and four small numbers.
fn setting(op: Op, [a, b, c]: [usize; 3], [p, q, r, s]: [u32; 4]) -> Setting {
    let image = vec![2, 1 + a % 3, b + 3, c + 3];
    let window = vec![("stride", (q + 1).into()), ("padding", r.min(p.div_ceil(2)).into())];
    match op {
        Op::Scale => (vec![vec![a]], vec![("factor", 0.7.into())]),
        Op::LeakyRelu => {
            (vec![vec![a]], vec![("slope", [0.0, 0.01, -2.0, 1.5][p as usize].into())])
        }
        Op::Clamp => {
            let min = [f32::MIN.into(), -0.0, 0.0, 2.0][p as usize];
            let max = [f32::MAX.into(), -0.0, 0.0, 1.0][q as usize];
            (vec![vec![a, b]], vec![("min", Value::from(min)), ("max", Value::from(max))])
        }
        Op::Softmax | Op::LogSoftmax => (vec![vec![a, b, c], vec![b, c]], vec![]),
        Op::LayerNorm | Op::RmsNorm => (vec![vec![a, b], vec![b], vec![b]], vec![]),
        Op::GroupNorm => {
            let channels = (1 + p as usize) * (1 + b % 5);
            (
                vec![vec![a, channels, c], vec![channels], vec![channels]],
                vec![("groups", (p + 1).into())],
            )
        }
        Op::Attention => {
            let dim = 1 + 3 * s as usize;
            let masks = [vec![a, b], vec![2, 1, 1, b], vec![3, a, 1], vec![]];
            let q_k_v = [[a, dim], [b, dim], [b, c]].map(|matrix| [[2, 3], matrix].concat());
            let scale = ("scale", [0.01, 0.3, -1.0, 40.0][r as usize].into());
            ([&q_k_v[..], &masks[p as usize..]].concat(), vec![scale, ("causal", (q < 2).into())])
        }
        Op::Matmul if p == 0 => {
            (vec![vec![a, b], vec![c, b], vec![c]], vec![("transpose_b", true.into())])
        }
        Op::Matmul | Op::FusedMatmulBiasRelu => (vec![vec![a, b], vec![b, c], vec![c]], vec![]),
        Op::Vecmat => (vec![vec![b], vec![b, c]], vec![]),
        Op::Conv2d => {
            (vec![image, vec![5, 1 + a % 3, 1 + p as usize, 1 + s as usize], vec![5]], window)
        }
        Op::Conv3d => {
            let volume = vec![2, 1 + a % 3, 3 + a % 4, 4 + b % 5, c + 3];
            let weight = vec![3, 1 + a % 3, 1 + b % 3, 1 + p as usize, 1 + s as usize];
            (vec![volume, weight, vec![3]], window)
        }
        Op::ConvTranspose2d => {
            // The least side has four pixels, so this padding leaves an output.
            let window =
                vec![window[0].clone(), ("padding", r.min(p.div_ceil(2)).min(1 + q).into())];
            (vec![image, vec![1 + a % 3, 5, 1 + p as usize, 1 + s as usize], vec![5]], window)
        }
        Op::MaxPool2d => (vec![image], [window, vec![("kernel", (p + 1).into())]].concat()),
        Op::Upsample => (vec![image], vec![("factor", (p + 1).into())]),
        Op::Embed => (vec![vec![a, b], vec![c]], vec![]),
        Op::Rope => {
            let layout = ("layout", ["half", "interleaved"][p as usize % 2].into());
            let (base, offset) =
                ([1.0, 1.5, 1e4, 3e38][q as usize], [0, 9, 70_000, 4_000_000][r as usize]);
            (
                vec![vec![a, 3, 2 * b]],
                vec![layout, ("base", base.into()), ("offset", offset.into())],
            )
        }
        _ if op.as_str() == "topk" => (vec![vec![a, b]], vec![("k", (1 + p % b as u32).into())]),
        _ if op.as_str() == "add_rms_norm" => (vec![vec![a, b], vec![a, b], vec![b]], vec![]),
        _ => (vec![vec![a, b, c]; 2], vec![]),
    }
}

fn values() -> impl Strategy<Value = Vec<f32>> {
    let specials = vec![0.0, -0.0, 1e-42, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, -f32::NAN];
    let mixed = prop_oneof![30 => -9.0_f32..9.0, 1 => prop::sample::select(specials)];
    let zeros = prop::sample::select(vec![0.0, -0.0]);
    // A special value reaches every output of a long sum, and would hide a wrong index.
    let plain = prop::collection::vec(-9.0_f32..9.0, 50..200);
    prop_oneof![
        4 => prop::collection::vec(mixed, 1..200),
        2 => plain,
        1 => prop::collection::vec(zeros, 1..9),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn at_small_and_ragged_sizes_with_special_values(
        op in prop::sample::select(Vec::from_iter(SHAPED.split_whitespace().map(|it| it.parse::<Op>().unwrap()))),
        sizes in prop::array::uniform3(prop_oneof![1..4_usize, 1..36_usize]),
        numbers in prop::array::uniform4(0..4_u32),
        with_optional: bool,
        values in values(),
    ) {
        let (shapes, attributes) = setting(op, sizes, numbers);
        let mut values = values.into_iter().cycle();
        let given = op.signature().inputs.iter().filter(|input| with_optional || !input.optional);
        let inputs = given.zip(shapes).take(4).map(|(input, shape)| {
            let count = shape.iter().product();
            let tensor = match if input.element.is_whole() { Dtype::Int32 } else { Dtype::Float32 } {
                Dtype::Float32 => Tensor::from_f32(&shape, values.by_ref().take(count).collect()),
                _ => Tensor::from_i32(&shape, (0..count).map(|at| (at * 7 % sizes[0]) as i32).collect()),
            };
            (input.name.to_owned(), tensor.unwrap())
        });
        let attributes = attributes.into_iter().map(|(name, value)| (name.to_owned(), value));
        assert_same_bits(&Call::new(op, inputs.collect(), &attributes.collect()).unwrap());
    }
}
