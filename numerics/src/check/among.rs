//! What a check claims when an ensemble of evaluations stands in for the op.

use congruence_schema::{AccuracyClass, CauseName, Confidence, Flag, Outcome, Status, Verdict};

use super::{Check, CheckError, refuse};
use crate::compare::{Pair, Spread, Survey};
use crate::{Tensor, Tolerance};

impl<'a> Check<'a> {
    /// Integers that every evaluation agrees on have no noise, and f64 could blur them.
    pub(super) fn spread<'b>(&self, pair: Pair<'b>) -> Result<Option<Spread<'b>>, CheckError>
    where
        'a: 'b,
    {
        let Some(ensemble) = self.ensemble.filter(|_| self.call.is_none()) else { return Ok(None) };
        if ensemble.tensors().any(|it| it.shape() != pair.ours.shape()) {
            return refuse("the ensemble has another shape than the outputs", "give it theirs");
        }
        let is_settled = || {
            ensemble.samples.iter().all(|errors| errors.values().all(|error| error == 0.0))
                && ensemble.truth.values().eq(pair.stock.values())
        };
        Ok((pair.ours.dtype().is_float() || !is_settled()).then(|| Spread::new(ensemble, pair)))
    }

    /// Fails an output that is inside the bound, if its errors as a whole are not the ensemble's.
    pub(super) fn test_noise(spread: &Spread, verdict: &mut Verdict, survey: &mut Survey) {
        let is_open = verdict.status == Status::PassErrorBound;
        survey.miss = is_open.then(|| spread.miss()).flatten();
        if let Some(miss) = &survey.miss {
            verdict.status = Status::Fail;
            verdict.flags.insert(Flag::ExcessError);
            verdict.failed_count = Some(miss.count as u64);
            verdict.notes.push(miss.sentence.clone());
            verdict.tightest.retain(|tolerance| !tolerance.starts_with("bound"));
        }
    }

    /// With no formula there is no replay, so the causes are those that the two outputs show beside truth.
    pub(super) fn explain_by_truth(truth: &Tensor, pair: Pair, verdict: &mut Verdict) {
        let beside = |output| {
            let check = Check::new(truth, output).within(Tolerance::Scaled).unhashed();
            check.run().ok().filter(|_| output.dtype().is_float())
        };
        let is_unexplained = |cause: &str| cause == CauseName::Unexplained.as_str();
        if verdict.outcome() == Outcome::Failed {
            if verdict.causes.first().is_none_or(|first| is_unexplained(&first.cause)) {
                let found = beside(pair.ours).filter(|it| !it.agrees()).map(|it| it.cell.verdict);
                let found = found.into_iter().flat_map(|it| it.causes);
                let found = Vec::from_iter(found.filter(|it| !is_unexplained(&it.cause)));
                verdict
                    .causes
                    .splice(..usize::from(!found.is_empty()).min(verdict.causes.len()), found);
            }
            for cause in verdict.causes.iter_mut().filter(|it| is_unexplained(&it.cause)) {
                cause.remedy = "Shrink the case, and look at the worst element.".to_owned();
            }
            return;
        }
        let is_seen = |cause: &str| cause == CauseName::Nondeterminism.as_str();
        verdict.causes.retain(|it| it.confidence == Confidence::Proven || is_seen(&it.cause));
        let agrees = |output| beside(output).is_some_and(|it| it.agrees());
        if verdict.accuracy_class == AccuracyClass::Improved
            && verdict
                .mean_abs_err_stock
                .zip(verdict.mean_abs_err_ours)
                .is_some_and(|(stock, ours)| stock.0 > 8.0 * ours.0)
            && agrees(pair.ours)
            && !agrees(pair.stock)
        {
            verdict.flags.insert(Flag::OracleOutsideBound);
        }
    }
}
