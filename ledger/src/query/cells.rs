//! Reading cells and runs.

use congruence_schema::{CLOCK_SKEW, Entry, Hash, Id, RecordedCell, Run, on_the_matrix};
use jiff::Timestamp;
use sqlx::{FromRow, SqliteConnection};

use crate::log::index::{Latest, dated};
use crate::store::codec::Codec;
use crate::store::error::Problem;
use crate::store::rows;
use crate::{Error, Ledger};

/// What is current, all as of one moment.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    /// The number of entries at that moment.
    pub size: u64,
    /// The latest cell of each key, in the order in which they were appended.
    pub cells: Vec<RecordedCell>,
    /// The latest run of each collector.
    pub runs: Vec<Run>,
}

impl Ledger {
    /// The number of entries. It grows with every change, so it tells when a snapshot is out of date.
    pub async fn size(&self) -> Result<u64, Error> {
        self.guarded(async { Ok(rows::size(&mut *self.pool.acquire().await?).await? as u64) }).await
    }

    /// Whether the newest entry is a run's opening or one of its cells, so that more is to come.
    pub async fn is_in_mid_run(&self) -> Result<bool, Error> {
        let newest = sqlx::query("SELECT * FROM entries ORDER BY seq DESC LIMIT 1");
        self.guarded(async {
            let Some(row) = newest.fetch_optional(&self.pool).await? else { return Ok(false) };
            Ok(matches!(self.codec.leaf(&row)?.entry()?, Entry::RunOpened(_) | Entry::Cell(_)))
        })
        .await
    }

    /// The current cells, and each collector's latest run.
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        self.guarded(async { snapshot(&mut *self.pool.begin().await?, &self.codec).await }).await
    }

    /// The latest cell of each key, including those that a cell of another key has replaced.
    pub async fn latest_cells(&self) -> Result<Vec<RecordedCell>, Error> {
        self.guarded(async { latest(&mut *self.pool.acquire().await?, &self.codec).await }).await
    }

    /// The entry with this id, of any kind.
    pub async fn entry(&self, id: Id) -> Result<Option<Entry>, Error> {
        self.guarded(async { rows::entry(&mut *self.pool.acquire().await?, &self.codec, id).await })
            .await
    }

    /// How many entries came before the one with this id. A snapshot of a greater size has seen it.
    pub async fn position(&self, id: Id) -> Result<Option<u64>, Error> {
        let query =
            sqlx::query_scalar("SELECT seq FROM entries WHERE substr(leaf_hash, 1, 16) = ?");
        self.guarded(async { Ok(query.bind(&id.0[..]).fetch_optional(&self.pool).await?) }).await
    }

    /// The id of the one entry whose id begins with these hex digits, of which there are six or more.
    pub async fn id_of(&self, typed: &str) -> Result<Id, Error> {
        let digits = typed.trim().to_lowercase();
        let bound = |fill: &str| format!("{digits}{}", fill.repeat(32)).get(..32)?.parse().ok();
        let bounds: Option<(Id, Id)> = bound("0").zip(bound("f"));
        let query = sqlx::query_scalar(
            "SELECT leaf_hash FROM entries WHERE substr(leaf_hash, 1, 16) BETWEEN ? AND ? LIMIT 2",
        );
        self.guarded(async {
            let unknown = |why| Problem::Unknown(format!("has no entry {typed:?}: {why}"));
            let (low, high) = (bounds.filter(|_| (6..=32).contains(&digits.len())))
                .ok_or_else(|| unknown("an id is 32 hex digits, or the first six or more"))?;
            let query = query.bind(&low.0[..]).bind(&high.0[..]);
            let found: Vec<Vec<u8>> = query.fetch_all(&self.pool).await?;
            match &found[..] {
                [only] => Ok(Hash(rows::fixed(only)?).id()),
                [] => Err(unknown("it may be in another ledger")),
                _ => Err(unknown("several ids begin so; give more digits")),
            }
        })
        .await
    }

    /// The cell with this id, current or not.
    pub async fn cell(&self, id: Id) -> Result<Option<RecordedCell>, Error> {
        self.guarded(async {
            let row = rows::entry_row(&mut *self.pool.acquire().await?, id).await?;
            Ok(rows::cells(&self.codec, row.as_slice())?.pop())
        })
        .await
    }

    /// The latest cells of one key, newest first.
    pub async fn history(&self, key: Id, limit: u32) -> Result<Vec<RecordedCell>, Error> {
        const BY_DATE: &str = "SELECT entries.* FROM history JOIN entries USING (seq) WHERE key = ?
                               ORDER BY measured_at DESC, history.seq DESC LIMIT ?";
        const BY_PLACE: &str =
            "SELECT entries.* FROM history JOIN entries USING (seq) WHERE key = ?
                                ORDER BY history.seq DESC LIMIT ?";
        let read = async |query: &'static str| {
            let rows =
                sqlx::query(query).bind(&key.0[..]).bind(limit).fetch_all(&self.pool).await?;
            rows::cells(&self.codec, &rows)
        };
        let follows_a_later_date = sqlx::query_scalar(
            "SELECT count(*) > 0 FROM current JOIN history USING (key) WHERE key = ?
             AND history.measured_at > current.measured_at AND history.seq < current.seq",
        );
        self.guarded(async {
            let by_date = read(BY_DATE).await?;
            // Where a clock was wrong, the dates do not give the order.
            let was_wrong = by_date.iter().any(|it| it.cell.ordered_at.is_some())
                || follows_a_later_date.bind(&key.0[..]).fetch_one(&self.pool).await?;
            if was_wrong { read(BY_PLACE).await } else { Ok(by_date) }
        })
        .await
    }

    /// How many cells a key has had. It tells when a [`history`](Self::history) is out of date.
    pub async fn history_length(&self, key: Id) -> Result<u64, Error> {
        let query = sqlx::query_scalar("SELECT count(*) FROM history WHERE key = ?");
        self.guarded(async { Ok(query.bind(&key.0[..]).fetch_one(&self.pool).await?) }).await
    }

    /// The run with this id.
    pub async fn run(&self, id: Id) -> Result<Option<Run>, Error> {
        let query = sqlx::query(
            "SELECT * FROM runs JOIN entries USING (seq) WHERE substr(leaf_hash, 1, 16) = ?",
        );
        let row = query.bind(&id.0[..]).fetch_optional(&self.pool);
        self.guarded(async { row.await?.map(|row| rows::run(&self.codec, &row)).transpose() }).await
    }
}

