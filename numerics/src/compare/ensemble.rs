//! The bound and the noise of a function that has no formula, measured on an ensemble of its evaluations.

use congruence_schema::Real;
use rayon::prelude::*;

use super::alarm::{FALSE_ALARMS, LEAN, MARGIN, TESTS_EACH};
use super::{Miss, OutputTruth, Pair};
use crate::tensor::regions::{self, Partition, Region, summable};
use crate::tensor::same_value;
use crate::{Format, Tensor, Truth};

/// A real evaluation's error, and a systematic one, may be exceeded by this factor.
const REACH: f64 = 1.5;

/// Fewer samples cannot tell a rare jump from chance.
const SHOW_JUMPS: usize = 16;

/// What stands in for an op: a function's true result, and how far correct evaluations land from it.
/// The reference of the check counts as one more of those.
#[derive(Debug, Clone, Copy)]
pub struct Ensemble<'a> {
    /// The function, evaluated in f64.
    pub truth: &'a Tensor,
    /// The errors of evaluations that round at random wherever a correct kernel may round.
    pub samples: &'a [Tensor],
    /// The error of an evaluation with what does not average out, such as rounded constants.
    pub drift: Option<&'a Tensor>,
}

impl Ensemble<'_> {
    /// The limits are set for so many samples. With fewer a pass stands, and a failure asks for more.
    pub const SAMPLES: usize = 32;

    pub(crate) fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        [self.truth].into_iter().chain(self.samples).chain(self.drift)
    }

    /// One element's errors. Those that are not finite say nothing of its noise.
    fn errors(&self, at: usize) -> impl Iterator<Item = f64> + Clone {
        self.samples.iter().map(move |errors| finite_or_zero(errors.value(at)))
    }

    fn drift(&self, at: usize) -> f64 {
        self.drift.map_or(0.0, |drift| REACH * finite_or_zero(drift.value(at)).abs())
    }
}

fn finite_or_zero(x: f64) -> f64 {
    if x.is_finite() { x } else { 0.0 }
}

/// An ensemble, as it judges one pair of outputs.
pub(crate) struct Spread<'a> {
    ensemble: Ensemble<'a>,
    pair: Pair<'a>,
    /// None for integers.
    format: Option<Format>,
    /// The standard deviation of each element before its store.
    deviations: Vec<f64>,
    /// How many times the samples' errors the reference has, if that is over 1.
    inflation: f64,
    /// Chance is to pass one limit once in e to this power.
    surprise: f64,
    /// The elements that have jumped, as a value does that lies at an edge of `round` or `argmax`.
    jumped: Vec<usize>,
}

summable! {
    /// One evaluation's errors, each over its variance.
    Sums {
        count,
        squares,
        /// The errors along truth, which is what a wrong factor adds.
        along,
        /// The same beyond those of the correctly rounded result.
        along_beyond,
        along_allowed,
        /// The variance of `along`, if the errors are independent.
        information,
    }
}

/// What one region's sums come to in the samples, whose errors need not be independent.
#[derive(Debug, Clone, Copy, Default)]
struct Chance {
    squares: f64,
    squares_squared: f64,
    along_squared: f64,
}

impl<'a> Spread<'a> {
    pub(crate) fn new(ensemble: Ensemble<'a>, pair: Pair<'a>) -> Self {
        let (len, count) = (pair.len(), ensemble.samples.len().max(1) as f64);
        let deviation = |at| (ensemble.errors(at).map(|it| it * it).sum::<f64>() / count).sqrt();
        let mut spread = Self {
            ensemble,
            pair,
            format: Format::of(pair.ours.dtype()),
            deviations: (0..len).into_par_iter().map(deviation).collect(),
            inflation: 1.0,
            surprise: libm::log(TESTS_EACH * len as f64 / FALSE_ALARMS),
            jumped: Vec::new(),
        };
        // One wild element of the reference widens its own bound, and not the others'.
        let share = |at| (spread.reference_error(at).powi(2) / spread.variance(at)).min(16.0);
        let shares = (0..len).filter(|&at| spread.deviations[at] > 0.0).map(share);
        let (sum, counted) = shares.fold((0.0, 16.0), |(sum, count), it| (sum + it, count + 1.0));
        spread.inflation = f64::sqrt(sum / counted).max(1.0);
        spread.jumped = spread.jumps();
        spread
    }

    fn reference_error(&self, at: usize) -> f64 {
        finite_or_zero(self.pair.stock.value(at) - self.ensemble.truth.value(at))
    }

    fn deviation(&self, at: usize) -> f64 {
        self.inflation * self.deviations[at]
    }

