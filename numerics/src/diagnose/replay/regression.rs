//! Finds a fault by what it would add to the result, where rounding noise keeps replay from the bits.
//!
//! Noise is unrelated to that direction, so with many elements this sees far below one rounding.

use std::collections::HashSet;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Account, Choice, Machine, Recipe, Replayer, Window, narrow, steps};
use crate::Format;
use crate::compare::{Errors, RowFit, Sample, highest};
use crate::diagnose::causes::{Variant, scale_or_offset};
use crate::diagnose::{Finding, Side, causes, counted, percent, to_digits};
use crate::tensor::index_of;
use crate::tensor::places::spread;

/// The operations that every fault is tried on, and those that the best few are.
const PROBE_WORK: usize = 1 << 17;
const SAMPLE_WORK: usize = 1 << 24;

/// How many faults go on from the probes to the sample.
const KEPT: usize = 6;

/// The logarithm of the odds that make a fault certain. For a correct kernel, one of a thousand faults
/// reaches them less than once in 10^12 times.
const CERTAIN: f64 = 35.0;

/// How surprising it must be that a fault leaves so little of the errors, whatever the noise is.
const FEWEST_BITS: f64 = 14.0;

/// A fault that accounts for an output's errors.
pub(super) struct Fitting {
    pub finding: Finding,
    /// Whether no correct kernel has such errors, although they may be no larger.
    pub convicts: bool,
    /// Whether nothing but noise is left.
    pub is_complete: bool,
}

/// Some elements with their errors. An element that repeats another has none.
struct Points<'a> {
    replayer: &'a Replayer<'a>,
    windows: Vec<Window>,
    samples: Vec<Option<Sample>>,
    /// The plain formula in f64.
    exact: Vec<f64>,
}

/// What a hypothesis leaves of the errors.
struct Trial {
    /// None for a plain factor.
    recipe: Option<Recipe>,
    /// The errors that it predicts.
    effect: Vec<f64>,
    /// The weighted mean square of the rest.
    left: f64,
}

impl Replayer<'_> {
    /// `is_wrong` says whether the output has failed already, so that only its cause is sought.
    pub(super) fn regress(&self, side: Side, errors: &Errors, is_wrong: bool) -> Option<Fitting> {
        let (units, work) = (self.units(), self.traits.work);
        let badness = |number: usize| {
            let scaled = self.unit(number).filter_map(|at| errors.raw(at));
            (scaled.map(|it| (it.error / it.deviation()).powi(2)).sum::<f64>(), number)
        };
        let few = (PROBE_WORK / work).clamp(1, 256);
        let worst = highest(few.div_ceil(4), (0..units).map(badness));
        let points = |count: usize| {
            Points::new(self, errors, worst.iter().copied().chain(spread(units, count)))
        };
        let probes = points(few - worst.len());
        let sample = points((SAMPLE_WORK / work).clamp(16, 1 << 16).min(16 * SAMPLE_WORK / work));

        let mut faults = self.simple_faults(is_wrong);
        faults.extend(narrow::recipes(self, is_wrong));
        let trials = probes.best(faults).into_par_iter().map(|recipe| sample.trial(recipe));
        let trials: Vec<Trial> = trials.collect();

        // A constant that was fitted must do better than one that was known, and a factor is the plainest.
        let (factor, scaled) = sample.scaled();
        let solved =
            self.traits.adjustable.iter().filter_map(|&right| probes.solved(right, &sample));
        let solved =
            solved.map(|recipe| sample.trial(recipe)).min_by(|a, b| a.left.total_cmp(&b.left));
        let handicap = |trial: &Trial, odds: f64| trial.left * (1.0 + 2.0 * odds / sample.count());
        let known = trials.into_iter().map(|trial| (handicap(&trial, 0.0), trial));
        let fitted = [(3.0, Some(scaled)), (6.0, solved)].into_iter();
        let fitted = fitted.filter_map(|(odds, trial)| trial.map(|it| (handicap(&it, odds), it)));
        let (_, best) = known.chain(fitted).min_by(|a, b| a.0.total_cmp(&b.0))?;
        sample.fitting(side, errors, best, factor, is_wrong)
    }

    /// A fault that only some rows or elements have, such as those of a last, ragged tile.
    pub(super) fn regress_locally(&self, side: Side, errors: &Errors) -> Option<Finding> {
        let (unit, work) = (self.traits.unit, self.traits.work);
        let is_wrong = |&number: &usize| self.unit(number).any(|at| errors.stands_out(at));
        let wrong: Vec<usize> = (0..self.units()).into_par_iter().filter(is_wrong).collect();
        (wrong.len() * unit >= 8 && 2 * wrong.len() <= self.units()).then_some(())?;
        let points = |work_in_all: usize| {
            let some = spread(wrong.len(), (work_in_all / work).clamp(1, 4096));
            Points::new(self, errors, some.map(|at| wrong[at]))
        };
        let (probes, sample) = (points(PROBE_WORK), points(SAMPLE_WORK));
        let best =
            probes.best(self.simple_faults(false)).into_iter().map(|recipe| sample.trial(recipe));
        let best = best.min_by(|a, b| a.left.total_cmp(&b.left))?;
        // These were picked for their errors, so nothing less than nearly all of those will do.
        (best.left <= sample.left(&[]) / 16.0).then_some(())?;
        let mut finding = sample.fitting(side, errors, best, 0.0, true)?.finding;
        let first = index_of(wrong[0] * unit, self.reference.shape());
        let part = counted(wrong.len(), if unit > 1 { "row" } else { "element" });
        finding.evidence +=
            &format!(" That holds only in {part}, from {first:?} on, and the rest is right.");
        Some(finding)
    }

    /// The faults that change what is computed, and those of the store. A misread input is too gross to
    /// need this.
    fn simple_faults(&self, is_wrong: bool) -> Vec<Recipe> {
        let mut all = causes::faults(self.call, &self.traits, self.format);
        let changes_an_input = |format: Format| {
            let some = |x: &crate::Tensor| {
                spread(x.len(), 256).any(|at| format.round(x.value(at)) != x.value(at))
            };
            self.call.inputs().any(|(_, x)| some(x))
        };
        all.retain(|fault| match fault {
            Choice::Variant(_) | Choice::Tail(_) | Choice::Store(_) => true,
            Choice::Inputs(narrowing) => changes_an_input(narrowing.format),
            Choice::Through(..) => is_wrong,
            _ => false,
        });
        all.into_iter().map(|fault| Recipe(vec![fault])).collect()
    }
}

