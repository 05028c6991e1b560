//! Which ops run on tensor cores, and in what formats those take a call's factors.

use itertools::Itertools;

use super::{Call, Op};
use crate::float::Factors;
use crate::float::simd::all;
use crate::{Format, Tensor};

/// An f32 tensor with this many values that all fit fp8 has been widened from it. No run of integers is that long.
const WIDENED_FP8: usize = 40;

impl Op {
    /// Whether each output is one dot product of two inputs, as a tensor core computes.
    pub(crate) fn is_product(self) -> bool {
        let others = ["scaled_matmul", "matmul_backward"];
        let is_built_in = self.declarations().is_empty();
        is_built_in
            && (["matrix product", "convolution"].contains(&self.domain())
                || others.contains(&self.as_str()))
    }

    /// The ops that [`Call::on_tensor_cores`] computes.
    pub fn on_tensor_cores() -> Vec<Self> {
        Self::all()
            .iter()
            .copied()
            .filter(|op| op.is_product() && op.signature().outputs.len() == 1)
            .collect()
    }
}

impl Call {
    /// The formats that its first two inputs were given in, if both are floats.
    pub(crate) fn factor_formats(&self) -> Option<[Format; 2]> {
        let (a, b) = self.stored_inputs().map(|(_, x)| Format::of(x.dtype())).next_tuple()?;
        Some([a?, b?])
    }

    /// How a tensor core takes those whole, if one can. NumPy has no bf16 or fp8, so their values count too.
    pub(crate) fn narrow_factors(&self) -> Option<Factors> {
        let (formats, inputs) =
            (self.factor_formats()?, self.inputs().map(|it| it.1).next_array::<2>()?);
        let fits = |x: &Tensor, format: Format| {
            let fits = |x: f64| !x.is_finite() | (format.round(x) == x);
            match x.as_f32() {
                Some(values) => all(
                    values,
                    #[inline(always)]
                    |x| fits(x.into()),
                ),
                None => x.values().all(fits),
            }
        };
        let as_fp8 = |at: usize| match formats[at] {
            own @ (Format::E4m3 | Format::E5m2) => Some(own),
            Format::F32 | Format::F64 => {
                let format =
                    [Format::E5m2, Format::E4m3].into_iter().find(|&it| fits(inputs[at], it))?;
                inputs[at].values().map(f64::to_bits).unique().nth(WIDENED_FP8).map(|_| format)
            }
            _ => None,
        };
        match (as_fp8(0).zip(as_fp8(1)), formats) {
            (Some(fp8), _) => Some(Factors(fp8.into())),
            (_, [Format::F16, Format::F16] | [Format::Bf16, Format::Bf16]) => {
                Some(Factors(formats))
            }
            _ => {
                let mut wider = [Format::Bf16, Format::F16, Format::Tf32].into_iter();
                wider.find(|&format| inputs.iter().all(|x| fits(x, format))).map(Factors::both)
            }
        }
    }
}
