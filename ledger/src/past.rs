//! What keys held at an earlier time.

use std::collections::HashMap;

use congruence_schema::{Id, RecordedCell, Run};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sqlx::QueryBuilder;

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
        self.one_of_each("measured_at DESC, seq DESC", asked).await
    }

    /// For each key, its first cell, if that was measured before the time given with it.
    pub async fn first_cells(
        &self,
        asked: impl IntoIterator<Item = (Id, Timestamp)>,
    ) -> Result<Vec<RecordedCell>, Error> {
        self.one_of_each("measured_at, seq", asked).await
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

    /// The first in this order, of the cells of each key that were measured before its time.
    async fn one_of_each(
        &self,
        order: &'static str,
        asked: impl IntoIterator<Item = (Id, Timestamp)>,
    ) -> Result<Vec<RecordedCell>, Error> {
        let asked = Vec::from_iter(asked.into_iter().map(|(key, at)| (key, at.as_microsecond())));
        let mut query = QueryBuilder::new("SELECT entries.* FROM json_each(");
        query.push_bind(json!(asked).to_string()).push(format_args!(
            ") JOIN entries ON entries.seq = (
                 SELECT seq FROM history
                 WHERE history.key = unhex(value ->> 0) AND measured_at < value ->> 1
                 ORDER BY {order} LIMIT 1)
             ORDER BY entries.seq"
        ));
        let rows = query.build().fetch_all(&self.pool);
        self.guarded(async { query::cells(&self.codec, &rows.await?) }).await
    }
}
