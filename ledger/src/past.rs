//! What keys held at an earlier time.

use std::collections::HashMap;

use congruence_schema::{Entry, Id, RecordedCell, Retirement, Run};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Error, Ledger, query};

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
        let rows = query.bind(json!(asked).to_string()).fetch_all(&self.pool);
        self.guarded(async { query::cells(&self.codec, &rows.await?) }).await
    }

    /// The run that last measured most of a run's keys before it. So a night is held against the night
    /// before, past any rerun of one kernel, other shard or other seed.
    pub async fn comparable_run(
        &self,
        run: &Run,
        cells: &[RecordedCell],
    ) -> Result<Option<Run>, Error> {
        // A slow clock's cell may be dated before its own run.
        let start = |it: &RecordedCell| it.cell.measured_at.min(run.opening.started_at);
        let sample = cells.iter().step_by(cells.len().div_ceil(SAMPLED).max(1));
        let asked: Vec<_> = sample.map(|it| (it.key, start(it))).collect();
        let mut votes = HashMap::<Id, (usize, SignedDuration)>::new();
        for RecordedCell { cell, .. } in self.cells_before(asked).await? {
            let (count, latest) = votes.entry(cell.run).or_default();
            (*count, *latest) = (*count + 1, cell.measured_at.as_duration());
        }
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
        let entries = self.guarded(async {
            let rows = query.fetch_all(&self.pool).await?;
            rows.iter().map(|row| self.codec.leaf(row)?.entry()).collect::<Result<Vec<_>, _>>()
        });
        let mut retirements = HashMap::new();
        for entry in entries.await? {
            if let Entry::Retired(retirement) = entry {
                retirements.insert(retirement.key, retirement);
            }
        }
        let asked = Vec::from_iter(retirements.keys().map(|&key| (key, Timestamp::MAX)));
        let last = self.cells_before(asked).await?.into_iter();
        Ok(last.filter_map(|it| Some((retirements.remove(&it.key)?, it))).collect())
    }
}
