//! The vectorised figures of one run of two float outputs.

use std::ops::{Add, BitAnd, BitXor, Not};

use bytemuck::Pod;
use pulp::{Simd, WithSimd};

use super::difference::{Line, Terms};
use crate::Format;
use crate::float::simd::{instruction_set, prefetch, widest};
use crate::tensor::decode::RUN;
use crate::tensor::places::{WORD, packed};

/// How many partial sums each sum is split into, whatever the width of a vector.
const LANES: usize = 8;

/// How many bytes ahead memory is asked for, since the processor's own prefetcher stops at each page.
pub(super) const AHEAD: usize = 4096;

/// The bits of one element.
pub(super) trait Word:
    Pod
    + Ord
    + Into<u64>
    + Add<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
    fn of(bits: u64) -> Self;
    fn distance(self, other: Self) -> Self;
}

macro_rules! words {
    ($($word:ty),+) => {$(
        impl Word for $word {
            #[inline(always)]
            fn of(bits: u64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn distance(self, other: Self) -> Self {
                self.abs_diff(other)
            }
        }
    )+};
}
words!(u8, u16, u32, u64);

/// The bits of a format's landmarks.
#[derive(Clone, Copy)]
pub(super) struct Marks<W> {
    pub sign: W,
    pub greatest: W,
    /// Or the greatest value, in a format that has none. Any size above it is a NaN.
    pub infinity: W,
}

impl<W: Word> Marks<W> {
    pub(super) fn of(format: Format) -> Self {
        let infinity = if format == Format::E4m3 { format.greatest() } else { f64::INFINITY };
        let [sign, greatest, infinity] =
            [-0.0, format.greatest(), infinity].map(|x| W::of(format.encode(x)));
        Self { sign, greatest, infinity }
    }
}

/// What the bits of a run show.
pub(super) struct Steps<W> {
    /// How many steps of the format each pair is apart.
    pub each: [W; RUN],
    pub furthest: W,
    /// Which pairs are any steps apart.
    pub masks: [u64; RUN / WORD],
    /// Whether a differing pair is [odd](super::odd). Then the above mean nothing.
    pub is_odd: bool,
    /// How many pairs differ or are neither zero nor past the finite values.
    pub content: u64,
}

impl<W: Word> Steps<W> {
    pub(super) fn new() -> Self {
        let zero = W::zeroed();
        Self { each: [zero; RUN], furthest: zero, masks: [0; _], is_odd: false, content: 0 }
    }

    pub(super) fn measure(&mut self, [ours, stock]: [&[W; RUN]; 2], marks: Marks<W>) {
        let Marks { sign, greatest, infinity, .. } = marks;
        widest(
            #[inline(always)]
            || {
                let (zero, one, mut flags) = (W::zeroed(), W::of(1), [0; RUN]);
                let (mut furthest, mut odd, mut content) = (zero, zero, 0_u16);
                for at in 0..RUN {
                    let (a, b) = (ours[at], stock[at]);
                    let (from, to) = (a & !sign, b & !sign);
                    let steps = if (a ^ b) & sign == zero { from.distance(to) } else { from + to };
                    let is_odd = (a != b) & ((steps == zero) | (from > infinity) | (to > greatest));
                    odd = odd.max(if is_odd { one } else { zero });
                    content += u16::from((steps != zero) | ((to != zero) & (to <= greatest)));
                    (self.each[at], flags[at]) = (steps, u8::from(steps != zero));
                    furthest = furthest.max(steps);
                }
                self.masks = packed(&flags);
                (self.furthest, self.is_odd, self.content) =
                    (furthest, odd != zero, content.into());
            },
        );
    }

    /// Counts the differing pairs by the bit length of their steps.
    pub(super) fn count(&self, mut count: impl FnMut(usize, u64)) {
        widest(
            #[inline(always)]
            || {
                let mut left: u32 = self.masks.iter().map(|mask| mask.count_ones()).sum();
                // From the longest down, since far pairs fill few buckets and near ones have few.
                let (mut bucket, mut longer) = (self.furthest.into().ilog2() as usize + 1, 0);
                while left > 0 && bucket > 1 {
                    let (least, mut reaching) = (W::of(1 << (bucket - 1)), 0_u16);
                    for &steps in &self.each {
                        reaching += u16::from(steps >= least);
                    }
                    let own = u32::from(reaching) - longer;
                    count(bucket, own.into());
                    (left, longer, bucket) = (left - own, longer + own, bucket - 1);
                }
                count(1, left.into());
            },
        );
    }
}

/// Sums over the runs so far.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Sums {
    /// Of the squares of the gaps.
    pub squares: [f64; LANES],
    /// Of those of the oracle's finite values.
    pub sizes: [f64; LANES],
    /// Of those of the shares.
    pub shares: [f64; LANES],
}

