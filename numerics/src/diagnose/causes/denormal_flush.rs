//! Subnormal inputs or results became zero.

use std::collections::HashSet;

use congruence_schema::CauseName::{DenormalFlush, NanIntroduced, Nondeterminism};
use congruence_schema::{Confidence, Verdict, grouped};
use itertools::iproduct;

use super::other_call::MAX_WORK;
use crate::compare::OutputTruth;
use crate::diagnose::mismatch::is_flushed;
use crate::diagnose::{Account, Choice, Claim, Comparison, Finding, Mismatch, Side, counted};
use crate::{Call, Format, Tensor};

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

/// Puts a flush first, in place of causes that are not proven, if the bound would admit a kernel that flushes. A few
/// such elements lose all their digits, which many a fault comes near to.
pub(in crate::diagnose) fn inspect_call(comparison: &Comparison, verdict: &mut Verdict) {
    let first = verdict.causes.first();
    if first
        .is_some_and(|it| it.confidence == Confidence::Proven || it.cause == DenormalFlush.as_str())
    {
        return;
    }
    let is_outside = verdict.outside_bound_count.is_some_and(|count| count > 0);
    let Some(evidence) = is_outside.then(|| admitted_if_flushed(comparison)).flatten() else {
        return;
    };
    let kept = [Nondeterminism, NanIntroduced].map(|it| it.as_str());
    verdict.causes.retain(|it| kept.contains(&it.cause.as_str()));
    let finding = Finding::likely(DenormalFlush, Side::Candidate, 0.0, evidence, REMEDY);
    verdict.causes.insert(0, finding.into());
}

fn admitted_if_flushed(comparison: &Comparison) -> Option<String> {
    let (call, truth, output) = (comparison.call?, comparison.truth?, comparison.pair.ours);
    let (least, library) = (Format::F32.least_normal(), comparison.library());
    // In a type of less range, its subnormals are no smaller than the errors of real faults.
    (truth.format.least_normal() == least && call.work() <= MAX_WORK).then_some(())?;
    let is_tiny = |x: &f64| Format::F32.is_subnormal(*x);
    let inputs = call.inputs().filter_map(|(_, x)| x.as_f32()).flatten();
    let given: HashSet<u64> =
        inputs.map(|&x| f64::from(x)).filter(is_tiny).map(f64::to_bits).collect();
    // A comparison takes subnormals for equal, and may pass on any of them. Arithmetic that flushes gives none.
    let gives_none = output.values().filter(is_tiny).all(|x| given.contains(&x.to_bits()));
    // Each operation can lose up to the least normal value.
    let lost = if gives_none { least * (1 + call.work() / output.len()) as f64 } else { 0.0 };
    let wrong = truth.outside(library, output.values()).count();
    let left = |truth: &OutputTruth| {
        let is_far = |&at: &usize| {
            let mark = truth.under(library, at);
            let error = mark.error(output.value(at));
            error.is_infinite() || error > mark.truth.allowance + lost
        };
        truth.outside(library, output.values()).filter(is_far).take(wrong / 10 + 1).count()
    };

    // Where nearly all values are tiny, so are the errors of any fault.
    let large = output.values().filter(|x| x.abs() > 16.0 * lost.max(least)).count();
    (wrong > 0 && large > wrong + output.values().filter(is_tiny).count()).then_some(())?;
    let other = (!given.is_empty()).then(|| with_inputs_flushed(call)).flatten();
    let other = other.as_ref().and_then(|it| OutputTruth::new(it, truth.format));
    let each = other.iter().map(|it| (left(it), true)).chain([(left(truth), false)]);
    let (left, inputs) = each.min_by_key(|it| it.0).filter(|it| 10 * it.0 <= wrong)?;
    let does = Flush { inputs, results: gives_none, keeps_sign: true }.account().does;
    let but = if left == 0 { String::new() } else { format!(" but {}", grouped(left as u64)) };
    Some(format!(
        "It seems that the candidate {does}. It is outside the bound in {}, and a flush accounts for all of them{but}.",
        counted(wrong, "element")
    ))
}

fn with_inputs_flushed(call: &Call) -> Option<Call> {
    let flush = |x: &Tensor| {
        let each = x.as_f32()?.iter().map(|&x| flushed(Format::F32, x.into(), true) as f32);
        Tensor::from_f32(x.shape(), each.collect()).ok()
    };
    let inputs = call.inputs().map(|(name, x)| (name, flush(x).unwrap_or_else(|| x.clone())));
    call.changed(inputs.collect(), call.attributes()).ok()
}
