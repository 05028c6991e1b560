//! The words and small values that cells are written in.

#[macro_use]
pub(crate) mod names;

pub(crate) mod attribute;
pub(crate) mod cause;
pub(crate) mod guard;
pub(crate) mod real;
pub(crate) mod status;
pub(crate) mod text;
pub(crate) mod time;
