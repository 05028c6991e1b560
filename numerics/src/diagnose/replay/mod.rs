//! Replay: find how each side was computed, and report how the two ways differ.

mod blame;
mod false_alarm;
mod functions;
mod likeness;
mod machine;
pub(super) mod mma;
mod models;
mod narrow;
pub(super) mod order;
mod recipe;
mod regression;
mod replayer;
mod search;
mod steps;
mod sums;
mod tensor_cores;
mod tiles;
mod wide_truth;

use congruence_schema::CauseName;

use self::machine::{Machine, Operand};
pub(super) use self::models::Traits;
use self::models::{Model, Staged};
pub(super) use self::recipe::{Account, Choice};
use self::recipe::{Recipe, Settings};
use self::replayer::{PHASE_WORK, Replayer, Window};
use self::search::Fitted;
pub(crate) use self::wide_truth::f64_truth;
use super::{Comparison, Finding, Screen, Side, Standing};
use crate::tensor::places::spread;
use crate::{Format, Library, Tensor};

/// What replay makes of both sides.
pub(super) struct Replayed {
    pub traits: Traits,
    pub candidate: Fit,
    pub reference: Fit,
    /// How the two differ in choices that are both correct.
    pub differences: Vec<Finding>,
}

/// What it makes of one.
pub(super) struct Fit {
    /// Whether a recipe gives its bits.
    pub exact: bool,
    /// The faults in that recipe, or else in one that comes near.
    pub faults: Vec<Finding>,
    /// Failing those, a fault that a part of it has, or whose errors look like its own.
    pub hunch: Option<Finding>,
    /// Whether its errors are no larger than another order would give.
    pub ordinary: bool,
    /// Its roundings between steps, which correct kernels have too.
    pub roundings: Vec<Finding>,
    /// Why its errors are not those of a correct kernel, whatever the bound says.
    pub excess: Option<Excess>,
}

/// Errors that are too large as a whole, or that have a direction.
pub(super) struct Excess {
    /// What a test found, unless it takes a fault's own direction to see it.
    pub sentence: Option<String>,
    /// How many elements that is about.
    pub count: Option<u64>,
}

/// One side, as the search begins.
struct Suspect<'a> {
    side: Side,
    target: &'a Tensor,
    screen: Option<&'a Screen<'a>>,
    leaves_bound: bool,
    /// The kernel that rounds between steps which comes nearest.
    stepwise: Option<Recipe>,
}

impl Suspect<'_> {
    /// Whether neither the bound nor the noise speaks against it.
    fn is_quiet(&self) -> bool {
        !self.leaves_bound && self.screen.is_none_or(|screen| screen.alarms.is_empty())
    }
}

/// Past this many terms the noise of an f32 sum is wide enough to hide a fault.
const LONG_SUM: usize = 256;

/// `None` without an op and its inputs, or for an output that is not of floats.
pub(super) fn replay(comparison: &Comparison, standing: &Standing) -> Option<Replayed> {
    let mut replayer = Replayer::new(comparison)?;
    let suspects = [Side::Candidate, Side::Reference].map(|side| {
        let (target, screen) = (comparison.output(side), standing.screens[side as usize].as_ref());
        let stepwise =
            screen.filter(|it| it.needs_steps() || comparison.library() == Library::Precise);
        let stepwise = stepwise.and_then(|_| replayer.nearest_stepwise(target));
        Suspect { side, target, screen, leaves_bound: standing.outside[side as usize], stepwise }
    });
    let (ours, stock) = fit_both(&mut replayer, &suspects);
    if ours.exact.as_ref().is_some_and(|it| replayer.confirmed && replayer.hides_its_unit(it)) {
        replayer.widen_sample();
    }
    let conclude = |suspect, fitted| replayer.conclude(suspect, fitted, ours.exact.is_some());
    let (candidate, reference) =
        rayon::join(|| conclude(&suspects[0], &ours), || conclude(&suspects[1], &stock));
    let [our_mma, stock_mma] = [&ours, &stock].map(|it| it.exact.as_ref().and_then(Recipe::mma));
    let mut differences = match (&ours.exact, &stock.exact) {
        // A unit has no order and no fusing to compare with the other side's.
        _ if our_mma != stock_mma => {
            let each = suspects.iter().zip([&ours, &stock]);
            each.filter_map(|(suspect, fitted)| {
                replayer.on_tensor_core(suspect, fitted, ours.exact.is_some())
            })
            .collect()
        }
        (Some(recipe), Some(theirs)) => replayer.differences(recipe, &ours.rivals, Some(theirs)),
        (Some(recipe), None)
            if candidate.faults.is_empty() && reference.faults.is_empty() && reference.ordinary =>
        {
            replayer.differences(recipe, &ours.rivals, None)
        }
        _ => Vec::new(),
    };
    if candidate.faults.iter().chain(&reference.faults).any(|it| it.between_steps && !it.allowed) {
        differences.retain(|it| !it.between_steps);
    }
    Some(Replayed { traits: replayer.traits, candidate, reference, differences })
}

