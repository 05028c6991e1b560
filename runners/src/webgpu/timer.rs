//! The device's timestamps around one compute pass.

use super::WebGpu;

pub(super) struct Timer {
    queries: wgpu::QuerySet,
    ticks: wgpu::Buffer,
}

impl Timer {
    /// Unless the device has none.
    pub(super) fn new(device: &wgpu::Device) -> Option<Self> {
        device.features().contains(wgpu::Features::TIMESTAMP_QUERY).then(|| Self {
            queries: device.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2,
            }),
            ticks: device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: size_of::<[u64; 2]>() as u64,
                usage: wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC,
                mapped_at_creation: false,
            }),
        })
    }

    pub(super) fn writes(&self) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        }
    }

    /// The nanoseconds between the two, once the pass is over.
    pub(super) fn read(&self, gpu: &WebGpu) -> Result<f64, String> {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.resolve_query_set(&self.queries, 0..2, &self.ticks, 0);
        gpu.queue.submit([encoder.finish()]);
        let mut ticks = [0_u64; 2];
        gpu.download(&self.ticks, bytemuck::cast_slice_mut(&mut ticks))?;
        Ok(ticks[1].saturating_sub(ticks[0]) as f64 * f64::from(gpu.queue.get_timestamp_period()))
    }
}
