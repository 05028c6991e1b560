//! What entries do to the roll-ups: each section's cells, groups and baselines, each run's counts, and
//! the alerts. Appending, rebuilding and verifying all follow these same rules.

pub(crate) mod pack;
pub(crate) mod section;
mod tables;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use congruence_schema::{Breaks, Cell, Entry, Id, Member, Outcome, RecordedCell, Turn};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use self::section::{Latest, Section, section_of};
pub(crate) use self::tables::is_rolled_up;
use crate::log::index::Indexed;
use crate::store::{Codec, Problem};

/// How many of a run's cells have each outcome.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunCounts {
    /// An outcome that no cell has is left out.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// The cells that fail, and are no findings about the platform.
    pub alarming: u64,
}

/// The roll-ups: all of them, or those that some entries touch.
#[derive(Default)]
pub(crate) struct Rollup {
    pub breaks: Breaks,
    pub sections: HashMap<Id, Section>,
    /// By the place of each run's opening, with the place of its last entry.
    pub runs: BTreeMap<i64, (i64, RunCounts)>,
    /// By the place of the cell, with its run.
    pub alerts: BTreeMap<i64, (Id, Turn)>,
    /// Whether it goes on from the tables. If not, it starts from nothing and holds everything.
    follows_tables: bool,
}

impl Rollup {
    /// Takes in the next entries, which `entries` and `history` must already hold.
    pub(crate) async fn add(
        &mut self,
        db: &mut SqliteConnection,
        codec: &Codec,
        entries: &[(Indexed, &Entry)],
    ) -> Result<(), Problem> {
        let mut homes = Vec::with_capacity(entries.len());
        for (indexed, entry) in entries {
            homes.push(match entry {
                Entry::Cell(cell) => Some(section_of(cell)),
                Entry::Retired(it) => {
                    tables::section_of_key(db, codec, it.key, indexed.seq).await?
                }
                _ => None,
            });
        }
        if self.follows_tables {
            let runs = BTreeSet::from_iter(entries.iter().filter_map(|(it, _)| it.run));
            self.load_runs(db, runs).await?;
            self.load_sections(db, homes.iter().flatten().copied().collect()).await?;
        }
        for ((indexed, entry), home) in entries.iter().zip(homes) {
            self.breaks.follow(indexed.id, entry);
            if let Some(run) = indexed.run {
                self.runs.entry(run).or_default().0 = indexed.seq;
            }
            match (entry, home.zip(indexed.key)) {
                (Entry::Cell(cell), Some((home, key))) => self.add_cell(indexed, cell, home, key),
                (Entry::Retired(it), Some((home, key))) => {
                    let Some(section) = self.sections.get_mut(&home) else { continue };
                    section.changed = indexed.seq;
                    section.baselines.retire(key, later(it.retired_at, indexed.lag));
                    if indexed.is_current {
                        section.latest.remove(&key);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_cell(&mut self, indexed: &Indexed, cell: &Cell, home: Id, key: Id) {
        let &Indexed { seq, id, lag, is_current, run, .. } = indexed;
        let (outcome, clock_lag) = (cell.finding.outcome(), SignedDuration::ZERO);
        let mut recorded = RecordedCell { id, key, outcome, cell: cell.clone(), clock_lag };
        if let Some((_, counts)) = run.and_then(|run| self.runs.get_mut(&run)) {
            *counts.outcomes.entry(outcome).or_default() += 1;
            counts.alarming += u64::from(recorded.is_alarming());
        }
        let section = self.sections.entry(home).or_insert_with(|| Section::for_cell(cell));
        section.changed = seq;
        if is_current {
            let member = Member::of(&recorded, seq);
            section.latest.insert(key, Latest { member, lag, is_shown: true });
        } else if !section.latest.contains_key(&key) && !section.baselines.knows(key) {
            // The key was retired before its first cell came, when no section could be told.
            return;
        }
        // Baselines go by this ledger's clock.
        recorded.cell.measured_at = later(cell.measured_at, lag);
        let turn = self.breaks.measure(&recorded, &mut section.baselines);
        self.alerts
            .extend(turn.filter(|it| it.is_alert(&recorded)).map(|it| (seq, (cell.run, it))));
    }

    /// Works out how each cell stands. Do it once the entries are in.
    pub(crate) async fn settle(
        &mut self,
        db: &mut SqliteConnection,
        codec: &Codec,
    ) -> Result<(), Problem> {
        for section in self.sections.values_mut() {
            section.settle(db, codec).await?;
        }
        Ok(())
    }
}

fn later(at: Timestamp, micros: i64) -> Timestamp {
    at.checked_add(SignedDuration::from_micros(micros)).unwrap_or(at)
}
