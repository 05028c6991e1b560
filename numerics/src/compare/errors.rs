//! An output's errors, each beside the noise that a correct kernel has there.

use std::sync::Arc;

use rayon::prelude::*;

use super::OutputTruth;
use crate::float::format::with_format;
use crate::float::mark::Mark;
use crate::float::simd::widest;
use crate::float::{Noise, Rules, UNDERFLOW};
use crate::tensor::decode::RUN;
use crate::{Format, Tensor};

/// How many deviations a row's shared error may reach, where it cannot be measured.
const SHARED_REACH: f64 = 10.0;

pub(crate) struct Errors<'a> {
    pub truth: &'a OutputTruth<'a>,
    pub output: &'a Tensor,
    pub rules: Rules,
    noise: Arc<Vec<Noise>>,
    /// Whether only the part of each error counts that the store's rounding cannot explain.
    beyond_store: bool,
    /// What each row's elements show of the errors that they share. Empty if they share none.
    pub(super) rows: Vec<[Shared; 2]>,
}

/// One element.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sample {
    pub truth: f64,
    pub error: f64,
    /// The error of the correctly rounded result.
    pub least_error: f64,
    /// The most that the store can have moved it.
    pub store: f64,
    pub noise: Noise,
}

/// An estimate of one shared error of one row, in its standard deviations.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Shared {
    pub estimate: f64,
    /// The share of the error that the estimate takes in, which is also its variance for a correct kernel.
    pub certainty: f64,
    /// The most that the elements' drifts can have moved it.
    pub drift: f64,
    /// What it adds to its variance that elements which are stored alike may have been rounded alike.
    pub repeats: f64,
}

impl Sample {
    /// Of its own error, with the store's.
    #[inline(always)]
    pub(crate) fn variance(&self) -> f64 {
        let Noise { spread, drift, .. } = self.noise;
        let own = spread * spread + self.store * self.store / 3.0;
        own + drift * drift / 16.0 + UNDERFLOW * UNDERFLOW
    }

    /// Of its whole error.
    pub(crate) fn deviation(&self) -> f64 {
        (self.variance() + self.noise.shared.iter().map(|it| it * it).sum::<f64>()).sqrt()
    }

    /// What it counts for in a regression.
    #[inline(always)]
    pub(crate) fn weight(&self) -> f64 {
        (self.variance() * self.noise.crowd).recip()
    }
}

impl<'a> Errors<'a> {
    /// Unless the bound alone says all that there is to say under these rules.
    pub(crate) fn new(
        truth: &'a OutputTruth<'a>,
        output: &'a Tensor,
        rules: Rules,
    ) -> Option<Self> {
        // Beside a narrow store, f32's noise is invisible, and what the store cannot explain is exact.
        let beyond_store = rules.steps.is_none() && truth.format != Format::F32;
        let noise = truth.noise(rules)?;
        let mut errors = Self { truth, output, rules, noise, beyond_store, rows: Vec::new() };
        let unit = truth.coupled();
        if unit > 1 && !beyond_store {
            let sample = |at: usize| Some((output.bits(at), errors.raw(at)?));
            let row = |row: usize| shared((row * unit..(row + 1) * unit).filter_map(sample));
            errors.rows = (0..output.len() / unit).into_par_iter().map(row).collect();
        }
        Some(errors)
    }

    /// An element as it is, unless a figure of it is not finite. The bound judges those.
    #[inline(always)]
    pub(crate) fn raw(&self, at: usize) -> Option<Sample> {
        self.sample(at, self.truth.at(at), self.output.value(at))
    }

    #[inline(always)]
    fn sample(&self, at: usize, mark: Mark, x: f64) -> Option<Sample> {
        let mut noise = self.noise[at];
        let truth = mark.truth.value;
        noise.drift += self.truth.blur(truth);
        let store = mark.format.spacing(x.abs().max(truth.abs())) / 2.0;
        let (error, least_error) = (x - truth, mark.rounded() - truth);
        let sample = Sample { truth, error, least_error, store, noise };
        let figures = sample.error + sample.least_error + noise.spread + noise.drift + noise.crowd;
        let is_held = truth.abs() <= mark.format.greatest();
        (is_held && (figures + noise.shared[0] + noise.shared[1]).is_finite()).then_some(sample)
    }

    /// The same with only its own error, and its own noise.
    pub(super) fn own(&self, at: usize) -> Option<Sample> {
        Some(self.unshared(at, self.raw(at)?))
    }

