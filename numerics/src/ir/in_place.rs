//! Scratch tensors that change in place, as a factorisation's matrix does.
//!
//! `var work = a` gives such a tensor its first value. Later lines assign to `work` or to `work[i, j]`, and
//! may read it. One thread has each place along its first axis, and reads and writes only there.
//!
//! A line runs along each axis that no `for` has opened, in no fixed order, so it must not read what it writes
//! at another place. A name holds what the tensor had when it was named, unless it still has such an axis.

use super::graph::{Effect, set_of};
use super::lower::{Interface, Lowering};
use super::syntax::{Expression, Parsed, Statement, Term, Word, mistake};
use super::{Id, Operation, TensorSpec};

/// The statements that one pass takes, and whether it changes its tensor in place. From its `var` to its last
/// change, the statements are that pass's alone.
pub(super) fn of_pass<'s, 't>(
    all: &'s [Statement<'t>],
    earlier: &[TensorSpec],
    interface: Interface,
) -> (Vec<&'s Statement<'t>>, bool) {
    let span = |&TensorSpec { name, .. }: &TensorSpec| {
        let first = all
            .iter()
            .position(|it| matches!(it, Statement::Variable(word, ..) if word.1 == name))?;
        Some(first..all.iter().rposition(|it| changes(it, name))? + 1)
    };
    let own =
        interface.pass.filter(|pass| pass.writes_scratch).and_then(|_| span(&interface.outputs[0]));
    let others = Vec::from_iter(earlier.iter().filter_map(span));
    let places = 0..own.as_ref().map_or(all.len(), |it| it.end);
    let taken = places.filter(|at| !others.iter().any(|it| it.contains(at)));
    (taken.map(|at| &all[at]).collect(), own.is_some())
}

fn changes(statement: &Statement, tensor: &str) -> bool {
    match statement {
        Statement::Assign((_, name), _)
        | Statement::Put((_, name), ..)
        | Statement::Variable((_, name), ..) => *name == tensor,
        Statement::For(_, body) | Statement::If(_, body) => {
            body.iter().any(|it| changes(it, tensor))
        }
        _ => false,
    }
}

impl Lowering<'_> {
    pub(super) fn is_changing(&self, name: &str) -> bool {
        !self.is_called && self.changing.is_some_and(|at| self.interface.inputs[at].name == name)
    }

    /// `work[i, j] = value`, which does nothing outside the tensor.
    pub(super) fn put(
        &mut self,
        word @ (at, name): Word,
        indices: &[Expression],
        value: &Expression,
    ) -> Parsed<()> {
        if !self.is_changing(name) {
            return mistake(
                at,
                format!(
                    "{name} is not assigned by index\nhelp: a formula gives one element, as in `out = x[@rows, 0]`"
                ),
            );
        }
        let value = self.typed(value, self.interface.outputs[0].element.kind())?;
        let (input, offset, guards) = self.located(word, indices)?;
        let mut along = Vec::new();
        for (axis, index) in self.interface.inputs[input].each_axis().zip(indices) {
            if index.term == Term::Position(axis.size) {
                along.push(self.axis((at, axis.size))?);
            }
        }
        self.uses.push((at, value, self.looped | set_of(&along)));
        let mut effect = Effect::Store { output: 0, along, offset, value };
        for condition in guards {
            self.uses.push((at, condition, self.looped));
            effect =
                Effect::If { condition, block: self.dimension(at, "", None)?, body: vec![effect] };
        }
        self.effects.push(effect);
        Ok(())
    }

    /// Computes a named value now, if it reads the tensor and has no axis left to run along.
    pub(super) fn hold(&mut self, at: usize, value: Id) -> Parsed<()> {
        let Some(input) = self.changing.filter(|_| !self.is_called) else { return Ok(()) };
        let first =
            self.interface.inputs[input].each_axis().next().expect("a scratch tensor has axes");
        let open = self.looped | 1 << self.axis((at, first.size))?;
        let mut axes = self.graph.dimensions.iter().enumerate().filter(|it| it.1.length.is_some());
        let is_one = axes.all(|(axis, _)| (self.graph.depends[value] & !open) >> axis & 1 == 0);
        let is_read = |id: &Id| self.graph.nodes[*id].operation == Operation::Load(input);
        if is_one && self.graph.parts_of([value]).iter().any(is_read) {
            self.effects.push(Effect::Read(value));
        }
        Ok(())
    }
}
