//! Runs recipes on a few elements, on a sample, or on all.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Machine, Model, Recipe, Staged, Traits, models};
use crate::compare::{OutputTruth, Pair, gap, highest};
use crate::diagnose::{Comparison, same_bits, spread};
use crate::float::Factors;
use crate::tensor::decode::in_parts;
use crate::tensor::places::Places;
use crate::{Call, Format, Library, Tensor};

/// The operations that the probes may take together, and the sample.
const PROBE_WORK: usize = 1 << 17;
const SAMPLE_WORK: usize = 1 << 21;

/// The operations that each of the search's phases may take.
pub(super) const PHASE_WORK: usize = 1 << 25;

/// Past this many operations the search keeps to the sample, and only its result is replayed whole.
const WHOLE_WORK: usize = 1 << 26;

/// A tensor core is emulated term by term, so past this many even its result is replayed only on a sample,
/// of the second number.
const WHOLE_MMA_WORK: usize = 1 << 30;
const WIDE_SAMPLE_WORK: usize = 1 << 25;

/// The same for any other recipe that is replayed one unit at a time.
const WHOLE_UNIT_WORK: usize = 1 << 32;

/// The most elements of a result in f64 that near ties may round otherwise than truth.
const FEW_OFF: usize = 256;

/// Consecutive outputs of one unit.
pub(super) type Window = Range<usize>;

pub(super) struct Replayer<'a> {
    pub call: &'a Call,
    model: Box<dyn Model + 'a>,
    pub traits: Traits,
    pub format: Format,
    /// The format that correct kernels round to between their steps.
    pub steps: Option<Format>,
    /// How a tensor core takes its factors whole, if one can.
    pub factors: Option<Factors>,
    pub truth: Option<&'a OutputTruth<'a>>,
    pub reference: &'a Tensor,
    /// Where the candidate is furthest off.
    pub worst: usize,
    /// Whether the recipes that were found have been replayed on every element.
    pub confirmed: bool,
    /// A few short windows, the most telling first.
    pub probes: Vec<Window>,
    /// More and longer ones. For a small op they are everything.
    pub sample: Vec<Window>,
}

impl<'a> Replayer<'a> {
    pub(super) fn new(comparison: &Comparison<'a>) -> Option<Self> {
        let (call, pair) = (comparison.call?, comparison.pair);
        let format = Format::of(pair.ours.dtype())?;
        let (model, traits @ Traits { unit, work, .. }) = models::of(call)?;
        let mut replayer = Self {
            call,
            model,
            traits,
            format,
            steps: call.rules(format, Library::Standard).steps,
            factors: Some(call).filter(|it| it.op().is_product()).and_then(Call::narrow_factors),
            truth: comparison.truth,
            reference: pair.stock,
            worst: 0,
            confirmed: true,
            probes: Vec::new(),
            sample: Vec::new(),
        };
        // Two sides can share a mistake, and then only truth shows where it is.
        let outside =
            |at| replayer.truth.is_some_and(|truth| !truth.at(at).admits(pair.ours.value(at)));
        let telling = Places::under(pair.len(), |at| pair.differs(at) || outside(at));
        let apart = |at: usize| {
            let from_truth =
                replayer.truth.map_or(0.0, |truth| truth.at(at).error(pair.ours.value(at)));
            (pair.gap(at).max(from_truth) / replayer.noise(at), at)
        };
        let count = (PROBE_WORK / work).clamp(4, 64);
        let part = |places: Range<usize>| {
            highest(count / 4, places.filter(|&at| telling.contains(at)).map(apart))
        };
        let worst =
            highest(count / 4, in_parts(pair.len(), 1, part).into_iter().flatten().map(apart));
        let places = |count: usize| {
            let differing = spread(telling.len(), count / 2).map(|rank| telling.nth(rank));
            worst.iter().copied().chain(differing).chain(spread(pair.len(), count / 4))
        };
        let windows = |places: &mut dyn Iterator<Item = usize>, width| {
            places.map(|at| replayer.around(at, width)).unique().collect()
        };
        let probes = windows(&mut places(count), 16);
        let count = (SAMPLE_WORK / work).clamp(if work > SAMPLE_WORK { 4 } else { 8 }, 4096);
        let sample = if pair.len() / unit <= count {
            windows(&mut (0..pair.len()).step_by(unit), unit)
        } else {
            windows(&mut places(count), 4096)
        };
        (replayer.worst, replayer.probes, replayer.sample) =
            (worst.first().copied().unwrap_or(0), probes, sample);
        Some(replayer)
    }

