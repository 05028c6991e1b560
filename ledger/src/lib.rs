//! The ledger: one append-only SQLite file. The bytes of each entry, hashed as a Merkle leaf, are
//! the record, a signed checkpoint covers them all, and every table that serves a query can be rebuilt
//! from them. All SQL lives here.

mod append;
mod audit;
mod baseline;
mod breaks;
mod clock;
mod codec;
mod draft;
mod error;
mod export;
mod head;
mod inclusion;
mod index;
mod json;
mod key;
mod known;
mod memo;
mod open;
mod owners;
mod pages;
mod past;
mod push;
mod query;
mod receipt;
mod recent;
mod runs;
mod standing;
#[cfg(feature = "tables")]
mod timeline;
mod tokens;
mod tree;
mod waivers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sqlx::SqlitePool;

pub use self::audit::{Trust, Verified, VerifyError, verify_file};
pub use self::breaks::Tracker;
pub use self::draft::Draft;
pub use self::error::Error;
use self::error::Problem;
pub use self::export::{ExportFilter, ExportFormat, LeftOut, export_schema};
pub use self::head::{Checkpoint, InvalidCheckpoint};
pub use self::inclusion::Inclusion;
pub use self::key::{InvalidKey, PublicKey};
pub use self::known::KnownCells;
pub use self::push::{Acknowledgement, Parcel, Push};
pub use self::query::Snapshot;
pub use self::receipt::Receipt;
pub use self::recent::RecentRuns;
pub use self::standing::{BreakFlags, Standing};

/// An open ledger. Clones share its connections, and other processes may use the file meanwhile.
#[derive(Debug, Clone)]
pub struct Ledger {
    pool: SqlitePool,
    path: PathBuf,
    identity: Option<(u64, u64)>,
    codec: codec::Codec,
    /// SQLite's own wait for a writer is no queue, and would starve some of many.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Whether the runs that it appends are also queued for a push.
    queues: bool,
}

impl Ledger {
    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Closes the connections. The last one on a file folds its write-ahead log into it.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Does some work on the file. SQLite would carry on with one that has been removed or replaced,
    /// showing old cells for ever and writing new ones to nowhere.
    async fn guarded<T>(&self, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Error> {
        let same = open::identity(&self.path) == self.identity;
        if same { work.await } else { Err(Problem::Replaced) }
            .map_err(|problem| Error::new(&self.path, problem))
    }
}
