//! Whether a run should fail a CI job.

use std::collections::{BTreeSet, HashSet};

use congruence_schema::{Axis, Finding, Id, Outcome, RecordedCell, RuntimeCell, Suite};

use crate::Selection;
use crate::selection::{is_named, took_part};

/// How good a run has to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    /// No red cell, error or suspected fault.
    Fail,
    /// No amber cell either.
    Open,
}

/// What a run must check, to pass any gate.
#[derive(Debug)]
pub struct Owed {
    pub(crate) selection: Selection,
    /// The kernels of the config that it was to run.
    pub(crate) own_kernels: BTreeSet<String>,
    /// Those of them that list no suites.
    pub(crate) on_default_suites: BTreeSet<String>,
    /// The config's kernels that have an op with no formula.
    pub(crate) foreign_kernels: BTreeSet<String>,
}

impl Owed {
    /// Whether a cell is amber only for bits of zeros and NaNs that its kernel never promised.
    pub(crate) fn excuses(&self, recorded: &RecordedCell) -> bool {
        recorded.runtime().is_some_and(|cell| {
            (recorded.outcome, cell.suite, cell.variant)
                == (Outcome::Close, Some(Suite::Special), None)
                && self.on_default_suites.contains(&cell.kernel)
                && cell.verdict.differs_only_at_zeros_or_nans()
                && cell.verdict.tripped().is_none()
        })
    }

    /// What was not checked, a sentence each. Not run is not passed: some kernel must have run, and so must
    /// everything that the selection names. A host need not have every backend of the built-in
    /// kernels, but whoever lists a kernel means it to run.
    pub(crate) fn unmet(&self, cells: &[RecordedCell], waived: &HashSet<Id>) -> Vec<String> {
        let mut unmet = unchecked(cells, self);
        for name in &self.own_kernels {
            let is_its = |it: &RuntimeCell| it.variant.is_none() && it.kernel == *name;
            let own = || cells.iter().filter(|it| it.cell.finding.runtime().is_some_and(is_its));
            let help = " To leave a kernel out on this host, choose the others with --backend or --kernel.";
            let skipped = own().filter(|it| it.outcome == Outcome::Skipped);
            unmet.extend(skipped.map(|it| described(it) + help));
            let is_blind = |it: &RecordedCell| {
                matches!(it.outcome, Outcome::Inconclusive | Outcome::Error)
                    && !waived.contains(&it.id)
            };
            let first = own().next().filter(|_| own().all(is_blind));
            unmet.extend(
                first.map(|it| format!("{name} has no cell that checks it. {}", described(it))),
            );
        }
        unmet
    }
}

impl Gate {
    pub(crate) fn objects_to(self, recorded: &RecordedCell) -> bool {
        recorded.is_failing() || (self == Self::Open && recorded.outcome > Outcome::Identical)
    }
}

pub(crate) fn described(RecordedCell { cell, .. }: &RecordedCell) -> String {
    format!("{}: {}", cell.finding.subject(), cell.finding.sentence())
}

fn unchecked(cells: &[RecordedCell], owed: &Owed) -> Vec<String> {
    let Owed { selection, foreign_kernels, .. } = owed;
    // Comparing a kernel's text is no stand-in for running it.
    let findings = || cells.iter().map(|recorded| &recorded.cell.finding);
    let generated = |finding: &Finding| matches!(finding, Finding::Migration(it) if it.is_users());
    let only_generators = findings().any(generated) && findings().all(|it| it.runtime().is_none());
    let axis =
        selection.axis.unwrap_or(if only_generators { Axis::Migration } else { Axis::Runtime });
    let checked: Vec<&Finding> = (cells.iter())
        .filter(|recorded| recorded.outcome != Outcome::Skipped)
        .map(|recorded| &recorded.cell.finding)
        .filter(|finding| finding.axis() == axis)
        .collect();
    if checked.is_empty() {
        return vec!["No kernel was checked.".to_owned()];
    }
    let mut missing = Vec::new();
    let mut require = |kind: &str, name: &str, found: bool| {
        missing
            .extend((!found).then(|| format!("The {kind} {name} was named, and was not checked.")));
    };
    for op in &selection.ops {
        require("op", op.as_str(), checked.iter().any(|finding| finding.op() == Some(op.as_str())));
    }
    for name in &selection.kernels {
        let mut named = findings().filter(|finding| is_named(finding, name)).peekable();
        let only_emitted = named.peek().is_some() && named.all(generated);
        require(
            "kernel",
            name,
            only_emitted || checked.iter().any(|it| took_part(it, name, foreign_kernels)),
        );
    }
    // A migration cell has no backend, variant or case to ask about.
    let ran = |is: &dyn Fn(&RuntimeCell) -> bool| {
        checked.iter().any(|finding| finding.runtime().is_none_or(is))
    };
    for &backend in &selection.backends {
        require("backend", backend.as_str(), ran(&|cell| cell.backend == backend));
    }
    for &variant in &selection.variants {
        require("variant", variant.as_str(), ran(&|cell| cell.variant == Some(variant)));
    }
    for &dtype in &selection.dtypes {
        require("dtype", dtype.as_str(), ran(&|cell| cell.dtype == Some(dtype)));
    }
    for &suite in &selection.suites {
        require("suite", suite.as_str(), ran(&|cell| cell.suite == Some(suite)));
    }
    missing
}
