//! What the pages show: the roll-ups, which cells a URL chooses, and one page of those.

pub(crate) mod chosen;
pub(crate) mod live_snapshot;
pub(crate) mod rows;
pub(crate) mod selection;
pub(crate) mod sort;
pub(crate) mod texts;
pub(crate) mod window;
