//! What broke: the alerts that entries have raised, and each key's standing change.

use std::collections::HashMap;

use congruence_schema::{Change, Id, RecordedCell, Turn};
use serde_json::json;
use sqlx::Row;

use crate::log::rollup::pack::decode;
use crate::{Error, Ledger};

impl Ledger {
    /// Each cell among these entries that broke its key, came in red or mended it, with its run.
    pub async fn alerts(&self, places: std::ops::Range<u64>) -> Result<Vec<(Id, Turn)>, Error> {
        let query = sqlx::query("SELECT turn FROM alerts WHERE seq >= ? AND seq < ? ORDER BY seq");
        let query = query.bind(places.start as i64).bind(places.end as i64);
        self.select(query, |_, row| decode(row.try_get(0)?)).await
    }

    /// How the key of each of these cells is broken, or else how it has changed since last night.
    pub async fn turns_of(&self, cells: &[&RecordedCell]) -> Result<Vec<Turn>, Error> {
        let mut turns = vec![None; cells.len()];
        self.in_sections(cells, |at, section| turns[at] = section.baselines.of(cells[at].key))
            .await?;
        Ok(turns.into_iter().flatten().collect())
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
