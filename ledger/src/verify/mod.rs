//! Verification: of a ledger, of an export with no ledger at hand, and of a receipt.

mod database;
mod file;
mod log;
mod rollups;
mod stream;

use congruence_schema::{Hash, RecordedCell, SignerChange, Summary, without_bom};
use serde::Serialize;

pub use self::file::verify_file;
use crate::store::Problem;
use crate::{Checkpoint, ExportFilter, InvalidCheckpoint, InvalidKey, LeftOut, PublicKey};

/// What an auditor knows from elsewhere.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    /// The public key that must have signed, or its fingerprint.
    key: Option<String>,
    since: Option<Checkpoint>,
}

/// What passed verification.
#[derive(Debug, Default, Serialize)]
pub struct Verified {
    /// `ledger`, `export` or `receipt`.
    pub kind: &'static str,
    /// How many entries were checked.
    pub entries: u64,
    /// How many the log has. A filtered export holds fewer.
    pub size: u64,
    /// The root that was signed.
    pub root: Option<Hash>,
    /// The key that signed; null for a format older than signatures.
    pub public_key: Option<PublicKey>,
    /// That key's fingerprint.
    pub fingerprint: Option<String>,
    /// Whether that is a key that the auditor gave.
    pub signer_checked: bool,
    /// Each change of key.
    pub signer_changes: Vec<SignerChange>,
    /// How many entries were written in an older format, and so signed only when it was upgraded.
    pub signed_later: u64,
    /// The size of the earlier checkpoint that it extends, if one was given.
    pub since: Option<u64>,
    /// What a filtered export was limited to.
    pub filter: Option<ExportFilter>,
    /// What that left out.
    pub left_out: Option<LeftOut>,
    /// How a receipt's comparison came out.
    pub agrees: Option<bool>,
    /// The headline counts, from the signed bytes.
    pub summary: Option<Summary>,
    /// The current cells, from the signed bytes.
    #[serde(skip)]
    pub cells: Vec<RecordedCell>,
}

/// Why something did not pass.
#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    /// It was read, and is not what was signed.
    #[error("{why}")]
    Failed {
        /// The place of the first bad entry, where the fault lies in one.
        entry: Option<u64>,
        /// What is wrong.
        why: String,
    },
    /// It could not be checked.
    #[error("{0}")]
    Unchecked(String),
}

impl VerifyError {
    fn failed(why: impl ToString) -> Self {
        Self::Failed { entry: None, why: why.to_string() }
    }

    fn at(entry: u64, how: impl std::fmt::Display) -> Self {
        Self::Failed { entry: Some(entry), why: format!("entry {entry} {how}") }
    }

    fn of(problem: &Problem) -> Option<Self> {
        match problem {
            Problem::BadEntry(seq, how) => Some(Self::at(*seq as u64, how)),
            Problem::Damaged(why) => Some(Self::failed(why)),
            _ => None,
        }
    }
}

impl From<Problem> for VerifyError {
    fn from(problem: Problem) -> Self {
        Self::of(&problem).unwrap_or_else(|| Self::Unchecked(format!("it {problem}")))
    }
}

impl From<crate::Error> for VerifyError {
    fn from(error: crate::Error) -> Self {
        Self::of(&error.problem).unwrap_or_else(|| Self::Unchecked(error.to_string()))
    }
}

impl Trust {
    /// Requires a signer: a public key or its fingerprint, alone or as the last word of a file's text.
    pub fn with_key(mut self, text: &str) -> Result<Self, InvalidKey> {
        let word = without_bom(text).split_whitespace().last().unwrap_or_default();
        if !word.starts_with("SHA256:") {
            word.parse::<PublicKey>()?;
        }
        self.key = Some(word.to_owned());
        Ok(self)
    }

    /// Requires that the log extends a checkpoint, given as `congruence checkpoint` prints it, with or
    /// without `--json`.
    pub fn with_since(mut self, text: &str) -> Result<Self, InvalidCheckpoint> {
        let text = without_bom(text);
        let json = serde_json::from_str::<serde_json::Value>(text).unwrap_or_default();
        // No line of a note ends in a space, so an editor's or a mail's changes can be undone.
        let lines = json["checkpoint"].as_str().unwrap_or(text).trim().lines();
        let note: String = lines.map(|line| format!("{}\n", line.trim())).collect();
        self.since = Some(Checkpoint::parse(&note)?);
        Ok(self)
    }

    fn check_signer(&self, signer: Option<&PublicKey>) -> Result<Verified, VerifyError> {
        let fingerprint = signer.map(PublicKey::fingerprint);
        match (&self.key, signer.zip(fingerprint.as_ref())) {
            (Some(_), None) => return Err(VerifyError::failed("it is not signed")),
            (Some(key), Some((signer, found))) if *key != signer.to_string() && key != found => {
                let why = format!("it is signed by {found}, which is not the key that was given");
                return Err(VerifyError::failed(why));
            }
            _ => {}
        }
        let (public_key, signer_checked) = (signer.cloned(), self.key.is_some());
        Ok(Verified { public_key, fingerprint, signer_checked, ..Verified::default() })
    }
}
