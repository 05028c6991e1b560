//! A sweep, stretch by stretch, against the same outputs judged whole.

use congruence_numerics::{
    Dtype, Expected, Op, POISON, Patterns, Stretch, Sweeping, Tensor, Tolerance,
};
use congruence_schema::{Confidence, Flag, Hash, Status, Verdict};

use crate::{BOUND, on};

/// Three stretches, the last of them ragged, with the poison's bits among them.
fn shard() -> Patterns {
    Patterns::shard(Dtype::Float32, POISON % 7_001, 7_001).unwrap()
}

fn inputs() -> Vec<f32> {
    (POISON % 7_001..=u32::MAX).step_by(7_001).map(f32::from_bits).collect()
}

fn swept(op: Op, output: &[f32], declared: Tolerance) -> Verdict {
    let mut sweeping = Sweeping::new(shard(), Some(&on(op, &[0.0])), &[Some(declared)]);
    for stretch in Sweeping::stretches(shard()) {
        let part = Tensor::from_f32(&[stretch.len()], output[stretch].to_vec()).unwrap();
        sweeping.take(vec![Stretch { outputs: vec![Some(part)], oracle: None }]);
    }
    sweeping.verdicts().remove(0)
}

#[test]
fn its_figures_are_those_of_one_judgement_of_every_input() {
    // No NaN's payload is passed on, which a whole judgement would take for the poison.
    let plain = |y: f32| if y.is_nan() { -f32::NAN } else { y };
    type Kernel = fn(f32) -> f32;
    let kernels: [(Op, Kernel, Status); 3] = [
        (Op::Exp, libm::expf, Status::PassErrorBound),
        (Op::Sigmoid, |x| libm::expf(x) / (1.0 + libm::expf(x)), Status::Fail),
        (Op::Relu, |x| x.max(0.0), Status::Fail),
    ];
    for (op, kernel, status) in kernels {
        let (x, y) = (inputs(), Vec::from_iter(inputs().into_iter().map(kernel).map(plain)));
        let (call, output) = (on(op, &x), Tensor::from_f32(&[y.len()], y.clone()).unwrap());
        let (whole, sweep) =
            (Expected::of_reference(&call).judge(&output, BOUND), swept(op, &y, BOUND));
        let figures = |it: &Verdict| {
            let counts = [it.total_floats, it.diverged_count, it.max_ulp, it.outside_bound_count];
            let rounded = [it.correctly_rounded_ours, it.correctly_rounded_stock];
            // A sweep does not sum the values where the bits agree, so it names no RMS.
            let tightest =
                Vec::from_iter(it.tightest.iter().filter(|it| !it.starts_with("rms")).cloned());
            let sizes = (it.abs_max, it.max_bound_ratio, it.ulp_histogram.clone(), tightest);
            (it.status, it.accuracy_class, it.flags.clone(), counts, rounded, sizes)
        };
        assert_eq!((figures(&sweep), sweep.status), (figures(&whole), status), "{op}");
        let [ours, due] = [&sweep, &whole].map(|it| it.mean_abs_err_ours.unwrap().0);
        assert!(ours == due || (ours / due - 1.0).abs() < 1e-9, "{op}: {ours} and {due}");
        for (ours, due) in [
            (&sweep.worst[0], &whole.worst[0]),
            (sweep.first.as_ref().unwrap(), whole.first.as_ref().unwrap()),
        ] {
            assert_eq!(ours.index, [x[due.index[0]].to_bits() as usize], "{op}");
        }
        assert!(
            !sweep.causes.is_empty()
                && sweep.causes.iter().all(|it| it.confidence == Confidence::Likely)
        );
    }
}

