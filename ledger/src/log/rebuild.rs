//! Making the query tables and the roll-ups from the entries alone.

use congruence_schema::Entry;
use rayon::prelude::*;
use sqlx::SqliteConnection;

use crate::log::index::Indexed;
use crate::log::rollup::{Rollup, is_rolled_up};
use crate::log::{Index, SHARED};
use crate::store::codec::key_of;
use crate::store::{Codec, Leaf, Pages, Problem, head, rows};
use crate::{Error, Ledger};

/// After so many pages of entries the roll-ups are written out, so that memory does not hold them all.
const PAGES_HELD: usize = 100;

impl Ledger {
    /// Makes every query table again from the entries alone. It upgrades a file of an older format.
    pub async fn rebuild(&self) -> Result<(), Error> {
        self.guarded(async {
            let mut db = self.pool.begin_with("BEGIN IMMEDIATE").await?;
            head::upgrade(&mut db, &self.path).await?;
            rebuild(&mut db, &self.codec).await?;
            Ok(db.commit().await?)
        })
        .await
    }

    /// Fills the roll-ups of a file that has just been made or upgraded.
    pub(crate) async fn roll_up(&self) -> Result<(), Problem> {
        if !is_rolled_up(&mut *self.pool.acquire().await?).await? {
            let mut db = self.pool.begin_with("BEGIN IMMEDIATE").await?;
            roll_up(&mut db, &self.codec).await?;
            db.commit().await?;
        }
        Ok(())
    }
}

/// The same, inside a write.
pub(super) async fn roll_up(db: &mut SqliteConnection, codec: &Codec) -> Result<(), Problem> {
    if is_rolled_up(db).await? { Ok(()) } else { rebuild(db, codec).await }
}

async fn rebuild(db: &mut SqliteConnection, codec: &Codec) -> Result<(), Problem> {
    let empty = "DELETE FROM runs; DELETE FROM keys; DELETE FROM key_history; DELETE FROM sections;
                 DELETE FROM run_counts; DELETE FROM alerts; DELETE FROM breaks";
    sqlx::raw_sql(empty).execute(&mut *db).await?;
    let (mut index, mut rollup) = (Index::default(), Rollup::stored(db).await?);
    let (mut pages, mut count) = (Pages::new(codec, rows::size(db).await?), 0);
    while let Some(page) = pages.next(db).await? {
        let page = indexed(&mut index, &page)?;
        index.store_history(db).await?;
        rollup.add(db, codec, &borrowed(&page)).await?;
        count += 1;
        if count % PAGES_HELD == 0 {
            rollup.store(db, codec).await?;
        }
    }
    index.store(db).await?;
    rollup.store(db, codec).await
}

/// All the roll-ups, in memory. It writes nothing, and of the query tables reads only `history`.
pub(crate) async fn replayed(db: &mut SqliteConnection, codec: &Codec) -> Result<Rollup, Problem> {
    let (mut index, mut rollup) = (Index::default(), Rollup::default());
    let mut pages = Pages::new(codec, rows::size(db).await?);
    while let Some(page) = pages.next(db).await? {
        rollup.add(db, codec, &borrowed(&indexed(&mut index, &page)?)).await?;
        index.history.clear();
    }
    rollup.settle(db, codec).await?;
    Ok(rollup)
}

fn indexed(index: &mut Index, page: &[Leaf]) -> Result<Vec<(Indexed, Entry)>, Problem> {
    let read = |leaf: &Leaf| leaf.entry().map(|entry| (key_of(&entry), entry));
    let entries: Vec<_> = page.par_iter().with_min_len(SHARED / 2).map(read).collect();
    let add = |(leaf, read): (&Leaf, Result<_, Problem>)| {
        let (key, entry) = read?;
        Ok((index.add(leaf.seq, leaf.hash.id(), key, &entry)?, entry))
    };
    page.iter().zip(entries).map(add).collect()
}

fn borrowed(page: &[(Indexed, Entry)]) -> Vec<(Indexed, &Entry)> {
    page.iter().map(|(indexed, entry)| (*indexed, entry)).collect()
}
