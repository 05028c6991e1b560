//! The hashes of a sweep's pieces.

use std::collections::HashMap;
use std::sync::Mutex;

use congruence_schema::Hash;

use crate::Tensor;

/// The most hashes that are remembered.
const REMEMBERED: usize = 64;

/// Over most of the range a function has saturated, and its pieces hold one value. Hashing each of
/// those again would take longer than judging it.
#[derive(Debug, Default)]
pub(super) struct Digests {
    /// By the value's bits, and their count.
    constant: Mutex<HashMap<(u64, usize), Hash>>,
}

impl Digests {
    /// The hash of a piece, which has elements.
    pub(super) fn of(&self, piece: &Tensor) -> Hash {
        let (bytes, size) = (piece.bytes(), piece.dtype().size());
        if bytes[size..] != bytes[..bytes.len() - size] {
            return piece.sha256();
        }
        let constant = || self.constant.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let key = (piece.bits(0), piece.len());
        let known = constant().get(&key).copied();
        known.unwrap_or_else(|| {
            let (hash, mut all) = (piece.sha256(), constant());
            if all.len() == REMEMBERED {
                all.clear();
            }
            all.insert(key, hash);
            hash
        })
    }
}
