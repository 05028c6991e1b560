//! An op with inputs and attributes that are known to fit it.

use std::collections::BTreeMap;
use std::sync::Arc;

use congruence_schema::{Attributes, Dtype, Hash, UnknownName, Value};

use super::attributes::with_axes;
use super::definition::Inputs;
use super::geometry::{Geometry, Sizes};
use super::registry::Entry;
use super::{Dtypes, Op, View};
use crate::ir::{Element, Expansion};
use crate::{Tensor, shape_text};

/// Inputs or attributes that do not fit an op.
#[derive(Debug, thiserror::Error)]
#[error("{op}: {problem}")]
pub struct CallError {
    pub(crate) op: Op,
    /// A clause.
    pub problem: String,
}

/// An op with inputs and attributes that are known to fit it, and one of its outputs: the first, unless
/// [`Call::for_output`] says otherwise.
///
/// The accessors that take a name panic if the op's [`Signature`](crate::Signature) has no such
/// input, attribute or size of that type: that is a mistake in the program, not in the data.
#[derive(Debug, Clone)]
pub struct Call {
    pub(super) op: Op,
    pub(crate) entry: &'static Entry,
    pub(crate) inputs: Vec<(&'static str, Tensor)>,
    pub(super) attributes: Attributes,
    /// Those that the caller gave.
    pub(super) given: Attributes,
    pub(super) geometry: Geometry,
    /// The inputs as they were given, where that was not in the dtype that the interpreter holds.
    pub(crate) stored: BTreeMap<String, Tensor>,
    pub(super) dtype: Dtype,
    /// The tensors that have a dtype of their own.
    pub(super) retyped: Dtypes,
    /// Its place among the op's outputs.
    pub(crate) output: usize,
    /// Whether it has each of those.
    pub(super) has_output: Vec<bool>,
    pub(super) views: BTreeMap<String, View>,
    /// What a cell calls those views.
    pub(crate) layout: Option<&'static str>,
    /// Which pass a kernel is launched for.
    pub(super) pass: usize,
    /// The same computation on the blocks that one of its inputs was decoded from.
    pub(crate) encoded: Option<Arc<Self>>,
    /// For each pass, how many threads compute it, if each has a run of the output to itself.
    pub(super) threads: Vec<Option<usize>>,
}

impl Call {
    /// Checks the inputs and attributes against the op, and fills in the defaults.
    pub fn new(
        op: Op,
        inputs: BTreeMap<String, Tensor>,
        attributes: &Attributes,
    ) -> Result<Self, CallError> {
        let call = Self::bind(op, inputs, attributes, &[]).and_then(Self::checked);
        call.map_err(|problem| CallError { op, problem })
    }

    /// Looks at the shapes of the inputs, and not at their values.
    pub(super) fn bind(
        op: Op,
        inputs: Inputs,
        given: &Attributes,
        known: &[(String, usize)],
    ) -> Result<Self, String> {
        let entry = op.entry();
        let meant =
            (entry.definition.infer)(&inputs, given).into_iter().chain(given.clone()).collect();
        let inputs = ordered_inputs(entry, inputs)?;
        let attributes = with_axes(entry, &meant, inputs[0].1.shape().len())?;
        let mut sizes = Sizes::new(entry, &attributes);
        for (name, size) in known.iter().filter(|_| !entry.has_formula()) {
            sizes.set(name, *size);
        }
        let shapes = inputs.iter().map(|(name, x)| ((*name).to_owned(), x.shape().to_vec()));
        let geometry = sizes.geometry(&shapes.collect())?;
        let mut threads = Vec::new();
        let passes = if entry.has_formula() { entry.passes(Expansion::None) } else { &[] };
        for kernel in passes {
            let sizes = geometry.parameters(kernel)?;
            threads.push(kernel.is_contiguous.then(|| kernel.threads(&sizes)));
        }
        let has_output = entry.has_outputs(|name| inputs.iter().any(|it| it.0 == name));
        let (stored, views, layout, encoded, retyped) = Default::default();
        let (given, dtype, output, pass) = (given.clone(), Dtype::Float32, 0, 0);
        #[rustfmt::skip]
        let mut call = Self {
            op, entry, inputs, attributes, given, geometry, stored, dtype, output, has_output, views,
            layout, pass, encoded, threads, retyped,
        };
        for attribute in
            entry.definition.attributes.iter().filter(|it| !meant.contains_key(it.name))
        {
            let default = call.default_from_sizes(attribute);
            call.attributes.extend(default.map(|value| (attribute.name.to_owned(), value)));
        }
        Ok(call)
    }

    pub(crate) fn checked(self) -> Result<Self, String> {
        (self.entry.definition.check)(&self)?;
        self.with_room(0)
    }

    /// The same op and output on other inputs, which are held as the interpreter holds them.
    pub(crate) fn changed(
        &self,
        inputs: Vec<(&'static str, Tensor)>,
        given: &Attributes,
    ) -> Result<Self, CallError> {
        let inputs = inputs.into_iter().map(|(name, x)| (name.to_owned(), x)).collect();
        let Self { stored, has_output, encoded, .. } = self;
        Ok(Self {
            stored: stored.clone(),
            dtype: self.dtype,
            retyped: self.retyped.clone(),
            output: self.output,
            has_output: has_output.clone(),
            encoded: encoded.clone(),
            ..Self::new(self.op, inputs, given)?
        })
    }

    /// The same call, for the output of this name. It then has that output, even an optional one.
    pub fn for_output(mut self, name: &str) -> Result<Self, CallError> {
        let names = || self.entry.outputs.iter().map(|output| output.name);
        let Some(output) = names().position(|known| known == name) else {
            let problem = UnknownName::new("output", name, names()).to_string();
            return Err(CallError { op: self.op, problem });
        };
        self.has_output[output] = true;
        Ok(Self { output, ..self })
    }

    /// The op.
    pub fn op(&self) -> Op {
        self.op
    }

    /// What its floats are stored in: float32, unless [`Call::stored_as`] said otherwise.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The inputs that were given, in the op's order.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        self.inputs.iter().map(|(name, tensor)| (*name, tensor))
    }

