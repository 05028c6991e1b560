//! An index's rows, read from the query tables and written back.

use std::collections::{BTreeSet, HashMap};

use congruence_schema::{Entry, Id};
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row, SqliteConnection};

use super::{Index, Latest, Topic};
use crate::store::rows::{fixed, insert, with_ids, with_values};
use crate::store::{Codec, Incoming, Leaf, Problem};
use crate::{Error, Ledger};

/// How many of the latest shards are read.
const SHARDS: i64 = 4096;

const RUNS: &str =
    "SELECT substr(leaf_hash, 1, 16) AS id, runs.* FROM runs JOIN entries USING (seq)";
const CURRENT: &str = "SELECT key AS id, * FROM current";
const KEYS: &str = "SELECT key AS id, * FROM keys";

impl Index {
    /// The rows of `runs` that these entries would change.
    pub(crate) async fn runs_of(
        db: &mut SqliteConnection,
        entries: &[&Incoming<'_>],
    ) -> Result<Self, Problem> {
        let runs = entries.iter().filter_map(|it| it.entry.run(it.hash.id())).collect();
        Ok(Self { runs: Self::rows(db, RUNS, runs).await?, ..Self::default() })
    }

    /// The same, with the rows of `current`.
    pub(crate) async fn touched_by(
        db: &mut SqliteConnection,
        entries: &[&Incoming<'_>],
    ) -> Result<Self, Problem> {
        let mut index = Self::runs_of(db, entries).await?;
        for row in with_ids(db, KEYS, entries.iter().filter_map(|it| it.key).collect()).await? {
            let key = Id(fixed(row.try_get("id")?)?);
            index.numbers.insert(key, row.try_get("number")?);
            if row.try_get::<Option<i64>, _>("seq")?.is_some() {
                index.current.insert(key, Latest::from_row(&row)?);
            }
        }
        Ok(index)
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
        by_id(&with_ids(db, select, ids).await?)
    }

    /// Gives each of these keys its number, or else the next one.
    async fn number(
        &mut self,
        db: &mut SqliteConnection,
        mut keys: Vec<Id>,
    ) -> Result<(), Problem> {
        keys.retain(|key| !self.numbers.contains_key(key));
        if keys.is_empty() {
            return Ok(());
        }
        let select = "SELECT number, key AS id FROM keys";
        let known = Self::rows(db, select, keys.iter().copied().collect()).await?;
        self.numbers.extend(known.into_iter().map(|(key, (number,))| (key, number)));
        let next = sqlx::query_scalar("SELECT coalesce(max(number), 0) + 1 FROM keys");
        let (next, mut new): (i64, _) = (next.fetch_one(&mut *db).await?, Vec::new());
        for key in keys {
            self.numbers.entry(key).or_insert_with(|| {
                let number = next + new.len() as i64;
                new.push((number, key));
                number
            });
        }
        insert(db, "INSERT INTO keys (number, key)", &new, |mut row, (number, key)| {
            row.push_bind(number).push_bind(&key.0[..]);
        })
        .await
    }

    /// Writes the rows of `history` that it has gathered, and forgets them.
    pub(crate) async fn store_history(&mut self, db: &mut SqliteConnection) -> Result<(), Problem> {
        let history = std::mem::take(&mut self.history);
        self.number(db, history.iter().map(|(key, ..)| *key).collect()).await?;
        let rows =
            Vec::from_iter(history.iter().map(|(key, at, seq)| [self.numbers[key], *at, *seq]));
        insert(db, "INSERT INTO key_history", &rows, |mut row, [number, at, seq]| {
            row.push_bind(number).push_bind(at).push_bind(seq);
        })
        .await
    }

    pub(crate) async fn store(mut self, db: &mut SqliteConnection) -> Result<(), Problem> {
        self.store_history(db).await?;
        self.number(db, self.current.keys().copied().collect()).await?;
        let runs = Vec::from_iter(self.runs);
        insert(db, "INSERT OR REPLACE INTO runs", &runs, |mut row, (_, run)| {
            row.push_bind(run.seq).push_bind(&run.collector).push_bind(run.started_at);
            row.push_bind(run.active_at).push_bind(run.finished_at).push_bind(run.cells);
        })
        .await?;
        let mut current =
            Vec::from_iter(self.current.iter().map(|(key, it)| (self.numbers[key], *it)));
        current.sort_unstable();
        let update = [
            "UPDATE keys SET attempted = column2, measured_at = column3, seq = column4 FROM (",
            ") WHERE number = column1",
        ];
        with_values(db, update, &current, |mut row, (number, latest)| {
            row.push_bind(number).push_bind(latest.attempted);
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
