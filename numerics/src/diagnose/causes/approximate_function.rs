//! Another implementation of exp, tanh, division and the like.

use congruence_schema::CauseName::ApproximateFunction;
use itertools::Itertools;

use super::{tail, unexplained};
use crate::diagnose::{Account, Choice, Claim, Comparison, Finding, Mismatch, Traits, spread};
use crate::{Library, Tensor};

const REMEDY: &str = "Math libraries differ in their last bits. For the same bits, use one implementation on both sides.";
const FAST_REMEDY: &str = "Use the precise function in place of the fast one (no --use_fast_math, __expf or low-order polynomial), or state the tolerance that its maker promises.";

/// Math functions that can be replayed, beside the reference's own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Functions {
    Rounded,
    Host,
    Musl,
    /// exp and log by way of base two, as GPUs have them.
    Exp2,
}

impl Functions {
    pub(in crate::diagnose) fn account(self) -> Account {
        let does = match self {
            Self::Rounded => "has the textbook formula with correctly rounded functions",
            Self::Host => "has the textbook formula with this host's C library",
            Self::Musl => "has the textbook formula with FreeBSD's functions",
            Self::Exp2 => "takes exp and log by way of exp2 and log2",
        };
        Account::new(ApproximateFunction, does, REMEDY)
    }
}

pub(in crate::diagnose) fn reciprocal() -> Account {
    let remedy = "For the same bits, divide on both sides (nvcc --prec-div=true, no -ffast-math).";
    Account::new(ApproximateFunction, "multiplies by a reciprocal", remedy)
}

pub(super) fn choices(traits: &Traits) -> Vec<Choice> {
    let all = [Functions::Rounded, Functions::Host, Functions::Musl, Functions::Exp2];
    all.into_iter().filter(|_| traits.functions).map(Choice::Functions).collect()
}

pub(super) fn presumed(comparison: &Comparison) -> Finding {
    let why = "as two math libraries would. None of those that were tried gives both";
    unexplained::by_extent(comparison, ApproximateFunction, why, REMEDY)
}

/// The same, where a recipe does give both sides, and may do so by chance.
pub(in crate::diagnose) fn guessed(comparison: &Comparison) -> Finding {
    let why =
        "as two math libraries would. Too few elements differ to tell that from any other cause";
    unexplained::by_extent(comparison, ApproximateFunction, why, REMEDY)
}

/// A function that is further off than the bound allows, and is still that function.
pub(in crate::diagnose) fn inspect(mismatch: &Mismatch, traits: &Traits) -> Option<Finding> {
    let call = mismatch.comparison.call?;
    let has_function =
        traits.functions || call.op() == crate::Op::Sqrt || (traits.divides && !traits.only_sums());
    let relative =
        |at: usize| mismatch.gap(at) / (mismatch.baseline.value(at).abs() + mismatch.typical);
    let worst = mismatch.wrong().map(relative).fold(0.0, f64::max);
    (has_function && worst < 0.1).then_some(())?;
    let within = |library, slack: f64| {
        let Some(truth) = mismatch.comparison.truth else { return false };
        let ratio = |at| truth.under(library, at).ratio(mismatch.suspect.value(at));
        mismatch.wrong().all(|at| ratio(at) <= slack)
    };
    let is_of_x = traits.unit == 1 && call.inputs().map(|(_, x)| x.len()).eq([mismatch.len()]);
    // Attention's bound is so wide that any faint fault is within a few times it.
    let is_telling = !(traits.sums && traits.fuses || within(Library::Standard, 1.0));
    let sign = if is_telling && within(Library::Standard, 16.0) && mismatch.format?.digits() > 20 {
        "That is a few times what a precise library is allowed"
    } else if is_telling && within(Library::Wgsl, 1.0) {
        "That is within what WGSL promises of its functions"
    } else if is_of_x && is_smooth(mismatch, call.first_input()) {
        "The error is a smooth function of x"
    } else if traits.functions && still_sums_to_one(mismatch, worst) {
        "Each row still sums to 1, so the error is in exp"
    } else {
        return None;
    };
    let (side, size) = (mismatch.side, mismatch.largest_error());
    let evidence = format!("The {side} is up to {size:.2e} from {}. {sign}.", mismatch.against);
    Some(Finding::likely(ApproximateFunction, side, size, evidence, FAST_REMEDY))
}

/// Takes the wrong elements that a GPU's functions account for. The error is left out of the ranking,
/// since whatever else is wrong is further past its allowance.
pub(super) fn inspect_loose(mismatch: &mut Mismatch) -> Option<Finding> {
    let truth = mismatch.comparison.truth?;
    let admitted = |&at: &usize| truth.under(Library::Wgsl, at).admits(mismatch.suspect.value(at));
    // A zero has lost every digit, however small the true value is.
    let nonzero = mismatch.wrong().filter(|&at| mismatch.suspect.value(at) != 0.0);
    let loose = nonzero.filter(admitted).collect_vec();
    let Claim { side, elements, .. } = mismatch.excuse(|_, at| loose.binary_search(&at).is_ok())?;
    let evidence = format!(
        "In {elements} more, the {side} leaves the bound and stays within what WGSL promises of its functions."
    );
    Some(Finding::likely(ApproximateFunction, side, 0.0, evidence, FAST_REMEDY))
}

/// Whether near inputs have near errors, which noise and misplaced values do not.
fn is_smooth(mismatch: &Mismatch, x: &Tensor) -> bool {
    let error = |at: usize| {
        let (suspect, baseline) = mismatch.values(at);
        (x.value(at), (suspect - baseline) / (baseline.abs() + mismatch.typical))
    };
    let errors = spread(mismatch.len(), 1 << 16).map(error).filter(|(x, it)| (x + it).is_finite());
    let errors = errors.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
    let steps: f64 = errors.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs()).sum();
    // Independent errors differ from their neighbours by more than their own size.
    errors.len() >= 32 && steps < 0.7 * errors.iter().map(|(_, error)| error.abs()).sum::<f64>()
}

fn still_sums_to_one(mismatch: &Mismatch, worst: f64) -> bool {
    let Some(logarithmic) = tail::probability_rows(mismatch) else { return false };
    let slack = worst / (8.0 * mismatch.cols() as f64).sqrt() / 8.0;
    let is_whole = |at| (tail::row_mass(mismatch.suspect, at, logarithmic) - 1.0).abs() < slack;
    4 * mismatch.wrong.len() >= mismatch.len() && mismatch.some_wrong(16).all(is_whole)
}
