//! Outputs against truth.

use congruence_schema::{ErrorSummary, MeasuredClass};

use super::{OutputTruth, Pair};
use crate::float::mark::Mark;
use crate::float::simd::{LANES, add_to, widest};
use crate::{Format, Tensor, Truth};

/// How many standard deviations make a difference significant. Chance gets there about three times
/// in a thousand, and never with fewer than ten differing samples.
const SIGNIFICANT: f64 = 3.0;

/// The elements whose errors are held at once.
const BLOCK: usize = 32 * LANES;

/// One output's distance from truth. Those of stretches in a row add up to the whole's.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Standing {
    total_error: f64,
    correctly_rounded: u64,
    /// How many elements the bound does not admit.
    pub outside: u64,
    /// The largest share of an allowance.
    pub max_ratio: Peak,
    /// The largest error in ULP.
    pub max_ulps: Peak,
}

/// The greatest of some figures that are not negative, and the first position that has it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Peak {
    pub height: f64,
    pub at: usize,
}

impl Peak {
    fn append(&mut self, later: Self, start: usize) {
        if later.height > self.height {
            *self = Self { at: start + later.at, ..later };
        }
    }

    /// Takes in the bits of some figures, which are in the order of their values.
    #[inline(always)]
    fn climb(&mut self, figures: &[u64], greatest: u64, start: usize) {
        if greatest > self.height.to_bits() {
            let at = figures.iter().position(|&bits| bits == greatest).unwrap_or(0);
            *self = Self { height: f64::from_bits(greatest), at: start + at };
        }
    }
}

impl Standing {
    pub(super) fn of(output: &Tensor, truth: &OutputTruth) -> Self {
        match output.as_f32().filter(|_| truth.format == Format::F32) {
            Some(values) => widest(
                #[inline(always)]
                || Self::measure(values, truth.truths(), Format::F32),
            ),
            None => {
                Self::measure(&Vec::from_iter(truth.values(output)), truth.truths(), truth.format)
            }
        }
    }

    #[inline(always)]
    fn measure<T: Copy + Into<f64>>(values: &[T], truths: &[Truth], format: Format) -> Self {
        let (mut found, mut sums) = (Self::default(), [0.0; LANES]);
        let (mut errors, mut ratios, mut ulps) = ([0.0; BLOCK], [0; BLOCK], [0; BLOCK]);
        for (block, (values, truths)) in values.chunks(BLOCK).zip(truths.chunks(BLOCK)).enumerate()
        {
            let count = values.len().min(truths.len()).min(BLOCK);
            // Where a function has saturated, or only moves values, there is nothing to divide.
            let mut exact = true;
            for at in 0..count {
                exact &= values[at].into() == truths[at].value;
            }
            if exact {
                found.correctly_rounded += count as u64;
                continue;
            }
            let (mut rounded, mut outside, mut top_ratio, mut top_ulps) = (0, 0, 0, 0);
            for at in 0..count {
                let read = Mark { truth: truths[at], format }.read(values[at].into());
                (errors[at], ratios[at], ulps[at]) =
                    (read.error, read.ratio.to_bits(), read.ulps.to_bits());
                rounded += u64::from(read.rounded);
                outside += u64::from(!read.admitted);
                (top_ratio, top_ulps) = (ratios[at].max(top_ratio), ulps[at].max(top_ulps));
            }
            errors[count..].fill(0.0);
            add_to(&mut sums, &errors, |error| error);
            found.correctly_rounded += rounded;
            found.outside += outside;
            found.max_ratio.climb(&ratios, top_ratio, block * BLOCK);
            found.max_ulps.climb(&ulps, top_ulps, block * BLOCK);
        }
        Self { total_error: sums.iter().sum(), ..found }
    }

    /// Takes in the stretch that follows, whose positions count from `start`.
    pub(super) fn append(&mut self, later: &Self, start: usize) {
        self.total_error += later.total_error;
        self.correctly_rounded += later.correctly_rounded;
        self.outside += later.outside;
        self.max_ratio.append(later.max_ratio, start);
        self.max_ulps.append(later.max_ulps, start);
    }

    pub(super) fn summary(&self, len: u64) -> ErrorSummary {
        let mean_abs_err = self.total_error / len as f64;
        ErrorSummary { mean_abs_err, correctly_rounded: self.correctly_rounded }
    }
}

/// How much further from truth the kernel is than the oracle.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Excess {
    sum: f64,
    squares: f64,
}

impl Excess {
    pub(super) fn of(pair: Pair, truth: &OutputTruth) -> Self {
        let error = |output: &Tensor, at| truth.at(at).error(truth.value(output, at));
        let excess = |at: usize| match (error(pair.ours, at), error(pair.stock, at)) {
            // Two infinite errors are a tie too.
            (ours, stock) if ours == stock => 0.0,
            (ours, stock) => ours - stock,
        };
        // A softmax row is one sample, or one lucky denominator would count a thousand times.
        let (coupled, mut differing) = (truth.coupled(), pair.differing().peekable());
        let mut all = Self::default();
        while let Some(first) = differing.next() {
            let end = (first / coupled + 1) * coupled;
            let others = std::iter::from_fn(|| differing.next_if(|&at| at < end));
            let sum: f64 = [first].into_iter().chain(others).map(excess).sum();
            all.append(Self { sum, squares: sum * sum });
        }
        all
    }

    pub(super) fn append(&mut self, later: Self) {
        self.sum += later.sum;
        self.squares += later.squares;
    }

    /// Says which side is nearer to truth.
    pub(super) fn class(self, [ours, stock]: &[Standing; 2]) -> MeasuredClass {
        // A paired test: were the sides equally good, each sample's excess would be as likely to have
        // either sign, and their sum would have a deviation of √Σexcess².
        let significant = self.sum.abs() > SIGNIFICANT * self.squares.sqrt();
        // That test cannot see one wild element. Leaving the bound is never chance.
        if self.sum > 0.0 && (significant || ours.outside > stock.outside) {
            MeasuredClass::Inaccurate
        } else if self.sum < 0.0 && (significant || ours.outside < stock.outside) {
            MeasuredClass::Improved
        } else {
            MeasuredClass::Comparable
        }
    }
}
