//! Sums: the reference's order, their truth, and the bound that holds for every order.

use rayon::prelude::*;

use super::blocked::{Moments, Wanted};
use super::truncation::fp8_cuts;
use super::{Factors, Noise, PartialSums, ROUNDOFF, Rules, UNDERFLOW, rounding_variance};
use crate::{Library, Truth};

/// ln(1 + u), and how many of those a short series raises to the last bit.
const LOG_OF_ROUNDING: f64 = ROUNDOFF * (1.0 - ROUNDOFF / 2.0 + ROUNDOFF * ROUNDOFF / 3.0);
pub(crate) const FEW_ROUNDINGS: u32 = 1 << 19;

/// A sum in f64 that is less than this share of its terms' sizes has lost digits, and is taken again in 106 bits.
const CANCELLED: f64 = 1.0 / 16_384.0;

/// The reference's order for every sum: from +0, first term to last.
pub(crate) fn in_order(terms: impl IntoIterator<Item = f32>) -> f32 {
    terms.into_iter().fold(0.0, |sum, term| sum + term)
}

/// A sum in about 106 bits, with what its bound needs. A product of two f32 is exact in f64.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WideSum {
    high: f64,
    low: f64,
    /// The sum of the terms' sizes.
    pub magnitude: f64,
    pub nonzero: u32,
}

impl WideSum {
    pub(crate) fn of(terms: impl IntoIterator<Item = f64>) -> Self {
        terms.into_iter().fold(Self::default(), Self::with)
    }

    /// A plain sum in f64. Its magnitude is raised by enough to take its own error into any bound.
    #[inline]
    pub(crate) fn of_moments(Moments { sum, nonzero, magnitude, .. }: Moments) -> Self {
        // A bound charges each term a rounding of the magnitude in f32, and this sum made one in f64.
        let magnitude = magnitude * (1.0 + f64::EPSILON * (1.0 / ROUNDOFF + nonzero));
        Self { high: sum, low: 0.0, magnitude, nonzero: nonzero as u32 }
    }

    /// With one more term.
    #[inline(always)]
    pub(crate) fn with(self, term: f64) -> Self {
        // Knuth's two-sum recovers what the addition rounded away.
        let high = self.high + term;
        let taken = high - self.high;
        Self {
            high,
            low: self.low + ((self.high - (high - taken)) + (term - taken)),
            magnitude: self.magnitude + term.abs(),
            nonzero: self.nonzero + u32::from(term != 0.0),
        }
    }

    pub(crate) fn value(self) -> f64 {
        if self.high.is_finite() { self.high + self.low } else { self.high }
    }

    /// When the terms are f32 values. Only additions round, and a zero term costs none.
    pub(crate) fn as_sum(self) -> Truth {
        Truth::exact(self.value()).widened(growth(self.nonzero.saturating_sub(1)) * self.magnitude)
    }

    /// When `count` f32 values are summed with compensation, in any order.
    pub(crate) fn as_compensated(self, count: u32) -> Truth {
        // Kahan's sum rounds each term twice: as it takes in the correction, and as it is recovered
        // from the new sum. Its corrections round too, by 4n·u² of the magnitude in all. Neumaier's
        // are exact, but their plain sum costs up to (n·u)². The square below covers either.
        let second_order = growth(count + 2) * growth(count + 2);
        let carried = (2.0 * ROUNDOFF + second_order) * self.magnitude;
        Truth::exact(self.value()).widened(carried).roundings(1.0)
    }

    /// When each term is a product, which rounds and may underflow, fused or not.
    pub(crate) fn as_dot(self) -> Truth {
        self.as_scaled_dot(0)
    }

    /// The same, when scaling costs each term so many more roundings, before the sum or after it.
    pub(crate) fn as_scaled_dot(self, roundings: u32) -> Truth {
        let underflow = f64::from(self.nonzero) * UNDERFLOW;
        let allowance = growth(self.nonzero + roundings) * (self.magnitude + underflow) + underflow;
        Truth::exact(self.value()).widened(allowance)
    }
}

/// The sum, in any order, of terms that each carry an allowance.
pub(crate) fn total(terms: &[Truth]) -> Truth {
    let sum = WideSum::of(terms.iter().map(|term| term.value));
    let carried: f64 = terms.iter().map(|term| term.allowance).sum();
    sum.as_sum().widened(carried * (1.0 + growth(terms.len() as u32)))
}

/// (1 + u)^n − 1: the relative error that n roundings can build up.
#[inline]
pub(crate) fn growth(roundings: u32) -> f64 {
    match roundings <= FEW_ROUNDINGS {
        true => short_growth(roundings.into()),
        false => libm::expm1(f64::from(roundings) * LOG_OF_ROUNDING),
    }
}

/// The same with no branch, for at most [`FEW_ROUNDINGS`].
#[inline(always)]
pub(crate) fn short_growth(roundings: f64) -> f64 {
    let (x, mut series) = (roundings * LOG_OF_ROUNDING, 1.0);
    for term in (2..9).rev() {
        series = 1.0 + series * x * (1.0 / f64::from(term));
    }
    x * series
}

