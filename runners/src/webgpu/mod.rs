//! The WebGPU backend: WGSL through wgpu.

mod adapter;
mod bindings;
pub(crate) mod dispatch;
mod pipeline;
pub(crate) mod shader;
mod timer;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use congruence_numerics::Call;

pub(crate) use self::adapter::find;
use crate::Program;
use crate::backend::{Ran, Runner};
use crate::memory::Memory;
use crate::stopwatch::Stopwatch;

struct WebGpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// Those of `latest_op`.
    pipelines: HashMap<pipeline::Key, pipeline::Compiled>,
    latest_op: String,
    /// The first error that the device reported. A worker is restarted after any.
    error: Arc<OnceLock<String>>,
}

impl WebGpu {
    fn open(adapter: &wgpu::Adapter) -> Result<Self, String> {
        // A user's shader may enable the first two.
        let wanted =
            wgpu::Features::SHADER_F16 | wgpu::Features::SUBGROUP | wgpu::Features::TIMESTAMP_QUERY;
        let request = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&request))
            .map_err(|error| error.to_string())?;
        let error = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (Arc::clone(&error), Arc::clone(&error));
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| error.to_string().trim().to_owned());
        }));
        device.set_device_lost_callback(move |_, why| {
            on_loss.get_or_init(|| format!("The device was lost: {why}"));
        });
        Ok(Self { device, queue, pipelines: HashMap::new(), latest_op: String::new(), error })
    }

    fn check(&self) -> Result<(), String> {
        self.error.get().cloned().map_or(Ok(()), Err)
    }
}

impl Runner for WebGpu {
    fn run(
        &mut self,
        program: &Program,
        call: &Call,
        memory: &mut Memory,
        watch: &mut Stopwatch,
    ) -> Result<Ran, String> {
        match program {
            Program::Wgsl { source, launch } => self.dispatch(source, launch, call, memory, watch),
            _ => Err("The WebGPU backend runs only WGSL.".to_owned()),
        }
    }
}
