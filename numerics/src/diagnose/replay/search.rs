//! The search for the recipe that gives one output.
//!
//! Faults are found greedily, by how much nearer each comes. Orders, fusing and functions give no
//! such gradient, so they are enumerated, and nearly all fail on the first element. Effort is
//! counted in operations, not seconds, so that every host gives the same answer.

mod tensor_cores;

use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use super::{Choice, Machine, PHASE_WORK, Recipe, Replayer, Staged, Suspect, Window};
use crate::diagnose::causes::{Variant, reduced_precision, reduction_order, tail};
use crate::diagnose::{Screen, Side, causes, same_bits, to_digits};
use crate::{Format, Rounding, Tensor};

/// The most faults in one recipe.
const FAULTS: usize = 3;

/// The most recipes that are kept beside the first, as its rivals.
const RIVALS: usize = 8;

/// The most recipes that may pass the probes and fail elsewhere.
const LETDOWNS: usize = 24;

/// Past this many operations in one unit, an output with no sign of a fault is not searched for one.
const HEAVY_WORK: usize = 1 << 17;

/// How many faults are tried side by side. The work is counted as if they came one by one.
const TOGETHER: usize = 8;

/// Positions, with what a recipe gives there.
type Results = Vec<(usize, f64)>;

/// What is known of how one output was computed.
#[derive(Default)]
pub(super) struct Fitted {
    /// A recipe that gives all its bits.
    pub exact: Option<Recipe>,
    /// Other recipes that give its bits on the sample.
    pub rivals: Vec<Recipe>,
    /// The faults that come nearest, with the reference's order and functions.
    pub nearest: Recipe,
}

pub(super) fn fit(replayer: &Replayer, suspect: &Suspect) -> Fitted {
    let (target, stepwise) = (suspect.target, suspect.stepwise.as_ref());
    let (probes, budget, found) = (replayer.probes.clone(), PHASE_WORK, Fitted::default());
    let side = suspect.side;
    let mut search = Search { replayer, side, target, probes, work: 0, budget, letdowns: 0, found };
    let (common, rare) = reduction_order::orders(&replayer.traits);
    // Innocent recipes go first, so that no fault is claimed where none is needed.
    if replayer.format != Format::F64 && replayer.traits.rounds {
        // A wide sum is also an exact one, and would be told as that.
        let wide = Recipe(vec![Choice::Arithmetic(Format::F64)]);
        let fits = |recipe: &Recipe| replayer.probed(recipe, target) == 0.0;
        if fits(&wide) && !fits(&Recipe::default()) {
            search.confirm(wide);
        }
    }
    // Beside roundings to 16 bits the order hardly shows, so the first few are as good as all.
    if suspect.screen.is_some_and(Screen::needs_steps) && suspect.is_quiet() {
        search.budget = PHASE_WORK / 16;
    }
    search.enumerate(&[Recipe::default()], &common);
    if let Some(stepwise) = stepwise {
        search.enumerate(std::slice::from_ref(stepwise), &common);
    }
    let roots = [Recipe::default()].into_iter().chain(replayer.stepwise());
    search.on_tensor_cores(&Vec::from_iter(roots));
    if search.found.exact.is_none() {
        // No replay gives the bits of so much work, and the regression looks for its faults.
        if replayer.traits.work > HEAVY_WORK && suspect.is_quiet() {
            return search.found;
        }
        let bases = search.approach();
        // Errors that are those of a correct kernel seldom hide a narrow type in an unusual order.
        if suspect.is_quiet() {
            search.budget = PHASE_WORK / 16;
        }
        search.enumerate(&bases[1..], &common);
        search.with_faults_on_tensor_cores(&bases);
        if search.found.nearest.0.is_empty() && !suspect.screen.is_some_and(Screen::needs_steps) {
            search.budget = PHASE_WORK;
        }
        search.enumerate(&[search.found.nearest.clone()], &rare);
        let others: Vec<Recipe> =
            bases.into_iter().filter(|base| *base != search.found.nearest).collect();
        if !suspect.is_quiet() {
            search.enumerate(&others, &rare);
        }
    } else if search.found.rivals.is_empty()
        && search.found.exact.as_ref().is_some_and(|it| it.mma().is_none())
        && replayer.traits.only_sums()
        && search.has_few_terms()
    {
        search.seek_rivals(&rare);
    }
    search.found
}

