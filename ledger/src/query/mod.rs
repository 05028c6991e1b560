//! Reading cells, runs and waivers, and how they stand.

pub(crate) mod breaks;
pub(crate) mod cells;
pub(crate) mod collectors;
pub(crate) mod memo;
pub(crate) mod past;
pub(crate) mod rollups;
pub(crate) mod runs;
#[cfg(feature = "tables")]
pub(crate) mod spread;
pub(crate) mod standing;
pub(crate) mod states;
pub(crate) mod texts;
#[cfg(feature = "tables")]
pub(crate) mod trend;
