//! What a process remembers across a restart. None of it is signed or exported.

use congruence_schema::Heartbeat;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;

use crate::store::Problem;
use crate::{Error, Ledger};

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

    /// Each collector's last heartbeat, and when it came.
    pub(crate) async fn heartbeats(&self) -> Result<Vec<(Heartbeat, Timestamp)>, Error> {
        // Every name that begins with `heartbeat/`, since `0` follows `/` in ASCII.
        self.memos("heartbeat/", "heartbeat0").await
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
