//! Appending a run that depends on the runs before it, while other processes may do the same.

use congruence_schema::{Entry, Run};
use sqlx::{Row, SqliteConnection};

use crate::store::{Problem, rows};
use crate::{Error, Ledger};

/// One collector's runs, back to the latest of some profile.
#[derive(Debug, Clone)]
pub struct RecentRuns {
    /// The latest run of that profile.
    pub found: Option<Run>,
    /// The runs that were appended after it, or all of them; newest first.
    pub since: Vec<Run>,
    collector: String,
    /// The place of the collector's newest run.
    newest: Option<i64>,
}

impl Ledger {
    /// Looks back through a collector's runs for one of this profile.
    pub async fn recent_runs(&self, collector: &str, profile: &str) -> Result<RecentRuns, Error> {
        self.guarded(async {
            let mut db = self.pool.begin().await?;
            let newest = newest(&mut db, collector).await?;
            let mut recent =
                RecentRuns { found: None, since: Vec::new(), collector: collector.into(), newest };
            let mut before = i64::MAX;
            loop {
                // The plus keeps SQLite from sorting all the collector's runs for every page.
                let page = sqlx::query(
                    "SELECT * FROM runs JOIN entries USING (seq) WHERE +collector = ? AND seq < ?
                     ORDER BY seq DESC LIMIT 100",
                );
                let page = page.bind(collector).bind(before).fetch_all(&mut *db).await?;
                let Some(last) = page.last() else { return Ok(recent) };
                before = last.try_get("seq")?;
                for row in &page {
                    let run = rows::run(&self.codec, row)?;
                    if run.opening.profile == profile {
                        return Ok(RecentRuns { found: Some(run), ..recent });
                    }
                    recent.since.push(run);
                }
            }
        })
        .await
    }

    /// Appends the entries, unless that collector has had another run since `seen` was read. Returns
    /// whether it did.
    pub async fn append_after(&self, seen: &RecentRuns, entries: &[Entry]) -> Result<bool, Error> {
        Ok(self.append_if(Some(seen), entries).await?.len() == entries.len())
    }
}

impl RecentRuns {
    pub(crate) async fn is_up_to_date(&self, db: &mut SqliteConnection) -> Result<bool, Problem> {
        Ok(newest(db, &self.collector).await? == self.newest)
    }
}

async fn newest(db: &mut SqliteConnection, collector: &str) -> Result<Option<i64>, Problem> {
    let query = sqlx::query_scalar("SELECT max(seq) FROM runs WHERE collector = ?");
    Ok(query.bind(collector).fetch_one(db).await?)
}
