//! One output element of a kernel, as a function of the terms that it sums.

use std::collections::BTreeMap;

use congruence_numerics::{Call, Op, Shapes, Tensor};
use congruence_schema::{Dtype, Profile, Suite};

use crate::devices::DeviceRunner;
use crate::kernels::{Implementation, LoadedKernel};

/// The ops whose first output is one sum, each with the shape that it is probed at by default.
pub(super) const SUMS: [(Op, &[usize]); 4] = [
    (Op::ReduceSum, &[1, 1000]),
    (Op::CompensatedSum, &[1, 1000]),
    (Op::Matmul, &[8, 500, 8]),
    (Op::Vecmat, &[500, 8]),
];

pub(super) struct Target<'a> {
    pub runner: DeviceRunner,
    pub kernel: LoadedKernel<'a>,
    /// On zeros.
    pub blank: Call,
    pub runs: u64,
}

/// A call on zeros that the kernel takes: at this shape, the first that it lists, or the default.
pub(super) fn blank_call(
    kernel: &Implementation,
    op: Op,
    shape: Option<&[usize]>,
) -> Result<Call, String> {
    let mut taken =
        kernel.own().and_then(|own| own.op(kernel.op)?.takes.clone()).unwrap_or_default();
    if !taken.dtypes().contains(&Dtype::Float32) {
        return Err("it does not take float32, and narrower types cannot count its terms".into());
    }
    let default = SUMS.iter().find(|it| it.0 == op && taken.shapes.is_empty()).map(|it| it.1);
    taken.shapes.splice(..0, shape.or(default).map(|shape| Shapes::Label(shape.to_vec())));
    taken.shapes.truncate(1);
    (taken.dtypes, taken.suites) = (Vec::new(), vec![Suite::Normal]);
    let cases = taken.cases(op, Profile::Quick, 0).map_err(|error| error.to_string())?;
    Ok(cases[0].blank())
}

/// How many terms the first output of a call sums.
pub(super) fn terms_of(call: &Call) -> usize {
    call.find_number("k").or(call.find_number("cols")).unwrap_or_default()
}

impl Target<'_> {
    pub(super) fn has_products(&self) -> bool {
        self.blank.input("b").is_some()
    }

    /// The kernel's sum of `a[i] * b[i]`, where a plain sum has no `b`. All else is zero.
    pub(super) fn sum(&mut self, a: &[f32], b: &[f32]) -> Result<f32, String> {
        let along_b = match self.blank.find_number("transpose_b") {
            Some(1) => 1,
            _ => self.blank.find_number("n").unwrap_or(1),
        };
        let filled = |(name, zeros): (&str, &Tensor)| {
            let mut input = zeros.clone();
            let (values, step) = match name {
                "x" | "a" => (a, 1),
                "b" => (b, along_b),
                _ => (&[][..], 1),
            };
            let slots = input.as_f32_mut().into_iter().flatten().step_by(step);
            slots.zip(values).for_each(|(slot, value)| *slot = *value);
            (name.to_owned(), input)
        };
        let inputs: BTreeMap<_, _> = self.blank.inputs().map(filled).collect();
        let call = Call::new(self.blank.op(), inputs, self.blank.attributes());
        self.runs += 1;
        let run = self.runner.run(&self.kernel, &call.map_err(|error| error.to_string())?)?;
        Ok(run.output.value(0) as f32)
    }
}
