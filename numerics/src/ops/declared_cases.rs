//! The cases of a user's op, which follow from its axes.

use congruence_schema::Suite::{self, Normal, Ragged};
use congruence_schema::{Attributes, Dtype, Profile, grouped};

use super::catalogue::{elementwise, rows};
use super::declared::{Declared, DeclaredPart, refuse};
use super::geometry::Sizes;
use super::registry::Entry;
use crate::draw::{Fill, Lines, Template, over_two_axes, populous};
use crate::ir::{Element, Expansion};

/// The most operations in a case.
const MAX_WORK: usize = 1 << 28;

/// The most turns of one thread's loops. Some drivers stop at 65,535.
const MAX_TURNS: usize = 60_000;

/// The cases that a profile adds. Those that would take too long are left out.
pub(super) fn templates(entry: &Entry, profile: Profile) -> Vec<Template> {
    let names = Vec::from_iter(entry.inputs.iter().map(|input| input.name));
    let is_plain = entry.is_elementwise() && entry.inputs.iter().all(|it| !it.element.is_whole());
    let mut all = match profile {
        _ if !entry.has_formula() => Vec::new(),
        Profile::Quick if is_plain => elementwise::quick(&names),
        Profile::Nightly if is_plain => elementwise::nightly(&names),
        Profile::Quick => quick_sizes().filter_map(|size| sized(entry, size).ok()).collect(),
        Profile::Nightly => {
            let case = |suite, outer, inner| {
                sized(entry, (suite, outer, inner)).unwrap_or(Template::new(suite))
            };
            over_two_axes((115, 131), case).into_iter().filter(|it| !it.inputs.is_empty()).collect()
        }
    };
    if let (Some(first), Profile::Quick) = (all.first_mut(), profile) {
        let is_required = |name| entry.inputs.iter().any(|it| it.name == name && !it.optional);
        first.inputs.retain(|&(name, ..)| is_required(name));
    }
    all
}

fn quick_sizes() -> impl Iterator<Item = (Suite, usize, usize)> {
    rows::SIZES.into_iter().chain([(Ragged, 67, 18)])
}

/// Refuses an op that even the least case does not fit.
pub(super) fn check(entry: &Entry) -> Declared<()> {
    if !entry.has_formula() || !templates(entry, Profile::Quick).is_empty() {
        return Ok(());
    }
    let has_sizes = !entry.definition.sizes.is_empty();
    let part = if has_sizes { DeclaredPart::Sizes } else { DeclaredPart::Input(0) };
    let reasons = quick_sizes().filter_map(|size| sized(entry, size).err());
    refuse(part, format!("no case can be made: {}", reasons.last().unwrap_or_default()))
}

/// `inner` is the length of the first input's last axis, and `outer` that of the next size.
fn sized(entry: &Entry, (suite, outer, inner): (Suite, usize, usize)) -> Result<Template, String> {
    let attributes = super::complete_attributes(entry, &Attributes::new())?;
    let mut sizes = Sizes::new(entry, &attributes);
    let (mut names, last) = (sizes.free_names(), entry.inputs[0].axes.iter().flatten().last());
    names.sort_by_key(|name| last.is_none_or(|last| last.size != *name));
    let is_reduced = !entry.outputs[0].axes.iter().flatten().any(|axis| Some(axis) == last);
    // Either way there are a thousand outputs.
    let lengths = match (names.len(), suite) {
        (..=2, _) => [inner, if is_reduced { populous(outer) } else { outer }, 1],
        (_, Normal) => [inner, 32, 32],
        _ => [inner, 33, 35],
    };
    for (name, length) in names.into_iter().zip(lengths.into_iter().chain([3; 64])) {
        sizes.set(name, length);
    }
    let shapes = sizes.complete(Default::default(), |_| true)?;
    let geometry = Sizes::new(entry, &attributes).geometry(&shapes)?;

    let kernel = &entry.passes(Expansion::None)[0];
    let loops = kernel.loops(&geometry.parameters(kernel)?);
    let turns = loops.iter().map(|it| it.turns).fold(0, usize::saturating_add);
    let work = geometry.work(kernel);
    if work > MAX_WORK || turns > MAX_TURNS {
        let [work, turns] = [work, turns].map(|it| grouped(it as u64));
        return Err(format!(
            "it takes {work} operations and {turns} turns of one thread's loops, and the limits are 2^28 and 60,000"
        ));
    }
    let first = &shapes[entry.inputs[0].name];
    let indices = Fill::Indices { below: first.first().copied().unwrap_or(1) };
    Ok(entry.inputs.iter().fold(Template::new(suite), |case, input| {
        let shape = &shapes[input.name];
        let lines = Lines::of(shape.last().copied().unwrap_or(1));
        match input.element {
            Element::Fixed(Dtype::Int32) => case.filled(input.name, shape, indices),
            element if element.is_whole() => case.filled(input.name, shape, Fill::Bits),
            _ if case.inputs.is_empty() => case.terms(input.name, shape, lines),
            _ if shape.last() == first.last() => case.factors(input.name, shape, lines),
            _ => case.input(input.name, shape),
        }
    }))
}
