//! What a check may claim of text that was printed with too few digits.

use congruence_schema::{Cause, CauseName, Confidence, Flag, Outcome, RuntimeCell, Verdict};

use super::{Check, CheckError, Checked, refuse};
use crate::compare::{Blur, Pair};
use crate::{Format, Tolerance};

const HELP: &str =
    "print nine significant digits for f32 (%.9g) and seventeen for f64, or save a binary file";

impl Check<'_> {
    pub(super) fn blur(&self) -> Blur {
        Blur { printed: self.printed, format: Format::of(self.candidate.dtype()) }
    }

    /// Truth is that of the printed inputs. If the reference does not fit it, the kernels had more
    /// digits, and then there is no truth. `how` says which inputs, and how coarsely.
    pub(super) fn run_on_printed_inputs(self, how: &str) -> Result<Checked, CheckError> {
        let mut checked = Self { doubts: false, ..self }.run()?;
        let note = if checked.verdict().flags.contains(&Flag::OracleOutsideBound) {
            if matches!(self.tolerance, Some(Tolerance::Bound(_))) {
                return refuse(
                    format!("a bound needs truth, and there is none, since {how}"),
                    HELP,
                );
            }
            let cell = checked.cell;
            checked = Self { call: None, ..self }.run()?;
            checked.cell = RuntimeCell { verdict: checked.cell.verdict, ..cell };
            format!(
                "There is no truth, since {how}, and the reference does not fit those values. To have one, {HELP}."
            )
        } else {
            format!("Truth is that of the printed values, although {how}.")
        };
        checked.cell.verdict.notes.push(note);
        Ok(checked)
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
                .all(|at| pair.gap(at).is_finite() && pair.gap(at) <= self.blur().at(size(at)));
        let against_truth = [Flag::OutsideBound, Flag::OracleOutsideBound];
        if only_blur
            && verdict.outcome() == Outcome::Failed
            && !against_truth.iter().any(|it| verdict.flags.contains(it))
        {
            let tolerance = verdict.tolerance.as_deref().unwrap_or_default();
            return refuse(
                format!("{how}, which is too coarse to decide the tolerance {tolerance}"),
                HELP,
            );
        }
        // A last digit that is as large as the values leaves nothing to compare.
        let is_lost = |at: usize| size(at) <= 4.0 * self.blur().at(size(at));
        if verdict.outcome() != Outcome::Failed && (0..pair.len()).all(is_lost) {
            return refuse(format!("{how}, which leaves no digit of these values"), HELP);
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
