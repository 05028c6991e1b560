//! Following a ledger's entries to know what broke, and remembering how far that has come.

use std::collections::HashMap;

use congruence_schema::{Breaks, Change, Entry, Id, RecordedCell, Turn};
use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::log::SHARED;
use crate::log::index::LastPush;
use crate::store::{Leaf, Pages, Problem};
use crate::{Error, Ledger};

/// Raise the number when the rule for what broke changes, so that older memos are not used.
const MEMO: &str = "breaks/2";

/// Below this many new entries, reading them again is quicker than saving the tracker.
const WORTH_KEEPING: u64 = 20_000;

/// What broke, as of some of a ledger's first entries.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tracker {
    /// What it has found.
    pub breaks: Breaks,
    size: u64,
    /// Empty unless its collector's clock was slow.
    #[serde(default)]
    last_push: LastPush,
    /// How many entries it has read since it was last remembered.
    #[serde(skip)]
    unsaved: u64,
}

impl Tracker {
    /// How many entries it has read.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The entry, dated by this ledger's clock if a host with a slow one pushed it.
    fn redated(&mut self, leaf: &Leaf, mut entry: Entry) -> Result<Entry, Problem> {
        let lag = SignedDuration::from_micros(self.last_push.lag_of(leaf.hash.id(), &entry));
        let shift = |at: &mut Timestamp| *at = at.checked_add(lag).unwrap_or(*at);
        match &mut entry {
            Entry::Received(it) if it.clock_lag_micros.is_none() => {
                self.last_push = LastPush::default()
            }
            Entry::Received(it) => self.last_push = LastPush::of(leaf.seq, it)?,
            Entry::Cell(cell) => shift(&mut cell.measured_at),
            Entry::Retired(retired) => shift(&mut retired.retired_at),
            _ => {}
        }
        Ok(entry)
    }
}

impl Ledger {
    /// A tracker that has read so many entries.
    pub async fn tracker_at(&self, size: u64) -> Result<Tracker, Error> {
        let kept = self.memo::<Tracker>(MEMO).await?;
        let mut tracker = kept.filter(|it| it.size <= size).unwrap_or_default();
        self.follow(&mut tracker, size, |_, _| {}).await?;
        Ok(tracker)
    }

    /// Reads on until the tracker has seen so many entries, and tells of each change among them.
    pub async fn follow(
        &self,
        tracker: &mut Tracker,
        size: u64,
        mut tell: impl FnMut(Turn, &RecordedCell),
    ) -> Result<(), Error> {
        self.guarded(async {
            let mut pages = Pages::new(&self.codec, size as i64).starting_at(tracker.size as i64);
            loop {
                let page = pages.next(&mut *self.pool.acquire().await?).await?;
                let Some(page) = page else { return Ok(()) };
                let entries = page.par_iter().with_min_len(SHARED).map(|leaf| leaf.entry());
                for (leaf, entry) in page.iter().zip(entries.collect::<Vec<_>>()) {
                    let entry = tracker.redated(leaf, entry?)?;
                    tracker.breaks.add(leaf.hash.id(), entry, &mut tell);
                    (tracker.size, tracker.unsaved) = (tracker.size + 1, tracker.unsaved + 1);
                }
            }
        })
        .await
    }

    /// Remembers a tracker, if that would spare the next reader much. Failing to loses only time.
    pub async fn keep(&self, tracker: &mut Tracker) {
        if tracker.unsaved >= WORTH_KEEPING {
            tracker.unsaved = 0;
            let _ = self.remember(MEMO, tracker).await;
        }
    }

    /// Each turn in full, with its later cell.
    pub async fn changes_of(&self, turns: &[Turn]) -> Result<Vec<(Change, RecordedCell)>, Error> {
        let ids = turns.iter().flat_map(|it| it.before.into_iter().chain([it.after]));
        let query = sqlx::query(
            "SELECT entries.* FROM json_each(?)
             JOIN entries ON substr(leaf_hash, 1, 16) = unhex(value)",
        );
        let cells = self.select_cells(query.bind(json!(Vec::from_iter(ids)).to_string())).await?;
        let runs = self.runs_of(&cells).await?;
        let cells: HashMap<Id, RecordedCell> = cells.into_iter().map(|it| (it.id, it)).collect();
        let change = |turn: &Turn| {
            let (before, after) =
                (turn.before.and_then(|id| cells.get(&id)), cells.get(&turn.after)?);
            Some((Change::new(turn.kind, before, Some(after), &runs)?, after.clone()))
        };
        Ok(turns.iter().filter_map(change).collect())
    }
}
