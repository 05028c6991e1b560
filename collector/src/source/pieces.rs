//! A side as pieces, and which of them each kernel depends on.
//!
//! Dependence is found from names alone and errs towards too much: a kernel may be called changed
//! by a helper that it never reaches, and is not called the same when it is not.

use std::collections::{BTreeSet, HashMap, HashSet};

use congruence_schema::Hash;

/// The most declarations, directives or sections on one side.
pub(super) const MAX_PIECES: usize = 100_000;

/// Something that is compared, and what is shown for it.
#[derive(Debug, Clone)]
pub(crate) struct Form {
    pub text: String,
    /// The hash of its bytes.
    pub raw: Hash,
    /// The hash of what of it has a meaning.
    pub normal: Hash,
}

impl Default for Form {
    fn default() -> Self {
        Self::verbatim(String::new())
    }
}

impl Form {
    /// A text in which every byte counts.
    pub fn verbatim(text: String) -> Self {
        let raw = Hash::of(&text);
        Self { text, raw, normal: raw }
    }

    /// Bytes that all count, and a text that shows them.
    pub fn of_bytes(bytes: &[u8], text: String) -> Self {
        let raw = Hash::of(bytes);
        Self { text, raw, normal: raw }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum Role {
    /// Its name has its namespaces in front, and its signature tells it from its overloads.
    Kernel { name: String, signature: String },
    /// A kernel's own, though outside its hash: a template's parameters, or relocations.
    Attached,
    #[default]
    Outside,
}

/// A declaration, a directive or a section.
#[derive(Debug, Default)]
pub(super) struct Piece {
    /// What a sentence calls it.
    pub label: String,
    pub form: Form,
    pub role: Role,
    /// What it defines, and what it uses.
    pub names: Vec<String>,
    pub mentions: Vec<String>,
    /// The pieces of its file that it depends on without naming them.
    pub links: Vec<usize>,
    /// Every kernel that can see it depends on it.
    pub global: bool,
    /// Other files can link with it.
    pub exported: bool,
    /// It declares what another file may define.
    pub is_prototype: bool,
    /// It may use anything, as a macro that pastes names together may.
    pub reaches_all: bool,
    /// The user's header that it includes, if that is not among the side's files.
    pub unseen: Option<String>,
}

impl Piece {
    pub fn new(label: String, form: Form) -> Self {
        Self { label, form, ..Self::default() }
    }

    /// The normalised hash of all that lies outside kernels.
    pub fn normal_outside(pieces: &[Self]) -> Hash {
        let outside = pieces.iter().filter(|piece| piece.role == Role::Outside);
        Hash::of_parts(outside.map(|piece| &piece.form.normal.0[..]))
    }
}

/// One file.
#[derive(Debug)]
pub(super) struct Split {
    pub pieces: Vec<Piece>,
    /// All but the kernels.
    pub outside: Form,
    /// The files of its side that it includes.
    pub includes: Vec<usize>,
    pub kind: FileKind,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum FileKind {
    Text,
    MachineCode,
    /// Any other file of a folder. Only its bytes are compared.
    Opaque,
    /// It could not be split, for the reason in this clause. Its one piece stands for all of it.
    Faulty(String),
}

/// A file, and a piece of it.
pub(super) type Place = (usize, usize);

/// The pieces of a side, ready to be followed.
pub(super) struct Graph<'a> {
    files: &'a [Split],
    definers: HashMap<&'a str, Vec<Place>>,
    /// For each file, those that are compiled with it.
    visible: Vec<BTreeSet<usize>>,
    globals: Vec<Vec<usize>>,
}

impl<'a> Graph<'a> {
    pub fn new(files: &'a [Split]) -> Self {
        let mut definers = HashMap::<_, Vec<_>>::new();
        let mut includers = vec![Vec::new(); files.len()];
        for (file, split) in files.iter().enumerate() {
            split.includes.iter().for_each(|&included| includers[included].push(file));
            for (at, piece) in split.pieces.iter().enumerate() {
                for name in &piece.names {
                    definers.entry(name.as_str()).or_default().push((file, at));
                }
            }
        }
        // A kernel in a header sees the macros of whatever includes that header.
        let visible = |file| {
            let above = closure(BTreeSet::from([file]), |at| &includers[at]);
            closure(above, |at| &files[at].includes)
        };
        let globals =
            |split: &Split| (0..split.pieces.len()).filter(|&at| split.pieces[at].global).collect();
        Self {
            files,
            definers,
            visible: (0..files.len()).map(visible).collect(),
            globals: files.iter().map(globals).collect(),
        }
    }

    pub fn piece(&self, (file, at): Place) -> &'a Piece {
        &self.files[file].pieces[at]
    }

    /// A kernel and all that it depends on, in the order of the text.
    pub fn needs(&self, kernel: Place) -> BTreeSet<Place> {
        // Each place is paired with the file that it is compiled in, which decides what it sees.
        let mut open = vec![(kernel, kernel.0)];
        // Its prototypes and instantiations, and not its overloads.
        for name in &self.piece(kernel).names {
            let declared = self.lookup(name, kernel.0).into_iter();
            open.extend(declared.filter(|&(place, _)| self.piece(place).role == Role::Outside));
        }
        let (mut seen, mut looked_up) = (HashSet::new(), HashSet::new());
        let (mut entered, mut flooded) = (HashSet::new(), HashSet::new());
        while let Some((place, unit)) = open.pop() {
            if !seen.insert((place, unit)) {
                continue;
            }
            let (piece, visible) = (self.piece(place), &self.visible[unit]);
            if entered.insert(unit) {
                for &file in visible {
                    open.extend(self.globals[file].iter().map(|&at| ((file, at), unit)));
                }
            }
            if piece.reaches_all && flooded.insert(unit) {
                for &file in visible {
                    let callable =
                        |(_, it): &(usize, &Piece)| it.role == Role::Outside || it.exported;
                    let all = self.files[file].pieces.iter().enumerate().filter(callable);
                    open.extend(all.map(|(at, _)| ((file, at), unit)));
                }
            }
            open.extend(piece.links.iter().map(|&at| ((place.0, at), unit)));
            for name in &piece.mentions {
                if self.definers.contains_key(name.as_str()) && looked_up.insert((name, unit)) {
                    open.extend(self.lookup(name, unit));
                }
            }
        }
        seen.into_iter().map(|(place, _)| place).collect()
    }

    /// What a name may mean in a file: what that file sees, and else what another file exports.
    fn lookup(&self, name: &str, unit: usize) -> Vec<(Place, usize)> {
        let all = self.definers.get(name).into_iter().flatten().copied();
        let (near, far): (Vec<_>, Vec<_>) =
            all.partition(|place| self.visible[unit].contains(&place.0));
        let defined = near.iter().any(|&place| self.piece(place).exported);
        // A file that could not be split may define any of its words.
        let is_elsewhere = !near.is_empty() && near.iter().all(|&it| self.piece(it).is_prototype);
        let may_define = |place: Place| {
            let is_faulty = matches!(self.files[place.0].kind, FileKind::Faulty(_));
            self.piece(place).exported || is_faulty && is_elsewhere
        };
        let linked = far.into_iter().filter(|&place| !defined && may_define(place));
        let near = near.into_iter().map(|place| (place, unit));
        near.chain(linked.map(|place| (place, place.0))).collect()
    }
}

fn closure<'a>(
    mut found: BTreeSet<usize>,
    next: impl Fn(usize) -> &'a Vec<usize>,
) -> BTreeSet<usize> {
    let mut open = Vec::from_iter(found.iter().copied());
    while let Some(at) = open.pop() {
        open.extend(next(at).iter().filter(|&&other| found.insert(other)));
    }
    found
}
