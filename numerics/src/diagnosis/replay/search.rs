//! The search for the recipe that gives one output.
//!
//! Faults are found greedily, by how much nearer each comes. Orders, fusing and functions give no
//! such gradient, so they are enumerated, and nearly all fail on the first element. Effort is
//! counted in operations, not seconds, so that every host gives the same answer.

use super::bench::{Bench, Window};
use super::machine::Machine;
use super::models::Staged;
use super::recipe::{Choice, Recipe};
use crate::diagnosis::causes::{self, reduction_order, tail};
use crate::diagnosis::same_bits;
use crate::{Format, Tensor};

/// The operations that each of the search's phases may take.
const PHASE_WORK: usize = 1 << 25;

/// The most faults in one recipe.
const FAULTS: usize = 3;

/// The most recipes that are kept beside the first, as its rivals.
const RIVALS: usize = 8;

/// The most recipes that may pass the probes and fail elsewhere.
const LETDOWNS: usize = 24;

/// What is known of how one output was computed.
pub(super) struct Fitted {
    /// A recipe that gives all its bits.
    pub exact: Option<Recipe>,
    /// Other recipes that give its bits on the sample.
    pub rivals: Vec<Recipe>,
    /// The faults that come nearest, with the reference's order and functions.
    pub nearest: Recipe,
    /// Chaotic choices whose errors are about as large as its own.
    pub alike: Vec<Choice>,
}

pub(super) fn fit(bench: &Bench, target: &Tensor) -> Fitted {
    let found =
        Fitted { exact: None, rivals: Vec::new(), nearest: Recipe::default(), alike: Vec::new() };
    let mut search =
        Search { bench, target, probes: bench.probes.clone(), work: 0, letdowns: 0, found };
    let (common, rare) = reduction_order::orders(bench.traits());
    // Innocent recipes go first, so that no fault is claimed where none is needed.
    search.enumerate(&[Recipe::default()], &common);
    if search.found.exact.is_none() {
        let bases = search.approach();
        search.enumerate(&bases[1..], &common);
        search.enumerate(&[search.found.nearest.clone()], &rare);
        let others: Vec<Recipe> =
            bases.into_iter().filter(|base| *base != search.found.nearest).collect();
        search.enumerate(&others, &rare);
    }
    search.found
}

struct Search<'a> {
    bench: &'a Bench<'a>,
    target: &'a Tensor,
    probes: Vec<Window>,
    work: usize,
    letdowns: usize,
    found: Fitted,
}