/// The greatest of each figure in one run.
pub(super) struct Peaks {
    pub gap: f64,
    /// A gap over the oracle's value, or over the least normal one if that is greater.
    pub share: f64,
    /// A gap where it is.
    pub among_subnormals: f64,
    /// A gap less the dtype's usual relative tolerance.
    pub rest: f64,
    /// A gap less the declared line.
    pub over: f64,
}

/// A run's values. Those of the candidate become the gaps.
#[repr(align(64))]
pub(super) struct Values(pub [[f64; RUN]; 2]);

impl Values {
    /// For a run that has no odd pair. `following` has the bytes of each side from this run on.
    pub(super) fn measure<W>(
        &mut self,
        sums: &mut Sums,
        terms: Terms,
        following: [&[W]; 2],
    ) -> Peaks {
        let ahead = following.map(|it| it.as_ptr().cast::<u8>().wrapping_add(AHEAD));
        instruction_set().dispatch(Pass { values: self, sums, terms, ahead, size: size_of::<W>() })
    }
}

struct Pass<'a> {
    values: &'a mut Values,
    sums: &'a mut Sums,
    terms: Terms,
    ahead: [*const u8; 2],
    size: usize,
}

impl WithSimd for Pass<'_> {
    type Output = Peaks;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Peaks {
        let Self { values: Values([ours, stock]), sums, terms, ahead, size } = self;
        let Line { abs, rel } = terms.line.unwrap_or(Line { abs: f64::INFINITY, rel: 0.0 });
        let (zero, infinity) = (simd.splat_f64s(0.0), simd.splat_f64s(f64::INFINITY));
        let (abs, rel) = (simd.splat_f64s(abs), simd.splat_f64s(rel));
        let (usual, least) =
            (simd.splat_f64s(terms.usual_rel), simd.splat_f64s(terms.least_normal));
        let (mut widest, mut share_max, mut tiny, mut rest, mut over) =
            (zero, zero, zero, zero, zero);
        let mut totals = [sums.squares, sums.sizes, sums.shares];
        let turns = ours.as_chunks_mut::<LANES>().0.iter_mut().zip(stock.as_chunks::<LANES>().0);
        for (turn, (ours, stock)) in turns.enumerate() {
            prefetch(ahead[0].wrapping_add(turn * LANES * size));
            prefetch(ahead[1].wrapping_add(turn * LANES * size));
            let (ours, stock) = (S::as_mut_simd_f64s(ours).0, S::as_simd_f64s(stock).0);
            for at in 0..LANES / S::F64_LANES {
                // Where both sides have the same NaN or infinity, these two become zero.
                let (gap, size) =
                    (simd.abs_f64s(simd.sub_f64s(ours[at], stock[at])), simd.abs_f64s(stock[at]));
                let gap = simd.select_f64s(simd.greater_than_f64s(gap, zero), gap, zero);
                let size = simd.select_f64s(simd.less_than_f64s(size, infinity), size, zero);
                let share = simd.div_f64s(gap, simd.max_f64s(size, least));
                ours[at] = gap;
                widest = simd.max_f64s(widest, gap);
                share_max = simd.max_f64s(share_max, share);
                tiny = simd
                    .max_f64s(tiny, simd.select_f64s(simd.less_than_f64s(size, least), gap, zero));
                rest = simd.max_f64s(rest, simd.sub_f64s(gap, simd.mul_f64s(usual, size)));
                over = simd.max_f64s(
                    over,
                    simd.sub_f64s(gap, simd.add_f64s(abs, simd.mul_f64s(rel, size))),
                );
                for (total, term) in totals.iter_mut().zip([gap, size, share]) {
                    let total = &mut S::as_mut_simd_f64s(total).0[at];
                    *total = simd.add_f64s(*total, simd.mul_f64s(term, term));
                }
            }
        }
        [sums.squares, sums.sizes, sums.shares] = totals;
        Peaks {
            gap: simd.reduce_max_f64s(widest),
            share: simd.reduce_max_f64s(share_max),
            among_subnormals: simd.reduce_max_f64s(tiny),
            rest: simd.reduce_max_f64s(rest),
            over: simd.reduce_max_f64s(over),
        }
    }
}
