//! What broke. The gate, the wall and the webhook all ask here.
//!
//! Each key is held against its baseline: its last cell that was no worse than the baseline before. So a key that
//! gets worse stays broken, however often it is run, until it is as good as it was. A key with no baseline is
//! broken if it fails, unless it comes from the ledger's first run.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::views::grade::Grade;
use crate::{CellState, ChangeKind, Entry, Id, Outcome, RecordedCell, RunOpening, Shard};

/// A change is recent until its key is measured this long after it. That is longer than a day's reruns,
/// and shorter than the time to the next nightly run, even one that starts early.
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

/// The baselines of the keys that share a collector and a [`section_name`](crate::Cell::section_name).
/// The maps are ordered so that equal baselines are stored as equal bytes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Baselines {
    keys: BTreeMap<Id, KeyState>,
    /// A cell that was measured before its key's retirement does not bring the key back.
    retired: BTreeMap<Id, Timestamp>,
    scopes: BTreeMap<Id, ScopeState>,
}

/// Follows a ledger's runs, in the order in which they were appended, and moves the baselines on.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Breaks {
    open_runs: BTreeMap<Id, OpenRun>,
    /// The shards so far of the first run's group. They all count as the first run.
    first_shards: Vec<Shard>,
    /// The time of each collector's newest claim.
    newest_claims: BTreeMap<String, Timestamp>,
    began_at: Option<Timestamp>,
    has_repeats: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct KeyState {
    last: Grade,
    /// What it is held against, unless that is `last`. A key that came in red has neither.
    baseline: Option<Box<Grade>>,
    /// Its last change.
    turn: Option<Box<Turn>>,
}

/// A missing backend gives one cell, whose key is not that of any of its cases. This links the two.
#[derive(Debug, Default, Serialize, Deserialize)]
struct ScopeState {
    /// The last run that reached a device, and the key of its best cell.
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

/// Where a key's first cell comes from. Only a later run's says that something has changed.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    FirstRun,
    OlderImport,
    Later,
}

impl Baselines {
    /// How a key is broken, or else how it has changed since last night.
    pub fn of(&self, key: Id) -> Option<Turn> {
        self.keys.get(&key)?.shown_turn()
    }

    /// Sets what its history says of a key's current cell, and returns the same as [`Self::of`].
    pub fn mark(&self, key: Id, state: &mut CellState) -> Option<Turn> {
        let known = self.keys.get(&key);
        let turn = known.and_then(KeyState::shown_turn);
        let was_skipped = known.is_some_and(|it| it.last.outcome == Outcome::Skipped);
        state.turn = turn.map(|it| it.kind);
        state.unmended = turn.is_some_and(|it| it.broke);
        state.recent = known.is_some_and(KeyState::is_recent);
        state.left_behind = was_skipped && state.outcome != Outcome::Skipped;
        turn
    }

    /// Whether a key has a baseline, or has been retired.
    pub fn knows(&self, key: Id) -> bool {
        self.keys.contains_key(&key) || self.retired.contains_key(&key)
    }

    /// Takes in a retirement.
    pub fn retire(&mut self, key: Id, retired_at: Timestamp) {
        if self.keys.get(&key).is_none_or(|it| it.last.at <= retired_at) {
            self.keys.remove(&key);
            self.retired.insert(key, retired_at);
        }
    }
}

impl Breaks {
    /// Takes in the next entry, if it opens, splits or closes a run.
    pub fn follow(&mut self, id: Id, entry: &Entry) {
        match entry {
            Entry::RunOpened(opening) => self.open(id, opening),
            Entry::Shard(shard) => self.join(shard.clone()),
            Entry::RunClosed(closing) => drop(self.open_runs.remove(&closing.run)),
            _ => {}
        }
    }

    /// Whether any key has been measured twice.
    pub fn has_repeats(&self) -> bool {
        self.has_repeats
    }

    /// Whether the ledger reaches back to the night before the newest of its current cells.
    pub fn has_night_before(&self, [oldest, newest]: [Timestamp; 2]) -> bool {
        newest.duration_since(self.began_at.unwrap_or(oldest)) >= RECENT
    }

    fn open(&mut self, id: Id, opening: &RunOpening) {
        let newest_claim = self.newest_claims.get(&opening.collector).copied();
        let is_first = self.began_at.is_none();
        self.open_runs.insert(id, OpenRun { is_first, is_gated: opening.gated, newest_claim });
    }

    fn join(&mut self, shard: Shard) {
        let Some(run) = self.open_runs.get_mut(&shard.run) else { return };
        let is_fellow = |it: &Shard| {
            (it.plan, &it.group) == (shard.plan, &shard.group) && it.index != shard.index
        };
        run.is_first |= !self.first_shards.is_empty() && self.first_shards.iter().all(is_fellow);
        self.first_shards.extend(run.is_first.then_some(shard));
    }

