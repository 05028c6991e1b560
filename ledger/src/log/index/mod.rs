//! What entries do to the query tables. Appending, rebuilding, exporting and verifying all follow
//! these same rules.

mod tables;

use std::collections::{HashMap, HashSet};

use congruence_schema::{Cell, Delivery, Entry, Hash, Id, Outcome, RecordedCell};
use jiff::SignedDuration;
use serde_json::json;

use crate::log::Manifest;
use crate::store::Problem;

/// Rows of `runs`, `current` and `history`: all of them, or those that some entries touch.
#[derive(Default)]
pub(crate) struct Index {
    pub runs: HashMap<Id, RunRow>,
    pub current: HashMap<Id, Latest>,
    /// Each row's key, time and place.
    pub history: Vec<(Id, i64, i64)>,
    /// The number in the table `keys` of each key that has been looked up.
    numbers: HashMap<Id, i64>,
    last_push: LastPush,
}

/// What became of one entry.
#[derive(Clone, Copy)]
pub(crate) struct Indexed {
    pub seq: i64,
    pub id: Id,
    /// The key that it is a cell or the end of.
    pub key: Option<Id>,
    /// Whether it is now that key's current entry.
    pub is_current: bool,
    /// The microseconds that put its date on this ledger's clock.
    pub lag: i64,
    /// The place of its run's opening.
    pub run: Option<i64>,
}

/// The entries that the last push brought, and how far their collector's clock was behind.
#[derive(Default)]
struct LastPush {
    ids: HashSet<Id>,
    lag: i64,
}

impl LastPush {
    fn of(seq: i64, delivery: &Delivery) -> Result<Self, Problem> {
        let manifest = Manifest::of(&delivery.note).map_err(|why| Problem::bad_entry(seq, why))?;
        let ids = manifest.leaves.iter().map(Hash::id).collect();
        Ok(Self { ids, lag: delivery.clock_lag_micros.unwrap_or(0) })
    }

    /// The microseconds to add to an entry's date. A claim was dated by some other host's clock.
    fn lag_of(&self, id: Id, entry: &Entry) -> i64 {
        let is_claim = matches!(entry, Entry::Cell(cell) if cell.finding.claim().is_some());
        if self.ids.contains(&id) && !is_claim { self.lag } else { 0 }
    }
}

/// Gives a current cell the lag that its row of `current` shows.
pub(crate) fn dated(cell: RecordedCell, row: &Latest) -> RecordedCell {
    let lag = row.measured_at.saturating_sub(cell.cell.measured_at.as_microsecond());
    RecordedCell { clock_lag: SignedDuration::from_micros(lag), ..cell }
}

/// Times are microseconds since 1970. Runs are ordered by `started_at`, so that includes any clock lag.
#[derive(Debug, Clone, PartialEq, sqlx::FromRow)]
pub(crate) struct RunRow {
    pub seq: i64,
    pub collector: String,
    pub started_at: i64,
    pub active_at: i64,
    pub finished_at: Option<i64>,
    pub cells: i64,
}

/// A key's current entry. Of two, the greater stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, sqlx::FromRow)]
pub(crate) struct Latest {
    attempted: bool,
    measured_at: i64,
    pub seq: i64,
}

/// Entries that `history` lists together, in the order in which they were appended.
#[derive(Clone, Copy)]
pub(crate) enum Topic<'a> {
    /// A generator's pins. The collector is left out: a baseline must hold on a CI host whose name
    /// changes with every job.
    Pins(&'a str),
    /// A run's shard and pushes.
    Origin(Id),
    Shards,
    Tokens,
    Waivers,
}

impl Topic<'_> {
    pub(crate) fn key(self) -> Id {
        let parts = match self {
            Self::Pins(generator) => json!(["pin", generator]),
            Self::Origin(run) => json!(["origin", run]),
            Self::Shards => json!(["shards"]),
            Self::Tokens => json!(["tokens"]),
            Self::Waivers => json!(["waivers"]),
        };
        Hash::of(parts.to_string()).id()
    }
}

