//! One wrong factor over a whole output.
//!
//! The noise that follows from a formula adds up the roundings of a sum's terms as if they all went one way.
//! After several sums in 16 bits it would hide a factor of 10%, so this test does without it.

use itertools::Itertools;

use super::errors::{Errors, Sample};
use crate::tensor::regions::{self, Region, summable};

/// How many roundings between steps every element may share, as of a scale and of a count's reciprocal.
const SHARED_ROUNDINGS: f64 = 3.0;

/// Past this, a result may have cancelled to nothing in a stored step.
const LARGEST: f64 = 0.5;

/// How many elements must share the output's size for chance to have no part, and how many must differ.
const FEWEST: usize = 64;

summable! {
    Products {
        along,
        errors,
        truths,
        fourth_powers,
    }
}

impl Errors<'_> {
    /// The whole output and the share by which it is too large, if that is most of its error and more than
    /// shared roundings give.
    pub(super) fn wrong_factor(&self) -> Option<(Region, f64)> {
        (self.rules.steps.is_some() && self.truth.call?.has_derived_noise()).then_some(())?;
        let products = |Sample { truth, error, .. }| Products {
            along: truth * error,
            errors: error * error,
            truths: truth * truth,
            fourth_powers: truth.powi(4),
        };
        let sums =
            regions::sums(self.output.shape(), |at| self.raw(at).map(products).unwrap_or_default());
        let Products { along, errors, truths, fourth_powers } = sums[0].1[0];
        let (slope, limit) = (along / truths, SHARED_ROUNDINGS * self.rules.step());
        let (region, _) = regions::highest_scoring(&sums[..1], |_| slope.abs() / limit).next()?;
        let sizes = (0..self.output.len()).map(|at| self.truth.at(at).truth.value.abs().to_bits());
        let is_certain = truths * truths >= FEWEST as f64 * fourth_powers
            && sizes.unique().nth(FEWEST).is_some();
        (is_certain && slope.abs() < LARGEST && slope * along >= errors / 2.0)
            .then_some((region, slope))
    }
}
