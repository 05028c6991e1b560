//! What a diagnosis does to a verdict. A fault fails an output that only met a bound or the default.

use congruence_schema::{CauseName, Flag, Outcome, Status, Verdict};

use super::{Comparison, Finding, LISTED, Replayed, Side};
use crate::{Format, Tolerance};

impl Comparison<'_> {
    pub(super) fn rule(
        &self,
        verdict: &mut Verdict,
        mut findings: Vec<Finding>,
        replayed: Option<&Replayed>,
    ) {
        let had_passed = verdict.outcome() < Outcome::Error;
        let excess = replayed.and_then(|replayed| replayed.candidate.excess.as_ref());
        let convicting = findings.iter().filter(|finding| self.convicts(finding));
        let flag = match (convicting.map(|finding| finding.proven).max(), excess) {
            (Some(true), _) => Some(Flag::ProvenFault),
            (Some(false), _) | (_, Some(_)) => Some(Flag::ExcessError),
            _ => None,
        };
        // A tolerance of the user's own stands in the way of a fault.
        let heeds_faults = matches!(self.declared, Tolerance::Bound(_) | Tolerance::Scaled);
        if let Some(flag) = flag.filter(|_| had_passed && heeds_faults) {
            verdict.flags.insert(flag);
            if verdict.status != Status::BitIdentical {
                verdict.status = Status::Fail;
            }
            verdict.failed_count = excess.and_then(|excess| excess.count);
            verdict.notes.extend(excess.and_then(|excess| excess.sentence.clone()));
        }
        if flag.is_some() {
            verdict.tightest.retain(|tolerance| !tolerance.starts_with("bound"));
        }
        if let Some(replayed) = replayed {
            if replayed.reference.excess.is_some() {
                verdict.flags.insert(Flag::OracleOutsideBound);
            }
            // An f64 output has a bound and no noise, so a fault that comes near is all that there is.
            let is_wide = Format::of(self.pair.ours.dtype()) == Some(Format::F64);
            let seems_faulty = !replayed.candidate.ordinary
                && replayed.candidate.faults.iter().any(Finding::is_fault);
            if is_wide && seems_faulty && verdict.status == Status::PassErrorBound {
                verdict.flags.insert(Flag::SuspectedFault);
            }
        }
        if verdict.outcome() == Outcome::Failed {
            // A proof leaves nothing to suspect.
            verdict.flags.remove(&Flag::SuspectedFault);
            self.name_the_tolerance(verdict, &mut findings);
        }
        let is_step = |it: &&mut Finding| it.allowed && it.cause == CauseName::ReducedPrecision;
        for Finding { side, evidence, .. } in findings.iter_mut().filter(is_step) {
            if let Some(cost @ 1.05..) = self.truth.and_then(|it| it.cost(self.output(*side))) {
                *evidence += &format!(" The {side} has {cost:.1} times the error of one rounding.");
            }
        }
        verdict.causes = findings.into_iter().take(LISTED).map(Into::into).collect();
    }

    fn convicts(&self, finding: &Finding) -> bool {
        use CauseName::*;
        let is_fault = match finding.cause {
            // With truth, the bound says whether these matter.
            DenormalFlush | Overflow => self.truth.is_none() && finding.proven,
            // With none, a pattern is all the evidence that there can be.
            UnwrittenOutput | Layout | IndexError | RoundingMode if self.truth.is_none() => {
                !finding.by_chance
            }
            _ => finding.is_fault() && finding.proven,
        };
        is_fault && finding.side == Side::Candidate
    }

    /// Whoever has chosen a narrow type needs the tolerance that accepts it.
    fn name_the_tolerance(&self, verdict: &Verdict, findings: &mut [Finding]) {
        if let Some(rms) = verdict.tightest.iter().find(|tolerance| tolerance.starts_with("rms"))
            && let Some(first) = findings.first_mut().filter(|it| !it.allowed)
            && (first.cause, first.side) == (CauseName::ReducedPrecision, Side::Candidate)
        {
            first.remedy += &format!(" The tolerance {rms} accepts this output.");
        }
    }
}
