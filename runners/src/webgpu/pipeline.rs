//! Compiling a shader.

use congruence_schema::Dtype;
use wgpu::{BindGroupLayout, BufferBindingType, Device};

use super::bindings::{self, Binding};
use super::shader::Shader;
use crate::Launch;

#[derive(Clone)]
pub(super) struct Compiled {
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: Vec<Binding>,
    pub measures_arrays: bool,
}

pub(super) fn compile(
    device: &Device,
    source: &str,
    launch: &Launch,
    dtype: Dtype,
) -> Result<Compiled, String> {
    // What this device lacks is for wgpu to say.
    let shader = Shader::parse(source, naga::valid::Capabilities::all())
        .map_err(|message| format!("The shader does not compile. {}", message.trim()))?;
    let bindings = bindings::assign(&shader, launch)?;
    let arguments = Vec::from_iter(bindings.iter().map(|binding| (binding.number, binding.kind)));
    let loop_guard = [(0, BufferBindingType::Storage { read_only: false })];
    let layouts = [layout(device, &arguments), layout(device, &loop_guard)];
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        bind_group_layouts: &layouts.each_ref().map(Some),
        ..Default::default()
    });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: Some(&layout),
        module: &module(device, source)?,
        entry_point: Some(&launch.entry),
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &shader.constants(dtype),
            ..Default::default()
        },
        cache: None,
    });
    Ok(Compiled { pipeline, bindings, measures_arrays: shader.measures_arrays() })
}

fn module(device: &Device, source: &str) -> Result<wgpu::ShaderModule, String> {
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
    // The device's own error only says that there was one.
    let mut messages = pollster::block_on(module.get_compilation_info()).messages.into_iter();
    match messages.find(|said| said.message_type == wgpu::CompilationMessageType::Error) {
        Some(error) => Err(format!("The shader does not compile. {}", error.message.trim())),
        None => Ok(module),
    }
}

/// Spelled out, because an inferred layout drops the bindings that go unused.
fn layout(device: &Device, kinds: &[(u32, BufferBindingType)]) -> BindGroupLayout {
    let entry = |&(binding, ty): &_| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let entries = &Vec::from_iter(kinds.iter().map(entry));
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
}
