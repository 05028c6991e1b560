//! A search of nested containers that accounts for every value in them.

use super::globals::{Global, PLAIN_DICT};
use super::numbers;
use super::opcodes::{Id, Node};
use super::view::{View, sequence};
use crate::Tensor;
use crate::files::{Entry, Refusal, Result, SavedAs};

const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 500_000;
const MAX_NAME_BYTES: usize = 1024;

/// Shared lists let a short pickle describe a tree of any size.
const MAX_VISITS: usize = 1 << 23;

/// The attributes in which PyTorch notes what kind of object it saved.
const BOOKKEEPING: &[&str] = &["_metadata", "_is_buffer", "_is_param", "persistent"];

pub(super) enum Value {
    View(View),
    Numbers(Tensor),
}

#[derive(Default)]
pub(super) struct Found {
    pub values: Vec<(Entry, Value)>,
    /// The names of the values that hold no number.
    pub left_out: Vec<String>,
}

pub(super) fn search(nodes: &[Node], root: Id) -> Result<Found> {
    let found = Found::default();
    let mut walk = Walk { nodes, path: Vec::new(), budget: MAX_VISITS, found };
    walk.visit(root).map(|()| walk.found)
}

struct Walk<'a> {
    nodes: &'a [Node<'a>],
    path: Vec<Step>,
    /// How many more nodes may be looked at.
    budget: usize,
    found: Found,
}

#[derive(PartialEq)]
enum Step {
    Index(usize),
    Key(Id),
    /// Into an object's attributes, which adds nothing to a name.
    Attributes,
    /// Into a state that its class keeps in a form of its own.
    State,
}

