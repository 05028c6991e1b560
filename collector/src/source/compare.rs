//! The verdict on each kernel of two sides, and on what lies outside them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use congruence_schema::MigrationStatus::{
    self, Added, ByteIdentical, Diverged, Equivalent, Error, Removed,
};

use super::names::{Pair, pairs};
use super::pieces::{FileKind, Form, Graph, Piece, Place, Split};
use super::{Side, bounded};

/// The most links from kernels to what they depend on, over both sides.
const MAX_DEPENDENCIES: usize = 5_000_000;

/// The most bytes of changed helpers that are kept beside one kernel.
const MAX_CONTEXT: usize = 16 << 10;

/// How many names a sentence spells out.
const NAMED: usize = 4;

/// A kernel, what lies outside the kernels of a file, or a file that is no source.
#[derive(Debug)]
pub(crate) struct Unit {
    pub name: String,
    /// A kernel's name in its source.
    pub declared: Option<String>,
    pub status: MigrationStatus,
    pub reason: Option<String>,
    /// Before and after.
    pub forms: [Option<Form>; 2],
    /// What it depends on and that changed, before and after.
    pub context: [String; 2],
}

/// The kernels, and then the rest of each file. An error is a sentence.
pub(crate) fn compare(before: &Side, after: &Side) -> Result<Vec<Unit>, String> {
    let graphs = [before, after].map(|side| Graph::new(&side.splits));
    let (mut units, mut followed, faults) = (Vec::new(), 0, Faults::of([before, after]));
    for Pair { name, declared, places } in pairs([before, after]) {
        let forms = [0, 1].map(|side| places[side].map(|at| graphs[side].piece(at).form.clone()));
        let mut unit = Unit::new(name, Some(declared), forms);
        let fault = |side: usize, file: usize| faults.about(&[before, after][side].names[file]);
        let own = (0..2).find_map(|side| fault(side, places[side]?.0));
        if let Some(why) = own {
            unit.refuse(why.to_owned());
        } else if let [Some(old), Some(new)] = places {
            let closures = [Closure::of(&graphs[0], old), Closure::of(&graphs[1], new)];
            followed += closures.iter().map(|it| it.pieces.len()).sum::<usize>();
            if followed > MAX_DEPENDENCIES {
                return Err(format!(
                    "The kernels depend on over {MAX_DEPENDENCIES} declarations between them, \
                     which is the limit."
                ));
            }
            let is_code = after.splits[new.0].kind == FileKind::MachineCode;
            let needed = |side: usize| closures[side].files.iter().find_map(|&at| fault(side, at));
            match (0..2).find_map(needed) {
                Some(_) if unit.status == Diverged => {
                    unit.reason = Some("Its text changed.".into())
                }
                Some(why) => {
                    unit.refuse(format!("It depends on a file that was not compared. {why}"))
                }
                None => unit.weigh(&closures, if is_code { "code" } else { "text" }),
            }
        }
        units.push(unit);
    }

    let mut files = BTreeMap::<&str, [Option<&Split>; 2]>::new();
    for (side, Side { names, splits }) in [before, after].into_iter().enumerate() {
        for (name, split) in names.iter().zip(splits) {
            files.entry(name).or_default()[side] = Some(split);
        }
    }
    units.extend(files.into_iter().filter_map(|(name, splits)| outside(name, splits, &faults)));
    Ok(units)
}

fn outside(file: &str, splits: [Option<&Split>; 2], faults: &Faults) -> Option<Unit> {
    let present = || splits.iter().flatten();
    let (kind, fault) = (&present().next()?.kind, faults.about(file));
    let is_whole = *kind == FileKind::Opaque || fault.is_some();
    let title = if is_whole { "(file)" } else { "(outside kernels)" };
    let name = bounded(format!("{title} {file}").trim_end().to_owned());
    let mut unit = Unit::new(name, None, splits.map(|it| it.map(|split| split.outside.clone())));
    if let Some(why) = fault {
        // One side's whole text against the other's without its kernels would be no true diff.
        if present().any(|split| !matches!(split.kind, FileKind::Faulty(_))) {
            unit.forms = [None, None];
        }
        unit.refuse(why.to_owned());
        return Some(unit);
    }
    let reason = match (unit.status, kind) {
        // Nothing against nothing is no check, and must not be counted green.
        (ByteIdentical, _) if present().all(|it| it.outside.text.trim().is_empty()) => return None,
        (ByteIdentical, _) => return Some(unit),
        (Equivalent, FileKind::MachineCode) => {
            "Only debug data, notes or the file's layout differ."
        }
        (Equivalent, _) => "Only line ends, spacing or comments differ.",
        (Added, _) => "Only the new side has this file.",
        (Removed, _) => "Only the old side has this file.",
        (_, FileKind::Opaque) => "The file's bytes changed.",
        _ => "What lies outside the kernels changed.",
    };
    unit.reason = Some(reason.to_owned());
    Some(unit)
}

/// A kernel and all that it depends on, in order, since a macro means what it does by its place.
struct Closure<'a> {
    kernel: &'a Piece,
    pieces: Vec<&'a Piece>,
    /// The files that those are in.
    files: BTreeSet<usize>,
}

impl<'a> Closure<'a> {
    fn of(graph: &Graph<'a>, kernel: Place) -> Self {
        let places = graph.needs(kernel);
        let pieces = places.iter().map(|&place| graph.piece(place)).collect();
        Self { kernel: graph.piece(kernel), pieces, files: places.iter().map(|it| it.0).collect() }
    }

