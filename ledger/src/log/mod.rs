//! Appending entries, who may do so, and what each does to the query tables.

pub(crate) mod append;
pub(crate) mod clock;
pub(crate) mod index;
pub(crate) mod loose_run;
pub(crate) mod manifest;
pub(crate) mod owners;
pub(crate) mod proofs;
pub(crate) mod rebuild;
pub(crate) mod recent;
pub(crate) mod replay;
pub(crate) mod rollup;
pub(crate) mod tokens;

pub(crate) use self::append::{SHARED, Writer, ends_a_run};
pub(crate) use self::index::{Index, Topic};
pub(crate) use self::manifest::Manifest;
