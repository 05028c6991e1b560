//! The little of a cell that says whether another cell of its key is better or worse.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ChangeKind, Hash, Id, Outcome, Real, RecordedCell};

/// How many times more wrong elements, and how many times larger an error, make another failure. A
/// kernel's own nondeterminism moves both by less.
const ON_SAME_INPUTS: (u64, f64) = (2, 4.0);

/// The same on other inputs, where one wrong element may have any size.
const ON_OTHER_INPUTS: (u64, f64) = (8, 100.0);

/// How far wrong a failing runtime cell is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Extent {
    /// The cell's `diverged_count`.
    pub diverged_count: Option<u64>,
    /// Its `failed_count`.
    pub failed_count: Option<u64>,
    /// How many of the elements that differ are NaN on either side.
    pub nan_count: Option<u64>,
    /// Its `abs_max`.
    pub abs_max: Option<Real>,
    /// Its `mean_abs_err_ours`.
    pub mean_abs_err: Option<Real>,
    /// Its `input_sha256`.
    pub input_sha256: Option<String>,
    /// What a guard of memory saw, or the first clause of an error's reason, without its numbers.
    pub fault: Option<String>,
}

impl Extent {
    /// Of a failing runtime cell.
    pub fn of(recorded: &RecordedCell) -> Option<Self> {
        let verdict = &recorded.cell.finding.runtime()?.verdict;
        let with_distance = verdict.ulp_histogram.iter().copied().fold(0, u64::saturating_add);
        // A claim need not give its histogram.
        let measured = verdict.diverged_count.filter(|_| verdict.claim.is_none());
        let clause = |reason: &str| {
            let first = reason.split([':', ',', '\n']).next()?.split(". ").next()?;
            Some(first.replace(|c: char| c.is_ascii_digit(), ""))
        };
        let seen =
            verdict.tripped().filter(|it| it.watches_memory()).map(|_| verdict.notes.join(" "));
        recorded.is_failing().then(|| Self {
            input_sha256: verdict.input_sha256.clone(),
            fault: seen.or_else(|| clause(verdict.reason.as_deref()?)),
            diverged_count: verdict.diverged_count,
            failed_count: verdict.failed_count,
            nan_count: measured.map(|count| count.saturating_sub(with_distance)),
            abs_max: verdict.abs_max,
            mean_abs_err: verdict.mean_abs_err_ours,
        })
    }

    /// Whether it is far past an earlier one, in any figure that both have, or has another fault.
    pub fn exceeds(&self, earlier: &Self) -> bool {
        let counts = |it: &Self| [it.diverged_count, it.failed_count, it.nan_count];
        let errors = |it: &Self| [it.abs_max, it.mean_abs_err];
        let counts = counts(self).into_iter().zip(counts(earlier));
        let errors = errors(self).into_iter().zip(errors(earlier));
        let mut counts = counts.filter_map(|(now, then)| now.zip(then));
        let mut errors = errors.filter_map(|(now, then)| now.zip(then));
        let is_same = self.input_sha256 == earlier.input_sha256;
        let (more, larger) = if is_same { ON_SAME_INPUTS } else { ON_OTHER_INPUTS };
        counts.any(|(now, then)| now > then.saturating_mul(more))
            || errors.any(|(now, then)| now.0 > larger * then.0)
            || (self.fault.is_some() && self.fault != earlier.fault)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Grade {
    pub id: Id,
    pub at: Timestamp,
    pub outcome: Outcome,
    pub fails: bool,
    seed: Option<u64>,
    /// Digests of the hashes of its inputs and its output.
    inputs: Option<u64>,
    output: Option<u64>,
    extent: Option<Box<Extent>>,
}

impl Grade {
    pub(crate) fn of(recorded: &RecordedCell) -> Self {
        let (finding, runtime) = (&recorded.cell.finding, recorded.cell.finding.runtime());
        let digest = |hash: &str| {
            let Hash([a, b, c, d, e, f, g, h, ..]) = Hash::of(hash);
            u64::from_le_bytes([a, b, c, d, e, f, g, h])
        };
        Self {
            id: recorded.id,
            at: recorded.cell.measured_at,
            outcome: recorded.outcome,
            fails: recorded.is_failing(),
            seed: runtime.and_then(|it| it.seed),
            inputs: runtime.and_then(|it| it.verdict.input_sha256.as_deref()).map(digest),
            output: finding.output_sha256().map(digest),
            extent: Extent::of(recorded).map(Box::new),
        }
    }

    pub(crate) fn has_inputs_of(&self, other: &Self) -> bool {
        (self.seed, self.inputs) == (other.seed, other.inputs)
    }

    /// How a later cell stands to it.
    pub(crate) fn change_to(&self, new: &Self) -> Option<ChangeKind> {
        use Outcome::{Error, Failed, Skipped};

        let same_seed = self.seed == new.seed;
        let same_inputs = self.has_inputs_of(new);
        let extents = self.extent.as_ref().zip(new.extent.as_ref());
        let has_spread = extents.is_some_and(|(then, now)| now.exceeds(then));
        let has_other_bits = self.output.zip(new.output).is_some_and(|(a, b)| a != b);
        match (self.outcome, new.outcome) {
            (Skipped, Skipped) => None,
            (Skipped, _) => Some(ChangeKind::Added),
            (_, Skipped) | (Failed, Error) => Some(ChangeKind::Lost),
            (Error, Failed) => Some(ChangeKind::Regression),
            // Only a failing text has no extent. Nothing measures how wrong it is, so any other is worse.
            (Failed, Failed) if self.extent.is_none() && self.output != new.output => {
                Some(ChangeKind::Regression)
            }
            _ if has_spread || (new.fails && !self.fails) => Some(ChangeKind::Regression),
            _ if self.fails && !new.fails => Some(ChangeKind::Recovery),
            (was, is) if is > was && is >= Error => Some(ChangeKind::Regression),
            // Other inputs may well move a correct kernel between green and amber.
            _ if !same_seed => None,
            (was, is) if is > was => Some(ChangeKind::Regression),
            (was, is) if is < was && !new.fails => Some(ChangeKind::Recovery),
            _ => (same_inputs && has_other_bits).then_some(ChangeKind::Drift),
        }
    }
}

impl Outcome {
    /// Least for the cell that loses most when its kernel can no longer run.
    pub(crate) fn loss_order(self) -> impl Ord {
        (self == Self::Skipped, self == Self::Error, self)
    }
}
