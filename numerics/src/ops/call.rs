//! An op with inputs and attributes that are known to fit it.

use std::collections::BTreeMap;

use congruence_schema::{Attributes, Dtype, Hash, UnknownName, Value};

use super::definition::Inputs;
use super::geometry::{Geometry, Sizes};
use super::registry::Entry;
use super::{Attribute, Kind, OUTPUT, Op};
use crate::ir::{Element, Expansion};
use crate::{POISON, Tensor, shape_text};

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
    op: Op,
    pub(crate) entry: &'static Entry,
    pub(super) inputs: Vec<(&'static str, Tensor)>,
    attributes: Attributes,
    /// Those that the caller gave.
    given: Attributes,
    pub(super) geometry: Geometry,
    /// The inputs as they were given, where that was not in the signature's dtype.
    pub(crate) stored: BTreeMap<String, Tensor>,
    pub(super) dtype: Dtype,
    pub(crate) output: usize,
    /// How many threads compute it, if each has a run of the output to itself.
    threads: Option<usize>,
}

impl Call {
    /// Checks the inputs and attributes against the op, and fills in the defaults.
    pub fn new(
        op: Op,
        inputs: BTreeMap<String, Tensor>,
        attributes: &Attributes,
    ) -> Result<Self, CallError> {
        Self::bind(op, inputs, attributes, &[]).map_err(|problem| CallError { op, problem })
    }

    pub(super) fn bind(
        op: Op,
        inputs: Inputs,
        given: &Attributes,
        known: &[(String, usize)],
    ) -> Result<Self, String> {
        let entry = op.entry();
        let (inputs, mut attributes) =
            (ordered_inputs(entry, inputs)?, complete_attributes(entry, given)?);
        let mut sizes = Sizes::new(entry, &attributes);
        for (name, size) in known.iter().filter(|_| !entry.has_formula()) {
            sizes.set(name, *size);
        }
        let shapes = inputs.iter().map(|(name, x)| ((*name).to_owned(), x.shape().to_vec()));
        let geometry = sizes.geometry(&shapes.collect())?;
        for attribute in
            entry.definition.attributes.iter().filter(|it| !given.contains_key(it.name))
        {
            let default = default_from_sizes(attribute, &geometry);
            attributes.extend(default.map(|value| (attribute.name.to_owned(), value)));
        }
        let mut threads = None;
        if let Some(kernel) = op.kernel(Expansion::None) {
            let sizes = geometry.parameters(kernel)?;
            threads = kernel.is_contiguous.then(|| kernel.threads(&sizes));
        }
        let (given, stored, dtype) = (given.clone(), BTreeMap::new(), Dtype::Float32);
        let call = Self {
            op,
            entry,
            inputs,
            attributes,
            given,
            geometry,
            stored,
            dtype,
            output: 0,
            threads,
        };
        (entry.definition.check)(&call).map(|()| call)
    }

