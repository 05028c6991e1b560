//! The nightly profile covers what it should, within its budgets, and each case is a fair test.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use congruence_numerics::{
    Call, Case, Dtype, Expected, Format, Library, Op, POISON, Tensor, Tolerance, element_count,
};
use congruence_schema::{Flag, Hash, Outcome, Profile, Suite};

const DTYPES: [Dtype; 3] = [Dtype::Float32, Dtype::Float16, Dtype::Bfloat16];
/// The one plain case that has been added to a released op.
const LATER_CONV3D: &str = "1x5x4x5x19";
const VALUE_SUITES: [Suite; 3] = [Suite::Wide, Suite::Special, Suite::Cancelling];

fn cases(seed: u64) -> Vec<Case> {
    Op::all().iter().flat_map(|&op| Case::of_profile(Profile::Nightly, op, seed)).collect()
}

fn first(op: Op, dtype: Dtype, suite: Suite) -> Call {
    let cases = Case::of_profile(Profile::Nightly, op, 0);
    cases.iter().find(|case| case.dtype() == dtype && case.suite() == suite).unwrap().call()
}

/// What is kept of a case once its inputs are dropped.
struct Drawn {
    case: Case,
    label: String,
    key: String,
    sizes: Vec<(&'static str, usize)>,
    outputs: usize,
    multiply_adds: usize,
    order_blind: bool,
    hash: Hash,
    reference: Hash,
}

impl Drawn {
    fn of(case: Case) -> Self {
        let call = case.call();
        let shapes: Vec<_> = call.inputs().map(|(name, input)| (name, input.shape())).collect();
        let (op, dtype, suite) = (case.op(), call.cell_dtype(), case.suite());
        assert_eq!(dtype, case.dtype());
        let outputs = element_count(call.output_shape()).unwrap();
        let size = |name| call.find_number(name).unwrap();
        let terms = match op {
            Op::Matmul | Op::Vecmat | Op::FusedMatmulBiasRelu => size("k"),
            Op::Conv2d | Op::Conv3d | Op::ConvTranspose2d => {
                call.floats("weight").len() / size("out_channels")
            }
            Op::Attention => size("seq_k") * (size("dim") + size("dim_v")) / size("dim_v"),
            _ => 0,
        };
        Self {
            label: call.shape_text(),
            key: format!("{op} {dtype} {suite} {shapes:?} {:?}", call.cell_attributes()),
            sizes: [call.sizes(), &[("terms", terms)]].concat(),
            outputs,
            multiply_adds: outputs * terms,
            order_blind: call.is_order_blind(),
            hash: call.input_sha256(),
            reference: call.reference().sha256(),
            case,
        }
    }

    fn size(&self, name: &str) -> Option<usize> {
        self.sizes.iter().find_map(|&(known, size)| (known == name).then_some(size))
    }
}

static DRAWN: LazyLock<Vec<Drawn>> =
    LazyLock::new(|| cases(0).into_iter().map(Drawn::of).collect());

fn drawn(op: Op, dtype: Dtype) -> impl Iterator<Item = &'static Drawn> {
    DRAWN.iter().filter(move |drawn| drawn.case.op() == op && drawn.case.dtype() == dtype)
}

/// The hashes were recorded from this code. New inputs or bits look like drift in every ledger.
#[test]
fn the_default_seed_gives_the_released_inputs_and_reference_bits() {
    let hashes = |ops: &[Op]| {
        let is_released = |it: &&Drawn| it.case.is_plain() && it.label != LATER_CONV3D;
        let of = |&op| DRAWN.iter().filter(is_released).filter(move |it| it.case.op() == op);
        let all = |hash: fn(&Drawn) -> String| {
            Hash::of(String::from_iter(ops.iter().flat_map(of).map(hash))).id().to_string()
        };
        [all(|drawn| drawn.hash.to_string()), all(|drawn| drawn.reference.to_string())]
    };
    let later = ["elu", "swiglu", "add_rms_norm", "topk", "softmax_backward"];
    assert_eq!(
        [hashes(&crate::released()), hashes(&later.map(|op| op.parse().unwrap()))],
        [
            ["303228f78722ec9f6a192e9c4bf47af2", "66aaf91c862bf130378672e6efcf3460"],
            ["b38e6054cffeb2b391030ceb1de72e9c", "d4ba0764945ed610d22930029df2b1ff"]
        ]
    );
}

#[test]
fn it_begins_with_the_quick_cases() {
    for &op in Op::all() {
        let mut nightly = DRAWN.iter().filter(|drawn| drawn.case.op() == op);
        for quick in Case::quick(op, 0).into_iter().map(Drawn::of) {
            assert_eq!(nightly.next().map(|x| (&x.key, x.hash)), Some((&quick.key, quick.hash)));
        }
    }
}

#[test]
fn no_two_cases_share_a_ledger_key() {
    let mut keys = BTreeSet::new();
    for Drawn { key, .. } in DRAWN.iter() {
        assert!(keys.insert(key), "{key}");
    }
}

