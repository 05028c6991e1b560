//! Prints `tracing` events on stderr, through [`output::note`], which removes escape sequences.

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::output;

pub fn to_stderr() {
    tracing::subscriber::set_global_default(Stderr).expect("nothing else sets a subscriber");
}

struct Stderr;

impl Subscriber for Stderr {
    /// Only our own events are shown. A dependency's may hold a URL or a header with a secret.
    fn enabled(&self, it: &Metadata) -> bool {
        it.is_event() && it.target().starts_with("congruence") && *it.level() <= Level::INFO
    }

    fn event(&self, event: &Event) {
        let prefix = if *event.metadata().level() == Level::INFO { "" } else { "warning: " };
        event.record(&mut |_: &Field, message: &dyn std::fmt::Debug| {
            output::note(format_args!("{prefix}{message:?}"));
        });
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
