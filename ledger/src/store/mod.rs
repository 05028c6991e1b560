//! The SQLite file: opening it, packing its entries, and its Merkle tree, checkpoint and key.

pub(crate) mod codec;
pub(crate) mod draft;
pub(crate) mod error;
pub(crate) mod head;
pub(crate) mod json;
pub(crate) mod key;
pub(crate) mod open;
pub(crate) mod pages;
pub(crate) mod rows;
pub(crate) mod tree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sqlx::SqlitePool;

pub(crate) use self::codec::{Codec, Incoming, Leaf};
use self::error::Error;
pub(crate) use self::error::Problem;
pub(crate) use self::head::Head;
pub(crate) use self::pages::Pages;
pub(crate) use self::rows::ROWS;
pub(crate) use self::tree::Frontier;

/// An open ledger. Clones share its connections, and other processes may use the file meanwhile.
#[derive(Debug, Clone)]
pub struct Ledger {
    pub(crate) pool: SqlitePool,
    /// The one connection that appends.
    pub(crate) appending: SqlitePool,
    pub(crate) path: PathBuf,
    pub(crate) identity: Option<(u64, u64)>,
    pub(crate) codec: codec::Codec,
    /// Queues this process's writers. SQLite's busy timeout is not fair, and would starve some.
    pub(crate) turn: Arc<tokio::sync::Mutex<()>>,
    /// Whether the runs that it appends are also queued for a push.
    pub(crate) queues: bool,
    /// Whether its exports believe the roll-ups about which cells are current.
    pub(crate) trusts_tables: bool,
}

impl Ledger {
    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Closes the connections. The last one on a file folds its write-ahead log into it.
    pub async fn close(&self) {
        self.appending.close().await;
        self.pool.close().await;
    }

    /// Does some work on the file. SQLite would carry on with one that has been removed or replaced,
    /// showing old cells for ever and writing new ones to nowhere.
    pub(crate) async fn guarded<T>(
        &self,
        work: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Error> {
        let same = open::identity(&self.path) == self.identity;
        if same { work.await } else { Err(Problem::Replaced) }.map_err(|it| self.error(it))
    }

    /// The same, for work on many entries. An `async fn` is compiled in the crate that awaits it, and those
    /// are hardly optimised. A boxed one is compiled here.
    pub(crate) fn in_bulk<'a, T: 'a>(
        &'a self,
        work: impl Future<Output = Result<T, Problem>> + Send + 'a,
    ) -> Pending<'a, T> {
        Box::pin(self.guarded(work))
    }

    pub(crate) fn error(&self, problem: Problem) -> Error {
        Error { path: self.path.clone(), problem }
    }
}

/// A result that is yet to be awaited.
pub type Pending<'a, T> = std::pin::Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;
