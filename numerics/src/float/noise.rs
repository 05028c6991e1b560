//! How far correct kernels really land from truth, where the bound says how far they could.
//!
//! Roundings are taken as independent, each spread evenly over half a step on either side (Higham and
//! Mary, "A new approach to probabilistic rounding error analysis"). Each op adds up the variances of
//! the roundings that its least accurate mainstream kernel makes.

use crate::Format;
use crate::float::blocked::Moments;
use crate::float::bound::{ROUNDOFF, Truth, UNDERFLOW};
use crate::float::sum::{WideSum, in_order};

/// The variance of one rounding, over the squares of the value and of the format's largest relative
/// error. It is the mean over a binade: a third, times 3 / (8 ln 2).
pub(crate) const RELATIVE_VARIANCE: f64 = 0.18;

/// The same for one rounding to f32, over the square of the value.
pub(crate) const F32_VARIANCE: f64 = RELATIVE_VARIANCE * ROUNDOFF * ROUNDOFF;

/// Every sum is charged this many roundings more than it has terms. That covers products that are
/// split into narrow parts, as 3xTF32's are, and the folding of lanes.
const SPARE_ROUNDINGS: f64 = 256.0;

/// The error of one element of a correct kernel, before its store.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Noise {
    /// The standard deviation of the part that is its own.
    pub spread: f64,
    /// The most that does not average out, such as a function's error or a truncation's.
    pub drift: f64,
    /// What one standard deviation does to it, of each error that its whole row shares.
    pub shared: [f64; 2],
    /// How many elements of its row count as one, because a few roundings move them all.
    pub crowd: f64,
}

impl Noise {
    pub(crate) fn new(variance: f64, drift: f64) -> Self {
        Self { spread: variance.sqrt(), drift, shared: [0.0; 2], crowd: 1.0 }
    }

    /// With one more independent error.
    pub(crate) fn plus(self, variance: f64) -> Self {
        Self { spread: (self.spread * self.spread + variance).sqrt(), ..self }
    }
}

/// The variance of rounding this value to a format, or zero with none.
#[inline(always)]
pub(crate) fn rounding_variance(format: Option<Format>, x: f64) -> f64 {
    format.map_or(0.0, |format| format.spacing(x).powi(2) / 12.0)
}

/// How the partial sums of some terms move. Each addition rounds at the size of one of them.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PartialSums {
    pub sum: f64,
    /// Of the terms.
    pub squares: f64,
    magnitude: f64,
    nonzero: f64,
    /// The partial sums from the first term on: their sum, and that of their squares.
    forward: [f64; 2],
}

impl PartialSums {
    pub(crate) fn of(terms: impl IntoIterator<Item = f64>) -> Self {
        terms.into_iter().fold(Self::default(), Self::with)
    }

    #[inline(always)]
    pub(crate) fn of_moments(
        Moments { sum, squares, magnitude, nonzero, forward, .. }: Moments,
    ) -> Self {
        Self { sum, squares, magnitude, nonzero, forward }
    }

    /// With one more term.
    #[inline(always)]
    pub(crate) fn with(mut self, term: f64) -> Self {
        let counts = f64::from(term != 0.0);
        self.sum += term;
        self.squares += term * term;
        self.magnitude += term.abs();
        self.nonzero += counts;
        self.forward[0] += counts * self.sum;
        self.forward[1] += counts * self.sum * self.sum;
        self
    }

    /// The variance of one f32 accumulator that takes the terms forward, backward or shuffled,
    /// whichever is the largest. Lanes, blocks and trees have less.
    #[inline(always)]
    pub(crate) fn variance(self) -> f64 {
        let Self { sum, squares, nonzero, forward: [partials, forward], .. } = self;
        let backward = nonzero * sum * sum - 2.0 * sum * partials + forward;
        let shuffled = (nonzero + SPARE_ROUNDINGS) * (sum * sum / 3.0 + squares / 2.0);
        F32_VARIANCE * shuffled.max(forward).max(backward)
    }

    /// What it adds to the variance that the accumulator starts from this value.
    pub(crate) fn variance_from(self, start: f64) -> f64 {
        F32_VARIANCE * self.nonzero * start * start
    }

    /// The sum's noise in f32. Tensor cores cut toward zero, so `truncating` adds their drift.
    pub(crate) fn noise(self, truncating: bool) -> Noise {
        // A cut loses half a step on average, which is 0.72 of the largest relative error. The
        // accumulator is cut once in four terms or more, and each term is cut to its last place,
        // which adds up only as far as the terms have one sign.
        let one_sided = if self.magnitude > 0.0 { self.sum.abs() / self.magnitude } else { 0.0 };
        let partials = (self.nonzero * self.forward[1]).sqrt();
        let cuts = if truncating { 0.72 * (0.25 + one_sided) * partials } else { 0.0 };
        let drift = ROUNDOFF * (cuts + 4.0 * self.sum.abs()) + (self.nonzero + 1.0) * UNDERFLOW;
        Noise::new(self.variance(), drift)
    }
}

/// A long sum in f32, where the worst order would allow too much. It has eight deviations of its noise. Equal terms
/// round the same way again and again, so it also has twice what one accumulator really loses, forward or backward.
pub(crate) fn likely_sum(terms: &[f64]) -> Truth {
    let (worst, noise) = (
        WideSum::of(terms.iter().copied()).as_dot(),
        PartialSums::of(terms.iter().copied()).noise(false),
    );
    let rounded = terms.iter().map(|&it| it as f32);
    let lost = [in_order(rounded.clone()), in_order(rounded.rev())]
        .map(|it| (f64::from(it) - worst.value).abs());
    let likely = 8.0 * noise.spread + noise.drift + 2.0 * lost[0].max(lost[1]);
    Truth { allowance: worst.allowance.min(likely), ..worst }
}
