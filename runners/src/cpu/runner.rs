//! The CPU as a device: what it is called, and how its kernels reach memory.

use congruence_numerics::{POISON, instruction_set};
use congruence_schema::{Device, Dtype, Variant};
use half::{bf16, f16};
use pulp::{Simd, WithSimd};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use super::Cpu;
use crate::backend::{Found, Ran, Run, Runner};
use crate::{Adapter, Program};

pub(crate) fn find() -> Found {
    struct Width;
    impl WithSimd for Width {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }
    let cpu = Cpu { arch: instruction_set() };
    let (lanes, threads) = (cpu.arch.dispatch(Width), rayon::current_num_threads());
    let device = Device {
        model: model(),
        driver: format!("built-in Rust kernels (lanes: {lanes}, threads: {threads})"),
        software: false,
    };
    Found { adapter: Adapter { device, default: true }, open: Box::new(|| Ok(Box::new(cpu))) }
}

/// The processor's name.
pub(crate) fn model() -> String {
    let processors = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(processors).ok();
    let brand = system.as_ref().and_then(|system| Some(system.cpus().first()?.brand().trim()));
    brand.filter(|name| !name.is_empty()).unwrap_or(std::env::consts::ARCH).to_owned()
}

impl Runner for Cpu {
    fn run(&mut self, Run { program, call, memory, watch }: Run) -> Result<Ran, String> {
        let variant = match (program, call.op().formula()) {
            (Program::Rust, Some(_)) => Variant::Strict,
            (Program::RustNative, Some(_)) => Variant::Native,
            (Program::Library(library), _) => {
                return library.call(Run { program, call, memory, watch });
            }
            (&Program::TensorCore { gpu }, _) => {
                let output = call.on_tensor_cores(gpu).map_err(|why| format!("{why}."))?;
                memory.outputs()[0].tensor_mut().copy_from_slice(output.bytes());
                watch.ran();
                return Ok(Ran { widened: true, ..Ran::default() });
            }
            _ => return Err("The CPU backend runs only its own kernels and libraries.".to_owned()),
        };
        for (at, buffer) in call.output_places().zip(memory.outputs()) {
            let spec = &call.op().signature().outputs[at];
            let dtype = call.dtype_of(spec);
            let narrow: fn(f32) -> u16 = match dtype {
                Dtype::Float16 => |x| f16::from_f32(x).to_bits(),
                Dtype::Bfloat16 => |x| bf16::from_f32(x).to_bits(),
                _ if dtype == Dtype::Float32 || (spec.element.is_whole() && dtype.size() >= 4) => {
                    self.compute(call, variant, at, bytemuck::cast_slice_mut(buffer.tensor_mut()));
                    continue;
                }
                _ => {
                    let mut values = vec![0.0; buffer.tensor().len() / dtype.size()];
                    self.compute(call, variant, at, &mut values);
                    buffer.tensor_mut().copy_from_slice(call.stored_output(at, values).bytes());
                    continue;
                }
            };
            let out: &mut [u16] = bytemuck::cast_slice_mut(buffer.tensor_mut());
            let mut wide = vec![f32::from_bits(POISON); out.len()];
            self.compute(call, variant, at, &mut wide);
            let written = out.iter_mut().zip(wide).filter(|(_, x)| x.to_bits() != POISON);
            written.for_each(|(slot, x)| *slot = narrow(x));
        }
        watch.ran();
        // These kernels read the call's own tensors, so those are the ones to read back.
        for (name, tensor) in call.stored_inputs() {
            let copies = memory.buffers.iter_mut().filter(|buffer| buffer.name == name);
            copies.for_each(|buffer| buffer.tensor_mut().copy_from_slice(tensor.bytes()));
        }
        Ok(Ran { widened: call.dtype() != Dtype::Float32, ..Ran::default() })
    }
}