impl Search<'_> {
    /// Finds the faults that come nearest, and returns the recipes worth an enumeration: first the
    /// plain one.
    fn approach(&mut self) -> Vec<Recipe> {
        let (bench, mut bases) = (self.bench, vec![Recipe::default()]);
        let mut faults = causes::faults(bench.call, bench.traits(), bench.format);
        faults.extend(self.suspect_terms());
        let mut misfits = self.misfits(&Recipe::default(), None).unwrap_or_default();
        for _ in 0..FAULTS {
            self.work = 0;
            let parent = self.found.nearest.clone();
            let mut nearer = Vec::new();
            for fault in faults.iter().filter(|fault| parent.like(fault).is_none()) {
                let recipe = parent.with([fault]);
                if self.work < PHASE_WORK && total(&misfits) > 0.0 {
                    nearer
                        .extend(self.misfits(&recipe, Some(&misfits)).map(|found| (found, recipe)));
                }
            }
            nearer.sort_by(|(a, _), (b, _)| total(a).total_cmp(&total(b)));
            let Some((best, recipe)) = nearer.first().cloned() else { break };
            // Twins, such as TF32's ways to break a tie, differ by less than an order does.
            let twins = nearer
                .into_iter()
                .take(6)
                .filter(|(found, _)| total(found) <= 2.0 * total(&best) + 1.0);
            bases.splice(1..1, twins.map(|(_, recipe)| recipe));
            (self.found.nearest, misfits) = (recipe, best);
        }

        // A chaotic choice is worth trying if it moves the result about as far as there is to go.
        let (parent, left) = (self.found.nearest.clone(), total(&misfits));
        let moved = |from: &Recipe, to: &Recipe| {
            let [from, to] = [from, to].map(|recipe| bench.machine(recipe));
            let results = bench.run(&from, &self.probes).zip(bench.run(&to, &self.probes));
            results.map(|((at, a), (_, b))| bench.distance(at, a, b)).sum::<f64>()
        };
        // Rounding the inputs is a part of narrow arithmetic, and is found first.
        let roots = parent
            .0
            .iter()
            .filter(|choice| choice.is_chaotic() || matches!(choice, Choice::Inputs(_)));
        let roots: Vec<Recipe> = [parent.clone()]
            .into_iter()
            .chain(roots.map(|choice| parent.without(choice)))
            .collect();
        let mut alike = Vec::new();
        for (root, fault) in
            roots.iter().flat_map(|root| faults.iter().map(move |fault| (root, fault)))
        {
            let recipe = root.with([fault]);
            if fault.is_chaotic() && root.like(fault).is_none() && !bases.contains(&recipe) {
                let ratio = moved(&parent, &recipe) / left;
                alike.extend((0.125..64.0).contains(&ratio).then_some((
                    ratio.ln().abs(),
                    recipe,
                    fault,
                )));
            }
        }
        alike.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.found.alike = alike.iter().map(|(_, _, fault)| (*fault).clone()).collect();
        bases.extend(alike.into_iter().map(|(_, recipe, _)| recipe));
        bases
    }

    /// Runs of terms whose sum is what the worst element lacks.
    fn suspect_terms(&self) -> Vec<Choice> {
        let (bench, mut staged, mut out) = (self.bench, Staged::default(), Vec::new());
        let (m, window) = (bench.machine(&Recipe::default()), &self.probes[0]);
        if !bench.traits().only_sums() {
            return Vec::new();
        }
        bench.stage(&m, window, &mut staged);
        bench.finish(&m, window, &staged, &mut out);
        let per_term = if bench.traits().divides { staged.a.len() as f64 } else { 1.0 };
        let terms = staged.a.iter().enumerate().map(|(at, a)| a * staged.b.get(at).unwrap_or(&1.0));
        tail::summing_to(terms, (out[0] - self.target.value(window.start)) * per_term)
    }

    /// A recipe's misfit on each probe, unless it does not halve those of `to_beat`.
    fn misfits(&mut self, recipe: &Recipe, to_beat: Option<&[f64]>) -> Option<Vec<f64>> {
        let (m, mut found) = (self.bench.machine(recipe), Vec::new());
        for window in self.probes.chunks(1) {
            self.work += 4 * self.bench.traits().work;
            found.push(self.bench.misfit(self.bench.run(&m, window), self.target));
            // The first probes are the worst, so a fault that matters shows there.
            let hopeless = |to_beat: &[f64]| {
                total(&found) > total(to_beat) / 2.0
                    || (found.len() == 4 && total(&found) > total(&to_beat[..4]) * 0.75)
            };
            if to_beat.is_some_and(hopeless) {
                return None;
            }
        }
        Some(found)
    }

    /// Tries every innocent way to compute each base, with those orders.
    fn enumerate(&mut self, bases: &[Recipe], orders: &[Choice]) {
        if self.found.exact.is_some() {
            return;
        }
        self.work = 0;
        let (styles, sums) = causes::styles(self.bench.traits(), self.bench.format);
        for style in &styles {
            for base in
                bases.iter().filter(|base| style.iter().all(|choice| base.like(choice).is_none()))
            {
                let recipe = base.with(style);
                // In f64 no order shows in a narrower result.
                let wide = recipe.0.contains(&Choice::Arithmetic(Format::F64));
                if wide {
                    self.try_sums(&recipe, &[], &sums[..1])
                } else {
                    self.try_sums(&recipe, orders, &sums)
                }
            }
        }
    }

    fn try_sums(&mut self, recipe: &Recipe, orders: &[Choice], sums: &[Vec<Choice>]) {
        let (bench, traits) = (self.bench, self.bench.traits());
        let mut m = bench.machine(recipe);
        let (plain, mut staged) = (m.dials.clone(), Vec::new());
        let per_try = if traits.unit > 1 { traits.work / 2 } else { traits.work };
        let per_try = 16 + per_try * if m.sums_plainly() { 1 } else { 4 };
        for order in [None].into_iter().chain(orders.iter().map(Some)) {
            for sum in sums {
                let spent = self.work > PHASE_WORK || self.letdowns > LETDOWNS;
                if spent || self.found.rivals.len() >= RIVALS {
                    return;
                }
                let choices = || order.into_iter().chain(sum);
                m.dials.reset_sums(&plain);
                choices().for_each(|choice| m.dials.set(choice));
                if self.passes_probes(&m, &mut staged, per_try)
                    && !self.confirm(recipe.with(choices()))
                {
                    staged.clear();
                }
            }
        }
    }

    /// `staged` keeps the probes that this machine's recipe has reached so far.
    fn passes_probes(&mut self, m: &Machine, staged: &mut Vec<Staged>, per_try: usize) -> bool {
        let mut out = Vec::new();
        self.probes.iter().enumerate().all(|(number, window)| {
            if number == staged.len() {
                staged.push(Staged::default());
                self.bench.stage(m, window, &mut staged[number]);
                self.work += 4 * self.bench.traits().work;
            }
            self.work += per_try;
            self.bench.finish(m, window, &staged[number], &mut out);
            window.clone().zip(&out).all(|(at, &x)| same_bits(x, self.target.value(at)))
        })
    }

    /// Keeps a recipe that has passed the probes, or makes the place where it fails the first probe.
    fn confirm(&mut self, recipe: Recipe) -> bool {
        let mismatch = match self.found.exact {
            None => self.bench.mismatch(&recipe, self.target),
            Some(_) => self.bench.sample_mismatch(&recipe, self.target),
        };
        match (mismatch, &self.found.exact) {
            (Some(at), _) => {
                self.letdowns += 1;
                self.probes.insert(0, self.bench.around(at, 16));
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
