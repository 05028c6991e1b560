//! SHA-256 hashes, and the ids cut from them.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::str::FromStr;

use sha2::{Digest, Sha256};

/// A SHA-256 hash, written as 64 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, schemars::JsonSchema)]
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

    /// The hash of all that a reader gives, a piece at a time.
    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        let (mut reader, mut hash) = (BufReader::with_capacity(1 << 18, reader), Sha256::new());
        while let piece @ [_, ..] = reader.fill_buf()? {
            hash.update(piece);
            let length = piece.len();
            reader.consume(length);
        }
        Ok(Self(hash.finalize().into()))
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
        read_hex(text).map(Self).ok_or("a hash is 64 hex digits")
    }
}

serde_as_text!(Hash);

/// Names a cell, a run or a key by its content. Written as 32 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema)]
pub struct Id(#[schemars(with = "String")] pub [u8; 16]);

/// Text that is not an [`Id`].
#[derive(Debug, thiserror::Error)]
#[error("an id is 32 hex digits")]
pub struct InvalidId;

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        read_hex(text).map(Self).ok_or(InvalidId)
    }
}

serde_as_text!(Id);

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_hex(&self.0, f)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_hex(&self.0, f)
    }
}

/// Without allocating, since a push writes several ids for each cell.
fn write_hex(bytes: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let digits = &mut [0; 64][..2 * bytes.len()];
    hex::encode_to_slice(bytes, digits).map_err(|_| fmt::Error)?;
    f.write_str(str::from_utf8(digits).map_err(|_| fmt::Error)?)
}

/// Lower-case or upper-case hex. Its digits are random, so a table is faster than branches.
fn read_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    const VALUES: [u8; 256] = {
        let (mut values, mut byte) = ([u8::MAX; 256], 0);
        while byte < 256 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                values[byte] = digit as u8;
            }
            byte += 1;
        }
        values
    };
    let (pairs, []) = text.as_bytes().as_chunks::<2>() else { return None };
    let pairs: &[[u8; 2]; N] = pairs.try_into().ok()?;
    let values = pairs.map(|pair| pair.map(|digit| VALUES[usize::from(digit)]));
    let is_hex = values.iter().fold(0, |all, [high, low]| all | high | low) < 16;
    is_hex.then(|| values.map(|[high, low]| high << 4 | low))
}

/// A hash by its first digits, and anything else whole.
pub(crate) fn shortened(value: &Option<String>) -> &str {
    match value.as_deref() {
        Some(hash) if hash.len() >= 32 && hash.bytes().all(|it| it.is_ascii_hexdigit()) => {
            &hash[..12]
        }
        other => other.unwrap_or("none"),
    }
}
