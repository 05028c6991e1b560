//! One run of two outputs in f32, which has twice the lanes of f64. Nearly every run sets no record, and
//! that is all that this has to show beside its sums.

use bytemuck::Pod;
use pulp::{Simd, WithSimd};

use super::block::{AHEAD, Sums};
use super::difference::Line;
use crate::Format;
use crate::float::simd::{LANES, instruction_set, prefetch};
use crate::tensor::decode::{RUN, with_single};

/// Within these limits no square that matters leaves f32's range.
const ORDINARY: std::ops::RangeInclusive<f32> = 1e-15..=1e15;

/// More than two roundings in f32 can take off a figure.
const MARGIN: f64 = 1.0 + 2.0 * f32::EPSILON as f64;

/// What a gap must pass to change a figure that is no sum.
pub(super) struct Records {
    pub gap: f64,
    /// A gap over the oracle's value.
    pub share: f64,
    pub lines: [Option<Line>; 2],
}

#[repr(align(64))]
pub(super) struct Rough {
    /// Each is exact, or else rounded once.
    pub gaps: [f32; RUN],
}

struct Found {
    /// Of the squares of the gaps, the sizes and the shares.
    sums: [[f64; 8]; 3],
    /// The greatest gap, share and size.
    peaks: [f32; 3],
    /// Whether there is a gap where the oracle's value is zero or subnormal.
    has_tiny: bool,
}

impl Rough {
    /// Adds a run to the sums, unless it may set a record or has values that are not ordinary.
    /// `following` has the words of each side from this run on.
    pub(super) fn add<W: Pod>(
        &mut self,
        following: [&[W]; 2],
        format: Format,
        records: &Records,
        sums: &mut Sums,
    ) -> Option<()> {
        let least = format.least_normal() as f32;
        let Found { sums: own, peaks: [gap, share, size], has_tiny } = with_single!(format, single => {
            self.measure(following.map(bytemuck::cast_slice), least, single)
        })??;
        let is_ordinary = |x: f32| x == 0.0 || ORDINARY.contains(&x);
        // A maximum may pass over a NaN, and a sum cannot.
        own[0].iter().fold(true, |all, sum| all & sum.is_finite()).then_some(())?;
        ([gap, share, size].into_iter().all(is_ordinary) && !has_tiny).then_some(())?;

        // Two values within a factor of two have an exact difference (Sterbenz). A quotient of such that rounds
        // to a power of two is not above it, and in a narrow format no two of them round alike.
        let (is_exact, is_power) = (share < 0.5, share.to_bits() << 9 == 0);
        let is_record = is_exact
            && ((is_power && f64::from(share) == records.share)
                || (format != Format::F32 && share == records.share as f32 && records.share < 0.5));
        let gap = f64::from(gap) * if is_exact { 1.0 } else { MARGIN };
        let share = f64::from(share) * MARGIN;
        let is_under = |line: &Line| gap <= line.abs || share <= line.rel;
        let is_quiet = gap <= records.gap
            && (is_record || share <= records.share)
            && records.lines.iter().flatten().all(is_under);
        (gap == 0.0 || is_quiet).then_some(())?;
        let totals = [&mut sums.squares, &mut sums.sizes, &mut sums.shares];
        for (total, lanes) in totals.into_iter().zip(own) {
            total.iter_mut().zip(lanes).for_each(|(total, sum)| *total += sum);
        }
        Some(())
    }

    /// Nothing, if less than a run is left.
    #[inline(always)]
    fn measure<W: Copy>(
        &mut self,
        following: [&[W]; 2],
        least: f32,
        single: impl Fn(W) -> f32,
    ) -> Option<Found> {
        let sides = [following[0].first_chunk()?, following[1].first_chunk()?];
        Some(instruction_set().dispatch(Pass { sides, single, least, gaps: &mut self.gaps }))
    }
}

struct Pass<'a, W, F> {
    sides: [&'a [W; RUN]; 2],
    single: F,
    least: f32,
    gaps: &'a mut [f32; RUN],
}

impl<W: Copy, F: Fn(W) -> f32> WithSimd for Pass<'_, W, F> {
    type Output = Found;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Found {
        let Self { sides: [ours, stock], single, least, gaps } = self;
        let (zero, least) = (simd.splat_f32s(0.0), simd.splat_f32s(least));
        let (mut widest, mut largest, mut most, mut tiny) = (zero, zero, zero, zero);
        let mut sums = [[0.0; LANES]; 3];
        let turns = ours.as_chunks::<LANES>().0.iter().zip(stock.as_chunks::<LANES>().0);
        for ((ours, stock), gaps) in turns.zip(gaps.as_chunks_mut::<LANES>().0) {
            prefetch(ours.as_ptr().cast::<u8>().wrapping_add(AHEAD));
            prefetch(stock.as_ptr().cast::<u8>().wrapping_add(AHEAD));
            let (mut a, mut b) = ([0.0; LANES], [0.0; LANES]);
            for lane in 0..LANES {
                (a[lane], b[lane]) = (single(ours[lane]), single(stock[lane]));
            }
            let (a, b) = (S::as_simd_f32s(&a).0, S::as_simd_f32s(&b).0);
            for at in 0..LANES / S::F32_LANES {
                let (gap, size) =
                    (simd.abs_f32s(simd.sub_f32s(a[at], b[at])), simd.abs_f32s(b[at]));
                let share = simd.div_f32s(gap, simd.max_f32s(size, least));
                S::as_mut_simd_f32s(gaps).0[at] = gap;
                widest = simd.max_f32s(widest, gap);
                largest = simd.max_f32s(largest, share);
                most = simd.max_f32s(most, size);
                tiny = simd
                    .max_f32s(tiny, simd.select_f32s(simd.less_than_f32s(size, least), gap, zero));
                for (sum, term) in sums.iter_mut().zip([gap, size, share]) {
                    let sum = &mut S::as_mut_simd_f32s(sum).0[at];
                    *sum = simd.add_f32s(*sum, simd.mul_f32s(term, term));
                }
            }
        }
        let mut wide = [[0.0; LANES / 2]; 3];
        for (wide, sums) in wide.iter_mut().zip(&sums) {
            for lane in 0..LANES / 2 {
                wide[lane] = (sums[lane] + sums[lane + LANES / 2]).into();
            }
        }
        let peaks = [
            simd.reduce_max_f32s(widest),
            simd.reduce_max_f32s(largest),
            simd.reduce_max_f32s(most),
        ];
        Found { sums: wide, peaks, has_tiny: simd.reduce_max_f32s(tiny) > 0.0 }
    }
}
