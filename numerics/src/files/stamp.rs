//! Tells whether a file has been written since it was opened.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::error::{FileError, Refusal};

/// Linux takes a file's times from a clock that may tick this seldom.
const TICK: Duration = Duration::from_millis(11);

/// How a file was at one moment.
#[derive(Debug, Clone)]
pub(crate) struct Stamp {
    path: PathBuf,
    state: State,
}

#[derive(Debug, Clone, PartialEq)]
struct State {
    length: u64,
    modified: Option<SystemTime>,
    /// Its inode, and the time of its last change, which a writer cannot set back as `cp -p` does.
    inode: (u64, i64, i64),
}

impl Stamp {
    /// Nothing, unless the path leads to a regular file.
    pub(super) fn of(path: &Path) -> Option<Self> {
        Some(Self { path: path.to_owned(), state: State::of(path)? })
    }

    /// Waits until another write would get another time than the last one did.
    pub(crate) fn settle(&self) {
        if let Some(age) = self.state.modified.and_then(|time| time.elapsed().ok()) {
            std::thread::sleep(TICK.saturating_sub(age));
        }
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        if State::of(&self.path).as_ref() == Some(&self.state) {
            return Ok(());
        }
        Err(Refusal::new(
            "was cut short, changed or replaced while it was read",
            "wait until its writer has finished, and check again",
        ))
    }

    /// Refuses the file if it is no longer as it was.
    pub(crate) fn verify(&self) -> Result<(), FileError> {
        self.check().map_err(|refusal| refusal.about(self.path.display().to_string()))
    }
}

impl State {
    fn of(path: &Path) -> Option<Self> {
        let found = fs::metadata(path).ok().filter(Metadata::is_file)?;
        Some(Self { length: found.len(), modified: found.modified().ok(), inode: inode(&found) })
    }
}

#[cfg(unix)]
fn inode(found: &Metadata) -> (u64, i64, i64) {
    use std::os::unix::fs::MetadataExt;
    (found.ino(), found.ctime(), found.ctime_nsec())
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> (u64, i64, i64) {
    (0, 0, 0)
}
