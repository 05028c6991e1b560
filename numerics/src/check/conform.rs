//! Outputs as users hold them, in the form that their op gives them in.

use std::borrow::Cow;

use congruence_schema::Dtype;

use super::{Check, CheckError, Checked, refuse};
use crate::compare::fail_for;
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
        let each = given.iter().map(|output| as_declared(call, output).map(Cow::Owned));
        let converted: Option<Vec<_>> = if self.converts(call) { each.collect() } else { None };
        let has_floats = given.iter().any(|it| it.dtype().is_float());
        if converted.is_none() && has_floats && call.gives_wholes() && !call.op().is_in_pytorch() {
            let (op, dtype) = (call.op(), call.output_dtype());
            return refuse(
                format!(
                    "{op} gives {dtype}, and an output holds a float that is not exactly such an integer"
                ),
                "save both as integers",
            );
        }
        let all = converted.unwrap_or_else(|| given.into_iter().map(Cow::Borrowed).collect());
        let all = Vec::from_iter(all.into_iter().map(|it| call.padded(&it).map_or(it, Cow::Owned)));
        let (reference, candidate, rerun) = (&*all[0], &*all[1], all.get(2).map(|it| &**it));
        let mut checked =
            Check { reference, candidate, rerun, call: Some(call), ..self }.run_as_given()?;
        let remedy = "Save every item and no more, or save the count beside the list.";
        fail_for(&mut checked.cell.verdict, || call.wrong_length(self.candidate), remedy);
        Ok(checked)
    }

    fn converts(&self, call: &Call) -> bool {
        let (dtype, element) = (self.candidate.dtype(), call.entry.outputs[call.output].element);
        if !call.gives_wholes() {
            // A median of integers is an integer, and so is the nearest of them.
            let is_whole = || call.reference().values().all(|x| x.fract() == 0.0);
            return !dtype.is_float() && call.op().domain() == "image" && is_whole();
        }
        // An index that both sides have in one dtype stays in it.
        let is_index = element.held_as() == Dtype::Int32 && !call.is_list();
        !is_index || dtype != self.reference.dtype() || dtype.is_float()
    }
}

/// Counts are often saved as floats, indices in 64 bits, and hashes with a sign where a library has no other type.
pub(super) fn as_declared(call: &Call, output: &Tensor) -> Option<Tensor> {
    let (from, to) = (output.dtype(), call.output_dtype());
    if !from.is_float() && !to.is_float() && from.size() == to.size() && to != Dtype::Bool {
        return Some(output.reread_as(to));
    }
    // A float cannot show that a large integer is right.
    (!from.is_float() || output.values().all(|x| x.abs() < 2_f64.powi(53))).then_some(())?;
    let signed = match to {
        Dtype::Uint32 => Some(Dtype::Int32),
        Dtype::Uint64 => Some(Dtype::Int64),
        _ => None,
    };
    output.exactly_as(to).or_else(|| Some(output.exactly_as(signed?)?.reread_as(to)))
}
