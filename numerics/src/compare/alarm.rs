//! Whether an output's errors are, as a whole, what correct kernels give: in size, and in direction.
//!
//! Each test's limit is a tail bound for independent errors of the noise's variance. Over all tests
//! and regions of one output they add up to less than [`FALSE_ALARMS`].

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use congruence_schema::{Real, grouped};
use rayon::prelude::*;

use super::errors::{Errors, Sample, Shared};
use crate::tensor::index_of;
use crate::tensor::regions::{self, Region, summable};

/// The chance of any alarm for one correct output.
pub(super) const FALSE_ALARMS: f64 = 1e-9;

/// More than the number of tests that are made for each element, over both sides of zero.
pub(super) const TESTS_EACH: f64 = 16.0;

/// How much larger than the noise says a correct kernel's errors may be. Variances are means over a
/// binade, and at its start a rounding is 1.36 times that.
pub(super) const MARGIN: f64 = 1.4;

/// The share of their deviation by which correct errors may lean one way.
pub(super) const LEAN: f64 = 0.25;

/// Enough errors to stand for a larger region.
const PLENTY: usize = 1 << 17;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Test {
    /// One error is too large.
    Outlier,
    /// The errors are too large on the whole.
    Spread,
    /// They have a direction.
    Lean,
}

/// A test that an output has failed.
#[derive(Debug, Clone)]
pub(crate) struct Alarm {
    pub test: Test,
    /// Which of the errors that a row shares it is about, if it is not about the elements' own.
    pub shared: Option<usize>,
    place: Place,
    /// The elements in each of the things that `place` counts.
    unit: usize,
    /// The statistic over its limit.
    strength: f64,
    /// How large the errors are, in deviations of the noise. For a lean of elements, its slope.
    size: f64,
    /// How many elements are at fault.
    pub count: usize,
}

#[derive(Debug, Clone)]
enum Place {
    One(Vec<usize>, usize),
    Many(Region),
}

summable! {
    /// What the tests need of some errors, each over its variance.
    Sums {
        count,
        squares,
        /// The same for the correctly rounded result, and for a store that errs as it is expected to.
        least_squares,
        store_squares,
        /// What the noise before the store is expected to add.
        noise_squares,
        /// The errors along the direction, and the same beyond those of the correctly rounded result.
        along,
        along_beyond,
        /// The most of that which correct errors have.
        along_allowed,
        /// The variance of `along`.
        information,
    }
}

impl Sums {
    /// The direction of an element is its truth, which is what a wrong factor adds.
    #[inline(always)]
    fn of(sample: Sample) -> Self {
        let Sample { truth, error, least_error, store, noise } = sample;
        let weight = sample.weight();
        Self {
            count: noise.crowd.recip(),
            squares: weight * (error.abs() - noise.drift).max(0.0).powi(2),
            least_squares: weight * least_error * least_error,
            store_squares: weight * store * store / 3.0,
            noise_squares: weight * noise.spread * noise.spread,
            along: weight * truth * error,
            along_beyond: weight * truth * (error - least_error),
            along_allowed: weight * truth.abs() * (noise.drift + LEAN * noise.spread),
            information: weight * truth * truth,
        }
    }

    fn of_row(Shared { estimate, certainty, drift, repeats }: Shared) -> Self {
        if certainty < 1e-6 {
            return Self::default();
        }
        Self {
            count: 1.0,
            squares: (estimate.abs() - drift).max(0.0).powi(2) / (certainty + repeats),
            noise_squares: 1.0,
            along: estimate,
            along_beyond: estimate,
            along_allowed: drift + 2.0 * LEAN * certainty,
            information: certainty + repeats,
            ..Self::default()
        }
    }

    /// The statistic over its limit, where chance is to pass that once in e^`surprise`.
    fn strength(&self, test: Test, surprise: f64) -> f64 {
        if test == Test::Lean {
            let along = self.along.abs().min(self.along_beyond.abs()) - self.along_allowed;
            return along / (2.0 * surprise * self.information).sqrt();
        }
        // Laurent and Massart's bound on a sum of squares.
        let chance = 2.0 * (self.count * surprise).sqrt() + 2.0 * surprise;
        (self.squares - self.store()) / (MARGIN * MARGIN * (self.noise_squares + chance))
    }

    fn store(&self) -> f64 {
        self.least_squares.max(self.store_squares)
    }

