//! Two files or folders of many tensors, and the place where they part.

use congruence_schema::Outcome;

use super::Checked;
use crate::Format;

/// An error has jumped when it is this many times any before it.
const JUMP: f64 = 10.0;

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
}

impl Dump {
    /// The first tensor whose error is ten times both its dtype's rounding and every error before
    /// it. Failing that, the first that fails. A drift that passes everywhere names none.
    pub fn first_divergent(&self) -> Option<&Checked> {
        let failed = |checked: &&Checked| checked.verdict().outcome() == Outcome::Failed;
        let first_failed = self.tensors.iter().find(failed)?;
        let mut before = 0.0_f64;
        let jumps = |checked: &&Checked| {
            let rounding = checked
                .cell
                .dtype
                .and_then(Format::of)
                .map_or(0.0, |format| format.epsilon() / 2.0);
            let jumped = checked.relative_error > JUMP * before.max(rounding);
            before = before.max(checked.relative_error);
            jumped
        };
        // A jump that stays within the tolerance is rounding that has met a cancellation.
        self.tensors.iter().filter(jumps).find(failed).or(Some(first_failed))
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
