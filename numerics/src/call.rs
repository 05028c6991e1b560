//! An op with inputs and attributes that are known to fit it.

use std::collections::BTreeMap;

use congruence_schema::{Attributes, Dtype, Hash, Op, UnknownName, Value};

use crate::noise::Noise;
use crate::ops::{Geometry, definition};
use crate::rules::Rules;
use crate::{Attribute, CANONICAL_NAN, Kind, Library, Tensor, Truth, element_count, shape_text};

/// Inputs or attributes that do not fit an op.
#[derive(Debug, thiserror::Error)]
#[error("{op}: {problem}")]
pub struct CallError {
    pub(crate) op: Op,
    pub(crate) problem: String,
}

/// An op with inputs and attributes that are known to fit it.
///
/// The accessors that take a name panic if the op's [`Signature`](crate::Signature) has no such
/// input, attribute or size of that type: that is a mistake in the program, not in the data.
#[derive(Debug, Clone)]
pub struct Call {
    op: Op,
    pub(crate) inputs: Vec<(&'static str, Tensor)>,
    attributes: Attributes,
    /// Those that the caller gave.
    given: Attributes,
    geometry: Geometry,
    /// The inputs as they were given, where that was not in the signature's dtype.
    pub(crate) stored: BTreeMap<String, Tensor>,
    pub(crate) dtype: Dtype,
}

impl Call {
    /// Checks the inputs and attributes against the op, and fills in the defaults.
    pub fn new(
        op: Op,
        inputs: BTreeMap<String, Tensor>,
        attributes: &Attributes,
    ) -> Result<Self, CallError> {
        let bind = || -> Result<Self, String> {
            let mut call = Self {
                op,
                inputs: ordered_inputs(op, inputs)?,
                attributes: complete_attributes(op, attributes)?,
                given: attributes.clone(),
                geometry: Geometry::default(),
                stored: BTreeMap::new(),
                dtype: Dtype::Float32,
            };
            call.geometry = (definition(op).geometry)(&call)?;
            call.attributes.append(&mut call.geometry.defaults);
            element_count(&call.geometry.output).map_err(|error| error.to_string())?;
            Ok(call)
        };
        bind().map_err(|problem| CallError { op, problem })
    }

    /// The op.
    pub fn op(&self) -> Op {
        self.op
    }

    /// What the output is stored in: float32, unless [`Call::stored_as`] said otherwise.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The inputs that were given, in the op's order.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        self.inputs.iter().map(|(name, tensor)| (*name, tensor))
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

    /// The elements of a required index input.
    pub fn indices(&self, name: &str) -> &[i32] {
        self.input(name).and_then(Tensor::as_i32).unwrap_or_else(|| self.lacks("index input", name))
    }

    /// Every attribute, defaults included.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Whether an attribute has the value that it would have if it were left out.
    pub(crate) fn is_default(&self, name: &str) -> bool {
        let mut others = self.attributes.clone();
        let value = others.remove(name);
        let Ok(mut attributes) = complete_attributes(self.op, &others) else { return false };
        if !attributes.contains_key(name) {
            let geometry = (definition(self.op).geometry)(&Self { attributes, ..self.clone() });
            attributes = geometry.unwrap_or_default().defaults;
        }
        attributes.remove(name) == value
    }

    /// A real attribute, rounded to f32, if the op has one of that name.
    pub fn find_real(&self, name: &str) -> Option<f32> {
        match self.attributes.get(name) {
            Some(&Value::Real(value)) => Some(value as f32),
            _ => None,
        }
    }

    /// A real attribute, rounded to f32.
    pub fn real(&self, name: &str) -> f32 {
        self.find_real(name).unwrap_or_else(|| self.lacks("real attribute", name))
    }

