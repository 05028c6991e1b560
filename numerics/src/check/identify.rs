//! Which op and attributes gave an output from some inputs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use congruence_schema::{Attributes, Dtype, Value};
use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use super::attributes::{Setting, best_setting, misfit, with};
use super::loading::read_each;
use super::recognise::orders;
use super::{Check, CheckError, folds_into, refuse};
use crate::ir::{Element, names_in};
use crate::{Attribute, Call, Format, Implied, Kind, Op, Tensor};

/// The orders of more would be too many to try.
const MAX_INPUTS: usize = 6;

/// The most elements in a tensor, and the most operations in a call that is tried.
const MAX_ELEMENTS: usize = 1 << 22;
const MAX_WORK: usize = 1 << 28;

/// The most settings of one op that give the output's shape.
const MAX_SETTINGS: usize = 64;

/// The most calls that are held to their bounds.
const JUDGED: usize = 12;

/// What [`identify`] found.
#[derive(Debug)]
pub struct Identified {
    /// The calls whose correct result the output may be, the best first.
    pub matches: Vec<Match>,
    /// With none, the call that comes nearest, if any is near.
    pub nearest: Option<Match>,
    /// What was assumed of the files.
    pub notes: Vec<String>,
}

/// A call, and how near its result is to an output.
#[derive(Debug)]
pub struct Match {
    /// The op, its attributes and which of its outputs.
    pub call: Call,
    /// For each of the op's inputs that it has, the name of the tensor in its place.
    pub inputs: Vec<(&'static str, String)>,
    /// The root mean square of the difference, over that of the output.
    pub distance: f64,
}

/// Looks among some ops for the calls that give an output from all of these inputs, in any order. Each file
/// is named as for a [`FileCheck`](super::FileCheck). `dtype` is for those that state none.
pub fn identify(
    ops: &[Op],
    output: &Path,
    inputs: &[PathBuf],
    dtype: Option<Dtype>,
) -> Result<Identified, CheckError> {
    let (mut notes, mut given) = (Vec::new(), Vec::new());
    let outputs = read_each(output, dtype, &mut notes)?;
    let Ok([(_, output)]) = <[_; 1]>::try_from(outputs) else {
        return refuse(
            format!("{} holds several tensors", output.display()),
            "pick the output with FILE:NAME",
        );
    };
    for input in inputs {
        given.extend(read_each(input, dtype.or(Some(output.dtype())), &mut notes)?);
    }
    let (names, tensors): (Vec<String>, Vec<Tensor>) =
        given.into_iter().map(|(name, x)| (name, x.into_shared())).unzip();
    if tensors.len() > MAX_INPUTS {
        return refuse(
            format!("there are {} inputs, and the limit is {MAX_INPUTS}", tensors.len()),
            "give only those of one op",
        );
    }
    if tensors.iter().chain([&output]).any(|x| x.is_empty() || x.len() > MAX_ELEMENTS) {
        return refuse(
            "a tensor is empty, or has over 2^22 elements",
            "save a smaller case of the same call",
        );
    }

    let every = Vec::from_iter(0..tensors.len());
    let ways = ops.iter().filter(|op| op.formula().is_some()).flat_map(|&op| {
        orders(op.signature().inputs, &tensors, &every).into_iter().map(move |order| (op, order))
    });
    let nearest = |(op, order): (Op, Vec<(&'static str, usize)>)| {
        let named = order.iter().map(|&(name, at)| (name.to_owned(), tensors[at].clone()));
        let call = fitted(op, &named.collect(), &output)?;
        let inputs = order.iter().map(|&(name, at)| (name, names[at].clone())).collect();
        Some(Match { distance: distance(&call, &output), call, inputs })
    };
    let mut found: Vec<Match> = Vec::from_iter(ways).into_par_iter().filter_map(nearest).collect();

    // Of those that are as near as rounding can tell, the one with the fewest attributes that leave their
    // defaults, and then the first in the catalogue with its inputs in the given order.
    let best = found.iter().map(|it| it.distance).fold(f64::INFINITY, f64::min);
    let alike = (2.0 * best).max(16.0 * f64::from(f32::EPSILON));
    let changed = |it: &Match| {
        it.call
            .entry
            .definition
            .attributes
            .iter()
            .filter(|known| !it.call.is_default(known))
            .count()
    };
    found.sort_by(|a, b| {
        a.distance.max(alike).total_cmp(&b.distance.max(alike)).then(changed(a).cmp(&changed(b)))
    });
    let near =
        found.into_iter().filter(|it| it.distance < 0.25).unique_by(|it| it.call.op()).take(JUDGED);
    let agrees = |it: &Match| {
        let check = Check { doubts: false, ..Check::new(&output, &output).of(&it.call).unhashed() };
        check.run().is_ok_and(|it| it.agrees() && it.verdict().outside_bound_count == Some(0))
    };
    let (matches, others): (Vec<_>, Vec<_>) = near.partition(agrees);
    let nearest = others.into_iter().next().filter(|_| matches.is_empty());
    Ok(Identified { matches, nearest, notes })
}

/// The call of an op on some inputs that comes nearest to an output.
fn fitted(op: Op, inputs: &BTreeMap<String, Tensor>, output: &Tensor) -> Option<Call> {
    let mut calls = Vec::new();
    for setting in shaping_settings(op, inputs, output) {
        let Ok(call) = Call::of_stored(op, inputs.clone(), &setting) else { continue };
        let of_output =
            op.signature().outputs.iter().filter_map(|it| call.clone().for_output(it.name).ok());
        let fits = |it: &Call| {
            it.output_dtype().is_float() == output.dtype().is_float()
                && folds_into(output.shape(), it.output_shape())
                && it.work() <= MAX_WORK
        };
        calls.extend(of_output.filter(fits));
        if calls.len() >= MAX_SETTINGS {
            break;
        }
    }
    let mut ranked = Vec::from_iter(calls.into_iter().map(|call| (misfit(&call, output), call)));
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let refined = ranked.into_iter().take(3).filter_map(|(_, call)| {
        // A real that has no default was only given a start.
        let open =
            call.with_open(|it| it.kind.is_required() && matches!(it.kind, Kind::Real { .. }));
        let (misfit, setting): (f64, Setting) = best_setting(&open, output);
        Some((misfit, with(&call, &setting)?))
    });
    refined.reduce(|best, other| if other.0 < best.0 / 2.0 { other } else { best }).map(|it| it.1)
}

/// The combinations of those attributes that decide an op's shapes or have no default, the plainest first.
fn shaping_settings(op: Op, inputs: &BTreeMap<String, Tensor>, output: &Tensor) -> Vec<Attributes> {
    let entry = op.entry();
    let definition = &entry.definition;
    let axes = entry.inputs.iter().chain(&entry.outputs).flat_map(|it| {
        it.each_axis().map(|axis| axis.size).chain(it.switched.as_ref().map(|it| it.0))
    });
    let texts = definition.sizes.iter().map(|it| it.1).chain(axes);
    let mentioned = Vec::from_iter(texts.flat_map(names_in));
    let shapes = |it: &&Attribute| {
        it.kind.is_required()
            || matches!(it.kind, Kind::Axis { .. })
            || it.name == "reduction"
            || it.name == "format"
            || it
                .names()
                .any(|name| mentioned.contains(&name) && !["rotary_dim", "mode"].contains(&name))
    };
    let chosen = entry
        .outputs
        .iter()
        .filter_map(|it| if let Element::Chosen(name) = it.element { Some(name) } else { None });
    let mut all = vec![Attributes::from_iter(
        chosen.map(|name| (name.to_owned(), output.dtype().as_str().into())),
    )];
    let first = inputs.get(entry.inputs[0].name).map_or(&[][..], Tensor::shape);
    for attribute in definition.attributes.iter().filter(shapes) {
        let values = shaping_values(attribute, first, output.shape());
        let with = iproduct!(values, &all).map(|(value, setting)| {
            setting.clone().into_iter().chain([(attribute.name.to_owned(), value)]).collect()
        });
        let kept = all.iter().filter(|_| !attribute.kind.is_required()).cloned();
        all = kept.chain(with).collect();
    }
    all.sort_by_key(Attributes::len);
    all
}

fn shaping_values(attribute: &Attribute, input: &[usize], output: &[usize]) -> Vec<Value> {
    let wholes = |all: &mut dyn Iterator<Item = usize>| {
        all.unique().map(|it| Value::from(it as u32)).collect()
    };
    match (attribute.kind, attribute.name) {
        (Kind::Switch { .. }, _) => vec![true.into(), false.into()],
        (Kind::Choice(words), _) => words[1..].iter().map(|&word| word.into()).collect(),
        (Kind::Axis { .. }, _) => wholes(&mut (0..input.len())),
        (Kind::Real { .. }, _) => vec![0.9.into()],
        (Kind::PerAxis { default: Implied::ZerosAfter, .. }, _) => {
            let added = input
                .iter()
                .rev()
                .zip(output.iter().rev())
                .take(2)
                .map(|(from, to)| to.saturating_sub(*from));
            let splits = added.map(|added| {
                [added / 2, 0, added, 1, 2]
                    .into_iter()
                    .filter(move |&it| it <= added)
                    .unique()
                    .map(move |it| format!("{it},{}", added - it))
                    .collect_vec()
            });
            splits.multi_cartesian_product().map(|pairs| Value::Text(pairs.join(","))).collect()
        }
        (_, "size" | "output_size") => {
            vec![Value::Text(output[output.len().saturating_sub(2)..].iter().join(","))]
        }
        (_, "k") => wholes(&mut output.iter().copied()),
        (_, "groups") => {
            let channels = input.get(1).copied().unwrap_or(1);
            wholes(&mut (2..=channels).filter(|groups| channels % groups == 0))
        }
        (_, "kernel" | "factor") => wholes(&mut (1..=8)),
        (_, "stride") => wholes(&mut (1..=4).chain([8, 14, 16])),
        (_, "dilation") => wholes(&mut (2..=4)),
        (_, "block_rows" | "block_cols") => wholes(&mut [0, 16, 32, 64, 128].into_iter()),
        _ => wholes(&mut (1..=3)),
    }
}

/// From a call's result, as the output's dtype would hold it. For whole numbers, the share that differs.
fn distance(call: &Call, output: &Tensor) -> f64 {
    let result = call.reference();
    let result = if output.dtype().is_float() { result.cast(output.dtype()) } else { result };
    let gaps =
        (0..result.len()).map(|at| crate::compare::Pair { ours: output, stock: &result }.gap(at));
    if Format::of(output.dtype()).is_none() {
        return gaps.filter(|&gap| gap != 0.0).count() as f64 / output.len() as f64;
    }
    let squares: f64 = gaps.map(|gap| gap * gap).sum();
    if squares == 0.0 {
        0.0
    } else {
        (squares / output.values().filter(|x| x.is_finite()).map(|x| x * x).sum::<f64>()).sqrt()
    }
}
