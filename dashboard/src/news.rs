//! What has changed since last night.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use congruence_ledger::{Error, KnownCells, Ledger};
use congruence_schema::{
    Change, Id, Outcome, RecordedCell, Run, changes, left_behind, on_the_matrix,
};
use jiff::{SignedDuration, Timestamp};

/// A cell is held against the one that its key had this long before it. That passes over the day's
/// reruns, and falls short of the night before though a run starts late.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(20);

/// How many of a red key's runs since then are looked through for a sound one.
const RERUNS: u32 = 30;

pub(crate) struct News {
    /// By the id of the later cell.
    changes: HashMap<Id, Change>,
    /// The earlier cells, by id. They are kept only for the next reading, which takes nearly all of them.
    before: Mutex<HashMap<Id, RecordedCell>>,
    /// What the changes are counted from, unless nothing has been measured twice.
    pub since: Option<Since>,
    /// The cells whose backend has gone since they were measured.
    pub left_behind: HashMap<Id, Id>,
    /// The runs of the cells, by id.
    pub runs: HashMap<Id, Run>,
}

#[derive(Clone, Copy)]
pub(crate) enum Since {
    LastNight,
    /// The ledger does not reach back to last night.
    FirstRun,
}

impl News {
    pub(crate) async fn read(current: &[RecordedCell], ledger: &Ledger) -> Result<Self, Error> {
        let (all, left_behind) = (Vec::from_iter(current), left_behind(current));
        let last_night = ledger.cells_before(asked(&all, cutoff)).await?;
        let since = if last_night.is_empty() { Since::FirstRun } else { Since::LastNight };
        // An old status file is no night of this ledger's.
        let measured = current.iter().filter(|it| it.cell.finding.claim().is_none());
        let dawn = measured.chain(&last_night).map(|it| it.cell.measured_at).min();
        let has_past = |it: &RecordedCell| dawn.is_some_and(|dawn| dawn < cutoff(it));
        let mut before: HashMap<Id, RecordedCell> =
            last_night.into_iter().map(|it| (it.key, it)).collect();

        // A backend that went today is held against the cases that it ran, and not against its absence.
        let losses: HashSet<Id> = left_behind.values().copied().collect();
        let younger =
            current.iter().filter(|it| !before.contains_key(&it.key) && !losses.contains(&it.id));
        let younger = Vec::from_iter(younger);
        let firsts = ledger.first_cells(asked(&younger, |it| it.cell.measured_at)).await?;
        // A key that came in red is a new failure, however often it has run since.
        let firsts = firsts.into_iter().filter(|it| !(has_past(it) && it.is_failing()));
        before.extend(firsts.map(|it| (it.key, it)));
        let mended = mended_meanwhile(&all, &before, ledger).await?;
        before.extend(mended.into_iter().map(|it| (it.key, it)));
        let since = (!before.is_empty()).then_some(since);

        // A cell with nothing before it is new, unless it is of the runs before anything was repeated.
        let repeats = current.iter().filter(|it| before.contains_key(&it.key));
        let repeat = repeats.map(|it| (it.cell.measured_at, it.cell.run)).min();
        let is_of_the_beginning = |it: &RecordedCell| {
            !has_past(it)
                && repeat.is_none_or(|(at, run)| it.cell.run != run && it.cell.measured_at < at)
        };
        let once = younger.into_iter().filter(|it| !before.contains_key(&it.key));
        let standing =
            once.filter(|it| left_behind.contains_key(&it.id) || is_of_the_beginning(it));
        let standing: Vec<RecordedCell> = standing.cloned().collect();
        let mut before: Vec<_> = standing.into_iter().chain(before.into_values()).collect();
        before.sort_by_key(|it| (it.cell.measured_at, it.id));
        let before = on_the_matrix(before);

        let runs = ledger.runs_of(Vec::from_iter(before.iter().chain(current))).await?;
        let changes = changes(&before, current, &runs).into_iter();
        let changes = changes.filter_map(|it| Some((it.after.as_ref()?.id, it))).collect();
        let before = Mutex::new(before.into_iter().map(|it| (it.id, it)).collect());
        Ok(Self { changes, before, since, left_behind, runs })
    }

    /// How a current cell differs from its key's cell of last night.
    pub(crate) fn of(&self, cell: Id) -> Option<&Change> {
        self.changes.get(&cell)
    }
}

impl KnownCells for News {
    fn cell(&self, _: Id) -> Option<&RecordedCell> {
        None
    }

    fn hand_over(&self, id: Id) -> Option<RecordedCell> {
        self.before.lock().ok()?.remove(&id)
    }
}

fn asked(
    cells: &[&RecordedCell],
    time: impl Fn(&RecordedCell) -> Timestamp,
) -> Vec<(Id, Timestamp)> {
    cells.iter().map(|it| (it.key, time(it))).collect()
}

fn cutoff(recorded: &RecordedCell) -> Timestamp {
    recorded.cell.measured_at.checked_sub(LOOK_BACK).unwrap_or(Timestamp::MIN)
}

/// A key that was red, was mended, and is red again has broken. These are its last sound cells.
async fn mended_meanwhile(
    cells: &[&RecordedCell],
    before: &HashMap<Id, RecordedCell>,
    ledger: &Ledger,
) -> Result<Vec<RecordedCell>, Error> {
    let was_red = |it: &&RecordedCell| before.get(&it.key).is_some_and(RecordedCell::is_failing);
    let red: Vec<_> = cells.iter().copied().filter(|it| it.is_failing()).filter(was_red).collect();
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
