//! What can go wrong with a ledger, said so that a person can act on it.

use std::path::PathBuf;

use congruence_schema::{FORMAT_VERSION, Id};

/// A ledger could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
#[error("{} {problem}", path.display())]
pub struct Error {
    pub(crate) path: PathBuf,
    pub(crate) problem: Problem,
}

impl Error {
    /// The failure of the writer that an export was given, if that is what this is.
    pub fn output_error(&self) -> Option<&std::io::Error> {
        match &self.problem {
            Problem::Output(error) => Some(error),
            _ => None,
        }
    }

    /// What is wrong with a request, if that and not the ledger is at fault.
    pub fn refusal(&self) -> Option<String> {
        match &self.problem {
            Problem::Refused(why) | Problem::Forbidden(why) => Some(why.clone()),
            Problem::Unknown(what) => Some(format!("the ledger {what}")),
            _ => None,
        }
    }

    /// Whether a request was refused for who made it.
    pub fn is_forbidden(&self) -> bool {
        matches!(self.problem, Problem::Forbidden(_))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("does not exist\nhelp: run `congruence collect` first, or name a ledger with --ledger")]
    Missing,
    #[error(
        "is not a Congruence ledger\nhelp: it was left as it is; name another file with --ledger"
    )]
    NotALedger,
    #[error(
        "is a ledger of format {0}, from a newer version of Congruence; this one reads up to \
         format {FORMAT_VERSION}\nhelp: upgrade Congruence, or name another file with --ledger"
    )]
    Newer(i64),
    #[error(
        "has an intact entry, {0}, that this version cannot read: {1}\nhelp: upgrade Congruence"
    )]
    NewerEntry(i64, serde_json::Error),
    #[error("cannot be read: {0}")]
    Unreadable(std::io::Error),
    #[error(
        "cannot be written: {0}\nhelp: check the room on its disk, and any quota; nothing was half \
         written"
    )]
    Full(String),
    #[error(
        "cannot be written: {0}\nhelp: the file and its folder must be writable; --ledger names another"
    )]
    Unwritable(String),
    #[error("is locked by another process\nhelp: try again when that one has finished writing")]
    Busy,
    #[error("was removed or replaced while it was open\nhelp: start Congruence again")]
    Replaced,
    #[error("is damaged: {0}\nhelp: restore it from a copy")]
    Damaged(String),
    #[error("is damaged: entry {0} {1}\nhelp: restore it from a copy")]
    BadEntry(i64, String),
    #[error("has a roll-up that cannot be read: {0}\nhelp: `congruence rebuild` makes it again")]
    BadRollup(String),
    #[error("cannot be signed: {0}")]
    Key(String),
    #[error(
        "is of an older format, and not signed\nhelp: any verb that writes to it upgrades and signs \
         it; `congruence checkpoint` does no more than that"
    )]
    Unsigned,
    #[error("{0}")]
    Unknown(String),
    #[error("was left as it is: {0}")]
    Refused(String),
    #[error("was left as it is: {0}")]
    Forbidden(String),
    #[error("has no open run {0} for this entry to belong to")]
    NoOpenRun(Id),
    #[error("cannot take an entry of {0} bytes: the limit is {max}", max = crate::store::codec::MAX_ENTRY)]
    TooLarge(usize),
    #[error("could not be exported: {0}")]
    Output(std::io::Error),
    #[error("could not be used: {0}")]
    Database(String),
}

impl Problem {
    pub(crate) fn missing_entry(seq: i64) -> Self {
        Self::bad_entry(seq, "is missing")
    }

    pub(crate) fn bad_entry(seq: i64, how: impl ToString) -> Self {
        Self::BadEntry(seq, how.to_string())
    }

    pub(crate) fn refused(why: impl ToString) -> Self {
        Self::Refused(why.to_string())
    }
}

impl From<sqlx::Error> for Problem {
    fn from(error: sqlx::Error) -> Self {
        // The primary result codes of https://sqlite.org/rescode.html.
        const BUSY: i32 = 5;
        const READONLY: i32 = 8;
        const CORRUPT: i32 = 11;
        const FULL: i32 = 13;
        const CANTOPEN: i32 = 14;
        const NOTADB: i32 = 26;
        // Two extended ones: a quota stops a write, or a full disk stops the `-shm` file growing.
        const IOERR_WRITE: i32 = 778;
        const IOERR_SHMSIZE: i32 = 4874;

        let Some(database) = error.as_database_error() else {
            return Self::Database(error.to_string());
        };
        let message = database.message().to_owned();
        let code = database.code().and_then(|code| code.parse::<i32>().ok());
        match code.map(|code| code & 0xff) {
            _ if matches!(code, Some(IOERR_WRITE | IOERR_SHMSIZE)) => Self::Full(message),
            Some(BUSY) => Self::Busy,
            Some(READONLY | CANTOPEN) => Self::Unwritable(message),
            Some(FULL) => Self::Full(message),
            Some(CORRUPT) => Self::Damaged(message),
            Some(NOTADB) => Self::NotALedger,
            _ => Self::Database(message),
        }
    }
}

impl From<sqlx::migrate::MigrateError> for Problem {
    fn from(error: sqlx::migrate::MigrateError) -> Self {
        use sqlx::migrate::MigrateError::{Execute, ExecuteMigration};
        match error {
            Execute(error) | ExecuteMigration(error, _) => error.into(),
            other => Self::Database(other.to_string()),
        }
    }
}
