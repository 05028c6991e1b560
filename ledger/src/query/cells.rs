//! Reading cells and runs.

use congruence_schema::{Entry, Id, RecordedCell, Run, Stretch, Timeline, on_the_matrix};
use sqlx::{FromRow, SqliteConnection};

use crate::log::index::{Latest, dated};
use crate::store::{Codec, Problem, rows};
use crate::{Error, Ledger};

/// Every current cell in full, as of one moment. A fleet's take gigabytes, so a server reads
/// [`Rollups`](crate::Rollups) instead.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    /// The latest cell of each key, in the order in which they were appended.
    pub cells: Vec<RecordedCell>,
}

impl Ledger {
    /// The number of entries. It grows with every change, so it tells when a reading is out of date.
    pub async fn size(&self) -> Result<u64, Error> {
        self.guarded(async { Ok(rows::size(&mut *self.pool.acquire().await?).await? as u64) }).await
    }

    /// Whether the newest entry is a run's opening or one of its cells, so that more is to come.
    pub async fn is_in_mid_run(&self) -> Result<bool, Error> {
        let newest = sqlx::query("SELECT * FROM entries ORDER BY seq DESC LIMIT 1");
        let newest = self.select(newest, |codec, row| codec.leaf(row)?.entry()).await?;
        Ok(matches!(newest[..], [Entry::RunOpened(_) | Entry::Cell(_)]))
    }

    /// The current cells.
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(Snapshot { cells: on_the_matrix(self.latest_cells().await?) })
    }

    /// The latest cell of each key, including those that a cell of another key has replaced.
    pub async fn latest_cells(&self) -> Result<Vec<RecordedCell>, Error> {
        self.guarded(async { latest(&mut *self.pool.acquire().await?, &self.codec).await }).await
    }

    /// The entry with this id, of any kind.
    pub async fn entry(&self, id: Id) -> Result<Option<Entry>, Error> {
        Ok(self.select(rows::with_id(id), |codec, row| codec.leaf(row)?.entry()).await?.pop())
    }

    /// How many entries came before the one with this id. A reading of a greater size has seen it.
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
        let unknown = |why| self.error(Problem::Unknown(format!("has no entry {typed:?}: {why}")));
        let (low, high) = (bounds.filter(|_| (6..=32).contains(&digits.len())))
            .ok_or_else(|| unknown("an id is 32 hex digits, or the first six or more"))?;
        let query = sqlx::query(
            "SELECT substr(leaf_hash, 1, 16) AS id FROM entries WHERE id BETWEEN ? AND ? LIMIT 2",
        );
        match self.select(query.bind(&low.0[..]).bind(&high.0[..]), rows::id).await?[..] {
            [only] => Ok(only),
            [] => Err(unknown("it may be in another ledger")),
            _ => Err(unknown("several ids begin so; give more digits")),
        }
    }

    /// The cell with this id, current or not.
    pub async fn cell(&self, id: Id) -> Result<Option<RecordedCell>, Error> {
        Ok(self.select_cells(rows::with_id(id)).await?.pop())
    }

    /// The latest cells of one key, newest first.
    pub async fn history(&self, key: Id, limit: u32) -> Result<Vec<RecordedCell>, Error> {
        const BY_DATE: &str = "SELECT entries.* FROM history JOIN entries USING (seq) WHERE key = ?
                               ORDER BY measured_at DESC, history.seq DESC LIMIT ?";
        const BY_PLACE: &str =
            "SELECT entries.* FROM history JOIN entries USING (seq) WHERE key = ?
                                ORDER BY history.seq DESC LIMIT ?";
        let read = |query: &'static str| {
            self.select_cells(sqlx::query(query).bind(&key.0[..]).bind(limit))
        };
        let follows_a_later_date = sqlx::query_scalar(
            "SELECT count(*) > 0 FROM current JOIN history USING (key) WHERE key = ?
             AND history.measured_at > current.measured_at AND history.seq < current.seq",
        );
        let by_date = read(BY_DATE).await?;
        let follows_a_later_date = follows_a_later_date.bind(&key.0[..]).fetch_one(&self.pool);
        // Where a clock was wrong, the dates do not give the order.
        let was_wrong = by_date.iter().any(|it| it.cell.ordered_at.is_some())
            || self.guarded(async { Ok(follows_a_later_date.await?) }).await?;
        if was_wrong { read(BY_PLACE).await } else { Ok(by_date) }
    }

    /// The same cells, as stretches of equal results and the changes between them.
    pub async fn timeline(&self, key: Id, limit: u32) -> Result<Timeline, Error> {
        let mut cells = self.history(key, limit).await?;
        cells.reverse();
        let stretches = Stretch::all(&cells);
        let ends = stretches.iter().flat_map(|it| [&cells[it.first], &cells[it.last]]);
        let runs = self.runs_of(Vec::from_iter(ends)).await?;
        Ok(Timeline::new(cells, stretches, &runs))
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
        Ok(self.select(query.bind(&id.0[..]), rows::run).await?.pop())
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
