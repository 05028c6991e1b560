//! A tuned `strict` exp. A sweep runs it on all 2^32 inputs.

use congruence_numerics::math::constants::*;
use pulp::{Arch, Simd};

use super::lanes::Lanes;
use super::parts::{self, Fill, GRAIN};

/// Under this the result is less than half of the least subnormal.
const VANISHING: f32 = -105.0;

/// The two columns of `EXP_TABLE`.
const ENTRIES: [f32; 32] = columns()[0];
const CORRECTIONS: [f32; 32] = columns()[1];

const fn columns() -> [[f32; 32]; 2] {
    let (mut columns, mut row) = ([[0.0; 32]; 2], 0);
    while row < EXP_TABLE.len() {
        (columns[0][row], columns[1][row]) = EXP_TABLE[row];
        row += 1;
    }
    columns
}

pub(super) fn run(arch: Arch, x: &[f32], out: &mut [f32]) {
    // This is so quick that waking a thread for less would cost more.
    parts::fill(arch, &Exp(x), out, 16 * GRAIN);
}

struct Exp<'a>(&'a [f32]);

impl Fill for Exp<'_> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, start: usize, out: &mut [f32]) {
        for (x, out) in self.0[start..].chunks(S::F32_LANES).zip(out.chunks_mut(S::F32_LANES)) {
            exp(Lanes::load(simd, x)).store(out);
        }
    }
}

#[inline(always)]
fn exp<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    // Underflow is slow on many processors, so what changes no bit is zero from the start.
    let x = x.zero_where(x.abs(), EXP_NEGLIGIBLE).clamped(EXP_LEAST, EXP_MOST);
    let rounded = x * STEPS_PER_UNIT + ROUNDER;
    let (entry, correction) = (rounded.look_up(&ENTRIES), rounded.look_up(&CORRECTIONS));
    let steps = rounded - ROUNDER;
    let (coarse, small) = (x - steps * STEP_HIGH, correction - steps * STEP_LOW);
    let (r, [square, cube, fourth]) = (coarse + small, EXP_NEAR_ZERO);
    let fine = small + r * r * ((r * fourth + cube) * r + square);
    // The nearest whole numbers to these are steps / 32 and half of that, each rounded down.
    let twos = (steps - 15.5) * (1.0 / 32.0) + ROUNDER - ROUNDER;
    let half = twos * 0.5 - 0.25 + ROUNDER - ROUNDER;
    (entry + entry * (coarse + fine)).zero_where(x, VANISHING) * two_to(half) * two_to(twos - half)
}

#[inline(always)]
fn two_to<S: Simd>(power: Lanes<S>) -> Lanes<S> {
    (power + (ROUNDER + 127.0)).low_bits_as_exponent()
}