    fn same(&self, other: &Self, key: fn(&Form) -> Key) -> bool {
        let keys = |it: &Self| it.pieces.iter().map(|piece| key(&piece.form)).collect::<Vec<_>>();
        keys(self) == keys(other)
    }

    /// What it depends on and the other does not.
    fn without(&self, other: &Self, key: fn(&Form) -> Key) -> Vec<&'a Piece> {
        let theirs: HashSet<Key> = other.pieces.iter().map(|piece| key(&piece.form)).collect();
        let helpers = self.pieces.iter().copied().filter(|&it| !std::ptr::eq(it, self.kernel));
        helpers.filter(|piece| !theirs.contains(&key(&piece.form))).collect()
    }
}

type Key = [[u8; 32]; 2];

/// The same bytes can mean something else, as `__LINE__` does on another line.
fn exactly(form: &Form) -> Key {
    [form.raw.0, form.normal.0]
}

fn in_meaning(form: &Form) -> Key {
    [form.normal.0; 2]
}

impl Unit {
    /// Judged by its own forms alone.
    fn new(name: String, declared: Option<String>, forms: [Option<Form>; 2]) -> Self {
        let status = match &forms {
            [Some(old), Some(new)] if exactly(old) == exactly(new) => ByteIdentical,
            [Some(old), Some(new)] if in_meaning(old) == in_meaning(new) => Equivalent,
            [Some(_), Some(_)] => Diverged,
            [None, _] => Added,
            [_, None] => Removed,
        };
        Self { name, declared, status, reason: None, forms, context: Default::default() }
    }

    fn refuse(&mut self, why: String) {
        (self.status, self.reason) = (Error, Some(why));
    }

    /// Makes the verdict as bad as that of anything that the kernel depends on.
    fn weigh(&mut self, [old, new]: &[Closure; 2], what: &str) {
        let own = self.status;
        let unseen = listed(new.pieces.iter().filter_map(|piece| piece.unseen.as_deref()));
        let unseen = unseen.map(|headers| format!(" Not at hand, and so not compared: {headers}."));
        if own == ByteIdentical && old.same(new, exactly) {
            self.reason = unseen.map(|unseen| format!("The same bytes.{unseen}"));
            return;
        }
        let equivalent = own != Diverged && old.same(new, in_meaning);
        let key = if equivalent { exactly } else { in_meaning };
        let changed = [old.without(new, key), new.without(old, key)];
        let names = listed(changed.iter().flatten().map(|piece| piece.label.as_str()));
        self.status = if equivalent { Equivalent } else { Diverged };
        self.context = changed.map(|pieces| shown(&pieces));
        let layout = "Only line ends, spacing, comments or debug data differ";
        let unseen = unseen.unwrap_or_default();
        self.reason = Some(match (equivalent, own, names) {
            (true, ByteIdentical, Some(names)) => format!("{layout}, in {names}.{unseen}"),
            (true, ..) => format!("{layout}.{unseen}"),
            (_, Diverged, None) => format!("Its {what} changed."),
            (_, Diverged, Some(names)) => format!("Its {what} changed, and so did {names}."),
            (.., Some(names)) => format!("Its own {what} says the same, but {names} changed."),
            (.., None) => {
                self.context = [old, new].map(|it| shown(&it.pieces));
                format!("Its own {what} says the same, but what it depends on is in another order.")
            }
        });
    }
}

fn shown(pieces: &[&Piece]) -> String {
    let mut text = String::new();
    for piece in pieces.iter() {
        if text.len() > MAX_CONTEXT {
            return text + "[and more]\n";
        } else if piece.form.text.len() > MAX_CONTEXT {
            text += &format!("[{}, too long to repeat: {}]\n", piece.label, piece.form.raw);
        } else {
            text += piece.form.text.trim_end();
            text.push('\n');
        }
    }
    text
}

/// Each name once, if there are any.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut seen = HashSet::new();
    let names: Vec<&str> = names.filter(|&name| seen.insert(name)).collect();
    let mut parts: Vec<String> = names.iter().take(NAMED).map(|it| format!("`{it}`")).collect();
    parts.extend((names.len() > NAMED).then(|| format!("{} more", names.len() - NAMED)));
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}

/// The name of each file that could not be split, on either side, and sentences that say why.
struct Faults<'a>(HashMap<&'a str, String>);

impl<'a> Faults<'a> {
    pub fn of(sides: [&'a Side; 2]) -> Self {
        let [old, new] = sides.map(|side| side.faults().collect::<HashMap<_, _>>());
        let sentences = |name: &str| match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) if old == new => format!("On both sides, {name} {old}."),
            (old, new) => {
                let said = |side, why: Option<&&str>| Some(format!("The {side} {name} {}.", why?));
                Vec::from_iter(said("old", old).into_iter().chain(said("new", new))).join(" ")
            }
        };
        Self(old.keys().chain(new.keys()).map(|&name| (name, sentences(name))).collect())
    }

    /// What is wrong with a file, or with a folder that it is in.
    pub fn about(&self, file: &str) -> Option<&str> {
        let folders = file.match_indices('/').map(|(at, _)| &file[..=at]);
        folders.chain([file]).find_map(|name| self.0.get(name)).map(String::as_str)
    }
}
