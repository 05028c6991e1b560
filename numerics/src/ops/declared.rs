//! A user's op, as a config declares it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use congruence_schema::{FILES, SWEEP, Value};
use serde::{Deserialize, Serialize};

use super::definition::{Definition, Measure};
use super::registry::Entry;
use super::{Attribute, Kind, OUTPUT, Op};
use crate::ir::{self, Axis, Element, Expansion, TensorSpec};

/// WebGPU promises a shader eight storage buffers, and the loop guard takes one.
const MAX_TENSORS: usize = 7;

const MAX_NAME: usize = 64;

/// An op's name, tensors and formula, as text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    /// Its canonical name.
    pub name: String,
    /// What it computes, if its formula is not to say.
    pub description: Option<String>,
    /// Each is like `x[rows, cols]`. There is at least one.
    pub inputs: Vec<String>,
    /// The same. With none there is one, `out`, which has the axes of the result, or else of the first input.
    pub outputs: Vec<String>,
    /// Their defaults. With no formula only their names count.
    pub attributes: BTreeMap<String, Value>,
    /// The sizes that are no input's axis, with their expressions.
    pub sizes: BTreeMap<String, String>,
    /// With none, the op has no reference and no truth.
    pub formula: Option<String>,
}

/// Where in a [`Declaration`] a mistake lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeclaredPart {
    /// Its name.
    Name,
    /// The input at this place.
    Input(usize),
    /// The output at this place.
    Output(usize),
    /// Its attributes.
    Attributes,
    /// Its sizes.
    Sizes,
    /// Its formula, at this byte.
    Formula(usize),
}

/// A declaration that makes no op.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct DeclarationError {
    /// Where the mistake lies.
    pub part: DeclaredPart,
    /// A clause, which may be followed by a line of help.
    pub problem: String,
}

pub(super) type Declared<T> = Result<T, DeclarationError>;

pub(super) fn refuse<T>(part: DeclaredPart, problem: impl ToString) -> Declared<T> {
    Err(DeclarationError { part, problem: problem.to_string() })
}

/// Any launch may mention these, which are of the first input unless the op has its own.
const FIRST_INPUT: Measure = Measure {
    names: &["n", "rows", "cols"],
    values: |sizes| {
        let shape = sizes.first_shape();
        let (n, cols) = (shape.iter().product::<usize>(), shape.last().copied().unwrap_or(1));
        Ok([n, n / cols.max(1), cols].map(|size| vec![size]).into())
    },
};

impl Declaration {
    /// `calls` are the user's ops that its formula may call.
    pub(super) fn entry(&self, calls: Vec<Op>) -> Declared<Entry> {
        let formula = self.formula.as_deref().map(lasting);
        let specs = |texts: &[String], part: fn(usize) -> DeclaredPart| -> Result<Vec<_>, _> {
            let parse = |(at, text): (usize, &String)| match TensorSpec::parse(lasting(text)) {
                Ok(TensorSpec { element: Element::Chosen(_), .. }) => {
                    refuse(part(at), ir::WRONG_DTYPE)
                }
                parsed => parsed.or_else(|why| refuse(part(at), why)),
            };
            texts.iter().enumerate().map(parse).collect()
        };
        let mut inputs = specs(&self.inputs, DeclaredPart::Input)?;
        let mut outputs = specs(&self.outputs, DeclaredPart::Output)?;
        if outputs.is_empty() {
            outputs.push(TensorSpec::parse("out").expect("it is a name"));
        }
        outputs.iter_mut().filter(|it| it.name.is_empty()).for_each(|it| it.name = "out");
        self.check_names(&inputs, &outputs)?;
        match formula {
            Some(_) => give_axes(&mut inputs, &mut outputs)?,
            None => inputs.iter_mut().for_each(|input| input.element = Element::Any),
        }
        let sizes = self.sizes.iter().map(|(name, size)| (lasting(name), lasting(size)));
        let definition = Definition {
            name: lasting(&self.name),
            domain: "user",
            meaning: self.description.as_deref().map(lasting).or(formula).unwrap_or_default(),
            attributes: self.attributes(&inputs, &outputs)?.leak(),
            sizes: Vec::from_iter(sizes).leak(),
            formula: formula.unwrap_or_default(),
            measure: Some(FIRST_INPUT),
            ..Definition::DEFAULT
        };
        let mut entry = Entry::new(usize::MAX, definition, inputs, outputs);
        entry.calls = calls;
        if let Some(formula) = formula {
            self.compile(&mut entry, formula)?;
        }
        Ok(entry)
    }

