//! An op's shape rule: from the shapes of its inputs to its sizes and the shapes of its outputs.

use std::collections::BTreeMap;

use congruence_schema::{Attributes, UnknownName, Value};
use itertools::Itertools;

use super::registry::Entry;
use super::{Attribute, Op, declared};
use crate::element_count;
use crate::ir::{self, Axis, Element, Kernel, Parameter, TensorSpec, Type};
use crate::tensor::moved;

/// The shape of each input, by name.
pub(crate) type ByInput = BTreeMap<String, Vec<usize>>;

/// What follows from a call's shapes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Geometry {
    pub sizes: Vec<(&'static str, usize)>,
    pub outputs: Vec<Vec<usize>>,
    attributes: Numbers,
    /// The number of elements in each tensor, or zero if it was left out.
    lens: BTreeMap<&'static str, usize>,
}

/// Each attribute as a number, unless it is a real: a switch is 0 or 1, and a choice is its place in the list.
type Numbers = BTreeMap<&'static str, Option<usize>>;

/// An op's sizes, as they become known.
pub(crate) struct Sizes<'a> {
    entry: &'a Entry,
    attributes: Numbers,
    reals: BTreeMap<String, f64>,
    known: Vec<(&'static str, i64)>,
    /// The axes that each size of the form `rows...` stands for.
    many: BTreeMap<&'static str, Vec<usize>>,
    shapes: ByInput,
}

impl<'a> Sizes<'a> {
    pub(crate) fn new(entry: &'a Entry, given: &Attributes) -> Self {
        let numbers = |it: &Attribute| it.names().zip(it.numbers(given.get(it.name)));
        let attributes = entry.definition.attributes.iter().flat_map(numbers).collect();
        let real = |(name, value): (&String, &Value)| match *value {
            Value::Real(real) => Some((name.clone(), f64::from(real as f32))),
            _ => None,
        };
        let (known, many, shapes) = Default::default();
        Self {
            entry,
            attributes,
            reals: given.iter().filter_map(real).collect(),
            known,
            many,
            shapes,
        }
    }

