//! Runs kernels. Each device lives in a worker process, because drivers crash and hang. Nothing
//! here judges an output.

mod backend;
mod built_in;
mod child;
mod cpu;
mod cuda;
#[cfg(test)]
mod emulation;
mod expression;
mod kernel;
mod launch;
mod library;
mod memory;
mod metal;
mod stopwatch;
mod task;
mod webgpu;
mod worker;

pub use backend::Adapter;
pub use built_in::{BUILT_IN_BACKENDS, BUILT_IN_OPS};
pub use child::Supervised;
pub use child::memory::{InvalidMemoryLimit, MemoryLimit};
pub use child::reaper::{Cleanup, Reaper};
pub use child::secrets::{keep_password_secret, keep_secret, redact, redact_output};
pub use kernel::{CudaProgram, CudaText, Kernel, Program};
pub use launch::Launch;
pub use library::{LibraryProgram, Returns};
pub use memory::Breach;
pub use metal::msl::{NAGA_VERSION, lower_to_msl};
pub use metal::{MathMode, MetalProgram, MslProgram};
pub use stopwatch::Spent;
pub use task::{Foreign, Task};
pub use webgpu::shader::workgroup_size;
pub use worker::invocation::Invocation;
pub use worker::serve::{serve, serve_choice};
pub use worker::{Choice, Fault, Observed, StartError, Worker, WorkerCommand};