    fn store(&self, at: usize) -> f64 {
        self.format.map_or(0.0, |format| format.spacing(self.ensemble.truth.value(at)) / 2.0)
    }

    fn variance(&self, at: usize) -> f64 {
        self.deviation(at).powi(2) + self.store(at).powi(2) / 3.0
    }

    /// In deviations. They are estimated, so this is a tail bound of Student's t.
    fn outlier_limit(&self) -> f64 {
        let count = Ensemble::SAMPLES as f64;
        (count * libm::expm1(2.0 * self.surprise / count)).sqrt()
    }

    fn allowance(&self, at: usize, limit: f64) -> f64 {
        let (truth, reference) = (self.ensemble.truth.value(at), self.reference_error(at).abs());
        let Some(format) = self.format else {
            return self.ensemble.errors(at).map(f64::abs).fold(reference, f64::max);
        };
        // Rounding is monotone, so every correct result lies between the two rounded ends.
        let most = limit * self.deviation(at) + self.ensemble.drift(at);
        let reach = |end: f64| {
            (format.round(end.clamp(-format.greatest(), format.greatest())) - truth).abs()
        };
        let beyond_store = (reference - self.store(at)).max(0.0);
        reach(truth + most).max(reach(truth - most)).max(reference + (REACH - 1.0) * beyond_store)
    }

    /// The candidate's elements outside their allowance, if the samples have such lone errors as often
    /// and as large. By Good and Turing's estimate, one more sample has as many as each of them.
    fn jumps(&self) -> Vec<usize> {
        let (count, limit) = (self.ensemble.samples.len(), self.outlier_limit());
        if count < SHOW_JUMPS {
            return Vec::new();
        }
        let lone = |at: usize| {
            let largest = self.ensemble.errors(at).map(f64::abs).fold(0.0, f64::max);
            let others = self.deviations[at].powi(2) - largest * largest / count as f64;
            (largest > limit * others.max(0.0).sqrt() + self.store(at)).then_some(largest)
        };
        let all = (0..self.pair.len()).into_par_iter();
        let lone: Vec<f64> = all.clone().filter_map(lone).collect();
        let error = |at: usize| (self.pair.ours.value(at) - self.ensemble.truth.value(at)).abs();
        let outside: Vec<usize> = all.filter(|&at| error(at) > self.allowance(at, limit)).collect();
        let expected = lone.len() as f64 / count as f64;
        let largest = REACH * lone.into_iter().fold(0.0, f64::max);
        let is_usual = outside.len() as f64 <= 3.0 * expected + 8.0 * expected.sqrt()
            && outside.iter().all(|&at| error(at) <= largest);
        if is_usual { outside } else { Vec::new() }
    }