    /// The sizes that the required inputs' shapes are made of.
    pub(crate) fn free_names(&self) -> Vec<&'static str> {
        let in_an_input = |name: &&str| {
            let axes = self.entry.inputs.iter().flat_map(|it| it.axes.iter().flatten());
            axes.clone().any(|axis| ir::names_in(axis.size).contains(name))
                && !self.entry.definition.sizes.iter().any(|it| it.0 == *name)
        };
        self.entry.size_names().into_iter().filter(in_an_input).collect()
    }

    /// Gives a size its value, unless it has one.
    pub(crate) fn set(&mut self, name: &str, value: usize) {
        if self.find(name).is_none() {
            self.known.push((declared::lasting(name), value.try_into().unwrap_or(i64::MAX)));
        }
    }

    fn find(&self, name: &str) -> Option<i64> {
        let attribute = self.attributes.get(name).copied().flatten().map(|it| it as i64);
        attribute.or_else(|| self.known.iter().find(|it| it.0 == name).map(|it| it.1))
    }

    /// A size or an attribute that is known by now.
    pub(crate) fn number(&self, name: &str) -> usize {
        self.find(name).unwrap_or_default() as usize
    }

    /// A real attribute as kernels get it, or zero if the op has no such thing.
    pub(crate) fn real(&self, name: &str) -> f64 {
        self.reals.get(name).copied().unwrap_or_default()
    }

    /// The axes that a size of the form `rows...` stands for.
    pub(crate) fn axes_of(&self, name: &str) -> &[usize] {
        self.many.get(name).map_or(&[], Vec::as_slice)
    }

    fn evaluate(&self, text: &str) -> Result<i64, String> {
        let lookup = |name: &str| self.find(name).ok_or(format!("a shape lacks `{name}`"));
        self.find(text).map_or_else(|| ir::size(text, &lookup).map_err(|it| it.problem), Ok)
    }

    pub(crate) fn shape(&self, input: &str) -> Option<&[usize]> {
        self.shapes.get(input).map(Vec::as_slice)
    }

    pub(crate) fn first_shape(&self) -> &[usize] {
        self.shape(self.entry.inputs[0].name).unwrap_or_default()
    }

    pub(super) fn axes<'t>(&self, tensor: &'t TensorSpec) -> Option<&'t [Axis]> {
        let switched = tensor.switched.as_ref().filter(|(switch, _)| self.find(switch) == Some(1));
        switched.map(|(_, axes)| &axes[..]).or(tensor.axes.as_deref())
    }

    /// Learns the sizes that an input's shape shows.
    fn take(&mut self, input: &TensorSpec, shape: &[usize]) -> Result<(), String> {
        self.shapes.insert(input.name.to_owned(), shape.to_vec());
        let Some(axes) = self.axes(input) else { return Ok(()) };
        let has_many = axes.iter().any(|axis| axis.is_many);
        let fixed = axes.len() - usize::from(has_many);
        if shape.len() < fixed || (shape.len() > fixed && !has_many) {
            let axes = axes.iter().join(", ");
            return Err(format!("{} must be [{axes}], not {shape:?}", input.name));
        }
        let mut rest = shape;
        for axis in axes {
            let own;
            (own, rest) = rest.split_at(if axis.is_many { shape.len() - fixed } else { 1 });
            if ir::is_name(axis.size) && self.find(axis.size).is_none() {
                self.known.push((axis.size, own.iter().product::<usize>() as i64));
                self.many.extend(axis.is_many.then(|| (axis.size, own.to_vec())));
            }
        }
        Ok(())
    }

    /// The shape that a tensor has, given the sizes.
    fn shape_of(&self, tensor: &TensorSpec) -> Result<Vec<usize>, String> {
        let Some(axes) = self.axes(tensor) else {
            let first = self.shape(self.entry.inputs[0].name).map(<[usize]>::to_vec);
            return first.ok_or(format!("a shape must give the axes of {}", tensor.name));
        };
        let mut shape = Vec::new();
        for axis in axes {
            match self.many.get(axis.size).filter(|_| axis.is_many) {
                Some(many) => shape.extend(many),
                // A batch of matrices may be one matrix.
                None if axis.is_many && axes.len() > 2 && self.find(axis.size).is_none() => {}
                None => {
                    let length =
                        usize::try_from(self.evaluate(axis.size)?).ok().filter(|&it| it > 0);
                    shape.push(length.ok_or(format!("the axis `{}` has no length", axis.size))?);
                }
            }
        }
        Ok(shape)
    }

    fn take_all(&mut self, given: &ByInput) -> Result<(), String> {
        let inputs = &self.entry.inputs;
        super::call::refuse_unknown("input", given.keys(), inputs.iter().map(|it| it.name))?;
        inputs
            .iter()
            .try_for_each(|it| given.get(it.name).map_or(Ok(()), |shape| self.take(it, shape)))
    }

    /// Adds those sizes that follow from the others so far. A later one may be needed to tell the rest.
    fn derive(&mut self) -> Result<(), String> {
        let definition = &self.entry.definition;
        let derived = definition.sizes.iter().filter(|it| self.find(it.0).is_none());
        let derived = Vec::from_iter(derived);
        for &&(name, text) in &derived {
            self.derive_one(name, text).ok();
        }
        if let Some(measure) = definition.measure.filter(|_| !self.shapes.is_empty()) {
            for (name, axes) in measure.names.iter().zip((measure.values)(self)?) {
                if self.find(name).is_none() {
                    self.set(name, axes.iter().fold(1, |all, &it| it.saturating_mul(all)));
                    self.many.insert(name, axes);
                }
            }
        }
        derived.into_iter().try_for_each(|&(name, text)| self.derive_one(name, text))
    }

    /// A size that is just another stands for the same axes.
    fn derive_one(&mut self, name: &'static str, text: &str) -> Result<(), String> {
        if self.find(name).is_none() {
            self.known.push((name, self.evaluate(text)?));
            self.many.extend(self.many.get(text).map(|axes| (name, axes.clone())));
        }
        Ok(())
    }

    /// Some inputs' shapes, with those of the others that are wanted.
    pub(crate) fn complete(
        mut self,
        given: ByInput,
        is_wanted: impl Fn(&TensorSpec) -> bool,
    ) -> Result<ByInput, String> {
        self.take_all(&given)?;
        let is_missing = |it: &&TensorSpec| is_wanted(it) && !given.contains_key(it.name);
        for input in self.entry.inputs.iter().filter(is_missing) {
            // It may need a size that follows from the inputs before it.
            for &(name, text) in self.entry.definition.sizes {
                self.derive_one(name, text).ok();
            }
            let shape = self
                .shape_of(input)
                .or_else(|why| self.derive().and_then(|()| self.shape_of(input)).or(Err(why)))?;
            self.take(input, &shape)?;
        }
        Ok(self.shapes)
    }

    pub(crate) fn geometry(mut self, shapes: &ByInput) -> Result<Geometry, String> {
        let entry = self.entry;
        // The sizes are those of the tensors with the op's axis put last.
        let first = shapes.get(entry.inputs[0].name).map_or(&[][..], Vec::as_slice);
        let last = first.len().saturating_sub(1);
        let axis = self.find("axis").filter(|_| entry.has_axis()).map_or(last, |it| it as usize);
        let turned = |tensor: &TensorSpec, shape: &[usize], from, to| {
            let is_turned = axis < last && tensor.has_rows() && shape.len() == first.len();
            if is_turned { moved(shape, from, to) } else { shape.to_vec() }
        };
        let mut along_last = shapes.clone();
        for input in &entry.inputs {
            along_last
                .entry(input.name.to_owned())
                .and_modify(|it| *it = turned(input, it, axis, last));
        }
        self.take_all(&along_last)?;
        if entry.has_axis() {
            self.set("inner", first.iter().skip(axis + 1).product());
        }
        self.derive()?;
        for (condition, otherwise) in entry.definition.requires {
            if self.evaluate(condition)? == 0 {
                return Err(self.quoted_in(otherwise));
            }
        }
        for input in &entry.inputs {
            let Some(given) = self.shape(input.name) else { continue };
            let (name, expected) = (input.name, self.shape_of(input)?);
            let like = if input.axes.is_some() { input } else { &entry.inputs[0] };
            let (given, expected) =
                (&turned(input, given, last, axis), turned(like, &expected, last, axis));
            if input.axes.is_some() && *given != expected {
                return Err(format!("{name} must be {expected:?}, not {given:?}"));
            }
            let repeats = input.axes.is_none() && input.element != Element::Any;
            if repeats && (given.is_empty() || !expected.ends_with(given)) {
                let last_axes = format!("the last axes of {}, {expected:?}", entry.inputs[0].name);
                return Err(format!("{name} must have {last_axes}, not {given:?}"));
            }
        }
        let shape_of = |it| self.shape_of(it).map(|shape| turned(it, &shape, last, axis));
        let outputs: Vec<_> = entry.outputs.iter().map(shape_of).try_collect()?;
        let mut lens = BTreeMap::new();
        for tensor in &entry.scratch {
            let count = element_count(&self.shape_of(tensor)?);
            lens.insert(tensor.name, count.map_err(|it| format!("as an intermediate, {it}"))?);
        }
        for (output, shape) in entry.outputs.iter().zip(&outputs) {
            lens.insert(output.name, element_count(shape).map_err(|it| it.to_string())?);
        }
        for input in &entry.inputs {
            lens.insert(input.name, self.shape(input.name).map_or(0, |it| it.iter().product()));
        }
        lens.entry("out").or_insert(outputs[0].iter().product());
        let parts = entry.definition.attributes.iter().flat_map(|it| it.names().skip(1));
        self.known.extend(Vec::from_iter(parts.map(|part| (part, self.number(part) as i64))));
        let sizes = self.known.iter().map(|&(name, size)| {
            usize::try_from(size).map(|size| (name, size)).or(Err(format!("{name} is {size}")))
        });
        Ok(Geometry { sizes: sizes.try_collect()?, outputs, attributes: self.attributes, lens })
    }

    /// A message, with the value of each `{expression}` in it.
    fn quoted_in(&self, message: &str) -> String {
        let part = |(at, part): (usize, &str)| match at % 2 {
            0 => part.to_owned(),
            _ => self.evaluate(part).unwrap_or_default().to_string(),
        };
        message.split(['{', '}']).enumerate().map(part).collect()
    }
}

