//! A vectorised look at 64 pairs of f32, which shows that none of them changes any maximum.
//!
//! Every limit is rounded to the safe side. A word that comes near one is left to the exact code.

use super::difference::{Difference, Line, Terms};
use crate::tensor::places::WORD;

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
    /// The absolute and the relative part of each, unless `rel` keeps a gap under both.
    lines: Option<[[f32; 2]; 2]>,
}

/// One word.
pub(super) struct Prefilter {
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
        let rel = safely(so_far.rel_max);
        let lines = [rest, declared].map(|line| [safely(line.abs), safely(line.rel)]);
        Self {
            steps: so_far.max_ulp.min(NEAR) as u32,
            gap: at_most(so_far.least_kept().min(so_far.abs_max)),
            rel,
            lines: lines.iter().any(|&[_, slope]| slope < rel).then_some(lines),
        }
    }

    /// Also holds every gap to `most`. What it finds is of use only if the word is not loud.
    #[inline(always)]
    pub(super) fn prefilter(&self, [ours, stock]: [&[f32; WORD]; 2], most: f32) -> Prefilter {
        let most = lesser(most, self.gap);
        let (mut gaps, mut stray, mut furthest, mut mask) = ([0.0; WORD], 0, 0, 0);
        // By halves, so that a lane of the mask is as wide as an element.
        for from in [0, WORD / 2] {
            let mut half = 0_u32;
            for bit in 0..WORD / 2 {
                let (ours, stock) = (ours[from + bit], stock[from + bit]);
                let (steps, gap) = (steps(ours, stock), (ours - stock).abs());
                // A NaN, an infinity and a zero fail this.
                let is_quiet = (gap >= TINY) & (gap <= lesser(self.rel * stock.abs(), most));
                stray |= if is_quiet { 0 } else { steps };
                half |= if steps == 0 { 0 } else { 1 << bit };
                furthest = steps.max(furthest);
                gaps[from + bit] = if is_quiet { gap } else { 0.0 };
            }
            mask |= u64::from(half) << from;
        }
        let mut loud = (stray != 0) | (furthest > self.steps);
        if let Some([first, second]) = self.lines {
            for at in 0..WORD {
                let size = stock[at].abs();
                let limit = lesser(first[0] + first[1] * size, second[0] + second[1] * size);
                loud |= gaps[at] > limit;
            }
        }
        Prefilter { loud, far: furthest > 1, mask, gaps }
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

/// `b` if either is NaN, which makes it one instruction.
#[inline(always)]
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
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
