//! Collecting unattended, and telling other machines of it.

mod daemon;
mod http;
mod lock;
mod remote;
mod schedule;
mod sources;
mod webhook;

pub use self::daemon::{Daemon, DaemonError, Event};
pub use self::http::InvalidUrl;
pub use self::remote::{Delivered, Remote, announce};
pub use self::schedule::Schedule;
pub use self::webhook::Webhook;
