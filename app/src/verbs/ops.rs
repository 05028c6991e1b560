//! `congruence ops`.

use congruence_numerics::ir::{Element, TensorSpec};
use congruence_numerics::{Op, Signature};
use serde_json::{Value, json};

use crate::context::Context;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show only this op, with its shapes and its formula
    name: Option<String>,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let ops = match &args.name {
        Some(name) => vec![context.config.op(name)?],
        None => context.config.ops(),
    };
    let json = json!({ "ops": Vec::from_iter(ops.iter().copied().map(as_json)) });
    let text = || if args.name.is_some() { in_full(ops[0]) } else { by_domain(&ops) };
    Ok(output::result(context.json, &json, text)?)
}

pub fn as_json(op: Op) -> Value {
    let Signature { inputs, outputs, attributes } = op.signature();
    let shapes = Vec::from_iter(inputs.iter().chain(outputs).map(with_axes));
    json!({
        "op": op,
        "domain": op.domain(),
        "definition": op.meaning(),
        "inputs": texts(inputs),
        "outputs": texts(outputs),
        "attributes": texts(attributes),
        "shapes": shapes,
        "formula": op.formula().map(|formula| indented(formula, "")),
    })
}

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn with_axes(tensor: &TensorSpec) -> String {
    let axes = tensor.axes.as_ref().map(|axes| format!("[{}]", texts(axes).join(", ")));
    let dtype = match tensor.element {
        Element::Fixed(dtype) => format!(": {dtype}"),
        Element::Chosen(attribute) => format!(": {attribute}"),
        Element::Float | Element::Any => String::new(),
    };
    format!("{tensor}{}{dtype}", axes.unwrap_or_default())
}

pub fn by_domain(ops: &[Op]) -> String {
    let mut ops = ops.to_vec();
    let domains = Vec::from_iter(ops.iter().map(|op| op.domain()));
    ops.sort_by_key(|op| domains.iter().position(|domain| *domain == op.domain()));
    let line = |op: &Op| {
        let Signature { inputs, outputs, attributes } = op.signature();
        let arguments = [texts(inputs), texts(attributes)].concat().join(", ");
        format!("  {op}({arguments}) -> {}\n", texts(outputs).join(", "))
    };
    let domain =
        |ops: &[Op]| format!("{}\n{}", ops[0].domain(), String::from_iter(ops.iter().map(line)));
    ops.chunk_by(|a, b| a.domain() == b.domain()).map(domain).collect()
}

pub fn in_full(op: Op) -> String {
    let Signature { inputs, outputs, attributes } = op.signature();
    let shapes = |tensors: &[TensorSpec]| Vec::from_iter(tensors.iter().map(with_axes)).join(", ");
    let formula = op.formula().unwrap_or("none, so only another kernel can be its oracle");
    let rows = [
        ("op", op.to_string()),
        ("meaning", if Some(op.meaning()) == op.formula() { "" } else { op.meaning() }.to_owned()),
        ("inputs", shapes(inputs)),
        ("outputs", shapes(outputs)),
        ("attributes", texts(attributes).join(", ")),
        ("formula", indented(formula, &" ".repeat(12))),
    ];
    let rows = rows.iter().filter(|(_, text)| !text.is_empty());
    rows.map(|(name, text)| format!("{name:<12}{text}\n")).collect()
}

/// Lays a formula out by its braces, with a margin before each line but the first.
fn indented(formula: &str, margin: &str) -> String {
    let mut depth = 0_usize;
    let lines = formula.trim().lines().map(str::trim).map(|line| {
        depth = depth.saturating_sub(line.starts_with('}').into());
        let indented = "    ".repeat(depth) + line;
        depth += usize::from(line.ends_with('{'));
        indented
    });
    Vec::from_iter(lines).join(&format!("\n{margin}"))
}
