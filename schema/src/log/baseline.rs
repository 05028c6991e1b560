//! Entries that change what later cells are held against, or which cells are current.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Id;

/// A generator's output, accepted as its baseline. The last pin of a generator is the one in force.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// The name of the `[[migration]]`.
    pub generator: String,
    /// The label of the side that was pinned.
    pub label: String,
    /// Why it was accepted.
    pub reason: String,
    /// Who ran the generator.
    pub collector: String,
    /// When.
    pub pinned_at: Timestamp,
    /// The whole output.
    pub files: Vec<PinnedFile>,
}

/// One file of a pinned output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PinnedFile {
    /// Its path within a folder; empty for a single file or a command's output.
    pub name: String,
    /// The extension that it had, which may tell its language.
    pub extension: String,
    /// The hash of its bytes.
    pub sha256: String,
    /// The `text` entries that hold it, in order.
    pub text: Vec<Id>,
    /// Whether they hold its bytes as hex digits, because it is not UTF-8.
    pub hex: bool,
}

/// The end of a key. Its history stays, and a cell that is measured later makes it current again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Retirement {
    /// The key.
    pub key: Id,
    /// When it ended.
    pub retired_at: Timestamp,
    /// Why.
    pub reason: String,
}
