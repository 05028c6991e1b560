//! The few elements that a person should look at.

use congruence_schema::{Element, Real};

use super::difference::{same_bits, ulp_distance};
use crate::Truth;
use crate::tensor::unravel;

/// Kept small because every cell carries them in the ledger.
const KEPT: usize = 4;

/// The elements that use most of their allowance, differing ones first, and then the one with the
/// largest ULP distance if it is not among them.
pub(super) fn elements(
    shape: &[usize],
    (ours, stock): (&[f32], &[f32]),
    truth: &[Truth],
    max_ulp_at: Option<usize>,
) -> Vec<Element> {
    let mut kept = Vec::with_capacity(KEPT + 1);
    for at in 0..ours.len() {
        let ratio = truth[at].ratio(ours[at]);
        let rank = (ratio > 1.0, !same_bits(ours[at], stock[at]), ratio);
        let place = kept.iter().rposition(|&(better, _)| better >= rank).map_or(0, |last| last + 1);
        if place < KEPT && rank > (false, false, 0.0) {
            kept.insert(place, (rank, at));
            kept.truncate(KEPT);
        }
    }
    let mut places: Vec<usize> = kept.into_iter().map(|(_, at)| at).collect();
    places.extend(max_ulp_at.filter(|at| !places.contains(at)));
    let element = |at: usize| {
        let mut index = vec![0; shape.len()];
        unravel(at, shape, &mut index);
        Element {
            index,
            ours: format!("{:#010x}", ours[at].to_bits()),
            stock: format!("{:#010x}", stock[at].to_bits()),
            ulp: ulp_distance(ours[at], stock[at]),
            truth: Some(Real(truth[at].value)),
            allowance: Some(Real(truth[at].allowance)),
        }
    };
    places.into_iter().map(element).collect()
}
