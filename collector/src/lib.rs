//! One collection, from plan to ledger: choose the kernels and cases, run them in workers, judge the
//! outputs, compare emitted text with its pins, and append it all as it comes. Also
//! what surrounds it: a schedule, the push to a server, and the review of what changed.

mod choice;
mod collect;
mod config;
mod devices;
mod entrant;
mod environment;
mod fleet;
mod fresh;
mod gate;
mod generators;
mod heat;
mod import;
mod init;
mod job;
mod migration;
mod oracle;
mod own;
mod plan;
mod probe;
mod record;
mod replay;
mod review;
mod roster;
mod runtime;
mod sample;
mod selection;
mod share;
mod source;
mod station;
mod sweep;
mod timing;
mod trial;
mod tried;
mod venue;
mod walk;
mod watch;

pub use choice::{Choice, ChoiceError, Terms};
pub use collect::{Collected, Collector, Progress};
pub use config::{Config, ConfigError};
pub use devices::{DeviceReport, UnknownDevice, describe_devices};
pub use environment::describe_build;
pub use fleet::{
    Daemon, DaemonError, Delivered, Event, InvalidUrl, Remote, Schedule, Webhook, announce,
};
pub use fresh::fresh_seed;
pub use gate::{Gate, Owed};
pub use generators::{PinError, Pinning, SourceCheck, SourcesChecked, Unmet, unified_diff};
pub use import::{Import, ImportError, Imported};
pub use init::{InitError, init};
pub use job::{Job, JobError};
pub use migration::Pins;
pub use plan::{Plan, PlanError, SetupError};
pub use probe::{Probe, ProbeError, Probed};
pub use record::LooseRun;
pub use replay::{ReplayError, Replayed};
pub use review::Review;
pub use selection::Selection;
pub use share::Share;
pub use source::Language;
pub use sweep::{SweepError, SweepProgress};
pub use watch::{Sighting, Watch, WatchError};
