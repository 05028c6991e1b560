//! An index's rows, read from the query tables and written back.

use std::collections::{BTreeSet, HashMap};

use congruence_schema::{Entry, Id};
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, QueryBuilder, Row, SqliteConnection};

use super::{Index, Topic, key_of};
use crate::store::rows::{fixed, insert};
use crate::store::{Codec, Incoming, Leaf, Problem, ROWS};
use crate::{Error, Ledger};

/// How many of the latest shards are read.
const SHARDS: i64 = 4096;

const RUNS: &str =
    "SELECT substr(leaf_hash, 1, 16) AS id, runs.* FROM runs JOIN entries USING (seq)";
const CURRENT: &str = "SELECT key AS id, * FROM current";

impl Index {
    /// The rows that these entries would change.
    pub(crate) async fn touched_by(
        db: &mut SqliteConnection,
        entries: &[&Incoming<'_>],
    ) -> Result<Self, Problem> {
        let runs = entries.iter().filter_map(|it| it.entry.run(it.hash.id())).collect();
        let keys = entries.iter().filter_map(|it| key_of(it.entry)).collect();
        Ok(Self {
            runs: Self::rows(db, RUNS, runs).await?,
            current: Self::rows(db, CURRENT, keys).await?,
            ..Self::default()
        })
    }

    /// All the rows of `runs` and `current`.
    pub(crate) async fn stored(db: &mut SqliteConnection) -> Result<Self, Problem> {
        let runs = by_id(&sqlx::query(RUNS).fetch_all(&mut *db).await?)?;
        let current = by_id(&sqlx::query(CURRENT).fetch_all(db).await?)?;
        Ok(Self { runs, current, ..Self::default() })
    }

    /// The rows of a query that has a column `id`, for these ids.
    pub(crate) async fn rows<T: for<'r> FromRow<'r, SqliteRow>>(
        db: &mut SqliteConnection,
        select: &'static str,
        ids: BTreeSet<Id>,
    ) -> Result<HashMap<Id, T>, Problem> {
        let mut rows = Vec::new();
        for ids in Vec::from_iter(ids).chunks(ROWS) {
            let mut query = QueryBuilder::new(format!("SELECT * FROM ({select}) WHERE id IN ("));
            let mut list = query.separated(", ");
            for id in ids {
                list.push_bind(&id.0[..]);
            }
            rows.extend(query.push(")").build().persistent(false).fetch_all(&mut *db).await?);
        }
        by_id(&rows)
    }

    /// Writes the rows of `history` that it has gathered, and forgets them.
    pub(crate) async fn store_history(&mut self, db: &mut SqliteConnection) -> Result<(), Problem> {
        let history = std::mem::take(&mut self.history);
        insert(db, "INSERT INTO history", &history, |mut row, (key, at, seq)| {
            row.push_bind(&key.0[..]).push_bind(at).push_bind(seq);
        })
        .await
    }

    pub(crate) async fn store(mut self, db: &mut SqliteConnection) -> Result<(), Problem> {
        self.store_history(db).await?;
        let (runs, current) = (Vec::from_iter(self.runs), Vec::from_iter(self.current));
        insert(db, "INSERT OR REPLACE INTO runs", &runs, |mut row, (_, run)| {
            row.push_bind(run.seq).push_bind(&run.collector).push_bind(run.started_at);
            row.push_bind(run.active_at).push_bind(run.finished_at).push_bind(run.cells);
        })
        .await?;
        insert(db, "INSERT OR REPLACE INTO current", &current, |mut row, (key, latest)| {
            row.push_bind(&key.0[..]).push_bind(latest.attempted);
            row.push_bind(latest.measured_at).push_bind(latest.seq);
        })
        .await
    }
}

fn by_id<T: for<'r> FromRow<'r, SqliteRow>>(rows: &[SqliteRow]) -> Result<HashMap<Id, T>, Problem> {
    rows.iter().map(|row| Ok((Id(fixed(row.try_get("id")?)?), T::from_row(row)?))).collect()
}

impl Topic<'_> {
    /// Its entries with their ids, oldest first: the last pin, the latest shards, or all.
    pub(crate) async fn read(
        self,
        db: &mut SqliteConnection,
        codec: &Codec,
    ) -> Result<Vec<(Id, Entry)>, Problem> {
        let count = match self {
            Self::Pins(_) => 1,
            Self::Shards => SHARDS,
            _ => i64::MAX,
        };
        // An outer join, so that an entry that has gone is an error, and not a live token or an older pin.
        let query = sqlx::query(
            "SELECT * FROM history LEFT JOIN entries USING (seq) WHERE key = ? AND measured_at = 0
             ORDER BY history.seq DESC LIMIT ?",
        );
        let rows = query.bind(&self.key().0[..]).bind(count).fetch_all(db).await?;
        let entry = |leaf: Leaf| Ok((leaf.hash.id(), leaf.entry()?));
        rows.iter().rev().map(|row| entry(codec.leaf(row)?)).collect()
    }
}

impl Ledger {
    pub(crate) async fn topic(&self, topic: Topic<'_>) -> Result<Vec<(Id, Entry)>, Error> {
        self.guarded(async { topic.read(&mut *self.pool.acquire().await?, &self.codec).await })
            .await
    }
}
