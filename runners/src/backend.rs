//! What a worker asks of a backend.

use std::collections::hash_map::{Entry, HashMap};

use congruence_numerics::Call;
use congruence_schema::{Compilation, Device, Dtype};
use serde::{Deserialize, Serialize};

use crate::memory::Memory;
use crate::stopwatch::Stopwatch;
use crate::{Launch, Program};

/// One device, opened.
pub(crate) trait Runner {
    /// Copies every buffer of the memory to the device whole, runs the program, and copies every
    /// buffer back, marking each of those steps on the watch. An error is a sentence for the cell's `reason`.
    fn run(&mut self, run: Run) -> Result<Ran, String>;
}

/// One run of a kernel.
pub(crate) struct Run<'a> {
    pub program: &'a Program,
    pub call: &'a Call,
    pub memory: &'a mut Memory,
    pub watch: &'a mut Stopwatch,
}

impl Run<'_> {
    /// Launches the program: once, or for each pass of its op. The memory carries what one leaves to the next.
    pub(crate) fn on(self, runner: &mut dyn Runner) -> Result<Ran, String> {
        let Self { program, call, memory, watch } = self;
        if !program.launch().is_some_and(Launch::has_passes) {
            return runner.run(Run { program, call, memory, watch });
        }
        memory.add_scratch(call.scratch_len())?;
        let mut ran = Ran::default();
        for call in call.each_pass() {
            let mut own = Stopwatch::start(watch.wants_device_time);
            ran = runner.run(Run { program, call: &call, memory, watch: &mut own })?;
            watch.include(own.spent);
        }
        Ok(ran)
    }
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

/// What a backend has compiled, by op, program and dtype.
pub(crate) type Cache<T> = HashMap<(String, Program, Dtype), T>;

/// Compiles a program once for all the cases of a dtype.
pub(crate) fn cached<'a, T>(
    cache: &'a mut Cache<T>,
    program: &Program,
    call: &Call,
    compile: impl FnOnce() -> Result<T, String>,
) -> Result<&'a mut T, String> {
    // A run goes op by op, so what was compiled for an earlier op would only take up memory.
    cache.retain(|(op, ..), _| op == call.op().as_str());
    Ok(match cache.entry((call.op().to_string(), program.clone(), call.dtype())) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(compile()?),
    })
}
