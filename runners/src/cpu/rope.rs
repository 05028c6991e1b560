//! Rotary embedding. Each lane takes one pair, whose angle all heads share.

use std::f32::consts::SQRT_2;

use congruence_numerics::Call;
use congruence_numerics::math::constants::{ATANH, HIGH_HALF, LN2_HIGH, LN2_LOW};
use pulp::{Arch, Simd};

use super::lanes::Lanes;
use super::parts::{self, Fill};

pub(super) fn run(arch: Arch, call: &Call, out: &mut [f32]) {
    let [heads, dim] = call.numbers(["heads", "dim"]);
    parts::fill(arch, &Rope(call), out, parts::whole(heads * dim));
}

struct Rope<'a>(&'a Call);

impl Fill for Rope<'_> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, start: usize, out: &mut [f32]) {
        let call = self.0;
        let [heads, dim, interleaved, offset] = call.numbers(["heads", "dim", "layout", "offset"]);
        // From one pair to the next, and from a pair's first element to its second.
        let (stride, partner) = if interleaved == 1 { (2, 1) } else { (1, dim / 2) };
        let (x, token) = (&call.floats("x")[start..], heads * dim);
        let (log, log_rest) = logarithm(simd, call.real("base"));
        for pair in (0..dim / 2).step_by(S::F32_LANES) {
            let exponent = -(Lanes::gather(simd, |lane| (2 * (pair + lane)) as f32) / dim as f32);
            let head = exponent.keep_bits(HIGH_HALF);
            let frequency = (head * log).exp_plus((exponent - head) * log + exponent * log_rest);
            let span = (dim / 2 - pair - 1) * stride + 1;
            for (step, (x, out)) in x.chunks(token).zip(out.chunks_mut(token)).enumerate() {
                let (sin, cos) = (frequency * (start / token + step + offset) as f32).sin_cos();
                for first in (pair * stride..token).step_by(dim) {
                    let a = Lanes::load_every(simd, &x[first..], stride);
                    let b = Lanes::load_every(simd, &x[first + partner..], stride);
                    (a * cos - b * sin).store_every(&mut out[first..][..span], stride);
                    (a * sin + b * cos).store_every(&mut out[first + partner..][..span], stride);
                }
            }
        }
    }
}

/// ln(base), for a base of at least 1, as a twelve-bit part and the rest.
#[inline(always)]
fn logarithm<S: Simd>(simd: S, base: f32) -> (Lanes<S>, Lanes<S>) {
    let (mut fraction, mut twos) = (base, 0.0);
    while fraction > SQRT_2 {
        (fraction, twos) = (fraction / 2.0, twos + 1.0);
    }
    let whole = Lanes::splat(simd, twos * LN2_HIGH);
    let head = whole.keep_bits(HIGH_HALF);
    let atanh = whole.all((fraction - 1.0) / (fraction + 1.0)).odd_series(&ATANH);
    (head, whole - head + twos * LN2_LOW + atanh * 2.0)
}
