//! Outputs as users hold them, in the form that their op gives them in.

use std::borrow::Cow;

use congruence_schema::Dtype;

use super::{Check, CheckError, Checked};
use crate::ir::{Element, Kernel};
use crate::{Call, Tensor};

impl Check<'_> {
    /// Judges the candidate, and diagnoses any difference.
    pub fn run(self) -> Result<Checked, CheckError> {
        let Some(call) = self.call.filter(|it| it.op().formula().is_some()) else {
            return self.run_as_given();
        };
        let given = Vec::from_iter([self.reference, self.candidate].into_iter().chain(self.rerun));
        let roomy = call.with_room_for(&given);
        let call = roomy.as_ref().unwrap_or(call);
        let dtype = self.candidate.dtype();
        let element = call.entry.outputs[call.output].element;
        let converts = match call.gives_wholes() {
            // An index that both sides have in one dtype stays in it.
            true => {
                dtype != self.reference.dtype()
                    || dtype.is_float()
                    || element.held_as() != Dtype::Int32
            }
            // A median of integers is an integer.
            false => {
                !dtype.is_float() && element == Element::Float && !call.any_pass(Kernel::rounds)
            }
        };
        let each = given.iter().map(|output| as_declared(call, output).map(Cow::Owned));
        let converted: Option<Vec<_>> = if converts { each.collect() } else { None };
        let all = converted.unwrap_or_else(|| given.into_iter().map(Cow::Borrowed).collect());
        let all = Vec::from_iter(all.into_iter().map(|it| call.padded(&it).map_or(it, Cow::Owned)));
        let rerun = all.get(2).map(|it| &**it);
        Check { reference: &all[0], candidate: &all[1], rerun, call: Some(call), ..self }
            .run_as_given()
    }
}

/// Counts are often saved as floats, indices in 64 bits, and hashes with a sign where a library has no other type.
fn as_declared(call: &Call, output: &Tensor) -> Option<Tensor> {
    let (from, to) = (output.dtype(), call.output_dtype());
    if !from.is_float() && !to.is_float() && from.size() == to.size() && to != Dtype::Bool {
        return Some(output.reread_as(to));
    }
    // A float cannot show that a large integer is right.
    let is_exact = !from.is_float() || output.values().all(|x| x.abs() < 2_f64.powi(53));
    output.exactly_as(to).filter(|_| is_exact)
}
