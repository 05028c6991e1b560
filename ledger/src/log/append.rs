//! Appending entries: the log, its signature and the query tables change together or not at all.

use std::collections::HashMap;
use std::time::Duration;

use congruence_schema::{Entry, FORMAT_VERSION, Id};
use sqlx::{Sqlite, Transaction};
use tokio::sync::MutexGuard;

use crate::log::rollup::Rollup;
use crate::log::{Index, rebuild};
use crate::store::key::Key;
use crate::store::{Frontier, Head, Incoming, Pending, Problem, head, rows, tree};
use crate::{Error, Ledger, RecentRuns};

/// How often a reader is waited for, 20 ms at a time, before a run is left in the write-ahead log.
const FOLD_ATTEMPTS: u32 = 50;

/// The fewest entries per rayon task. A small batch stays on this thread, since kernels may fill the pool.
pub(crate) const SHARED: usize = 256;

/// One write, under the key that signs it. Dropping it undoes everything.
pub(crate) struct Writer<'a> {
    pub db: Transaction<'static, Sqlite>,
    pub ledger: &'a Ledger,
    pub key: Key,
    /// As it was when the write began.
    pub head: Head,
    frontier: Frontier,
    _turn: MutexGuard<'a, ()>,
}

impl Ledger {
    /// Appends all of these entries or none, and returns their ids. An entry that the ledger already
    /// holds is not added again.
    pub async fn append(&self, entries: &[Entry]) -> Result<Vec<Id>, Error> {
        self.append_if(None, entries).await
    }

    /// Appends nothing, and returns no ids, if a collector has had a run since `seen` was read.
    pub(crate) fn append_if<'a>(
        &'a self,
        seen: Option<&'a RecentRuns>,
        entries: &'a [Entry],
    ) -> Pending<'a, Vec<Id>> {
        self.in_bulk(async move {
            let incoming: Vec<Incoming> = entries.iter().map(Incoming::of).collect();
            let mut writer = self.begin_write().await?;
            if let Some(seen) = seen
                && !seen.is_up_to_date(&mut writer.db).await?
            {
                return Ok(Vec::new());
            }
            writer.check_own_runs(entries).await?;
            writer.add(&incoming).await?;
            if self.queues {
                writer.queue(&incoming).await?;
            }
            writer.commit().await?;
            if ends_a_run(entries) {
                self.fold(FOLD_ATTEMPTS).await;
            }
            Ok(incoming.iter().map(|it| it.hash.id()).collect())
        })
    }

    /// While a server holds the file open, nothing else would move a finished run out of the
    /// write-ahead log, and a plain copy of the file would lack it. The log is as durable as the
    /// file, so a failure here loses nothing.
    pub(crate) async fn fold(&self, attempts: u32) {
        for left in (0..attempts).rev() {
            let folded = sqlx::query_as("PRAGMA wal_checkpoint(PASSIVE)").fetch_one(&self.pool);
            match folded.await {
                Ok((busy, frames, moved)) if left > 0 && (busy, moved) != (0, frames) => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                Ok::<(i64, i64, i64), _>(_) | Err(_) => return,
            }
        }
    }

    pub(crate) async fn begin_write(&self) -> Result<Writer<'_>, Problem> {
        self.begin_write_with(|head| head.key(&self.path)).await
    }

    pub(crate) async fn begin_write_with(
        &self,
        key: impl FnOnce(&Head) -> Result<Key, Problem>,
    ) -> Result<Writer<'_>, Problem> {
        let _turn = self.turn.lock().await;
        let mut db = self.appending.begin_with("BEGIN IMMEDIATE").await?;
        let format: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut *db).await?;
        if format < FORMAT_VERSION || !head::is_upgraded(&mut db).await? {
            head::upgrade(&mut db, &self.path).await?;
        }
        let head = Head::read(&mut db).await?.ok_or(Problem::Unsigned)?;
        let frontier = head.frontier(&mut db).await?;
        rebuild::roll_up(&mut db, &self.codec).await?;
        Ok(Writer { db, ledger: self, key: key(&head)?, head, frontier, _turn })
    }
}

/// Whether nothing more of a run is due after these entries.
pub(crate) fn ends_a_run(entries: &[Entry]) -> bool {
    let is_part =
        |it: &Entry| matches!(it, Entry::RunOpened(_) | Entry::Cell(_) | Entry::Sample(_));
    entries.last().is_some_and(|last| !is_part(last))
}

impl Writer<'_> {
    /// The place of each of these entries that the ledger holds.
    pub(crate) async fn places(&mut self, ids: Vec<Id>) -> Result<HashMap<Id, i64>, Problem> {
        let select = "SELECT seq, substr(leaf_hash, 1, 16) AS id FROM entries";
        let rows = Index::rows(&mut self.db, select, ids.into_iter().collect()).await?;
        Ok(rows.into_iter().map(|(id, (seq,))| (id, seq)).collect())
    }

    /// Appends those that are new, and signs the longer log.
    pub(crate) async fn add(&mut self, entries: &[Incoming<'_>]) -> Result<(), Problem> {
        let mut held = self.places(entries.iter().map(|it| it.hash.id()).collect()).await?;
        self.add_new(entries.iter().filter(|it| held.insert(it.hash.id(), 0).is_none()).collect())
            .await
    }

    /// The same, for distinct entries of which the ledger is known to hold none.
    pub(crate) async fn add_new(&mut self, new: Vec<&Incoming<'_>>) -> Result<(), Problem> {
        if new.is_empty() {
            return Ok(());
        }
        let (db, codec) = (&mut *self.db, &self.ledger.codec);
        let mut batches = codec.pack_aside(new.iter().map(|it| it.bytes.clone()).collect());
        let mut index = Index::touched_by(db, &new).await?;
        let (mut leaves, mut hashes, mut indexed) = (Vec::new(), Vec::new(), Vec::new());
        for Incoming { entry, hash, key, .. } in new {
            let seq = self.frontier.size as i64;
            leaves.push((seq, *hash));
            indexed.push((index.add(seq, hash.id(), *key, entry)?, *entry));
            hashes.extend(self.frontier.push(*hash));
        }

        let tree = (self.frontier.size, self.frontier.root());
        head::sign(db, &self.key, &self.head.checkpoint.origin, tree).await?;
        tree::store(db, &hashes).await?;
        let mut leaves = leaves.into_iter();
        while leaves.len() > 0 {
            let batch = batches.recv().await.expect("packing ends only when all is packed")?;
            let rows = Vec::from_iter(batch.into_iter().zip(&mut leaves));
            rows::insert(db, "INSERT INTO entries", &rows, |mut row, (packed, (seq, hash))| {
                let (dictionary, body) = packed;
                row.push_bind(seq).push_bind(&hash.0[..]).push_bind(dictionary).push_bind(body);
            })
            .await?;
        }
        index.store(db).await?;
        let mut rollup = Rollup::stored(db).await?;
        rollup.add(db, codec, &indexed).await?;
        rollup.store(db, codec).await
    }

    pub(crate) async fn commit(self) -> Result<(), Problem> {
        Ok(self.db.commit().await?)
    }
}
