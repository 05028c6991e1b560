//! One vectorised pass that shows of most agreeing outputs that a check would pass them. It gives no figures,
//! and it fails nothing.

use congruence_schema::{Dtype, Outcome};
use rayon::prelude::*;

use super::difference::Line;
use super::scaled::{Limits, least_scale};
use super::{Pair, Tolerance};
use crate::float::simd::widest;
use crate::tensor::places::spread;
use crate::{Format, Tensor};

/// The elements that one thread takes at a time.
const CHUNK: usize = 1 << 16;

#[derive(Debug, Clone, Copy, Default)]
struct Counts {
    differing: u64,
    /// The reference's finite values that are not zero.
    content: u64,
    /// NaNs, and differences at an infinity or where the candidate is zero.
    odd: u64,
    /// Differences of one step: all, those away from zero, and those upward.
    adjacent: u64,
    outward: u64,
    upward: u64,
    /// The most that a gap has beyond the relative limit.
    rest: f32,
}

impl Counts {
    fn and(self, other: Self) -> Self {
        Self {
            differing: self.differing + other.differing,
            content: self.content + other.content,
            odd: self.odd + other.odd,
            adjacent: self.adjacent + other.adjacent,
            outward: self.outward + other.outward,
            upward: self.upward + other.upward,
            rest: self.rest.max(other.rest),
        }
    }

    /// `value` is exact for a finite word.
    fn of<W: bytemuck::Pod + Into<u32> + Sync>(
        pair: Pair,
        format: Format,
        rel: f32,
        value: impl Fn(u32) -> f32 + Sync + Copy,
    ) -> Self {
        let [ours, stock] =
            [pair.ours, pair.stock].map(|it| bytemuck::cast_slice::<_, W>(it.bytes()));
        let (infinity, sign) = (format.encode(f64::INFINITY) as i32, format.encode(-0.0) as u32);
        let chunk = |(ours, stock): (&[W], &[W])| {
            widest(
                #[inline(always)]
                || {
                    let (mut sums, mut rest) = ([0_u32; 6], 0);
                    for (&a, &b) in ours.iter().zip(stock) {
                        let (a, b): (u32, u32) = (a.into(), b.into());
                        let (x, y, differs) = (value(a), value(b), a != b);
                        let (our_size, size) = ((a & !sign) as i32, (b & !sign) as i32);
                        let (top, step) = (our_size.max(size), a.wrapping_sub(b) as i32);
                        let is_adjacent = (step == 1) | (step == -1);
                        let marks = [
                            differs,
                            (size != 0) & (size < infinity - 1),
                            (top > infinity) | (differs & ((top == infinity) | (our_size == 0))),
                            is_adjacent,
                            step == 1,
                            is_adjacent & (x > y),
                        ];
                        for at in 0..marks.len() {
                            sums[at] = sums[at].wrapping_add(marks[at].into());
                        }
                        // As integers, floats that are not negative keep their order.
                        let beyond = ((x - y).abs() - rel * y.abs()).to_bits() as i32;
                        rest = rest.max(if differs { beyond } else { 0 });
                    }
                    let [differing, content, odd, adjacent, outward, upward] = sums.map(u64::from);
                    let rest = f32::from_bits(rest as u32);
                    Self { differing, content, odd, adjacent, outward, upward, rest }
                },
            )
        };
        match ours.len() <= CHUNK {
            true => chunk((ours, stock)),
            false => (ours.par_chunks(CHUNK).zip(stock.par_chunks(CHUNK)).map(chunk))
                .reduce(Self::default, Self::and),
        }
    }

    /// Whether nearly all differences are one step the same way, as another rounding mode gives.
    fn lean(self) -> bool {
        let ways = [self.outward, self.upward].map(|way| way.max(self.adjacent - way));
        self.differing >= 16 && 10 * ways[0].max(ways[1]) > 9 * self.differing
    }
}

/// The outcome of a check of two outputs with no op, if it is plain that they agree and hold no NaN.
/// Otherwise the check must decide.
pub fn plainly_agree(
    reference: &Tensor,
    candidate: &Tensor,
    tolerance: Option<Tolerance>,
) -> Option<Outcome> {
    let (pair, dtype) = (Pair { ours: candidate, stock: reference }, candidate.dtype());
    ((dtype, candidate.shape()) == (reference.dtype(), reference.shape())).then_some(())?;
    let format = Format::of(dtype)?;
    let Line { abs, rel } = match tolerance {
        Some(Tolerance::Close { abs, rel }) => Line { abs, rel },
        None if dtype == Dtype::Float32 => Tolerance::usual(dtype).line(dtype)?,
        None => Line { abs: 0.0, rel: format.epsilon() },
        _ => return None,
    };
    // The margin covers this pass's own roundings. A power of two has none.
    let safely = |x: f64| at_most(if x == format.epsilon() { x } else { x * (1.0 - 1e-6) });
    let counts = match format {
        Format::F32 => Counts::of::<u32>(pair, format, safely(rel), f32::from_bits),
        Format::Bf16 => Counts::of::<u16>(pair, format, safely(rel), |it| f32::from_bits(it << 16)),
        Format::F16 => Counts::of::<u16>(pair, format, safely(rel), |it| {
            // The same fields in an f32 have a bias that is 112 too high.
            f32::from_bits((it & 0x8000) << 16 | (it & 0x7fff) << 13) * f32::from_bits(239 << 23)
        }),
        _ => return None,
    };
    (counts.odd == 0 && counts.content > 0).then_some(())?;
    if counts.differing == 0 {
        return Some(Outcome::Identical);
    }
    if tolerance.is_some() {
        // A limit that zeros would meet is flagged.
        let stands_out = |at| reference.value(at).abs() * (1.0 - rel) > abs;
        let is_met = counts.rest <= safely(abs) && spread(pair.len(), 16).any(stands_out);
        return is_met.then_some(Outcome::Close);
    }
    let lean = Limits::of(format).lean();
    let (is_rounding, room) = match format {
        Format::F32 => (true, lean - rel),
        // One step is two roundings at most, so only so many elements may differ, and fewer one way.
        _ => {
            let net = (2 * counts.outward).abs_diff(counts.adjacent);
            (4 * counts.differing <= counts.content && 16 * net <= counts.content, lean / 4.0)
        }
    };
    // Where neighbours are as near as the two sides, a shift by one element would pass.
    let is_rough = |&at: &usize| {
        let (here, next) = (reference.value(at), reference.value(at + 1));
        (here - next).abs() > 4.0 * rel * here.abs()
    };
    let is_plain = is_rounding
        && !counts.lean()
        && pair.len() > 16
        && spread(pair.len() - 1, 16).filter(is_rough).count() >= 8
        && (counts.rest == 0.0 || f64::from(counts.rest) <= room * least_scale(reference, format));
    is_plain.then_some(Outcome::Close)
}

/// The greatest finite f32 that is no greater.
fn at_most(x: f64) -> f32 {
    let near = (x as f32).min(f32::MAX);
    if f64::from(near) > x { near.next_down() } else { near }
}
