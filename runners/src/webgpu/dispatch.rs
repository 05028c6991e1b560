//! One launch of one shader.
//!
//! In group 0, the tensors are storage buffers at bindings 0, 1, … in the order of the launch's
//! arguments, and the scalars are the fields of one uniform struct at the next binding. Group 1
//! holds the loop guard of `kernels/wgsl/loop_guard.wgsl`, which a shader is free to leave out.

use congruence_numerics::{Call, Tensor};
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{BufferBindingType, BufferUsages};

use super::WebGpu;
use crate::Launch;
use crate::kernel::Argument;

/// The loop guard's number of turns, and its unraised flag.
const LOOP_GUARD: [u32; 2] = [3, 0];

const WRITTEN: BufferBindingType = BufferBindingType::Storage { read_only: false };

type Group = Vec<(BufferBindingType, wgpu::Buffer)>;

impl WebGpu {
    pub(super) fn dispatch(
        &mut self,
        source: &str,
        launch: &Launch,
        call: &Call,
        output: &mut Tensor,
    ) -> Result<(), String> {
        let (arguments, [x, y, z]) = (launch.arguments(call)?, launch.groups(call)?);
        let result = self.upload(WRITTEN, output.bytes())?;
        let guard = self.upload(WRITTEN, bytemuck::cast_slice(&LOOP_GUARD))?;
        let groups = [self.bind(&arguments, &result)?, vec![(WRITTEN, guard.clone())]];
        let pipeline = self.pipeline(source, launch, &groups)?;

        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        for (index, group) in (0..).zip(&groups) {
            let entries: Vec<_> = (0..)
                .zip(group)
                .map(|(binding, (_, buffer))| wgpu::BindGroupEntry {
                    binding,
                    resource: buffer.as_entire_binding(),
                })
                .collect();
            let layout = &pipeline.get_bind_group_layout(index);
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
            pass.set_bind_group(index, &self.device.create_bind_group(&descriptor), &[]);
        }
        pass.dispatch_workgroups(x, y, z);
        drop(pass);
        self.queue.submit([encoder.finish()]);

        let mut guard_after = LOOP_GUARD;
        self.download(&guard, bytemuck::cast_slice_mut(&mut guard_after))?;
        if guard_after != LOOP_GUARD {
            return Err(
                "The driver cut the shader's loops short, so its output says nothing of the \
                        kernel. Mesa's software driver stops after 65,535 iterations."
                    .to_owned(),
            );
        }
        self.download(&result, output.bytes_mut())
    }

    fn bind(&self, arguments: &[Argument], result: &wgpu::Buffer) -> Result<Group, String> {
        let (mut group, mut scalars) = (Group::new(), Vec::new());
        for argument in arguments {
            match argument {
                Argument::Input(tensor) => {
                    // A binding cannot be empty, so an input that was left out gets one element.
                    let bytes = tensor.map_or(&[0; 4][..], Tensor::bytes);
                    let kind = BufferBindingType::Storage { read_only: true };
                    group.push((kind, self.upload(kind, bytes)?));
                }
                Argument::Output => group.push((WRITTEN, result.clone())),
                Argument::Scalar(bits) => scalars.push(*bits),
            }
        }
        if !scalars.is_empty() {
            // OpenGL rounds a uniform block up to 16 bytes.
            scalars.resize(scalars.len().next_multiple_of(4), 0);
            let kind = BufferBindingType::Uniform;
            group.push((kind, self.upload(kind, bytemuck::cast_slice(&scalars))?));
        }
        Ok(group)
    }

    fn pipeline(
        &mut self,
        source: &str,
        launch: &Launch,
        groups: &[Group; 2],
    ) -> Result<wgpu::ComputePipeline, String> {
        let key = (source.to_owned(), launch.entry.clone(), launch.args.clone());
        if let Some(pipeline) = self.pipelines.get(&key) {
            return Ok(pipeline.clone());
        }
        let layouts = groups.each_ref().map(|group| self.layout(group));
        let layout = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &layouts.each_ref().map(Some),
            ..Default::default()
        });
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&layout),
            module: &self.compile(source)?,
            entry_point: Some(&launch.entry),
            compilation_options: Default::default(),
            cache: None,
        });
        self.check()?;
        self.pipelines.insert(key, pipeline.clone());
        Ok(pipeline)
    }

    fn compile(&self, source: &str) -> Result<wgpu::ShaderModule, String> {
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let module =
            self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        // The device's own error only says that there was one.
        let mut messages = pollster::block_on(module.get_compilation_info()).messages.into_iter();
        match messages.find(|said| said.message_type == wgpu::CompilationMessageType::Error) {
            Some(error) => Err(format!("The shader does not compile. {}", error.message.trim())),
            None => Ok(module),
        }
    }

    /// Spelled out, because an inferred layout drops the bindings that go unused.
    fn layout(&self, group: &Group) -> wgpu::BindGroupLayout {
        let entry = |(binding, &(ty, _))| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> = (0..).zip(group).map(entry).collect();
        self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: None,
            entries: &entries,
        })
    }

    fn upload(&self, kind: BufferBindingType, contents: &[u8]) -> Result<wgpu::Buffer, String> {
        let limit = self.device.limits().max_storage_buffer_binding_size;
        if contents.len() as u64 > limit {
            return Err(format!(
                "A tensor of {} bytes is over this device's limit of {limit}.",
                contents.len()
            ));
        }
        let usage = match kind {
            BufferBindingType::Uniform => BufferUsages::UNIFORM,
            BufferBindingType::Storage { .. } => BufferUsages::STORAGE | BufferUsages::COPY_SRC,
        };
        Ok(self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage }))
    }

    fn download(&self, buffer: &wgpu::Buffer, into: &mut [u8]) -> Result<(), String> {
        let staging = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: buffer.size(),
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, None);
        self.queue.submit([encoder.finish()]);

        let unreadable =
            |error: &dyn std::error::Error| format!("The output could not be read: {error}.");
        let (sender, mapped) = std::sync::mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        // The collector keeps the time.
        self.device
            .poll(wgpu::PollType::wait_indefinitely())
            .map_err(|error| unreadable(&error))?;
        self.check()?;
        mapped.recv().map_err(|error| unreadable(&error))?.map_err(|error| unreadable(&error))?;
        into.copy_from_slice(&staging.get_mapped_range(..).map_err(|error| unreadable(&error))?);
        Ok(())
    }
}
