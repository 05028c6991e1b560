//! An output that is right for another call: with an attribute changed, an input left out, or one of the op's
//! look-alikes. Unlike replay, this needs no match of every bit, and works for any op and dtype.

use congruence_schema::{Cause, CauseName, Confidence, Dtype, Flag, Outcome, Value, Verdict};

use super::wrong_variant::{REMEDY, listed};
use crate::compare::{OutputTruth, Pair};
use crate::diagnose::{Screen, percent};
use crate::ops::catalogue::product::ACTIVATIONS;
use crate::{Attribute, Call, Format, Kind, Library, Tensor};

/// The most operations of one call that is tried.
pub(super) const MAX_WORK: usize = 1 << 29;

/// Another call must remove at least this share of the squared error.
const EXPLAINED: f64 = 0.75;

/// A cause, words that follow "The candidate", and what that gives.
type Rival = (CauseName, String, Tensor);

/// Puts such a cause first, unless the first is proven.
pub(in crate::diagnose) fn inspect(call: &Call, output: &Tensor, verdict: &mut Verdict) {
    let is_wrong = verdict.outside_bound_count.is_some_and(|count| count > 0)
        || verdict.flags.contains(&Flag::ExcessError);
    if !is_wrong {
        let declared =
            activations(call).filter(|it| it != "none" && verdict.outcome() == Outcome::Close);
        verdict.causes =
            declared.map_or(std::mem::take(&mut verdict.causes), |it| vec![as_declared(&it)]);
        return;
    }
    if verdict.causes.first().is_some_and(|it| it.confidence == Confidence::Proven) {
        return;
    }
    let on_part = || {
        let (row, part) = call.row_alone().filter(|(row, _)| row.work() <= MAX_WORK)?;
        nearest(&row, &output.part(part))
    };
    let found = if call.work() <= MAX_WORK {
        nearest(call, output)
    } else {
        on_part().map(|it| Cause { confidence: Confidence::Likely, ..it })
    };
    // A scan has no rows to take one of.
    let is_scan = call.entry.definition.image_axes > 0
        && (MAX_WORK + 1..=8 * MAX_WORK).contains(&call.work());
    let found = found.or_else(|| is_scan.then(|| nearest(call, output))?);
    if let Some(found) =
        found.or_else(|| undeclared(call, output)).or_else(|| flawed(call, output, verdict))
    {
        verdict.causes.retain(|it| it.cause == CauseName::Nondeterminism.as_str());
        verdict.causes.insert(0, found);
    }
}

fn nearest(call: &Call, output: &Tensor) -> Option<Cause> {
    let (dtype, right) = (output.dtype(), call.reference());
    let finite = || right.values().chain(output.values()).filter(|x| x.is_finite());
    let size = finite().map(|x| x * x).sum::<f64>() / 2.0;
    // A NaN, or an index, is as wrong as a few ordinary elements.
    let most =
        if dtype.is_float() { 4.0 * size / right.len() as f64 + f64::MIN_POSITIVE } else { 1.0 };
    let misfit = |other: &Tensor| {
        let squares =
            (0..output.len()).map(|at| Pair { ours: output, stock: other }.gap(at).powi(2));
        squares
            .map(
                |square| {
                    if square.is_finite() && dtype.is_float() { square } else { square.min(most) }
                },
            )
            .sum::<f64>()
    };
    let rivals = look_alikes(call).chain(neighbours(call)).chain(byte_swapped(&right)).map(
        |(cause, does, result)| {
            let result = if dtype.is_float() { result.cast(dtype) } else { result };
            (misfit(&result), cause, does)
        },
    );
    let (left, cause, does) = rivals.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let whole = misfit(&if dtype.is_float() { right.cast(dtype) } else { right.clone() });
    let definition = &call.entry.definition;
    let ordinary = if dtype.is_float() && definition.image_axes > 0 && definition.ties.is_some() {
        // The rounding of a coordinate moves a few samples to another voxel.
        whole / 100.0
    } else if dtype.is_float() {
        size * rounding(call, dtype).powi(2)
    } else {
        right.len() as f64 / 100.0
    };
    (left <= ordinary && left < (1.0 - EXPLAINED) * whole).then_some(())?;
    // A few equal elements could be chance, unless they are hashes.
    let has_bits = || !dtype.is_float() && output.values().any(|x| x.abs() > f64::from(1 << 24));
    let is_proven = left == 0.0 && (output.len() >= 64 || has_bits());
    let effect = match left == 0.0 {
        true => "gives every element".to_owned(),
        false => format!(
            "removes {} of its error, and leaves no more than rounding",
            percent(1.0 - (left / whole).sqrt())
        ),
    };
    Some(Cause {
        cause: cause.to_string(),
        confidence: if is_proven { Confidence::Proven } else { Confidence::Likely },
        evidence: format!("The candidate {does}. Computing that {effect}."),
        remedy: REMEDY.to_owned(),
    })
}