/// Whether f32 addition of these terms provably gives the same bits in every order: there are at
/// most two, or they lie on a grid on which no partial sum needs more than 24 bits.
pub(crate) fn any_order_agrees(terms: impl IntoIterator<Item = f64>) -> bool {
    let (mut count, mut magnitude, mut grid) = (0, 0.0, f64::INFINITY);
    for term in terms.into_iter().filter(|&term| term != 0.0) {
        let significand = (term.to_bits() | 1 << 52).trailing_zeros() as i32;
        grid = grid.min(libm::scalbn(1.0, libm::ilogb(term).clamp(-1074, 1023) - 52 + significand));
        magnitude += term.abs();
        count += 1;
    }
    count <= 2 || magnitude * ROUNDOFF <= grid
}

/// An op in which each output is a dot product, with a bias added last.
pub(crate) trait Dots: Sync {
    /// The number of outputs.
    fn count(&self) -> usize;

    /// The pairs of factors of one output, in the reference's order.
    fn factors(&self, at: usize) -> impl Iterator<Item = (f32, f32)>;

    fn bias(&self, at: usize) -> Option<f32>;

    /// The values that mainstream kernels store on the way to one output, whose truth is given.
    fn stored_steps(&self, at: usize, truth: f64) -> Vec<f64> {
        Vec::from_iter(self.before_bias(at, truth))
    }

    /// A framework stores a product, and then adds its bias.
    fn before_bias(&self, at: usize, truth: f64) -> Option<f64> {
        self.bias(at).map(|bias| truth - f64::from(bias))
    }

    /// Something for each output, from its position, how many products it has, their sums, and what
    /// subnormal factors add to a tensor core's cuts.
    fn blocked<T: Copy + Send + Sync>(
        &self,
        wanted: Wanted,
        factors: Option<Factors>,
        finish: impl Fn(usize, usize, Moments, f64) -> T + Sync,
    ) -> Vec<T>;

    /// One output's sum, from that of its products in f64.
    #[inline]
    fn sum_from(&self, at: usize, moments: Moments) -> WideSum {
        let sum = WideSum::of_moments(moments);
        let sum = self.bias(at).map_or(sum, |bias| sum.with(bias.into()));
        if sum.value().abs() < CANCELLED * sum.magnitude {
            WideSum::of(self.terms(at))
        } else {
            sum
        }
    }

    /// For each output, the lean and the variance that an fp8 unit adds.
    fn fp8_cuts(&self) -> Vec<[f64; 2]> {
        let cuts = |at| {
            let terms = Vec::from_iter(self.terms(at));
            fp8_cuts(terms.len(), |place| [terms[place]]).map(|[it]| it)
        };
        (0..self.count()).into_par_iter().map(cuts).collect()
    }

    /// With `factors`, a tensor core may have computed it.
    fn truth(&self, rules: Rules, factors: Option<Factors>) -> Vec<Truth> {
        let factors = factors.filter(|_| rules.library != Library::Precise);
        self.blocked(Wanted::FOR_TRUTH, factors, |at, products, moments, subnormal_cuts| {
            let exact = self.sum_from(at, moments);
            let terms = products + usize::from(self.bias(at).is_some());
            let cuts = subnormal_cuts + factors.map_or(0.0, |it| it.worst_cuts(exact, terms));
            let sum = exact.as_dot().widened(cuts);
            let Some(format) = rules.steps else { return sum };
            self.stored_steps(at, sum.value).into_iter().fold(sum, |sum, stored| {
                sum.widened(format.spacing(stored.abs() + sum.allowance) / 2.0)
            })
        })
    }

    fn noise(&self, rules: Rules, factors: Option<Factors>) -> Vec<Noise> {
        let cutting = factors.filter(|_| rules.library != Library::Precise);
        let in_fp8 = cutting.filter(|it| it.are_fp8()).map(|_| self.fp8_cuts());
        self.blocked(Wanted::for_noise(factors), factors, |at, _, moments, subnormal_cuts| {
            let (sums, bias) = (PartialSums::of_moments(moments), self.bias(at).map(f64::from));
            let sums = bias.map_or(sums, |bias| sums.with(bias));
            // A kernel may start from the bias.
            let from_bias = sums.variance_from(bias.unwrap_or(0.0));
            let mut noise = sums.noise(factors.is_some()).plus(from_bias);
            if let Some([lean, variance]) = in_fp8.as_ref().map(|cuts| cuts[at]) {
                noise = Noise { drift: noise.drift + lean.abs(), ..noise.plus(variance) };
            } else if cutting.is_some() {
                noise.drift += subnormal_cuts;
            }
            if rules.steps.is_none() {
                return noise;
            }
            let stored = self.stored_steps(at, sums.sum).into_iter();
            noise.plus(stored.map(|x| rounding_variance(rules.steps, x)).sum())
        })
    }

    fn order_blind(&self) -> bool {
        (0..self.count()).all(|at| any_order_agrees(self.terms(at)))
    }

    /// The exact terms of one output.
    fn terms(&self, at: usize) -> impl Iterator<Item = f64> {
        terms(self.factors(at), self.bias(at))
    }
}

fn terms(pairs: impl Iterator<Item = (f32, f32)>, bias: Option<f32>) -> impl Iterator<Item = f64> {
    pairs.map(|(a, b)| f64::from(a) * f64::from(b)).chain(bias.map(f64::from))
}
