//! What broke. The gate, the wall and the webhook all ask here.
//!
//! Each key is held against its baseline: its last cell that was not broken. So a key that gets worse
//! stays broken, however often it is run, until it is as good as it was. A key with no baseline is
//! broken if it fails, unless it comes from the ledger's first run.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::grade::Grade;
use crate::{ChangeKind, Entry, Id, Outcome, RecordedCell, Retirement, RunOpening, Shard};

/// A change is recent until its key is measured this long after it. That passes over the day's reruns,
/// and falls short of the next night though a run starts early.
const RECENT: SignedDuration = SignedDuration::from_hours(20);

/// A change of one key.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// How it changed.
    pub kind: ChangeKind,
    /// The cell that it is held against.
    pub before: Option<Id>,
    /// The later cell.
    pub after: Id,
    /// Whether it leaves the key broken.
    pub broke: bool,
    /// When it changed.
    at: Timestamp,
}

/// Follows a ledger's entries, in the order in which they were appended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Breaks {
    keys: HashMap<Id, KeyState>,
    /// A cell that was measured before its key's retirement does not bring the key back.
    retired: HashMap<Id, Timestamp>,
    scopes: HashMap<Id, ScopeState>,
    open_runs: HashMap<Id, OpenRun>,
    /// The plan and the group of the first run, whose fellow shards are a part of it.
    first_group: Option<(Id, String)>,
    /// The time of each collector's newest claim.
    newest_claims: HashMap<String, Timestamp>,
    began_at: Option<Timestamp>,
    has_repeats: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct KeyState {
    last: Grade,
    /// While it is broken, what it is held against. Otherwise that is `last`.
    baseline: Option<Box<Grade>>,
    /// Its last change.
    turn: Option<Box<Turn>>,
}

/// A backend that goes, or comes back, does so under another key than those of its cases.
#[derive(Debug, Default, Serialize, Deserialize)]
struct ScopeState {
    /// The last run that reached a device, and the key of its worst cell.
    ran: Option<(Id, Id)>,
    /// The key of the cell that has since said that it could not run.
    absence: Option<Id>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct OpenRun {
    is_first: bool,
    is_gated: bool,
    /// For an import, the time of the newest claim before it.
    newest_claim: Option<Timestamp>,
}

impl Breaks {
    /// Takes in the next entry, and tells of each change that it makes.
    pub fn add(&mut self, id: Id, entry: Entry, tell: impl FnMut(Turn, &RecordedCell)) {
        match entry {
            Entry::RunOpened(opening) => self.open(id, &opening),
            Entry::Shard(shard) => self.join(shard),
            Entry::Cell(cell) => self.measure(&RecordedCell::new(id, cell), tell),
            Entry::RunClosed(closing) => drop(self.open_runs.remove(&closing.run)),
            Entry::Retired(retirement) => self.retire(&retirement),
            _ => {}
        }
    }

    /// How a key is broken, or else how it has changed since last night.
    pub fn of(&self, key: Id) -> Option<Turn> {
        let state = self.keys.get(&key)?;
        let turn = Turn { after: state.last.id, ..**state.turn.as_ref()? };
        (turn.broke || self.is_recent(key)).then_some(turn)
    }

    /// Whether a key's last change was since last night.
    pub fn is_recent(&self, key: Id) -> bool {
        self.keys.get(&key).is_some_and(|KeyState { last, turn, .. }| {
            turn.as_ref().is_some_and(|turn| last.at.duration_since(turn.at) < RECENT)
        })
    }

    /// Whether a key's last run gave no verdict.
    pub fn was_skipped(&self, key: Id) -> bool {
        self.keys.get(&key).is_some_and(|it| it.last.outcome == Outcome::Skipped)
    }

    /// Whether a run has opened, and not closed.
    pub fn is_under_way(&self, run: Id) -> bool {
        self.open_runs.contains_key(&run)
    }

    /// Whether any key has been measured twice.
    pub fn has_repeats(&self) -> bool {
        self.has_repeats
    }

    /// Whether the ledger reaches back to the night before some moment.
    pub fn has_night_before(&self, at: Timestamp) -> bool {
        let began_at = self.began_at.or_else(|| self.keys.values().map(|it| it.last.at).min());
        began_at.is_some_and(|began_at| at.duration_since(began_at) >= RECENT)
    }

    fn open(&mut self, id: Id, opening: &RunOpening) {
        let newest_claim = self.newest_claims.get(&opening.collector).copied();
        let is_first = self.began_at.is_none();
        self.open_runs.insert(id, OpenRun { is_first, is_gated: opening.gated, newest_claim });
    }

    fn join(&mut self, Shard { run, plan, group, .. }: Shard) {
        let Some(run) = self.open_runs.get_mut(&run) else { return };
        if run.is_first {
            self.first_group = Some((plan, group));
        } else {
            run.is_first = self.first_group == Some((plan, group));
        }
    }

    fn retire(&mut self, &Retirement { key, retired_at, .. }: &Retirement) {
        if self.keys.get(&key).is_none_or(|it| it.last.at <= retired_at) {
            self.keys.remove(&key);
            self.retired.insert(key, retired_at);
        }
    }