    /// Something of that for up to [`RUN`] elements from a position on. `of` must be inlined.
    #[inline(always)]
    pub(super) fn each_own<T: Default>(
        &self,
        from: usize,
        out: &mut [T],
        mut of: impl FnMut(Sample) -> T,
    ) {
        let (mut values, truths) = ([0.0; RUN], &self.truth.truths()[from..]);
        self.output.decode(from, &mut values[..out.len()]);
        widest(
            #[inline(always)]
            || {
                with_format!(self.truth.format, format => for (nth, out) in out.iter_mut().enumerate() {
                    *out = match self.sample(from + nth, Mark { truth: truths[nth], format }, values[nth]) {
                        Some(sample) => of(self.unshared(from + nth, sample)),
                        None => T::default(),
                    };
                })
            },
        );
    }

    #[inline(always)]
    fn unshared(&self, at: usize, mut sample: Sample) -> Sample {
        let effects = std::mem::take(&mut sample.noise.shared);
        if self.beyond_store {
            sample.error = (sample.error.abs() - sample.store).max(0.0).copysign(sample.error);
            (sample.least_error, sample.store) = (0.0, 0.0);
            sample.noise.drift += SHARED_REACH * (effects[0].abs() + effects[1].abs());
        } else if !self.rows.is_empty() {
            let mut unknown = 0.0;
            for (shared, effect) in self.rows[at / self.truth.coupled()].iter().zip(effects) {
                sample.error -= shared.estimate * effect;
                unknown += (1.0 - shared.certainty + shared.repeats) * effect * effect;
            }
            sample.noise = sample.noise.plus(unknown);
        }
        sample
    }

    /// Whether an element is well past what noise gives it.
    pub(crate) fn stands_out(&self, at: usize) -> bool {
        self.raw(at).is_some_and(|Sample { error, store, noise, .. }| {
            let random = noise.spread + noise.shared[0].abs() + noise.shared[1].abs();
            error.abs() > store + noise.drift + 5.0 * random
        })
    }
}

/// The regression of one row's errors on the two that it shares, each of which has a variance of 1.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RowFit {
    /// The weighted products of the two effects: the first's square, the mixed one, the second's square.
    information: [f64; 3],
    projections: [f64; 2],
    /// The weighted sum of the squared errors.
    pub squares: f64,
}

impl RowFit {
    #[inline]
    pub(crate) fn take(&mut self, sample: &Sample, error: f64) {
        let ([a, b], weight) = (sample.noise.shared, sample.weight());
        for (sum, product) in self.information.iter_mut().zip([a * a, a * b, b * b]) {
            *sum += weight * product;
        }
        self.projections[0] += weight * a * error;
        self.projections[1] += weight * b * error;
        self.squares += weight * error * error;
    }

    /// The inverse of the information plus the prior, when the elements' own variances are `scale`
    /// times the noise's.
    fn inverse(&self, scale: f64) -> [f64; 3] {
        // The margin keeps two effects that are one and the same from dividing by zero.
        let [aa, ab, bb] = self.information;
        let (aa, ab, bb) = (aa + scale, ab * (1.0 - 1e-12), bb + scale);
        [bb, -ab, aa].map(|it| it / (aa * bb - ab * ab))
    }

    fn estimates(&self, scale: f64) -> [f64; 2] {
        let ([aa, ab, bb], [a, b]) = (self.inverse(scale), self.projections);
        [aa * a + ab * b, ab * a + bb * b]
    }

    /// What is left of the squares once the shared errors have taken their due.
    pub(crate) fn left(&self, scale: f64) -> f64 {
        let ([a, b], [on_a, on_b]) = (self.estimates(scale), self.projections);
        (self.squares - a * on_a - b * on_b).max(0.0)
    }
}

/// Each sample comes with the bits of its output.
fn shared(samples: impl Iterator<Item = (u64, Sample)>) -> [Shared; 2] {
    let (mut fit, mut drifts, mut stores) = (RowFit::default(), [0.0; 2], Vec::new());
    for (bits, sample) in samples {
        fit.take(&sample, sample.error);
        let pulls = sample.noise.shared.map(|effect| sample.weight() * effect.abs());
        drifts.iter_mut().zip(pulls).for_each(|(drift, pull)| *drift += pull * sample.noise.drift);
        stores.push((bits, pulls.map(|pull| pull * sample.store)));
    }
    stores.sort_by_key(|it| it.0);
    let repeats = |at: usize| {
        let alike = stores.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1);
        alike.map(|alike| alike.iter().map(|it| it.1[at]).sum::<f64>().powi(2) / 3.0).sum::<f64>()
    };
    let ([first, _, second], estimates) = (fit.inverse(1.0), fit.estimates(1.0));
    let one = |at: usize, unknown: f64| Shared {
        estimate: estimates[at],
        certainty: (1.0 - unknown).clamp(0.0, 1.0),
        drift: unknown * drifts[at],
        repeats: unknown * unknown * repeats(at),
    };
    [one(0, first), one(1, second)]
}