    fn size(&self, test: Test) -> f64 {
        match test {
            Test::Lean => self.along / self.information,
            _ => (self.squares / (self.store() + self.noise_squares).max(self.count / 16.0)).sqrt(),
        }
    }
}

/// The things that are tested: elements, or the shared errors of rows.
struct Population<'a> {
    shape: Vec<usize>,
    unit: usize,
    shared: Option<usize>,
    errors: &'a Errors<'a>,
    surprise: f64,
}

impl Errors<'_> {
    /// The tests that it fails, the plainest first. Each is the worst of its partition.
    pub(crate) fn alarms(&self) -> impl Iterator<Item = Alarm> {
        let (shape, unit) = (self.output.shape(), self.truth.coupled());
        let surprise = libm::log(TESTS_EACH * self.output.len() as f64 / FALSE_ALARMS);
        let leading = match shape.split_last() {
            Some((&cols, leading)) if cols == unit => leading.to_vec(),
            _ => vec![self.rows.len()],
        };
        let population = move |shared: Option<usize>| match shared {
            None => Population { shape: shape.to_vec(), unit: 1, shared, errors: self, surprise },
            _ => Population { shape: leading.clone(), unit, shared, errors: self, surprise },
        };
        let kinds = [None, Some(0), Some(1)].into_iter();
        let kinds = kinds.filter(|shared| shared.is_none() || !self.rows.is_empty());
        let mut alarms: Vec<Alarm> = kinds.flat_map(|shared| population(shared).alarms()).collect();
        alarms.sort_by(|a, b| b.strength.total_cmp(&a.strength));
        let factor =
            std::iter::once_with(|| self.wrong_factor()).flatten().map(|(region, size)| Alarm {
                test: Test::Lean,
                shared: None,
                place: Place::Many(region),
                unit: 1,
                strength: 1.0,
                size,
                count: self.output.len(),
            });
        alarms
            .into_iter()
            .filter_map(move |alarm| population(alarm.shared).confirmed(alarm))
            .chain(factor)
    }

    /// Whether nothing but noise is left once each row has a factor and an offset of its own.
    pub(crate) fn lie_in_whole_rows(&self) -> bool {
        !self.rows.is_empty() && self.alarms().all(|alarm| alarm.shared.is_some())
    }
}

