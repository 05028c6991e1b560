//! Cases for a kernel that takes only part of what its op allows.
//!
//! They are the op's own cases, cut to fit: what the kernel does not take is removed, and what it
//! needs is added. Where nothing has to change, the bytes are those that a built-in kernel gets.

use std::collections::{BTreeMap, BTreeSet};

use congruence_schema::{Attributes, Dtype, Profile, Suite, Value, grouped};
use itertools::iproduct;

use super::Strides;
use super::shapes::{self, Shapes};
use crate::draw::special::PATTERNS;
use crate::draw::{Fill, Lines, Template};
use crate::ops::{MAX_WORK, with_axes};
use crate::{Call, CallError, Case, Dtypes, Op, Signature};

/// The most elements in one tensor of a listed shape.
pub const MAX_CASE_ELEMENTS: usize = 1 << 26;

/// The length of a unary kernel's special case in the `quick` profile.
const FEW_PATTERNS: usize = 8_195;

/// The most combinations of listed shapes and attribute values.
const MAX_COMBINATIONS: usize = 1_000;

/// What a kernel takes. By default that is float32, the required inputs and the default attributes.
#[derive(Debug, Clone, Default)]
pub struct Tailoring {
    /// The optional inputs that it must be given.
    pub needs: Vec<String>,
    /// The optional inputs that it can do with or without.
    pub accepts: Vec<String>,
    /// The attributes that it takes at any value.
    pub reads: Vec<String>,
    /// Every name in its launch. A size, a stride or an optional output brings the cases that vary it.
    pub mentions: Vec<String>,
    /// Whether it takes all that the op has, as a library does.
    pub takes_all: bool,
    /// Whether its inputs are arrays, which have strides of their own.
    pub takes_arrays: bool,
    /// The attributes that it takes at these values, each of which is run.
    pub attributes: BTreeMap<String, Vec<Value>>,
    /// Its dtypes, which run in any profile.
    pub dtypes: Vec<Dtype>,
    /// The tensors that it has in another dtype than those.
    pub types: Dtypes,
    /// The suites to run in any profile, in place of the profile's.
    pub suites: Vec<Suite>,
    /// The shapes to run, in place of the op's own.
    pub shapes: Vec<Shapes>,
}

impl Tailoring {
    /// The cases of an op. Everything that is listed has at least one, or the error says why not.
    pub fn cases(&self, op: Op, profile: Profile, seed: u64) -> Result<Vec<Case>, CallError> {
        let cases =
            self.try_cases(op, profile, seed).map_err(|problem| CallError { op, problem })?;
        Ok(cases.into_iter().map(|case| Case { types: self.types.clone(), ..case }).collect())
    }

    /// Its dtypes.
    pub fn dtypes(&self) -> &[Dtype] {
        if self.dtypes.is_empty() { &[Dtype::Float32] } else { &self.dtypes }
    }

    /// Every combination of the listed attribute values. The error is a clause.
    pub fn settings(&self) -> Result<Vec<Attributes>, String> {
        let mut all = vec![Attributes::new()];
        for (name, values) in &self.attributes {
            if values.len() * all.len() * self.shapes.len().max(1) > MAX_COMBINATIONS {
                let most = grouped(MAX_COMBINATIONS as u64);
                return Err(format!("the shapes and attributes make over {most} combinations"));
            }
            let with = |(setting, value): (Attributes, &Value)| {
                setting.into_iter().chain([(name.clone(), value.clone())]).collect()
            };
            all = iproduct!(all, values).map(with).collect();
        }
        Ok(all)
    }

    /// Why the kernel cannot compute a call, if it cannot, as a clause. Any shape is taken.
    pub fn refusal(&self, call: &Call) -> Option<String> {
        if !self.dtypes().contains(&call.dtype()) {
            return Some(format!("it does not list the dtype {}", call.dtype()));
        }
        call.op().formula()?;
        let Signature { inputs, attributes, .. } = call.op().signature();
        let among = |names: &[String], name: &str| names.iter().any(|it| it == name);
        for name in inputs.iter().filter(|input| input.optional).map(|input| input.name) {
            match (call.input(name), among(&self.needs, name)) {
                (None, true) => return Some(format!("it needs the input {name}")),
                (Some(_), false) if !among(&self.accepts, name) => {
                    return Some(format!("it does not take the input {name}"));
                }
                _ => {}
            }
        }
        attributes.iter().find_map(|attribute| {
            let (name, value) = (attribute.name, &call.attributes()[attribute.name]);
            let is_it = |listed: &Value| {
                let mut all = call.attributes().clone();
                all.insert(name.to_owned(), listed.clone());
                let all = with_axes(call.entry, &all, call.first_input().shape().len());
                all.is_ok_and(|all| all[name] == *value)
            };
            let taken = among(&self.reads, name)
                || (self.attributes.get(name))
                    .map_or_else(|| call.is_default(attribute), |listed| listed.iter().any(is_it));
            (!taken).then(|| format!("it does not take {name} = {value}"))
        })
    }

