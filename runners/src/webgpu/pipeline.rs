//! Compiling a shader, once for all the cases of a dtype.

use congruence_numerics::Call;
use congruence_schema::Dtype;
use wgpu::BufferBindingType;

use super::WebGpu;
use super::bindings::{self, Binding};
use super::shader::Shader;
use crate::Launch;

/// The source, entry point, arguments and dtype.
pub(super) type Key = (String, String, Vec<String>, Dtype);

#[derive(Clone)]
pub(super) struct Compiled {
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: Vec<Binding>,
    pub measures_arrays: bool,
}

impl WebGpu {
    pub(super) fn pipeline(
        &mut self,
        source: &str,
        launch: &Launch,
        call: &Call,
    ) -> Result<Compiled, String> {
        let key = (source.to_owned(), launch.entry.clone(), launch.args.clone(), call.dtype());
        if let Some(compiled) = self.pipelines.get(&key) {
            return Ok(compiled.clone());
        }
        // What this device lacks is for wgpu to say.
        let shader = Shader::parse(source, naga::valid::Capabilities::all())
            .map_err(|message| format!("The shader does not compile. {}", message.trim()))?;
        let bindings = bindings::assign(&shader, launch)?;
        let layouts = [
            self.layout(bindings.iter().map(|binding| (binding.number, binding.kind))),
            self.layout([(0, BufferBindingType::Storage { read_only: false })]),
        ];
        let layout = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &layouts.each_ref().map(Some),
            ..Default::default()
        });
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&layout),
            module: &self.module(source)?,
            entry_point: Some(&launch.entry),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &shader.constants(call.dtype()),
                ..Default::default()
            },
            cache: None,
        });
        self.check()?;
        let compiled = Compiled { pipeline, bindings, measures_arrays: shader.measures_arrays() };
        // A run goes op by op, so an earlier op's pipelines would only take up memory.
        self.pipelines.retain(|_, _| self.latest_op == call.op().as_str());
        self.latest_op = call.op().as_str().to_owned();
        self.pipelines.insert(key, compiled.clone());
        Ok(compiled)
    }

    fn module(&self, source: &str) -> Result<wgpu::ShaderModule, String> {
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
    fn layout(
        &self,
        kinds: impl IntoIterator<Item = (u32, BufferBindingType)>,
    ) -> wgpu::BindGroupLayout {
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> = kinds.into_iter().map(entry).collect();
        self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: None,
            entries: &entries,
        })
    }
}