/// Whether a recipe's errors are those of its roundings, so that it must be replayed as it is. Any other
/// fault is evaluated in f64, and has none of its own.
fn rounds(recipe: &Recipe) -> bool {
    use Choice::{Inputs, Tail, Variant};
    !recipe.0.iter().all(|it| matches!(it, Variant(_) | Tail(_) | Inputs(_)))
}

impl<'a> Points<'a> {
    fn new(replayer: &'a Replayer, errors: &Errors, units: impl Iterator<Item = usize>) -> Self {
        let windows: Vec<Window> = units.unique().map(|number| replayer.unit(number)).collect();
        let mut seen = HashSet::new();
        let sample = |at| errors.raw(at).filter(|sample| seen.insert(sample.truth.to_bits()));
        let samples = windows.iter().cloned().flatten().map(sample).collect();
        let mut points = Self { replayer, windows, samples, exact: Vec::new() };
        points.exact = points.results(&replayer.in_f64(&Recipe::default()));
        points
    }

    fn results(&self, m: &Machine) -> Vec<f64> {
        let part =
            |windows: &[Window]| Vec::from_iter(self.replayer.run(m, windows).map(|(_, x)| x));
        self.windows.par_chunks(self.windows.len().div_ceil(16)).flat_map_iter(part).collect()
    }

    /// How far a machine's results are from the plain formula's in f64.
    fn departures(&self, m: &Machine) -> Vec<f64> {
        self.results(m).iter().zip(&self.exact).map(|(x, exact)| x - exact).collect()
    }

    fn stored_errors(&self, recipe: &Recipe) -> Vec<f64> {
        let results = self.results(&self.replayer.machine(recipe)).into_iter().zip(&self.samples);
        results.map(|(x, sample)| sample.map_or(0.0, |sample| x - sample.truth)).collect()
    }

    fn trial(&self, recipe: Recipe) -> Trial {
        let effect = match rounds(&recipe) {
            true => self.stored_errors(&recipe),
            false => self.departures(&self.replayer.in_f64(&recipe)),
        };
        Trial { left: self.left(&effect), effect, recipe: Some(recipe) }
    }

