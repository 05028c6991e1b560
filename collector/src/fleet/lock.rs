//! One daemon to a collector's name and ledger.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use congruence_schema::Hash;

use super::DaemonError;

/// A locked file beside the ledger. The system unlocks it when the process ends, however it ends.
pub(super) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    pub(super) fn take(ledger: &Path, name: &str) -> Result<Self, DaemonError> {
        let real = ledger.canonicalize().unwrap_or(ledger.to_owned());
        let path = real.with_added_extension(format!("{:.8}.lock", Hash::of(name).to_string()));
        let failed = |error| DaemonError::Lock(path.clone(), error);
        loop {
            let file = File::options().append(true).create(true).open(&path).map_err(failed)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Err(DaemonError::Duplicate(name.into())),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
            // Its last holder may have removed the file since it was opened here.
            if file.metadata().map_err(failed)?.nlink() > 0 {
                return Ok(Self { path, _file: file });
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
