//! Holds an alarm against correct evaluations of the same inputs.
//!
//! The noise assumes that roundings are independent. On equal terms, on terms too small to count, or on
//! data with a period, they are not, and then correct kernels raise the alarm too.

use rayon::prelude::*;

use super::order::{Cut, Fold, Order};
use super::{Choice, Recipe, Replayer, Window};
use crate::compare::{Alarm, Errors, Sample, Test};
use crate::diagnose::causes::reduction_order;
use crate::tensor::places::spread;

/// The operations that each correct evaluation may take.
const WORK: usize = 1 << 21;

/// Where roundings line up, one order's errors may be this many times those of all that were tried.
const OTHER_ORDERS: f64 = 4.0;

/// Errors over this many deviations of the noise show that its roundings are not independent.
const LINED_UP: f64 = 1.2;

/// Some elements, and what is known of each.
struct AlarmCheck<'a> {
    replayer: &'a Replayer<'a>,
    alarm: &'a Alarm,
    windows: Vec<Window>,
    samples: Vec<Option<Sample>>,
}

impl Replayer<'_> {
    /// Whether correct evaluations do not err as the alarm says that the output does.
    pub(super) fn upholds(&self, errors: &Errors, alarm: &Alarm) -> bool {
        let count = (WORK / self.traits.work).clamp(2, 2048);
        let holds_one = |&number: &usize| self.unit(number).any(|at| alarm.contains(at));
        let units: Vec<usize> = (0..self.units()).filter(holds_one).collect();
        let check = |windows: Vec<Window>, everywhere: bool| {
            let sample = |at| errors.raw(at).filter(|_| everywhere || alarm.contains(at));
            let samples = windows.iter().cloned().flatten().map(sample).collect();
            AlarmCheck { replayer: self, alarm, windows, samples }
        };
        let there =
            check(spread(units.len(), count).map(|at| self.unit(units[at])).collect(), false);
        let own = there.errors(|_, sample| sample.truth + sample.error);
        let size = there.size(&own);

        let (orders, stepwise) =
            (self.correct_orders(), errors.rules.steps.map(|_| self.stepwise()));
        let all = [&orders[..], &self.sorted_orders(), &stepwise.unwrap_or_default()].concat();
        let theirs: Vec<Vec<f64>> = all.par_iter().map(|recipe| there.replayed(recipe)).collect();
        let reproduces = |theirs: &Vec<f64>| {
            there.size(&Vec::from_iter(own.iter().zip(theirs).map(|(a, b)| a - b))) <= size / 2.0
        };
        if theirs.iter().any(reproduces) {
            return false;
        }
        let mut worst = theirs[..orders.len()].iter().map(|it| there.size(it)).fold(0.0, f64::max);
        if alarm.test == Test::Lean {
            return size > OTHER_ORDERS * worst || !self.lines_up(errors, &there.windows);
        }
        // The alarm's place was picked for its errors, so the orders' worst is looked for everywhere.
        let anywhere = check(spread(self.units(), count).map(|it| self.unit(it)).collect(), true);
        let sizes = orders.par_iter().map(|recipe| anywhere.size(&anywhere.replayed(recipe)));
        worst = sizes.reduce(|| worst, f64::max);
        let usual = if alarm.test == Test::Outlier { 4.0 } else { LINED_UP };
        size > if worst > usual { OTHER_ORDERS * worst } else { worst }
    }

    /// Whether some correct order has errors that are larger than the noise, or that lean.
    pub(super) fn lines_up(&self, errors: &Errors, windows: &[Window]) -> bool {
        self.correct_orders().par_iter().any(|recipe| {
            let (mut count, mut squares, mut along) = (0.0, 0.0, 0.0);
            for (at, x) in self.run(&self.unstored(recipe), windows) {
                let Some(sample) = errors.raw(at).filter(|_| x.is_finite()) else { continue };
                let error = (x - sample.truth) / sample.deviation();
                (count, squares, along) =
                    (count + 1.0, squares + error * error, along + error * sample.truth.signum());
            }
            let chance = 2.0 * (count * squares / windows.len() as f64).sqrt().min(count);
            squares > LINED_UP * LINED_UP * count || along.abs() > 0.25 * count + chance
        })
    }

    /// The correct ways to sum whose errors are the largest, for data of any period.
    fn correct_orders(&self) -> Vec<Recipe> {
        let traits = &self.traits;
        let lanes = [2, 4, 8, 32, 256].map(|count| Order::lanes(count, Fold::InOrder));
        let sizes = [traits.terms * 3 / 4, traits.terms / 3, 16];
        let blocks = sizes.map(|size| Order::blocks(Cut::Every(size.max(1)), Fold::InOrder));
        let orders = [Order::Reversed].into_iter().chain(lanes).chain(blocks).map(Choice::Order);
        let formulas = traits.formulas.iter().filter(|formula| formula.is_stable());
        let walks = reduction_order::walks(traits).into_iter().take(1);
        self.plain_and_regrouped(orders.chain(walks).chain(formulas.copied().map(Choice::Formula)))
    }

    /// The reference's recipe, and for an op that sums one for each of these choices and each grouping.
    pub(super) fn plain_and_regrouped(
        &self,
        choices: impl IntoIterator<Item = Choice>,
    ) -> Vec<Recipe> {
        let all = choices.into_iter().chain((0..self.traits.groupings.len()).map(Choice::Grouping));
        let others = all.filter(|_| self.traits.sums).map(|choice| Recipe(vec![choice]));
        [Recipe::default()].into_iter().chain(others).collect()
    }

    /// These are correct too, but so inaccurate that they excuse only themselves.
    fn sorted_orders(&self) -> Vec<Recipe> {
        let sorted = [false, true]
            .map(|descending| Recipe(vec![Choice::Order(Order::Sorted { descending })]));
        sorted.into_iter().filter(|_| self.traits.only_sums()).collect()
    }
}

impl AlarmCheck<'_> {
    fn errors(&self, value: impl Fn(usize, &Sample) -> f64) -> Vec<f64> {
        let error = |(nth, sample): (usize, &Option<Sample>)| {
            let error = sample.as_ref().map_or(0.0, |sample| value(nth, sample) - sample.truth);
            if error.is_finite() { error } else { 0.0 }
        };
        self.samples.iter().enumerate().map(error).collect()
    }

    /// A recipe's errors before its store.
    fn replayed(&self, recipe: &Recipe) -> Vec<f64> {
        let results: Vec<_> =
            self.replayer.run(&self.replayer.unstored(recipe), &self.windows).collect();
        self.errors(|nth, _| results[nth].1)
    }

    /// How large some errors are, in the way that the alarm's test measures.
    fn size(&self, errors: &[f64]) -> f64 {
        let both = self.samples.iter().zip(errors);
        let both = both.filter_map(|(sample, &error)| Some((sample.as_ref()?, error)));
        let scaled = both.clone().map(|(sample, error)| (error / sample.deviation()).abs());
        match self.alarm.test {
            Test::Outlier => scaled.fold(0.0, f64::max),
            Test::Spread => {
                (scaled.map(|it| it * it).sum::<f64>() / both.count().max(1) as f64).sqrt()
            }
            Test::Lean => {
                let (mut along, mut information) = (0.0, f64::MIN_POSITIVE);
                for (sample, error) in both {
                    let direction =
                        self.alarm.shared.map_or(sample.truth, |which| sample.noise.shared[which]);
                    let weight = sample.deviation().powi(-2);
                    along += weight * direction * error;
                    information += weight * direction * direction;
                }
                (along / information).abs()
            }
        }
    }
}
