//! What follows from an op's formula: its reference, its truth and bound, and its kernels on the CPU.

use congruence_schema::{Dtype, Variant};

use super::Call;
use super::definition::Rounds;
use crate::float::{Noise, Rules};
use crate::ir::{
    Arguments, Arithmetic, Bounds, Estimate, Expansion, Interpreter, Kernel, Operation, Reduction,
    Single,
};
use crate::{CANONICAL_NAN, Format, Library, Tensor, Truth};

/// Among a cell's attributes, the one that says which of its op's several outputs it is of.
pub const OUTPUT: &str = "output";

/// The most operations that a call may take for its truth to be worked out.
pub(crate) const MAX_WORK: usize = 1 << 37;

/// One rounding's deviation is 0.58 of its worst, and that of several is less.
const DEVIATION: f64 = 0.42;

impl Call {
    pub(crate) fn kernel(&self) -> &'static Kernel {
        self.entry.kernel(Expansion::None)
    }

    pub(crate) fn arguments(&self, kernel: &Kernel) -> Arguments<'_> {
        let sizes = self.geometry.parameters(kernel);
        Arguments {
            inputs: self.entry.inputs.iter().map(|input| self.input(input.name)).collect(),
            sizes: sizes.expect("a call has been checked against its op's parameters"),
        }
    }

    /// Computes one of the op's outputs on the CPU, before it is rounded to its dtype. An i32 is held as
    /// its bits. With no variant this is the reference, whose math functions are other code than `strict`'s.
    ///
    /// # Panics
    /// Unless the op has a formula, and `out` the length of that output.
    pub fn compute(&self, variant: Option<Variant>, output: usize, out: &mut [f32]) {
        let kernel = self.entry.kernel(match variant {
            None => Expansion::None,
            Some(Variant::Strict) => Expansion::Strict,
            Some(Variant::Native) => Expansion::Textbook,
        });
        let arguments = &self.arguments(kernel);
        let is_native = variant == Some(Variant::Native);
        let single = Single { arguments, attributes: self.attributes(), is_native };
        Interpreter::fill(kernel, arguments, &single, output, out);
    }

    /// What the reference gives, rounded once to the output's dtype.
    ///
    /// # Panics
    /// Unless the op has a formula.
    pub fn reference(&self) -> Tensor {
        let (shape, dtype) = (self.output_shape(), self.output_dtype());
        let mut values = vec![0.0; shape.iter().product()];
        self.compute(None, self.output, &mut values);
        if dtype == Dtype::Int32 {
            return Tensor::from_i32(shape, bytemuck::cast_vec(values))
                .expect("it fills the output");
        }
        for value in &mut values {
            *value = if value.is_nan() { f32::from_bits(CANONICAL_NAN) } else { *value };
        }
        let output = Tensor::from_f32(shape, values).expect("it fills the output");
        if dtype == Dtype::Float32 { output } else { output.cast(dtype) }
    }

    /// The true value of each element, with its allowance in f32 given that library's functions.
    pub fn truth(&self, library: Library) -> Vec<Truth> {
        self.truth_under(Rules::in_f32(library))
    }

    pub(crate) fn truth_under(&self, rules: Rules) -> Vec<Truth> {
        if let Some(truth) = self.entry.definition.truth {
            return truth(self, rules);
        }
        let is_inexact = |operation| matches!(operation, Operation::Real(bits) if f64::from(f64::from_bits(bits) as f32).to_bits() != bits);
        if self.output_dtype() == Dtype::Int32 {
            return self.reference().values().map(Truth::exact).collect();
        }
        if self.kernel().rounds() || self.kernel().has(is_inexact) {
            return self.estimated(rules, Estimate::Worst);
        }
        let mut values = vec![0.0; self.output_len()];
        self.compute(None, self.output, &mut values);
        values.into_iter().map(Truth::exact).collect()
    }

    fn estimated(&self, rules: Rules, estimate: Estimate) -> Vec<Truth> {
        let arguments = &self.arguments(self.kernel());
        let single = Single { arguments, attributes: self.attributes(), is_native: false };
        let bounds = Bounds { single, rules, estimate };
        let mut values = vec![bounds.constant(0.0); self.output_len()];
        Interpreter::fill(self.kernel(), arguments, &bounds, self.output, &mut values);
        values.into_iter().map(|value| value.truth()).collect()
    }

    /// What a kernel whose output is stored in `output` may do.
    pub(crate) fn rules(&self, output: Format, library: Library) -> Rules {
        let sixteen_bits = |format: &Format| matches!(format, Format::F16 | Format::Bf16);
        let stored = Some(output).filter(sixteen_bits);
        let input = self.stored_inputs().next().and_then(|(_, x)| Format::of(x.dtype()));
        let steps = match self.entry.definition.rounds {
            _ if library == Library::Precise || !self.kernel().rounds() => None,
            Rounds::Never => None,
            Rounds::InOutputDtype => stored,
            Rounds::BeforeBias => self.input("bias").and(stored),
            Rounds::InModelDtype => stored.or(input.filter(sixteen_bits)),
        };
        Rules { library, steps }
    }

    /// Whether its bound allows for the worst order of a sum, and so is far wider than real errors are.
    pub(crate) fn has_noise(&self) -> bool {
        match self.entry.definition.truth {
            Some(_) => self.entry.definition.noise.is_some(),
            None => self.kernel().has(|it| it == Operation::Reduce(Reduction::Sum)),
        }
    }

    /// How far correct kernels land from each element's truth. Unless the op says, an element's own roundings
    /// between steps are its spread, and the rest of its likely error is drift.
    pub(crate) fn noise(&self, rules: Rules) -> Vec<Noise> {
        let (drift, whole) = match (self.entry.definition.noise, self.entry.definition.truth) {
            (Some(noise), _) => return noise(self, rules),
            (None, Some(_)) => {
                (self.truth(rules.library), rules.steps.map(|_| self.truth_under(rules)))
            }
            (None, None) => (
                self.estimated(rules, Estimate::Shared),
                rules.steps.map(|_| self.estimated(rules, Estimate::Likely)),
            ),
        };
        let noise = |(drift, whole): (&Truth, &Truth)| {
            Noise::new((DEVIATION * (whole.allowance - drift.allowance)).powi(2), drift.allowance)
        };
        drift.iter().zip(whole.as_ref().unwrap_or(&drift)).map(noise).collect()
    }

    /// Which elements of an output of whole numbers are right.
    pub(crate) fn right_answers(&self, output: &Tensor) -> Vec<bool> {
        match self.entry.definition.right_answers {
            Some(right_answers) => right_answers(self, output),
            None => self.reference().values().zip(output.values()).map(|(a, b)| a == b).collect(),
        }
    }

    /// Whether the op sums, and every one of its sums comes to the same bits in any order.
    pub fn is_order_blind(&self) -> bool {
        (self.entry.definition.order_blind)(self)
    }

    /// Roughly how many operations it takes.
    pub fn work(&self) -> usize {
        if self.entry.has_formula() { self.geometry.work(self.kernel()) } else { 0 }
    }
}
