//! One thread's part of a survey. Each run takes the quickest way that gives its figures.

use std::array::from_fn;

use super::block::{Marks, Steps, Sums, Values, Word};
use super::difference::{Difference, KEPT, Line, Terms};
use super::map::Mapping;
use super::odd::{Kind, Odd};
use super::rough::{Records, Rough};
use super::survey::Shares;
use super::{ErrorMap, Pair};
use crate::Format;
use crate::tensor::decode::RUN;
use crate::tensor::places::{WORD, ones};

/// A chunk, part of the way through.
pub(super) struct Scan<'a> {
    pair: Pair<'a>,
    terms: Terms,
    found: Scanned,
    mapping: Option<Mapping>,
    /// The same for equal values with other bits, once there are any.
    of_equals: Option<Mapping>,
}

/// A chunk's share of the fields of a [`Survey`](super::Survey).
#[derive(Default)]
pub(super) struct Scanned {
    pub difference: Difference,
    pub map: Option<ErrorMap>,
    pub extreme: Vec<usize>,
    pub shares: Shares,
    pub first_equal: [Option<usize>; 2],
}

impl<'a> Scan<'a> {
    pub(super) fn new(pair: Pair<'a>, terms: Terms, blank: Option<&ErrorMap>) -> Self {
        let mapping = blank.cloned().map(Mapping::new);
        Self { pair, terms, found: Scanned::default(), mapping, of_equals: None }
    }

    pub(super) fn finish(self) -> Scanned {
        let mut map = self.mapping.map(Mapping::finish);
        if let Some((map, equals)) = map.as_mut().zip(self.of_equals) {
            map.absorb(&equals.finish().of_equal_values());
        }
        Scanned { map, ..self.found }
    }

    /// Goes through as many words as `apart` has, from the word `first` on.
    pub(super) fn floats<W: Word>(&mut self, format: Format, first: usize, apart: &mut [u64]) {
        let (tensors, marks) = ([self.pair.ours, self.pair.stock], Marks::<W>::of(format));
        let sides = tensors.map(|it| bytemuck::cast_slice::<u8, W>(it.bytes()));
        let (mut steps, mut rough, mut sums) =
            (Steps::new(), Rough { gaps: [0.0; RUN] }, Sums::default());
        let mut values = Values([[0.0; RUN]; 2]);
        for (apart, from) in apart.chunks_mut(RUN / WORD).zip((first * WORD..).step_by(RUN)) {
            let (following, count) = (sides.map(|it| &it[from..]), RUN.min(self.pair.len() - from));
            let last: [[W; RUN]; 2];
            let words = match following.map(<[W]>::first_chunk) {
                [Some(ours), Some(stock)] => [ours, stock],
                _ => {
                    let padded =
                        |it: &[W]| from_fn(|at| it.get(at).copied().unwrap_or(W::zeroed()));
                    (last, values) = (following.map(padded), Values([[0.0; RUN]; 2]));
                    last.each_ref()
                }
            };
            steps.measure(words, marks);
            let odd = steps.is_odd.then(|| Box::new(Odd::of(words, marks, self.terms.poison)));
            odd.iter().for_each(|odd| steps.measure([&odd.without, words[1]], marks));
            self.take_steps(from, &steps, apart);
            self.found.difference.len += count as u64;

            let ours = odd.as_ref().map_or(following[0], |odd| &odd.without);
            if rough.add([ours, following[1]], format, &self.records(), &mut sums).is_some() {
                let mapping = self.mapping.as_mut().filter(|_| steps.furthest != W::zeroed());
                mapping.into_iter().for_each(|it| it.take(from, &rough.gaps));
            } else {
                for (tensor, out) in tensors.iter().zip(&mut values.0) {
                    tensor.decode(from, &mut out[..count]);
                }
                if let (Some(odd), Values([ours, stock])) = (&odd, &mut values) {
                    for ((ours, &stock), &kind) in ours.iter_mut().zip(&*stock).zip(&odd.kinds) {
                        *ours = if kind == 0 { *ours } else { stock };
                    }
                }
                self.take_values(from, &mut values, following, &mut sums);
            }
            odd.into_iter().for_each(|odd| self.take_odd(from, &odd, apart));
        }
        let Scanned { difference, shares, .. } = &mut self.found;
        difference.squares += sums.squares.iter().sum::<f64>();
        difference.sizes += sums.sizes.iter().sum::<f64>();
        shares.squares += sums.shares.iter().sum::<f64>();
    }

    fn records(&self) -> Records {
        let Scanned { difference: found, shares, .. } = &self.found;
        let rest = Line { abs: found.rest_max, rel: self.terms.usual_rel };
        Records {
            // Only a pair with a NaN has a gap that is no part of `abs_max`.
            gap: found.least_kept().min(found.abs_max),
            share: shares.largest.min(found.rel_max),
            lines: [Some(rest), self.terms.line.filter(|_| !found.crossed)],
        }
    }