#[test]
fn every_op_has_a_thousand_outputs_in_every_suite_and_dtype() {
    let mut lacking = BTreeSet::new();
    for &op in Op::all() {
        let quick = Case::quick(op, 0).into_iter().map(|case| case.suite());
        let own = Case::quick(op, 0)[0].dtype();
        let of_values =
            VALUE_SUITES.into_iter().filter(|&it| own.is_float() || it == Suite::Special);
        for suite in quick.chain(of_values) {
            for dtype in if own == Dtype::Float32 { DTYPES.to_vec() } else { vec![own] } {
                if !drawn(op, dtype).any(|x| x.case.suite() == suite && x.outputs >= 1_000) {
                    lacking.insert(format!("{op} {dtype} {suite}"));
                }
            }
        }
    }
    assert!(lacking.is_empty(), "{lacking:?}");
}

#[test]
fn the_axes_that_matter_take_both_sides_of_each_tile_size() {
    let axes: [(&[Op], &[&str]); 10] = [
        (&[Op::ReduceSum, Op::ReduceMean, Op::ReduceMax, Op::CompensatedSum], &["cols"]),
        (
            &[Op::Softmax, Op::LogSoftmax, Op::LayerNorm, Op::RmsNorm, Op::CausalMask],
            &["rows", "cols"],
        ),
        (&[Op::GroupNorm], &["channels", "group_size"]),
        (&[Op::Matmul, Op::FusedMatmulBiasRelu], &["m", "k", "n"]),
        (&[Op::Vecmat], &["k"]),
        (&[Op::Conv2d, Op::Conv3d, Op::ConvTranspose2d], &["channels", "width"]),
        (&[Op::MaxPool2d, Op::Upsample], &["height", "width"]),
        (&[Op::Embed], &["tokens", "dim"]),
        (&[Op::Rope], &["seq"]),
        (&[Op::Attention], &["seq_q", "seq_k"]),
    ];
    for (ops, axes) in axes {
        for (op, dtype) in ops.iter().flat_map(|&op| DTYPES.map(|dtype| (op, dtype))) {
            for axis in axes {
                let ragged = drawn(op, dtype).filter(|x| x.case.suite() == Suite::Ragged);
                let sizes: BTreeSet<usize> = ragged.filter_map(|x| x.size(axis)).collect();
                let beside =
                    |tile: usize| sizes.contains(&(tile - 1)) && sizes.contains(&(tile + 1));
                assert!([4, 16, 32, 256, 2_048].into_iter().all(beside), "{op} {dtype} {axis}");
                assert!(*axis != "m" || sizes.contains(&1), "{op} {dtype}");
            }
        }
    }
}

#[test]
fn the_model_sizes_are_there_in_every_dtype() {
    let sums = [Op::ReduceSum, Op::ReduceMean, Op::CompensatedSum]
        .map(|op| ["3x8192", "3x16384", "128x8192", "128x16384"].map(|label| (op, label)));
    for (op, label) in sums.into_iter().flatten().chain([(Op::Matmul, "8x896x512")]) {
        for dtype in DTYPES {
            assert!(drawn(op, dtype).any(|x| x.label == label), "{op} {dtype} {label}");
        }
    }
}

/// A software driver stops a shader after 65,535 turns of its loops, and is slow.
#[test]
fn it_fits_a_software_driver() {
    for drawn in DRAWN.iter() {
        let size = |name| drawn.size(name).unwrap_or(0);
        let row = drawn.size("group_size").unwrap_or(size("cols"));
        assert!(row.max(size("terms")) <= 16_400 && drawn.outputs <= 4_000_000, "{}", drawn.key);
        assert!(size("seq_k") * (size("dim") + 20) < 58_000, "{}", drawn.key);
    }
    let outputs: usize = DRAWN.iter().map(|drawn| drawn.outputs).sum();
    let multiply_adds: usize = DRAWN.iter().map(|drawn| drawn.multiply_adds).sum();
    println!("{} cases, {outputs} outputs, {multiply_adds} multiply-adds", DRAWN.len());
    let ops = Op::all().len();
    assert!(DRAWN.len() <= 55 * ops && multiply_adds <= 1_500_000_000);
    assert!(outputs <= 120_000_000);
}

/// The reference is inside the bound, zeros are not, and most of the outputs are finite.
fn assert_fair(case: &Case) {
    let call = case.call();
    let (reference, name) = (call.reference(), format!("{case:?}"));
    let expected = Expected::of_oracle(&call, reference.clone());
    let verdict = expected.judge(&reference, Tolerance::Exact);
    assert_eq!(verdict.outcome(), Outcome::Identical, "{name}");
    if VALUE_SUITES.contains(&case.suite()) || reference.len() < 1_000 {
        let zeros = Tensor::filled(call.output_dtype(), call.output_shape(), 0).unwrap();
        let flags = expected.judge(&zeros, Tolerance::Bound(Library::Standard)).flags;
        assert!(!flags.contains(&Flag::Vacuous), "{name}");
        let finite = reference.values().filter(|x| x.is_finite()).count();
        // These hide half of a matrix, or have no value at half of all floats or more.
        let halved =
            "acos acosh asin atanh causal_mask log log10 log2 log_softmax pow rsqrt sqrt top_p";
        let is_halved = halved.split(' ').any(|op| case.op() == op);
        assert!(finite * if is_halved { 5 } else { 2 } > reference.len(), "{name}");
    }
}

