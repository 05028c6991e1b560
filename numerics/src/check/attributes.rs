//! Looks for the attributes that a reference was computed with, when it does not fit the defaults.

use congruence_schema::{Cause, CauseName, Confidence, Flag, Status, Value, Verdict};

use itertools::Itertools;

use super::Check;
use crate::compare::gap;
use crate::{Attribute, Call, Format, Kind, Op, Tensor};

/// Values for attributes that were left out.
pub(super) type Setting = Vec<(&'static str, Value)>;

impl Check<'_> {
    /// Fails a verdict if its reference fits another value of an attribute that was left out. The
    /// likelier mistake is then the call's, and the candidate has not been checked.
    pub(super) fn doubt_the_call(&self, call: &Call, reference: &Tensor, verdict: &mut Verdict) {
        // A truncating store also fits a factor just under one, but its replay gives every bit.
        let is_misrounded = |it: &Cause| {
            it.cause == CauseName::RoundingMode.as_str() && it.confidence == Confidence::Proven
        };
        if verdict.causes.first().is_some_and(is_misrounded) {
            return;
        }
        let (_, setting) = best_setting(call, reference);
        let other = with(call, &setting);
        let fits = |other: Call| {
            let alone = Check {
                call: Some(&other),
                doubts: false,
                hashed: false,
                ..Check::new(reference, reference)
            };
            Check { printed: [self.printed[0], None], ..alone }.run().is_ok_and(|it| it.agrees())
        };
        if setting.is_empty() || !other.is_some_and(fits) {
            return;
        }

        let defaults: Setting =
            setting.iter().map(|(name, _)| (*name, call.attributes()[*name].clone())).collect();
        let (found, defaults) = (flags(&setting), flags(&defaults));
        let cause = Cause {
            cause: CauseName::WrongVariant.to_string(),
            confidence: Confidence::Likely,
            evidence: format!(
                "The reference does not fit the default, {defaults}. It fits {found}."
            ),
            remedy: format!(
                "Check again with {found}. If the default is what you mean, give {defaults}, and the reference is wrong."
            ),
        };
        verdict.causes = vec![cause];
        verdict.flags.insert(Flag::AttributeInDoubt);
        verdict.flags.remove(&Flag::SuspectedFault);
        verdict.tightest.clear();
        if verdict.status != Status::BitIdentical {
            verdict.status = Status::Fail;
        }
    }
}

pub(super) fn flags(setting: &Setting) -> String {
    let flag = |(name, value): &(&str, Value)| match value {
        Value::Real(real) if *real != 0.0 && real.abs() < 1e-3 => format!("--attr {name}={real:e}"),
        Value::Real(real) => format!("--attr {name}={real}"),
        Value::Text(word) => format!("--attr {name}={word}"),
        other => format!("--attr {name}={other}"),
    };
    setting.iter().map(flag).collect::<Vec<_>>().join(" ")
}

pub(super) fn with(call: &Call, setting: &Setting) -> Option<Call> {
    setting
        .iter()
        .try_fold(call.clone(), |call, (name, value)| call.with_attribute(name, value.clone()).ok())
}

/// The values of the attributes that were left out with which a call comes nearest to an output, and the sum
/// of the squares that is left. A few attributes are tried in every combination, and any others one by one.
pub(super) fn best_setting(call: &Call, output: &Tensor) -> (f64, Setting) {
    const MOST_JOINT: usize = 3;
    let is_free = |it: &&Attribute| !it.name.ends_with("dtype") && it.name != "activations";
    let mut open: Vec<&Attribute> = call.defaulted().filter(is_free).collect();
    // A real value is solved for given the choices, and a position given both.
    open.sort_by_key(|it| {
        (it.name == "offset", matches!(it.kind, Kind::Real { .. } | Kind::InverseRoot(_)))
    });
    let (mut single, mut joint): (Vec<_>, Vec<_>) =
        open.into_iter().partition(|it| call.entry.definition.quiet.contains(&it.name));
    if joint.len() > MOST_JOINT {
        single.splice(..0, joint.drain(..));
    }
    let jointly = |fixed: Setting| {
        let mut tried = Vec::new();
        with(call, &fixed)
            .filter(|it| it.output_shape() == call.output_shape())
            .inspect(|it| explore(it, &joint, output, fixed, &mut tried));
        simplest(tried)
    };
    let (mut best, mut fixed) =
        (jointly(Vec::new()).expect("the call fits its op"), Setting::new());
    let rounding = Format::of(output.dtype())
        .map_or(0.0, |it| it.epsilon().max(4.0 * f64::from(f32::EPSILON)));
    let floor =
        output.values().filter(|x| x.is_finite()).map(|x| (rounding * x).powi(2)).sum::<f64>()
            / 8.0;
    while best.0 > floor && !single.is_empty() {
        let (so_far, mut tried) = (with(call, &best.1).expect("it was tried"), Vec::new());
        for attribute in &single {
            for value in values(&so_far, attribute, output) {
                let added = |to: &Setting| [&to[..], &[(attribute.name, value.clone())]].concat();
                // After such a choice, what seemed best for the others may not be.
                if matches!(attribute.kind, Kind::Switch { .. } | Kind::Axis { .. }) {
                    tried.extend(jointly(added(&fixed)));
                    continue;
                }
                for setting in [added(&fixed), added(&best.1)].into_iter().dedup() {
                    let other =
                        with(call, &setting).filter(|it| it.output_shape() == call.output_shape());
                    tried.extend(other.map(|it| (misfit(&it, output), setting)));
                }
            }
        }
        let Some(better) = simplest(tried).filter(|it| it.0 < 0.9 * best.0) else { break };
        single.retain(|attribute| better.1.iter().all(|it| it.0 != attribute.name));
        fixed = better
            .1
            .iter()
            .filter(|(name, _)| joint.iter().all(|it| it.name != *name))
            .cloned()
            .collect();
        best = simplest(jointly(fixed.clone()).into_iter().chain([better]).collect())
            .expect("there is one");
    }
    best
}