    /// The few faults that leave the least.
    fn best(&self, mut faults: Vec<Recipe>) -> Vec<Recipe> {
        let work = self.windows.len() * self.replayer.traits.work;
        faults.truncate((32 * SAMPLE_WORK / work).max(KEPT));
        let unexplained = self.left(&[]);
        let mut tried: Vec<Trial> = faults.into_par_iter().map(|it| self.trial(it)).collect();
        tried.retain(|trial| trial.left < unexplained);
        tried.sort_by(|a, b| a.left.total_cmp(&b.left));
        tried.into_iter().take(KEPT).filter_map(|trial| trial.recipe).collect()
    }

    /// Each element with its share of an effect. An empty effect is zero everywhere.
    fn with<'e>(&'e self, effect: &'e [f64]) -> impl Iterator<Item = (&'e Sample, f64)> + Clone {
        let effects = effect.iter().copied().chain(std::iter::repeat(0.0));
        let both = self.samples.iter().zip(effects);
        both.filter_map(|(sample, effect)| Some((sample.as_ref()?, effect)))
    }

    fn count(&self) -> f64 {
        self.with(&[]).map(|(sample, _)| sample.noise.crowd.recip()).sum::<f64>().max(1.0)
    }

    /// The weighted mean square of the errors less an effect. It is infinite if that is not finite.
    fn left(&self, effect: &[f64]) -> f64 {
        let squares =
            self.with(effect).map(|(it, effect)| it.weight() * (it.error - effect).powi(2));
        (squares.sum::<f64>() / self.count()).min(f64::INFINITY)
    }

    /// The sum of the same squares once each row's shared errors have taken what they can, if the
    /// elements' own variances are `scale` times the noise's.
    fn left_in_rows(&self, effect: &[f64], scale: f64) -> f64 {
        let unit = self.replayer.traits.unit;
        let row = |(row, samples): (usize, &[Option<Sample>])| {
            let mut fit = RowFit::default();
            for (at, sample) in samples.iter().enumerate() {
                let Some(sample) = sample else { continue };
                fit.take(sample, sample.error - effect.get(row * unit + at).unwrap_or(&0.0));
            }
            fit.left(scale)
        };
        self.samples.chunks(unit).enumerate().map(row).sum()
    }

    /// The multiple of a direction that fits some errors best.
    fn slope(&self, direction: &[f64], less: &[f64]) -> f64 {
        let (mut along, mut information) = (0.0, 0.0);
        for ((sample, direction), (_, less)) in self.with(direction).zip(self.with(less)) {
            along += sample.weight() * direction * (sample.error - less);
            information += sample.weight() * direction * direction;
        }
        along / information
    }

    /// The one factor that fits best, less 1.
    fn scaled(&self) -> (f64, Trial) {
        let truths: Vec<f64> =
            self.samples.iter().map(|it| it.map_or(0.0, |it| it.truth)).collect();
        let slope = self.slope(&truths, &[]);
        let effect: Vec<f64> = truths.iter().map(|truth| slope * truth).collect();
        (slope, Trial { left: self.left(&effect), effect, recipe: None })
    }

    /// The value of one of the op's real numbers that fits best, by Gauss and Newton's method. Its last step
    /// is taken on the wider sample.
    fn solved(&self, right: Variant, sample: &Self) -> Option<Recipe> {
        let (given, variant) = right.adjusted()?;
        let recipe = |value: f64| Recipe(vec![Choice::Variant(variant(value))]);
        let mut value = given;
        for points in [self, self, self, self, sample] {
            let step = 1e-4 * value.abs() + 1e-12;
            let [here, there] = [value, value + step]
                .map(|value| points.departures(&self.replayer.in_f64(&recipe(value))));
            let derivative: Vec<f64> =
                here.iter().zip(there).map(|(here, there)| (there - here) / step).collect();
            let next =
                Some(value + points.slope(&derivative, &here)).filter(|it| it.is_finite())?;
            value = if value < 0.0 { next.min(value / 8.0) } else { next.max(value / 8.0) };
        }
        // The shortest spelling that is within a tenth of the change.
        let value = (1..=8)
            .map(|digits| to_digits(value, digits))
            .find(|short| (short - value).abs() <= (value - given).abs() / 32.0)?;
        ((value - given).abs() > 3e-5 * given.abs()).then(|| recipe(value))
    }

    /// What a trial shows, if it is certain and accounts for the errors.
    fn fitting(
        &self,
        side: Side,
        errors: &Errors,
        trial: Trial,
        factor: f64,
        is_wrong: bool,
    ) -> Option<Fitting> {
        let (replayer, count) = (self.replayer, self.count());
        let by_rounding = trial.recipe.as_ref().is_some_and(rounds);
        // The rival is the correct evaluation that comes nearest, which may be the same without its fault.
        let mut correct =
            if errors.rules.steps.is_some() { replayer.stepwise() } else { Vec::new() };
        let rounding = trial.recipe.iter().filter(|_| by_rounding);
        correct.extend(rounding.flat_map(|recipe| [recipe.benign(), Recipe::default()]));
        // A kernel that rounds once has the errors of its store, and a fault's effect leaves those.
        let correct = correct.iter().map(|recipe| match by_rounding {
            true => self.stored_errors(recipe),
            false => self.departures(&replayer.unstored(recipe)),
        });
        let rivals: Vec<Vec<f64>> = correct.chain([Vec::new()]).collect();

        // The errors that are left say how noisy this kernel is, which may be far less than is allowed.
        let own = self.left_in_rows(&trial.effect, 1.0) / count;
        let stores = self.with(&[]).map(|(it, _)| it.weight() * it.store * it.store / 3.0);
        let least = stores.sum::<f64>() / count;
        let scale = own.max(least / 4.0).max(1e-3) * (1.0 + 16.0 / count);
        let after = self.left_in_rows(&trial.effect, scale);
        let before = rivals.iter().map(|rival| self.left_in_rows(rival, scale));
        let before = before.fold(f64::INFINITY, f64::min);
        let odds = (before - after) / (2.0 * scale);
        let unexplained = rivals.iter().map(|rival| self.left(rival)).fold(f64::INFINITY, f64::min);
        let share = trial.left / unexplained;

        // Of hundreds of faults, one will come near to a few errors by chance.
        let free = count - f64::from(trial.recipe.is_none());
        (-free / 2.0 * share.log2() >= FEWEST_BITS).then_some(())?;

        let slope = self.slope(&trial.effect, &[]);
        let is_complete = own <= 1.5 && (0.75..1.33).contains(&slope);
        let accounts = if by_rounding { share <= 0.6 } else { is_complete || share <= 1.0 / 16.0 };
        // Once an output has failed, a cause need only be likelier than not by a wide margin.
        (accounts && odds >= if is_wrong { CERTAIN / 4.0 } else { CERTAIN }).then_some(())?;
        let is_clear = match by_rounding {
            true => share <= 1.0 / 4.0,
            false => is_complete && self.exceeds_drift(&trial.effect),
        };
        let convicts = trial.recipe.is_some() && odds >= CERTAIN && is_clear;

        let Account { cause, does, remedy } = match &trial.recipe {
            Some(recipe) => narrow::account(replayer, recipe),
            None => scale_or_offset::account(1.0 + factor),
        };
        let is_allowed = |it: &Recipe| it.0.iter().all(|choice| replayer.allows(it, choice));
        let allowed = trial.recipe.as_ref().is_some_and(is_allowed);
        let rest = if own <= 1.5 { ", and leaves no more than rounding noise" } else { "" };
        let evidence = format!(
            "It seems that the {side} {does}. That accounts for {} of its squared error{rest}.",
            percent(1.0 - trial.left / self.left(&[])),
        );
        let size = self.with(&trial.effect).map(|(_, effect)| effect.abs()).fold(0.0, f64::max);
        let finding = Finding::likely(cause, side, size, evidence, remedy);
        (!allowed && remedy != steps::REMEDY).then_some(Fitting { finding, convicts, is_complete })
    }

    /// Whether an effect is twice what correct errors may have in any one direction.
    fn exceeds_drift(&self, effect: &[f64]) -> bool {
        let (mut size, mut allowed) = (0.0, 0.0);
        for (sample, effect) in self.with(effect) {
            let noise = sample.noise;
            let lean = (noise.shared[0].abs() + noise.shared[1].abs()) / 2.0 + noise.spread / 16.0;
            size += sample.weight() * effect * effect;
            allowed += sample.weight() * effect.abs() * (noise.drift + lean / 2.0);
        }
        size > 2.0 * allowed
    }
}