    /// The same call, for the output of this name.
    pub fn for_output(self, name: &str) -> Result<Self, CallError> {
        let names = || self.entry.outputs.iter().map(|output| output.name);
        let Some(output) = names().position(|known| known == name) else {
            let problem = UnknownName::new("output", name, names()).to_string();
            return Err(CallError { op: self.op, problem });
        };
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

    /// Every attribute, defaults included.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The same as a cell has them: with the name of the output, if the op has several.
    pub fn cell_attributes(&self) -> Attributes {
        let outputs = &self.entry.outputs;
        let output =
            (outputs.len() > 1).then(|| (OUTPUT.to_owned(), outputs[self.output].name.into()));
        self.attributes.clone().into_iter().chain(output).collect()
    }

    /// Whether an attribute has the value that it would have if it were left out.
    pub(crate) fn is_default(&self, attribute: &Attribute) -> bool {
        let mut others = self.attributes.clone();
        let value = others.remove(attribute.name);
        let completed = complete_attributes(self.entry, &others);
        let default = completed.ok().and_then(|mut it| it.remove(attribute.name));
        default.or(default_from_sizes(attribute, &self.geometry)) == value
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

    /// The value of an expression over those numbers, and each tensor's `NAME_len`.
    pub fn size(&self, expression: &str) -> Result<i64, CallError> {
        self.geometry.size(expression).map_err(|problem| CallError { op: self.op, problem })
    }

    /// Several of the numbers that [`Call::find_number`] finds.
    pub fn numbers<const N: usize>(&self, names: [&str; N]) -> [usize; N] {
        names.map(|name| self.find_number(name).unwrap_or_else(|| self.lacks("size", name)))
    }

    /// The name, dtype and shape of each of the op's outputs.
    pub fn outputs(&self) -> impl Iterator<Item = (&'static str, Dtype, &[usize])> {
        let outputs = self.entry.outputs.iter().zip(&self.geometry.outputs);
        outputs.map(|(output, shape)| (output.name, output.element.dtype(self.dtype), &shape[..]))
    }

    /// The place of its output among those.
    pub fn output_place(&self) -> usize {
        self.output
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
        self.entry.outputs[self.output].element.dtype(self.dtype)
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

    /// Each of the op's outputs, with [`POISON`] in every element, or in 16 bits its upper half.
    pub fn poisoned_outputs(&self) -> Vec<Tensor> {
        let poisoned = |(_, dtype, shape)| {
            Tensor::poisoned(dtype, shape).or_else(|| Tensor::filled(dtype, shape, POISON).ok())
        };
        self.outputs().map(|output| poisoned(output).expect("`new` has checked the size")).collect()
    }

    /// Its own output, likewise.
    pub fn poisoned_output(&self) -> Tensor {
        self.poisoned_outputs().swap_remove(self.output)
    }

    /// The attributes that were left out, and so have their defaults.
    pub(crate) fn defaulted(&self) -> impl Iterator<Item = &'static Attribute> {
        self.entry.definition.attributes.iter().filter(|known| !self.given.contains_key(known.name))
    }

    /// The same call with one more attribute given.
    pub(crate) fn with_attribute(&self, name: &str, value: Value) -> Result<Self, CallError> {
        let inputs = self.inputs().map(|(name, x)| (name.to_owned(), x.clone())).collect();
        let mut given = self.given.clone();
        given.insert(name.to_owned(), value);
        let call = Self::new(self.op, inputs, &given)?;
        Ok(Self { stored: self.stored.clone(), dtype: self.dtype, output: self.output, ..call })
    }

    /// How many neighbouring outputs one thread computes. They share the error of its sums.
    pub(crate) fn coupled(&self) -> usize {
        self.threads.map_or(1, |threads| self.output_len() / threads)
    }

    pub(crate) fn shape(&self, name: &str) -> &[usize] {
        self.input(name).unwrap_or_else(|| self.lacks("input", name)).shape()
    }

    fn lacks(&self, what: &str, name: &str) -> ! {
        panic!("{} has no {what} named {name}", self.op)
    }
}

fn default_from_sizes(attribute: &Attribute, geometry: &Geometry) -> Option<Value> {
    let Kind::InverseRoot(name) = attribute.kind else { return None };
    geometry.number(name).map(|size| (size as f64).sqrt().recip().into())
}

fn ordered_inputs(
    entry: &Entry,
    mut given: BTreeMap<String, Tensor>,
) -> Result<Vec<(&'static str, Tensor)>, String> {
    let known = &entry.inputs;
    refuse_unknown("input", given.keys(), known.iter().map(|input| input.name))?;
    let mut ordered = Vec::new();
    for input in known {
        let (name, dtype) = (input.name, input.element.dtype(Dtype::Float32));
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

pub(crate) fn complete_attributes(entry: &Entry, given: &Attributes) -> Result<Attributes, String> {
    let known = entry.definition.attributes;
    refuse_unknown("attribute", given.keys(), known.iter().map(|known| known.name))?;
    let mut complete = Attributes::new();
    for attribute in known {
        let name = attribute.name;
        let value = match (given.get(name), attribute.kind) {
            (Some(value), kind) => {
                kind.accept(value).map_err(|want| format!("{name} must be {want}, not {value}"))?
            }
            (None, Kind::WholeLike(earlier)) => complete[earlier].clone(),
            (None, Kind::InverseRoot(_)) => continue,
            (None, Kind::Switch { default }) => default.into(),
            (None, Kind::Whole { default: Some(default), .. }) => default.into(),
            (None, Kind::Real { default: Some(default), .. }) => default.into(),
            (None, Kind::Choice(words)) => words[0].into(),
            (None, _) => return Err(format!("the attribute {name} is missing")),
        };
        complete.insert(name.to_owned(), value);
    }
    Ok(complete)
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
