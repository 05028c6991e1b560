//! One seed's trial: a plant, a reference, the ground truth, and the check's score against it.

use congruence_numerics::{Call, Check, Dtype, Format, Op, Tensor};
use congruence_schema::Confidence;

use crate::CAUSES;
use crate::arithmetic::{Kernel, Library, Order};
use crate::plant::{Bench, FUNCTIONS, FUSING, Families, NORMS, Plant, SOFTMAXES, SUMMING};
use crate::problem::Problem;
use crate::random::Random;

/// Differences that the kernel has with no fault in it.
const INNOCENT: [&str; 3] = ["reduction_order", "fma_contraction", "approximate_function"];
/// A proof of one of these fails the candidate even inside the bound.
const OUTRANK_THE_BOUND: [&str; 7] = [
    "unwritten_output",
    "wrong_variant",
    "layout",
    "index_error",
    "tail",
    "reduced_precision",
    "scale_or_offset",
];

pub struct Trial {
    pub cause: &'static str,
    /// None if the plant changed no bit.
    pub score: Option<Score>,
}

pub struct Score {
    pub first_is_right: bool,
    pub proven: bool,
    pub wrong_proof: bool,
    pub correct_but_failed: bool,
    pub faulty_but_agreed: bool,
    /// What was planted and what was said.
    pub line: String,
}

pub fn run(seed: u64, plants: &[Plant]) -> Trial {
    // Causes take turns, so that each weighs the same however many plants it has.
    let cause = CAUSES[(seed % CAUSES.len() as u64) as usize];
    let mut random = Random(Random(seed).next());
    let plant = random.pick(&plants.iter().filter(|p| p.cause == cause).collect::<Vec<_>>());
    let mut bench = bench(plant, random);
    let output = (plant.run)(&mut bench);
    Trial { cause, score: score(seed, plant, bench, &output) }
}

fn bench(plant: &Plant, mut random: Random) -> Bench {
    let family = random.pick(plant.ops);
    let op = random.pick(family);
    let dtypes = plant.dtypes.iter().flat_map(|&(dtype, weight)| vec![dtype; weight]);
    let dtype = random.pick(&dtypes.collect::<Vec<_>>());
    let mut kernel = Kernel::plain(if dtype == Dtype::Float64 { Format::F64 } else { Format::F32 });
    if !INNOCENT.contains(&plant.cause) && random.chance(0.3) {
        if among(SUMMING, op) && random.chance(0.7) {
            kernel.order = Order::any(&mut random);
        }
        kernel.fma = among(FUSING, op) && random.chance(0.5);
    }
    let problem = Problem::draw(op, dtype, &mut random);
    Bench { random, problem, kernel, rerun: None, detail: String::new() }
}

/// The other side, with the kernel that made it and the name of its kind.
fn reference(seed: u64, bench: &mut Bench, call: &Call) -> (Tensor, Kernel, &'static str) {
    let (problem, shape, random) = (&bench.problem, call.output_shape(), &mut bench.random);
    let mut kernel = Kernel::plain(bench.kernel.work);
    let single = kernel.work == Format::F32;
    if single {
        let own = Tensor::from_f64(shape, kernel.run(problem)).unwrap().cast(Dtype::Float32);
        let built_in = call.reference();
        // A difference that nobody planted would spoil the ground truth.
        let stray = (0..own.len()).find(|&at| own.bits(at) != built_in.bits(at));
        let stray = stray.map(|at| (at, own.value(at), built_in.value(at)));
        assert_eq!(stray, None, "seed {seed}: the plain {} is not the reference", problem.op);
    }
    match random.between(0, 9) {
        0 | 1 if single => {
            let kernel = Kernel::plain(Format::F64);
            return (Tensor::from_f64(shape, kernel.run(problem)).unwrap(), kernel, "f64");
        }
        2 | 3 if among(SUMMING, problem.op) => kernel.order = Order::any(random),
        4..=7 if single => return (call.reference(), kernel, "built-in"),
        _ => {}
    }
    (problem.store(shape, &kernel.run(problem)), kernel, "own")
}

