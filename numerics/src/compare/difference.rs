//! Two outputs against each other, with no notion of truth.

use crate::tensor::places::{WORD, ones};
use crate::tensor::same_value;
use crate::{Format, Tensor};

/// Steps from one f32 to another, through zero; `None` if either is NaN.
pub fn ulp_distance(a: f32, b: f32) -> Option<u64> {
    Format::F32.ulp_distance(a.to_bits().into(), b.to_bits().into())
}

/// How far apart two values are. A NaN or an infinity on one side only is infinitely far.
#[inline(always)]
pub(crate) fn gap(a: f64, b: f64) -> f64 {
    // `min` passes over a NaN.
    if same_value(a, b) { 0.0 } else { (a - b).abs().min(f64::INFINITY) }
}

/// Two outputs of one dtype and shape.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub ours: &'a Tensor,
    pub stock: &'a Tensor,
}

impl<'a> Pair<'a> {
    pub(crate) fn len(self) -> usize {
        self.ours.len()
    }

    #[inline]
    pub(crate) fn differs(self, at: usize) -> bool {
        self.ours.bits(at) != self.stock.bits(at)
    }

    /// The positions whose bits differ, in order.
    pub(crate) fn differing(self) -> impl Iterator<Item = usize> + 'a {
        (0..self.len()).step_by(WORD).flat_map(move |from| {
            ones(self.ours.differences(self.stock, from)).map(move |bit| from + bit)
        })
    }

    /// Steps of the dtype between the two, unless one is NaN.
    #[inline]
    pub(crate) fn steps(self, at: usize) -> Option<u64> {
        match Format::of(self.ours.dtype()) {
            // Named, so that the commonest format's constants are folded in.
            Some(Format::F32) => Format::F32.ulp_distance(self.ours.bits(at), self.stock.bits(at)),
            Some(format) => format.ulp_distance(self.ours.bits(at), self.stock.bits(at)),
            None => Some(self.ours.whole(at)?.abs_diff(self.stock.whole(at)?) as u64),
        }
    }

    /// As [`gap`], and exact for integers that f64 cannot tell apart.
    #[inline]
    pub(crate) fn gap(self, at: usize) -> f64 {
        if self.ours.dtype().is_float() {
            gap(self.ours.value(at), self.stock.value(at))
        } else {
            self.steps(at).unwrap_or(0) as f64
        }
    }
}

/// How many of the worst elements are kept. They are few, because every cell carries them in the ledger.
pub(super) const KEPT: usize = 4;

/// A limit on a gap: `abs + rel · |oracle|`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Line {
    pub abs: f64,
    pub rel: f64,
}

impl Line {
    #[inline]
    pub(super) fn admits(self, gap: f64, oracle: f64) -> bool {
        gap.is_finite() && gap <= self.abs + self.rel * oracle.abs()
    }
}

/// The figures of a stretch of two outputs. Those of stretches in a row add up to the whole's.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Difference {
    /// How many elements were looked at.
    pub len: u64,
    pub diverged: u64,
    pub first: Option<usize>,
    pub max_ulp: u64,
    /// The first position that is `max_ulp` apart, unless that is zero.
    pub max_ulp_at: Option<usize>,
    /// The largest gap over pairs with no NaN.
    pub abs_max: f64,
    pub histogram: Vec<u64>,
    /// The widest gaps and their positions, widest first, and of equals the earliest.
    pub widest: Vec<(f64, usize)>,
    /// The largest gap as a share of the oracle's value.
    pub rel_max: f64,
    /// The most that a gap has beyond the dtype's usual relative tolerance.
    pub rest_max: f64,
    /// Whether a gap is past the line that was given.
    pub crossed: bool,
    /// How many differing elements still hold the poison.
    pub unwritten: u64,
    /// The sum of the squares of the gaps.
    pub squares: f64,
    /// The same of the oracle's finite values. A stretch with no gap may leave it at zero, unless it is
    /// held to `rms`.
    pub sizes: f64,
}

