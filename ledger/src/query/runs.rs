//! Reading runs whole: their cells, where they came from, and their fellow shards.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use congruence_schema::{
    CLOCK_SKEW, Entry, Id, Profile, RecordedCell, Run, RunRecord, RuntimeCell, SWEEP, ShardGroup,
};
use jiff::{SignedDuration, Timestamp};

use crate::log::Topic;
use crate::log::replay::note_origin;
use crate::store::{Pages, Problem, rows};
use crate::{Error, Ledger};

/// How long a plan that has not run again is reported for its missing shards.
const MISSED_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

/// How many runs a look back for a collection passes over.
const LOOK_BACK: u32 = 50;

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

    /// A sweep counts only if the collector runs nothing else, so that it cannot hide a missed night.
    pub(crate) async fn last_collection(
        &self,
        collector: &str,
        current: &[RecordedCell],
    ) -> Result<Option<Run>, Error> {
        let mut runs = self.runs(Some(collector), LOOK_BACK).await?;
        let horizon = Timestamp::now() + CLOCK_SKEW;
        runs.sort_by_key(|run| run.opening.started_at > horizon);
        if let Some(run) = runs.iter().find(|run| run.opening.profile.parse::<Profile>().is_ok()) {
            return Ok(Some(run.clone()));
        }
        // The shards of one sweep can fill the look back.
        let is_drawn = |cell: &RuntimeCell| cell.suite.is_some() && cell.verdict.claim.is_none();
        let mut own = current.iter().map(|it| &it.cell).filter(|it| it.collector == collector);
        match own.rfind(|it| it.finding.runtime().is_some_and(is_drawn)) {
            Some(collected) => self.run(collected.run).await,
            None => Ok(runs.into_iter().find(|run| run.opening.profile == SWEEP)),
        }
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
