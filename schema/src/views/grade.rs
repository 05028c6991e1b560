//! The few fields of a cell that decide whether another cell of its key is better or worse.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ChangeKind, Extent, Hash, Id, Outcome, RecordedCell};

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
        let (finding, runtime) = (&recorded.cell.finding, recorded.runtime());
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
