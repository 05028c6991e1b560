//! Ops in which each output depends on the inputs at its own position.

use congruence_numerics::Call;
use congruence_schema::Op;
use pulp::{Arch, Simd};

use super::lanes::Lanes;
use super::parts::{self, Fill, GRAIN};

pub(super) fn run(arch: Arch, call: &Call, out: &mut [f32]) {
    parts::fill(arch, &Elementwise(call), out, GRAIN);
}

struct Elementwise<'a>(&'a Call);

impl Fill for Elementwise<'_> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, start: usize, out: &mut [f32]) {
        let call = self.0;
        // A macro and not a closure, which the compiler would be free to leave out of line.
        macro_rules! each {
            ($($input:ident),+ => $result:expr) => {{
                $(let $input = &call.floats(stringify!($input))[start..];)+
                for (step, out) in out.chunks_mut(S::F32_LANES).enumerate() {
                    $(let $input = Lanes::load(simd, &$input[step * S::F32_LANES..]);)+
                    $result.store(out);
                }
            }};
        }
        match call.op() {
            Op::Abs => each!(x => x.abs()),
            Op::Neg => each!(x => -x),
            Op::Exp => each!(x => x.exp()),
            Op::Relu => each!(x => x.relu()),
            Op::Sigmoid => each!(x => x.sigmoid()),
            Op::Tanh => each!(x => x.tanh()),
            Op::Silu => each!(x => x.silu()),
            Op::Mish => each!(x => x.mish()),
            Op::GeluErf => each!(x => x.gelu_erf()),
            Op::GeluTanh => each!(x => x.gelu_tanh()),
            Op::Scale => {
                let factor = call.real("factor");
                each!(x => x * factor);
            }
            Op::Add => each!(a, b => a + b),
            Op::Mul => each!(a, b => a * b),
            other => unreachable!("{other} is not elementwise"),
        }
    }
}