/// The relative error, as a root mean square, that a kernel which computes some call correctly stays under.
fn rounding(call: &Call, output: Dtype) -> f64 {
    let floats =
        call.stored_inputs().map(|(_, x)| x.dtype()).filter(|it| it.size() > 1).chain([output]);
    let coarsest = floats.filter_map(Format::of).map(Format::epsilon).fold(0.0, f64::max);
    let quantised = if activations(call).is_some_and(|it| it != "none") || is_decoded(call) {
        0.03
    } else {
        0.0
    };
    (2.0 * coarsest).max(1e-4).max(quantised)
}

fn look_alikes(call: &Call) -> impl Iterator<Item = Rival> {
    let calls = [call]
        .into_iter()
        .chain(call.encoded.as_deref())
        .filter(|it| it.interpreted_work() <= 4 * MAX_WORK);
    calls.flat_map(|call| {
        // A function of one element has dozens of others beside those that it lists.
        let (all, is_small) = (call.entry.look_alikes(), call.work() <= MAX_WORK / 64);
        let own = all.iter().take(if is_small {
            all.len()
        } else {
            call.entry.definition.look_alikes.len()
        });
        own.map(move |(does, [passes, _])| {
            let (cause, does) = listed(does);
            (cause, does.to_owned(), call.result_of(passes))
        })
    })
}

fn byte_swapped(right: &Tensor) -> Option<Rival> {
    let size = Some(right.dtype()).filter(|it| !it.is_float())?.size();
    let mut swapped = right.clone();
    swapped.bytes_mut().chunks_mut(size).for_each(<[u8]>::reverse);
    Some((CauseName::Layout, "has each element's bytes in reverse".to_owned(), swapped))
}

/// Where many answers are right, no pattern against one of them says why another is wrong.
fn flawed(call: &Call, output: &Tensor, verdict: &Verdict) -> Option<Cause> {
    let is_unwritten =
        verdict.causes.iter().any(|it| it.cause == CauseName::UnwrittenOutput.as_str());
    let flaw = call.entry.definition.flaw.filter(|_| !is_unwritten)?;
    Some(Cause {
        cause: CauseName::Unexplained.to_string(),
        confidence: Confidence::Likely,
        evidence: format!("The candidate {}.", flaw(call, output, &call.reference())?),
        remedy: "Shrink the case to that part, and follow the kernel through it.".to_owned(),
    })
}

fn neighbours(call: &Call) -> impl Iterator<Item = Rival> {
    let changed = call.entry.definition.attributes.iter().flat_map(move |attribute| {
        let (name, own) = (attribute.name, &call.attributes()[attribute.name]);
        let with = move |value: Value| {
            let other =
                call.with_attribute(name, value).ok().filter(|it| it.attributes()[name] != *own)?;
            Some((described(name, own, &other.attributes()[name]), other))
        };
        nearby(call, attribute, own).into_iter().filter_map(with)
    });
    let optional =
        call.entry.inputs.iter().filter(|it| it.optional && call.input(it.name).is_some());
    let without = optional.filter_map(move |input| {
        let others = call.inputs.iter().filter(|it| it.0 != input.name).cloned().collect();
        Some((
            format!("leaves out the input {}", input.name),
            call.changed(others, call.attributes()).ok()?,
        ))
    });
    let is_given_real = |it: &&Attribute| {
        matches!(it.kind, Kind::Real { default: Some(_), .. }) && !call.is_default(it)
    };
    let reals = Vec::from_iter(
        call.entry.definition.attributes.iter().filter(is_given_real).map(|it| it.name),
    );
    let mut others = call.attributes().clone();
    others.retain(|name, _| !reals.contains(&name.as_str()));
    let plain =
        (reals.len() > 1).then(|| call.changed(call.inputs.clone(), &others).ok()).flatten();
    let plain =
        plain.map(|other| (format!("leaves {} at their defaults", reals.join(", ")), other));
    let alike = changed
        .chain(without)
        .chain(plain)
        .filter(|(_, other)| other.output_len() == call.output_len());
    alike.map(|(does, other)| (CauseName::WrongVariant, does, other.reference()))
}

