//! Compiling and loading a kernel, once for all the cases of a dtype.

use congruence_numerics::Call;
use congruence_schema::{Compilation, Dtype};
use cudarc::driver::{CudaFunction, DriverError};
use cudarc::nvrtc::Ptx;

use super::driver::explain;
use super::nvrtc::Compiled;
use super::{Cuda, parameters};
use crate::CudaProgram;

/// The source, options, entry point, arguments and dtype.
pub(super) type Key = (String, Vec<String>, String, Vec<String>, Dtype);

/// A function whose parameters fit its launch's arguments.
#[derive(Clone)]
pub(super) struct Loaded {
    /// It keeps its module loaded.
    pub function: CudaFunction,
    pub compilation: Compilation,
}

impl Cuda {
    pub(super) fn load(&mut self, program: &CudaProgram, call: &Call) -> Result<Loaded, String> {
        let CudaProgram { source, launch, options, .. } = program.clone();
        let key = (source, options, launch.entry, launch.args, call.dtype());
        if let Some(loaded) = self.modules.get(&key) {
            return Ok(loaded.clone());
        }
        let compiled = self.nvrtc.compile(program, call.dtype(), self.target)?;
        parameters::check(&compiled.ptx, &compiled.entry, &program.launch.args)?;
        let loaded = self.load_compiled(compiled).map_err(|error| {
            format!("The driver would not load the compiled kernel: {}.", explain(error))
        })?;
        // A run goes op by op, so an earlier op's modules would only take up memory.
        self.modules.retain(|_, _| self.latest_op == call.op().as_str());
        self.latest_op = call.op().as_str().to_owned();
        self.modules.insert(key, loaded.clone());
        Ok(loaded)
    }

    fn load_compiled(&self, compiled: Compiled) -> Result<Loaded, DriverError> {
        let Compiled { ptx, cubin, entry, mut compilation } = compiled;
        let image = cubin.map_or_else(|| Ptx::from_src(ptx), Ptx::from_binary);
        let function = self.context.load_module(image)?.load_function(&entry)?;
        compilation.compute_capability = Some(self.capability.to_string());
        compilation.registers = function.num_regs()?.try_into().ok();
        compilation.local_bytes = function.local_size_bytes()?.try_into().ok();
        Ok(Loaded { function, compilation })
    }
}
