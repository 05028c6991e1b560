//! Writing SQLite's rows, and reading entries, cells and runs out of them.

use std::collections::BTreeSet;

use congruence_schema::{Entry, Id, RecordedCell, Run};
use jiff::Timestamp;
use rayon::prelude::*;
use sqlx::query_builder::Separated;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{QueryBuilder, Row, Sqlite, SqliteConnection};

use crate::store::{Codec, Problem};
use crate::{Error, Ledger};

type Query<'a> = sqlx::query::Query<'a, Sqlite, SqliteArguments>;

/// The most rows in one statement. A statement to a row would spend its time between threads.
pub(crate) const ROWS: usize = 1000;

impl Ledger {
    /// The rows of one query, each as `read` gives it.
    pub(crate) async fn select<T>(
        &self,
        query: Query<'_>,
        read: fn(&Codec, &SqliteRow) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Error> {
        let rows = self.guarded(async { Ok(query.fetch_all(&self.pool).await?) }).await?;
        rows.iter().map(|row| read(&self.codec, row).map_err(|it| self.error(it))).collect()
    }

    /// The cells among the entries that a query gives.
    pub(crate) async fn select_cells(&self, query: Query<'_>) -> Result<Vec<RecordedCell>, Error> {
        Ok(self.select(query, Codec::cell).await?.into_iter().flatten().collect())
    }
}

/// Runs an `INSERT` that lacks its values for all these rows.
pub(crate) async fn insert<T>(
    db: &mut SqliteConnection,
    statement: &'static str,
    rows: &[T],
    bind: fn(Separated<'_, Sqlite, &'static str>, &T),
) -> Result<(), Problem> {
    with_values(db, [statement, ""], rows, bind).await
}

/// The same, for a statement that goes on after its values.
pub(crate) async fn with_values<T>(
    db: &mut SqliteConnection,
    [statement, rest]: [&'static str; 2],
    rows: &[T],
    bind: fn(Separated<'_, Sqlite, &'static str>, &T),
) -> Result<(), Problem> {
    for rows in rows.chunks(ROWS) {
        let mut insert = QueryBuilder::new(statement);
        insert.push(" ").push_values(rows, bind).push(rest);
        insert.build().persistent(false).execute(&mut *db).await?;
    }
    Ok(())
}

/// The rows of a query that has a column `id`, for these ids.
pub(crate) async fn with_ids(
    db: &mut SqliteConnection,
    select: &'static str,
    ids: BTreeSet<Id>,
) -> Result<Vec<SqliteRow>, Problem> {
    let mut rows = Vec::new();
    for ids in Vec::from_iter(ids).chunks(ROWS) {
        let mut query = QueryBuilder::new(format!("SELECT * FROM ({select}) WHERE id IN ("));
        let mut list = query.separated(", ");
        for id in ids {
            list.push_bind(&id.0[..]);
        }
        rows.extend(query.push(")").build().persistent(false).fetch_all(&mut *db).await?);
    }
    Ok(rows)
}

/// The cells at these places, in the same order.
pub(crate) async fn cells_at(
    db: &mut SqliteConnection,
    codec: &Codec,
    places: &[i64],
) -> Result<Vec<RecordedCell>, Problem> {
    let mut cells = Vec::with_capacity(places.len());
    for places in places.chunks(ROWS) {
        // An outer join, so that a cell whose entry has gone is an error and does not just vanish.
        let query = sqlx::query(
            "SELECT value AS seq, leaf_hash, dictionary, body
             FROM json_each(?) LEFT JOIN entries ON entries.seq = value",
        );
        let rows = query.bind(serde_json::json!(places).to_string()).fetch_all(&mut *db).await?;
        let read = |row: &SqliteRow| {
            codec
                .cell(row)?
                .ok_or_else(|| Problem::BadRollup("it names an entry that is no cell".to_owned()))
        };
        let read: Vec<_> = rows.par_iter().with_min_len(ROWS / 4).map(read).collect();
        cells.extend(read.into_iter().collect::<Result<Vec<_>, _>>()?);
    }
    Ok(cells)
}

pub(crate) async fn size(db: &mut SqliteConnection) -> Result<i64, Problem> {
    Ok(sqlx::query_scalar("SELECT coalesce(max(seq) + 1, 0) FROM entries").fetch_one(db).await?)
}

/// The row of `entries` that has this id.
pub(crate) fn with_id(id: Id) -> Query<'static> {
    sqlx::query("SELECT * FROM entries WHERE substr(leaf_hash, 1, 16) = ?").bind(&id.0[..])
}

pub(crate) async fn entry(
    db: &mut SqliteConnection,
    codec: &Codec,
    id: Id,
) -> Result<Option<Entry>, Problem> {
    with_id(id).fetch_optional(db).await?.map(|row| codec.leaf(&row)?.entry()).transpose()
}

/// The bytes of a hash or an id.
pub(crate) fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Problem> {
    bytes.try_into().map_err(|_| Problem::Damaged("a hash has the wrong length".to_owned()))
}

/// The id in a row's first column.
pub(crate) fn id(_: &Codec, row: &SqliteRow) -> Result<Id, Problem> {
    fixed(row.try_get(0)?).map(Id)
}

/// Reads a row that has the columns of both `runs` and `entries`.
pub(crate) fn run(codec: &Codec, row: &SqliteRow) -> Result<Run, Problem> {
    let leaf = codec.leaf(row)?;
    let damaged =
        || Problem::Damaged(format!("entry {} is not the run that its index says", leaf.seq));
    let Entry::RunOpened(opening) = leaf.entry()? else { return Err(damaged()) };
    let time = |micros| Timestamp::from_microsecond(micros).map_err(|_| damaged());
    Ok(Run {
        id: leaf.hash.id(),
        opening: *opening,
        recorded_cells: row.try_get("cells")?,
        active_at: time(row.try_get("active_at")?)?,
        finished_at: row.try_get::<Option<i64>, _>("finished_at")?.map(time).transpose()?,
    })
}
