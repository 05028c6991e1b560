//! Components, charts and static files, and the stand-alone report.

pub(crate) mod assets;
pub(crate) mod charts;
pub(crate) mod components;
pub(crate) mod report;
