//! What a check may claim of text that was printed with too few digits.

use congruence_schema::{Cause, CauseName, Confidence, Flag, Outcome, Verdict};

use super::{Check, CheckError, refuse};
use crate::Format;
use crate::judge::{Pair, Yardstick};

const HELP: &str =
    "print nine significant digits for f32 (%.9g) and seventeen for f64, or save a binary file";

impl Check<'_> {
    /// How far printing, and reading back, may have moved the two sides apart around a value.
    fn blur(&self, value: f64) -> f64 {
        let read_back =
            Format::of(self.candidate.dtype()).map_or(0.0, |format| format.spacing(value));
        self.printed.iter().flatten().map(|coarse| coarse.resolution(value) + read_back).sum()
    }

    pub(super) fn allow_for_printing(&self, truth: Option<&mut Yardstick>) {
        if let Some(truth) = truth.filter(|_| self.printed.iter().any(Option::is_some)) {
            truth.widen(|value| self.blur(value));
        }
    }

    /// Takes back what the digits cannot support.
    pub(super) fn qualify_by_printing(
        &self,
        pair: Pair,
        verdict: &mut Verdict,
    ) -> Result<(), CheckError> {
        let sides = ["reference", "candidate"].into_iter().zip(self.printed);
        let coarse: Vec<String> = sides
            .filter_map(|(side, coarse)| Some(format!("the {side} was printed with {}", coarse?)))
            .collect();
        // Short numbers that are the other side's bits exactly have lost nothing.
        let differs = verdict.diverged_count.is_some_and(|count| count > 0);
        if coarse.len() < if differs { 1 } else { 2 } {
            return Ok(());
        }
        let how = coarse.join(", and ");
        let size = |at: usize| pair.ours.value(at).abs().max(pair.stock.value(at).abs());
        let only_blur = differs
            && pair
                .differing()
                .all(|at| pair.gap(at).is_finite() && pair.gap(at) <= self.blur(size(at)));
        if only_blur
            && verdict.outcome() == Outcome::Failed
            && !verdict.flags.contains(&Flag::OutsideBound)
        {
            let tolerance = verdict.tolerance.as_deref().unwrap_or_default();
            return refuse(
                format!("{how}, which is too coarse to decide the tolerance {tolerance}"),
                HELP,
            );
        }
        if only_blur {
            verdict.causes = vec![Cause {
                cause: CauseName::ReducedPrecision.to_string(),
                confidence: Confidence::Likely,
                evidence: format!("Every difference is within the last printed digit: {how}."),
                remedy: format!("To compare bits, {HELP}."),
            }];
        }
        verdict.flags.insert(Flag::CoarseText);
        verdict
            .notes
            .push(format!("No distance in ULP is given, since {how}. To compare bits, {HELP}."));
        verdict.max_ulp = None;
        verdict.ulp_histogram.clear();
        verdict.tightest.retain(|tolerance| !tolerance.starts_with("ulp"));
        verdict.worst.iter_mut().chain(&mut verdict.first).for_each(|element| element.ulp = None);
        Ok(())
    }
}
