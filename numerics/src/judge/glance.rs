//! A vectorised look at 64 pairs of f32, which shows that none of them changes any maximum.
//!
//! Every limit is rounded to the safe side. A word that comes near one is left to the exact code.

use super::difference::{Difference, Line, Terms};
use crate::places::WORD;

/// Values of one sign that are fewer steps apart lie within a factor of two, so their difference is
/// exact. As integers, the bits of finite values of opposite signs are further apart than this.
const NEAR: u64 = 1 << 22;

/// More than the bit length of so many steps.
pub(super) const STEP_BITS: usize = 32;

/// Below this gap a limit may have been rounded among the subnormals.
const TINY: f32 = 16.0 * f32::MIN_POSITIVE;

/// What an element must keep within, to add nothing but its count.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    steps: u32,
    gap: f32,
    rel: f32,
    /// The absolute and the relative part of each.
    lines: [[f32; 2]; 2],
}

/// One word.
pub(super) struct Glance {
    /// Whether any element is near a limit or past it.
    pub loud: bool,
    /// Whether any is more than one step apart.
    pub far: bool,
    /// Which differ.
    pub mask: u64,
    pub gaps: [f32; WORD],
}

impl Limits {
    pub(super) fn new(so_far: &Difference, terms: Terms) -> Self {
        let rest = Line { abs: so_far.rest_max, rel: terms.usual_rel };
        let declared = terms.line.filter(|_| !so_far.crossed).unwrap_or(rest);
        // The margin covers the roundings of a line, here in f32 and in the exact code in f64.
        let safely = |x: f64| at_most(x * (1.0 - 1e-6));
        Self {
            steps: so_far.max_ulp.min(NEAR) as u32,
            gap: at_most(so_far.least_kept().min(so_far.abs_max)),
            rel: safely(so_far.rel_max),
            lines: [rest, declared].map(|line| [safely(line.abs), safely(line.rel)]),
        }
    }

    /// Also holds every gap to `most`. What it finds is of use only if the word is not loud.
    #[inline(always)]
    pub(super) fn glance(&self, [ours, stock]: [&[f32; WORD]; 2], most: f32) -> Glance {
        let (most, [first, second]) = (if most < self.gap { most } else { self.gap }, self.lines);
        let (mut differs, mut gaps, mut loud, mut far) = ([0_u8; WORD], [0.0; WORD], false, false);
        for at in 0..WORD {
            let (steps, size) = (steps(ours[at], stock[at]), stock[at].abs());
            let gap = if steps == 0 { 0.0 } else { (ours[at] - stock[at]).abs() };
            // A NaN fails each of these.
            let is_quiet = (steps <= self.steps)
                & (gap >= TINY)
                & (gap <= most)
                & (gap <= self.rel * size)
                & (gap <= first[0] + first[1] * size)
                & (gap <= second[0] + second[1] * size);
            loud |= (steps != 0) & !is_quiet;
            far |= steps > 1;
            (differs[at], gaps[at]) = (u8::from(steps != 0), gap);
        }
        // The product gathers the lowest bit of each of eight bytes in the highest byte.
        let mut mask = 0;
        for (at, &bytes) in differs.as_chunks().0.iter().enumerate() {
            mask |= u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * at);
        }
        Glance { loud, far, mask, gaps }
    }
}

/// Counts a quiet word's differing elements by the bit length of their steps.
#[inline(always)]
pub(super) fn count([ours, stock]: [&[f32; WORD]; 2], differing: u32, into: &mut [u64; STEP_BITS]) {
    let (mut left, mut bucket) = (differing, 1);
    while left > 0 {
        let mut further = 0;
        for at in 0..WORD {
            further += u32::from(steps(ours[at], stock[at]) >> bucket != 0);
        }
        into[bucket % STEP_BITS] += u64::from(left - further);
        (left, bucket) = (further, bucket + 1);
    }
}

#[inline(always)]
fn steps(a: f32, b: f32) -> u32 {
    a.to_bits().abs_diff(b.to_bits())
}

/// The greatest finite f32 that is no greater.
#[inline(always)]
pub(super) fn at_most(x: f64) -> f32 {
    let near = (x as f32).min(f32::MAX);
    if f64::from(near) > x { near.next_down() } else { near }
}