/// The values that are mistaken for an attribute's own.
fn nearby(call: &Call, attribute: &Attribute, own: &Value) -> Vec<Value> {
    let switch = [false, true].map(Value::from).into_iter();
    let words = |words: &'static [&str]| words.iter().map(|&word| Value::from(word));
    match (attribute.kind, own) {
        _ if attribute.name.ends_with("dtype") || attribute.name == ACTIVATIONS.name => Vec::new(),
        (Kind::Switch { .. }, _) => switch.collect(),
        (Kind::SwitchOr(others), _) => switch.chain(words(others)).collect(),
        (Kind::Choice(all), _) => words(all).collect(),
        (Kind::Axis { .. }, _) => {
            (0..call.first_input().shape().len() as u32).map(Value::from).collect()
        }
        (Kind::Whole { default, .. }, &Value::Whole(own)) => {
            [own.checked_add(1), own.checked_sub(1), default]
                .into_iter()
                .flatten()
                .map(Value::from)
                .collect()
        }
        (Kind::Real { default, .. }, _) => default.map(Value::from).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn described(name: &str, own: &Value, other: &Value) -> String {
    let what = match (name, own, other) {
        ("align_corners" | "asymmetric", ..) => "puts the pixel centres elsewhere: it ",
        ("window", Value::Whole(own), Value::Whole(other)) if own.abs_diff(*other) == 1 => {
            "is one key off in its window: it "
        }
        ("causal", Value::Text(_), Value::Bool(true)) => {
            "starts the diagonal at the first key: it "
        }
        _ => "",
    };
    format!("{what}has {name} = {other} in place of {own}")
}

fn activations(call: &Call) -> Option<String> {
    call.attributes()
        .get(ACTIVATIONS.name)
        .filter(|_| call.op().declarations().is_empty())
        .map(ToString::to_string)
}

fn is_decoded(call: &Call) -> bool {
    call.encoded.is_some() || (activations(call).is_some() && call.entry.is_in_passes())
}

fn as_declared(format: &str) -> Cause {
    Cause {
        cause: CauseName::ReducedPrecision.to_string(),
        confidence: Confidence::Likely,
        evidence: format!(
            "The call says that a is quantised to {format}, and the errors are no larger than that gives."
        ),
        remedy: "Nothing is wrong. To have the reference's bits, keep a as it is.".to_owned(),
    }
}

/// A kernel of quantised weights whose errors are those of quantising its activations too.
fn undeclared(call: &Call, output: &Tensor) -> Option<Cause> {
    let Kind::Choice(formats) = ACTIVATIONS.kind else { return None };
    let format = Format::of(output.dtype())
        .filter(|_| is_decoded(call) && activations(call).as_deref() == Some("none"))?;
    let fits = |name: &&&str| {
        let Ok(other) = call.with_attribute(ACTIVATIONS.name, (**name).into()) else {
            return false;
        };
        let Some(truth) = OutputTruth::new(&other, format) else { return false };
        let due: f64 = other
            .noise(other.rules(format, Library::Standard))
            .iter()
            .map(|it| it.spread.powi(2))
            .sum();
        let found: f64 =
            output.values().enumerate().map(|(at, x)| truth.at(at).error(x).powi(2)).sum();
        let is_quiet =
            || Screen::of(&truth, output, Library::Standard).is_none_or(|it| it.alarms.is_empty());
        found > due / 16.0
            && truth.outside(Library::Standard, output.values()).next().is_none()
            && is_quiet()
    };
    let name = formats[1..].iter().find(fits)?;
    Some(Cause {
        cause: CauseName::ReducedPrecision.to_string(),
        confidence: Confidence::Likely,
        evidence: format!(
            "The candidate's errors are as large as quantising a to {name} gives, as ggml's kernels do."
        ),
        remedy: format!(
            "If the kernel is meant to do that, say so with --attr activations={name}."
        ),
    })
}
