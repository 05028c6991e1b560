//! Whether a run should fail a CI job.

use congruence_schema::{Axis, Finding, Op, Outcome, RecordedCell, RuntimeCell};

use crate::Selection;
use crate::generators::is_named;

/// How good a run has to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    /// No red cell, error or suspected fault.
    Fail,
    /// No amber cell either.
    Open,
}

impl Gate {
    /// What keeps a run from passing, a sentence each.
    ///
    /// A host need not have every backend, so a skip is no objection in itself. But not run is not
    /// passed: some kernel must have run, and so must everything that the selection names.
    pub fn objections(self, cells: &[RecordedCell], selection: &Selection) -> Vec<String> {
        let offenders = cells.iter().filter(|recorded| self.objects_to(recorded));
        offenders.map(described).chain(unchecked(cells, selection)).collect()
    }

    pub(crate) fn objects_to(self, recorded: &RecordedCell) -> bool {
        let worst_allowed =
            if self == Self::Open { Outcome::Identical } else { Outcome::Inconclusive };
        recorded.outcome > worst_allowed || recorded.cell.finding.is_suspected()
    }
}

pub(crate) fn described(RecordedCell { cell, .. }: &RecordedCell) -> String {
    format!("{}: {}", cell.finding.subject(), cell.finding.sentence())
}

/// A kernel of an op outside the catalogue may only ever run as another's oracle.
pub(crate) fn took_part(finding: &Finding, kernel: &str) -> bool {
    let is_foreign =
        |cell: &RuntimeCell| cell.op.as_ref().is_some_and(|op| op.parse::<Op>().is_err());
    is_named(finding, kernel)
        || finding.runtime().is_some_and(|cell| cell.oracle == kernel && is_foreign(cell))
}

pub(crate) fn unchecked(cells: &[RecordedCell], selection: &Selection) -> Vec<String> {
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
        require("kernel", name, only_emitted || checked.iter().any(|it| took_part(it, name)));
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