    fn measure(&mut self, recorded: &RecordedCell, mut tell: impl FnMut(Turn, &RecordedCell)) {
        let (key, cell) = (recorded.key, &recorded.cell);
        let is_absence = cell.is_absence();
        let scope = cell.scope().map(|scope| scope.id());
        let ScopeState { ran, absence } =
            scope.and_then(|scope| self.scopes.remove(&scope)).unwrap_or_default();
        let stand_in = absence.filter(|it| self.keys.contains_key(it)).or(ran.map(|(_, key)| key));
        let past_key = stand_in.filter(|_| is_absence).unwrap_or(key);

        // A cell that arrives after a later one changes nothing.
        let latest = self.keys.get(&past_key).map(|it| it.last.at);
        let is_late = latest.max(self.retired.get(&key).copied()) > Some(cell.order());
        let mut next = ScopeState { ran, absence };
        if !is_late {
            self.retired.remove(&key);
            let is_starting_point = self.is_starting_point(recorded);
            let past = self.keys.get(&past_key);
            self.has_repeats |= past.is_some();
            let (state, turn) = KeyState::after(past, recorded, is_starting_point);
            let is_worst = |(run, worst): (Id, Id)| {
                run != cell.run
                    || self.keys.get(&worst).is_none_or(|it| it.last.outcome <= recorded.outcome)
            };
            if !is_absence && ran.is_none_or(is_worst) {
                next.ran = Some((cell.run, key));
            }
            next.absence = is_absence.then_some(key);
            let ended = absence.and_then(|absence| self.keys.remove(&absence));
            let state = self.keys.entry(key).insert_entry(state).into_mut();
            let is_back = |it: &KeyState| !is_absence && (it.is_broken() || it.last.fails);
            let back = ended.filter(|it| is_back(it) && !state.last.fails && !state.is_broken());
            let back = back.map(|it| Turn::new(ChangeKind::Recovery, Some(&it.last), &state.last));
            if let Some(back) = back {
                state.turn = Some(Box::new(back));
            }
            back.or(turn).into_iter().for_each(|turn| tell(turn, recorded));
        }
        self.scopes.extend(scope.map(|scope| (scope, next)));
    }

    /// Whether a cell, if it is its key's first, says how things stood and not what has changed.
    fn is_starting_point(&mut self, RecordedCell { cell, .. }: &RecordedCell) -> bool {
        let run = self.open_runs.get(&cell.run);
        if cell.finding.claim().is_none() {
            self.began_at.get_or_insert(cell.measured_at);
            // A gate that failed must not pass when it is tried again.
            return run.is_some_and(|run| run.is_first && !run.is_gated);
        }
        let newest = self.newest_claims.entry(cell.collector.clone()).or_insert(cell.measured_at);
        *newest = cell.measured_at.max(*newest);
        run.is_some_and(|run| run.newest_claim.is_none_or(|newest| cell.measured_at < newest))
    }
}

impl KeyState {
    fn is_broken(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.broke)
    }

    /// A key's state after one more cell, and the change that this cell has made.
    fn after(
        past: Option<&Self>,
        recorded: &RecordedCell,
        is_starting_point: bool,
    ) -> (Self, Option<Turn>) {
        let (new, last) = (Grade::of(recorded), past.map(|it| &it.last));
        let was_broken = past.is_some_and(Self::is_broken);
        let baseline = match past {
            Some(past) if was_broken => past.baseline.as_deref(),
            _ => last.filter(|last| last.outcome != Outcome::Skipped),
        };
        let broken = match baseline {
            Some(baseline) => baseline.change_to(&new).filter(|kind| kind.is_worse()),
            None if new.outcome == Outcome::Skipped => was_broken.then_some(ChangeKind::Lost),
            None if past.is_none() && is_starting_point => None,
            None => recorded.is_alarming().then_some(ChangeKind::Added),
        };
        let step = last.map_or(Some(ChangeKind::Added), |last| last.change_to(&new));
        let earlier = past.and_then(|it| it.turn.as_deref().copied());

        let Some(kind) = broken else {
            let is_mended = was_broken && !new.fails;
            let step = step.filter(|it| !it.is_worse() && !was_broken);
            let turn = is_mended.then_some(ChangeKind::Recovery).or(step);
            let turn = turn.map(|kind| Turn::new(kind, last, &new));
            let is_news = past.is_some() || !is_starting_point;
            let kept = turn.filter(|_| is_news).or(earlier.filter(|_| !was_broken));
            return (Self { last: new, baseline: None, turn: kept.map(Box::new) }, turn);
        };
        let broke = |kind, before| Turn { broke: true, ..Turn::new(kind, before, &new) };
        let turn = match was_broken {
            true => step.filter(|it| it.is_worse()).map(|step| broke(step, last)),
            false => Some(broke(kind, baseline)),
        };
        let at = turn.or(earlier).map_or(new.at, |it| it.at);
        let kept = Some(Box::new(Turn { at, ..broke(kind, baseline) }));
        (Self { baseline: baseline.cloned().map(Box::new), last: new, turn: kept }, turn)
    }
}

impl Turn {
    fn new(kind: ChangeKind, before: Option<&Grade>, after: &Grade) -> Self {
        Self { kind, before: before.map(|it| it.id), after: after.id, broke: false, at: after.at }
    }
}
