//! Outputs against truth.

use std::ops::Range;

use congruence_schema::{ErrorSummary, MeasuredClass};

use super::{OutputTruth, Pair};
use crate::float::format::with_format;
use crate::float::mark::Mark;
use crate::float::simd::{LANES, add_to, greatest, widest};
use crate::tensor::decode::{RUN, in_parts, runs};
use crate::{Format, Tensor, Truth};

/// How many standard deviations make a difference significant. Chance gets there about three times
/// in a thousand, and never with fewer than ten differing samples.
const SIGNIFICANT: f64 = 3.0;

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

    /// Takes in the figures from a position on.
    #[inline(always)]
    fn climb(&mut self, figures: &[f64], start: usize) {
        let height = greatest(figures);
        if height > self.height {
            *self = Self {
                height,
                at: start + figures.iter().position(|&it| it == height).unwrap_or(0),
            };
        }
    }
}

impl Standing {
    pub(super) fn of(output: &Tensor, truth: &OutputTruth) -> Self {
        let parts = in_parts(output.len(), 1, |places| Self::of_part(output, truth, places));
        let mut whole = Self::default();
        parts.iter().for_each(|part| whole.append(part, 0));
        whole
    }

    fn of_part(output: &Tensor, truth: &OutputTruth, places: Range<usize>) -> Self {
        let (mut found, mut sums, mut values) = (Self::default(), [0.0; LANES], [0.0; RUN]);
        let mut figures = [[0.0; RUN]; 3];
        for run in runs(places) {
            let (from, values, truths) =
                (run.start, &mut values[..run.len()], &truth.truths()[run]);
            truth.decode(output, from, values);
            widest(
                #[inline(always)]
                || with_format!(truth.format, format => found.take(from, (values, truths, format), &mut figures, &mut sums)),
            );
        }
        Self { total_error: sums.iter().sum(), ..found }
    }

    /// Takes in one run.
    #[inline(always)]
    fn take(
        &mut self,
        from: usize,
        (values, truths, format): (&[f64], &[Truth], Format),
        [errors, ratios, ulps]: &mut [[f64; RUN]; 3],
        sums: &mut [f64; LANES],
    ) {
        let count = values.len().min(truths.len()).min(RUN);
        // Where a function has saturated, or only moves values, there is nothing to divide.
        let mut exact = true;
        for at in 0..count {
            exact &= values[at] == truths[at].value;
        }
        if exact {
            self.correctly_rounded += count as u64;
            return;
        }
        let (mut rounded, mut outside) = (0, 0);
        for at in 0..count {
            let read = Mark { truth: truths[at], format }.read(values[at]);
            (errors[at], ratios[at], ulps[at]) = (read.error, read.ratio, read.ulps);
            rounded += u64::from(read.rounded);
            outside += u64::from(!read.admitted);
        }
        errors[count..].fill(0.0);
        add_to(sums, errors, |error| error);
        self.correctly_rounded += rounded;
        self.outside += outside;
        self.max_ratio.climb(&ratios[..count], from);
        self.max_ulps.climb(&ulps[..count], from);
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
        // A softmax row is one sample, or one lucky denominator would count a thousand times.
        let coupled = truth.coupled();
        let part = |places: Range<usize>| {
            let (mut all, mut errors, mut sum, mut left) =
                (Self::default(), [[0.0; RUN]; 2], 0.0, coupled);
            for run in runs(places) {
                let [ours, stock] = errors.each_mut().map(|it| &mut it[..run.len()]);
                truth.read(pair.ours, run.start, ours, false);
                truth.read(pair.stock, run.start, stock, false);
                for (ours, stock) in ours.iter().zip(&*stock) {
                    // Two infinite errors are a tie too.
                    (sum, left) = (sum + if ours == stock { 0.0 } else { ours - stock }, left - 1);
                    if left == 0 {
                        all.append(Self { sum, squares: sum * sum });
                        (sum, left) = (0.0, coupled);
                    }
                }
            }
            all.append(Self { sum, squares: sum * sum });
            all
        };
        let mut all = Self::default();
        in_parts(pair.len(), coupled, part).into_iter().for_each(|part| all.append(part));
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