async fn latest(db: &mut SqliteConnection, codec: &Codec) -> Result<Vec<RecordedCell>, Problem> {
    // An outer join, so that a cell whose entry has gone is an error and does not just vanish.
    let current = "SELECT * FROM current LEFT JOIN entries USING (seq) ORDER BY seq";
    let mut cells = Vec::new();
    for row in sqlx::query(current).fetch_all(db).await? {
        let latest = Latest::from_row(&row)?;
        cells.extend(codec.cell(&row)?.map(|cell| dated(cell, &latest)));
    }
    Ok(cells)
}

/// `db` must be inside a transaction.
pub(crate) async fn snapshot(
    db: &mut SqliteConnection,
    codec: &Codec,
) -> Result<Snapshot, Problem> {
    let current = latest(db, codec).await?;
    // With max(), SQLite takes the other columns from the row that holds the maximum. A run that is
    // dated ahead of this clock comes before all the others.
    let latest = sqlx::query(
        "SELECT * FROM (SELECT *, max(iif(started_at > ?, seq - (1 << 62), started_at))
                        FROM runs GROUP BY collector)
         JOIN entries USING (seq) ORDER BY collector",
    );
    let horizon = (Timestamp::now() + CLOCK_SKEW).as_microsecond();
    let latest = latest.bind(horizon).fetch_all(&mut *db).await?;
    Ok(Snapshot {
        size: rows::size(db).await? as u64,
        cells: on_the_matrix(current),
        runs: latest.iter().map(|row| rows::run(codec, row)).collect::<Result<_, _>>()?,
    })
}
