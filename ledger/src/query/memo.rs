//! What a process remembers across a restart. None of it is signed or exported.

use std::collections::HashSet;

use congruence_schema::CollectorState;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;

use crate::store::Problem;
use crate::{Error, Ledger, Snapshot};

/// How long a silent daemon that never had a cell on the matrix is still listed.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Ledger {
    /// What was last remembered under this name.
    pub async fn memo<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        Ok(self.memos(name, name).await?.pop())
    }

    /// Replaces what is remembered under this name.
    pub async fn remember(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        let value = serde_json::to_string(value).expect("every map in a memo has string keys");
        let query =
            sqlx::query("INSERT OR REPLACE INTO memos VALUES (?, ?)").bind(name).bind(value);
        self.guarded(async {
            let _turn = self.turn.lock().await;
            Ok(query.execute(&self.pool).await.map(drop)?)
        })
        .await
    }

    /// Every collector that is expected to report again. One whose cells have all been retired is not.
    pub async fn collectors(&self, snapshot: &Snapshot) -> Result<Vec<CollectorState>, Error> {
        // Every name that begins with `heartbeat/`, since `0` follows `/` in ASCII.
        let (beats, now) = (self.memos("heartbeat/", "heartbeat0").await?, Timestamp::now());
        let shown: HashSet<&str> = snapshot.cells.iter().map(|it| &*it.cell.collector).collect();
        let mut runs = snapshot.runs.clone();
        // A saved check may be a collector's latest run, and says nothing of its schedule.
        for run in runs.iter_mut().filter(|run| !run.opening.is_import()) {
            if let Some(collection) =
                self.last_collection(&run.opening.collector, &snapshot.cells).await?
            {
                *run = collection;
            }
        }
        let mut all = CollectorState::of(&runs, &beats, now);
        all.retain(|it| {
            let is_new =
                it.last_run.is_none() && now.duration_since(it.last_seen) < FORGOTTEN_AFTER;
            shown.contains(&*it.name) || is_new || (it.heartbeat.is_some() && !it.silent)
        });
        Ok(all)
    }

    async fn memos<T: DeserializeOwned>(&self, first: &str, last: &str) -> Result<Vec<T>, Error> {
        if !self.is_upgraded().await? {
            return Ok(Vec::new());
        }
        let query = sqlx::query("SELECT value FROM memos WHERE name BETWEEN ? AND ?");
        self.select(query.bind(first).bind(last), |_, row| {
            let read = serde_json::from_str(row.try_get(0)?);
            read.map_err(|error| Problem::Damaged(format!("a memo cannot be read: {error}")))
        })
        .await
    }
}