impl Population<'_> {
    /// One error's sums, and its size in deviations less all that is not random.
    #[inline]
    fn measured(&self, at: usize) -> (Sums, f64) {
        if let Some(which) = self.shared {
            let sums = Sums::of_row(self.errors.rows[at][which]);
            return (sums, sums.squares.sqrt());
        }
        self.errors.own(at).map_or_else(Default::default, |it| (Sums::of(it), deviations(it)))
    }

    /// The sums of a run of errors, and how many are past a limit in deviations.
    fn measure(&self, from: usize, run: &mut [Sums], limit: f64) -> usize {
        let mut outliers = 0;
        if self.shared.is_some() {
            for (sums, at) in run.iter_mut().zip(from..) {
                let (own, deviations) = self.measured(at);
                (*sums, outliers) = (own, outliers + usize::from(deviations > limit));
            }
        } else {
            self.errors.each_own(
                from,
                run,
                #[inline(always)]
                |sample| {
                    outliers += usize::from(deviations(sample) > limit);
                    Sums::of(sample)
                },
            );
        }
        outliers
    }

    fn alarms(&self) -> Vec<Alarm> {
        let Self { shared, unit, surprise, .. } = *self;
        let alarm = |test, place, strength| Alarm {
            test,
            shared,
            place,
            unit,
            strength,
            size: 0.0,
            count: 0,
        };
        let (limit, outliers) = (MARGIN * (2.0 * surprise).sqrt(), AtomicUsize::new(0));
        let sums = regions::sums_of_runs(&self.shape, &|from, run| {
            outliers.fetch_add(self.measure(from, run, limit), Relaxed);
        });
        let mut alarms = Vec::new();
        for test in [Test::Spread, Test::Lean] {
            let worst = regions::highest_scoring(&sums, |sums| sums.strength(test, surprise));
            // A sum of squares grows as the square of what the others do.
            let root = if test == Test::Spread { 0.5 } else { 1.0 };
            for (region, score) in worst {
                alarms.push(alarm(test, Place::Many(region), libm::pow(score, root)));
            }
        }
        let outliers = outliers.into_inner();
        let all = (0..if outliers > 0 { self.shape.iter().product() } else { 0 }).into_par_iter();
        let all = all.map(|at| (self.measured(at).1, at)).filter(|it| it.0 > limit);
        let worst = all.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
        alarms.extend(worst.map(|(size, at)| Alarm {
            size,
            count: unit * outliers,
            ..alarm(Test::Outlier, Place::One(self.shape.clone(), at), size / limit)
        }));
        alarms
    }

    /// The same alarm with its figures, if it stands once repeats are left out. Equal inputs give equal
    /// errors, and those are one piece of evidence.
    fn confirmed(&self, alarm: Alarm) -> Option<Alarm> {
        let Place::Many(region) = &alarm.place else { return Some(alarm) };
        let (mut seen, mut sums, mut count) = (HashSet::new(), Sums::default(), 0);
        for at in region.members() {
            let elements = at * self.unit..(at + 1) * self.unit;
            let truths = elements.map(|at| self.errors.truth.at(at).truth.value.abs().to_bits());
            if seen.insert(truths.fold(0, |hash: u64, bits| hash.rotate_left(7) ^ bits)) {
                sums += self.measured(at).0;
            }
            count += 1;
            // So many have shown that repeats are rare.
            if count % PLENTY == 0
                && 10 * seen.len() > 9 * count
                && sums.strength(alarm.test, self.surprise) > 1.0
            {
                return Some(self.sized(region, alarm.clone()));
            }
        }
        let count = count * self.unit;
        (sums.strength(alarm.test, self.surprise) > 1.0).then_some(())?;
        if (alarm.test, self.shared) == (Test::Lean, None) {
            // The test leaves out what the store could explain, and the slope must not.
            sums = Sums::default();
            for sample in region.members().filter_map(|at| self.errors.raw(at)) {
                sums += Sums::of(sample);
            }
        }
        Some(Alarm { size: sums.size(alarm.test), count, ..alarm })
    }

    /// An alarm in a large region, with its size from a sample.
    fn sized(&self, region: &Region, alarm: Alarm) -> Alarm {
        let (count, mut sums) = (region.members().count(), Sums::default());
        for at in region.members().step_by((count / PLENTY) | 1) {
            sums += match (alarm.test, self.shared) {
                (Test::Lean, None) => self.errors.raw(at).map(Sums::of).unwrap_or_default(),
                _ => self.measured(at).0,
            };
        }
        Alarm { size: sums.size(alarm.test), count: count * self.unit, ..alarm }
    }
}

/// An error's size in deviations, less all that is not random.
#[inline(always)]
fn deviations(Sample { error, store, noise, .. }: Sample) -> f64 {
    // `max` passes over the NaN of an exact element that has no noise.
    ((error.abs() - store - noise.drift) / noise.spread.max(noise.drift / 8.0)).max(0.0)
}

impl Alarm {
    /// Whether an element is one of those that raised it.
    pub(crate) fn contains(&self, at: usize) -> bool {
        match &self.place {
            Place::One(_, one) => at / self.unit == *one,
            Place::Many(region) => region.contains(at / self.unit),
        }
    }

    /// What it found, as a sentence on the errors of `whose` output.
    pub(crate) fn sentence(&self, whose: &str) -> String {
        let (size, noise) = (Real(self.size.abs()), "the rounding noise of correct kernels");
        let subject = match self.shared {
            None => "error",
            Some(_) => "error that a whole row shares",
        };
        match (&self.place, self.test, self.shared) {
            (Place::One(shape, at), ..) => format!(
                "The {whose}'s {subject} is far past {noise} in {} of its elements, and {size} times that at {:?}.",
                grouped(self.count as u64),
                index_of(*at, shape),
            ),
            (Place::Many(region), Test::Lean, None) => format!(
                "In {region}, the {whose} is too {} by {size} of its size. Rounding has no such direction.",
                if self.size > 0.0 { "large" } else { "small" }
            ),
            (Place::Many(region), Test::Lean, _) => format!(
                "In {region}, the {whose}'s rows all err the same way, by {size} times {noise}. Rounding has no such direction."
            ),
            (Place::Many(region), ..) => {
                format!("In {region}, the {whose}'s {subject} is {size} times {noise}.")
            }
        }
    }
}