    pub(super) fn len(&self) -> usize {
        self.reference.len()
    }

    pub(super) fn units(&self) -> usize {
        self.len() / self.traits.unit
    }

    /// All of one unit.
    pub(super) fn unit(&self, number: usize) -> Window {
        number * self.traits.unit..(number + 1) * self.traits.unit
    }

    /// The window of at most that width which holds a position.
    pub(super) fn around(&self, at: usize, width: usize) -> Window {
        let unit = self.traits.unit;
        let start = at - at % unit % width;
        start..(start + width).min(at - at % unit + unit)
    }

    pub(super) fn machine(&self, recipe: &Recipe) -> Machine<'_> {
        Machine::new(self.call, &self.traits, self.format, recipe)
    }

    /// The same without the rounding at the store.
    pub(super) fn unstored(&self, recipe: &Recipe) -> Machine<'_> {
        let mut m = self.machine(recipe);
        m.settings.stored = Format::F64;
        m
    }

    /// The same with no rounding but what the recipe names.
    pub(super) fn in_f64(&self, recipe: &Recipe) -> Machine<'_> {
        Machine::new(self.call, &self.traits, Format::F64, recipe)
    }

    pub(super) fn stage(&self, m: &Machine, window: &Window, staged: &mut Staged) {
        staged.unit = window.start / self.traits.unit;
        self.model.stage(m, staged.unit, staged);
    }

    /// The worst element's unit, as the reference stages it.
    pub(super) fn staged_worst(&self) -> Staged {
        let mut staged = Staged::default();
        self.stage(&self.machine(&Recipe::default()), &self.around(self.worst, 1), &mut staged);
        staged
    }

    /// Leaves a staged window's stored results in `out`.
    pub(super) fn finish(&self, m: &Machine, window: &Window, staged: &Staged, out: &mut Vec<f64>) {
        let first = window.start % self.traits.unit;
        out.clear();
        self.model.finish(m, staged, first..first + window.len(), out);
        out.iter_mut().for_each(|x| *x = m.store(*x));
    }

    /// Each position of those windows, with what the machine gives there.
    pub(super) fn run<'m>(
        &'m self,
        m: &'m Machine,
        windows: &'m [Window],
    ) -> impl Iterator<Item = (usize, f64)> + 'm {
        let mut staged = Staged::default();
        windows.iter().flat_map(move |window| {
            let mut out = Vec::new();
            self.stage(m, window, &mut staged);
            self.finish(m, window, &staged, &mut out);
            window.clone().zip(out)
        })
    }

    /// What a machine gives at one position.
    pub(super) fn run_one(&self, m: &Machine, at: usize) -> f64 {
        self.run(m, &[self.around(at, 1)]).map(|(_, x)| x).sum()
    }

    /// What a recipe gives on the sample.
    pub(super) fn sampled(&self, recipe: &Recipe) -> Vec<(usize, f64)> {
        self.run(&self.machine(recipe), &self.sample).collect()
    }

    /// How many recipes one phase can run on those windows.
    pub(super) fn affords(&self, windows: &[Window]) -> usize {
        PHASE_WORK / (windows.len() * self.traits.work)
    }

    pub(super) fn sample_len(&self) -> usize {
        self.sample.iter().map(Range::len).sum()
    }

    /// Whether [`Replayer::mismatch`] keeps to the sample.
    pub(super) fn is_large(&self) -> bool {
        self.units() > WHOLE_WORK / self.traits.work && self.sample_len() < self.len()
    }

    /// Whether a recipe is too much work to replay on every element.
    pub(super) fn keeps_to_sample(&self, recipe: &Recipe) -> bool {
        let most = if recipe.mma().is_some() { WHOLE_MMA_WORK } else { WHOLE_UNIT_WORK };
        self.units() > most / self.traits.work
            && self.model.in_bulk(&self.machine(recipe)).is_none()
    }

    pub(super) fn widen_sample(&mut self) {
        let more = spread(self.units(), WIDE_SAMPLE_WORK / self.traits.work)
            .map(|number| self.unit(number));
        self.sample = self.sample.iter().cloned().chain(more).unique().collect();
    }

    /// As [`Replayer::mismatch`], on every element that can be afforded.
    pub(super) fn widest_mismatch(&self, recipe: &Recipe, target: &Tensor) -> Option<usize> {
        let is_enough = self.keeps_to_sample(recipe) || self.sample_len() == self.len();
        self.sample_mismatch(recipe, target)
            .or_else(|| (!is_enough).then(|| self.whole_mismatch(recipe, target))?)
    }

    pub(super) fn sample_mismatch(&self, recipe: &Recipe, target: &Tensor) -> Option<usize> {
        let m = self.machine(recipe);
        self.run(&m, &self.sample)
            .find_map(|(at, x)| (!same_bits(x, target.value(at))).then_some(at))
    }

    /// The same among the elements that are not truth rounded, if those are very few.
    pub(super) fn mismatch_off_truth(&self, recipe: &Recipe, target: &Tensor) -> Option<usize> {
        let (rounded, m) = (self.truth?.rounded(target), self.machine(recipe));
        let off =
            Pair { ours: &rounded, stock: target }.differing().take(FEW_OFF + 1).collect_vec();
        let is_few = off.len() <= FEW_OFF && off.len() << 16 <= self.len();
        off.into_iter()
            .filter(|_| is_few)
            .find(|&at| !same_bits(self.run_one(&m, at), target.value(at)))
    }

    /// A place where the recipe does not give the target's bits.
    pub(super) fn mismatch(&self, recipe: &Recipe, target: &Tensor) -> Option<usize> {
        let sampled = self.sample_mismatch(recipe, target);
        if sampled.is_some() || self.sample_len() == self.len() || self.is_large() {
            return sampled;
        }
        self.whole_mismatch(recipe, target)
    }

    pub(super) fn whole_mismatch(&self, recipe: &Recipe, target: &Tensor) -> Option<usize> {
        let (mut m, Traits { unit, work, .. }) = (self.machine(recipe), &self.traits);
        if let Some(mismatch) = self.model.in_bulk(&m) {
            return mismatch(target);
        }
        let inputs: usize = self.call.inputs().map(|(_, input)| input.len()).sum();
        if self.len() / unit * work > 32 * inputs {
            m.preload();
        }
        let (units, together) = (self.len() / unit, (256 / unit).max(1));
        let wrong = |(staged, out): &mut (Staged, Vec<f64>), first: usize| {
            out.clear();
            self.model.run(&m, first..units.min(first + together), staged, out);
            (first * unit..)
                .zip(out)
                .find_map(|(at, x)| (!same_bits(m.store(*x), target.value(at))).then_some(at))
        };
        let firsts = (0..units).into_par_iter().step_by(together);
        firsts.map_init(Default::default, wrong).find_map_first(|at| at)
    }

    /// About what one rounding costs this element.
    fn noise(&self, at: usize) -> f64 {
        let truth = self.truth.map(|truth| truth.at(at).truth);
        let value = truth.map_or(self.reference.value(at), |truth| truth.value);
        let per_term = truth.map_or(0.0, |truth| truth.allowance / self.traits.terms.max(8) as f64);
        self.format.spacing(value.abs().min(self.format.greatest())).max(per_term)
    }

    /// How far apart two values for one element are, in roundings. It is finite, and a NaN on one
    /// side only is further than any ordinary number.
    pub(super) fn distance(&self, at: usize, a: f64, b: f64) -> f64 {
        (gap(a, b) / self.noise(at)).min(1024.0 / self.format.epsilon())
    }

    /// The summed distance of a recipe's results on the probes from an output.
    pub(super) fn probed(&self, recipe: &Recipe, target: &Tensor) -> f64 {
        self.misfit(self.run(&self.machine(recipe), &self.probes), target)
    }

    /// The summed distance of some results from an output.
    pub(super) fn misfit(
        &self,
        results: impl IntoIterator<Item = (usize, f64)>,
        target: &Tensor,
    ) -> f64 {
        results.into_iter().map(|(at, x)| self.distance(at, x, target.value(at))).sum()
    }
}
