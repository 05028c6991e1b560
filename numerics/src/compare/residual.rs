//! The test of a factorisation or a solution, which is right if it fits the input, however far it is from truth.

use congruence_schema::{
    Cause, CauseName, Confidence, Flag, Outcome, Real, Status, Verdict, grouped,
};
use rayon::prelude::*;

use super::{Miss, OutputTruth, Pair};
use crate::{Call, Format, Tensor, Truth};

impl OutputTruth<'_> {
    /// Each value, with what storing it may have cost.
    fn stored(&self, values: impl Iterator<Item = f64>) -> Vec<Truth> {
        let allowance = |value: f64| self.format.spacing(value) / 2.0 + self.blur(value);
        values.map(|value| Truth { value, allowance: allowance(value) }).collect()
    }

    /// Which elements are right, if the output is a list of reals in any order.
    fn right_items(&self, values: impl Iterator<Item = f64>) -> Option<Vec<bool>> {
        let call = self.call.filter(|it| it.is_list())?;
        Some(call.entry.definition.right_items?(call, &self.stored(values)))
    }

    /// Why such a list is wrong, if it is.
    pub(super) fn miss_in_list(&self, values: impl Iterator<Item = f64>) -> Option<Miss> {
        let count = self.right_items(values)?.into_iter().filter(|is_right| !is_right).count();
        let sentence = format!(
            "In any order of the list, {} elements are of no item that is due, or of one that it has already.",
            grouped(count as u64)
        );
        (count > 0).then_some(Miss { count, sentence, factor: None })
    }

    /// Each matrix's residual over its limit, if the op has one. It is NaN for a matrix that is not finite.
    fn residuals(&self, values: impl Iterator<Item = f64>) -> Option<Vec<f64>> {
        let call = self.call?;
        let residual = call.entry.definition.residual.filter(|_| !call.gives_wholes())?;
        let values = self.stored(values);
        let of = |(number, matrix): (usize, &[Truth])| match matrix
            .iter()
            .all(|it| it.value.is_finite())
        {
            true => residual(call, number, matrix),
            false => f64::NAN,
        };
        Some(
            values
                .par_chunks(values.len() / call.numbers(["rows"])[0])
                .enumerate()
                .map(of)
                .collect(),
        )
    }

    /// Why an output misses by its residual, if it does. What is not finite is for each element's own test.
    pub(super) fn miss_in_residual(&self, values: impl Iterator<Item = f64>) -> Option<Miss> {
        let all = self.residuals(values)?;
        let failing = || all.iter().enumerate().filter(|it| *it.1 > 1.0);
        let (number, &worst) = failing().max_by(|a, b| a.1.total_cmp(b.1))?;
        let sentence = format!(
            "In {} of {} matrices the result does not fit the input. In matrix {number} its residual is {} times the limit.",
            grouped(failing().count() as u64),
            grouped(all.len() as u64),
            Real(worst),
        );
        Some(Miss {
            count: failing().count() * (self.truths().len() / all.len()),
            sentence,
            factor: None,
        })
    }

    /// For each element, the value farthest from truth among the sides whose matrix or item fits the input.
    pub(super) fn fitting(&self, Pair { ours, stock }: Pair) -> Option<Vec<Truth>> {
        let fits = |side: &Tensor| {
            self.right_items(side.values()).or_else(|| {
                let all = self.residuals(side.values())?;
                Some((0..side.len()).map(|at| all[at / (side.len() / all.len())] <= 1.0).collect())
            })
        };
        let (sides, mut readings) =
            ([(ours, fits(ours)?), (stock, fits(stock)?)], self.truths().to_vec());
        for (side, fits) in sides {
            for (at, x) in side.values().enumerate().filter(|it| fits[it.0]) {
                let truth = self.at(at).truth.value;
                if (x - truth).abs() > (readings[at].value - truth).abs() {
                    readings[at].value = x;
                }
            }
        }
        Some(readings)
    }
}

impl Call {
    /// Why a kernel's outputs do not go together, as a q and an r with unlike signs do not. Each may be right alone.
    pub fn mismatch(&self, outputs: &[Tensor]) -> Option<String> {
        if let (true, [list, counts, ..]) = (self.entry.definition.is_counted, outputs) {
            return self.miscount(list, counts);
        }
        let (together, [first, second]) = (self.entry.definition.together?, outputs) else {
            return None;
        };
        let lens = self.outputs().map(|(.., shape)| shape.iter().product::<usize>());
        lens.eq([first.len(), second.len()]).then_some(())?;
        // A file may hold 16-bit results in a wider dtype.
        let stored = |output: &Tensor| {
            let formats =
                [output.dtype(), self.dtype()].map(|it| Format::of(it).unwrap_or_default());
            let allowance = |x: f64| formats[0].spacing(x).max(formats[1].spacing(x)) / 2.0;
            Vec::from_iter(
                output.values().map(|value| Truth { value, allowance: allowance(value) }),
            )
        };
        let ([rows], both) = (self.numbers(["rows"]), [first, second].map(stored));
        let misses = |&number: &usize| {
            let found =
                both.each_ref().map(|it| &it[number * it.len() / rows..][..it.len() / rows]);
            found.iter().copied().flatten().all(|it| it.value.is_finite())
                && together(self, number, found) > 1.0
        };
        let missing: Vec<usize> = (0..rows).into_par_iter().filter(misses).collect();
        let names = Vec::from_iter(self.outputs().map(|it| it.0)).join(" and ");
        Some(format!(
            "In {} of {} matrices {names} together do not give the input, first in matrix {}.",
            grouped(missing.len() as u64),
            grouped(rows as u64),
            missing.first()?,
        ))
    }

    /// Fails the verdict of its own output for that, unless that has failed already.
    pub fn judge_together(&self, outputs: &[Tensor], verdict: &mut Verdict) {
        let remedy = match self.entry.definition.is_counted {
            true => "Count each item as it is written.",
            false => "Where one output takes another sign or pivot, change the other to match.",
        };
        fail_for(verdict, || self.mismatch(outputs), remedy);
    }
}

/// Fails a verdict that has not failed yet, if there is a reason that no one element shows.
pub(crate) fn fail_for(
    verdict: &mut Verdict,
    reason: impl FnOnce() -> Option<String>,
    remedy: &str,
) {
    let Some(evidence) = (verdict.outcome() < Outcome::Error).then(reason).flatten() else {
        return;
    };
    if verdict.status != Status::BitIdentical {
        (verdict.status, verdict.failed_count) = (Status::Fail, verdict.diverged_count);
    }
    verdict.flags.insert(Flag::ExcessError);
    verdict.tightest.clear();
    verdict.notes.push(evidence.clone());
    let (cause, remedy) = (CauseName::WrongVariant.to_string(), remedy.to_owned());
    verdict.causes = vec![Cause { cause, confidence: Confidence::Likely, evidence, remedy }];
}
