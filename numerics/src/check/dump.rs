//! Two files or folders of many tensors, and the place where they part.

use congruence_schema::Outcome;

use super::{CheckError, Checked, FileCheck, carried, names};

/// The tensors of two files, paired by name.
#[derive(Debug, Clone, Default)]
pub struct Dump {
    /// Each pair, in the order of saving if that is known. A cell's `kernel` is the tensor's name.
    pub tensors: Vec<Checked>,
    /// The names that the candidate lacks.
    pub only_in_reference: Vec<String>,
    /// The names that the reference lacks.
    pub only_in_candidate: Vec<String>,
    /// Those of them that are whole files of a folder.
    pub files_only_in_candidate: Vec<String>,
    /// The names of what holds no number to compare, such as strings and `None`.
    pub not_compared: Vec<String>,
    /// Whether the pairs are sorted by name, because neither file keeps the order of saving.
    pub by_name: bool,
    pub(super) first: Option<usize>,
}

impl Dump {
    /// Puts the tensors in order, and finds where they part.
    pub(super) fn settle(&mut self, check: &FileCheck) -> Result<(), CheckError> {
        if !check.order.is_empty() {
            names::sort_as(&mut self.tensors, &check.order)?;
            self.by_name = false;
        }
        let order = match self.by_name {
            true => names::likely_order(&self.tensors),
            false => Vec::from_iter(0..self.tensors.len()),
        };
        let is_model = !check.order.is_empty()
            || carried::builds_up(order.iter().map(|&at| &self.tensors[at]));
        let excuses = is_model && check.tolerance.is_none() && check.op.is_none();
        let jump = carried::first_jump(&mut self.tensors, &order, excuses);
        let has_failed = |&at: &usize| self.tensors[at].verdict().outcome() == Outcome::Failed;
        self.first = jump.or_else(|| order.into_iter().find(has_failed));
        Ok(())
    }

    /// The first tensor that fails by more than the error before it accounts for. Failing that, the
    /// first that fails.
    pub fn first_divergent(&self) -> Option<&Checked> {
        self.tensors.get(self.first?)
    }

    /// Each name that has no pair and needs one, and the side that lacks it.
    pub fn unchecked(&self) -> impl Iterator<Item = (&String, &'static str)> {
        let missing = self.only_in_reference.iter().map(|name| (name, "candidate"));
        missing.chain(self.files_only_in_candidate.iter().map(|name| (name, "reference")))
    }

    /// The worst outcome. A tensor that the candidate lacks, or a file on one side only, was not
    /// checked, and so has not passed.
    pub fn outcome(&self) -> Outcome {
        let missing = self.unchecked().next().map(|_| Outcome::Failed);
        let outcomes = self.tensors.iter().map(|checked| checked.verdict().outcome());
        outcomes
            .chain(missing)
            .max()
            .filter(|&worst| worst != Outcome::Skipped)
            .unwrap_or(Outcome::Error)
    }
}
