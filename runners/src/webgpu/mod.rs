//! The WebGPU backend: WGSL through wgpu.

mod adapter;
mod dispatch;
pub(crate) mod kernels;
pub(crate) mod msl;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use congruence_numerics::{Call, Tensor};
use congruence_schema::{Device, Unavailable};

use crate::Program;
use crate::worker::serve::Runner;

pub(crate) struct WebGpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    description: Device,
    /// By source, entry point and arguments. A kernel serves all its cases from one compilation.
    pipelines: HashMap<(String, String, Vec<String>), wgpu::ComputePipeline>,
    /// The first error that the device reported. A worker is restarted after any.
    error: Arc<OnceLock<String>>,
}

impl WebGpu {
    pub(crate) fn open() -> Result<Self, Unavailable> {
        let (device, queue, description) = adapter::open()?;
        let error = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (Arc::clone(&error), Arc::clone(&error));
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| error.to_string().trim().to_owned());
        }));
        device.set_device_lost_callback(move |_, why| {
            on_loss.get_or_init(|| format!("The device was lost: {why}"));
        });
        Ok(Self { device, queue, description, pipelines: HashMap::new(), error })
    }

    fn check(&self) -> Result<(), String> {
        self.error.get().cloned().map_or(Ok(()), Err)
    }
}

impl Runner for WebGpu {
    fn device(&self) -> Device {
        self.description.clone()
    }

    fn run(&mut self, program: &Program, call: &Call, output: &mut Tensor) -> Result<(), String> {
        match program {
            Program::Wgsl { source, launch } => self.dispatch(source, launch, call, output),
            Program::Rust => Err("The WebGPU backend runs only WGSL.".to_owned()),
        }
    }
}