impl Geometry {
    /// A size, or an attribute that is a whole number, a switch or a choice.
    pub(super) fn number(&self, name: &str) -> Option<usize> {
        let size = || self.sizes.iter().find_map(|&(known, size)| (known == name).then_some(size));
        self.attributes.get(name).copied().flatten().or_else(size)
    }

    /// The number of elements in a tensor, or zero if it was left out.
    pub(super) fn len(&self, tensor: &str) -> usize {
        self.lens.get(tensor).copied().unwrap_or(0)
    }

    /// The number of words that the interpreter holds it in.
    pub(super) fn words(&self, tensor: &TensorSpec) -> usize {
        self.len(tensor.name) * tensor.element.words()
    }

    /// An expression over those, each tensor's `NAME_len`, and any `others`. The error is a clause.
    pub(super) fn size(
        &self,
        text: &str,
        others: &dyn Fn(&str) -> Option<usize>,
    ) -> Result<i64, String> {
        let lookup = |name: &str| {
            let len = || self.lens.get(name.strip_suffix("_len")?).copied();
            let found = self.number(name).or_else(len).or_else(|| others(name));
            found.map(|size| size as i64).ok_or_else(|| {
                if self.attributes.contains_key(name) {
                    return format!("`{name}` is not a whole number");
                }
                let known = self.sizes.iter().map(|it| it.0).chain(self.attributes.keys().copied());
                UnknownName::new("size", name, known.chain(["out_len"])).to_string()
            })
        };
        // Most are one name, and need no parsing.
        if let Some(size) = self.number(text) {
            return Ok(size as i64);
        }
        ir::size(text, &lookup).map_err(|error| error.problem)
    }

