//! The test of an output whose bound is on the norm of its error, as a Fourier transform's is, or on its residual.

use congruence_schema::{Flag, Outcome, Real, Status, Verdict, grouped};

use super::{Miss, OutputTruth, Pair, Survey, Tolerance};
use crate::{Format, Library};

/// The sums of squares over one signal.
#[derive(Clone, Copy, Default)]
struct Squares {
    errors: f64,
    truths: f64,
    /// Of the errors, each over its allowance.
    shares: f64,
}

impl OutputTruth<'_> {
    /// Why an output misses a library's bound in norm or by residual. What is not finite is for each element's own test.
    pub(super) fn miss_as_a_whole(
        &self,
        library: Library,
        values: impl Iterator<Item = f64>,
    ) -> Option<Miss> {
        let Some(signals) = self.call?.judged_by_norm() else {
            return match self.call?.entry.definition.right_items {
                Some(_) => self.miss_in_list(values),
                None => self.miss_in_residual(values),
            };
        };
        let mut all = vec![Squares::default(); self.truths().len() / signals.len()];
        for (at, x) in values.enumerate() {
            let mark = self.under(library, at);
            let (truth, error) = (mark.truth, mark.error(x));
            if truth.value.is_finite() && error.is_finite() && truth.allowance > 0.0 {
                let store = if self.format == Format::F32 { 0.0 } else { self.format.spacing(x) };
                let own = (error - store / 2.0 - self.blur(truth.value)).max(0.0);
                let squares = &mut all[signals.holding(at)];
                squares.errors += own * own;
                squares.truths += truth.value * truth.value;
                squares.shares += (own / truth.allowance).powi(2);
            }
        }
        let failing = || all.iter().enumerate().filter(|it| it.1.shares > 1.0);
        let (number, worst) = failing().max_by(|a, b| a.1.shares.total_cmp(&b.1.shares))?;
        let sentence = format!(
            "In {} of {} signals the error has too large a norm. In signal {number} it is {} of the result's own, which is {} times the limit.",
            grouped(failing().count() as u64),
            grouped(all.len() as u64),
            Real((worst.errors / worst.truths).sqrt()),
            Real(worst.shares.sqrt()),
        );
        Some(Miss { count: failing().count() * signals.len(), sentence, factor: None })
    }

    /// Fails an output that is inside its bound in each element, and outside it as a whole.
    pub(super) fn test_whole(
        &self,
        Pair { ours, stock }: Pair,
        declared: Tolerance,
        verdict: &mut Verdict,
        survey: &mut Survey,
    ) {
        if self.miss_as_a_whole(Library::Standard, stock.values()).is_some() {
            verdict.flags.insert(Flag::OracleOutsideBound);
        }
        if self.miss_as_a_whole(Library::Standard, ours.values()).is_some() {
            verdict.tightest.retain(|tolerance| !tolerance.starts_with("bound"));
        }
        let Tolerance::Bound(library) = declared else { return };
        let is_open = verdict.outcome() < Outcome::Error;
        if let Some(miss) = self.miss_as_a_whole(library, ours.values()).filter(|_| is_open) {
            verdict.flags.insert(Flag::ExcessError);
            if verdict.status != Status::BitIdentical {
                verdict.status = Status::Fail;
            }
            survey.miss = Some(miss);
        }
    }
}
