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
    state: FileVersion,
}

/// Tells one version of a file from the next, without opening it. Sorts by the time of writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileVersion {
    modified: Option<SystemTime>,
    /// The time of its last change, which a writer cannot set back as `cp -p` does.
    changed: (i64, i64),
    /// Its inode, or 0 on a system that has none.
    pub inode: u64,
    length: u64,
}

impl Stamp {
    /// Nothing, unless the path leads to a regular file.
    pub(super) fn of(path: &Path) -> Option<Self> {
        Some(Self { path: path.to_owned(), state: FileVersion::at(path)? })
    }

    /// Waits until another write would get another time than the last one did.
    pub(crate) fn settle(&self) {
        if let Some(age) = self.state.modified.and_then(|time| time.elapsed().ok()) {
            std::thread::sleep(TICK.saturating_sub(age));
        }
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        if FileVersion::at(&self.path).as_ref() == Some(&self.state) {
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

impl FileVersion {
    /// Of the file that has this metadata.
    pub fn of(found: &Metadata) -> Self {
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            (found.ino(), (found.ctime(), found.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let (inode, changed) = Default::default();
        Self { modified: found.modified().ok(), changed, inode, length: found.len() }
    }

    fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().filter(Metadata::is_file).map(|found| Self::of(&found))
    }
}