    fn try_cases(&self, op: Op, profile: Profile, seed: u64) -> Result<Vec<Case>, String> {
        let is_listed = self.suites.contains(&Suite::Strided);
        let plain = Vec::from_iter(self.suites.iter().copied().filter(|&it| it != Suite::Strided));
        let mut cases = match is_listed && plain.is_empty() {
            true => Vec::new(),
            false => Self { suites: plain, ..self.clone() }.contiguous_cases(op, profile, seed)?,
        };
        let has_strides =
            self.mentions.iter().any(|it| it.contains("_stride_") || it.ends_with("_offset"));
        if is_listed || (self.suites.is_empty() && has_strides) {
            let strides =
                if self.takes_arrays { Strides::Any } else { Strides::Named(&self.mentions) };
            let bases = Self { suites: Vec::new(), ..self.clone() }.contiguous_cases(
                op,
                Profile::Nightly,
                seed,
            )?;
            let strided = strides.cases(&bases);
            if is_listed && strided.is_empty() {
                let help = "pass an input's stride as an argument, as in `i32:x_stride_0`";
                return Err(format!("no case of the strided suite fits\nhelp: {help}"));
            }
            cases.extend(strided);
        }
        Ok(cases)
    }

    /// Whether it takes a size, an attribute, an optional input or an optional output.
    fn takes(&self, name: &str) -> bool {
        let mut names = self.mentions.iter().chain(&self.reads).chain(self.attributes.keys());
        self.takes_all || names.any(|it| it == name)
    }

    fn contiguous_cases(&self, op: Op, profile: Profile, seed: u64) -> Result<Vec<Case>, String> {
        let (templates, settings) = (self.templates(op, profile)?, self.settings()?);
        let defaults = if self.shapes.is_empty() { shapes::defaults(op) } else { Vec::new() };
        let mut listed = Vec::from_iter(self.shapes.iter().chain(&defaults).map(Some));
        listed.extend(listed.is_empty().then_some(None));
        let (mut cases, mut seen) = (Vec::new(), BTreeSet::new());
        for (&dtype, &shapes, setting) in iproduct!(self.dtypes(), &listed, &settings) {
            let (mut fitted, mut misfit, mut tried) = (false, None, BTreeSet::new());
            for template in templates.iter().filter(|it| it.runs_in(dtype)) {
                let attributes = self.attributes_of(op, template, setting);
                // On one shape, most of a suite's templates come to the same case.
                let likeness = format!("{} {attributes:?}", template.suite);
                if shapes.is_some() && !tried.insert(likeness) {
                    continue;
                }
                match self.fit(op, template, shapes, attributes) {
                    Err(why) => misfit = misfit.or(Some(why)),
                    Ok(templates) => {
                        fitted = true;
                        let new = templates.into_iter().filter(|it| seen.insert(key(dtype, it)));
                        cases.extend(new.flat_map(|it| Case::for_each_output(op, dtype, it, seed)));
                    }
                }
            }
            if !fitted {
                return Err(misfit.unwrap_or(format!("those suites have no {dtype} case")));
            }
        }
        match self.suites.iter().find(|&&suite| !cases.iter().any(|it| it.suite() == suite)) {
            Some(suite) => Err(format!("no case of the {suite} suite fits")),
            None => Ok(cases),
        }
    }

