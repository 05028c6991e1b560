//! What follows from an op's formula: its reference, its truth and bound, and its kernels on the CPU.

use congruence_schema::{Across, Dtype, Variant};

use super::Call;
use super::definition::{Definition, Rounds, Signals};
use crate::float::{Noise, Rules, simd};
use crate::ir::{
    Arguments, Arithmetic, Bounded, Bounds, Double, Estimate, Expansion, Interpreter, Kernel,
    Operation, Reduction, Single,
};
use crate::tensor::saturating_bits;
use crate::{CANONICAL_NAN, Format, Library, Tensor, Truth};

/// Among a cell's attributes, the one that says which of its op's several outputs it is of.
pub const OUTPUT: &str = "output";

/// The most operations that a call may take for its truth to be worked out.
pub(crate) const MAX_WORK: usize = 1 << 37;

/// One rounding's deviation is 0.58 of its worst, and that of several is less.
const DEVIATION: f64 = 0.42;

impl Call {
    /// The pass that writes its output.
    pub(crate) fn kernel(&self) -> &'static Kernel {
        &self.entry.passes(Expansion::None)[self.pass_of(self.output)]
    }

    /// The passes that one output needs, with their places. Its own is the last.
    fn needed<'k>(&self, passes: &'k [Kernel], output: usize) -> Vec<(usize, &'k Kernel)> {
        let own = self.pass_of(output);
        let mut needed = vec![(own, &passes[own])];
        for at in (0..self.entry.scratch.len()).rev() {
            let load = Operation::Load(self.entry.inputs.len() + at);
            if needed.iter().any(|(_, pass)| pass.has(|it| it == load)) {
                needed.insert(0, (at, &passes[at]));
            }
        }
        needed
    }

    pub(crate) fn any_pass(&self, holds: impl Fn(&Kernel) -> bool) -> bool {
        self.needed(self.entry.passes(Expansion::None), self.output).iter().any(|it| holds(it.1))
    }

    /// An output's place among those of its pass.
    fn in_pass(&self, output: usize) -> usize {
        if self.entry.is_in_passes() { 0 } else { output }
    }

    /// Each scratch tensor. Those that the output does not need are empty.
    fn scratch_in<A: Arithmetic + Sync>(
        &self,
        passes: &[Kernel],
        arithmetic: &A,
        output: usize,
    ) -> Vec<Vec<A::Real>> {
        let mut scratch = vec![Vec::new(); self.entry.scratch.len()];
        for (at, pass) in self.needed(passes, output) {
            let Some(tensor) = self.entry.scratch.get(at) else { break };
            let mut values = vec![arithmetic.constant(0.0); self.geometry.words(tensor)];
            Interpreter::fill(pass, &self.arguments(pass), (arithmetic, &scratch), 0, &mut values);
            scratch[at] = values;
        }
        scratch
    }

    /// The same, as the reference has them.
    pub(crate) fn scratch(&self) -> Vec<Vec<f32>> {
        let (arguments, attributes) = (&self.arguments(self.kernel()), self.attributes());
        let single = Single { arguments, attributes, is_native: false };
        self.scratch_in(self.entry.passes(Expansion::None), &single, self.output)
    }

    fn run_in_f32(&self, passes: &[Kernel], is_native: bool, output: usize, out: &mut [f32]) {
        if let Some(call) = self.along_last() {
            let mut values = out.to_vec();
            call.run_in_f32(passes, is_native, output, &mut values);
            let places = self.places_along_last(output);
            return out.iter_mut().zip(places).for_each(|(slot, at)| *slot = values[at]);
        }
        let (arguments, attributes) = (&self.arguments(&passes[0]), self.attributes());
        let (pass, single) =
            (&passes[self.pass_of(output)], &Single { arguments, attributes, is_native });
        let scratch = self.scratch_in(passes, single, output);
        Interpreter::fill(
            pass,
            &self.arguments(pass),
            (single, &scratch),
            self.in_pass(output),
            out,
        );
    }

    pub(crate) fn arguments(&self, kernel: &Kernel) -> Arguments<'_> {
        let sizes = self.geometry.parameters(kernel);
        Arguments {
            inputs: self.entry.inputs.iter().map(|input| self.input(input.name)).collect(),
            sizes: sizes.expect("a call has been checked against its op's parameters"),
        }
    }

    /// Computes one of the op's outputs on the CPU, before it is stored in its dtype. An integer is held
    /// as its bits, in two places if it has 64. With no variant this has the reference's math functions, which are other code than `strict`'s.
    ///
    /// # Panics
    /// Unless the op has a formula, and `out` the length of that output.
    pub fn compute(&self, variant: Option<Variant>, output: usize, out: &mut [f32]) {
        let passes = self.entry.passes(match variant {
            None => Expansion::None,
            Some(Variant::Strict) => Expansion::Strict,
            Some(Variant::Native) => Expansion::Textbook,
        });
        self.run_in_f32(passes, variant == Some(Variant::Native), output, out);
    }

    /// What [`Call::compute`] gave, stored in that output's dtype.
    pub fn stored_output(&self, output: usize, values: Vec<f32>) -> Tensor {
        let (spec, shape) = (&self.entry.outputs[output], &self.geometry.outputs[output]);
        let stored = match self.dtype_of(spec) {
            dtype if spec.element.is_whole() && dtype.size() >= 4 => {
                Tensor::from_bytes(spec.element.held_as(), shape, bytemuck::cast_slice(&values))
            }
            dtype if spec.element.is_whole() => {
                Tensor::from_bits(dtype, shape, values.into_iter().map(|it| it.to_bits().into()))
            }
            Dtype::Float32 => Tensor::from_f32(shape, values),
            dtype if dtype.is_float() => Tensor::rounded_from(dtype, shape, &values, f64::from),
            dtype => Tensor::from_bits(
                dtype,
                shape,
                values.into_iter().map(|it| saturating_bits(dtype, it.into())),
            ),
        };
        stored.expect("it fills the output")
    }

    /// What the reference gives, rounded once to the output's dtype.
    ///
    /// # Panics
    /// Unless the op has a formula.
    pub fn reference(&self) -> Tensor {
        self.canonical(self.unrounded())
    }

    /// What another formula over the op's tensors gives.
    pub(crate) fn result_of(&self, passes: &[Kernel]) -> Tensor {
        let mut values = vec![0.0; self.geometry.words(&self.entry.outputs[self.output])];
        self.run_in_f32(passes, false, self.output, &mut values);
        self.canonical(values)
    }

    /// The reference before its store.
    pub(crate) fn unrounded(&self) -> Vec<f32> {
        if let Some(direct) = self.entry.definition.direct {
            return self
                .along_last()
                .map_or_else(|| direct(self), |it| self.moved_back(&direct(&it)));
        }
        let mut values = vec![0.0; self.geometry.words(&self.entry.outputs[self.output])];
        self.compute(None, self.output, &mut values);
        values
    }

    fn canonical(&self, mut values: Vec<f32>) -> Tensor {
        if !self.gives_wholes() && !simd::all(&values, |x| !x.is_nan()) {
            for value in &mut values {
                *value = if value.is_nan() { f32::from_bits(CANONICAL_NAN) } else { *value };
            }
        }
        self.stored_output(self.output, values)
    }

    /// Whether its formula gives whole numbers, which have right answers and no bound.
    pub(crate) fn gives_wholes(&self) -> bool {
        self.entry.outputs[self.output].element.is_whole()
    }

    /// The true value of each element, with its allowance in f32 given that library's functions.
    pub fn truth(&self, library: Library) -> Vec<Truth> {
        self.truth_under(Rules::in_f32(library))
    }

    pub(crate) fn truth_under(&self, rules: Rules) -> Vec<Truth> {
        if self.gives_wholes() {
            return self.reference().values().map(Truth::exact).collect();
        }
        if let Some(call) = self.along_last() {
            return self.moved_back(&call.truth_under(rules));
        }
        if let Some(truth) = self.entry.definition.truth {
            return truth(self, rules);
        }
        let is_inexact = |operation| matches!(operation, Operation::Real(bits) if f64::from(f64::from_bits(bits) as f32).to_bits() != bits);
        let may_round = self.any_pass(|pass| pass.rounds() || pass.has(is_inexact));
        if may_round && self.entry.definition.direct.is_none() {
            return self.carried(rules);
        }
        self.unrounded().into_iter().map(Truth::exact).collect()
    }

    /// The formula in f64.
    pub(crate) fn in_f64(&self) -> Vec<f64> {
        let (pass, attributes) = (self.kernel(), self.attributes());
        let arguments = &self.arguments(pass);
        let double = &Double(Single { arguments, attributes, is_native: false });
        let scratch = self.scratch_in(self.entry.passes(Expansion::None), double, self.output);
        let mut values = vec![0.0; self.output_len()];
        Interpreter::fill(
            pass,
            arguments,
            (double, &scratch),
            self.in_pass(self.output),
            &mut values,
        );
        values
    }

    /// The truth and the bound that follow from the formula.
    pub(crate) fn carried(&self, rules: Rules) -> Vec<Truth> {
        self.estimated(rules, Estimate::Worst)
    }

    fn estimated(&self, rules: Rules, estimate: Estimate) -> Vec<Truth> {
        let arguments = &self.arguments(self.kernel());
        let [bounds, in_f32] = [rules, Rules::in_f32(rules.library)].map(|rules| {
            let single = Single { arguments, attributes: self.attributes(), is_native: false };
            Bounds { single, rules, estimate }
        });
        let (specs, passes) = (&self.entry.scratch, self.entry.passes(Expansion::None));
        let (mut scratch, mut tables) = (vec![Vec::new(); specs.len()], Vec::new());
        let mut left = self.needed(passes, self.output);
        if let Some((name, truth)) = self.entry.definition.known {
            let at = specs.iter().position(|it| it.name == name).expect("it is a scratch tensor");
            scratch[at] = truth(self, in_f32.rules).into_iter().map(Bounded::given).collect();
            left.retain(|it| it.0 > at);
        }
        let (_, own) = left.pop().expect("the output has a pass");
        for (at, pass) in left {
            // No kernel works out a table that depends on no input in 16 bits, though it may store one so.
            let is_table =
                !pass.has(|it| matches!(it, Operation::Load(of) if !tables.contains(&of)));
            tables.extend(is_table.then_some(self.entry.inputs.len() + at));
            let arithmetic = if is_table { &in_f32 } else { &bounds };
            let mut values = vec![bounds.constant(0.0); self.geometry.words(&specs[at])];
            Interpreter::fill(pass, &self.arguments(pass), (arithmetic, &scratch), 0, &mut values);
            scratch[at] = values;
        }
        let mut values = vec![bounds.constant(0.0); self.output_len()];
        Interpreter::fill(
            own,
            arguments,
            (&bounds, &scratch),
            self.in_pass(self.output),
            &mut values,
        );
        values.into_iter().map(|value| value.truth()).collect()
    }

    /// Which of its outputs are one signal, if its bound is on the norm of each signal's error.
    pub(crate) fn judged_by_norm(&self) -> Option<Signals> {
        let Definition { signals, by_norm, .. } = self.entry.definition;
        signals.filter(|_| by_norm).map(|signals| signals(self))
    }

    /// How a cell draws one of its signals.
    pub(crate) fn picture(&self) -> Option<(Across, Signals)> {
        Some((self.entry.definition.picture?, self.entry.definition.signals?(self)))
    }

    /// What a kernel whose output is stored in `output` may do.
    pub(crate) fn rules(&self, output: Format, library: Library) -> Rules {
        let sixteen_bits = |format: &Format| matches!(format, Format::F16 | Format::Bf16);
        let stored = Some(output).filter(sixteen_bits);
        let input = self.stored_inputs().next().and_then(|(_, x)| Format::of(x.dtype()));
        let steps = match self.entry.definition.rounds {
            _ if library == Library::Precise || !self.any_pass(Kernel::rounds) => None,
            Rounds::Never => None,
            Rounds::InOutputDtype => stored,
            Rounds::BeforeBias => self.input("bias").and(stored),
            Rounds::InModelDtype => stored.or(input.filter(sixteen_bits)),
        };
        Rules { library, steps }
    }

    /// Whether its bound allows for the worst order of a sum, and so is far wider than real errors are.
    pub(crate) fn has_noise(&self) -> bool {
        self.entry.definition.noise.is_some() || self.has_derived_noise()
    }

    /// Whether it has sums, and its noise follows from its formula alone.
    pub(crate) fn has_derived_noise(&self) -> bool {
        let Definition { truth, direct, noise, .. } = self.entry.definition;
        let sums = |pass: &Kernel| pass.has(|it| it == Operation::Reduce(Reduction::Sum));
        noise.is_none() && truth.is_none() && direct.is_none() && self.any_pass(sums)
    }

    /// How far correct kernels land from each element's truth. Unless the op says, an element's own roundings
    /// between steps are its spread, and the rest of its likely error is drift.
    pub(crate) fn noise(&self, rules: Rules) -> Vec<Noise> {
        if let Some(call) = self.along_last() {
            return self.moved_back(&call.noise(rules));
        }
        match (self.entry.definition.noise, self.entry.definition.truth) {
            (Some(noise), _) => noise(self, rules),
            (None, None) if self.entry.definition.direct.is_none() => self.derived_noise(rules),
            _ => between(self.truth(rules.library), rules.steps.map(|_| self.truth_under(rules))),
        }
    }

    /// The noise that follows from the formula.
    pub(crate) fn derived_noise(&self, rules: Rules) -> Vec<Noise> {
        let whole = rules.steps.map(|_| self.estimated(rules, Estimate::Likely));
        between(self.estimated(rules, Estimate::Shared), whole)
    }

    /// Which elements of an output of whole numbers are right.
    pub(crate) fn right_answers(&self, output: &Tensor, reference: &Tensor) -> Vec<bool> {
        if let Some(call) = self.along_last() {
            let [output, reference] = [output, reference].map(|it| self.output_along_last(it));
            return self.moved_back(&call.right_answers(&output, &reference));
        }
        let definition = &self.entry.definition;
        if let Some(right_answers) = definition.right_answers {
            return right_answers(self, output, reference);
        }
        let mut is_right = same_wholes(output, reference);
        if is_right.contains(&false) && output.dtype().size() == 1 {
            // The values that share a byte are rounded one by one, so each bit may follow another formula.
            let mut wrong =
                Vec::from_iter((0..output.len()).map(|at| output.bits(at) ^ reference.bits(at)));
            for edits in definition.also_right {
                let passes = self.entry.compile(&definition.edited(edits), Expansion::None, false);
                let other = self.result_of(&passes.expect("a test compiles it"));
                wrong
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, bits)| *bits &= output.bits(at) ^ other.bits(at));
            }
            is_right = wrong.into_iter().map(|bits| bits == 0).collect();
        }
        is_right
    }

    /// Whether the op sums, and every one of its sums comes to the same bits in any order.
    pub fn is_order_blind(&self) -> bool {
        (self.entry.definition.order_blind)(self.along_last().as_ref().unwrap_or(self))
    }

    /// Roughly how many operations it takes.
    pub fn work(&self) -> usize {
        match self.entry.definition.direct {
            Some(_) => self.output_len() + self.inputs().map(|(_, x)| x.len()).sum::<usize>(),
            None => self.formula_work(),
        }
    }

    /// The same for its formula, which is what its kernels run.
    pub fn formula_work(&self) -> usize {
        self.work_in(1)
    }

    /// The same as the interpreter's time goes. Each step has a cost of its own, which few threads do not share out.
    pub(crate) fn interpreted_work(&self) -> usize {
        self.work_in(512)
    }

    fn work_in(&self, lanes: usize) -> usize {
        let passes = self.entry.has_formula().then(|| self.entry.passes(Expansion::None));
        let needed = passes.into_iter().flat_map(|passes| self.needed(passes, self.output));
        needed.map(|(_, pass)| self.geometry.work_in(pass, lanes)).fold(0, usize::saturating_add)
    }
}

/// Which elements of two tensors of integers are equal.
pub(super) fn same_wholes(a: &Tensor, b: &Tensor) -> Vec<bool> {
    (0..a.len()).map(|at| a.whole(at) == b.whole(at)).collect()
}

/// The noise whose drift is one allowance, and whose spread is what a wider one adds.
fn between(drift: Vec<Truth>, whole: Option<Vec<Truth>>) -> Vec<Noise> {
    let noise = |(drift, whole): (&Truth, &Truth)| {
        Noise::new((DEVIATION * (whole.allowance - drift.allowance)).powi(2), drift.allowance)
    };
    drift.iter().zip(whole.as_ref().unwrap_or(&drift)).map(noise).collect()
}
