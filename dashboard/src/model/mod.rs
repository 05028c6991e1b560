//! What the pages show: the current cells, how they stand, and which of them a URL chooses.

pub(crate) mod current;
pub(crate) mod live_snapshot;
pub(crate) mod selection;
pub(crate) mod sort;