#[test]
fn the_worst_input_is_the_one_that_a_plain_loop_finds() {
    let y = Vec::from_iter(inputs().into_iter().map(libm::tanhf));
    let error = |(x, y): (f32, &f32)| {
        let truth = f64::from(x).tanh();
        let binade = truth.abs().log2().floor().max(-126.0);
        ((f64::from(*y) - truth).abs() / (binade - 23.0).exp2(), x.to_bits())
    };
    let errors = inputs().into_iter().zip(&y).map(error).filter(|it| !it.0.is_nan());
    let (ulps, at) =
        errors.reduce(|worst, next| if next.0 > worst.0 { next } else { worst }).unwrap();

    let sweep = swept(Op::Tanh, &y, BOUND).sweep.unwrap();
    assert!(ulps > 1.0 && (sweep.max_error_ulp.unwrap().0 - ulps).abs() < 1e-6, "{sweep:?} {ulps}");
    assert_eq!(sweep.worst_inputs[0].input, format!("{at:#010x}"));
    assert!(sweep.worst_inputs.is_sorted_by(|a, b| a.error_ulp >= b.error_ulp));
}

#[test]
fn one_wrong_bit_at_either_end_of_a_piece_or_a_stretch_fails_and_changes_the_hash() {
    let right = crate::reference(&on(Op::Neg, &inputs()));
    let sound = swept(Op::Neg, &right, Tolerance::Exact);
    let chain = |chain: Hash, piece: &[f32]| {
        let piece = Hash::of(Vec::from_iter(piece.iter().flat_map(|y| y.to_le_bytes())));
        Hash::of([chain.0, piece.0].concat())
    };
    let hash = right.chunks(8_192).fold(Hash([0; 32]), chain);
    assert_eq!(
        (sound.status, &sound.output_sha256),
        (Status::BitIdentical, &Some(hash.to_string()))
    );

    for at in [0, 8_191, 8_192, Sweeping::STRETCH - 1, Sweeping::STRETCH, right.len() - 1] {
        let mut wrong = right.clone();
        wrong[at] = f32::from_bits(wrong[at].to_bits() ^ 1);
        let verdict = swept(Op::Neg, &wrong, Tolerance::Exact);
        assert_eq!((verdict.status, verdict.diverged_count), (Status::Fail, Some(1)), "{at}");
        assert_eq!(verdict.first.unwrap().index, [inputs()[at].to_bits() as usize]);
        assert!(
            verdict.output_sha256 != sound.output_sha256
                && verdict.oracle_sha256 == sound.oracle_sha256
        );
    }
}

#[test]
fn poison_is_unwritten_unless_the_input_had_its_payload() {
    let mut passed_on = Vec::from_iter(inputs().into_iter().map(f32::abs));
    assert!(passed_on.iter().any(|y| y.to_bits() == POISON));
    let verdict = swept(Op::Abs, &passed_on, BOUND);
    assert!(verdict.agrees() && verdict.causes[0].cause == "nan_payload", "{verdict:?}");

    *passed_on.last_mut().unwrap() = f32::from_bits(POISON);
    let verdict = swept(Op::Abs, &passed_on, BOUND);
    assert!(verdict.status == Status::Fail && verdict.flags.contains(&Flag::UnwrittenOutput));
}

#[test]
fn a_kernel_that_misses_a_stretch_gets_no_verdict_and_the_others_keep_theirs() {
    let call = on(Op::Abs, &inputs());
    for missed in 0..3 {
        let mut sweeping = Sweeping::new(shard(), Some(&call), &[Some(Tolerance::Exact); 2]);
        for (nth, stretch) in Sweeping::stretches(shard()).enumerate() {
            let output = Some(call.reference().part(stretch));
            let outputs = vec![output.clone().filter(|_| nth != missed), output];
            sweeping.take(vec![Stretch { outputs, oracle: None }]);
        }
        let statuses = Vec::from_iter(sweeping.verdicts().iter().map(|it| it.status));
        assert_eq!(statuses, [Status::Error, Status::BitIdentical]);
    }
}

#[test]
fn shards_have_every_pattern_once_between_them() {
    for count in [1, 3, 1_000, 1_024] {
        let shards =
            |dtype| (0..count).map(move |index| Patterns::shard(dtype, index, count).unwrap());
        assert_eq!(shards(Dtype::Float32).map(Patterns::count).sum::<usize>(), 1 << 32);
        let bits = shards(Dtype::Bfloat16).map(|it| it.tensor(&[it.count()]).unwrap());
        let mut all: Vec<u64> =
            bits.flat_map(|it| (0..it.len()).map(move |at| it.bits(at))).collect();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..1 << 16));
    }
    assert_eq!(Patterns::shard(Dtype::Float64, 0, 1), None);
}
