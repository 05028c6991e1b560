//! Reading runs whole: their cells, where they came from, and their fellow shards.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use congruence_schema::{Entry, Id, RecordedCell, Run, RunRecord, ShardGroup};
use jiff::{SignedDuration, Timestamp};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use crate::log::Topic;
use crate::log::replay::note_origin;
use crate::log::rollup::pack::decode;
use crate::store::{Pages, Problem, rows};
use crate::{Error, Ledger, RunCounts};

/// How long a plan that has not run again is reported for its missing shards.
const MISSED_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Ledger {
    /// The latest runs, of one collector or of all, newest first.
    pub async fn runs(&self, collector: Option<&str>, limit: u32) -> Result<Vec<Run>, Error> {
        let query = match collector {
            Some(name) => sqlx::query(
                "SELECT * FROM runs JOIN entries USING (seq) WHERE collector = ?
                 ORDER BY started_at DESC LIMIT ?",
            )
            .bind(name),
            None => sqlx::query(
                "SELECT * FROM (SELECT * FROM runs ORDER BY started_at DESC LIMIT ?)
                 JOIN entries USING (seq) ORDER BY started_at DESC",
            ),
        };
        self.select(query.bind(limit), rows::run).await
    }

    /// The same, each with where it came from.
    pub async fn records(
        &self,
        collector: Option<&str>,
        limit: u32,
    ) -> Result<Vec<RunRecord>, Error> {
        let mut records = Vec::new();
        for run in self.runs(collector, limit).await? {
            records.push(self.record_of(run).await?);
        }
        Ok(records)
    }

    /// A run's verdicts, and the place of its last entry. The ledger must have been opened for writing.
    pub async fn run_counts(&self, run: Id) -> Result<Option<(RunCounts, u64)>, Error> {
        let query = sqlx::query(
            "SELECT counts, changed FROM run_counts JOIN entries USING (seq)
             WHERE substr(leaf_hash, 1, 16) = ?",
        );
        let read = |_: &_, row: &SqliteRow| Ok((decode(row.try_get(0)?)?, row.try_get(1)?));
        Ok(self.select(query.bind(&run.0[..]), read).await?.pop())
    }

    /// The run that has this id, or the first digits of it.
    pub async fn run_named(&self, typed: &str) -> Result<Run, Error> {
        self.run(self.id_of(typed).await?).await?.ok_or_else(|| {
            let what = format!("has no run {typed:?}: that is another kind of entry");
            self.error(Problem::Unknown(what))
        })
    }

    /// The runs that measured these cells.
    pub async fn runs_of(
        &self,
        cells: impl IntoIterator<Item = &RecordedCell>,
    ) -> Result<HashMap<Id, Run>, Error> {
        let ids: BTreeSet<Id> = cells.into_iter().map(|it| it.cell.run).collect();
        let mut runs = HashMap::new();
        for id in ids {
            runs.extend(self.run(id).await?.map(|run| (id, run)));
        }
        Ok(runs)
    }

    /// A run with its shard, and the token and key of its first push.
    pub async fn record_of(&self, run: Run) -> Result<RunRecord, Error> {
        let origin = self.topic(Topic::Origin(run.id)).await?;
        let mut record = RunRecord::from(run);
        origin.iter().for_each(|(_, entry)| note_origin(&mut record, entry));
        Ok(record)
    }

    /// A run's cells, in order.
    pub async fn cells_of(&self, run: &Run) -> Result<Vec<RecordedCell>, Error> {
        let Some(opened) = self.position(run.id).await? else { return Ok(Vec::new()) };
        self.guarded(async {
            let (db, mut cells) = (&mut *self.pool.acquire().await?, Vec::new());
            let mut pages =
                Pages::new(&self.codec, rows::size(db).await?).starting_at(opened as i64);
            while (cells.len() as u64) < run.recorded_cells
                && let Some(page) = pages.next(db).await?
            {
                for leaf in page {
                    cells.extend(leaf.cell()?.filter(|it| it.cell.run == run.id));
                }
            }
            Ok(cells)
        })
        .await
    }

    /// The latest group of each recent plan that was split, if it lacks any of its shards.
    pub async fn incomplete_groups(&self) -> Result<Vec<ShardGroup>, Error> {
        // One collector's shard must not stand in for another's.
        let (now, mut by_collector) = (Timestamp::now(), BTreeMap::<_, Vec<_>>::new());
        for (_, entry) in self.topic(Topic::Shards).await? {
            if let Entry::Shard(shard) = entry
                && let Some(run) = self.run(shard.run).await?
            {
                by_collector.entry(run.opening.collector.clone()).or_default().push((shard, run));
            }
        }
        let mut incomplete = Vec::new();
        for shards in by_collector.values() {
            let groups = ShardGroup::of(shards.iter().map(|(shard, run)| (shard, run)));
            let latest: HashMap<Id, Timestamp> =
                groups.iter().map(|it| (it.plan, it.started_at)).collect();
            incomplete.extend(groups.into_iter().filter(|it| {
                let recent = now.duration_since(it.started_at) < MISSED_FOR;
                recent && latest[&it.plan] == it.started_at && !it.missing.is_empty()
            }));
        }
        incomplete.sort_by_key(|group| group.started_at);
        Ok(incomplete)
    }
}
