//! The CUDA backend: CUDA C++ through NVRTC and the driver API, both loaded when first needed.

mod driver;
mod for_nvcc;
mod launch;
mod nvrtc;
mod parameters;
#[cfg(test)]
mod tests;
mod unit;

use std::sync::Arc;

use congruence_schema::Compilation;
use cudarc::driver::{CudaContext, CudaFunction};

pub(crate) use self::driver::find;
use self::nvrtc::{Nvrtc, Target};
use crate::backend::Cache;

/// A release of CUDA, or a compute capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{major}.{minor}")]
struct Version {
    major: i32,
    minor: i32,
}

/// The oldest release of the driver and of NVRTC that is used. cudarc panics at a function that a
/// library lacks, and every one that is called is in this release.
const OLDEST: Version = Version { major: 12, minor: 0 };

struct Cuda {
    context: Arc<CudaContext>,
    capability: Version,
    nvrtc: Nvrtc,
    target: Target,
    /// A function keeps its module loaded. Its parameters fit its launch's arguments.
    functions: Cache<(CudaFunction, Compilation)>,
}

impl Cuda {
    fn open(ordinal: usize, capability: Version, nvrtc: Nvrtc) -> Result<Self, String> {
        let target = nvrtc.target(capability)?;
        let context = CudaContext::new(ordinal).map_err(driver::explain)?;
        Ok(Self { context, capability, nvrtc, target, functions: Cache::new() })
    }
}
