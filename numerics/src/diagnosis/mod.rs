//! Why two outputs differ.
//!
//! Structure is read from the two outputs alone. With an op and its inputs, replay also searches
//! for the way each side was computed. Each cause has a module in `causes/`, which holds what it
//! looks for, what it offers to the search, and how it is told.

mod causes;
mod finding;
mod replay;
mod scene;
mod view;

use congruence_schema::{CauseName, Flag, Status, Verdict, grouped};

use self::causes::{approximate_function, equal_values, nondeterminism, unexplained};
use self::finding::{Finding, Side};
use self::replay::{Fit, Replayed};
pub(crate) use self::replay::{f64_truth, work};
use self::scene::Scene;
use crate::judge::{Pair, Survey, Yardstick};
use crate::{Call, Tensor, Tolerance};

/// A match counts once chance would give it less often than one time in two to this power.
const ENOUGH_BITS: f64 = 18.0;

/// The most causes that one cell lists.
const LISTED: usize = 4;

/// Everything that is known about one comparison.
pub(crate) struct Inquiry<'a> {
    pub pair: Pair<'a>,
    pub survey: &'a Survey,
    pub call: Option<&'a Call>,
    pub truth: Option<&'a Yardstick<'a>>,
    /// The reference before it was rounded to the candidate's dtype.
    pub unrounded: Option<&'a Tensor>,
    /// A second run of the candidate.
    pub rerun: Option<&'a Tensor>,
}

impl Inquiry<'_> {
    /// Fills in the causes. A proven fault fails a verdict that only met a bound or a default.
    pub(crate) fn explain(&self, verdict: &mut Verdict, stated: Option<Tolerance>) {
        if verdict.diverged_count.is_none() {
            return;
        }
        let outside = [
            verdict.outside_bound_count.is_some_and(|count| count > 0),
            verdict.flags.contains(&Flag::OracleOutsideBound),
        ];
        let mut findings = Vec::from_iter(nondeterminism::inspect(self));
        let in_value = outside[0] || !self.survey.apart.is_empty();
        let replayed = in_value.then(|| replay::replay(self)).flatten();
        if in_value {
            findings.extend(self.findings(replayed.as_ref(), outside, !findings.is_empty()));
        }
        findings.extend(equal_values::inspect(self));
        let outranks = |finding: &Finding| match (verdict.status, stated) {
            (Status::PassErrorBound, _) => true,
            // With no truth, a factor this near to one may be a constant that was rounded.
            (Status::PassAbsTolerance, None) => finding.cause != CauseName::ScaleOrOffset,
            _ => false,
        };
        if findings.iter().any(|finding| finding.convicts() && outranks(finding)) {
            verdict.status = Status::Fail;
            verdict.flags.insert(Flag::ProvenFault);
            verdict.tightest.retain(|tolerance| !tolerance.starts_with("bound"));
        } else if verdict.status == Status::PassErrorBound
            && replayed.is_some_and(|replayed| replayed.candidate.implausible)
        {
            verdict.flags.insert(Flag::SuspectedFault);
        }
        verdict.causes = findings.into_iter().take(LISTED).map(Into::into).collect();
    }

    /// `outside` says whether the candidate, and the reference, leave the bound.
    fn findings(
        &self,
        replayed: Option<&Replayed>,
        outside: [bool; 2],
        erratic: bool,
    ) -> Vec<Finding> {
        let (mut findings, mut symptoms) = (Vec::new(), Vec::new());
        for side in [Side::Candidate, Side::Reference] {
            let (found, signs) = self.faults_of(side, replayed, outside);
            findings.extend(found);
            symptoms.extend(signs);
        }
        // Beside a fault, an innocent difference is worth telling only if it is certain.
        let alone = findings.is_empty();
        let differences = replayed.iter().flat_map(|replayed| &replayed.differences);
        let mut innocent: Vec<_> = differences.filter(|it| alone || it.proven).cloned().collect();
        // Whatever its size, it is not why the candidate leaves the bound.
        if !outside[0] || alone {
            findings.append(&mut innocent);
        }
        if findings.is_empty() {
            findings = causes::presume(self, replayed);
        }
        findings.retain(|finding| !(erratic && unexplained::is(finding)));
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

        let mut told = Vec::new();
        findings.retain(|finding| {
            // Where the bits agree, whatever the candidate does the reference does too.
            let side = Some(finding.side).filter(|_| self.survey.difference.diverged > 0);
            !told.contains(&(finding.cause, side)) && {
                told.push((finding.cause, side));
                true
            }
        });
        findings
    }

    /// What is wrong with one side, and then what may be mere signs of that.
    fn faults_of(
        &self,
        side: Side,
        replayed: Option<&Replayed>,
        outside: [bool; 2],
    ) -> (Vec<Finding>, Vec<Finding>) {
        // With no truth, or with both sides inside the bound, it is the candidate's to answer.
        let suspected = outside[side as usize] || (side == Side::Candidate && !outside[1]);
        let fit = replayed.map(|replayed| replayed.of(side));
        let faults = fit.map(|fit| fit.faults.clone()).unwrap_or_default();
        let exact = fit.is_some_and(|fit| fit.exact);
        if !suspected || (exact && !(faults.is_empty() && outside[side as usize])) {
            return (faults, Vec::new());
        }
        let truth = self
            .truth
            .filter(|_| outside[side.other() as usize])
            .map(|truth| truth.rounded(self.pair.ours.dtype()));
        // Where the bound is too wide to mark the wrong elements, the other side marks them.
        let unbounded = !outside[side as usize] && fit.is_some_and(|fit| fit.implausible);
        let mut scene = Scene::new(self, side, truth.as_ref(), self.truth.filter(|_| !unbounded));
        let at_the_ends = outside[side as usize].then(|| causes::at_the_ends(&scene)).flatten();
        if exact {
            return (at_the_ends.unwrap_or_default(), Vec::new());
        }
        let mut seen = causes::inspect(&mut scene);
        let is_proven = seen.iter().any(|finding| finding.proven);
        if let Some(found) = at_the_ends.filter(|_| !is_proven) {
            return (found, Vec::new());
        }
        // Many a fault comes near to an output of zeros, and none that misses them says why.
        let is_blank = self.output(side).values().all(|value| value == 0.0);
        if is_blank && !seen.is_empty() {
            return (seen, Vec::new());
        }
        if !faults.is_empty() && !is_proven {
            return (faults, seen);
        }
        // A fault that errs alike is the root of a mere scale, or of NaNs.
        let hunch = fit.and_then(|fit| fit.hunch.clone());
        if let Some(hunch) = hunch.filter(|_| !scene.is_faint() && causes::are_symptoms(&seen)) {
            return (vec![hunch], seen);
        }
        let traits = replayed.filter(|_| !unbounded).map(|replayed| &replayed.traits);
        seen.extend(causes::last_resort(&scene, traits));
        (seen, Vec::new())
    }

    fn output(&self, side: Side) -> &Tensor {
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

/// At most `count` positions under `len`, in order, and in step with no period of the data.
pub(crate) fn spread(len: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    let count = count.min(len);
    (0..count).map(move |at| {
        let (from, to) = (at * len / count, (at + 1) * len / count);
        from + (at.wrapping_mul(0x9e37_79b9) >> 8) % (to - from)
    })
}

/// A count with its noun: `1 element`, `2,048 elements`.
fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// A share, never rounded up to the whole.
fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).floor().min(999.0) / 10.0)
}
