//! The CPU backend: `strict` kernels, vectorised and threaded.
//!
//! They share only constants with the reference. Lanes and threads always split the outputs and
//! never a sum, so the bits depend on neither the instruction set nor the thread count.

mod elementwise;
mod functions;
mod gemm;
mod lanes;
mod layout;
mod parts;
mod rope;
mod rows;

use congruence_numerics::{Call, Tensor};
use congruence_schema::{Device, Op};
use pulp::{Arch, Simd, WithSimd};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::Program;
use crate::worker::serve::Runner;

pub(crate) struct Cpu {
    arch: Arch,
}

impl Cpu {
    pub(crate) fn new() -> Self {
        Self { arch: Arch::new() }
    }

    fn compute(&self, call: &Call, out: &mut [f32]) -> Result<(), String> {
        use Op::*;
        let kernel = match call.op() {
            Abs | Neg | Exp | Relu | Sigmoid | Tanh | Silu | Mish | GeluErf | GeluTanh | Scale
            | Add | Mul => elementwise::run,
            ReduceSum | ReduceMean | ReduceMax | Softmax | LayerNorm | RmsNorm => rows::run,
            Matmul | Vecmat | FusedMatmulBiasRelu => gemm::matmul,
            Conv2d => gemm::conv2d,
            CausalMask => layout::causal_mask,
            MaxPool2d => layout::max_pool2d,
            Upsample => layout::upsample,
            Embed => layout::embed,
            Rope => rope::run,
            op => return Err(format!("The CPU backend has no kernel for {op}.")),
        };
        kernel(self.arch, call, out);
        Ok(())
    }
}

impl Runner for Cpu {
    fn device(&self) -> Device {
        struct Width;
        impl WithSimd for Width {
            type Output = usize;

            fn with_simd<S: Simd>(self, _: S) -> usize {
                S::F32_LANES
            }
        }
        let processors = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system = System::new_with_specifics(processors).ok();
        let brand = system.as_ref().and_then(|system| Some(system.cpus().first()?.brand().trim()));
        let brand = brand.filter(|name| !name.is_empty());
        let (lanes, threads) = (self.arch.dispatch(Width), rayon::current_num_threads());
        Device {
            model: brand.unwrap_or(std::env::consts::ARCH).to_owned(),
            driver: format!("built-in Rust kernels (lanes: {lanes}, threads: {threads})"),
            software: false,
        }
    }

    fn run(&mut self, program: &Program, call: &Call, output: &mut Tensor) -> Result<(), String> {
        match (program, output.as_f32_mut()) {
            (Program::Rust, Some(out)) => self.compute(call, out),
            _ => Err("The CPU backend runs only its own float32 kernels.".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests;
