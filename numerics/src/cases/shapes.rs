//! From a shape as a user lists it to the shape of each input.

use std::collections::BTreeMap;

use congruence_schema::{Attributes, Dtype, UnknownName, grouped};
use itertools::Itertools;

use super::MAX_CASE_ELEMENTS;
use crate::draw::template::Template;
use crate::ir::{Axis, TensorSpec};
use crate::ops::complete_attributes;
use crate::ops::geometry::{ByInput, Sizes};
use crate::{Call, Op, Tensor, element_count};

/// The shapes of one case.
#[derive(Debug, Clone, PartialEq)]
pub enum Shapes {
    /// As a cell spells it: the first input's shape, or m, k and n for a product.
    Label(Vec<usize>),
    /// The op's sizes, by name.
    Sizes(BTreeMap<String, usize>),
    /// The shape of each input, by name.
    Inputs(BTreeMap<String, Vec<usize>>),
}

impl Shapes {
    pub(super) fn of_inputs(&self, op: Op, attributes: &Attributes) -> Result<ByInput, String> {
        let (entry, attributes) = (op.entry(), &complete_attributes(op.entry(), attributes)?);
        let (mut sizes, mut given) = (Sizes::new(entry, attributes), ByInput::new());
        let (spelled, first) = (entry.definition.label, &entry.inputs[0]);
        match self {
            Self::Inputs(shapes) => given.clone_from(shapes),
            Self::Sizes(named) => {
                let axes =
                    entry.inputs.iter().flat_map(TensorSpec::each_axis).map(|axis| axis.size);
                let derived =
                    axes.filter(|&name| entry.definition.sizes.iter().any(|it| it.0 == name));
                let mut known =
                    sizes.free_names().into_iter().chain(derived).unique().collect_vec();
                known.sort_unstable();
                let is_unknown = |name: &&String| !known.contains(&name.as_str());
                if let Some(name) = named.keys().find(is_unknown).filter(|_| entry.has_formula()) {
                    return Err(UnknownName::new("size", name, known).to_string());
                }
                named.iter().for_each(|(name, &size)| sizes.set(name, size));
            }
            Self::Label(label) if spelled.is_empty() => {
                // It is also the shape of any input that has the first one's batch and as many axes.
                let form = |input: &TensorSpec| {
                    let first = |axes: &[Axis]| {
                        axes.first().map(|it| if it.is_many { "" } else { it.size })
                    };
                    input.axes.as_ref().map(|axes| (first(axes), axes.len()))
                };
                let is_built_in = op.declarations().is_empty();
                let is_alike = |it: &&TensorSpec| {
                    it.name == first.name
                        || (is_built_in && !it.optional && form(it) == form(first))
                };
                for input in entry.inputs.iter().filter(is_alike) {
                    given.insert(input.name.to_owned(), label.clone());
                }
            }
            Self::Label(label) if label.len() == spelled.len() => {
                spelled.iter().zip(label).for_each(|(name, &size)| sizes.set(name, size));
            }
            Self::Label(label) => {
                return Err(format!("a shape is [{}], not {label:?}", spelled.join(", ")));
            }
        }
        // An op may broadcast or fold the inputs that it is given.
        if required(op).all(|name| given.contains_key(name)) {
            return Ok(given);
        }
        sizes.complete(given, |input| !input.optional).map_err(|why| match self {
            Self::Label(_) => format!("a shape must give each input, as {{ {} }}", each_input(op)),
            _ => why,
        })
    }

    /// The sizes that it names, for an op whose shapes may not show them.
    pub(super) fn unseen_sizes(&self, op: Op) -> Vec<(String, usize)> {
        match self {
            Self::Sizes(named) if op.formula().is_none() => named.clone().into_iter().collect(),
            _ => Vec::new(),
        }
    }
}

fn each_input(op: Op) -> String {
    let written = |input: &TensorSpec| {
        let axes = input.axes.as_ref()?.iter().map(|axis| axis.size).join(", ");
        (!input.optional).then(|| format!("{} = [{axes}]", input.name))
    };
    op.signature().inputs.iter().filter_map(written).join(", ")
}

