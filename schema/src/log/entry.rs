//! The records that a ledger is made of.

use serde::{Deserialize, Serialize};

use crate::{
    Cell, Delivery, Excerpt, Finding, Hash, Id, Pin, Retirement, RunClosing, RunOpening, Shard,
    SignerChange, Texts, TokenGrant, TokenRevocation, Verdict, Waiver, WaiverLift,
};

/// The version of the ledger and export formats that this release writes.
pub const FORMAT_VERSION: u32 = 7;

/// One leaf of the ledger. Each cell is a separate leaf, so that it can be proved on its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum Entry {
    /// A run began.
    RunOpened(Box<RunOpening>),
    /// A run found something.
    Cell(Cell),
    /// A run ended.
    RunClosed(RunClosing),
    /// Emitted text, or a part of it. It names no run, so the same text is kept once.
    Text {
        /// The text itself.
        text: String,
    },
    /// A generator's baseline was set.
    Pin(Box<Pin>),
    /// A key stopped being current.
    Retired(Retirement),
    /// A stretch of two outputs that differ. It names no run, so the same one is kept once.
    Sample(Excerpt),
    /// A run is one of several that split a plan.
    Shard(Shard),
    /// An open cell was accepted for a time.
    Waived(Waiver),
    /// A waiver was ended early.
    WaiverLifted(WaiverLift),
    /// A token was made.
    TokenCreated(TokenGrant),
    /// A token was ended.
    TokenRevoked(TokenRevocation),
    /// A collector pushed the entries that follow.
    Received(Box<Delivery>),
    /// Another key signs the ledger from here on.
    SignerChanged(SignerChange),
}

#[derive(Serialize, Deserialize)]
struct Versioned<E> {
    format: u32,
    #[serde(flatten)]
    entry: E,
}

impl Entry {
    /// The bytes that are hashed and kept. Readers hash the kept bytes and never encode again, so
    /// a later release may add fields without changing an id.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(&Versioned { format: FORMAT_VERSION, entry: self })
            .expect("every map in an entry has string keys")
    }

    /// The id that it has in any ledger that this release appends it to.
    pub fn id(&self) -> Id {
        Hash::of_leaf(&self.to_bytes()).id()
    }

    /// The run that it is a part of, given its own id.
    pub fn run(&self, id: Id) -> Option<Id> {
        match self {
            Self::RunOpened(_) => Some(id),
            Self::Cell(Cell { run, .. })
            | Self::RunClosed(RunClosing { run, .. })
            | Self::Shard(Shard { run, .. }) => Some(*run),
            _ => None,
        }
    }

    /// The texts, samples and pins that it names.
    pub fn references(&self) -> Vec<Id> {
        match self {
            Self::Cell(Cell { finding: Finding::Runtime(cell), .. }) => {
                Vec::from_iter(cell.verdict.sample)
            }
            Self::Cell(Cell { finding: Finding::Migration(cell), .. }) => {
                cell.texts.iter().flat_map(Texts::parts).copied().chain(cell.pin).collect()
            }
            Self::Pin(pin) => pin.files.iter().flat_map(|file| file.text.clone()).collect(),
            _ => Vec::new(),
        }
    }

    /// Reads what [`Entry::to_bytes`] wrote, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> serde_json::Result<Self> {
        match serde_json::from_slice(bytes)? {
            Versioned { format: ..=FORMAT_VERSION, entry } => Ok(entry),
            Versioned { format, .. } => {
                Err(serde::de::Error::custom(format!("it has format {format}")))
            }
        }
    }
}

impl Verdict {
    /// The entry for its sample, which it names from now on.
    pub fn take_sample(&mut self) -> Option<Entry> {
        let entry = Entry::Sample(self.excerpt.take()?);
        self.sample = Some(entry.id());
        Some(entry)
    }
}
