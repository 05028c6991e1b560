//! The differing pairs of a run that have no distance in steps: those with a NaN, with an infinity in the
//! oracle, or of two zeros.

use super::block::{Marks, Word};
use crate::float::simd::widest;
use crate::tensor::decode::RUN;
use crate::tensor::places::{WORD, packed};

/// One bit for each position of a run.
pub(super) type Mask = [u64; RUN / WORD];

/// All the pairs of one kind, but for the last, do the same to every figure.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A NaN in the place of a finite value, and the other way round.
    Introduced = 1,
    Dropped,
    /// Equal values with other bits.
    Zeros,
    Nans,
    Other,
}

pub(super) struct Odd<W> {
    /// Each position's kind, or zero if its pair is not odd.
    pub kinds: [u8; RUN],
    /// The candidate, with the oracle's word in each odd pair.
    pub without: [W; RUN],
    /// Where the candidate has the poison, and the oracle has not.
    pub poisoned: Mask,
}

impl Kind {
    pub(super) const ALL: [Self; 5] =
        [Self::Introduced, Self::Dropped, Self::Zeros, Self::Nans, Self::Other];
}

impl<W: Word> Odd<W> {
    pub(super) fn of([ours, stock]: [&[W; RUN]; 2], marks: Marks<W>, poison: Option<u64>) -> Self {
        let (Marks { sign, greatest, infinity }, zero) = (marks, W::zeroed());
        let (has_poison, poison) = (poison.is_some(), W::of(poison.unwrap_or(0)));
        widest(
            #[inline(always)]
            || {
                let (mut kinds, mut without, mut poisoned) = ([0; RUN], *ours, [0; RUN]);
                for at in 0..RUN {
                    let (a, b) = (ours[at], stock[at]);
                    let (from, to) = (a & !sign, b & !sign);
                    let pick =
                        |is_it: bool, kind: Kind, or: u8| if is_it { kind as u8 } else { or };
                    let kind = pick((from > infinity) | (to > greatest), Kind::Other, 0);
                    let kind = pick((from > infinity) & (to <= greatest), Kind::Introduced, kind);
                    let kind = pick((from <= greatest) & (to > infinity), Kind::Dropped, kind);
                    let kind = pick((from > infinity) & (to > infinity), Kind::Nans, kind);
                    let kind = pick((from == zero) & (to == zero), Kind::Zeros, kind);
                    kinds[at] = if a == b { 0 } else { kind };
                    without[at] = if kind == 0 { a } else { b };
                    poisoned[at] = u8::from(has_poison & (a == poison) & (a != b));
                }
                Self { kinds, without, poisoned: packed(&poisoned) }
            },
        )
    }

    pub(super) fn mask(&self, kind: Kind) -> Mask {
        widest(
            #[inline(always)]
            || {
                let mut flags = [0; RUN];
                for (flag, &own) in flags.iter_mut().zip(&self.kinds) {
                    *flag = u8::from(own == kind as u8);
                }
                packed(&flags)
            },
        )
    }

    /// A figure at each position of two kinds, and zero elsewhere.
    pub(super) fn marked(&self, [first, second]: [Kind; 2], figure: f32) -> [f32; RUN] {
        widest(
            #[inline(always)]
            || {
                let mut figures = [0.0; RUN];
                for (out, &kind) in figures.iter_mut().zip(&self.kinds) {
                    *out =
                        if (kind == first as u8) | (kind == second as u8) { figure } else { 0.0 };
                }
                figures
            },
        )
    }
}
