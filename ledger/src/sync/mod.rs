//! Pushing a run from a collector's ledger to a server's.

mod outbox;
mod receive;
mod rules;

use congruence_schema::{Hash, Id};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::outbox::Parcel;

/// Some or all of one run's entries, as their collector signed them.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Push<Entries = Vec<String>> {
    /// The collector's public key.
    pub signer: String,
    /// A signed note. Its lines are `congruence push v1` and `{"run": ID, "leaves": [HASH, ...]}`.
    pub note: String,
    /// The bytes of each entry, in the order of `leaves`.
    pub entries: Entries,
    /// The time on the collector's clock when it sent this. It tells the server of a slow clock.
    #[schemars(with = "Option<String>")]
    pub sent_at: Option<Timestamp>,
}

impl Push {
    /// The most bytes in a request.
    pub const MAX_BYTES: usize = 16 << 20;
    /// The most entries in a request. A longer run comes in several.
    pub const MAX_ENTRIES: usize = 4096;

    /// The error of an answer with status 429, which asks for the push again.
    pub const BUSY: &str = "other pushes are ahead of this one; send it again";
}

impl<Entries> Push<Entries> {
    /// What an acknowledgement must repeat.
    pub fn digest(&self) -> Hash {
        Hash::of(&self.note)
    }
}

/// A server's word that a push is on its disk.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    /// The run.
    pub run: Id,
    /// The SHA-256 of the push's note.
    pub digest: Hash,
    /// How many of its entries were new. A repeat adds none.
    pub added: u64,
    /// A checkpoint that covers them.
    pub checkpoint: String,
}
