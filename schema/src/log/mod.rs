//! The entries that a ledger holds.

pub(crate) mod access;
pub(crate) mod baseline;
pub(crate) mod entry;
pub(crate) mod fleet;
pub(crate) mod run;
pub(crate) mod waiver;
