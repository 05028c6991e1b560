//! What a worker asks of a backend.

use congruence_numerics::Call;
use congruence_schema::{Compilation, Device};
use serde::{Deserialize, Serialize};

use crate::Program;
use crate::memory::Memory;
use crate::stopwatch::Stopwatch;

/// One device, opened.
pub(crate) trait Runner {
    /// Copies every buffer of `memory` to the device whole, runs the program, and copies every
    /// buffer back, marking each of those steps on the watch. An error is a sentence for the cell's `reason`.
    fn run(
        &mut self,
        program: &Program,
        call: &Call,
        memory: &mut Memory,
        watch: &mut Stopwatch,
    ) -> Result<Ran, String>;
}

/// What a backend knows about a run, beside what it left in memory.
#[derive(Debug, Default)]
pub(crate) struct Ran {
    /// Whether the kernel had no way to reach the canaries, which then show nothing.
    pub fenced: bool,
    /// Whether it worked on wider copies of its tensors, which no memory guard watches.
    pub widened: bool,
    pub compilation: Option<Compilation>,
}

/// A device that a backend offers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Adapter {
    /// What it is.
    #[serde(flatten)]
    pub device: Device,
    /// Whether a run uses it when no device is named.
    pub default: bool,
}

/// An adapter, and the way to open it.
pub(crate) struct Found {
    pub adapter: Adapter,
    pub open: Box<dyn FnOnce() -> Result<Box<dyn Runner>, String>>,
}
