//! Opening a ledger, without ever writing to a file that is not one of ours.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use congruence_schema::FORMAT_VERSION;
use rustix::fs::{Access, access};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use crate::store::{Codec, Problem, ROWS, head};
use crate::{Error, Ledger};

const APPLICATION_ID: i64 = u32::from_be_bytes(*b"CNGR") as i64;

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(15);

impl Ledger {
    /// Opens a writable ledger, making a new one where there is no file or an empty one.
    pub async fn open_or_create(path: &Path) -> Result<Self, Error> {
        connect(path, true).await.map_err(|problem| Error { path: path.into(), problem })
    }

    /// Opens a ledger that must exist, and may be read-only.
    pub async fn open(path: &Path) -> Result<Self, Error> {
        connect(path, false).await.map_err(|problem| Error { path: path.into(), problem })
    }

    /// The ledger's file, and those that SQLite keeps beside it while it is in use.
    pub fn files(path: &Path) -> [PathBuf; 4] {
        ["", "-wal", "-shm", "-journal"].map(|suffix| {
            let mut name = path.as_os_str().to_owned();
            name.push(suffix);
            name.into()
        })
    }
}

async fn connect(path: &Path, writing: bool) -> Result<Ledger, Problem> {
    // SQLite gives relative names such as `:memory:` and `file:x` other meanings.
    let unwritable = |error: std::io::Error| Problem::Unwritable(error.to_string());
    let file = std::path::absolute(path).map_err(unwritable)?;
    // A commit that has returned must survive a power cut: a push is acknowledged on its word.
    // On macOS, fsync leaves what was written in the drive's cache.
    let options =
        SqliteConnectOptions::new().synchronous(SqliteSynchronous::Full).pragma("fullfsync", "ON");
    // A push changes a page of the index of ids for nearly each entry. With the default of 1,000 pages, each
    // part of a run would copy most of those into the file again.
    let options = options.pragma("wal_autocheckpoint", "16384");
    let mut options = options.filename(&file).busy_timeout(PATIENCE).row_buffer_size(ROWS);
    let format = match std::fs::metadata(&file) {
        Ok(found) if found.is_file() && found.len() == 0 && writing => 0,
        // SQLite takes a file of one byte for an empty one, and would write over it.
        Ok(found) if found.is_file() && found.len() == 1 => return Err(Problem::NotALedger),
        Ok(found) if found.is_file() => {
            access(&file, Access::READ_OK).map_err(|error| Problem::Unreadable(error.into()))?;
            // SQLite keeps its log beside the file that a link leads to.
            let real = file.canonicalize().map_err(Problem::Unreadable)?;
            let [_, log, ..] = Ledger::files(&real);
            match writable(&real) {
                Err(error) if writing => return Err(unwritable(error)),
                // With no log nobody is writing, and SQLite must not try to make one.
                Err(_) => options = options.read_only(true).immutable(!log.exists()),
                Ok(()) => {}
            }
            // A writable connection would fold a stray log into a file that may not be ours, and a
            // read-only one would leave an empty log behind.
            let options = options.clone();
            usable_format(if log.exists() { options.read_only(true) } else { options }).await?
        }
        Ok(_) => return Err(Problem::NotALedger),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(unwritable(error)),
        Err(_) if !writing => return Err(Problem::Missing),
        Err(_) if file.parent().is_some_and(Path::is_dir) => 0,
        Err(_) => return Err(Problem::Unwritable("its folder does not exist".to_owned())),
    };

    if format == 0 && !writing {
        return Err(Problem::NotALedger);
    }

    let mut db = options.clone().create_if_missing(writing).connect().await?;
    let prepared = prepare(&mut db, &file, format, writing).await;
    db.close().await?;
    let codec = prepared?;
    // One connection stays open, so that the file's inode cannot pass to another.
    let pool = SqlitePoolOptions::new().idle_timeout(None).max_lifetime(None);
    // A connection is a thread of this process, so a ping would only cost each query a round trip.
    let pool = pool.test_before_acquire(false);
    // SQLite copies each page that a statement of many rows changes, by default to a temporary file.
    let appending = options.clone().pragma("temp_store", "MEMORY");
    // 8 MB is about what one push changes. A page that leaves the cache may have to be written twice.
    let appending = appending.pragma("cache_size", "-8000");
    let appending = pool.clone().max_connections(1).connect_lazy_with(appending);
    let pool = pool.max_connections(8).connect_with(options).await?;
    let (identity, turn) = (identity(path), Default::default());
    let ledger = Ledger {
        codec,
        pool,
        appending,
        path: path.to_owned(),
        identity,
        turn,
        queues: false,
        trusts_tables: false,
    };
    if writing {
        ledger.roll_up().await?;
    }
    Ok(ledger)
}

/// Asks without opening the file: closing any descriptor of it would drop SQLite's locks.
fn writable(file: &Path) -> std::io::Result<()> {
    Ok(file.ancestors().take(2).try_for_each(|path| access(path, Access::WRITE_OK))?)
}

/// The device and inode that a path leads to.
pub(crate) fn identity(path: &Path) -> Option<(u64, u64)> {
    std::fs::metadata(path).ok().map(|found| (found.dev(), found.ino()))
}

/// The format of a ledger that this release can use.
async fn usable_format(options: SqliteConnectOptions) -> Result<i64, Problem> {
    let mut db = options.connect().await?;
    let format = read_format(&mut db).await;
    db.close().await?;
    match format? {
        newer if newer > FORMAT_VERSION.into() => Err(Problem::Newer(newer)),
        format => Ok(format),
    }
}

async fn read_format(db: &mut SqliteConnection) -> Result<i64, Problem> {
    let header = "SELECT application_id, user_version, page_count
                  FROM pragma_application_id, pragma_user_version, pragma_page_count";
    let (application, format, pages): (i64, i64, i64) =
        sqlx::query_as(header).fetch_one(&mut *db).await?;
    // Its maker was killed, and SQLite has just undone what little had been written.
    if pages == 0 {
        return Ok(0);
    }
    if application != APPLICATION_ID {
        return Err(Problem::NotALedger);
    }
    let applied = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";
    Ok(format.max(sqlx::query_scalar(applied).fetch_one(db).await?))
}

async fn prepare(
    db: &mut SqliteConnection,
    file: &Path,
    format: i64,
    writing: bool,
) -> Result<Codec, Problem> {
    // Every format has the tables that a reader needs, so it leaves an older file as it is.
    if writing && format < FORMAT_VERSION.into() {
        // sqlx takes no lock on SQLite, and `serve` and `collect` may both find no ledger.
        let mut upgrade = db.begin_with("BEGIN IMMEDIATE").await?;
        head::upgrade(&mut upgrade, file).await?;
        upgrade.commit().await?;
    }
    if writing {
        use_write_ahead_log(db).await?;
    }
    Codec::load(db).await
}

/// The log lets readers go on during a write. Changing to it fails at once if the file is busy.
async fn use_write_ahead_log(db: &mut SqliteConnection) -> Result<(), Problem> {
    let began = Instant::now();
    loop {
        let changed = sqlx::query("PRAGMA journal_mode = WAL").execute(&mut *db).await;
        match changed.map_err(Problem::from) {
            Err(Problem::Busy) if began.elapsed() < PATIENCE => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            done => return done.map(drop),
        }
    }
}
