//! Why two outputs differ.
//!
//! Structure is read from the two outputs alone. With an op and its inputs, replay also searches
//! for the way each side was computed. Each cause has a module in `causes/`, which holds what it
//! looks for, what it offers to the search, and how it is told.

mod causes;
mod expected;
mod finding;
mod location;
mod mismatch;
mod replay;
mod ruling;
mod screen;
mod view;

use congruence_schema::{CauseName, Flag, Outcome, Verdict, grouped};
use itertools::Itertools;

use self::causes::{
    approximate_function, denormal_flush, equal_values, nan, nondeterminism, other_call,
    scale_or_offset, tie,
};
pub use self::expected::Expected;
use self::finding::{Finding, Side};
use self::mismatch::{Claim, Match, Mismatch};
pub(crate) use self::replay::f64_truth;
use self::replay::{Account, Choice, Fit, Replayed, Traits};
use self::screen::Screen;
use self::view::View;
use crate::compare::{self, Blur, OutputTruth, Pair, Survey};
use crate::tensor::places::spread;
use crate::{Call, Library, Tensor, Tolerance};

/// A match counts once chance would give it less often than one time in two to this power.
const ENOUGH_BITS: f64 = 18.0;

/// The most causes that one cell lists.
const LISTED: usize = 4;

/// Everything that is known about one comparison.
pub(crate) struct Comparison<'a> {
    pub pair: Pair<'a>,
    pub survey: &'a Survey,
    pub call: Option<&'a Call>,
    pub truth: Option<&'a OutputTruth<'a>>,
    /// The reference before it was rounded to the candidate's dtype.
    pub unrounded: Option<&'a Tensor>,
    /// A second run of the candidate.
    pub rerun: Option<&'a Tensor>,
    /// What the candidate is held to.
    pub declared: Tolerance,
    /// Whether the reference is the built-in one, whose errors are a correct kernel's.
    pub is_built_in: bool,
}

/// How each side stands once the bound and the noise have judged it.
struct Standing<'a> {
    /// Whether the candidate, and the reference, are further from truth than correct kernels are.
    outside: [bool; 2],
    /// Whether the candidate meets the default that holds where there is no truth.
    meets_default: bool,
    screens: [Option<Screen<'a>>; 2],
}

impl<'a> Comparison<'a> {
    /// Fills in the causes, and fails a verdict that a fault or an excess of error outranks. Returns
    /// whether anything speaks against the reference.
    pub(crate) fn explain(&self, verdict: &mut Verdict) -> bool {
        if verdict.diverged_count.is_none() {
            return false;
        }
        let doubts_reference = match self.call.and_then(|call| Some((call, call.along_last()?))) {
            Some((call, moved)) => self.explain_along_last(call, &moved, verdict),
            None => self.explain_as_it_lies(verdict),
        };
        if let Some(call) = self.call.filter(|_| self.truth.is_some()) {
            other_call::inspect(call, self.pair.ours, verdict);
            denormal_flush::inspect_call(self, verdict);
        }
        doubts_reference
    }

    /// The tests of noise, and replay, take the elements that share a sum to be neighbours.
    fn explain_along_last(&self, call: &Call, moved: &Call, verdict: &mut Verdict) -> bool {
        let turned = |x: &Tensor| call.output_along_last(x);
        let [ours, stock] = [self.pair.ours, self.pair.stock].map(turned);
        let [unrounded, rerun] = [self.unrounded, self.rerun].map(|it| it.map(turned));
        let (pair, truth) =
            (Pair { ours: &ours, stock: &stock }, self.truth.map(|it| it.along_last(call, moved)));
        let (_, survey) = compare::judged(pair, truth.as_ref(), self.declared, Blur::default());
        let (truth, unrounded, rerun) = (truth.as_ref(), unrounded.as_ref(), rerun.as_ref());
        let comparison = Comparison {
            pair,
            survey: &survey,
            call: Some(moved),
            truth,
            unrounded,
            rerun,
            ..*self
        };
        let doubts_reference = comparison.explain_as_it_lies(verdict);
        if let Some((axis, _)) = call.inner_axis().filter(|_| {
            !verdict.causes.is_empty() && ours.shape().len() == call.first_input().shape().len()
        }) {
            verdict.notes.push(format!(
                "The causes count rows and positions with axis {axis} put last, in {:?}.",
                ours.shape()
            ));
        }
        doubts_reference
    }

