//! Why a check could not be made.

use crate::CallError;
use crate::files::FileError;

/// A comparison that could not be made. The message says why, and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// A file could not be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// The inputs or attributes do not fit the op.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The tensors, or the options, do not fit each other.
    #[error("{problem}\nhelp: {help}")]
    Refused {
        /// What is wrong.
        problem: String,
        /// What to do.
        help: String,
    },
}

pub(super) fn refuse<T>(
    problem: impl Into<String>,
    help: impl Into<String>,
) -> Result<T, CheckError> {
    Err(CheckError::Refused { problem: problem.into(), help: help.into() })
}
