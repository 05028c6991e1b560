//! Runs kernels. Each backend lives in a worker process, because drivers crash and hang. Nothing
//! here judges an output.

mod cpu;
mod expression;
mod kernel;
mod webgpu;
mod worker;

pub use kernel::{BUILT_IN_BACKENDS, BUILT_IN_OPS, Kernel, Launch, Program};
pub use webgpu::msl::{NAGA_VERSION, lower_to_msl};
pub use worker::serve::serve;
pub use worker::{Fault, StartError, Worker, WorkerCommand};
