//! The current cells, runs and waivers, worked out from entries without the query tables.

use std::collections::{BTreeMap, HashMap};

use congruence_schema::{Entry, Id, RecordedCell, Run, RunRecord, Waiver, on_the_matrix};
use jiff::Timestamp;

use crate::log::Index;
use crate::log::index::dated;
use crate::store::codec::key_of;
use crate::store::{Leaf, Problem};

/// It holds a cell for each key and a record for each run, and nothing for each entry.
#[derive(Default)]
pub(crate) struct Replay {
    /// Its `history` has the rows of the last entry alone.
    pub index: Index,
    pub waivers: Vec<Waiver>,
    latest: HashMap<Id, (i64, RecordedCell)>,
    runs: HashMap<Id, RunRecord>,
    /// A push's note comes before the opening that it brings.
    last_push: Option<Entry>,
}

impl Replay {
    pub(crate) fn add(&mut self, leaf: &Leaf, entry: &Entry) -> Result<(), Problem> {
        let (seq, id) = (leaf.seq, leaf.hash.id());
        self.index.history.clear();
        let indexed =
            self.index.add(seq, id, key_of(entry), entry).map_err(|problem| match problem {
                Problem::NoOpenRun(run) => {
                    Problem::bad_entry(seq, format!("has no open run {run}"))
                }
                other => other,
            })?;
        note_waiver(&mut self.waivers, entry);
        match (entry, indexed.key.filter(|_| indexed.is_current)) {
            (Entry::Cell(cell), Some(key)) => {
                let cell = dated(RecordedCell::new(id, cell.clone()), &self.index.current[&key]);
                self.latest.insert(key, (seq, cell));
            }
            (Entry::Retired(_), Some(key)) => drop(self.latest.remove(&key)),
            (Entry::RunOpened(opening), _) => {
                let (opening, active_at) = ((**opening).clone(), opening.started_at);
                let run = Run { id, opening, recorded_cells: 0, active_at, finished_at: None };
                let record = self.runs.entry(id).or_insert(run.into());
                let is_its = |push: &&Entry| matches!(push, Entry::Received(it) if it.run == id);
                self.last_push.iter().filter(is_its).for_each(|push| note_origin(record, push));
            }
            (Entry::Shard(shard), _) => {
                self.runs.entry(shard.run).and_modify(|record| note_origin(record, entry));
            }
            (Entry::Received(_), _) => self.last_push = Some(entry.clone()),
            _ => {}
        }
        Ok(())
    }

    /// Forgets the cells so far, for a reader that wants only the runs and the waivers.
    pub(crate) fn forget_cells(&mut self) {
        self.latest.clear();
        self.index.current.clear();
    }

    /// The place of a key's current cell.
    pub(crate) fn place_of(&self, key: Id) -> i64 {
        self.latest[&key].0
    }

    /// The current cells, in the order in which they were appended.
    pub(crate) fn cells(&self) -> Vec<RecordedCell> {
        let in_order: BTreeMap<_, _> = self.latest.values().map(|(seq, it)| (seq, it)).collect();
        on_the_matrix(in_order.into_values().cloned().collect())
    }

    /// The runs, likewise.
    pub(crate) fn runs(&self) -> Vec<RunRecord> {
        let time = |micros| Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX);
        let mut in_order = BTreeMap::new();
        for (record, row) in self.runs.iter().map(|(id, it)| (it, &self.index.runs[id])) {
            let run = &mut in_order.entry(row.seq).or_insert(record.clone()).run;
            run.recorded_cells = row.cells as u64;
            (run.active_at, run.finished_at) = (time(row.active_at), row.finished_at.map(time));
        }
        in_order.into_values().collect()
    }
}

pub(crate) fn note_origin(record: &mut RunRecord, entry: &Entry) {
    match entry {
        Entry::Shard(shard) => record.shard = Some(shard.clone()),
        Entry::Received(delivery) if record.token.is_none() => {
            record.token = Some(delivery.token.clone());
            record.signer = Some(delivery.signer.clone());
        }
        _ => {}
    }
}

pub(crate) fn note_waiver(waivers: &mut Vec<Waiver>, entry: &Entry) {
    match entry {
        Entry::Waived(new) => {
            waivers.retain(|old| old.key != new.key);
            waivers.push(new.clone());
        }
        Entry::WaiverLifted(lift) => waivers.retain(|old| old.key != lift.key),
        _ => {}
    }
}
