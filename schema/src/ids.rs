//! SHA-256 hashes, and the ids cut from them.

use std::str::FromStr;

use derive_more::Display;
use sha2::{Digest, Sha256};

/// A SHA-256 hash, written as 64 hex digits.
#[derive(Debug, Display, Clone, Copy, PartialEq, Eq, Hash, schemars::JsonSchema)]
#[display("{}", hex::encode(_0))]
pub struct Hash(#[schemars(with = "String", pattern("^[0-9a-f]{64}$"))] pub [u8; 32]);

impl Hash {
    /// The hash of some bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::of_parts([bytes.as_ref()])
    }

    /// The hash of several runs of bytes, one after another.
    pub fn of_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self(parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize().into())
    }

    /// The RFC 6962 leaf hash of an entry's bytes.
    pub fn of_leaf(entry: &[u8]) -> Self {
        Self::of_parts([&[0], entry])
    }

    /// The first half of the hash.
    pub fn id(&self) -> Id {
        Id(std::array::from_fn(|at| self.0[at]))
    }
}

impl FromStr for Hash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| "a hash is 64 hex digits")
    }
}

serde_as_text!(Hash);

/// Names a cell, a run or a key by its content. Written as 32 hex digits.
#[derive(
    Debug, Display, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema,
)]
#[display("{}", hex::encode(_0))]
pub struct Id(#[schemars(with = "String")] pub [u8; 16]);

/// Text that is not an [`Id`].
#[derive(Debug, thiserror::Error)]
#[error("an id is 32 hex digits")]
pub struct InvalidId;

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| InvalidId)
    }
}

serde_as_text!(Id);

/// A hash by its first digits, and anything else whole.
pub(crate) fn shortened(value: &Option<String>) -> &str {
    match value.as_deref() {
        Some(hash) if hash.len() >= 32 && hash.bytes().all(|it| it.is_ascii_hexdigit()) => {
            &hash[..12]
        }
        other => other.unwrap_or("none"),
    }
}
