//! The CPU backend. It interprets an op's formula, unless the op has a tuned kernel.
//!
//! Its `strict` math functions share only constants with the reference's. Lanes and threads always split
//! the outputs and never a sum, so the bits depend on neither the instruction set nor the thread count.

mod exp;
mod gemm;
mod lanes;
mod library;
mod parts;
mod runner;

use congruence_numerics::{CANONICAL_NAN, Call, Op};
use congruence_schema::Variant;
use pulp::Arch;
use rayon::prelude::*;

use self::parts::GRAIN;
pub(crate) use self::runner::{find, model};

pub(crate) struct Cpu {
    arch: Arch,
}

impl Cpu {
    /// Fills the output at this place among the op's. A whole number is held as its bits.
    fn compute(&self, call: &Call, variant: Variant, output: usize, out: &mut [f32]) {
        match call.op() {
            Op::Matmul | Op::Vecmat | Op::FusedMatmulBiasRelu => {
                gemm::matmul(self.arch, variant, call, out)
            }
            Op::Conv2d | Op::Conv3d if gemm::is_plain(call) => gemm::convolve(self.arch, call, out),
            Op::Exp if variant == Variant::Strict => exp::run(self.arch, call.floats("x"), out),
            _ => call.compute(Some(variant), output, out),
        }
        if variant == Variant::Strict && !call.op().signature().outputs[output].element.is_whole() {
            // This is so quick that waking a thread for less would cost more.
            out.par_chunks_mut(16 * GRAIN).for_each(|out| {
                self.arch.dispatch(
                    #[inline(always)]
                    || make_nans_canonical(out),
                );
            });
        }
    }
}

#[inline(always)]
fn make_nans_canonical(out: &mut [f32]) {
    for x in out {
        *x = if x.is_nan() { f32::from_bits(CANONICAL_NAN) } else { *x };
    }
}

#[cfg(test)]
mod tests;
