//! Which of the latest cells the matrix shows.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::{Backend, Id, RecordedCell, without_replaced_claims};

/// Takes the latest cell of each key, in the order in which they were appended, and leaves out those
/// that a later cell has replaced under another key.
pub fn on_the_matrix(latest: Vec<RecordedCell>) -> Vec<RecordedCell> {
    without_replaced_claims(without_answered_absences(latest))
}

/// The current cells whose kernel has been tried since and could not run, each with the id of the cell
/// that says so. They stay on the matrix as the last that is known.
pub fn left_behind(current: &[RecordedCell]) -> HashMap<Id, Id> {
    let absences = current.iter().filter(|it| !ran(it));
    let absences: HashMap<Scope, _> = absences.filter_map(|it| Some((scope(it)?, it))).collect();
    let backends: HashSet<_> =
        absences.keys().map(|(host, backend, ..)| (host, *backend)).collect();
    let left = |it: &RecordedCell| {
        backends.get(&(&it.cell.collector, it.cell.finding.runtime()?.backend))?;
        let absence = absences.get(&scope(it)?)?;
        let is_later =
            absence.cell.run != it.cell.run && absence.cell.measured_at > it.cell.measured_at;
        is_later.then_some((it.id, absence.id))
    };
    current.iter().filter_map(left).collect()
}

/// A collector, backend, op and kernel: what a cell with no device speaks for.
pub(crate) type Scope = (String, Backend, Option<String>, String);

pub(crate) fn scope(recorded: &RecordedCell) -> Option<Scope> {
    let cell = recorded.cell.finding.runtime().filter(|cell| cell.verdict.claim.is_none())?;
    // One absence stands for both variants of a built-in kernel.
    let family = cell.variant.and_then(|it| cell.kernel.strip_suffix(&format!("_{it}")));
    let kernel = family.unwrap_or(&cell.kernel).to_owned();
    Some((recorded.cell.collector.clone(), cell.backend, cell.op.clone(), kernel))
}

pub(crate) fn ran(recorded: &RecordedCell) -> bool {
    recorded.cell.finding.runtime().is_some_and(|cell| cell.device.is_some())
}

/// A cell with no device says that a backend could not run an op. No later cell need share its key,
/// so it is current only until that collector tries the op on that backend again.
fn without_answered_absences(mut cells: Vec<RecordedCell>) -> Vec<RecordedCell> {
    // Of an absence and a run at the same moment, the run is the later.
    let mut latest = HashMap::new();
    for recorded in &cells {
        if let Some(scope) = scope(recorded) {
            let so_far = latest.entry(scope).or_insert((Timestamp::MIN, false));
            *so_far = (recorded.cell.measured_at, ran(recorded)).max(*so_far);
        }
    }
    cells.retain(|recorded| {
        let absence = scope(recorded).filter(|_| !ran(recorded));
        absence.is_none_or(|scope| latest[&scope] == (recorded.cell.measured_at, false))
    });
    cells
}
