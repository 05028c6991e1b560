//! What each collector has run.

use std::collections::BTreeMap;
use std::sync::Arc;

use congruence_schema::{CLOCK_SKEW, Profile, Run, RuntimeCell, SWEEP};
use jiff::Timestamp;
use sqlx::Row;

use crate::store::rows;
use crate::{Error, Ledger};

/// How many runs a look back for a collection passes over.
const LOOK_BACK: u32 = 50;

#[derive(Debug)]
pub(crate) struct Collector {
    /// A run that is dated ahead of this clock comes before all the others.
    pub latest: Run,
    /// The run that says whether it keeps to its schedule. A saved check says nothing of that.
    pub scheduled: Run,
    pub open: Vec<Run>,
    /// Whether the matrix has a cell of it.
    pub has_cells: bool,
    /// When a run that is dated ahead stops being so.
    changes_at: Option<Timestamp>,
}

type Collectors = BTreeMap<String, Arc<Collector>>;

impl Ledger {
    /// Each one that has a run, by name. `last` is what was read at some earlier size.
    pub(crate) async fn collectors(
        &self,
        last: Option<(u64, &Collectors)>,
    ) -> Result<Collectors, Error> {
        let is_rolled_up = self.is_rolled_up().await?;
        let (query, mut all) = match last.filter(|_| is_rolled_up) {
            None => (sqlx::query("SELECT DISTINCT collector FROM runs"), BTreeMap::new()),
            Some((size, last)) => {
                let changed = sqlx::query(
                    "SELECT collector FROM run_counts CROSS JOIN runs USING (seq) WHERE changed >= ?1
                     UNION ALL
                     SELECT collector FROM sections INDEXED BY sections_by_change WHERE changed >= ?1",
                );
                (changed.bind(size as i64), last.clone())
            }
        };
        let mut names: Vec<String> = self.select(query, |_, row| Ok(row.try_get(0)?)).await?;
        let is_due = |it: &Collector| it.changes_at.is_some_and(|at| at <= Timestamp::now());
        names.extend(all.iter().filter(|(_, it)| is_due(it)).map(|(name, _)| name.clone()));
        names.sort();
        names.dedup();
        for name in names {
            let collector = self.collector(&name, is_rolled_up).await?;
            all.extend(collector.map(|it| (name, Arc::new(it))));
        }
        Ok(all)
    }

    async fn collector(&self, name: &str, is_rolled_up: bool) -> Result<Option<Collector>, Error> {
        let horizon = Timestamp::now() + CLOCK_SKEW;
        let Some(latest) = self.latest_run(name, horizon).await? else { return Ok(None) };
        let mut recent = self.runs(Some(name), LOOK_BACK).await?;
        recent.sort_by_key(|run| run.opening.started_at > horizon);
        let ahead = recent.iter().map(|run| run.opening.started_at).filter(|&at| at > horizon);
        let changes_at = ahead.min().map(|at| at - CLOCK_SKEW);
        let collection = match latest.opening.is_import() {
            true => None,
            false => self.last_collection(name, recent).await?,
        };
        let open = sqlx::query(
            "SELECT * FROM runs JOIN entries USING (seq) WHERE collector = ? AND finished_at IS NULL",
        );
        let has_cells = match is_rolled_up {
            true => {
                let query =
                    sqlx::query("SELECT 1 FROM sections WHERE collector = ? AND cells > 0 LIMIT 1");
                !self.select(query.bind(name), |_, _| Ok(())).await?.is_empty()
            }
            false => !self.current_of(name).await?.is_empty(),
        };
        let open = self.select(open.bind(name), rows::run).await?;
        let scheduled = collection.unwrap_or_else(|| latest.clone());
        Ok(Some(Collector { latest, scheduled, open, has_cells, changes_at }))
    }

    /// A sweep counts only if the collector runs nothing else, so that it cannot hide a missed night.
    async fn last_collection(&self, name: &str, recent: Vec<Run>) -> Result<Option<Run>, Error> {
        if let Some(run) = recent.iter().find(|run| run.opening.profile.parse::<Profile>().is_ok())
        {
            return Ok(Some(run.clone()));
        }
        // The shards of one sweep can fill the look back.
        if recent.len() == LOOK_BACK as usize {
            let is_drawn =
                |cell: &RuntimeCell| cell.suite.is_some() && cell.verdict.claim.is_none();
            let current = self.current_of(name).await?;
            if let Some(collected) = current.iter().rfind(|it| it.runtime().is_some_and(is_drawn)) {
                return self.run(collected.cell.run).await;
            }
        }
        Ok(recent.into_iter().find(|run| run.opening.profile == SWEEP))
    }

    async fn latest_run(&self, name: &str, horizon: Timestamp) -> Result<Option<Run>, Error> {
        let query = sqlx::query(
            "SELECT * FROM runs JOIN entries USING (seq) WHERE seq = (
                 SELECT seq FROM runs WHERE collector = ?
                 ORDER BY iif(started_at > ?, seq - (1 << 62), started_at) DESC, seq DESC LIMIT 1)",
        );
        Ok(self.select(query.bind(name).bind(horizon.as_microsecond()), rows::run).await?.pop())
    }
}
