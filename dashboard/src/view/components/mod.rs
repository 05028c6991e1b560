//! The Leptos components that pages are built from.

pub(crate) mod age;
pub(crate) mod agreement;
pub(crate) mod banner;
pub(crate) mod cells;
pub(crate) mod changes;
pub(crate) mod claims;
pub(crate) mod diff;
pub(crate) mod evidence;
pub(crate) mod filters;
pub(crate) mod grid;
pub(crate) mod headline;
pub(crate) mod join;
pub(crate) mod links;
mod long_lines;
pub(crate) mod mark;
pub(crate) mod notices;
pub(crate) mod overview;
pub(crate) mod run;
pub(crate) mod shell;
pub(crate) mod spread;
pub(crate) mod table;
