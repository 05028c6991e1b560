//! Cases are the same everywhere, and cover what they should.

use congruence_numerics::{Case, Op, REFERENCE_VERSION, element_count};
use congruence_schema::{Hash, Suite};

/// The hashes were recorded from this code. They guard against change, on any host: new inputs
/// look like drift in every ledger, and new outputs need a new `REFERENCE_VERSION`.
#[test]
fn the_default_seed_gives_the_released_inputs_and_reference_bits() {
    let hashes = |ops: &[Op]| {
        let (mut inputs, mut outputs) = (String::new(), String::new());
        for call in ops.iter().flat_map(|&op| crate::plain(op)).map(|case| case.call()) {
            inputs += &call.input_sha256().to_string();
            outputs += &call.reference().sha256().to_string();
        }
        [inputs, outputs].map(|hashes| Hash::of(hashes).id().to_string())
    };
    // New ops get a pair of their own, so that adding them cannot hide a change to the others.
    let released = crate::released();
    let (first, second) = released.split_at(28);
    assert_eq!(REFERENCE_VERSION, "2");
    assert_eq!(
        hashes(first),
        ["24ed1c529bab2259020ebf3ec9fd1fbe", "1964afd0d8d3e34001c375ba6a28620b"]
    );
    assert_eq!(
        hashes(second),
        ["a107652300f416c2cd03422515f09b67", "c91eb3753aabc433512cb6b428793cc7"]
    );
}

#[test]
fn another_seed_gives_other_inputs() {
    for &op in Op::all() {
        let [first, second] = [0, 1].map(|seed| Case::quick(op, seed)[0].call().input_sha256());
        assert_ne!(first, second, "{op}");
    }
}

#[test]
fn normal_samples_are_standard() {
    let call = Case::quick(Op::Abs, 0)[1].call();
    let x = call.floats("x");
    let moment = |power| x.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / x.len() as f64;
    assert!(
        moment(1).abs() < 0.01 && (moment(2) - 1.0).abs() < 0.01 && (moment(4) - 3.0).abs() < 0.1
    );
}

#[test]
fn every_op_has_a_thousand_outputs_in_each_of_its_suites() {
    let reductions = [Op::ReduceSum, Op::ReduceMean, Op::ReduceMax, Op::CompensatedSum];
    let normalisations = [Op::Softmax, Op::LogSoftmax, Op::LayerNorm, Op::RmsNorm, Op::GroupNorm];
    let products = [
        Op::Matmul,
        Op::Vecmat,
        Op::FusedMatmulBiasRelu,
        Op::Conv2d,
        Op::Conv3d,
        Op::ConvTranspose2d,
        Op::Attention,
    ];
    let summing = [&reductions[..], &normalisations, &products].concat();
    for &op in Op::all() {
        let sparse = summing.contains(&op).then_some(Suite::Sparse);
        for suite in [Suite::Normal, Suite::Ragged].into_iter().chain(sparse) {
            let mut cases = Case::quick(op, 0).into_iter().filter(|case| case.suite() == suite);
            assert!(
                cases.any(|case| element_count(case.call().output_shape()).unwrap() >= 1_000),
                "{op} {suite}"
            );
        }
    }
}

#[test]
fn a_sparse_row_has_sixteen_terms_with_both_ends_and_a_tile_edge() {
    let call = crate::plain(Op::ReduceSum).pop().unwrap().call();
    let [cols] = call.numbers(["cols"]);
    for row in call.floats("x").chunks(cols) {
        let places: Vec<usize> = (0..cols).filter(|&at| row[at] != 0.0).collect();
        assert_eq!((places.len(), places[0], places[15]), (16, 0, cols - 1));
        assert!(places.windows(2).any(|pair| pair[1] % 4 == 0 && pair[0] + 1 == pair[1]));
    }
}

#[test]
fn the_shapes_that_llamatov_checks_are_covered() {
    let unary = [
        Op::Relu,
        Op::Silu,
        Op::Mish,
        Op::Sigmoid,
        Op::Tanh,
        Op::GeluErf,
        Op::Neg,
        Op::Abs,
        Op::Exp,
    ]
    .map(|op| (op, "10000", 10_000));
    let reductions = [Op::ReduceSum, Op::ReduceMean, Op::ReduceMax].map(|op| (op, "1024", 1));
    let others = [
        (Op::Matmul, "64x64x64", 4_096),
        (Op::Matmul, "256x256x256", 65_536),
        (Op::Matmul, "512x512x512", 262_144),
        (Op::Matmul, "4x32x64", 256),
        (Op::FusedMatmulBiasRelu, "256x256x256", 65_536),
        (Op::Conv2d, "1x3x16x16", 2_048),
        (Op::Upsample, "1x8x4x4", 512),
        (Op::Softmax, "32x64", 2_048),
        (Op::LayerNorm, "8x128", 1_024),
        (Op::MaxPool2d, "1x3x16x16", 192),
    ];
    for (op, shape, floats) in unary.into_iter().chain(reductions).chain(others) {
        let call =
            Case::quick(op, 0).iter().map(Case::call).find(|call| call.shape_text() == shape);
        assert_eq!(call.map(|call| call.poisoned_output().len()), Some(floats), "{op} {shape}");
    }
}