#[test]
fn the_cases_of_hard_values_and_a_sample_of_the_others_are_fair() {
    for (at, Drawn { case, outputs, .. }) in DRAWN.iter().enumerate() {
        if VALUE_SUITES.contains(&case.suite()) || *outputs < 10 || at % 7 == 0 {
            assert_fair(case);
        }
    }
}

#[test]
#[ignore = "takes over a minute for each seed"]
fn every_case_is_fair_under_several_seeds() {
    (0..3).flat_map(cases).for_each(|case| assert_fair(&case));
}

#[test]
fn few_cases_are_order_blind_or_under_exercised() {
    let blind = DRAWN.iter().filter(|drawn| drawn.order_blind).count();
    let small = DRAWN.iter().filter(|drawn| drawn.outputs < 1_000).count();
    println!("{blind} are order-blind and {small} under-exercised");
    // A mean loss, a scale and the gradient of a bias have few elements by nature.
    assert!(blind * 100 < DRAWN.len() && small * 10 < DRAWN.len());
}

#[test]
fn a_16_bit_function_meets_every_pattern_but_the_poison() {
    for dtype in [Dtype::Float16, Dtype::Bfloat16] {
        let call = first(Op::Tanh, dtype, Suite::Special);
        let (_, x) = call.stored_inputs().next().unwrap();
        let met: BTreeSet<u64> = (0..x.len()).map(|at| x.bits(at)).collect();
        let (poison, quiet) =
            (u64::from(POISON >> 16), 1 << (Format::of(dtype).unwrap().digits() - 2));
        let missing: Vec<u64> = (0..1 << 16).filter(|bits| !met.contains(bits)).collect();
        assert_eq!(missing, [poison ^ quiet, poison, 0x8000 | poison ^ quiet, 0x8000 | poison]);
    }
}

#[test]
fn special_operands_and_rows_reach_the_ties_and_ends_of_their_own_dtype() {
    for (dtype, op) in
        DTYPES.into_iter().flat_map(|dtype| [Op::Add, Op::Mul, Op::ReduceSum].map(|op| (dtype, op)))
    {
        let format = Format::of(dtype).unwrap();
        let truth = first(op, dtype, Suite::Special).truth(Library::Standard);
        let any = |holds: &dyn Fn(f64) -> bool| truth.iter().any(|truth| holds(truth.value));
        let tie = |x: f64| (format.round(x) - x).abs() == format.spacing(x) / 2.0;
        assert!(any(&|x| tie(x) && format.round(x).abs() > x.abs()), "{op} {dtype}");
        assert!(any(&|x| tie(x) && format.round(x).abs() < x.abs()), "{op} {dtype}");
        assert!(any(&|x| x.is_finite() && format.round(x).is_infinite()), "{op} {dtype}");
        assert!(any(&|x| format.is_subnormal(x)) && any(&f64::is_nan), "{op} {dtype}");
    }
}

#[test]
fn a_special_maximum_is_decided_between_the_zeros_in_both_orders() {
    let call = first(Op::ReduceMax, Dtype::Float16, Suite::Special);
    let [cols] = call.numbers(["cols"]);
    let rows = call.floats("x").chunks(cols).filter(|row| row.iter().all(|&x| x <= 0.0));
    let zeros =
        |row: &[f32]| row.iter().filter(|&&x| x == 0.0).map(|x| x.is_sign_negative()).collect();
    let orders: BTreeSet<Vec<bool>> = rows.map(zeros).collect();
    assert!(orders.contains(&vec![true, false]) && orders.contains(&vec![false, true]));
    assert!(orders.contains(&vec![true; cols]));
}

#[test]
fn cancelling_results_are_far_smaller_than_those_of_normal_samples() {
    let lower_quartile = |call: Call| {
        let mut sizes: Vec<f64> = call.reference().values().map(f64::abs).collect();
        sizes.sort_by(f64::total_cmp);
        sizes[sizes.len() / 4]
    };
    for op in [
        Op::Add,
        Op::Log,
        Op::ReduceSum,
        Op::Matmul,
        Op::Vecmat,
        Op::Conv2d,
        Op::Conv3d,
        Op::ConvTranspose2d,
        Op::Rope,
        Op::Attention,
    ] {
        let [normal, cancelling] = [Suite::Normal, Suite::Cancelling]
            .map(|suite| lower_quartile(first(op, Dtype::Float32, suite)));
        assert!(cancelling < normal / 100.0, "{op}: {cancelling} against {normal}");
    }
}
