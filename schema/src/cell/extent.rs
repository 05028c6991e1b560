//! How far wrong a failing cell is, so that a failure that grows is noticed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Real, RecordedCell};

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
        let verdict = recorded.verdict()?;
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
            nan_count: verdict.nan_count(),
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
