//! The ledger: one append-only SQLite file. The bytes of each entry, hashed as a Merkle leaf, are
//! the record, a signed checkpoint covers them all, and every table that serves a query can be rebuilt
//! from them. All SQL lives here.
//!
//! Layers, lowest first: `store`, `log`, `query`, `sync`, `export`, `verify`. Each adds methods to [`Ledger`].

mod export;
mod log;
mod query;
mod store;
mod sync;
mod verify;

pub use export::{ExportFilter, ExportFormat, LeftOut, export_schema};
pub use log::loose_run::{LooseRun, now};
pub use log::proofs::{Inclusion, Receipt};
pub use log::recent::RecentRuns;
pub use log::rollup::RunCounts;
pub use query::cells::Snapshot;
pub use query::rollups::{Rollups, SectionGroups};
#[cfg(feature = "tables")]
pub use query::spread::{Pattern, Spread};
pub use query::standing::Standing;
pub use query::states::States;
#[cfg(feature = "tables")]
pub use query::trend::Day;
pub use store::draft::Draft;
pub use store::error::Error;
pub use store::head::{Checkpoint, InvalidCheckpoint};
pub use store::key::{InvalidKey, PublicKey};
pub use store::{Ledger, Pending};
pub use sync::{Acknowledgement, Parcel, Push};
pub use verify::{Trust, Verified, VerifyError, verify_file};
