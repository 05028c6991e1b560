//! The list of entries that a collector signs for one push.

use congruence_schema::{Hash, Id};
use serde::{Deserialize, Serialize};

use crate::PublicKey;
use crate::store::key;

pub(crate) const KIND: &str = "push";

/// What a collector signs.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub run: Id,
    pub leaves: Vec<Hash>,
}

impl Manifest {
    /// Reads a note without checking who signed it. The error is a clause about what holds the note.
    pub(crate) fn of(note: &str) -> Result<Self, String> {
        key::statement(KIND, note).map_err(|why| format!("has a note that {why}"))
    }

    /// The same, with the signature checked.
    pub(crate) fn signed(note: &str, signer: &str) -> Result<Self, String> {
        let signer: PublicKey = signer.parse().map_err(|why| format!("has a signer that {why}"))?;
        signer.stated(KIND, note).map_err(|why| format!("has a note that {why}"))
    }
}