fn score(seed: u64, plant: &Plant, mut bench: Bench, output: &[f64]) -> Option<Score> {
    let call = bench.problem.call();
    let (reference, other, kind) = reference(seed, &mut bench, &call);
    let Bench { mut random, problem, kernel, rerun, detail } = bench;
    let store = |values: &[f64]| problem.store(call.output_shape(), values);
    let (planted, healthy) = (store(output), store(&kernel.run(&problem)));
    let (rounded, rerun) = (reference.cast(problem.dtype), rerun.as_deref().map(store));
    let innocent = INNOCENT.contains(&plant.cause);
    let unplanted = rerun.as_ref().unwrap_or(if innocent { &rounded } else { &healthy });
    if planted == rounded || planted == *unplanted {
        return None;
    }

    let with_op = !plant.shows_without_op || random.chance(0.65);
    // Only truth can clear a candidate, and not every op has one in f64.
    let may_swap = with_op && !innocent && rerun.is_none() && problem.dtype != Dtype::Float64;
    let swapped = may_swap && random.chance(0.1);
    let (reference, candidate) =
        if swapped { (&planted, &rounded) } else { (&reference, &planted) };

    let background = innocent_differences(problem.op, kernel, other);
    let mut rightly_first = [&[plant.cause], plant.synonyms].concat();
    if swapped && plant.cause.starts_with("nan_") && plant.cause != "nan_payload" {
        // The table says only that the NaN is on one side.
        rightly_first.extend(["nan_introduced", "nan_dropped"]);
    }
    // The largest error comes first, and a fault may be no larger than the rounding around it.
    let noise = distance(&healthy, &rounded);
    if innocent || (rerun.is_none() && noise > 0.0 && 2.0 * noise >= distance(&planted, &healthy)) {
        rightly_first.extend(&background);
    }
    let present = [&rightly_first, plant.effects, &background].concat();

    let mut check = Check::new(reference, candidate);
    if with_op {
        check = check.of(&call);
    }
    // A second run with the same bits must not be taken for nondeterminism.
    if let Some(second) = rerun.as_ref().or(random.chance(0.1).then_some(candidate)) {
        check = check.rerun(second);
    }
    let checked = check.run().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let causes = &checked.verdict().causes;
    let proofs = causes.iter().filter(|said| said.confidence == Confidence::Proven);
    let proofs: Vec<&str> = proofs.map(|said| said.cause.as_str()).collect();
    let proven = proofs.contains(&plant.cause);
    let condemned = (proven && OUTRANK_THE_BOUND.contains(&plant.cause))
        || (with_op && leaves_the_bound(&call, &planted));

    let said = causes.iter().map(|said| format!("{} ({})", said.cause, said.confidence));
    let line = format!(
        "seed {seed}: {} \"{}\"{detail}, {} {} {}, {} against {kind} {}{}{}: {}, {}",
        plant.cause,
        plant.name,
        problem.op,
        call.shape_text(),
        problem.dtype,
        describe(kernel),
        describe(other),
        if with_op { "" } else { ", no op" },
        if swapped { ", reference wrong" } else { "" },
        checked.verdict().status,
        said.collect::<Vec<_>>().join(", "),
    );
    Some(Score {
        first_is_right: causes.first().is_some_and(|said| rightly_first.contains(&&*said.cause)),
        proven,
        wrong_proof: proofs.iter().any(|cause| !present.contains(cause)),
        correct_but_failed: with_op && (plant.correct || swapped) && !checked.agrees(),
        faulty_but_agreed: !plant.correct && !swapped && condemned && checked.agrees(),
        line,
    })
}

fn innocent_differences(op: Op, ours: Kernel, other: Kernel) -> Vec<&'static str> {
    // A wider reference rounds its sums and its functions elsewhere.
    let wider = ours.work != other.work;
    let calls_functions = among(&[FUNCTIONS, SOFTMAXES, NORMS, &[Op::Rope, Op::Attention]], op);
    let present = [
        among(SUMMING, op) && (wider || ours.order != other.order),
        ours.fma,
        ours.library != Library::Reference || (wider && calls_functions),
    ];
    INNOCENT.into_iter().zip(present).filter_map(|(cause, there)| there.then_some(cause)).collect()
}

pub fn among(families: Families, op: Op) -> bool {
    families.iter().any(|family| family.contains(&op))
}

/// The largest difference. A NaN on one side is infinitely far.
fn distance(a: &Tensor, b: &Tensor) -> f64 {
    let gap = |(a, b): (f64, f64)| match (a.is_nan(), b.is_nan()) {
        (false, false) if a != b => (a - b).abs(),
        (true, false) | (false, true) => f64::INFINITY,
        _ => 0.0,
    };
    a.values().zip(b.values()).map(gap).fold(0.0, f64::max)
}

/// Whether an element is outside its f32 allowance by more than any store could account for.
fn leaves_the_bound(call: &Call, output: &Tensor) -> bool {
    let format = Format::of(output.dtype()).unwrap();
    let truths = call.truth(congruence_numerics::Library::Standard);
    output.values().zip(truths).any(|(y, truth)| {
        let allowed = truth.allowance + format.spacing(truth.value.abs() + truth.allowance);
        // The call holds f64 inputs rounded to f32, so its truth is not theirs.
        format != Format::F64
            && format.round(truth.value).is_finite()
            && (y.is_nan() || (y - truth.value).abs() > allowed)
    })
}

pub fn describe(kernel: Kernel) -> String {
    let mut text = format!("{:?}", kernel.order);
    text.extend(kernel.fma.then_some("+fma"));
    text.extend((kernel.library != Library::Reference).then(|| format!("+{:?}", kernel.library)));
    text.extend((kernel.stores.1 != 0).then(|| format!("+stores {:06b}", kernel.stores.1)));
    text
}