/// Of the settings that fit about as well as any, the shortest.
fn simplest(tried: Vec<(f64, Setting)>) -> Option<(f64, Setting)> {
    let least = tried.iter().map(|it| it.0).fold(f64::INFINITY, f64::min);
    tried
        .into_iter()
        .filter(|it| it.0 <= 1.25 * least)
        .min_by_key(|it| (it.1.len(), flags(&it.1).len()))
}

/// Adds every setting of the open attributes to `tried`, with its misfit.
fn explore(
    call: &Call,
    open: &[&Attribute],
    reference: &Tensor,
    setting: Setting,
    tried: &mut Vec<(f64, Setting)>,
) {
    let Some((attribute, rest)) = open.split_first() else {
        return tried.push((misfit(call, reference), setting));
    };
    explore(call, rest, reference, setting.clone(), tried);
    for value in values(call, attribute, reference) {
        let other = call.with_attribute(attribute.name, value.clone()).ok();
        let is_other = |it: &Call| {
            it.output_shape() == call.output_shape() && it.attributes() != call.attributes()
        };
        if let Some(other) = other.filter(is_other) {
            explore(
                &other,
                rest,
                reference,
                [&setting[..], &[(attribute.name, value)]].concat(),
                tried,
            );
        }
    }
}

/// The values of one attribute that are worth a try.
fn values(call: &Call, attribute: &Attribute, reference: &Tensor) -> Vec<Value> {
    let wholes =
        |all: &mut dyn Iterator<Item = usize>| all.map(|it| Value::from(it as u32)).collect();
    let finite = || reference.values().filter(|x| x.is_finite());
    let reals =
        |all: &mut dyn Iterator<Item = f64>| all.flat_map(spellings).map(Value::from).collect();
    let solved = |usual: &[f64]| {
        let mut all = usual.to_vec();
        all.extend(solve(call, attribute.name, usual, reference).into_iter().flat_map(spellings));
        all.into_iter().map(Value::from).collect()
    };
    match (attribute.kind, attribute.name) {
        (Kind::Switch { .. }, name) => vec![(call.numbers([name]) == [0]).into()],
        (Kind::SwitchOr(words), _) => {
            [true.into()].into_iter().chain(words.iter().map(|&word| word.into())).collect()
        }
        (Kind::Axis { .. }, _) => wholes(&mut (0..call.first_input().shape().len())),
        (_, "window") => {
            let keys = call.find_number("seq_k").or(call.find_number("keys")).unwrap_or(0);
            let is_likely = |it: &usize| {
                *it <= 64 || it.is_multiple_of(100) || (it - 1..=it + 1).any(usize::is_power_of_two)
            };
            wholes(&mut (1..keys).filter(is_likely))
        }
        (_, "rotary_dim") => wholes(&mut (2..call.numbers(["dim"])[0]).step_by(2)),
        (Kind::Choice(words), _) => words.iter().map(|&word| word.into()).collect(),
        (_, "groups") if call.op().as_str().starts_with("group_norm") => {
            let [channels] = call.numbers(["channels"]);
            wholes(&mut (2..=channels).filter(|groups| channels % groups == 0))
        }
        (_, "offset") if call.op() == Op::Rope => wholes(&mut offsets(call, reference).into_iter()),
        (Kind::Whole { .. } | Kind::PerAxis { .. }, _) => wholes(&mut (0..=7)),
        (_, "min") => reals(&mut finite().reduce(f64::min).into_iter()),
        (_, "max") => reals(&mut finite().reduce(f64::max).into_iter()),
        (_, "eps") => solved(&[1e-5, 1e-6, 1e-3, 1e-8, 1e-12, f32::EPSILON.into(), 0.0]),
        (_, "base") => solved(&[1e3, 5e4, 1e5, 1.5e5, 5e5, 1e6, 5e6, 1e7]),
        (_, "softcap") => solved(&[1.0, 5.0, 10.0, 20.0, 30.0, 50.0]),
        (_, "factor") if call.op() == Op::Rope => solved(&[2.0, 4.0, 8.0]),
        (_, "p") => reals(&mut (1..100).map(|it| f64::from(it) / 100.0)),
        (_, "ignore_index") => vec![Value::Real(-1.0), Value::Real(0.0)],
        _ => solved(&[1.0, 0.1]),
    }
}

