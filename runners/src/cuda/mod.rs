//! The CUDA backend: CUDA C++ through NVRTC and the driver API, both loaded when first needed.

mod device;
mod driver;
mod for_nvcc;
mod launch;
mod module;
mod nvrtc;
mod parameters;
#[cfg(test)]
mod tests;
mod unit;

use std::collections::HashMap;
use std::sync::Arc;

use congruence_numerics::Call;
use cudarc::driver::CudaContext;

pub(crate) use self::device::find;
use self::nvrtc::{Nvrtc, Target};
use crate::Program;
use crate::backend::{Ran, Runner};
use crate::memory::Memory;
use crate::stopwatch::Stopwatch;

/// A release of CUDA, or a compute capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    major: i32,
    minor: i32,
}

/// The oldest release of the driver and of NVRTC that is used. cudarc panics at a function that a
/// library lacks, and every one that is called is in this release.
const OLDEST: Version = Version { major: 12, minor: 0 };

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

struct Cuda {
    context: Arc<CudaContext>,
    capability: Version,
    nvrtc: Nvrtc,
    target: Target,
    /// Those of `latest_op`.
    modules: HashMap<module::Key, module::Loaded>,
    latest_op: String,
}

impl Cuda {
    fn open(ordinal: usize, capability: Version, nvrtc: Nvrtc) -> Result<Self, String> {
        let target = nvrtc.target(capability)?;
        let context = CudaContext::new(ordinal).map_err(driver::explain)?;
        Ok(Self {
            context,
            capability,
            nvrtc,
            target,
            modules: HashMap::new(),
            latest_op: String::new(),
        })
    }
}

impl Runner for Cuda {
    fn run(
        &mut self,
        program: &Program,
        call: &Call,
        memory: &mut Memory,
        watch: &mut Stopwatch,
    ) -> Result<Ran, String> {
        match program {
            Program::Cuda(program) => self.launch(program, call, memory, watch),
            _ => Err("The CUDA backend runs only CUDA C++.".to_owned()),
        }
    }
}