impl Walk<'_> {
    fn visit(&mut self, id: Id) -> Result<()> {
        if self.path.len() > MAX_DEPTH {
            return Err(Refusal::new(
                format!("has containers that hold themselves or nest over {MAX_DEPTH} deep"),
                PLAIN_DICT,
            ));
        }
        if let Some(tensor) = numbers::tensor(self.nodes, id, &mut self.budget) {
            return self.add_numbers(tensor);
        }
        self.check_size()?;
        let nodes = self.nodes;
        match &nodes[id] {
            Node::Sequence(items) => self.visit_items(items),
            Node::Set(items) => self.visit_set(items),
            Node::Dict(items) => self.visit_members(items, &[]),
            Node::Persistent(_) => {
                Err(Refusal::new("holds a bare storage, which has no shape", PLAIN_DICT))
            }
            &Node::Call { function, arguments } => {
                let items = match sequence(nodes, arguments) {
                    Some(&[only]) => sequence(nodes, only).map(|items| (only, items)),
                    _ => None,
                };
                match (Global::of(&nodes[function]), items) {
                    (Some(Global::Size), Some((tuple, _))) => self.visit_size(tuple),
                    (Some(Global::Set), Some((_, items))) => self.visit_set(items),
                    (Some(Global::Value), _) => self.leave_out(),
                    _ => self.visit_tensor(id),
                }
            }
            _ => self.leave_out(),
        }
    }

    fn visit_items(&mut self, items: &[Id]) -> Result<()> {
        self.budget = self.budget.saturating_sub(items.len());
        if items.iter().all(|&item| matches!(self.nodes[item], Node::Str(_) | Node::Leaf)) {
            return self.leave_out();
        }
        (items.iter().enumerate()).try_for_each(|(at, &item)| self.enter(Step::Index(at), item))
    }

    fn visit_set(&mut self, items: &[Id]) -> Result<()> {
        match numbers::set(self.nodes, items, &mut self.budget) {
            Some(tensor) => self.add_numbers(tensor),
            None => self.visit_items(items),
        }
    }

    fn visit_size(&mut self, tuple: Id) -> Result<()> {
        match numbers::tensor(self.nodes, tuple, &mut self.budget) {
            Some(tensor) => self.add_numbers(tensor),
            None => Err(Refusal::damaged("a torch.Size is malformed")),
        }
    }

    fn visit_members(&mut self, items: &[Id], passed_over: &[&str]) -> Result<()> {
        self.budget = self.budget.saturating_sub(items.len() / 2 + 1);
        self.check_size()?;
        items.as_chunks().0.iter().try_for_each(|&[key, value]| match self.nodes[key] {
            Node::Attributes => self.visit_state(value),
            Node::Str(key) if passed_over.contains(&key) => Ok(()),
            _ => self.enter(Step::Key(key), value),
        })
    }

    fn visit_tensor(&mut self, id: Id) -> Result<()> {
        let (view, states) = View::of(self.nodes, id)
            .ok_or_else(|| Refusal::damaged("a tensor's description is malformed"))?;
        self.found.values.push((view.layout.entry(self.name()?), Value::View(view)));
        states.into_iter().try_for_each(|state| self.visit_state(state))
    }

    /// Python saves attributes as a dict, or with `__slots__` as two. Either may be `None`.
    fn visit_state(&mut self, state: Id) -> Result<()> {
        let nodes = self.nodes;
        let is_attributes = |id: &Id| matches!(nodes[*id], Node::Dict(_) | Node::None);
        let parts = sequence(nodes, state).filter(|parts| parts.len() == 2);
        let parts = parts.unwrap_or(std::slice::from_ref(&state));
        self.path.push(Step::Attributes);
        if parts.iter().all(is_attributes) && self.path.len() <= MAX_DEPTH {
            for &part in parts {
                if let Node::Dict(items) = &nodes[part] {
                    self.visit_members(items, BOOKKEEPING)?;
                }
            }
        } else {
            self.enter(Step::State, state)?;
        }
        self.path.pop();
        Ok(())
    }

    fn enter(&mut self, step: Step, id: Id) -> Result<()> {
        self.path.push(step);
        self.visit(id)?;
        self.path.pop();
        Ok(())
    }

    fn add_numbers(&mut self, tensor: Tensor) -> Result<()> {
        let is_attribute = self.path.contains(&Step::Attributes);
        let entry = Entry {
            name: self.name()?,
            dtype: Some(tensor.dtype()),
            shape: Some(tensor.shape().to_vec()),
            saved_as: if is_attribute { SavedAs::Attribute } else { SavedAs::Number },
            ..Entry::default()
        };
        self.found.values.push((entry, Value::Numbers(tensor)));
        self.check_size()
    }

    fn leave_out(&mut self) -> Result<()> {
        let name = self.name()?;
        self.found.left_out.extend(name);
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        if self.budget == 0 || self.found.values.len() + self.found.left_out.len() > MAX_VALUES {
            let detail = format!("it holds over {MAX_VALUES} named values or {MAX_VISITS} in all");
            return Err(Refusal::too_large(detail));
        }
        Ok(())
    }

    /// The dotted path to where the search stands.
    fn name(&self) -> Result<Option<String>> {
        let unfit = || {
            let keys = "keys that are too long, or neither strings, numbers nor tuples of them";
            Refusal::new(format!("holds a value under {keys}"), PLAIN_DICT)
        };
        let (mut parts, mut length) = (Vec::new(), 0);
        for step in &self.path {
            let part = match *step {
                Step::Index(index) => index.to_string(),
                Step::Key(key) => self.key(key).ok_or_else(unfit)?,
                Step::Attributes => continue,
                Step::State => "state".to_owned(),
            };
            length += part.len() + 1;
            if length > MAX_NAME_BYTES {
                return Err(unfit());
            }
            parts.push(part);
        }
        Ok((!parts.is_empty()).then(|| parts.join(".")))
    }

    fn key(&self, key: Id) -> Option<String> {
        let simple = |&id: &Id| match self.nodes[id] {
            Node::Str(key) if key.len() <= MAX_NAME_BYTES => Some(key.to_owned()),
            Node::Int(key) => Some(key.to_string()),
            Node::Float(key) => Some(format!("{key:?}")),
            Node::Bool(key) => Some(if key { "True" } else { "False" }.to_owned()),
            Node::None => Some("None".to_owned()),
            Node::Global(module, name) => Some(format!("{module}.{name}")),
            _ => None,
        };
        match &self.nodes[key] {
            Node::Sequence(items) if items.len() <= MAX_DEPTH => {
                let items: Vec<String> = items.iter().map(simple).collect::<Option<_>>()?;
                Some(format!("({})", items.join(",")))
            }
            _ => simple(&key),
        }
    }
}