    /// Takes in the next cell, and returns the change that it makes.
    pub fn measure(&mut self, recorded: &RecordedCell, known: &mut Baselines) -> Option<Turn> {
        let (key, cell) = (recorded.key, &recorded.cell);
        let is_absence = cell.is_absence();
        let scope = cell.scope().map(|scope| scope.id());
        let ScopeState { ran, absence } =
            scope.and_then(|scope| known.scopes.remove(&scope)).unwrap_or_default();
        let stand_in = absence.filter(|it| known.keys.contains_key(it)).or(ran.map(|(_, key)| key));
        let past_key = stand_in.filter(|_| is_absence).unwrap_or(key);

        // A cell that arrives after a later one changes nothing.
        let latest = known.keys.get(&past_key).map(|it| it.last.at);
        let is_late = latest.max(known.retired.get(&key).copied()) > Some(cell.order());
        let (mut next, mut told) = (ScopeState { ran, absence }, None);
        if !is_late {
            known.retired.remove(&key);
            let origin = self.origin(recorded);
            let past = known.keys.get(&past_key);
            self.has_repeats |= past.is_some();
            let (state, turn) =
                past.map_or_else(|| KeyState::first(recorded, origin), |it| it.after(recorded));
            let is_best = |(run, best): (Id, Id)| {
                run != cell.run
                    || known.keys.get(&best).is_none_or(|it| {
                        recorded.outcome.loss_order() <= it.last.outcome.loss_order()
                    })
            };
            if !is_absence && ran.is_none_or(is_best) {
                next.ran = Some((cell.run, key));
            }
            next.absence = is_absence.then_some(key);
            let ended = absence.and_then(|absence| known.keys.remove(&absence));
            let state = known.keys.entry(key).insert_entry(state).into_mut();
            let is_back = |it: &KeyState| !is_absence && (it.is_broken() || it.last.fails);
            let back = ended.filter(|it| is_back(it) && !state.last.fails && !state.is_broken());
            let back = back.map(|it| Turn::new(ChangeKind::Recovery, Some(&it.last), &state.last));
            if let Some(back) = back {
                state.turn = Some(Box::new(back));
            }
            told = back.or(turn);
        }
        known.scopes.extend(scope.map(|scope| (scope, next)));
        told
    }

    fn origin(&mut self, RecordedCell { cell, .. }: &RecordedCell) -> Origin {
        let Some(run) = self.open_runs.get(&cell.run) else { return Origin::Later };
        if cell.finding.claim().is_none() {
            self.began_at.get_or_insert(cell.measured_at);
            // A daemon follows each run with one under the day's seed.
            let is_first = run.is_first || (cell.has_fresh_seed() && !self.has_repeats);
            // A gate that failed must not pass when it is tried again.
            return if is_first && !run.is_gated { Origin::FirstRun } else { Origin::Later };
        }
        let newest = self.newest_claims.entry(cell.collector.clone()).or_insert(cell.measured_at);
        *newest = cell.measured_at.max(*newest);
        match run.newest_claim {
            None => Origin::FirstRun,
            Some(newest) if cell.measured_at < newest => Origin::OlderImport,
            Some(_) => Origin::Later,
        }
    }
}

impl KeyState {
    /// Whether its last change was since last night.
    fn is_recent(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| self.last.at.duration_since(turn.at) < RECENT)
    }

    fn shown_turn(&self) -> Option<Turn> {
        let turn = Turn { after: self.last.id, ..**self.turn.as_ref()? };
        (turn.broke || self.is_recent()).then_some(turn)
    }

    fn is_broken(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.broke)
    }

    fn baseline(&self) -> Option<&Grade> {
        let has_verdict = !self.is_broken() && self.last.outcome != Outcome::Skipped;
        self.baseline.as_deref().or(has_verdict.then_some(&self.last))
    }

    /// How a cell leaves the key broken, if it does.
    fn break_by(&self, new: &Grade, recorded: &RecordedCell) -> Option<ChangeKind> {
        let standing = self.turn.as_ref().filter(|it| it.broke).map(|it| it.kind);
        match self.baseline() {
            Some(baseline) => {
                // The same verdict on other inputs does not show that anything was mended.
                let is_unproven = !baseline.has_inputs_of(new) && new.outcome == self.last.outcome;
                let worse = baseline.change_to(new).filter(|it| it.is_worse());
                worse.or(standing.filter(|_| is_unproven))
            }
            None if new.outcome == Outcome::Skipped => standing.and(Some(ChangeKind::Lost)),
            None => recorded.is_alarming().then_some(ChangeKind::Added),
        }
    }

    fn first(recorded: &RecordedCell, origin: Origin) -> (Self, Option<Turn>) {
        let last = Grade::of(recorded);
        let broke = origin == Origin::Later && recorded.is_alarming();
        let turn = Turn { broke, ..Turn::new(ChangeKind::Added, None, &last) };
        let kept = (origin == Origin::Later).then(|| Box::new(turn));
        (Self { last, baseline: None, turn: kept }, (origin != Origin::OlderImport).then_some(turn))
    }

    /// The state after one more cell, and the change that this cell has made.
    fn after(&self, recorded: &RecordedCell) -> (Self, Option<Turn>) {
        let (new, last, baseline) = (Grade::of(recorded), Some(&self.last), self.baseline());
        let (was_broken, step) = (self.is_broken(), self.last.change_to(&new));
        let earlier = self.turn.as_deref().copied();

        let Some(kind) = self.break_by(&new, recorded) else {
            let step = step.filter(|it| !it.is_worse() && !was_broken);
            let turn = (was_broken && !new.fails).then_some(ChangeKind::Recovery).or(step);
            let turn = turn.map(|kind| Turn::new(kind, last, &new));
            let kept = turn.or(earlier.filter(|_| !was_broken)).map(Box::new);
            // Keep the old baseline, or a key could get worse in small steps or through another seed.
            let baseline = baseline.filter(|it| new.fails || new.outcome > it.outcome);
            let baseline = baseline.cloned().map(Box::new);
            return (Self { baseline, last: new, turn: kept }, turn);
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
    /// Whether it is worth an alert: the key got worse, came in red or recovered with this cell.
    pub fn is_alert(&self, after: &RecordedCell) -> bool {
        match self.kind {
            ChangeKind::Added => after.is_alarming(),
            ChangeKind::Recovery => true,
            _ => self.broke,
        }
    }

    fn new(kind: ChangeKind, before: Option<&Grade>, after: &Grade) -> Self {
        Self { kind, before: before.map(|it| it.id), after: after.id, broke: false, at: after.at }
    }
}
