//! One collection, and the environment that produced it.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Id, SWEEP, Shard};

/// A run as the ledger gives it back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// The id of its opening entry.
    pub id: Id,
    /// What was known at the start.
    #[serde(flatten)]
    pub opening: RunOpening,
    /// How many of its cells are in the ledger.
    pub recorded_cells: u64,
    /// The time of its latest entry.
    #[schemars(with = "String")]
    pub active_at: Timestamp,
    /// Null while it runs, and for ever if it was cut short.
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
}

impl Run {
    /// Whether it is under way. An open run that has been silent for a minute was cut short, or for
    /// half an hour if it is a sweep, whose every cell takes minutes.
    pub fn is_collecting(&self, now: Timestamp) -> bool {
        let minutes = if self.opening.profile == SWEEP { 30 } else { 1 };
        self.finished_at.is_none()
            && now.duration_since(self.active_at) < SignedDuration::from_mins(minutes)
    }
}

/// A run, and how it came to be in this ledger.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunRecord {
    /// The run.
    #[serde(flatten)]
    pub run: Run,
    /// The name of the token that pushed it; null if it was written here.
    pub token: Option<String>,
    /// The public key of the collector that pushed it.
    pub signer: Option<String>,
    /// Its place among the runs that split one plan.
    pub shard: Option<Shard>,
}

impl From<Run> for RunRecord {
    fn from(run: Run) -> Self {
        Self { run, token: None, signer: None, shard: None }
    }
}

/// The entry that starts a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunOpening {
    /// The collector's name.
    pub collector: String,
    /// When it started, to the clock's full precision, which also keeps run ids apart.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// The seed of its cases.
    pub seed: u64,
    /// The set of cases that it drew from.
    pub profile: String,
    /// How many cells it set out to write.
    pub planned_cells: u64,
    /// The machine.
    pub host: Host,
    /// The program.
    pub build: Build,
    /// Each backend that it tried to use.
    pub backends: Vec<BackendReport>,
    /// Whether `--fail-on` was to judge it. Other runs lack the field.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gated: bool,
}

impl RunOpening {
    /// How the profile of a status file's run begins. The digest of what the file claims follows.
    pub const IMPORT: &str = "import:";

    /// Whether its cells come from a status file. Its host and build then only read the file.
    pub fn is_import(&self) -> bool {
        self.profile.starts_with(Self::IMPORT)
    }

    /// Its profile, without the digest that an import's ends in.
    pub fn profile_name(&self) -> &str {
        if self.is_import() { "import" } else { &self.profile }
    }

    /// Whether it is a collection or a sweep, and not an import or a saved check.
    pub fn runs_kernels(&self) -> bool {
        self.profile == SWEEP || self.profile.parse::<Profile>().is_ok()
    }
}

vocabulary! {
    /// A set of cases.
    Profile("profile") {
        Quick = "quick": "The float32 cases of the normal, ragged and sparse suites, and for a user's kernel those of the special suite.",
        Nightly = "nightly": "Every suite in float32, float16 and bfloat16, with model-sized cases.",
    }
}

/// The entry that ends a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunClosing {
    /// The id of the opening entry.
    pub run: Id,
    /// When it ended.
    #[schemars(with = "String")]
    pub finished_at: Timestamp,
    /// How many cells it wrote.
    pub cells: u64,
}

/// The machine that a collector ran on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    /// Its host name.
    pub name: String,
    /// The operating system and its version.
    pub os: String,
    /// The kernel's version.
    pub kernel: String,
    /// The processor architecture.
    pub arch: String,
}

/// The program that collected.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Build {
    /// Its release.
    pub version: String,
    /// The commit checked out when it was built, if there was a repository.
    pub commit: Option<String>,
    /// The compiler's version.
    pub rustc: String,
    /// The hash of the executable, which tells apart builds with uncommitted changes.
    pub executable_sha256: Option<String>,
}

/// What became of trying to start one backend.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackendReport {
    /// Which backend.
    pub backend: Backend,
    /// Whether it can run kernels.
    pub available: bool,
    /// The device that it runs them on.
    #[serde(flatten)]
    pub device: Option<Device>,
    /// Why it cannot.
    #[serde(flatten)]
    pub unavailable: Option<Unavailable>,
}

impl BackendReport {
    /// Reports a device, or the lack of one.
    pub fn new(backend: Backend, found: Result<Device, Unavailable>) -> Self {
        let (device, unavailable) = (found.clone().ok(), found.err());
        Self { backend, available: device.is_some(), device, unavailable }
    }
}

/// Something that runs kernels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    /// The model, free of driver versions because it is part of a cell's key.
    #[serde(rename = "device")]
    pub model: String,
    /// The driver and its version.
    pub driver: String,
    /// Whether it emulates a GPU on the CPU.
    #[serde(rename = "software_device")]
    pub software: bool,
}

/// Why a backend cannot run here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, derive_more::Display)]
#[display("{reason} {help}")]
pub struct Unavailable {
    /// What is missing.
    pub reason: String,
    /// How to get it.
    pub help: String,
}
