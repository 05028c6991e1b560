//! One call's oracle and truth, against which any number of kernels are judged.

use congruence_schema::{Dtype, Hash, Verdict};

use super::{Pair, Tolerance, Yardstick};
use crate::diagnosis::Inquiry;
use crate::{Call, Format, Tensor};

/// What one call should give: the oracle's output, and truth. It is computed once and judges any
/// number of kernels.
#[derive(Debug)]
pub struct Expected<'a> {
    call: &'a Call,
    oracle: Tensor,
    truth: Option<Yardstick<'a>>,
    input_sha256: Hash,
}

impl<'a> Expected<'a> {
    /// With the built-in reference as the oracle.
    pub fn of_reference(call: &'a Call) -> Self {
        let (oracle, truth) =
            rayon::join(|| call.reference(), || Yardstick::new(call, Format::F32));
        Self { call, oracle, truth, input_sha256: call.input_sha256() }
    }

    /// With any other output as the oracle.
    pub fn of_oracle(call: &'a Call, oracle: Tensor) -> Self {
        let truth = Yardstick::new(call, Format::F32);
        Self { call, oracle, truth, input_sha256: call.input_sha256() }
    }

    /// Judges the output of a kernel that promises `declared`.
    pub fn judge(&self, output: &Tensor, declared: Tolerance) -> Verdict {
        let wanted = self.call.output_shape();
        for (side, given) in [("kernel", output), ("oracle", &self.oracle)] {
            let (dtype, shape) = (given.dtype(), given.shape());
            if dtype != Dtype::Float32 || shape != wanted {
                return Verdict::error(format!(
                    "The {side} gave {dtype} {shape:?} in place of float32 {wanted:?}."
                ));
            }
        }
        let pair = Pair { ours: output, stock: &self.oracle };
        let mut verdict = super::verdict(pair, self.truth.as_ref(), declared);
        verdict.input_sha256 = Some(self.input_sha256.to_string());
        verdict
    }

    /// Judges it, and names the causes of any difference. A proven fault fails even inside a bound.
    pub fn diagnose(&self, output: &Tensor, declared: Tolerance) -> Verdict {
        let mut verdict = self.judge(output, declared);
        let pair = Pair { ours: output, stock: &self.oracle };
        let (call, truth) = (Some(self.call), self.truth.as_ref());
        Inquiry { pair, call, truth, unrounded: None, rerun: None }
            .explain(&mut verdict, Some(declared));
        verdict
    }
}