    fn check_names(&self, inputs: &[TensorSpec], outputs: &[TensorSpec]) -> Declared<()> {
        use DeclaredPart::*;
        let (has_formula, mut taken) = (self.formula.is_some(), BTreeSet::new());
        let is_name = |name: &str| ir::is_name(name) && name.len() <= MAX_NAME;
        if has_formula && !is_name(&self.name) {
            let rule = format!("an op's name has up to {MAX_NAME} letters, digits and underscores");
            return refuse(Name, rule);
        }
        if has_formula && ir::is_built_in_function(&self.name) {
            return refuse(Name, format!("{} is a function of every formula", self.name));
        }
        if inputs.first().is_none_or(|first| first.optional) {
            return refuse(Input(0), "an op needs a first input that is not optional");
        }
        if has_formula && inputs.len() + outputs.len() > MAX_TENSORS {
            let rule = format!("an op has at most {MAX_TENSORS} inputs and outputs together");
            return refuse(Input(0), rule);
        }
        let tensors = |specs: &[TensorSpec], part: fn(usize) -> DeclaredPart| {
            Vec::from_iter(specs.iter().enumerate().map(|(at, it)| (it.name, part(at))))
        };
        let attributes = self.attributes.keys().map(|name| (name.as_str(), Attributes));
        let sizes = self.sizes.keys().map(|name| (name.as_str(), Sizes));
        let tensors = [tensors(outputs, Output), tensors(inputs, Input)].concat();
        let scalars = attributes.chain(sizes).filter(|_| has_formula);
        for (name, part) in tensors.into_iter().chain(scalars) {
            let is_reserved = match part {
                Input(_) => ["out", "null"].contains(&name),
                Attributes => [FILES, SWEEP, OUTPUT].contains(&name),
                _ => name == "null",
            };
            let is_length = has_formula && name.ends_with("_len");
            if !is_name(name) || is_reserved || is_length || !taken.insert(name) {
                let what = "an input, output, attribute or size";
                return refuse(part, format!("{what} cannot be named {name:?} here"));
            }
        }
        Ok(())
    }

    /// A whole number is a real, unless it is part of a size.
    fn attributes(
        &self,
        inputs: &[TensorSpec],
        outputs: &[TensorSpec],
    ) -> Declared<Vec<Attribute>> {
        let axes = inputs.iter().chain(outputs).flat_map(TensorSpec::each_axis);
        let sizes = axes.map(|axis| axis.size).chain(self.sizes.values().map(String::as_str));
        let in_sizes = Vec::from_iter(sizes.flat_map(ir::names_in));
        let attribute = |(name, default): (&String, &Value)| {
            let kind = match *default {
                _ if self.formula.is_none() => Kind::Any,
                Value::Bool(default) => Kind::Switch { default },
                Value::Whole(default) if in_sizes.contains(&name.as_str()) => {
                    Kind::Whole { least: 0, default: Some(default) }
                }
                Value::Whole(default) => Kind::any_real(Some(default.into())),
                Value::Real(default) if (default as f32).is_finite() => {
                    Kind::any_real(Some(default))
                }
                _ => {
                    let rule = format!("the default of {name} is a finite number, true or false");
                    return refuse(DeclaredPart::Attributes, rule);
                }
            };
            Ok(Attribute { name: lasting(name), kind })
        };
        self.attributes.iter().map(attribute).collect()
    }

    /// Checks the formula, and gives a lone output the axes of its result.
    fn compile(&self, entry: &mut Entry, formula: &str) -> Declared<()> {
        for expansion in [Expansion::None, Expansion::Textbook, Expansion::Strict] {
            let kernels = entry
                .compile(formula, expansion, false)
                .or_else(|it| refuse(DeclaredPart::Formula(it.at), it.problem))?;
            let axes = entry.inputs.iter().flat_map(TensorSpec::each_axis);
            let axis = |size: &String| axes.clone().find(|axis| axis.size == size);
            entry.outputs[0]
                .axes
                .get_or_insert_with(|| kernels[0].result_axes.iter().filter_map(axis).collect());
        }
        Ok(())
    }
}

/// A tensor with no axes has those of the first input, whose own first axis stands for any number of them.
fn give_axes(inputs: &mut [TensorSpec], outputs: &mut [TensorSpec]) -> Declared<()> {
    let first = inputs[0]
        .axes
        .get_or_insert_with(|| ["rows", "cols"].map(|size| Axis { size, is_many: false }).into());
    let stated = first.iter().find(|axis| axis.is_many);
    let many = stated.or(first.first()).map(|axis| axis.size).filter(|size| ir::is_name(size));
    let (first, inferred) = (first.clone(), usize::from(outputs.len() == 1));
    let parts = (0..inputs.len()).map(DeclaredPart::Input).chain((0..).map(DeclaredPart::Output));
    for (tensor, part) in inputs.iter_mut().chain(outputs).zip(parts) {
        if tensor.switched.is_some() || (tensor.optional && matches!(part, DeclaredPart::Output(_)))
        {
            return refuse(part, "a tensor is written like `a[m, k]`");
        }
        if tensor.axes.is_none() && (inferred == 0 || part != DeclaredPart::Output(0)) {
            tensor.axes = Some(first.clone());
        }
        let axes = tensor.axes.iter_mut().flatten();
        axes.for_each(|axis| axis.is_many |= Some(axis.size) == many);
        if tensor.axes.iter().flatten().filter(|axis| axis.is_many).count() > 1 {
            let problem = "only one axis of a tensor can stand for several";
            return refuse(part, format!("{problem}\nhelp: give each axis a name of its own"));
        }
    }
    Ok(())
}

/// A text that lasts as the catalogue's do. Each distinct one is kept once.
pub(crate) fn lasting(text: &str) -> &'static str {
    static KEPT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let text = kept.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
    kept.insert(text);
    text
}