    /// Its first input, which every op has.
    pub fn first_input(&self) -> &Tensor {
        &self.inputs[0].1
    }

    /// One input, if it was given.
    pub fn input(&self, name: &str) -> Option<&Tensor> {
        self.inputs().find_map(|(given, tensor)| (given == name).then_some(tensor))
    }

    /// The elements of a required float input.
    pub fn floats(&self, name: &str) -> &[f32] {
        self.optional_floats(name).unwrap_or_else(|| self.lacks("float input", name))
    }

    /// The elements of an optional float input.
    pub fn optional_floats(&self, name: &str) -> Option<&[f32]> {
        self.input(name)?.as_f32()
    }

    /// The elements of a required input of whole numbers.
    pub(crate) fn wholes(&self, name: &str) -> &[i32] {
        self.input(name).and_then(Tensor::as_i32).unwrap_or_else(|| self.lacks("whole input", name))
    }

    /// A real attribute, rounded to f32.
    pub fn real(&self, name: &str) -> f32 {
        self.wide_real(name) as f32
    }

    /// The same with all its digits.
    pub(crate) fn wide_real(&self, name: &str) -> f64 {
        match self.attributes.get(name) {
            Some(&Value::Real(value)) => value,
            _ => self.lacks("real attribute", name),
        }
    }

    /// The op's named sizes, such as `rows` and `cols`.
    pub fn sizes(&self) -> &[(&'static str, usize)] {
        &self.geometry.sizes
    }

    /// A size, a whole attribute, a switch as 0 or 1, or a choice as its place in the list.
    pub fn find_number(&self, name: &str) -> Option<usize> {
        self.geometry.number(name)
    }

    /// Several of the numbers that [`Call::find_number`] finds.
    pub fn numbers<const N: usize>(&self, names: [&str; N]) -> [usize; N] {
        names.map(|name| self.find_number(name).unwrap_or_else(|| self.lacks("size", name)))
    }

    /// The shape of its output.
    pub fn output_shape(&self) -> &[usize] {
        &self.geometry.outputs[self.output]
    }

    pub(crate) fn output_len(&self) -> usize {
        self.output_shape().iter().product()
    }

    /// The dtype of its output.
    pub fn output_dtype(&self) -> Dtype {
        self.dtype_of(&self.entry.outputs[self.output])
    }

    /// The case's size as a cell spells it: the first input's shape, or m, k and n for a product.
    pub fn shape_text(&self) -> String {
        let label =
            Vec::from_iter(self.entry.definition.label.iter().map(|name| self.numbers([name])[0]));
        shape_text(if label.is_empty() { self.inputs[0].1.shape() } else { &label })
    }

    /// The hash of the inputs' bytes, one after another in the op's order.
    pub fn input_sha256(&self) -> Hash {
        Hash::of_parts(self.stored_inputs().map(|(_, tensor)| tensor.bytes()))
    }

    /// How many neighbouring outputs one thread computes. They share the error of its sums.
    pub(crate) fn coupled(&self) -> usize {
        let threads = self.threads.get(self.pass_of(self.output)).copied().flatten();
        threads.map_or(1, |threads| self.output_len() / threads)
    }

    /// The pass that writes one of the op's outputs.
    pub(crate) fn pass_of(&self, output: usize) -> usize {
        if self.entry.is_in_passes() { self.entry.scratch.len() + output } else { 0 }
    }

    pub(crate) fn shape(&self, name: &str) -> &[usize] {
        self.input(name).unwrap_or_else(|| self.lacks("input", name)).shape()
    }

    fn lacks(&self, what: &str, name: &str) -> ! {
        panic!("{} has no {what} named {name}", self.op)
    }
}

fn ordered_inputs(
    entry: &Entry,
    mut given: BTreeMap<String, Tensor>,
) -> Result<Vec<(&'static str, Tensor)>, String> {
    let known = &entry.inputs;
    refuse_unknown("input", given.keys(), known.iter().map(|input| input.name))?;
    let mut ordered = Vec::new();
    for input in known {
        let (name, dtype) = (input.name, input.element.held_as());
        match given.remove(name) {
            None if input.optional => {}
            None => return Err(format!("the input {name} is missing")),
            Some(tensor) if tensor.dtype() != dtype && input.element != Element::Any => {
                return Err(format!("{name} must be {dtype}, not {}", tensor.dtype()));
            }
            Some(tensor) if tensor.is_empty() => return Err(format!("{name} has no elements")),
            Some(tensor) => ordered.push((name, tensor)),
        }
    }
    Ok(ordered)
}

pub(super) fn refuse_unknown<'a>(
    kind: &'static str,
    mut given: impl Iterator<Item = &'a String>,
    known: impl Iterator<Item = &'static str>,
) -> Result<(), String> {
    let known = Vec::from_iter(known);
    match given.find(|name| !known.contains(&name.as_str())) {
        None => Ok(()),
        Some(name) if known.is_empty() => Err(format!("it takes no {kind}, and was given {name}")),
        Some(name) => Err(UnknownName::new(kind, name, known).to_string()),
    }
}