/// What the figures of one pair are taken against.
#[derive(Debug, Clone, Copy)]
pub(super) struct Terms {
    /// The declared tolerance, if it is such a line.
    pub line: Option<Line>,
    pub usual_rel: f64,
    pub least_normal: f64,
    pub poison: Option<u64>,
}

impl Difference {
    /// The largest gap, which is infinite if a NaN stands on one side only.
    pub(crate) fn widest_gap(&self) -> f64 {
        self.widest.first().map_or(0.0, |&(gap, _)| gap)
    }

    /// The root mean square of the difference, over that of the oracle. It is infinite if a NaN or an
    /// infinity stands on one side only.
    pub(crate) fn relative_error(&self) -> f64 {
        // `min` passes over the NaN of two infinite sums.
        let ratio = (self.squares / self.sizes).sqrt().min(f64::INFINITY);
        if self.squares == 0.0 { 0.0 } else { ratio }
    }

    /// The gap that one more element must exceed to be among the widest.
    pub(super) fn least_kept(&self) -> f64 {
        self.widest.get(KEPT - 1).map_or(-1.0, |&(gap, _)| gap)
    }

    /// Takes in one differing element. Returns its gap.
    #[inline]
    pub(super) fn note(&mut self, pair: Pair, at: usize, terms: Terms) -> f64 {
        let (gap, size) = (pair.gap(at), pair.stock.value(at).abs());
        self.diverged += 1;
        self.first = Some(self.first.map_or(at, |first| first.min(at)));
        self.keep(gap, at);
        self.rel_max = self.rel_max.max(gap / size);
        self.rest_max = self.rest_max.max(gap - terms.usual_rel * size);
        self.crossed |= gap > 0.0 && !terms.line.is_none_or(|line| line.admits(gap, size));
        self.unwritten += u64::from(Some(pair.ours.bits(at)) == terms.poison);
        self.squares += gap * gap;
        if let Some(ulp) = pair.steps(at) {
            if ulp > self.max_ulp || (ulp == self.max_ulp && Some(at) < self.max_ulp_at) {
                (self.max_ulp, self.max_ulp_at) = (ulp, Some(at));
            }
            self.abs_max = self.abs_max.max(gap);
            self.count((u64::BITS - ulp.leading_zeros()) as usize, 1);
        }
        gap
    }

    /// Takes in the stretch that follows, whose positions count from `start`.
    pub(super) fn append(&mut self, later: &Self, start: usize) {
        self.len += later.len;
        self.diverged += later.diverged;
        self.first = self.first.or(later.first.map(|at| start + at));
        if later.max_ulp > self.max_ulp {
            (self.max_ulp, self.max_ulp_at) =
                (later.max_ulp, later.max_ulp_at.map(|at| start + at));
        }
        self.abs_max = self.abs_max.max(later.abs_max);
        later.histogram.iter().enumerate().for_each(|(bucket, &count)| self.count(bucket, count));
        later.widest.iter().for_each(|&(gap, at)| self.keep(gap, start + at));
        self.rel_max = self.rel_max.max(later.rel_max);
        self.rest_max = self.rest_max.max(later.rest_max);
        self.crossed |= later.crossed;
        self.unwritten += later.unwritten;
        self.squares += later.squares;
        self.sizes += later.sizes;
    }

    #[inline]
    pub(super) fn count(&mut self, bucket: usize, count: u64) {
        if self.histogram.len() <= bucket {
            self.histogram.resize(bucket + 1, 0);
        }
        self.histogram[bucket] += count;
    }

    #[inline]
    pub(super) fn keep(&mut self, gap: f64, at: usize) {
        let is_ahead =
            |&(wider, before): &(f64, usize)| wider > gap || (wider == gap && before < at);
        if !self.widest.get(KEPT - 1).is_some_and(is_ahead) {
            self.widest.insert(self.widest.partition_point(is_ahead), (gap, at));
            self.widest.truncate(KEPT);
        }
    }
}