    fn explain_as_it_lies(&self, verdict: &mut Verdict) -> bool {
        let misses_norm = self.call.is_some() && verdict.flags.contains(&Flag::ExcessError);
        let misses_bound = misses_norm
            || (self.library() == Library::Precise && verdict.flags.contains(&Flag::OutsideBound));
        let mut standing = Standing {
            outside: [
                misses_bound || verdict.outside_bound_count.is_some_and(|count| count > 0),
                verdict.flags.contains(&Flag::OracleOutsideBound),
            ],
            meets_default: self.declared == Tolerance::Scaled && verdict.outcome() < Outcome::Error,
            screens: [Side::Candidate, Side::Reference].map(|side| self.screen(side)),
        };
        let mut findings = Vec::from_iter(nondeterminism::inspect(self));
        let differs = !self.survey.apart.is_empty();
        let alarmed = standing.screens.iter().flatten().any(|screen| !screen.alarms.is_empty());
        let replayed = (differs || alarmed || standing.outside[0])
            .then(|| replay::replay(self, &standing))
            .flatten();
        for side in [Side::Candidate, Side::Reference] {
            standing.outside[side as usize] |=
                replayed.as_ref().is_some_and(|it| it.of(side).excess.is_some());
        }
        if let Some(tie) = tie::inspect(self).filter(|_| standing.outside == [false; 2]) {
            findings.push(tie);
        } else if differs || standing.outside[0] {
            findings.extend(self.findings(replayed.as_ref(), &standing, !findings.is_empty()));
        }
        findings.extend(equal_values::inspect(self));
        self.rule(verdict, findings, replayed.as_ref());
        standing.outside[1]
            || replayed.is_some_and(|replayed| !replayed.reference.faults.is_empty())
    }

    /// Whose promises the candidate is held to, or else is measured against.
    fn library(&self) -> Library {
        if let Tolerance::Bound(library) = self.declared { library } else { Library::Standard }
    }

