//! One call's oracle and truth, against which any number of kernels are judged.

use congruence_schema::{Dtype, Hash, Verdict};

use super::Comparison;
use crate::compare::{self, Blur, OutputTruth, Pair, Survey, Tolerance};
use crate::{Call, Format, Tensor};

/// What one call should give: the oracle's output, and truth. It is computed once and judges any
/// number of kernels.
#[derive(Debug)]
pub struct Expected<'a> {
    call: &'a Call,
    oracle: Tensor,
    truth: Option<OutputTruth<'a>>,
    input_sha256: Hash,
    is_built_in: bool,
}

impl<'a> Expected<'a> {
    /// With the built-in reference as the oracle.
    pub fn of_reference(call: &'a Call) -> Self {
        let (oracle, truth) = rayon::join(|| call.reference(), || output_truth(call));
        Self { call, oracle, truth, input_sha256: call.input_sha256(), is_built_in: true }
    }

    /// With any other output as the oracle.
    pub fn of_oracle(call: &'a Call, oracle: Tensor) -> Self {
        let truth = output_truth(call);
        Self { call, oracle, truth, input_sha256: call.input_sha256(), is_built_in: false }
    }

    /// Holds each element of a kernel's output to what it promises.
    pub fn judge(&self, output: &Tensor, declared: Tolerance) -> Verdict {
        self.surveyed(output, self.answers(output).as_ref(), declared).0
    }

    /// Judges it, and names the causes of any difference. Inside a bound, it fails for a proven fault, or
    /// for errors that as a whole are not those of a correct kernel.
    pub fn diagnose(&self, output: &Tensor, declared: Tolerance) -> Verdict {
        self.explained(output, None, declared)
    }

    /// Diagnoses the worse of two runs of one kernel, so that a lucky run never hides the other.
    pub fn diagnose_runs(&self, runs: [&Tensor; 2], declared: Tolerance) -> Verdict {
        let [first, second] = runs;
        if first == second {
            return self.diagnose(first, declared);
        }
        let verdicts = [(second, first), (first, second)]
            .map(|(run, other)| self.explained(run, Some(other), declared));
        verdicts
            .into_iter()
            .max_by_key(|verdict| (verdict.outcome(), verdict.diverged_count))
            .expect("there are two")
    }

    fn explained(&self, output: &Tensor, rerun: Option<&Tensor>, declared: Tolerance) -> Verdict {
        let answers = self.answers(output);
        let (mut verdict, survey) = self.surveyed(output, answers.as_ref(), declared);
        let pair = Pair { ours: output, stock: &self.oracle };
        let (call, truth) = (Some(self.call), self.truth.as_ref().or(answers.as_ref()));
        if let Some(survey) = &survey {
            let is_built_in = self.is_built_in;
            Comparison { pair, survey, call, truth, unrounded: None, rerun, declared, is_built_in }
                .explain(&mut verdict);
        }
        verdict
    }

    /// The truth of whole numbers, which depends on the answers that were given.
    fn answers(&self, output: &Tensor) -> Option<OutputTruth<'a>> {
        let fits =
            |it: &Tensor| (it.dtype(), it.shape()) == (Dtype::Int32, self.call.output_shape());
        let has_answers =
            self.call.output_dtype() == Dtype::Int32 && self.call.op().formula().is_some();
        (has_answers && fits(output) && fits(&self.oracle))
            .then(|| OutputTruth::of_answers(self.call, Pair { ours: output, stock: &self.oracle }))
    }

    fn surveyed(
        &self,
        output: &Tensor,
        answers: Option<&OutputTruth>,
        declared: Tolerance,
    ) -> (Verdict, Option<Survey>) {
        let (stored, wanted) = (self.call.output_dtype(), self.call.output_shape());
        for (side, given) in [("kernel", output), ("oracle", &self.oracle)] {
            let (dtype, shape) = (given.dtype(), given.shape());
            if dtype != stored || shape != wanted {
                let why =
                    format!("The {side} gave {dtype} {shape:?} in place of {stored} {wanted:?}.");
                return (Verdict::error(why), None);
            }
        }
        let pair = Pair { ours: output, stock: &self.oracle };
        let (mut verdict, survey) =
            compare::judged(pair, self.truth.as_ref().or(answers), declared, Blur::default());
        compare::hash(pair, &mut verdict);
        verdict.input_sha256 = Some(self.input_sha256.to_string());
        (verdict, Some(survey))
    }
}

fn output_truth(call: &Call) -> Option<OutputTruth<'_>> {
    OutputTruth::new(call, Format::of(call.output_dtype())?)
}