    /// Each element's truth, with the allowance that the ensemble gives it.
    pub(crate) fn truth(&self) -> OutputTruth<'a> {
        let (limit, format) = (self.outlier_limit(), self.format.unwrap_or(Format::F64));
        let truth = |at: usize| {
            let [value, ours, stock] =
                [self.ensemble.truth, self.pair.ours, self.pair.stock].map(|it| it.value(at));
            if !value.is_finite() {
                // On infinities and NaNs a library need not follow the formula, and either is right.
                let is_formulas = same_value(ours, value) || same_value(stock, value);
                return match (is_formulas, same_value(stock, value)) {
                    (true, true) => Truth::exact(value),
                    (true, false) => Truth::UNDEFINED,
                    (false, _) => Truth::exact(stock).widened(limit * format.spacing(stock)),
                };
            }
            let allowance = match self.jumped.binary_search(&at) {
                Ok(_) => self.allowance(at, limit).max((ours - value).abs()),
                Err(_) => self.allowance(at, limit),
            };
            let is_lost_too = |errors: &Tensor| same_value(value + errors.value(at), ours);
            let may_overflow = || format.round(value + limit * self.deviation(at).copysign(value));
            if !ours.is_finite()
                && (self.ensemble.samples.iter().any(is_lost_too) || may_overflow() == ours)
            {
                return Truth::UNDEFINED;
            }
            Truth { value, allowance }
        };
        OutputTruth::given(format, (0..self.pair.len()).into_par_iter().map(truth).collect())
    }

    /// The sums of one evaluation over every region, given its error at each element.
    fn sums(
        &self,
        format: Format,
        error: impl Fn(usize) -> f64 + Sync,
    ) -> Vec<(Partition, Vec<Sums>)> {
        // Functions and long sums lean in f32, and a 16-bit store hides that.
        let lean = if format.digits() < 12 { LEAN } else { 1.0 };
        regions::sums(self.pair.ours.shape(), |at| {
            let (truth, error) = (self.ensemble.truth.value(at), error(at));
            let variance = self.variance(at).max(self.reference_error(at).powi(2) / 4.0);
            let is_counted = truth.abs() <= format.greatest()
                && (truth != 0.0 || self.deviations[at] > 0.0)
                && error.is_finite()
                && variance.is_normal()
                && self.jumped.binary_search(&at).is_err();
            if !is_counted {
                return Sums::default();
            }
            let (drift, pull) = (self.ensemble.drift(at), truth / variance);
            Sums {
                count: 1.0,
                squares: (error.abs() - drift).max(0.0).powi(2) / variance,
                along: pull * error,
                along_beyond: pull * (truth + error - format.round(truth)),
                along_allowed: pull.abs() * (drift + lean * self.deviation(at)),
                information: pull * truth,
            }
        })
    }

    /// Whether the candidate's errors are too large on the whole, or have a direction, in any region.
    pub(crate) fn miss(&self) -> Option<Miss> {
        let format = self.format?;
        let of = |output: &Tensor| {
            self.sums(format, |at| output.value(at) - self.ensemble.truth.value(at))
        };
        let ours = of(self.pair.ours);
        // Errors that move together only widen the limits, so most outputs pass without the samples.
        let lone = |sums: &Sums| self.strengths(sums, &Sums::default(), Chance::default());
        regions::highest_scoring(&ours, |sums| lone(sums).into_iter().fold(0.0, f64::max))
            .next()?;

        let stock = of(self.pair.stock);
        let mut chances =
            Vec::from_iter(ours.iter().map(|(_, sums)| vec![Chance::default(); sums.len()]));
        let share = (self.ensemble.samples.len() as f64).recip();
        for errors in self.ensemble.samples {
            let sample = self.sums(format, |at| self.inflation * errors.value(at));
            let sums = sample.iter().flat_map(|(_, sums)| sums);
            for (chance, sums) in chances.iter_mut().flatten().zip(sums) {
                chance.squares += share * sums.squares;
                chance.squares_squared += share * sums.squares * sums.squares;
                chance.along_squared += share * sums.along * sums.along;
            }
        }
        let tests = ours.iter().enumerate().flat_map(|(cut, (_, all))| {
            let (stock, chances) = (&stock[cut].1, &chances[cut]);
            all.iter().enumerate().flat_map(move |(number, sums)| {
                let [spread, lean] = self.strengths(sums, &stock[number], chances[number]);
                [(spread, cut, number, false), (lean, cut, number, true)]
            })
        });
        let (_, cut, number, leans) =
            tests.filter(|it| it.0 > 1.0).max_by(|a, b| a.0.total_cmp(&b.0))?;
        let slope = |sums: &Sums| sums.along / sums.information;
        // A factor that the whole output has is not told of the part where it happens to be surest.
        let is_throughout = (slope(&ours[0].1[0]) / slope(&ours[cut].1[number]) - 1.0).abs() < 0.2;
        let (cut, number) = if leans && is_throughout { (0, 0) } else { (cut, number) };
        let (region, sums) =
            (Region { partition: ours[cut].0.clone(), number }, ours[cut].1[number]);
        let slope = slope(&sums);
        let sentence = match leans {
            true => format!(
                "In {region}, the candidate is too {} by {} of its size. Rounding has no such direction.",
                if slope > 0.0 { "large" } else { "small" },
                Real(slope.abs()),
            ),
            false => format!(
                "In {region}, the candidate's error is {} times the rounding noise of correct evaluations.",
                Real((sums.squares / sums.count).sqrt()),
            ),
        };
        let factor = (leans && region.is_whole()).then_some(1.0 + slope);
        Some(Miss { count: region.members().count(), sentence, factor })
    }

    /// The size of a region's errors and their lean, each over its limit.
    fn strengths(&self, ours: &Sums, stock: &Sums, chance: Chance) -> [f64; 2] {
        let (count, surprise) = (ours.count, self.surprise);
        // Laurent and Massart's bound on a sum of squares, with as many terms as the samples show.
        let half_variance = count.max((chance.squares_squared - chance.squares.powi(2)) / 2.0);
        let most = count.max(stock.squares)
            + 2.0 * (half_variance * surprise).sqrt()
            + 2.0 * surprise * half_variance / count;
        let along = ours.along.abs().min(ours.along_beyond.abs())
            - ours.along_allowed
            - REACH * stock.along_beyond.abs();
        [
            (ours.squares / most).sqrt() / MARGIN,
            along / (2.0 * surprise * ours.information.max(chance.along_squared)).sqrt(),
        ]
    }
}