struct Search<'a> {
    replayer: &'a Replayer<'a>,
    side: Side,
    target: &'a Tensor,
    probes: Vec<Window>,
    work: usize,
    /// The most that one enumeration may take.
    budget: usize,
    letdowns: usize,
    found: Fitted,
}

impl Search<'_> {
    /// Finds the faults that come nearest, and returns the recipes worth an enumeration: first the
    /// plain one.
    fn approach(&mut self) -> Vec<Recipe> {
        let (replayer, mut bases) = (self.replayer, vec![Recipe::default()]);
        let mut faults = causes::faults(replayer.call, &replayer.traits, replayer.format);
        faults.extend(self.suspect_terms());
        faults.extend(replayer.traits.adjustable.iter().flat_map(|&right| self.solved(right)));
        // Many a fault gives nothing but zeros, on some inputs, and zeros tell none of them apart.
        if self.target.is_blank() {
            faults.retain(|fault| match fault {
                Choice::Tail(tail) => Some(*tail) == tail::all_remainder(&replayer.traits),
                other => matches!(other, Choice::Flush(_) | Choice::Held(..) | Choice::Formula(_)),
            });
        }
        // fp8 makes zeros of small values, and so would mimic an output that was never written.
        if 10 * self.target.values().filter(|&x| x == 0.0).count() > 9 * self.target.len() {
            faults.retain(|fault| !reduced_precision::is_fp8(fault));
        }
        // Narrow inputs and a narrow result hide each other's gain, but the second shows by itself.
        let on_grid = reduced_precision::grid(self.target, replayer.format);
        let fits_anyway = |format: &Format| {
            replayer.sampled(&Recipe::default()).iter().all(|&(_, x)| same_bits(format.round(x), x))
        };
        if let Some(format) = on_grid.filter(|format| !fits_anyway(format)) {
            let [nearest, truncated] = [Rounding::NearestEven, Rounding::TowardZero]
                .map(|rounding| Recipe(vec![Choice::Through(format, rounding)]));
            let misfit = |recipe| total(&self.misfits(recipe, None).0);
            self.found.nearest =
                if misfit(&truncated) < misfit(&nearest) / 2.0 { truncated } else { nearest };
            bases.push(self.found.nearest.clone());
        }
        let mut misfits = self.misfits(&self.found.nearest, None).0;
        for _ in 0..FAULTS {
            let (parent, mut nearer, mut work) = (&self.found.nearest, Vec::new(), 0);
            let open = faults.iter().filter(|fault| parent.like(fault).is_none());
            let recipes = Vec::from_iter(open.map(|fault| parent.with([fault])));
            for recipes in recipes.chunks(TOGETHER) {
                if work >= 16 * PHASE_WORK || total(&misfits) == 0.0 {
                    break;
                }
                let tried: Vec<_> =
                    recipes.par_iter().map(|it| self.misfits(it, Some(&misfits))).collect();
                for ((found, halves), recipe) in tried.into_iter().zip(recipes) {
                    let is_afforded = work < 16 * PHASE_WORK;
                    work += 4 * replayer.traits.work * found.len();
                    nearer.extend((is_afforded && halves).then(|| (found, recipe.clone())));
                }
            }
            nearer.sort_by(|(a, _), (b, _)| total(a).total_cmp(&total(b)));
            let Some((best, recipe)) = nearer.first().cloned() else { break };
            // Twins, such as TF32's ways to break a tie, differ by less than an order does.
            let is_twin = |found: &[f64]| total(found) <= 2.0 * total(&best) + 1.0;
            let twins = nearer.into_iter().take(6).filter(|(found, _)| is_twin(found));
            bases.splice(1..1, twins.map(|(_, recipe)| recipe));
            (self.found.nearest, misfits) = (recipe, best);
        }

        let mut chaotic = self.chaotic(&faults, &misfits);
        chaotic.retain(|recipe| !bases.contains(recipe));
        [bases, chaotic].concat()
    }

    /// The nearest recipe with each chaotic fault that moves it about as far as there is left to go.
    fn chaotic(&self, faults: &[Choice], left: &[f64]) -> Vec<Recipe> {
        let (replayer, parent) = (self.replayer, self.found.nearest.clone());
        let results = |recipe: &Recipe| -> Vec<Results> {
            let m = replayer.machine(recipe);
            self.probes.chunks(1).map(|window| replayer.run(&m, window).collect()).collect()
        };
        let from = results(&parent);
        // Rounding the inputs or the result is a part of narrow arithmetic, and is found first.
        let parts = parent.0.iter().filter(|choice| {
            choice.is_chaotic() || matches!(choice, Choice::Inputs(_) | Choice::Through(..))
        });
        let (mut recipes, affordable) = (Vec::new(), replayer.affords(&self.probes));
        for root in [parent.clone()].into_iter().chain(parts.map(|choice| parent.without(choice))) {
            let open =
                faults.iter().filter(|fault| fault.is_chaotic() && root.like(fault).is_none());
            recipes.extend(open.take(affordable).map(|fault| root.with([fault])));
        }
        let unlikeness = |recipe: Recipe| {
            let apart = |(a, b): (&Results, Results)| {
                a.iter().zip(b).map(|(&(at, a), (_, b))| replayer.distance(at, a, b)).sum()
            };
            let moved: Vec<f64> = from.iter().zip(results(&recipe)).map(apart).collect();
            // One row of NaN would swamp the totals, so the typical probe is asked as well.
            let log_ratio = |(moved, left): (&f64, &f64)| ((1.0 + moved) / (1.0 + left)).log2();
            let typical = moved.iter().zip(left).map(log_ratio).sum::<f64>() / left.len() as f64;
            let typical = if total(&moved) > 0.0 { typical } else { f64::NAN };
            let ratios = [(total(&moved) / total(left)).log2(), typical];
            let ratio = ratios.into_iter().find(|ratio| (-3.0..6.0).contains(ratio));
            ratio.map(|ratio| (ratio.abs(), recipe))
        };
        let alike: Vec<_> = recipes.into_par_iter().filter_map(unlikeness).collect();
        alike.into_iter().sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, recipe)| recipe).collect()
    }

    /// Runs of terms whose sum is what the worst element lacks.
    fn suspect_terms(&self) -> Vec<Choice> {
        let (replayer, at) = (self.replayer, self.replayer.worst);
        if !replayer.traits.only_sums() || replayer.affords(&self.probes) == 0 {
            return Vec::new();
        }
        let staged = replayer.staged_worst();
        let lack =
            replayer.run_one(&replayer.machine(&Recipe::default()), at) - self.target.value(at);
        let per_term = if replayer.traits.divides { staged.a.len() as f64 } else { 1.0 };
        tail::summing_to(staged.factors().map(|(a, b)| a * b), lack * per_term)
    }

    /// The values of one of the op's real numbers that would give the worst element.
    fn solved(&self, right: Variant) -> Vec<Choice> {
        let (replayer, at) = (self.replayer, self.replayer.worst);
        let Some((given, variant)) = right.adjusted() else { return Vec::new() };
        let miss = |value: f64| {
            let m = replayer.machine(&Recipe(vec![Choice::Variant(variant(value))]));
            replayer.run_one(&m, at) - self.target.value(at)
        };
        // The secant method.
        let (mut before, mut value) = (given, 1.1 * given + 1e-6);
        for _ in 0..16 {
            let next = value - miss(value) * (value - before) / (miss(value) - miss(before));
            if next.is_finite() {
                (before, value) =
                    (value, if next * 1_f64.copysign(given) > 0.0 { next } else { value / 4.0 });
            }
        }
        // A function of the attribute that is a few ULP off, as log(base) may be, looks like this too.
        let is_other = |value: &f64| (value - given).abs() > 3e-5 * given.abs();
        let others =
            [1, 2, 3, 7].map(|digits| to_digits(value, digits)).into_iter().filter(is_other);
        others.map(|value| Choice::Variant(variant(value))).collect()
    }

    /// A recipe's misfit on each probe, for as long as it may halve those of `to_beat`, and whether it does.
    fn misfits(&self, recipe: &Recipe, to_beat: Option<&[f64]>) -> (Vec<f64>, bool) {
        let (m, mut found) = (self.replayer.machine(recipe), Vec::new());
        for window in self.probes.chunks(1) {
            found.push(self.replayer.misfit(self.replayer.run(&m, window), self.target));
            // The first probes are the worst, so a fault that matters shows there.
            let hopeless = |to_beat: &[f64]| {
                total(&found) > total(to_beat) / 2.0
                    || (found.len() == 4 && total(&found) > total(&to_beat[..4]) * 0.75)
            };
            if to_beat.is_some_and(hopeless) {
                return (found, false);
            }
        }
        (found, true)
    }

    /// Whether most terms of a sum are zero, so that many orders give the same bits.
    fn has_few_terms(&self) -> bool {
        let staged = self.replayer.staged_worst();
        2 * staged.factors().filter(|&(a, b)| a != 0.0 && b != 0.0).count() < staged.a.len()
    }

    /// Tries the recipe that was found in those orders.
    fn seek_rivals(&mut self, orders: &[Choice]) {
        let Some(found) = self.found.exact.clone() else { return };
        let others =
            Vec::from_iter(orders.iter().filter(|order| !found.0.contains(order)).cloned());
        let sums = found.0.iter().filter(|it| matches!(it, Choice::Fused(_) | Choice::Bias(_)));
        self.work = 0;
        let unordered = found.without(&Choice::Order(self.replayer.traits.order));
        self.try_sums(&unordered, &others, &[sums.cloned().collect()]);
    }

    /// Tries every innocent way to compute each base, with those orders.
    fn enumerate(&mut self, bases: &[Recipe], orders: &[Choice]) {
        if self.found.exact.is_some() {
            return;
        }
        self.work = 0;
        let Replayer { call, traits, format, .. } = self.replayer;
        let [styles, sums] = causes::styles(call, traits, *format);
        for style in &styles {
            if self.work > self.budget || self.has_enough() {
                return;
            }
            let is_open = |base: &&Recipe| style.iter().all(|choice| base.like(choice).is_none());
            for recipe in bases.iter().filter(is_open).map(|base| base.with(style)) {
                // In f64 no order shows in a narrower result.
                match recipe.0.contains(&Choice::Arithmetic(Format::F64)) {
                    true => self.try_sums(&recipe, &[], &sums[..1]),
                    false => self.try_sums(&recipe, orders, &sums),
                }
            }
        }
    }

    /// Rivals cast doubt on what a side is blamed for. A reference that only sums in another way is blamed for nothing.
    fn has_enough(&self) -> bool {
        let is_blameless =
            |it: &Choice| it.is_benign() && !matches!(it, Choice::Steps(_) | Choice::TensorCore(_));
        let mut exact = self.found.exact.iter().filter(|_| self.side == Side::Reference);
        self.found.rivals.len() >= RIVALS || exact.any(|it| it.0.iter().all(is_blameless))
    }

    fn try_sums(&mut self, recipe: &Recipe, orders: &[Choice], sums: &[Vec<Choice>]) {
        let (replayer, traits) = (self.replayer, &self.replayer.traits);
        let mut m = replayer.machine(recipe);
        let (plain, mut staged) = (m.settings.clone(), Vec::new());
        let per_try = if traits.unit > 1 { traits.work / 2 } else { traits.work };
        let per_try = 16 + per_try * if m.sums_plainly() { 1 } else { 4 };
        for (order, sum) in iproduct!([None].into_iter().chain(orders.iter().map(Some)), sums) {
            let spent = self.work > self.budget || self.letdowns > LETDOWNS;
            if spent || self.has_enough() {
                return;
            }
            let choices = || order.into_iter().chain(sum);
            m.settings.reset_sums(&plain);
            choices().for_each(|choice| m.settings.set(choice));
            if self.passes_probes(&m, &mut staged, per_try) && !self.confirm(recipe.with(choices()))
            {
                staged.clear();
            }
        }
    }

    /// `staged` keeps the probes that this machine's recipe has reached so far.
    fn passes_probes(&mut self, m: &Machine, staged: &mut Vec<Staged>, per_try: usize) -> bool {
        let mut out = Vec::new();
        self.probes.iter().enumerate().all(|(number, window)| {
            if number == staged.len() {
                staged.push(Staged::default());
                self.replayer.stage(m, window, &mut staged[number]);
                self.work += 4 * self.replayer.traits.work;
            }
            self.work += per_try;
            self.replayer.finish(m, window, &staged[number], &mut out);
            window.clone().zip(&out).all(|(at, &x)| same_bits(x, self.target.value(at)))
        })
    }

    /// Keeps a recipe that has passed the probes, or makes the place where it fails the first probe.
    fn confirm(&mut self, recipe: Recipe) -> bool {
        let mismatch = match self.found.exact {
            None => self.replayer.mismatch(&recipe, self.target),
            Some(_) => self.replayer.sample_mismatch(&recipe, self.target),
        };
        match (mismatch, &self.found.exact) {
            (Some(at), _) => {
                self.letdowns += 1;
                self.probes.insert(0, self.replayer.around(at, 16));
            }
            (None, None) => self.found.exact = Some(recipe),
            (None, Some(_)) => self.found.rivals.push(recipe),
        }
        mismatch.is_none()
    }
}

fn total(misfits: &[f64]) -> f64 {
    misfits.iter().sum()
}
