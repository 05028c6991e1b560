//! Checks with no truth: the default that takes its scale from the data, and `rms:R`.

use congruence_numerics::{Check, Checked, Dtype, Op, Tensor, Tolerance};
use congruence_schema::{Flag, Outcome};

use crate::{check, first, normal, on, tensor};

const SHAPE: [usize; 2] = [64, 256];

/// Normal values times `scale`, against what `change` makes of each with its position and some noise.
fn pair(dtype: Dtype, scale: f64, change: impl Fn(usize, f64, f64) -> f64) -> [Tensor; 2] {
    let (x, noise) = (normal(&SHAPE, 0), normal(&SHAPE, 1));
    let changed = (0..x.len()).map(|at| change(at, x.value(at), noise.value(at)));
    [x.values().collect(), changed.collect::<Vec<f64>>()].map(|values: Vec<f64>| {
        Tensor::from_f64(&SHAPE, values.iter().map(|x| x * scale).collect()).unwrap().cast(dtype)
    })
}

fn bare([reference, candidate]: &[Tensor; 2]) -> Checked {
    Check::new(reference, candidate).run().unwrap()
}

#[test]
fn the_verdict_is_the_same_at_any_scale() {
    for scale in [1e-12, 1.0, 1e12] {
        for (dtype, rounding) in [(Dtype::Float32, 1e-6), (Dtype::Bfloat16, 3e-3)] {
            let noisy = |size: f64| bare(&pair(dtype, scale, |_, x, noise| x + size * noise));
            assert_eq!(
                [noisy(rounding).word(), noisy(100.0 * rounding).word()],
                ["PASS_ABS_TOLERANCE", "FAIL"]
            );
        }
    }
}

#[test]
fn a_factor_of_about_one_rounding_fails() {
    let checked = bare(&pair(Dtype::Bfloat16, 1.0, |_, x, noise| 1.005 * x + 1e-3 * noise));
    assert_eq!((checked.word(), first(&checked).0), ("FAIL", "scale_or_offset"), "{checked}");
}

#[test]
fn one_noisy_row_fails_and_is_named() {
    let size = |at: usize| if at / 256 == 37 { 2e-2 } else { 1e-3 };
    let checked = bare(&pair(Dtype::Float16, 1.0, |at, x, noise| x + size(at) / 4.0 * noise));
    assert_eq!((checked.word(), first(&checked).0), ("FAIL", "unexplained"), "{checked}");
    assert!(checked.to_string().contains("row 37"), "{checked}");
}

#[test]
fn the_first_line_counts_the_elements_that_fail_and_not_all_that_differ() {
    let wrong = |at: usize| f64::from([5, 900, 7000].contains(&at));
    let checked = bare(&pair(Dtype::Float32, 1.0, |at, x, noise| x + 1e-6 * noise + wrong(at)));
    assert!(checked.verdict().diverged_count > Some(10_000));
    assert!(checked.headline().contains(": 3 of 16,384 outside"), "{checked}");
}

#[test]
fn rms_holds_the_whole_difference_to_a_share_of_the_reference() {
    let [reference, candidate] = pair(Dtype::Float32, 1e-6, |_, x, noise| x + 0.01 * noise);
    let passes = |candidate: &Tensor, share| {
        Check::new(&reference, candidate).within(Tolerance::Rms(share)).run().unwrap().agrees()
    };
    assert_eq!([passes(&candidate, 0.0095), passes(&candidate, 0.0105)], [false, true]);
    let holed =
        candidate.values().enumerate().map(|(at, x)| if at == 9 { f32::NAN } else { x as f32 });
    assert!(!passes(&tensor(&SHAPE, holed), 0.5));
}

#[test]
fn outputs_with_no_content_check_nothing_unless_truth_says_that_they_are_right() {
    for lost in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let output = tensor(&[2000], [lost; 2000]).cast(Dtype::Float16);
        let checked = bare(&[output.clone(), output]);
        assert_eq!((checked.word(), checked.agrees()), ("INCONCLUSIVE", false), "{checked}");
        assert!(checked.verdict().flags.contains(&Flag::NoContent));
    }
    let nans = tensor(&[2000], [f32::NAN; 2000]);
    let outcome = |x: f32| check(&on(Op::Log, &[x; 2000]), &nans, &nans).verdict().outcome();
    assert_eq!([outcome(-1.0), outcome(2.0)], [Outcome::Identical, Outcome::Failed]);
}

#[test]
fn single_steps_in_fp8_pass_where_they_are_scattered_and_fail_where_they_gather() {
    // Each value is a power of two, whose next step up is two roundings.
    let words = |moved: &dyn Fn(u64, u64) -> bool| {
        let word = |at: u64| 0x38 + (at * at / 7 % 3 * 8) + u64::from(moved(at / 300, at % 300));
        Tensor::from_bits(Dtype::Float8E4m3, &[512, 300], (0..512 * 300).map(word)).unwrap()
    };
    let against = |moved: &dyn Fn(u64, u64) -> bool| bare(&[words(&|_, _| false), words(moved)]);
    let scattered = against(&|row, col| (row * 31 + col) % 101 == 0);
    assert_eq!(scattered.cell.verdict.outcome(), Outcome::Close);
    for (gathered, place) in [
        (against(&|_, col| col == 299), "column 299"),
        (against(&|row, col| row / 16 == 5 && col / 16 == 3), "16x16 tile at [80, 48]"),
    ] {
        let verdict = gathered.cell.verdict;
        assert!(verdict.notes.iter().any(|it| it.contains(place)), "{:?}", verdict.notes);
        assert_eq!(verdict.outcome(), Outcome::Failed);
    }
}
