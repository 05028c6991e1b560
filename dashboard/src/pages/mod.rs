//! One file per page.

pub(crate) mod cell;
pub(crate) mod matrix;
pub(crate) mod op;
