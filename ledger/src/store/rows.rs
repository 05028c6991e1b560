//! Reading entries, cells and runs out of SQLite's rows.

use congruence_schema::{Entry, Id, RecordedCell, Run};
use jiff::Timestamp;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection};

use crate::store::codec::Codec;
use crate::store::error::Problem;

/// The most rows in one statement. A statement to a row would spend its time between threads.
pub(crate) const ROWS: usize = 1000;

pub(crate) async fn size(db: &mut SqliteConnection) -> Result<i64, Problem> {
    Ok(sqlx::query_scalar("SELECT coalesce(max(seq) + 1, 0) FROM entries").fetch_one(db).await?)
}

pub(crate) async fn entry_row(
    db: &mut SqliteConnection,
    id: Id,
) -> Result<Option<SqliteRow>, Problem> {
    let query = sqlx::query("SELECT * FROM entries WHERE substr(leaf_hash, 1, 16) = ?");
    Ok(query.bind(&id.0[..]).fetch_optional(db).await?)
}

pub(crate) async fn entry(
    db: &mut SqliteConnection,
    codec: &Codec,
    id: Id,
) -> Result<Option<Entry>, Problem> {
    entry_row(db, id).await?.map(|row| codec.leaf(&row)?.entry()).transpose()
}

/// The bytes of a hash or an id.
pub(crate) fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Problem> {
    bytes.try_into().map_err(|_| Problem::Damaged("a hash has the wrong length".to_owned()))
}

pub(crate) fn cells(codec: &Codec, rows: &[SqliteRow]) -> Result<Vec<RecordedCell>, Problem> {
    rows.iter().filter_map(|row| codec.cell(row).transpose()).collect()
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
