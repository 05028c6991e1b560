//! A formula as a graph of values, each of which knows the axes that it depends on.

use std::collections::HashMap;

use super::{Id, Node, Operation, Parameter, Reduction, Type, Variable};

/// A set of axes and blocks, one bit each.
pub(super) type Set = u128;

pub(super) const MAX_AXES: usize = Set::BITS as usize;

/// Something that a loop or a grid of threads runs along. A block of statements counts as one of no
/// length, so that what is read in it stays in it.
#[derive(Debug, Clone)]
pub(super) struct Dimension {
    pub name: String,
    /// Its length, and the parameter that is the length of the whole axis.
    pub length: Option<(Id, usize)>,
}

/// What must happen in order. All else is computed when it is first needed.
#[derive(Debug)]
pub(super) enum Effect {
    /// Reads a variable before it changes.
    Read(Id),
    /// Brings a variable into being.
    Declare(usize),
    /// The axis is that of a tile, if the variable has one.
    Assign { variable: usize, along: Option<usize>, value: Id },
    /// Writes an output, in loops along those of its axes that are not open yet.
    Store { output: usize, along: Vec<usize>, offset: Id, value: Id },
    /// Repeats a block along an axis.
    For { axis: usize, block: usize, body: Vec<Self> },
    /// Takes a block where a condition holds.
    If { condition: Id, block: usize, body: Vec<Self> },
}

#[derive(Debug, Default)]
pub(super) struct Graph {
    pub nodes: Vec<Node>,
    /// What each value depends on.
    pub depends: Vec<Set>,
    pub names: HashMap<Id, String>,
    /// The axes of each reduction.
    pub reduced: HashMap<Id, Vec<usize>>,
    pub dimensions: Vec<Dimension>,
    pub parameters: Vec<Parameter>,
    pub variables: Vec<Variable>,
    /// Equal values are one value.
    known: HashMap<(Node, Set, Vec<usize>), Id>,
}

impl Graph {
    pub(super) fn kind(&self, id: Id) -> Type {
        self.nodes[id].kind
    }

    /// The length of an axis, and the parameter that is the length of the whole of it.
    pub(super) fn length(&self, axis: usize) -> (Id, usize) {
        self.dimensions[axis].length.expect("only a block has no length")
    }

    pub(super) fn add(&mut self, operation: Operation, operands: &[Id], kind: Type) -> Id {
        self.add_within(0, operation, operands, kind)
    }

    /// A value that also depends on some axes or blocks of its own.
    pub(super) fn add_within(
        &mut self,
        set: Set,
        operation: Operation,
        operands: &[Id],
        kind: Type,
    ) -> Id {
        let depends = operands.iter().fold(set, |set, &operand| set | self.depends[operand]);
        self.intern(Node { operation, operands: operands.to_vec(), kind }, depends, Vec::new())
    }

    /// The same, for a value that may be another each time that it is computed.
    pub(super) fn add_anew(
        &mut self,
        set: Set,
        operation: Operation,
        operands: &[Id],
        kind: Type,
    ) -> Id {
        let value = self.add_within(set, operation, operands, kind);
        self.known.remove(&(self.nodes[value].clone(), self.depends[value], Vec::new()));
        value
    }

    pub(super) fn reduce(&mut self, reduction: Reduction, term: Id, axes: Vec<usize>) -> Id {
        let (operation, kind) = (Operation::Reduce(reduction), self.kind(term));
        let node = Node { operation, operands: vec![term], kind };
        self.intern(node, self.depends[term] & !set_of(&axes), axes)
    }

    fn intern(&mut self, node: Node, depends: Set, reduced: Vec<usize>) -> Id {
        *self.known.entry((node.clone(), depends, reduced.clone())).or_insert_with(|| {
            self.reduced.extend((!reduced.is_empty()).then_some((self.nodes.len(), reduced)));
            self.nodes.push(node);
            self.depends.push(depends);
            self.nodes.len() - 1
        })
    }

    pub(super) fn real(&mut self, value: f64) -> Id {
        self.add(Operation::Real(value.to_bits()), &[], Type::Real)
    }

    pub(super) fn whole(&mut self, value: i32) -> Id {
        self.add(Operation::Whole(value), &[], Type::Whole)
    }

    /// An operation on whole numbers that gives one.
    pub(super) fn on_wholes(&mut self, operation: Operation, a: Id, b: Id) -> Id {
        self.add(operation, &[a, b], Type::Whole)
    }

    /// The value of a constant that is no word.
    pub(super) fn constant(&self, id: Id) -> Option<f64> {
        match self.nodes[id].operation {
            Operation::Real(bits) => Some(f64::from_bits(bits)),
            Operation::Whole(whole) if self.kind(id) != Type::Word => Some(whole.into()),
            _ => None,
        }
    }

    /// A parameter's value, and its place.
    pub(super) fn parameter(&mut self, text: &str, kind: Type) -> (Id, usize) {
        let place = self.parameters.iter().position(|it| it.text == text).unwrap_or_else(|| {
            self.parameters.push(Parameter { text: text.to_owned(), kind });
            self.parameters.len() - 1
        });
        (self.add(Operation::Parameter(place), &[], kind), place)
    }

    /// These values, and all that they are made of.
    pub(super) fn parts_of(&self, values: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let mut is_part = vec![false; self.nodes.len()];
        values.into_iter().for_each(|value| is_part[value] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if is_part[id] {
                node.operands.iter().for_each(|&operand| is_part[operand] = true);
            }
        }
        (0..is_part.len()).filter(|&id| is_part[id]).collect()
    }

    pub(super) fn position(&mut self, axis: usize) -> Id {
        self.add_within(1 << axis, Operation::Position(axis), &[], Type::Whole)
    }
}

pub(super) fn set_of(axes: &[usize]) -> Set {
    axes.iter().fold(0, |set, axis| set | 1 << axis)
}
