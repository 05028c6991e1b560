//! A cause, as the diagnosis holds it until all are ranked.

use std::fmt;

use congruence_schema::{Cause, CauseName, Confidence};

/// One of the two outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Candidate,
    Reference,
}

impl Side {
    pub(super) fn other(self) -> Self {
        if self == Self::Candidate { Self::Reference } else { Self::Candidate }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Candidate { "candidate" } else { "reference" })
    }
}

#[derive(Debug, Clone)]
pub(super) struct Finding {
    pub cause: CauseName,
    /// Whose doing it is.
    pub side: Side,
    pub proven: bool,
    pub evidence: String,
    pub remedy: String,
    /// The largest error that it explains.
    pub size: f64,
    /// Whether it rests on a replay that so few elements show that it may fit by chance.
    pub by_chance: bool,
    /// Whether correct kernels do the same, although its cause is a fault elsewhere.
    pub allowed: bool,
    /// Whether it is a rounding between steps, which is a fault only where it loses the result.
    pub between_steps: bool,
}

impl Finding {
    pub(super) fn likely(
        cause: CauseName,
        side: Side,
        size: f64,
        evidence: String,
        remedy: &str,
    ) -> Self {
        Self {
            cause,
            side,
            proven: false,
            evidence,
            remedy: remedy.to_owned(),
            size,
            by_chance: false,
            allowed: false,
            between_steps: false,
        }
    }

    pub(super) fn proven_if(self, proven: bool) -> Self {
        Self { proven, ..self }
    }

    /// Whether a kernel with this cause is wrong, however small the error is on these inputs.
    pub(super) fn is_fault(&self) -> bool {
        use CauseName::*;
        let structural = [UnwrittenOutput, WrongVariant, Layout, IndexError, Tail, ScaleOrOffset];
        let narrow = [ReducedPrecision, RoundingMode];
        !self.allowed && (narrow.contains(&self.cause) || structural.contains(&self.cause))
    }
}

impl From<Finding> for Cause {
    fn from(Finding { cause, proven, evidence, remedy, .. }: Finding) -> Self {
        let confidence = if proven { Confidence::Proven } else { Confidence::Likely };
        Self { cause: cause.to_string(), confidence, evidence, remedy }
    }
}

/// Puts first the cause that explains the largest error, and of causes that explain about as much
/// the earlier in the vocabulary.
pub(super) fn rank(findings: &mut [Finding]) {
    let largest = findings.iter().map(|finding| finding.size).fold(0.0, f64::max);
    let weight =
        |finding: &Finding| if finding.size >= largest / 2.0 { largest } else { finding.size };
    findings.sort_by(|a, b| weight(b).total_cmp(&weight(a)).then(a.cause.cmp(&b.cause)));
}
