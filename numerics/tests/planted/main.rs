//! Plants random causes over ops, shapes and dtypes, and scores the diagnosis against them.
//!
//! The kernels here share no code with the diagnosis or the zoo, so a cause is not found merely
//! because both sides spell it the same way. `-- --nocapture` prints the scores and every miss;
//! `PLANTED_SEED=N PLANTED_TRIALS=1` repeats one.

mod arithmetic;
mod correct;
mod kernels;
mod numerical;
mod plant;
mod problem;
mod random;
mod structural;
mod trial;

use rayon::prelude::*;

use crate::trial::{Score, Trial};

const CAUSES: [&str; 20] = [
    "nondeterminism",
    "overflow",
    "nan_introduced",
    "nan_dropped",
    "denormal_flush",
    "unwritten_output",
    "wrong_variant",
    "layout",
    "index_error",
    "tail",
    "reduced_precision",
    "rounding_mode",
    "scale_or_offset",
    "cancellation",
    "reduction_order",
    "fma_contraction",
    "approximate_function",
    "signed_zero",
    "nan_payload",
    "unexplained",
];

#[test]
fn planted_causes_are_named_and_correct_kernels_agree() {
    let (first, count) = (setting("PLANTED_SEED", 0), setting("PLANTED_TRIALS", 1000));
    let plants: Vec<_> = structural::plants().into_iter().chain(numerical::plants()).collect();
    let trials: Vec<Trial> =
        (first..first + count).into_par_iter().map(|seed| trial::run(seed, &plants)).collect();
    let scores: Vec<&Score> = trials.iter().filter_map(|trial| trial.score.as_ref()).collect();

    println!(
        "{:22}{:>8}{:>13}{:>8}{:>11}",
        "planted", "trials", "first right", "proven", "same bits"
    );
    for cause in CAUSES {
        print_row(cause, trials.iter().filter(|trial| trial.cause == cause));
    }
    print_row("all", trials.iter());
    let list = |kind: &str, missed: fn(&Score) -> bool| {
        let misses = scores.iter().filter(|score| missed(score));
        misses.inspect(|score| println!("{kind}: {}", score.line)).count()
    };
    let failed = list("correct but failed", |score| score.correct_but_failed);
    let agreed = list("faulty but agreed", |score| score.faulty_but_agreed);
    let misproven = list("wrong proof", |score| score.wrong_proof);
    let misnamed = list("wrong first cause", |score| !score.first_is_right);

    assert!(
        failed + agreed + misproven == 0 && 20 * misnamed <= scores.len(),
        "of {} trials, {failed} correct kernels failed, {agreed} faulty ones agreed, {misproven} \
         had a wrong proof, and {misnamed} had a wrong first cause (5% may)",
        scores.len()
    );
    // A short run that repeats one miss cannot reach every cause.
    if count >= 10 * CAUSES.len() as u64 {
        for cause in CAUSES {
            let scored = |trial: &Trial| trial.cause == cause && trial.score.is_some();
            assert!(trials.iter().any(scored), "{cause} was never planted");
        }
    }
}

#[test]
fn correct_kernels_raise_no_alarm() {
    let (first, count) = (setting("PLANTED_SEED", 0), setting("PLANTED_TRIALS", 1500));
    let cells: Vec<_> = (first..first + count).into_par_iter().map(correct::run).collect();
    let list = |kind: &str, alarm: fn(&correct::Cell) -> &Option<String>| {
        cells.iter().flat_map(alarm).inspect(|line| println!("{kind}: {line}")).count()
    };
    let (with_op, bare) =
        (list("alarm", |it| &it.with_op), list("alarm with no op", |it| &it.bare));
    let differing = cells.iter().filter(|cell| cell.differs).count();
    println!("{count} cells, {differing} with other bits: {with_op} alarms, and {bare} with no op");
    assert_eq!(with_op, 0);
    // With no truth, stored scores or a stored mean can leave two correct kernels as far apart as a fault.
    assert!(100 * bare <= cells.len() + 100 && 3 * differing + 50 > cells.len());
}

/// Near-equal values and short rows, on which a fault gives the same bits by chance, and rows whose
/// shifted logits or centred values all round one way.
#[test]
fn correct_kernels_that_look_like_faults_raise_no_alarm() {
    for seed in [536, 11_267, 11_283, 16_460, 19_590, 1_007_011, 1_061_457, 1_075_526] {
        assert_eq!(correct::run(seed).with_op, None);
    }
}

/// An f16 accumulator is finer than a bf16 output, and still too narrow for a sum.
#[test]
fn an_accumulator_finer_than_the_output_is_still_a_fault() {
    let plants: Vec<_> = structural::plants().into_iter().chain(numerical::plants()).collect();
    let score = trial::run(2_004_450, &plants).score.unwrap();
    assert!(score.proven && !score.faulty_but_agreed, "{}", score.line);
}

/// Rope's `attention_factor` can be solved to fit it.
#[test]
fn a_reference_that_truncates_is_not_taken_for_another_call() {
    let plants: Vec<_> = structural::plants().into_iter().chain(numerical::plants()).collect();
    let score = trial::run(2_004_591, &plants).score.unwrap();
    assert!(score.first_is_right && !score.correct_but_failed, "{}", score.line);
}

fn print_row<'a>(name: &str, trials: impl Iterator<Item = &'a Trial> + Clone) {
    let scores = trials.clone().filter_map(|trial| trial.score.as_ref());
    let scored = scores.clone().count();
    let right = scores.clone().filter(|score| score.first_is_right).count();
    let proven = scores.filter(|score| score.proven).count();
    println!("{name:22}{scored:>8}{right:>13}{proven:>8}{:>11}", trials.count() - scored);
}

fn setting(name: &str, default: u64) -> u64 {
    let Ok(text) = std::env::var(name) else { return default };
    text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
}
