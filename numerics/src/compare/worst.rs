//! The few elements that a person should look at.

use std::ops::Range;

use congruence_schema::{Element, Real};

use super::difference::KEPT;
use super::{Difference, OutputTruth, Pair};
use crate::float::simd::greatest;
use crate::tensor::decode::{RUN, in_parts, runs};
use crate::tensor::{element_hex, index_of};

/// The elements that use most of their allowance, differing ones first, or with no truth those
/// furthest apart. Then the one with the largest ULP distance, if it is not among them.
pub(super) fn places(pair: Pair, truth: Option<&OutputTruth>, found: &Difference) -> Vec<usize> {
    let part = |truth: &OutputTruth, places: Range<usize>| {
        let (mut ratios, mut kept) = ([[0.0; RUN]; 2], Highest::new(KEPT));
        for run in runs(places) {
            let (from, [ours, stock]) =
                (run.start, ratios.each_mut().map(|it| &mut it[..run.len()]));
            truth.read(pair.ours, from, ours, true);
            match found.diverged {
                0 => stock.copy_from_slice(ours),
                _ => truth.read(pair.stock, from, stock, true),
            }
            // Most runs have nothing to add, and their largest ratio shows it.
            let (most, is_ours) = (greatest(ours).max(greatest(stock)), greatest(ours) > 1.0);
            if !kept.would_take(&(is_ours, most > 1.0, found.diverged > 0, most)) {
                continue;
            }
            for ((&ours, &stock), at) in ours.iter().zip(&*stock).zip(from..) {
                // Where only the oracle leaves the bound, those elements are what there is to see.
                let ratio = if ours <= 1.0 && stock > 1.0 { stock } else { ours };
                let rank = (ours > 1.0, ratio > 1.0, found.diverged > 0 && pair.differs(at), ratio);
                if rank.2 || ratio > 0.0 {
                    kept.take(rank, at);
                }
            }
        }
        kept.ranked
    };
    let mut places = match truth {
        Some(truth) => highest(
            KEPT,
            in_parts(pair.len(), 1, |places| part(truth, places)).into_iter().flatten(),
        ),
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
    let mut kept = Highest::new(count);
    ranked.for_each(|(rank, at)| kept.take(rank, at));
    kept.ranked.into_iter().map(|(_, at)| at).collect()
}

struct Highest<R> {
    count: usize,
    ranked: Vec<(R, usize)>,
}

impl<R: PartialOrd> Highest<R> {
    fn new(count: usize) -> Self {
        Self { count, ranked: Vec::with_capacity(count + 1) }
    }

    #[inline]
    fn would_take(&self, rank: &R) -> bool {
        self.ranked.len() < self.count || !self.ranked.last().is_some_and(|(last, _)| last >= rank)
    }

    #[inline]
    fn take(&mut self, rank: R, at: usize) {
        if self.would_take(&rank) {
            let better = self.ranked.iter().rposition(|(better, _)| *better >= rank);
            self.ranked.insert(better.map_or(0, |last| last + 1), (rank, at));
            self.ranked.truncate(self.count);
        }
    }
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
