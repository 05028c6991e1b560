//! Opening a ledger, without ever writing to a file that is not one of ours.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use congruence_schema::FORMAT_VERSION;
use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use crate::codec::Codec;
use crate::error::Problem;
use crate::{Error, Ledger};

/// Migration N brings a ledger to format N.
static MIGRATIONS: Migrator = sqlx::migrate!();

const APPLICATION_ID: i64 = u32::from_be_bytes(*b"CNGR") as i64;

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(15);

impl Ledger {
    /// Opens a ledger, making a new one where there is no file or an empty one.
    pub async fn open_or_create(path: &Path) -> Result<Self, Error> {
        connect(path, true).await.map_err(|problem| Error::new(path, problem))
    }

    /// Opens a ledger that must exist.
    pub async fn open(path: &Path) -> Result<Self, Error> {
        connect(path, false).await.map_err(|problem| Error::new(path, problem))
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

async fn connect(path: &Path, create: bool) -> Result<Ledger, Problem> {
    // SQLite gives relative names such as `:memory:` and `file:x` other meanings.
    let unwritable = |error: std::io::Error| Problem::Unwritable(error.to_string());
    let file = std::path::absolute(path).map_err(unwritable)?;
    let options = SqliteConnectOptions::new().filename(&file).busy_timeout(PATIENCE);
    let format = match std::fs::metadata(&file) {
        Ok(found) if found.is_file() && found.len() == 0 && create => 0,
        Ok(found) if found.is_file() => usable_format(&file, &options).await?,
        Ok(_) => return Err(Problem::NotALedger),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(unwritable(error)),
        Err(_) if !create => return Err(Problem::Missing),
        Err(_) if file.parent().is_some_and(Path::is_dir) => 0,
        Err(_) => return Err(Problem::Unwritable("its folder does not exist".to_owned())),
    };

    let mut db = options.clone().create_if_missing(create).connect().await?;
    let prepared = prepare(&mut db, format).await;
    db.close().await?;
    // One connection stays open, so that the file's inode cannot pass to another.
    let pool = SqlitePoolOptions::new().max_connections(4).idle_timeout(None).max_lifetime(None);
    let pool = pool.connect_with(options).await?;
    Ok(Ledger { codec: prepared?, pool, path: path.to_owned(), identity: identity(path) })
}

/// The device and inode that a path leads to.
pub(crate) fn identity(path: &Path) -> Option<(u64, u64)> {
    std::fs::metadata(path).ok().map(|found| (found.dev(), found.ino()))
}

/// The format of a ledger that this release can use.
async fn usable_format(file: &Path, options: &SqliteConnectOptions) -> Result<i64, Problem> {
    // A writable connection would fold a stray write-ahead log into the file, and a read-only one
    // would leave an empty log behind.
    let [_, log, ..] = Ledger::files(file);
    let mut db = options.clone().read_only(log.exists()).connect().await?;
    let format = read_format(&mut db).await;
    db.close().await?;
    match format? {
        newer if newer > FORMAT_VERSION.into() => Err(Problem::Newer(newer)),
        format => Ok(format),
    }
}

async fn read_format(db: &mut SqliteConnection) -> Result<i64, Problem> {
    let header =
        "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version";
    let (application, format): (i64, i64) = sqlx::query_as(header).fetch_one(&mut *db).await?;
    if application != APPLICATION_ID {
        return Err(Problem::NotALedger);
    }
    let applied = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";
    Ok(format.max(sqlx::query_scalar(applied).fetch_one(db).await?))
}

async fn prepare(db: &mut SqliteConnection, format: i64) -> Result<Codec, Problem> {
    if format < FORMAT_VERSION.into() {
        // sqlx takes no lock on SQLite, and `serve` and `collect` may both find no ledger.
        let mut upgrade = db.begin_with("BEGIN IMMEDIATE").await?;
        MIGRATIONS.run_direct(None, &mut *upgrade, false).await?;
        upgrade.commit().await?;
    }
    // The write-ahead log lets readers go on during a write. Changing to it fails at once if the
    // file is busy, and a read-only copy can be read as it is.
    let began = Instant::now();
    loop {
        match sqlx::query("PRAGMA journal_mode = WAL")
            .execute(&mut *db)
            .await
            .map_err(Problem::from)
        {
            Ok(_) | Err(Problem::Unwritable(_)) => return Codec::load(db).await,
            Err(Problem::Busy) if began.elapsed() < PATIENCE => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Err(problem) => return Err(problem),
        }
    }
}