impl Index {
    /// Takes in an entry, with [the key](crate::store::codec::key_of) that it has.
    pub(crate) fn add(
        &mut self,
        seq: i64,
        id: Id,
        key: Option<Id>,
        entry: &Entry,
    ) -> Result<Indexed, Problem> {
        let (lag, mut is_current) = (self.last_push.lag_of(id, entry), false);
        match entry {
            Entry::Cell(cell) if let Some(key) = key => {
                is_current = self.add_cell(seq, key, cell, lag)?
            }
            // A key whose current entry is a retirement has no current cell. Whatever could have
            // followed the retired cell may follow this.
            Entry::Retired(retired) => {
                let attempted = self.current.get(&retired.key).is_none_or(|it| it.attempted);
                let measured_at = retired.retired_at.as_microsecond().saturating_add(lag);
                let latest = Latest { attempted, measured_at, seq };
                is_current = self.offer(retired.key, latest, measured_at);
            }
            Entry::RunOpened(run) => {
                let (collector, at) = (run.collector.clone(), run.started_at.as_microsecond());
                let (started_at, active_at, finished_at) = (at.saturating_add(lag), at, None);
                let row = RunRow { seq, collector, started_at, active_at, finished_at, cells: 0 };
                self.runs.insert(id, row);
            }
            Entry::RunClosed(closing) => {
                let at = closing.finished_at.as_microsecond();
                self.advance(closing.run, at)?.finished_at = Some(at);
            }
            Entry::Shard(shard) => {
                self.advance(shard.run, i64::MIN)?;
                self.list(Topic::Shards, seq);
                self.list(Topic::Origin(shard.run), seq);
            }
            Entry::Received(delivery) => {
                self.last_push = LastPush::of(seq, delivery)?;
                self.list(Topic::Origin(delivery.run), seq);
            }
            // A pushed pin explains its collector's cells, and must not become this host's baseline.
            Entry::Pin(pin) if !self.last_push.ids.contains(&id) => {
                self.list(Topic::Pins(&pin.generator), seq);
            }
            Entry::Waived(_) | Entry::WaiverLifted(_) => self.list(Topic::Waivers, seq),
            Entry::TokenCreated(_) | Entry::TokenRevoked(_) => self.list(Topic::Tokens, seq),
            _ => {}
        }
        let run = entry.run(id).and_then(|run| Some(self.runs.get(&run)?.seq));
        Ok(Indexed { seq, id, key, is_current, lag, run })
    }

    fn add_cell(&mut self, seq: i64, key: Id, cell: &Cell, lag: i64) -> Result<bool, Problem> {
        let measured_at = cell.measured_at.as_microsecond();
        self.advance(cell.run, measured_at)?.cells += 1;
        let measured_at = measured_at.saturating_add(lag);
        let order = cell.order().as_microsecond().max(measured_at);
        let attempted = cell.finding.outcome() != Outcome::Skipped && !cell.is_absence();
        self.history.push((key, measured_at, seq));
        Ok(self.offer(key, Latest { attempted, measured_at, seq }, order))
    }

    /// `order` is the time by which it is held against the entry before it. Returns whether it won.
    fn offer(&mut self, key: Id, new: Latest, order: i64) -> bool {
        let latest = self.current.entry(key).or_insert(new);
        if (Latest { measured_at: order, ..new }) > *latest {
            *latest = new;
        }
        *latest == new
    }

    fn advance(&mut self, run: Id, at: i64) -> Result<&mut RunRow, Problem> {
        let row = self.runs.get_mut(&run).filter(|row| row.finished_at.is_none());
        let row = row.ok_or(Problem::NoOpenRun(run))?;
        row.active_at = row.active_at.max(at);
        Ok(row)
    }

    /// Ordered by place alone, so that a slow clock cannot bring an older entry back.
    fn list(&mut self, topic: Topic, seq: i64) {
        self.history.push((topic.key(), 0, seq));
    }
}