impl Replayer<'_> {
    /// `may_prove` says whether the candidate's bits were reproduced.
    fn conclude(&self, suspect: &Suspect, fitted: &Fitted, may_prove: bool) -> Fit {
        let Suspect { side, target, screen, leaves_bound, .. } = *suspect;
        let exact = fitted.exact.is_some();
        let is_outside = leaves_bound && !self.is_once(suspect);
        let mut found = match exact {
            true => self.faults(side, fitted, may_prove && !target.is_blank(), is_outside),
            false => self.near_faults(side, &fitted.nearest, target),
        };
        if exact && is_outside {
            steps::blame_if_alone(&mut found);
        }
        // A mistake can look like a rounding between steps, so that is said only of an output that passes.
        let is_rounding = |it: &Finding| it.allowed && it.cause == CauseName::ReducedPrecision;
        let (mut roundings, mut faults): (Vec<_>, Vec<_>) =
            found.into_iter().partition(is_rounding);
        let innocent = exact && faults.is_empty();
        let is_benign = fitted.exact.as_ref().is_some_and(|it| it.0.iter().all(Choice::is_benign));
        let unpromoted = fitted.exact.as_ref().and_then(|it| self.unpromoted(side, it, may_prove));
        // What a sample does not show, the noise may.
        let is_whole = self.confirmed || side == Side::Reference;
        let is_mainstream =
            innocent && (is_benign || self.steps.is_none()) && is_whole && unpromoted.is_none();

        let upheld = screen.filter(|_| !is_mainstream).and_then(|screen| {
            screen.alarms.iter().find(|alarm| leaves_bound || self.upholds(&screen.errors, alarm))
        });
        let mut excess = upheld.map(|alarm| Excess {
            sentence: Some(alarm.sentence(&side.to_string())),
            count: Some(alarm.count as u64),
        });
        let is_wrong = leaves_bound || excess.is_some();
        faults.extend(
            unpromoted
                .filter(|it| is_wrong || !it.allowed)
                .map(|it| Finding { allowed: false, ..it }),
        );
        let may_hide = |screen: &&Screen| {
            let is_long = self.format == Format::F32 && self.traits.terms >= LONG_SUM;
            is_wrong || (screen.alarms.is_empty() && (screen.needs_steps() || is_long))
        };
        let is_settled = exact && (innocent || faults.iter().any(|fault| fault.proven));
        let screen = screen.filter(may_hide).filter(|_| !is_settled && !target.is_blank());
        if let Some((screen, fitting)) =
            screen.and_then(|it| Some((it, self.regress(side, &it.errors, is_wrong)?)))
        {
            let convicts =
                !is_wrong && fitting.convicts && !self.lines_up(&screen.errors, &self.sample);
            let is_named =
                |it: &Finding| it.cause == fitting.finding.cause || it.cause == CauseName::Overflow;
            let is_better = faults.is_empty()
                || (fitting.is_complete && !exact && !faults.iter().any(is_named));
            if convicts {
                excess = Some(Excess { sentence: None, count: None });
            }
            if is_better && (is_wrong || convicts) {
                faults = vec![fitting.finding];
            }
        }

        if is_wrong || excess.is_some() {
            roundings.retain(|_| exact);
        }
        let needs_steps =
            suspect.screen.is_some_and(Screen::needs_steps) && !is_wrong && excess.is_none();
        let is_held_to_one = || suspect.stepwise.is_some() && self.is_once(suspect);
        if !exact && roundings.is_empty() && (needs_steps || is_held_to_one()) {
            let error = |at| self.truth.map_or(0.0, |truth| truth.at(at).error(target.value(at)));
            let size = spread(self.len(), 1 << 12).map(error).fold(0.0, f64::max);
            roundings.extend(self.rounds_between_steps(side, suspect.stepwise.as_ref(), size));
        }
        if !exact && !is_wrong && excess.is_none() && faults.is_empty() {
            roundings.extend(self.errs_as_tensor_cores_do(side, target));
        }
        let ordinary = innocent || self.errs_as_orders_do(target);
        let open = !exact && faults.is_empty() && roundings.is_empty();
        let local = screen.filter(|_| open && is_wrong);
        let local = local.and_then(|it| self.regress_locally(side, &it.errors));
        let hunch = local.or_else(|| (open && !ordinary).then(|| self.errs_alike(side, target))?);
        Fit { exact, faults, hunch, ordinary, roundings, excess }
    }

    /// Whether an output fails only because it is held to one rounding.
    fn is_once(&self, suspect: &Suspect) -> bool {
        let is_held = suspect.screen.is_some_and(|it| it.errors.rules.library == Library::Precise);
        is_held
            && self.truth.is_some_and(|it| {
                it.outside(Library::Standard, suspect.target.values()).next().is_none()
            })
    }
}