/// A number to one digit, to two, and so on.
fn spellings(x: f64) -> Vec<f64> {
    let mut all: Vec<f64> =
        (0..8).filter_map(|digits| format!("{x:.digits$e}").parse().ok()).collect();
    all.dedup();
    all
}

/// The call's result less the reference, on the last row of its batch.
fn residuals(call: &Call, reference: &Tensor) -> Vec<f64> {
    let alone = call.row_alone().filter(|_| reference.len() > 1 << 16 && !call.is_unary());
    let (result, start) =
        alone.map_or_else(|| (call.reference(), 0), |(row, part)| (row.reference(), part.start));
    let residual = |(x, at): (f64, usize)| {
        gap(x, reference.value(at)).min(1e100).copysign(x - reference.value(at))
    };
    result.values().zip(start..).map(residual).collect()
}

pub(super) fn misfit(call: &Call, reference: &Tensor) -> f64 {
    residuals(call, reference).iter().map(|it| it * it).sum()
}

/// The value of a real attribute that fits best, by Gauss and Newton's method from the best of some others.
fn solve(call: &Call, name: &str, usual: &[f64], reference: &Tensor) -> Option<f64> {
    let at =
        |value: f64| Some(residuals(&call.with_attribute(name, value.into()).ok()?, reference));
    let size =
        |value: &f64| at(*value).map_or(f64::INFINITY, |it| it.iter().map(|it| it * it).sum());
    let starts =
        usual.iter().copied().chain([call.real(name).into()]).map(|value| (size(&value), value));
    let (_, mut value) = starts.min_by(|a, b| a.0.total_cmp(&b.0))?;
    for _ in 0..6 {
        // The results are f32, so a step must be long enough to show in them.
        let step = if name == "base" { 1e-3 * value } else { value.abs() / 16.0 + 1e-7 };
        let (here, there) = (at(value)?, at(value + step)?);
        let slopes = here.iter().zip(&there).map(|(here, there)| (here, (there - here) / step));
        let (along, squares) = slopes.fold((0.0, 0.0), |(along, squares), (residual, slope)| {
            (along + residual * slope, squares + slope * slope)
        });
        let next = Some(value - along / squares).filter(|next| next.is_finite())?;
        value = if ["slope", "value"].contains(&name) || call.op() == Op::Scale {
            next
        } else {
            next.max(value / 8.0)
        };
    }
    Some(value)
}

/// The positions that rope's first token may have, from how far each of its pairs was turned.
fn offsets(call: &Call, reference: &Tensor) -> Vec<usize> {
    use std::f64::consts::TAU;
    let ([heads, seq, whole, pairs, interleaved, is_heads_first], x) =
        (call.numbers(["heads", "seq", "dim", "pairs", "layout", "heads_first"]), call.floats("x"));
    let (dim, step) = (2 * pairs, if is_heads_first == 1 { seq * whole } else { whole });
    let turn = |pair: usize| {
        let (first, apart) = if interleaved == 1 { (2 * pair, 1) } else { (pair, dim / 2) };
        let (mut cos, mut sin) = (0.0, 0.0);
        for at in (0..heads).map(|head| head * step + first) {
            let ([a, b], [c, d]) = (
                [at, at + apart].map(|at| f64::from(x[at])),
                [at, at + apart].map(|at| reference.value(at)),
            );
            (cos, sin) = (cos + a * c + b * d, sin + a * d - b * c);
        }
        (
            libm::atan2(sin, cos),
            libm::pow(call.real("base").into(), -2.0 * pair as f64 / dim as f64),
        )
    };
    // The slowest pair gives the position but for whole turns, and each faster one refines it.
    let turns: Vec<(f64, f64)> = (0..dim / 2).rev().map(turn).collect();
    let refined = |whole: usize| {
        let start = (turns[0].0 + TAU * whole as f64) / turns[0].1;
        let position = turns.iter().fold(start, |position, (angle, frequency)| {
            (angle + TAU * ((position * frequency - angle) / TAU).round()) / frequency
        });
        position.round() as usize
    };
    (0..4).map(refined).collect()
}
