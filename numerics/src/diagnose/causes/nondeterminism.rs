//! Two runs on the same inputs differ.

use congruence_schema::CauseName;

use crate::compare::Pair;
use crate::diagnose::{Comparison, Finding, Side, counted};
use crate::tensor::index_of;

const REMEDY: &str = "Look for atomics, a race, a missing barrier or memory that is read before it is written. Add partial sums in a fixed order.";

/// It is seen and not replayed, so it is never called proven.
pub(in crate::diagnose) fn inspect(comparison: &Comparison) -> Option<Finding> {
    let runs = Pair { ours: comparison.pair.ours, stock: comparison.rerun? };
    let first = index_of(runs.differing().next()?, runs.ours.shape());
    let size = runs.differing().map(|at| runs.gap(at)).fold(0.0, f64::max);
    let count = counted(runs.differing().count(), "element");
    let by = if size.is_finite() {
        format!("by up to {size:.2e}")
    } else {
        "some by a NaN or an infinity".to_owned()
    };
    let evidence =
        format!("Two runs of the candidate differ in {count}, first at {first:?}, {by}.");
    Some(Finding::likely(CauseName::Nondeterminism, Side::Candidate, size, evidence, REMEDY))
}
