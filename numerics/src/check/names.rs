//! A dump's names: which of the candidate's is which of the reference's, and the order that they ran in.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use regex_lite::Regex;

use super::{CheckError, Checked, refuse};

/// What ends one part of a name.
const SEPARATORS: [char; 3] = ['.', '/', ':'];

/// Rules that turn a reference's name into the candidate's, the longest first.
pub(super) struct Renaming(Vec<(Regex, String)>);

impl Renaming {
    pub(super) fn new(rules: &[(String, String)]) -> Result<Self, CheckError> {
        let rule = |(old, new): &(String, String)| {
            let pattern = regex_lite::escape(old).replace(r"\*", "(.+?)");
            let is_whole = old.is_empty() || old.ends_with(SEPARATORS);
            let rest = if is_whole { "(.*)" } else { "([./:].*|)" };
            match Regex::new(&format!("(?s)^{pattern}{rest}$")) {
                Ok(regex) if new.matches('*').count() == old.matches('*').count() => {
                    Ok((regex, new.clone()))
                }
                _ => refuse(
                    format!("{old:?} cannot be renamed to {new:?}"),
                    "give both names as many stars, as in model.layers.*.mlp=blk.*.ffn",
                ),
            }
        };
        let longest_first = rules.iter().sorted_by_key(|(old, _)| std::cmp::Reverse(old.len()));
        longest_first.map(rule).try_collect().map(Self)
    }

    fn renamed(&self, name: &str) -> String {
        let found = self.0.iter().find_map(|(old, new)| Some((old.captures(name)?, new)));
        found.map_or(name.to_owned(), |(parts, new)| {
            let parts = parts.iter().skip(1).flatten().map(|part| part.as_str());
            new.split('*').interleave(parts).collect()
        })
    }

    /// Each of the candidate's names as the reference spells it.
    pub(super) fn in_reference(
        &self,
        reference: &[&str],
        candidate: &[&str],
    ) -> Result<Vec<String>, CheckError> {
        let mut sources = HashMap::new();
        for &name in reference {
            if let Some(twin) = sources.insert(self.renamed(name), name).filter(|&it| it != name) {
                let problem =
                    format!("{twin:?} and {name:?} get one name, {:?}", self.renamed(name));
                return refuse(problem, "rename each to a tensor of its own");
            }
        }
        let taken: HashSet<_> = reference.iter().collect();
        let spelt = |name: &&str| match sources.get(*name) {
            Some(source) => source.to_string(),
            None if taken.contains(name) => format!("{name} (the candidate's)"),
            None => name.to_string(),
        };
        Ok(candidate.iter().map(spelt).collect())
    }
}

/// Sorts tensors as they are listed. A listed name stands for all that begin with it, and the rest go last.
pub(super) fn sort_as(tensors: &mut [Checked], listed: &[String]) -> Result<(), CheckError> {
    let places: HashMap<&str, usize> =
        listed.iter().enumerate().rev().map(|(at, name)| (name.as_str(), at)).collect();
    let place = |checked: &Checked| {
        let name = checked.cell.kernel.as_str();
        let starts = name.rmatch_indices(SEPARATORS).map(|(end, _)| &name[..end]);
        let in_its_file = name.split_once(':').map(|(_, tensor)| tensor);
        [name].into_iter().chain(in_its_file).chain(starts).find_map(|it| places.get(it).copied())
    };
    if let (Some(first), true) = (tensors.first(), tensors.iter().all(|it| place(it).is_none())) {
        let help = format!("list the reference's names, such as {:?}", first.cell.kernel);
        return refuse("the order names none of the tensors", help);
    }
    tensors.sort_by_cached_key(|checked| place(checked).unwrap_or(usize::MAX));
    Ok(())
}

/// A guess at the order of execution, for tensors that are sorted by name. Embeddings come first, then
/// each stack of numbered layers, and then the rest. Among those, and within one layer, a
/// smaller error comes earlier. An encoder ends before its decoder's layers begin.
pub(super) fn likely_order(tensors: &[Checked]) -> Vec<usize> {
    let name = |at: usize| tensors[at].cell.kernel.as_str();
    // A module ends after those inside it.
    let (mut inner_first, mut open) = (Vec::new(), Vec::new());
    for at in 0..tensors.len() {
        let is_around =
            |outer| name(at).strip_prefix(name(outer)).is_some_and(|it| it.starts_with('.'));
        while let Some(ended) = open.pop_if(|&mut outer| !is_around(outer)) {
            inner_first.push(ended);
        }
        open.push(at);
    }
    inner_first.extend(open.into_iter().rev());
    let stack = |&at: &usize| match name(at).split_once(|it: char| it.is_ascii_digit()) {
        Some((start, _)) => (1, start),
        None => (if name(at).contains("emb") { 0 } else { 2 }, name(at)),
    };
    let stacks = inner_first.into_iter().into_group_map_by(stack).into_iter();
    // The bits of floats that are not negative have their order.
    let by_error = stacks.sorted_by_key(|((stage, _), members)| {
        (*stage, tensors[members[0]].relative_error.to_bits(), members[0])
    });
    let mut order = Vec::from_iter(by_error.flat_map(|(_, members)| members));
    // The name up to its last part that is a number. The 1 of `fc1` is none.
    let layer = |at: usize| {
        let parts = Vec::from_iter(name(at).split(SEPARATORS));
        let last = parts.iter().rposition(|part| part.parse::<u32>().is_ok())?;
        Some(parts[..=last].to_vec())
    };
    for members in order.chunk_by_mut(|&a, &b| layer(a).is_some() && layer(a) == layer(b)) {
        members.sort_by_key(|&at| tensors[at].relative_error.to_bits());
    }
    let is_in = |tower: &str, at: usize| name(at).split(SEPARATORS).any(|part| part == tower);
    if let Some(start) = order.iter().position(|at| is_in("decoder", *at) && stack(at).0 == 1) {
        order[start..].sort_by_key(|&at| !is_in("encoder", at));
    }
    order
}