    fn take_steps<W: Word>(&mut self, from: usize, steps: &Steps<W>, apart: &mut [u64]) {
        let Scanned { difference: found, shares, .. } = &mut self.found;
        shares.count += steps.content;
        if steps.furthest == W::zeroed() {
            return;
        }
        apart.copy_from_slice(&steps.masks[..apart.len()]);
        steps.count(|bucket, count| {
            found.diverged += count;
            found.count(bucket, count);
        });
        let first_with =
            |is_it: &dyn Fn(W) -> bool| Some(from + steps.each.iter().position(|&it| is_it(it))?);
        found.first = found.first.or_else(|| first_with(&|it| it != W::zeroed()));
        if steps.furthest.into() > found.max_ulp {
            found.max_ulp = steps.furthest.into();
            found.max_ulp_at = first_with(&|it| it == steps.furthest);
        }
    }

    /// Takes in the gaps of a run, in f64.
    fn take_values<W>(
        &mut self,
        from: usize,
        values: &mut Values,
        following: [&[W]; 2],
        sums: &mut Sums,
    ) {
        let (peaks, Values([gaps, stock])) = (values.measure(sums, self.terms, following), &values);
        let (Scanned { difference: found, shares, extreme, .. }, count) =
            (&mut self.found, RUN.min(following[0].len()));
        if peaks.gap == 0.0 {
            return;
        }
        if peaks.gap > found.least_kept() {
            let each = gaps.iter().zip(from..).filter(|(gap, _)| **gap > 0.0);
            each.for_each(|(&gap, at)| found.keep(gap, at));
        }
        found.abs_max = found.abs_max.max(peaks.gap);
        found.rest_max = found.rest_max.max(peaks.rest);
        found.rel_max = found.rel_max.max(peaks.share);
        found.crossed |= peaks.over > 0.0 || (peaks.gap.is_infinite() && self.terms.line.is_some());
        shares.largest = shares.largest.max(peaks.share);
        if peaks.among_subnormals > 0.0 || peaks.gap.is_infinite() {
            extreme.extend((from / WORD..).take(count.div_ceil(WORD)));
            if found.rel_max.is_finite() {
                // `max` passes over the NaN of two zeros.
                let each = gaps.iter().zip(stock).map(|(gap, stock)| gap / stock.abs());
                found.rel_max = each.fold(found.rel_max, f64::max);
            }
        }
        self.mapping.iter_mut().for_each(|mapping| mapping.take(from, &gaps[..count]));
    }

    /// The first few pairs of each kind are examined, and the rest only counted.
    fn take_odd<W: Word>(&mut self, from: usize, odd: &Odd<W>, apart: &mut [u64]) {
        let (count, mut has_kind) = (RUN.min(self.pair.len() - from), [false; 2]);
        for kind in Kind::ALL {
            let (mut mask, is_equal) = (odd.mask(kind), matches!(kind, Kind::Zeros | Kind::Nans));
            if !is_equal {
                apart.iter_mut().zip(mask).for_each(|(apart, mask)| *apart |= mask);
            }
            let mut left = if kind == Kind::Other { RUN } else { KEPT };
            for (word, from) in mask.iter_mut().zip((from..).step_by(WORD)) {
                for bit in ones(*word).take(left) {
                    self.examine(from + bit);
                    (*word, left) = (*word ^ 1 << bit, left - 1);
                }
            }
            let Scanned { difference: found, .. } = &mut self.found;
            let counted: u64 = mask.iter().map(|word| u64::from(word.count_ones())).sum();
            if counted > 0 {
                let poisoned = mask.iter().zip(odd.poisoned).map(|(a, b)| (a & b).count_ones());
                found.unwritten += u64::from(poisoned.sum::<u32>());
                found.diverged += counted;
                if kind == Kind::Zeros {
                    found.count(0, counted);
                }
                has_kind[usize::from(is_equal)] = true;
            }
        }
        if self.found.extreme.last().is_none_or(|&word| word < from / WORD) {
            self.found.extreme.extend((from / WORD..).take(apart.len()));
        }
        let Some(mapping) = &mut self.mapping else { return };
        if has_kind[0] {
            let gaps = odd.marked([Kind::Introduced, Kind::Dropped], f32::INFINITY);
            mapping.take(from, &gaps[..count]);
        }
        if has_kind[1] {
            // Every tile that the copy has marked holds some difference, so a zero there changes nothing.
            let equals = self.of_equals.get_or_insert_with(|| Mapping::new(mapping.map.clone()));
            equals.take(from, &odd.marked([Kind::Zeros, Kind::Nans], 1.0)[..count]);
        }
    }

    /// Takes in some words of integers, and notes which of their values differ.
    pub(super) fn wholes(&mut self, first: usize, apart: &mut [u64]) {
        let Pair { ours, stock } = self.pair;
        for (apart, from) in apart.iter_mut().zip((first * WORD..).step_by(WORD)) {
            *apart = ours.differences(stock, from);
            ones(*apart).for_each(|bit| self.examine(from + bit));
            self.found.difference.len += WORD.min(ours.len() - from) as u64;
        }
    }

    /// Takes in one differing element.
    fn examine(&mut self, at: usize) {
        let Scanned { difference, shares, first_equal, .. } = &mut self.found;
        let (gap, size) =
            (difference.note(self.pair, at, self.terms), self.pair.stock.value(at).abs());
        self.mapping.iter_mut().for_each(|it| it.map.raise_at(at, gap));
        let share = gap / size.max(self.terms.least_normal).min(f64::MAX);
        shares.largest = shares.largest.max(share);
        shares.squares += share * share;
        if gap == 0.0 {
            first_equal[usize::from(size.is_nan())].get_or_insert(at);
        }
    }
}
