//! Reading cells, runs and waivers, and how they stand.

pub(crate) mod breaks;
pub(crate) mod cells;
pub(crate) mod memo;
pub(crate) mod past;
pub(crate) mod runs;
pub(crate) mod standing;
pub(crate) mod texts;