    /// The op's named sizes, such as `rows` and `cols`.
    pub fn sizes(&self) -> &[(&'static str, usize)] {
        &self.geometry.sizes
    }

    /// A size, a whole attribute, a switch as 0 or 1, or a choice as its place in the list.
    pub fn find_number(&self, name: &str) -> Option<usize> {
        let attribute = definition(self.op).attributes.iter().find(|known| known.name == name);
        match (attribute.map(|attribute| attribute.kind), self.attributes.get(name)) {
            (_, Some(&Value::Bool(on))) => Some(on.into()),
            (_, Some(&Value::Whole(whole))) => Some(whole as usize),
            (Some(Kind::Choice(words)), Some(Value::Text(word))) => {
                words.iter().position(|known| known == word)
            }
            _ => self.sizes().iter().find_map(|&(known, size)| (known == name).then_some(size)),
        }
    }

    /// Several of the numbers that [`Call::find_number`] finds.
    pub fn numbers<const N: usize>(&self, names: [&str; N]) -> [usize; N] {
        names.map(|name| self.find_number(name).unwrap_or_else(|| self.lacks("size", name)))
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> &[usize] {
        &self.geometry.output
    }

    /// The case's size as a cell spells it: the first input's shape, or m, k and n for a product.
    pub fn shape_text(&self) -> String {
        shape_text(self.geometry.label.as_deref().unwrap_or(self.inputs[0].1.shape()))
    }

    /// Roughly how many operations it takes.
    pub fn work(&self) -> usize {
        crate::diagnosis::work(self)
    }

    /// The hash of the inputs' bytes, one after another in the op's order.
    pub fn input_sha256(&self) -> Hash {
        Hash::of_parts(self.stored_inputs().map(|(_, tensor)| tensor.bytes()))
    }

    /// An output in which every element is [`POISON`](crate::POISON), or in 16 bits its upper half.
    pub fn poisoned_output(&self) -> Tensor {
        Tensor::poisoned(self.dtype, self.output_shape())
            .expect("`stored_as` has checked the dtype, and `new` the size")
    }

    /// What the scalar reference gives, rounded once to the output's dtype.
    pub fn reference(&self) -> Tensor {
        let mut values = (definition(self.op).reference)(self);
        for value in &mut values {
            *value = if value.is_nan() { f32::from_bits(CANONICAL_NAN) } else { *value };
        }
        let output =
            Tensor::from_f32(self.output_shape(), values).expect("a reference fills its output");
        if self.dtype == Dtype::Float32 { output } else { output.cast(self.dtype) }
    }

    /// The true value of each element, with its allowance in f32 given that library's functions.
    pub fn truth(&self, library: Library) -> Vec<Truth> {
        self.truth_under(Rules::in_f32(library))
    }

    pub(crate) fn truth_under(&self, rules: Rules) -> Vec<Truth> {
        (definition(self.op).truth)(self, rules)
    }

    /// Whether its bound allows for the worst order of a sum, and so is far wider than real errors are.
    pub(crate) fn has_noise(&self) -> bool {
        definition(self.op).noise.is_some()
    }

    /// How far correct kernels land from each element's truth, if [`Call::has_noise`].
    pub(crate) fn noise(&self, rules: Rules) -> Option<Vec<Noise>> {
        definition(self.op).noise.map(|noise| noise(self, rules))
    }

    /// The attributes that were left out, and so have their defaults.
    pub(crate) fn defaulted(&self) -> impl Iterator<Item = &'static Attribute> {
        definition(self.op).attributes.iter().filter(|known| !self.given.contains_key(known.name))
    }

    /// The same call with one more attribute given.
    pub(crate) fn with_attribute(&self, name: &str, value: Value) -> Result<Self, CallError> {
        let inputs = self.inputs().map(|(name, x)| (name.to_owned(), x.clone())).collect();
        let mut given = self.given.clone();
        given.insert(name.to_owned(), value);
        let call = Self::new(self.op, inputs, &given)?;
        Ok(Self { stored: self.stored.clone(), dtype: self.dtype, ..call })
    }

    /// Whether the op sums, and every one of its sums comes to the same bits in any order.
    pub fn is_order_blind(&self) -> bool {
        (definition(self.op).order_blind)(self)
    }

    /// How many neighbouring outputs share one sum's error.
    pub(crate) fn coupled(&self) -> usize {
        self.geometry.coupled
    }

    pub(crate) fn shape(&self, name: &str) -> &[usize] {
        self.input(name).unwrap_or_else(|| self.lacks("input", name)).shape()
    }

    /// The shape of a required input that must have these axes.
    pub(crate) fn axes<const N: usize>(
        &self,
        name: &str,
        axes: [&str; N],
    ) -> Result<[usize; N], String> {
        let shape = self.shape(name);
        shape.try_into().map_err(|_| format!("{name} must be [{}], not {shape:?}", axes.join(", ")))
    }

    /// Checks an input's shape, if it was given.
    pub(crate) fn expect_shape(&self, name: &str, shape: &[usize]) -> Result<(), String> {
        match self.input(name).map(Tensor::shape) {
            Some(given) if given != shape => {
                Err(format!("{name} must be {shape:?}, not {given:?}"))
            }
            _ => Ok(()),
        }
    }

    fn lacks(&self, what: &str, name: &str) -> ! {
        panic!("{} has no {what} named {name}", self.op)
    }
}

fn ordered_inputs(
    op: Op,
    mut given: BTreeMap<String, Tensor>,
) -> Result<Vec<(&'static str, Tensor)>, String> {
    let known = definition(op).inputs;
    refuse_unknown("input", given.keys(), known.iter().map(|input| input.name).collect())?;
    let mut ordered = Vec::new();
    for input in known {
        let name = input.name;
        match given.remove(name) {
            None if input.optional => {}
            None => return Err(format!("the input {name} is missing")),
            Some(tensor) if tensor.dtype() != input.dtype => {
                return Err(format!("{name} must be {}, not {}", input.dtype, tensor.dtype()));
            }
            Some(tensor) if tensor.is_empty() => return Err(format!("{name} has no elements")),
            Some(tensor) => ordered.push((name, tensor)),
        }
    }
    Ok(ordered)
}

fn complete_attributes(op: Op, given: &Attributes) -> Result<Attributes, String> {
    let known = definition(op).attributes;
    refuse_unknown("attribute", given.keys(), known.iter().map(|known| known.name).collect())?;
    let mut complete = Attributes::new();
    for attribute in known {
        let name = attribute.name;
        let value = match (given.get(name), attribute.kind) {
            (Some(value), kind) => {
                kind.accept(value).map_err(|want| format!("{name} must be {want}, not {value}"))?
            }
            (None, Kind::Switch) => false.into(),
            (None, Kind::Whole { default, .. }) => default.into(),
            (None, Kind::WholeLike(earlier)) => complete[earlier].clone(),
            (None, Kind::Real { default, .. }) => {
                default.ok_or(format!("the attribute {name} is missing"))?.into()
            }
            (None, Kind::Choice(words)) => words[0].into(),
            (None, Kind::RealFromSizes(_)) => continue,
        };
        complete.insert(name.to_owned(), value);
    }
    Ok(complete)
}

fn refuse_unknown<'a>(
    kind: &'static str,
    mut given: impl Iterator<Item = &'a String>,
    known: Vec<&str>,
) -> Result<(), String> {
    match given.find(|name| !known.contains(&name.as_str())) {
        None => Ok(()),
        Some(name) if known.is_empty() => Err(format!("it takes no {kind}, and was given {name}")),
        Some(name) => Err(UnknownName::new(kind, name, known).to_string()),
    }
}
