//! Runs kernels. Each device lives in a worker process, because drivers crash and hang. Nothing
//! here judges an output.

// Each module uses only those above it.
mod child;

mod stopwatch;

mod memory;

mod launch;

mod program;

mod render;

mod built_in;

mod backend;

mod cpu;

mod cuda;

mod webgpu;

mod metal;

mod worker;

#[cfg(test)]
mod emulation;

pub use backend::Adapter;
pub use child::Supervised;
pub use child::memory::MemoryLimit;
pub use child::reaper::{Cleanup, Reaper};
pub use child::secrets::{keep_password_secret, keep_secret, redact, redact_output};
pub use launch::Launch;
pub use memory::Breach;
pub use metal::msl::{NAGA_VERSION, lower_to_msl, lower_to_msl_in};
pub use program::{
    CudaProgram, CudaText, Kernel, LibraryProgram, MathMode, MetalProgram, MslProgram, Program,
    Returns,
};
pub use render::with_storage;
pub use stopwatch::Spent;
pub use webgpu::shader::workgroup_size;
pub use worker::invocation::Invocation;
pub use worker::serve::serve;
pub use worker::{Choice, Fault, Observed, StartError, Worker, WorkerCommand};