/// The recipes of the candidate and the reference. Those of a large op are found on a sample, which
/// gains each place where one of them then fails.
fn fit_both(replayer: &mut Replayer, suspects: &[Suspect; 2]) -> (Fitted, Fitted) {
    let (mut rounds, [candidate, reference]) = (0..2, suspects.each_ref().map(|it| it.target));
    // The candidate's recipe, once it has given every element.
    let mut whole: Option<Recipe> = None;
    loop {
        let fit = |suspect: &Suspect| {
            let mut fitted = search::fit(replayer, suspect);
            pare(replayer, &mut fitted, suspect.target);
            fitted
        };
        let (mut ours, mut stock) = rayon::join(|| fit(&suspects[0]), || fit(&suspects[1]));
        if let (Some(our_recipe), Some(stock_recipe)) = (&mut ours.exact, &mut stock.exact)
            && our_recipe.mma() == stock_recipe.mma()
        {
            harmonise(replayer, our_recipe, stock_recipe, candidate);
            harmonise(replayer, stock_recipe, our_recipe, reference);
        }
        let Some(recipe) = ours.exact.as_ref().filter(|_| replayer.is_large()) else {
            replayer.confirmed = !replayer.is_large();
            return (ours, stock);
        };
        // The reference's recipe matters only where it is not the candidate's less its faults.
        let telling = stock.exact.as_ref().filter(|theirs| {
            blame::unshared(recipe, theirs).next().is_some()
                || !theirs.0.iter().all(Choice::is_benign)
        });
        let is_sampled = [recipe].into_iter().chain(telling).any(|it| replayer.keeps_to_sample(it));
        if is_sampled {
            replayer.widen_sample();
        }
        let is_known = whole.as_ref() == Some(recipe);
        let mut mismatch =
            (!is_known).then(|| replayer.widest_mismatch(recipe, candidate)).flatten();
        if let Some(theirs) = telling.filter(|_| mismatch.is_none()) {
            whole = Some(recipe.clone());
            let is_wide = theirs.0.contains(&Choice::Arithmetic(Format::F64));
            let near_ties =
                is_wide.then(|| replayer.mismatch_off_truth(theirs, reference)).flatten();
            mismatch = near_ties.or_else(|| replayer.widest_mismatch(theirs, reference));
            // The order of a sum in f64 shows in one stored element of millions, which is too few to find it by.
            if near_ties.is_some() {
                (stock.exact, mismatch) = (None, None);
            }
        }
        replayer.confirmed = mismatch.is_none() && !is_sampled;
        let Some(at) = mismatch.filter(|_| rounds.next().is_some()) else {
            // Its sample is said to give every bit, which it may no longer do.
            ours.exact = ours.exact.filter(|it| replayer.sample_mismatch(it, candidate).is_none());
            return (ours, stock);
        };
        let window = replayer.around(at, 16);
        replayer.sample.push(window.clone());
        replayer.probes.push(window);
    }
}

/// Drops every fault that a recipe can do without.
fn pare(replayer: &Replayer, fitted: &mut Fitted, target: &Tensor) {
    let Some(recipe) = &mut fitted.exact else { return };
    for choice in recipe.0.clone().iter().filter(|choice| !choice.is_benign()) {
        if replayer.mismatch(&recipe.without(choice), target).is_none() {
            *recipe = recipe.without(choice);
        }
    }
}

/// Makes a recipe take the other side's innocent choices wherever that leaves its bits alone.
fn harmonise(replayer: &Replayer, recipe: &mut Recipe, other: &Recipe, target: &Tensor) {
    let before = recipe.clone();
    for kind in blame::unshared(&before, other) {
        let nearer = blame::undone(recipe, &[kind], other);
        if nearer != *recipe && replayer.mismatch(&nearer, target).is_none() {
            *recipe = nearer;
        }
    }
}
