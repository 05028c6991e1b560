//! Why a file is refused.

use std::fmt::Display;
use std::io;

use crate::{MAX_ELEMENTS, TensorError};

pub(super) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// A file or tensor that cannot be read: which, why, and on a second line what to do.
#[derive(Debug, thiserror::Error)]
#[error("{subject} {}\nhelp: {}", refusal.predicate, refusal.help)]
pub struct FileError {
    subject: String,
    refusal: Refusal,
}

/// A [`FileError`] that lacks its subject, so that readers need not know their path.
#[derive(Debug)]
pub(super) struct Refusal {
    predicate: String,
    help: String,
}

impl Refusal {
    pub fn new(predicate: impl Into<String>, help: impl Into<String>) -> Self {
        Self { predicate: predicate.into(), help: help.into() }
    }

    /// The file breaks the rules of its own format.
    pub fn damaged(detail: impl Display) -> Self {
        Self::new(
            format!("is cut short or damaged: {detail}"),
            "save or copy it again, and check that the writer closed the file",
        )
    }

    /// The header gives the data another length than they have.
    pub fn broken_promise(promised: u64, held: u64) -> Self {
        Self::damaged(format!("its header promises {promised} bytes of data, and {held} follow"))
    }

    /// The file is past a limit of the readers.
    pub fn too_large(detail: impl Display) -> Self {
        Self::new(format!("is too large: {detail}"), "save fewer tensors, or a slice of each")
    }

    /// The same, said of the index that names this shard.
    pub fn in_shard(self, shard: &str) -> Self {
        let predicate = format!("has a shard, {}, that {}", quoted(shard), self.predicate);
        Self { predicate, ..self }
    }

    pub fn about(self, subject: String) -> FileError {
        FileError { subject, refusal: self }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match error.kind() {
            UnexpectedEof => Self::damaged("it ends too early"),
            InvalidData | InvalidInput => Self::damaged(error),
            _ => {
                Self::new(format!("cannot be read: {error}"), "check the path and its permissions")
            }
        }
    }
}

impl From<TensorError> for Refusal {
    fn from(error: TensorError) -> Self {
        match error {
            TensorError::TooLarge(shape) => Self::too_large(format_args!(
                "the shape {shape:?} is over the limit of {MAX_ELEMENTS} elements"
            )),
            TensorError::WrongLength { .. } => Self::damaged(error),
        }
    }
}

/// Text from a file, made safe for a terminal and short enough for a message.
pub(super) fn quoted(text: &str) -> String {
    const MOST: usize = 100;
    let mut shown = String::from("`");
    for character in text.chars().take(MOST) {
        if matches!(character, '"' | '\'' | '\\') {
            shown.push(character);
        } else {
            shown.extend(character.escape_debug());
        }
    }
    shown + if text.chars().nth(MOST).is_some() { "…`" } else { "`" }
}
