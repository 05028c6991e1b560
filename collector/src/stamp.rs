//! Noticing that a file has changed, without opening it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// Tells one version of a file from the next. Sorts by the time of writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    modified: (i64, i64),
    changed: (i64, i64),
    pub inode: u64,
    length: u64,
}

impl Stamp {
    pub(crate) fn of(file: &Metadata) -> Self {
        let (modified, changed) =
            ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { modified, changed, inode: file.ino(), length: file.len() }
    }
}
