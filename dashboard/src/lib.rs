//! The pages and JSON routes. Leptos renders every page on the server; `static/live.js` only fetches
//! the same page again and patches in what changed.
//!
//! Layers, lowest first: `model`, `view`, `routes`, `server`.

mod model;
mod routes;
mod server;
mod view;

pub use crate::server::hosts::{Hosts, InvalidHost};
pub use crate::server::tls::{Tls, TlsError};
pub use crate::server::{Settings, serve};
pub use crate::view::report::report;
