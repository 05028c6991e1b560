//! Subnormal inputs or results became zero.

use congruence_schema::CauseName::DenormalFlush;
use itertools::iproduct;

use crate::diagnose::mismatch::is_flushed;
use crate::diagnose::{Account, Choice, Claim, Finding, Mismatch};
use crate::{Format, Tensor};

const REMEDY: &str = "Turn off flush-to-zero (nvcc --ftz=false, no -ffast-math, MXCSR's FTZ and DAZ bits), or accept an absolute tolerance of the least normal value.";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) struct Flush {
    inputs: bool,
    results: bool,
    keeps_sign: bool,
}

impl Flush {
    pub(in crate::diagnose) const ALL: Self =
        Self { inputs: true, results: true, keeps_sign: true };

    #[inline]
    pub(in crate::diagnose) fn input(self, format: Format, x: f64) -> f64 {
        if self.inputs { flushed(format, x, self.keeps_sign) } else { x }
    }

    #[inline]
    pub(in crate::diagnose) fn result(self, format: Format, x: f64) -> f64 {
        if self.results { flushed(format, x, self.keeps_sign) } else { x }
    }

    pub(in crate::diagnose) fn account(self) -> Account {
        let what = match (self.inputs, self.results) {
            (true, true) => "inputs and results",
            (true, false) => "inputs",
            _ => "results",
        };
        Account::new(DenormalFlush, format!("flushes subnormal {what} to zero"), REMEDY)
    }
}

fn flushed(format: Format, x: f64, keeps_sign: bool) -> f64 {
    if format.is_subnormal(x) { 0.0_f64.copysign(if keeps_sign { x } else { 1.0 }) } else { x }
}

pub(super) fn choices() -> Vec<Choice> {
    let all = iproduct!([(false, true), (true, true), (true, false)], [true, false]);
    let flush = |((inputs, results), keeps_sign)| Flush { inputs, results, keeps_sign };
    all.map(flush).map(Choice::Flush).collect()
}

/// The baseline with its subnormals flushed is the suspect.
pub(super) fn inspect_whole(mismatch: &Mismatch) -> Option<Finding> {
    let format = mismatch.format?;
    let test = |keeps_sign| {
        mismatch.gives_exactly(|at| flushed(format, mismatch.baseline.value(at), keeps_sign))
    };
    let found = [true, false].into_iter().filter_map(test).find(|found| found.proves)?;
    Some(mismatch.matched(DenormalFlush, "with every subnormal made zero", found, REMEDY))
}

/// Zeros for subnormals, in an output that holds no subnormal.
pub(super) fn inspect(mismatch: &mut Mismatch) -> Option<Finding> {
    let format = mismatch.format?;
    let holds_one = || mismatch.suspect.values().any(|x| format.is_subnormal(x));
    let zeros = mismatch.wrong_where(|suspect, _| suspect == 0.0);
    // In a narrow type a region of zeros covers some subnormals by chance.
    let sides = [mismatch.suspect, mismatch.baseline];
    let least = format.least_normal();
    let flushed =
        zeros.filter_values(sides, |suspect, baseline| is_flushed(suspect, baseline, least));
    if 2 * flushed.len() <= zeros.len() || holds_one() {
        return None;
    }
    inspect_zeros(mismatch)
}

/// Zeros for subnormals, whatever else the output holds.
pub(super) fn inspect_zeros(mismatch: &mut Mismatch) -> Option<Finding> {
    let Claim { side, elements, place, size, .. } = mismatch.excuse(Mismatch::is_flushed)?;
    let against = mismatch.against;
    let evidence = format!(
        "The {side} holds zero in {elements} where {against} has a subnormal, first at {place}."
    );
    Some(Finding::likely(DenormalFlush, side, size, evidence, REMEDY))
}

/// A function of one input that is wrong wherever that is subnormal, whatever it gives there.
pub(super) fn inspect_arguments(mismatch: &mut Mismatch, x: &Tensor) -> Option<Finding> {
    let tiny = |at: usize| Format::F32.is_subnormal(x.value(at));
    let all = (0..x.len()).filter(|&at| tiny(at)).count();
    // Only if the other inputs, which are right, are many.
    (mismatch.wrong().all(tiny) && 2 * all <= x.len()).then_some(())?;
    let Claim { side, elements, place, size, .. } = mismatch.excuse(|_, at| tiny(at))?;
    let evidence = format!(
        "The {side} is wrong in {elements}, first at {place}, and in every one x is subnormal. It takes them for zero, or reads their exponent as a normal number's."
    );
    let remedy = "Scale a subnormal argument up first, or turn off flush-to-zero where the platform lets you.";
    Some(Finding::likely(DenormalFlush, side, size, evidence, remedy))
}
