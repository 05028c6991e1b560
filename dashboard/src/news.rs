//! What has changed since last night.

use std::collections::{HashMap, HashSet};

use congruence_ledger::{Error, Ledger, Snapshot};
use congruence_schema::{Change, Id, RecordedCell, changes, on_the_matrix};
use jiff::SignedDuration;

/// A cell is held against the one that its key had this long before its collector's latest run. That
/// passes over the day's reruns, and falls short of the night before though a run starts late.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(20);

pub(crate) struct News {
    /// By the id of the later cell.
    changes: HashMap<Id, Change>,
    /// What the changes are counted from, unless nothing has been measured twice.
    pub since: Option<Since>,
}

#[derive(Clone, Copy)]
pub(crate) enum Since {
    LastNight,
    /// The ledger does not reach back to last night.
    FirstRun,
}

impl News {
    pub(crate) async fn read(snapshot: &Snapshot, ledger: &Ledger) -> Result<Self, Error> {
        let runs = snapshot.runs.iter().map(|run| &run.opening);
        let cutoffs: HashMap<&str, _> = runs
            .filter_map(|it| Some((&*it.collector, it.started_at.checked_sub(LOOK_BACK).ok()?)))
            .collect();
        let (mut before, mut recent) = (Vec::new(), Vec::new());
        for recorded in &snapshot.cells {
            match cutoffs.get(&*recorded.cell.collector) {
                Some(&cutoff) if recorded.cell.measured_at >= cutoff => {
                    recent.push((recorded, cutoff));
                }
                _ => before.push(recorded.clone()),
            }
        }
        let last_night = recent.iter().map(|(it, cutoff)| (it.key, *cutoff));
        before.extend(ledger.cells_before(Vec::from_iter(last_night)).await?);
        let since = if before.is_empty() { Since::FirstRun } else { Since::LastNight };

        // An absence that began today is held against the cells that it stands for, and not itself.
        let found: HashSet<Id> = before.iter().map(|it| it.key).collect();
        let absence =
            |it: &RecordedCell| it.cell.finding.runtime().is_some_and(|it| it.speaks_for_backend());
        let younger = recent.iter().map(|(it, _)| *it).filter(|it| !found.contains(&it.key));
        let (absences, cases): (Vec<_>, Vec<_>) = younger.partition(|it| absence(it));
        let own_times = |cells: &[&RecordedCell]| {
            Vec::from_iter(cells.iter().map(|it| (it.key, it.cell.measured_at)))
        };
        before.extend(ledger.first_cells(own_times(&cases)).await?);
        before.extend(left_behind(&absences, &cases, &before));

        if before.is_empty() {
            return Ok(Self { changes: HashMap::new(), since: None });
        }
        let before = on_the_matrix(before);
        let runs = ledger.runs_of(Vec::from_iter(before.iter().chain(&snapshot.cells))).await?;
        let changes = changes(&before, &snapshot.cells, &runs).into_iter();
        let changes = changes.filter_map(|it| Some((it.after.as_ref()?.id, it))).collect();
        Ok(Self { changes, since: Some(since) })
    }

    /// How a current cell differs from its key's cell of last night.
    pub(crate) fn of(&self, cell: Id) -> Option<&Change> {
        self.changes.get(&cell)
    }
}

/// The cases that were measured once, on a backend that has gone since.
fn left_behind(
    absences: &[&RecordedCell],
    cases: &[&RecordedCell],
    before: &[RecordedCell],
) -> Vec<RecordedCell> {
    let place = |it: &RecordedCell| {
        let backend = it.cell.finding.runtime().map(|cell| cell.backend);
        (it.cell.collector.clone(), backend)
    };
    let gone: HashMap<_, _> = absences.iter().map(|it| (place(it), &it.cell)).collect();
    let known: HashSet<Id> = before.iter().map(|it| it.key).collect();
    let is_left = |it: &&&RecordedCell| {
        let is_later = |absence: &&congruence_schema::Cell| {
            absence.run != it.cell.run && absence.measured_at > it.cell.measured_at
        };
        !known.contains(&it.key) && gone.get(&place(it)).is_some_and(is_later)
    };
    cases.iter().filter(is_left).map(|&it| it.clone()).collect()
}
