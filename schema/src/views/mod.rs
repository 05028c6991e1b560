//! What is derived from entries: the current cells, the join, the counts, and what changed or broke.

pub(crate) mod breaks;
pub(crate) mod change;
pub(crate) mod current;
pub(crate) mod environment;
pub(crate) mod filter;
pub(crate) mod grade;
pub(crate) mod group;
pub(crate) mod matrix;
pub(crate) mod state;
pub(crate) mod summary;
pub(crate) mod timeline;
