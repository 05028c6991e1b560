//! `torch.save`: a ZIP archive with one member for each storage, and a pickle of views into them.

mod globals;
mod opcodes;
mod pickle;
mod view;

use congruence_schema::Dtype;

use self::globals::Global;
pub(super) use self::opcodes::is_pickle;
use self::pickle::{Id, Node};
use self::view::View;
use super::archive::Archive;
use super::error::{Refusal, Result, quoted};
use super::{Entry, Hints, Loaded, Reader};
use crate::element_count;

const MAX_PICKLE_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 64;
const MAX_TENSORS: usize = 100_000;
const MAX_NAME_BYTES: usize = 1024;

/// Shared lists let a short pickle describe a tree of any size.
const MAX_VISITS: usize = 1 << 23;

pub(super) struct Torch {
    archive: Archive,
    /// Each tensor's name, the member that holds its storage, and its view.
    tensors: Vec<(Option<String>, usize, View)>,
}

/// The folder that holds everything, if `torch.save` wrote this archive.
pub(super) fn folder(archive: &Archive) -> Option<String> {
    archive.members.iter().find_map(|member| match member.name.split_once('/') {
        Some((folder, "data.pkl")) => Some(folder.to_owned()),
        _ => None,
    })
}

impl Torch {
    pub fn open(mut archive: Archive, folder: &str) -> Result<Self> {
        if archive.find(&format!("{folder}/constants.pkl")).is_some() {
            return Err(Refusal::new(
                "is a TorchScript module",
                "save its tensors alone: torch.save(torch.jit.load(old).state_dict(), new)",
            ));
        }
        let mut record = |name| {
            let Some(member) = archive.find(&format!("{folder}/{name}")) else { return Ok(None) };
            match archive.members[member].size {
                size @ ..=MAX_PICKLE_BYTES => archive.bytes_at(member, 0, size).map(Some),
                _ => Err(Refusal::too_large(format!(
                    "its {name} is over {} MiB",
                    MAX_PICKLE_BYTES >> 20
                ))),
            }
        };
        // Older versions wrote no byte order, and PyTorch takes their files as little-endian.
        let big_endian = match record("byteorder")?.as_deref() {
            None | Some(b"little") => false,
            Some(b"big") => true,
            Some(_) => return Err(Refusal::damaged("its byte order is neither little nor big")),
        };
        let pickled = record("data.pkl")?.unwrap_or_default();
        let (nodes, root) = pickle::parse(&pickled, globals::admit)?;
        let mut walk = Walk { nodes: &nodes, path: Vec::new(), visits: 0, found: Vec::new() };
        walk.visit(root)?;

        let (mut tensors, mut total) = (Vec::new(), 0_u64);
        for (name, mut view) in walk.found {
            let path = format!("{folder}/data/{}", view.storage);
            let member = (archive.find(&path))
                .ok_or_else(|| Refusal::damaged(format!("{} is missing", quoted(&path))))?;
            view.check_bounds(archive.members[member].size)?;
            view.layout.big_endian = big_endian;
            // A stride of zero inflates a tensor as compression does.
            let count = element_count(&view.layout.shape).unwrap_or(0) as u64;
            total += count * view.layout.element.size().unwrap_or(0) as u64;
            tensors.push((name, member, view));
        }
        archive.check_total(total)?;
        Ok(Self { archive, tensors })
    }
}

impl Reader for Torch {
    fn entries(&self) -> Vec<Entry> {
        self.tensors.iter().map(|(name, _, view)| view.layout.entry(name.clone())).collect()
    }

    fn read(&mut self, position: usize, hints: &Hints) -> Result<Loaded> {
        let (_, member, view) = &self.tensors[position];
        let fetch = |span| self.archive.bytes_at(*member, view.start(), span);
        let mut loaded = view.layout.load(hints, fetch)?;
        if let (true, Some(dtype)) = (view.negated, view.layout.element.stated()) {
            negate(dtype, loaded.tensor.bytes_mut());
        }
        Ok(loaded)
    }
}

fn negate(dtype: Dtype, bytes: &mut [u8]) {
    let size = dtype.size();
    for element in bytes.chunks_exact_mut(size) {
        if dtype.is_float() {
            element[size - 1] ^= 0x80;
        } else {
            let mut word = [0; 8];
            word[..size].copy_from_slice(element);
            element.copy_from_slice(&u64::from_le_bytes(word).wrapping_neg().to_le_bytes()[..size]);
        }
    }
}

/// A search for the tensors in nested containers.
struct Walk<'a> {
    nodes: &'a [Node<'a>],
    path: Vec<Step>,
    visits: usize,
    found: Vec<(Option<String>, View)>,
}

enum Step {
    Index(usize),
    Key(Id),
}

impl Walk<'_> {
    fn visit(&mut self, id: Id) -> Result<()> {
        self.visits += 1;
        if self.path.len() > MAX_DEPTH {
            return Err(Refusal::new(
                format!("has containers that hold themselves or nest over {MAX_DEPTH} deep"),
                globals::PLAIN_DICT,
            ));
        }
        if self.visits > MAX_VISITS || self.found.len() > MAX_TENSORS {
            let detail = format!("it holds over {MAX_TENSORS} tensors or {MAX_VISITS} values");
            return Err(Refusal::too_large(detail));
        }
        let nodes = self.nodes;
        match &nodes[id] {
            Node::Sequence(items) => (items.iter().enumerate())
                .try_for_each(|(index, &item)| self.enter(Step::Index(index), item)),
            Node::Dict(items) => (items.as_chunks().0.iter())
                .try_for_each(|&[key, value]| self.enter(Step::Key(key), value)),
            Node::Persistent(_) => {
                Err(Refusal::new("holds a bare storage, which has no shape", globals::PLAIN_DICT))
            }
            Node::Call { function, arguments } => match Global::of(&nodes[*function]) {
                Some(Global::Value) => self.enter(Step::Index(0), *arguments),
                _ => {
                    let view = View::of(nodes, id)
                        .ok_or_else(|| Refusal::damaged("a tensor's description is malformed"))?;
                    self.found.push((self.name()?, view));
                    Ok(())
                }
            },
            Node::Leaf | Node::Bool(_) | Node::Int(_) | Node::Str(_) | Node::Global(..) => Ok(()),
        }
    }

    fn enter(&mut self, step: Step, id: Id) -> Result<()> {
        self.path.push(step);
        self.visit(id)?;
        self.path.pop();
        Ok(())
    }

    /// The dotted path to where the search stands.
    fn name(&self) -> Result<Option<String>> {
        let unfit = || {
            let keys = "keys that are too long, or neither strings nor integers";
            Refusal::new(format!("holds a tensor under {keys}"), globals::PLAIN_DICT)
        };
        let (mut parts, mut length) = (Vec::new(), 0);
        for step in &self.path {
            let part = match step {
                Step::Index(index) => index.to_string(),
                Step::Key(key) => match self.nodes[*key] {
                    Node::Str(key) => key.to_owned(),
                    Node::Int(key) => key.to_string(),
                    _ => return Err(unfit()),
                },
            };
            length += part.len() + 1;
            if length > MAX_NAME_BYTES {
                return Err(unfit());
            }
            parts.push(part);
        }
        Ok((!parts.is_empty()).then(|| parts.join(".")))
    }
}
