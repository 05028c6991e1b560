//! What has changed since last night.

use std::collections::HashMap;

use congruence_ledger::{Error, KnownCells, Ledger, Snapshot};
use congruence_schema::{Backend, Change, Id, Outcome, RecordedCell, changes, on_the_matrix};
use jiff::{SignedDuration, Timestamp};

/// A cell is held against the one that its key had this long before its collector's latest run. That
/// passes over the day's reruns, and falls short of the night before though a run starts late.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(20);

/// How many of a red key's runs since then are looked through for a sound one.
const RERUNS: u32 = 30;

pub(crate) struct News {
    /// By the id of the later cell.
    changes: HashMap<Id, Change>,
    /// The earlier cells, by id. The next reading needs nearly all of them again.
    before: HashMap<Id, RecordedCell>,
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
        let cutoffs: HashMap<&str, Timestamp> = runs
            .filter_map(|it| Some((&*it.collector, it.started_at.checked_sub(LOOK_BACK).ok()?)))
            .collect();
        let cutoff =
            |it: &RecordedCell| *cutoffs.get(&*it.cell.collector).unwrap_or(&Timestamp::MAX);
        let (recent, mut older): (Vec<_>, Vec<_>) =
            snapshot.cells.iter().partition(|it| it.cell.measured_at >= cutoff(it));

        let last_night = ledger.cells_before(asked(&recent, cutoff)).await?;
        // An old status file is no night of this ledger's.
        older.retain(|it| !last_night.is_empty() || it.cell.finding.claim().is_none());
        let has_past = !last_night.is_empty() || !older.is_empty();
        let mut before: HashMap<Id, RecordedCell> =
            last_night.into_iter().map(|it| (it.key, it)).collect();
        // An absence that began today is held against the cases that it stands for, and not itself.
        let younger = recent.iter().copied().filter(|it| !before.contains_key(&it.key));
        let (absences, cases): (Vec<_>, Vec<_>) = younger.partition(|it| is_absence(it));
        let firsts = ledger.first_cells(asked(&cases, |it| it.cell.measured_at)).await?;
        // A key that came in red today is a new failure, however often it has run since.
        let firsts = firsts.into_iter().filter(|it| !(has_past && it.is_failing()));
        before.extend(firsts.map(|it| (it.key, it)));
        let mended = mended_meanwhile(&recent, &before, ledger).await?;
        before.extend(mended.into_iter().map(|it| (it.key, it)));
        let since = if has_past { Since::LastNight } else { Since::FirstRun };
        let since = (!before.is_empty()).then_some(since);

        // A cell that has not been measured again stands for itself, if it is of the past.
        let once: Vec<_> = cases.into_iter().filter(|it| !before.contains_key(&it.key)).collect();
        let first = before.values().map(|it| (it.cell.measured_at, it.cell.run)).min();
        let is_of_first_run = |it: &&RecordedCell| {
            !has_past
                && first.is_some_and(|(at, run)| it.cell.run == run || it.cell.measured_at <= at)
        };
        let (of_first_run, later): (Vec<_>, Vec<_>) = once.into_iter().partition(is_of_first_run);
        let standing = [older, of_first_run, left_behind(&absences, later)].concat();
        let mut before: Vec<_> =
            standing.into_iter().cloned().chain(before.into_values()).collect();
        if before.is_empty() {
            return Ok(Self { changes: HashMap::new(), before: HashMap::new(), since });
        }
        before.sort_by_key(|it| (it.cell.measured_at, it.id));
        let before = on_the_matrix(before);
        let runs = ledger.runs_of(Vec::from_iter(before.iter().chain(&snapshot.cells))).await?;
        let changes = changes(&before, &snapshot.cells, &runs).into_iter();
        let changes = changes.filter_map(|it| Some((it.after.as_ref()?.id, it))).collect();
        Ok(Self { changes, before: before.into_iter().map(|it| (it.id, it)).collect(), since })
    }

    /// How a current cell differs from its key's cell of last night.
    pub(crate) fn of(&self, cell: Id) -> Option<&Change> {
        self.changes.get(&cell)
    }
}

impl KnownCells for News {
    fn cell(&self, id: Id) -> Option<&RecordedCell> {
        self.before.get(&id)
    }
}

fn asked(
    cells: &[&RecordedCell],
    time: impl Fn(&RecordedCell) -> Timestamp,
) -> Vec<(Id, Timestamp)> {
    cells.iter().map(|it| (it.key, time(it))).collect()
}

fn is_absence(recorded: &RecordedCell) -> bool {
    recorded.cell.finding.runtime().is_some_and(|it| it.speaks_for_backend())
}

/// A key that was red, was mended, and is red again has broken. These are its last sound cells.
async fn mended_meanwhile(
    recent: &[&RecordedCell],
    before: &HashMap<Id, RecordedCell>,
    ledger: &Ledger,
) -> Result<Vec<RecordedCell>, Error> {
    let was_red = |it: &&RecordedCell| before.get(&it.key).is_some_and(RecordedCell::is_failing);
    let red: Vec<_> = recent.iter().copied().filter(|it| it.is_failing()).filter(was_red).collect();
    let mut sound = Vec::new();
    for previous in ledger.cells_before(asked(&red, |it| it.cell.measured_at)).await? {
        let then = &before[&previous.key];
        if previous.id != then.id {
            let history = ledger.history(previous.key, RERUNS).await?.into_iter();
            let mut since = history.take_while(|it| it.id != then.id);
            sound.extend(since.find(|it| !it.is_failing() && it.outcome != Outcome::Skipped));
        }
    }
    Ok(sound)
}

/// Those of the cases whose backend has gone since they were measured.
fn left_behind<'a>(
    absences: &[&RecordedCell],
    cases: Vec<&'a RecordedCell>,
) -> Vec<&'a RecordedCell> {
    fn place(RecordedCell { cell, .. }: &RecordedCell) -> (&str, Option<Backend>) {
        (&cell.collector, cell.finding.runtime().map(|it| it.backend))
    }
    let gone: HashMap<_, _> = absences.iter().map(|it| (place(it), &it.cell)).collect();
    let is_left = |it: &&RecordedCell| {
        let absence = gone.get(&place(it));
        absence
            .is_some_and(|gone| gone.run != it.cell.run && gone.measured_at > it.cell.measured_at)
    };
    cases.into_iter().filter(is_left).collect()
}
