//! What keys held at an earlier time.

use std::collections::HashMap;

use congruence_schema::{Entry, Id, RecordedCell, Retirement, Run};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Error, Ledger};

/// How many of a run's keys are asked which run came before it.
const SAMPLED: usize = 256;

impl Ledger {
    /// For each key, its last cell that was measured before the time given with it. They come in the
    /// order in which they were appended.
    pub async fn cells_before(
        &self,
        asked: impl IntoIterator<Item = (Id, Timestamp)>,
    ) -> Result<Vec<RecordedCell>, Error> {
        let asked = Vec::from_iter(asked.into_iter().map(|(key, at)| (key, at.as_microsecond())));
        let query = sqlx::query(
            "SELECT entries.* FROM json_each(?) JOIN entries ON entries.seq = (
                 SELECT seq FROM history
                 WHERE history.key = unhex(value ->> 0) AND measured_at < value ->> 1
                 ORDER BY measured_at DESC, seq DESC LIMIT 1)
             ORDER BY entries.seq",
        );
        self.select_cells(query.bind(json!(asked).to_string())).await
    }

    /// The finished run that most recently replaced one of this run's cells. Where a clock was wrong,
    /// it is the later of the two whatever their dates say.
    pub async fn successor(&self, run: &Run) -> Result<Option<Run>, Error> {
        let keys = Vec::from_iter(self.cells_of(run).await?.iter().map(|it| it.key));
        let query = sqlx::query(
            "SELECT entries.* FROM json_each(?) JOIN current ON current.key = unhex(value)
             JOIN entries USING (seq) WHERE seq > ? ORDER BY seq DESC LIMIT 1",
        );
        let opened = self.position(run.id).await?.unwrap_or(0) as i64;
        let newest = self.select_cells(query.bind(json!(keys).to_string()).bind(opened)).await?;
        let later = self.runs_of(&newest).await?.into_values().next();
        Ok(later.filter(|it| it.id != run.id && it.finished_at.is_some()))
    }

    /// The run that last measured most of a run's keys before it. So a night is held against the night
    /// before, past any rerun of one kernel, other shard or other seed.
    pub async fn comparable_run(
        &self,
        run: &Run,
        cells: &[RecordedCell],
    ) -> Result<Option<Run>, Error> {
        // `history` is dated by this ledger's clock, and the run by its collector's.
        let started = sqlx::query_scalar(
            "SELECT started_at FROM runs JOIN entries USING (seq) WHERE substr(leaf_hash, 1, 16) = ?",
        );
        let started = started.bind(&run.id.0[..]).fetch_one(&self.pool);
        let started: i64 = self.guarded(async { Ok(started.await?) }).await?;
        let lag = SignedDuration::from_micros(started - run.opening.started_at.as_microsecond());
        // A cell may be dated before its own run, if the clock was set back meanwhile.
        let start = |RecordedCell { cell, .. }: &RecordedCell| {
            let own = cell.measured_at.min(run.opening.started_at) + lag;
            cell.ordered_at.map_or(own, |at| at.max(own))
        };
        let sample = cells.iter().step_by(cells.len().div_ceil(SAMPLED).max(1));
        let asked: Vec<_> = sample.map(|it| (it.key, start(it))).collect();
        let mut votes = HashMap::<Id, (usize, SignedDuration)>::new();
        for RecordedCell { cell, .. } in self.cells_before(asked).await? {
            let (count, latest) = votes.entry(cell.run).or_default();
            (*count, *latest) = (*count + 1, cell.measured_at.as_duration());
        }
        votes.remove(&run.id);
        match votes.into_iter().max_by_key(|&(id, vote)| (vote, id)) {
            Some((id, _)) => self.run(id).await,
            None => Ok(None),
        }
    }

    /// The keys that are retired, each with its last cell.
    pub async fn retired(&self) -> Result<Vec<(Retirement, RecordedCell)>, Error> {
        // A retirement is the only current entry that `history` does not list.
        let query = sqlx::query(
            "SELECT entries.* FROM current JOIN entries USING (seq) WHERE NOT EXISTS (
                 SELECT 1 FROM history WHERE history.key = current.key
                 AND history.measured_at = current.measured_at AND history.seq = current.seq)",
        );
        let mut retirements = HashMap::new();
        for entry in self.select(query, |codec, row| codec.leaf(row)?.entry()).await? {
            if let Entry::Retired(retirement) = entry {
                retirements.insert(retirement.key, retirement);
            }
        }
        let asked = Vec::from_iter(retirements.keys().map(|&key| (key, Timestamp::MAX)));
        let last = self.cells_before(asked).await?.into_iter();
        Ok(last.filter_map(|it| Some((retirements.remove(&it.key)?, it))).collect())
    }
}
