//! The few elements that a person should look at.

use congruence_schema::{Element, Real};

use super::difference::KEPT;
use super::{Difference, OutputTruth, Pair};
use crate::tensor::{element_hex, index_of};

/// The elements that use most of their allowance, differing ones first, or with no truth those
/// furthest apart. Then the one with the largest ULP distance, if it is not among them.
pub(super) fn places(pair: Pair, truth: Option<&OutputTruth>, found: &Difference) -> Vec<usize> {
    let ranked = |truth: &OutputTruth, at: usize| {
        let [ours, stock] = [pair.ours, pair.stock].map(|x| truth.at(at).ratio(truth.value(x, at)));
        // Where only the oracle leaves the bound, those elements are what there is to see.
        let ratio = if ours <= 1.0 && stock > 1.0 { stock } else { ours };
        let rank = (ours > 1.0, ratio > 1.0, pair.differs(at), ratio);
        (rank.2 || ratio > 0.0).then_some((rank, at))
    };
    let mut places = match truth {
        Some(truth) => highest(KEPT, (0..pair.len()).filter_map(|at| ranked(truth, at))),
        None => found.widest.iter().map(|&(_, at)| at).collect(),
    };
    places.extend(found.max_ulp_at.filter(|at| !places.contains(at)));
    places
}

/// The places of the highest ranks, highest first, and of equals the earliest.
pub(crate) fn highest<R: PartialOrd>(
    count: usize,
    ranked: impl Iterator<Item = (R, usize)>,
) -> Vec<usize> {
    let mut kept: Vec<(R, usize)> = Vec::with_capacity(count + 1);
    ranked.for_each(|(rank, at)| {
        if kept.len() == count && kept.last().is_some_and(|(last, _)| *last >= rank) {
            return;
        }
        let place = kept.iter().rposition(|(better, _)| *better >= rank).map_or(0, |last| last + 1);
        if place < count {
            kept.insert(place, (rank, at));
            kept.truncate(count);
        }
    });
    kept.into_iter().map(|(_, at)| at).collect()
}

pub(super) fn element(pair: Pair, truth: Option<&OutputTruth>, at: usize) -> Element {
    let dtype = pair.ours.dtype();
    let truth = truth.and_then(|truth| truth.stated(at));
    Element {
        index: index_of(at, pair.ours.shape()),
        ours: element_hex(dtype, pair.ours.bits(at)),
        stock: element_hex(dtype, pair.stock.bits(at)),
        ulp: pair.steps(at),
        truth: truth.map(|truth| Real(truth.value)),
        allowance: truth.map(|truth| Real(truth.allowance)),
    }
}