    /// The op's own templates in the suites that are to run.
    fn templates(&self, op: Op, profile: Profile) -> Result<Vec<Template>, String> {
        if op.formula().is_none() {
            let suites = match (&self.suites[..], profile) {
                ([], Profile::Quick) => &[Suite::Normal, Suite::Special],
                ([], _) => &[Suite::Normal, Suite::Wide, Suite::Special, Suite::Cancelling][..],
                (listed, _) => listed,
            };
            return Ok(suites.iter().copied().map(Template::new).collect());
        }
        let is_taken = |it: &Template| it.needs.iter().all(|name| self.takes(name));
        let mut all =
            Vec::from_iter(op.entry().templates(Profile::Quick).into_iter().filter(is_taken));
        let quick: BTreeSet<Suite> = all.iter().map(|template| template.suite).collect();
        // Kernels go wrong on special values more often than anywhere else. Listed shapes lose the shifted
        // rows of the ragged suite, and the cancelling suite has the like.
        let is_default = |suite| {
            suite == Suite::Special || (suite == Suite::Cancelling && !self.shapes.is_empty())
        };
        let asked_for =
            |suite| (self.suites.contains(&suite) || is_default(suite)) && !quick.contains(&suite);
        let nightly = op.entry().templates(Profile::Nightly).into_iter().filter(is_taken);
        all.extend(nightly.filter(|it| profile == Profile::Nightly || asked_for(it.suite)));
        let has_patterns = |it: &Template| matches!(it.inputs[..], [(_, _, Fill::Patterns)]);
        if let Some(at) = all.iter().position(has_patterns).filter(|_| self.suites.is_empty()) {
            // Every payload of NaN would turn a plain kernel amber, so that is left to the night.
            let mut few = if profile == Profile::Quick { all.remove(at) } else { all[at].clone() };
            (few.inputs[0].1, few.inputs[0].2) = (vec![FEW_PATTERNS], some_patterns(op));
            all.extend((self.shapes.is_empty() || profile == Profile::Quick).then_some(few));
        }
        all.retain(|template| match self.suites.as_slice() {
            // That suite is its sizes.
            [] => self.shapes.is_empty() || template.suite != Suite::Ragged,
            listed => listed.contains(&template.suite),
        });
        match self.suites.iter().find(|&&suite| !all.iter().any(|it| it.suite == suite)) {
            Some(suite) => Err(format!("it has no {suite} suite")),
            None => Ok(all),
        }
    }