    /// The value of each of a kernel's parameters that is whole.
    pub(super) fn parameters(&self, kernel: &Kernel) -> Result<Vec<i32>, String> {
        let value = |Parameter { text, kind }: &Parameter| {
            let value = if *kind == Type::Real { 0 } else { self.size(text, &|_| None)? };
            i32::try_from(value).or(Err(format!("{text} must be under 2^31, not {value}")))
        };
        kernel.parameters.iter().map(value).collect()
    }

    /// Roughly how many operations it takes. A product with its addition, and their loads, count as one.
    pub(super) fn work(&self, kernel: &Kernel) -> usize {
        self.work_in(kernel, 1)
    }

    /// The same, where a loop that takes one turn at a time costs as much as for so many threads.
    pub(super) fn work_in(&self, kernel: &Kernel, lanes: usize) -> usize {
        let Ok(sizes) = self.parameters(kernel) else { return usize::MAX };
        let loops = kernel.loops(&sizes).into_iter().filter(|it| it.cost > 0);
        let threads = kernel.threads(&sizes);
        let work = loops.map(|it| {
            let threads = if it.is_serial { threads.max(lanes) } else { threads };
            threads.saturating_mul(it.turns).saturating_mul(it.cost.div_ceil(4))
        });
        work.fold(0, usize::saturating_add)
    }
}

impl Op {
    /// The shape of each output for inputs of these shapes, as the op takes them. The error is a clause.
    pub(crate) fn output_shapes(
        self,
        shapes: &ByInput,
        given: &Attributes,
    ) -> Result<Vec<Vec<usize>>, String> {
        let entry = self.entry();
        let attributes =
            super::with_axes(entry, given, shapes.get(entry.inputs[0].name).map_or(0, Vec::len))?;
        Sizes::new(entry, &attributes).geometry(shapes).map(|geometry| geometry.outputs)
    }
}
