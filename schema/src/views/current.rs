//! Which of the latest cells the matrix shows, and which of those are out of date.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde_json::json;

use crate::cell::claim::without_replaced_claims;
use crate::{Backend, Cell, Hash, Id, RecordedCell};

/// Takes the latest cell of each key, in the order in which they were appended, and leaves out those
/// that a later cell has replaced under another key.
pub fn on_the_matrix(latest: Vec<RecordedCell>) -> Vec<RecordedCell> {
    without_replaced_claims(without_answered_absences(latest))
}

/// A collector, backend, op and kernel: what a cell with no device speaks for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Scope(String, Backend, Option<String>, String);

impl Scope {
    pub(crate) fn id(&self) -> Id {
        Hash::of(json!([self.0, self.1, self.2, self.3]).to_string()).id()
    }
}

impl Cell {
    /// Its scope, if it is a runtime cell that was measured here.
    pub fn scope(&self) -> Option<Scope> {
        let cell = self.finding.runtime().filter(|cell| cell.verdict.claim.is_none())?;
        // One absence stands for both variants of a built-in kernel.
        let family = cell.variant.and_then(|it| cell.kernel.strip_suffix(&format!("_{it}")));
        let kernel = family.unwrap_or(&cell.kernel).to_owned();
        Some(Scope(self.collector.clone(), cell.backend, cell.op.clone(), kernel))
    }

    /// Cells of one collector can replace or break each other only if they share this name. All claims
    /// share one, since an alias can move a claim to another op.
    pub fn section_name(&self) -> String {
        match self.scope() {
            Some(Scope(_, _, op, kernel)) => op.unwrap_or(kernel),
            None if self.finding.claim().is_some() => String::new(),
            None => self.finding.name().to_owned(),
        }
    }

    /// Whether it says that its kernel reached no device.
    pub fn is_absence(&self) -> bool {
        self.finding.runtime().is_some_and(|cell| cell.speaks_for_backend())
    }
}

/// A cell with no device says that a backend could not run an op. No later cell need share its key,
/// so it is current only until that collector tries the op on that backend again.
fn without_answered_absences(mut cells: Vec<RecordedCell>) -> Vec<RecordedCell> {
    // Of an absence and a run at the same moment, the run is the later.
    let mut latest = HashMap::new();
    for it in &cells {
        if let Some(scope) = it.cell.scope() {
            let so_far = latest.entry(scope).or_insert((Timestamp::MIN, false));
            if (it.order(), !it.cell.is_absence()) > *so_far {
                *so_far = (it.date(), !it.cell.is_absence());
            }
        }
    }
    cells.retain(|it| {
        let absence = it.cell.scope().filter(|_| it.cell.is_absence());
        absence.is_none_or(|scope| latest[&scope] == (it.date(), false))
    });
    cells
}

/// The current cells whose kernel has since reached no device. They stay on the matrix as
/// the last that is known.
pub fn left_behind(current: &[RecordedCell]) -> HashSet<Id> {
    let absences = current.iter().filter(|it| it.cell.is_absence());
    let absences: HashMap<Scope, _> =
        absences.filter_map(|it| Some((it.cell.scope()?, it))).collect();
    let backends: HashSet<_> = absences.keys().map(|it| (&it.0, it.1)).collect();
    let absence_after = |recorded: &RecordedCell| {
        let cell = &recorded.cell;
        backends.get(&(&cell.collector, cell.finding.runtime()?.backend))?;
        let absence = absences.get(&cell.scope()?)?;
        (absence.cell.run != cell.run && absence.order() > recorded.date()).then_some(())
    };
    current.iter().filter(|it| absence_after(it).is_some()).map(|it| it.id).collect()
}