    /// A template keeps its value only where the kernel reads it, or where there is no default.
    fn attributes_of(&self, op: Op, template: &Template, setting: &Attributes) -> Attributes {
        let kept = op.signature().attributes.iter().filter(|attribute| {
            attribute.kind.is_required() || self.reads.iter().any(|name| name == attribute.name)
        });
        let own = kept.filter_map(|attribute| template.attributes.get_key_value(attribute.name));
        own.chain(setting).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// One template, or on a listed shape one without the inputs that it accepts and one with them.
    fn fit(
        &self,
        op: Op,
        template: &Template,
        listed: Option<&Shapes>,
        attributes: Attributes,
    ) -> Result<Vec<Template>, String> {
        let transposed = |it: &Attributes| it.get("transpose_b") == Some(&Value::Bool(true));
        let turned = transposed(&attributes) != transposed(&template.attributes);
        let mut wanted = match listed {
            Some(shapes) => shapes.of_inputs(op, &attributes)?,
            None => {
                shapes::with_gradient(op, shapes::of_template(op, template, turned), &attributes)
            }
        };
        let sizes = listed.map(|shapes| shapes.unseen_sizes(op)).unwrap_or_default();
        let call = shapes::blank_call(op, &wanted, &attributes, &sizes)?;
        let work = call.work();
        if work > MAX_WORK {
            let work = grouped(work as u64);
            return Err(format!("a case takes {work} operations, and the limit is 2^37"));
        }

        let optional = op.signature().outputs.iter().filter(|it| it.optional).map(|it| it.name);
        let is_asked = |name: &&str| {
            if self.takes_all { template.outputs.contains(name) } else { self.takes(name) }
        };
        let (asked, mut templates) = (Vec::from_iter(optional.filter(is_asked)), Vec::new());
        let in_template = |name: &str| template.inputs.iter().any(|(given, ..)| *given == name);
        for with_accepted in [false, true] {
            let accepted = |name: &&String| listed.map_or(in_template(name), |_| with_accepted);
            for name in self.needs.iter().chain(self.accepts.iter().filter(accepted)) {
                if !wanted.contains_key(name) {
                    // Where its length does not follow from the others', it has the template's.
                    let own = template.inputs.iter().find(|it| it.0 == name && listed.is_none());
                    let shape = shapes::of_optional(&call, name)
                        .or_else(|why| own.map(|it| it.1.clone()).ok_or(why))?;
                    wanted.insert(name.clone(), shape);
                }
            }
            let mut fitted = Template {
                attributes: call.attributes().clone(),
                sizes: sizes.clone(),
                outputs: asked.clone(),
                ..Template::new(template.suite)
            };
            for input in op.signature().inputs {
                let Some(shape) = wanted.get(input.name) else { continue };
                fitted = match template.inputs.iter().find(|(name, ..)| *name == input.name) {
                    Some((name, same, fill)) if same == shape && listed.is_none() => {
                        fitted.filled(name, shape, *fill)
                    }
                    Some((name, _, fill)) => {
                        fitted.filled(name, shape, refitted(*fill, &call, name, shape))
                    }
                    None if op.formula().is_none() => {
                        fitted.terms(input.name, shape, Lines::of(shape[shape.len() - 1]))
                    }
                    None if input.name == "mask" => fitted.filled("mask", shape, Fill::Mask),
                    None => fitted.filled(input.name, shape, usual_fill(op, template, input.name)),
                };
            }
            let is_sized =
                |fill: Fill| matches!(fill, Fill::Sized(_) | Fill::Integers(_) | Fill::Images(..));
            let is_changed = listed.is_some() || !self.attributes.is_empty();
            if is_changed && fitted.inputs.iter().any(|it| is_sized(it.2)) {
                Case::for_each_output(op, Dtype::Float32, fitted.clone(), 0)[0].drawn()?;
            }
            templates.push(fitted);
        }
        Ok(templates)
    }
}

/// With the NaN from which hardware gives the reference's, so that a plain kernel can have its bits.
fn some_patterns(op: Op) -> Fill {
    Fill::SomePatterns { nan_sign: if op == Op::Neg { -1.0 } else { 1.0 } }
}

/// How to fill an optional input that a case lacks. One that cannot hold just any samples is filled as in
/// the op's other cases.
fn usual_fill(op: Op, template: &Template, name: &'static str) -> Fill {
    let cases =
        [Profile::Quick, Profile::Nightly].into_iter().flat_map(|it| op.entry().templates(it));
    let is_own = |fill: &Fill| {
        matches!(
            fill,
            Fill::Below(_) | Fill::Uniform(..) | Fill::Bits | Fill::Sized(_) | Fill::Integers(_)
        )
    };
    let usual =
        cases.flat_map(|it| it.inputs).find(|it| it.0 == name).map(|it| it.2).filter(is_own);
    usual.unwrap_or_else(|| Template::new(template.suite).input(name, &[]).inputs[0].2)
}

/// What tells one cell from another.
fn key(dtype: Dtype, template: &Template) -> String {
    let shapes: Vec<_> = template.inputs.iter().map(|(name, shape, _)| (name, shape)).collect();
    format!(
        "{dtype} {} {shapes:?} {:?} {:?}",
        template.suite, template.attributes, template.outputs
    )
}

/// The same way of filling an input, along the lines that it has in this call.
fn refitted(mut fill: Fill, call: &Call, name: &str, shape: &[usize]) -> Fill {
    let opposed = matches!(fill, Fill::Opposed(_));
    match &mut fill {
        Fill::Patterns | Fill::SomePatterns { .. } => {
            let has_room = shape.iter().product::<usize>() >= PATTERNS;
            return if has_room { Fill::Patterns } else { some_patterns(call.op()) };
        }
        Fill::Indices { below } => *below = call.first_input().shape()[0],
        Fill::Sparse(lines)
        | Fill::Wide(lines)
        | Fill::Special(lines)
        | Fill::Opposed(lines)
        | Fill::Mirrored(lines)
        | Fill::Offset(lines)
        | Fill::Hiding(lines) => {
            let along = |axis: usize| (shape[axis], shape[axis + 1..].iter().product());
            (lines.span, lines.stride) = match (call.op(), name) {
                (Op::Matmul, "b") if call.numbers(["transpose_b"]) == [1] => along(shape.len() - 1),
                (Op::Matmul | Op::FusedMatmulBiasRelu | Op::Vecmat, "b") => {
                    along(shape.len().saturating_sub(2))
                }
                (Op::ConvTranspose2d, "weight") => along(0),
                (Op::Conv2d | Op::Conv3d, "weight") if !opposed => (along(0).1, 1),
                (Op::Conv2d | Op::Conv3d | Op::ConvTranspose2d, "x" | "weight") => along(1),
                (Op::GroupNorm, "x") => (call.coupled(), 1),
                (Op::Attention, "v") => along(shape.len() - 2),
                _ => along(call.inner_axis().map_or(usize::MAX, |it| it.0).min(shape.len() - 1)),
            };
        }
        _ => {}
    }
    fill
}