    fn screen(&self, side: Side) -> Option<Screen<'a>> {
        let is_built_in =
            self.is_built_in && (side == Side::Reference || self.survey.apart.is_empty());
        let library = if side == Side::Candidate { self.library() } else { Library::Standard };
        Screen::of(self.truth.filter(|_| !is_built_in)?, self.output(side), library)
    }

    fn findings(
        &self,
        replayed: Option<&Replayed>,
        standing: &Standing,
        erratic: bool,
    ) -> Vec<Finding> {
        let outside = standing.outside;
        let (mut findings, mut symptoms) = (Vec::new(), Vec::new());
        for side in [Side::Candidate, Side::Reference] {
            let (found, signs) = self.faults_of(side, replayed, standing);
            findings.extend(found);
            symptoms.extend(signs);
        }
        // Beside a fault, an innocent difference is worth telling only if it is certain.
        let alone = findings.is_empty();
        let differences = replayed.iter().flat_map(|replayed| {
            let roundings =
                replayed.candidate.roundings.iter().chain(&replayed.reference.roundings);
            roundings.chain(&replayed.differences)
        });
        let mut innocent: Vec<_> = differences.filter(|it| alone || it.proven).cloned().collect();
        // Whatever its size, it is not why the candidate leaves the bound.
        if !outside[0] || alone {
            findings.append(&mut innocent);
        }
        if findings.is_empty() {
            findings.extend(nan::undefined(self));
        }
        if findings.is_empty() {
            findings = causes::presume(self, replayed);
        }
        findings.retain(|finding| !(erratic && finding.cause == CauseName::Unexplained));
        finding::rank(&mut findings);
        // Any other math library moves a few results by a step, and some recipe will match those.
        let has_functions = replayed.is_some_and(|replayed| replayed.traits.functions);
        let doubtful = !findings.is_empty() && findings.iter().all(|finding| finding.by_chance);
        if has_functions && doubtful && outside == [false; 2] {
            let named = findings.iter().position(|it| it.cause == CauseName::ApproximateFunction);
            let first = named.map(|at| findings.remove(at));
            findings.insert(0, first.unwrap_or_else(|| approximate_function::guessed(self)));
        }
        findings.append(&mut innocent);
        findings.append(&mut symptoms);

        // Where the bits agree, whatever the candidate does the reference does too.
        let side = |it: &Finding| Some(it.side).filter(|_| self.survey.difference.diverged > 0);
        findings.into_iter().unique_by(|it| (it.cause, side(it))).collect()
    }

    /// What is wrong with one side, and then what may be mere signs of that.
    fn faults_of(
        &self,
        side: Side,
        replayed: Option<&Replayed>,
        standing: &Standing,
    ) -> (Vec<Finding>, Vec<Finding>) {
        let outside = standing.outside;
        // With no truth, or with both sides inside the bound, it is the candidate's to answer.
        let suspected = outside[side as usize] || (side == Side::Candidate && !outside[1]);
        let fit = replayed.map(|replayed| replayed.of(side));
        let faults = fit.map(|fit| fit.faults.clone()).unwrap_or_default();
        let exact = fit.is_some_and(|fit| fit.exact);
        let is_told = !faults.is_empty()
            || fit.is_some_and(|fit| fit.excess.is_none()) && !outside[side as usize];
        if !suspected || (exact && is_told) {
            return (faults, Vec::new());
        }
        let other = side.other() as usize;
        let is_rough =
            outside[other] || standing.screens[other].as_ref().is_some_and(Screen::needs_steps);
        let truth = self.truth.filter(|_| is_rough).map(|it| it.rounded(self.pair.ours));
        let excess = fit.and_then(|fit| fit.excess.as_ref());
        let screen = standing.screens[side as usize].as_ref().filter(|_| excess.is_some());
        let mut mismatch =
            Mismatch::new(self, side, truth.as_ref(), screen.map(|screen| &screen.errors));
        mismatch.meets_default = standing.meets_default;
        let at_the_ends = outside[side as usize].then(|| causes::at_the_ends(&mismatch)).flatten();
        if exact {
            return (at_the_ends.unwrap_or_default(), Vec::new());
        }
        let mut seen = causes::inspect(&mut mismatch);
        if standing.meets_default {
            // What is no larger than rounding and is only fitted, rounding may have made.
            seen.retain(|finding| finding.proven || causes::is_pattern(finding));
            return (seen, Vec::new());
        }
        let is_proven = seen.iter().any(|finding| finding.proven);
        if let Some(found) = at_the_ends.filter(|_| !is_proven) {
            return (found, Vec::new());
        }
        // Any replay that loses the NaNs comes near to an output that is wrong nowhere else.
        if matches!(&seen[..], [only] if only.cause == CauseName::NanDropped)
            && mismatch.wrong.is_empty()
        {
            return (seen, Vec::new());
        }
        // Many a fault comes near to an output of zeros, and none that misses them says why.
        if !seen.is_empty() && self.output(side).is_blank() {
            return (seen, Vec::new());
        }
        // Under one rounding, a correct kernel's steps are the whole of its fault.
        if !is_proven && faults.is_empty() && fit.is_some_and(|fit| !fit.roundings.is_empty()) {
            return (Vec::new(), Vec::new());
        }
        if !faults.is_empty() && !is_proven {
            return (faults, seen);
        }
        // A fault that errs alike is the root of a mere scale, or of NaNs.
        let hunch = fit.and_then(|fit| fit.hunch.clone());
        if let Some(hunch) = hunch.filter(|_| !mismatch.faint && causes::are_symptoms(&seen)) {
            return (vec![hunch], seen);
        }
        if seen.is_empty()
            && screen.is_some_and(|it| !it.alarms.is_empty() && it.errors.lie_in_whole_rows())
        {
            return (vec![scale_or_offset::in_rows(&mismatch)], seen);
        }
        let traits = replayed.map(|replayed| &replayed.traits);
        // An error can be too large or lean as a whole, with no element that stands out.
        let miss = self.survey.miss.as_ref().map(|miss| (miss.sentence.as_str(), miss.factor));
        let as_a_whole = excess.map(|it| (it.sentence.as_deref().unwrap_or(""), None)).or(miss);
        match as_a_whole.filter(|_| seen.is_empty() && mismatch.faint) {
            Some((sentence, factor)) => seen.push(causes::as_a_whole(&mismatch, sentence, factor)),
            None => seen.extend(causes::last_resort(&mismatch, traits)),
        }
        (seen, Vec::new())
    }

    fn output(&self, side: Side) -> &'a Tensor {
        if side == Side::Candidate { self.pair.ours } else { self.pair.stock }
    }
}

impl Replayed {
    fn of(&self, side: Side) -> &Fit {
        if side == Side::Candidate { &self.candidate } else { &self.reference }
    }
}

/// Whether a replayed value is a stored one. Any NaN will do for another: hardware picks the
/// payload, and `nan_payload` reports it.
#[inline]
fn same_bits(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// The upper median, or zero of no values.
fn median(values: impl Iterator<Item = f64>) -> f64 {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied().unwrap_or(0.0)
}

/// Rounded to so many significant decimal digits.
fn to_digits(x: f64, digits: usize) -> f64 {
    format!("{x:.0$e}", digits - 1).parse().unwrap_or(x)
}

/// A count with its noun: `1 element`, `2,048 elements`.
fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// A share, never rounded up to the whole.
fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).floor().min(999.0) / 10.0)
}