/// For an op with no cases of its own, a round shape and a ragged one.
pub(super) fn defaults(op: Op) -> Vec<Shapes> {
    let names = Sizes::new(op.entry(), &Attributes::new()).free_names();
    let shapes = |lengths: [usize; 4]| match names.is_empty() {
        true => Shapes::Label(lengths[..2].to_vec()),
        false => Shapes::Sizes(
            names.iter().map(|&it| it.to_owned()).zip(lengths.into_iter().cycle()).collect(),
        ),
    };
    match op.formula() {
        Some(_) => Vec::new(),
        None => [[64, 64, 32, 4], [33, 257, 17, 3]].map(shapes).into(),
    }
}

fn required(op: Op) -> impl Iterator<Item = &'static str> {
    op.signature().inputs.iter().filter(|input| !input.optional).map(|input| input.name)
}

/// The shapes of a template's required inputs, with `b` turned if it must be.
pub(super) fn of_template(op: Op, template: &Template, turned: bool) -> ByInput {
    let inputs = template.inputs.iter().filter(|(name, ..)| required(op).any(|it| it == *name));
    let shape = |name: &str, shape: &[usize]| match (op, name, shape) {
        (Op::Matmul, "b", &[ref batch @ .., rows, cols]) if turned => {
            [batch, &[cols, rows]].concat()
        }
        // Its sizes do not count the matrices, so a launch could not cover several.
        (Op::CausalMask, _, &[.., rows, cols]) => vec![rows, cols],
        _ => shape.to_vec(),
    };
    inputs.map(|(name, given, _)| ((*name).to_owned(), shape(name, given))).collect()
}

/// A backward op's `grad` has the shape of the forward op's result, which its attributes may change.
pub(super) fn with_gradient(op: Op, mut shapes: ByInput, attributes: &Attributes) -> ByInput {
    let name = op.as_str().strip_suffix("_backward").filter(|_| op.declarations().is_empty());
    if let Some(forward) = name.and_then(|name| name.parse::<Op>().ok()) {
        let mut others = shapes.clone();
        others.remove("grad");
        if let Ok(results) = forward.output_shapes(&others, attributes) {
            let result = if results[0].is_empty() { vec![1] } else { results[0].clone() };
            shapes.insert("grad".to_owned(), result);
        }
    }
    shapes
}

/// The shape that a kernel would expect of an optional input, with nothing to broadcast.
pub(super) fn of_optional(call: &Call, name: &str) -> Result<Vec<usize>, String> {
    if call.op().domain() == "attention" && name == "mask" {
        return Ok(call.numbers(["seq_q", "seq_k"]).into());
    }
    if call.op().domain() == "attention" && name == "positions" {
        return Ok(call.numbers(["seq"]).into());
    }
    let given = call.inputs().map(|(name, x)| (name.to_owned(), x.shape().to_vec())).collect();
    let mut all =
        Sizes::new(call.entry, call.attributes()).complete(given, |input| input.name == name)?;
    all.remove(name).ok_or(format!("it takes no input named {name}"))
}

/// A call on zeros, which shows whether the shapes and attributes fit.
pub(super) fn blank_call(
    op: Op,
    shapes: &ByInput,
    attributes: &Attributes,
    sizes: &[(String, usize)],
) -> Result<Call, String> {
    let within_limit = |shape: &[usize]| match element_count(shape) {
        _ if shape.is_empty() => Err("a shape has no axis".to_owned()),
        Ok(..=MAX_CASE_ELEMENTS) => Ok(()),
        _ => Err(format!("{shape:?} is over {} elements", grouped(MAX_CASE_ELEMENTS as u64))),
    };
    let (mut inputs, complete) = (BTreeMap::new(), complete_attributes(op.entry(), attributes)?);
    for (name, shape) in shapes {
        within_limit(shape)?;
        let known = op.signature().inputs.iter().find(|input| input.name == name);
        let dtype =
            known.map_or(Dtype::Float32, |input| input.element.dtype(Dtype::Float32, &complete));
        let zeros = Tensor::filled(dtype, shape, 0).map_err(|error| error.to_string())?;
        inputs.insert(name.clone(), zeros);
    }
    let call = Call::unchecked(op, inputs, attributes, sizes)?;
    let outputs = call.outputs().map(|(.., shape)| shape);
    outputs.filter(|it| !it.is_empty()).try_for_each(within_limit)?;
    Ok(call)
}
