//! What a worker asks of a backend.

use congruence_schema::{Backend, Compilation, Device, Unavailable};
use serde::{Deserialize, Serialize};

use crate::Task;
use crate::memory::Memory;
use crate::stopwatch::Stopwatch;
use crate::{Program, cpu, cuda, metal, webgpu};

/// One device, opened.
pub(crate) trait Runner {
    /// Copies every buffer of `memory` to the device whole, runs the program, and copies every
    /// buffer back, marking each of those steps on the watch. An error is a sentence for the cell's `reason`.
    fn run(
        &mut self,
        program: &Program,
        task: &dyn Task,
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

/// A backend's adapters, best first. There is at least one.
pub(crate) fn find(backend: Backend) -> Result<Vec<Found>, Unavailable> {
    let mut found = match backend {
        Backend::Cpu => vec![cpu::find()],
        Backend::Cuda => cuda::find()?,
        Backend::Metal => metal::find()?,
        Backend::Webgpu => webgpu::find()?,
    };
    number_twins(found.iter_mut().map(|found| &mut found.adapter.device.model));
    Ok(found)
}

/// A model is part of a cell's key. If eight like GPUs shared one, the last would hide the rest.
fn number_twins<'a>(models: impl Iterator<Item = &'a mut String>) {
    let mut seen = Vec::new();
    for model in models {
        seen.push(model.clone());
        match seen.iter().filter(|earlier| *earlier == model).count() {
            1 => {}
            count => model.push_str(&format!(" #{count}")),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn like_devices_are_told_apart_and_the_first_keeps_its_name() {
        let mut models = ["H100", "T4", "H100", "H100"].map(str::to_owned);
        super::number_twins(models.iter_mut());
        assert_eq!(models, ["H100", "T4", "H100 #2", "H100 #3"]);
    }
}
