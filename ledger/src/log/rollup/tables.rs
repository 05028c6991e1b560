//! The roll-ups, read from their tables and written back.

use std::collections::BTreeSet;

use congruence_schema::Id;
use rayon::prelude::*;
use serde_json::json;
use sqlx::SqliteConnection;

use super::Rollup;
use super::pack::{decode, encode};
use super::section::{Section, section_of};
use crate::store::rows::{insert, with_ids};
use crate::store::{Codec, Problem};

/// The fewest sections per rayon task.
const SHARED: usize = 16;

/// False for a file of an older format, and for one whose upgrade was cut short.
pub(crate) async fn is_rolled_up(db: &mut SqliteConnection) -> Result<bool, Problem> {
    let has_table = sqlx::query_scalar("SELECT count(*) FROM sqlite_schema WHERE name = 'breaks'");
    Ok(has_table.fetch_one(&mut *db).await?
        && sqlx::query_scalar("SELECT count(*) FROM breaks").fetch_one(db).await?)
}

/// The section of a key that had a cell before some place.
pub(super) async fn section_of_key(
    db: &mut SqliteConnection,
    codec: &Codec,
    key: Id,
    before: i64,
) -> Result<Option<Id>, Problem> {
    let query =
        "SELECT entries.* FROM history JOIN entries USING (seq) WHERE key = ? AND seq < ? LIMIT 1";
    let row = sqlx::query(query).bind(&key.0[..]).bind(before).fetch_optional(db).await?;
    let cell = row.map(|row| codec.cell(&row)).transpose()?.flatten();
    Ok(cell.map(|it| section_of(&it.cell)))
}

impl Rollup {
    /// One that goes on from the tables, and reads their rows as it needs them.
    pub(crate) async fn stored(db: &mut SqliteConnection) -> Result<Self, Problem> {
        let state = sqlx::query_scalar("SELECT state FROM breaks").fetch_optional(db).await?;
        let breaks = state.map(|bytes: Vec<u8>| decode(&bytes)).transpose()?;
        Ok(Self { breaks: breaks.unwrap_or_default(), follows_tables: true, ..Self::default() })
    }

    pub(crate) async fn load_sections(
        &mut self,
        db: &mut SqliteConnection,
        mut ids: BTreeSet<Id>,
    ) -> Result<(), Problem> {
        ids.retain(|id| !self.sections.contains_key(id));
        let rows = with_ids(db, "SELECT * FROM sections", ids).await?;
        let read: Result<Vec<_>, _> =
            rows.par_iter().with_min_len(SHARED).map(Section::read).collect();
        self.sections.extend(read?);
        Ok(())
    }

    pub(super) async fn load_runs(
        &mut self,
        db: &mut SqliteConnection,
        mut places: BTreeSet<i64>,
    ) -> Result<(), Problem> {
        places.retain(|seq| !self.runs.contains_key(seq));
        let query = "SELECT seq, changed, counts FROM json_each(?) JOIN run_counts ON seq = value";
        let rows: Vec<(i64, i64, Vec<u8>)> =
            sqlx::query_as(query).bind(json!(places).to_string()).fetch_all(db).await?;
        for (seq, changed, counts) in rows {
            self.runs.insert(seq, (changed, decode(&counts)?));
        }
        Ok(())
    }

    /// Writes the rows that it holds, and forgets them.
    pub(crate) async fn store(
        &mut self,
        db: &mut SqliteConnection,
        codec: &Codec,
    ) -> Result<(), Problem> {
        self.settle(db, codec).await?;
        let mut sections = Vec::from_iter(self.sections.drain());
        sections.sort_by_key(|(_, section)| section.changed);
        let rows = sections.into_par_iter().with_min_len(SHARED).map(|(id, it)| it.row(id));
        let rows: Vec<_> = rows.collect();
        insert(db, "INSERT OR REPLACE INTO sections", &rows, |mut row, it| {
            row.push_bind(&it.id).push_bind(&it.collector).push_bind(&it.name);
            row.push_bind(it.changed).push_bind(it.cells);
            row.push_bind(&it.groups).push_bind(&it.members).push_bind(&it.baselines);
        })
        .await?;
        let runs = Vec::from_iter(std::mem::take(&mut self.runs));
        insert(
            db,
            "INSERT OR REPLACE INTO run_counts",
            &runs,
            |mut row, (seq, (changed, counts))| {
                row.push_bind(seq).push_bind(changed).push_bind(encode(counts));
            },
        )
        .await?;
        let alerts = Vec::from_iter(std::mem::take(&mut self.alerts));
        insert(db, "INSERT INTO alerts", &alerts, |mut row, (seq, turn)| {
            row.push_bind(seq).push_bind(encode(turn));
        })
        .await?;
        let state = sqlx::query("INSERT OR REPLACE INTO breaks VALUES (1, ?)");
        Ok(state.bind(encode(&self.breaks)).execute(db).await.map(drop)?)
    }
}
