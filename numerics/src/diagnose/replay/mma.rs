//! A dot product on a tensor core: the unit, and how a kernel feeds it.

use std::fmt;
use std::ops::Range;

use super::Machine;
use super::order::{Cut, Fold, Numbers, Order, Terms};
use crate::Format;
use crate::diagnose::causes::Held;
use crate::float::Factors;
use crate::float::tensor_core::Unit;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) struct Mma {
    pub unit: Unit,
    pub factors: Factors,
    pub schedule: Schedule,
}

/// By default one accumulator takes all of k, in order.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(in crate::diagnose) struct Schedule {
    /// The length of each part of split-k, and how their sums are added.
    pub split: Option<(usize, Fold)>,
    /// Within a part, so many terms go to the unit from zero, and their sum is then added to an f32.
    pub promoted: Option<usize>,
    /// Or so many accumulators take turns, each with a run of so many terms.
    pub slices: Option<(usize, usize)>,
    /// The tile whose remainder goes first, as CUTLASS has it.
    pub ragged_first: Option<usize>,
}

impl Schedule {
    /// The most terms that the unit's own accumulator takes, of a sum of this length.
    pub(super) fn longest_run(self, len: usize) -> usize {
        let part = self.split.map_or(len, |it| it.0).min(len);
        self.promoted.unwrap_or(part).min(part).div_ceil(self.slices.map_or(1, |it| it.0))
    }
}

/// Words that follow "sums on tensor cores".
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((size, fold)) = self.split {
            write!(f, ", in parts of {size} terms (split-k) that are added {fold}")?;
        }
        if let Some(size) = self.promoted {
            write!(f, ", adding each {size} terms to an f32")?;
        }
        if let Some((count, run)) = self.slices {
            write!(f, ", in {count} slices that take {run} terms at a time")?;
        }
        self.ragged_first
            .map_or(Ok(()), |tile| write!(f, ", with the remainder of its tiles of {tile} first"))
    }
}

/// One sum on a machine that has a tensor core.
pub(super) struct OnUnit<'a> {
    pub machine: &'a Machine<'a>,
    pub mma: Mma,
    pub factors: [&'a [f64]; 2],
    /// What the first accumulator starts from, and what the sum of the parts does.
    pub start: f64,
    pub carry: f64,
}

impl OnUnit<'_> {
    pub(super) fn sum(&self) -> f64 {
        let split = self.mma.schedule.split;
        let sum = split
            .map_or(Order::Forward, |(size, fold)| Order::blocks(Cut::Every(size), fold))
            .sum(self);
        if !sum.is_finite() && self.factors.iter().copied().flatten().all(|x| x.is_finite()) {
            self.machine.note_left_range();
        }
        sum
    }

    fn on_unit(&self, start: f64, terms: Range<usize>) -> f64 {
        let is_half = self.machine.settings.held == Some((Held::Accumulator, Format::F16));
        let (Mma { unit, factors, .. }, sums) =
            (self.mma, if is_half { Format::F16 } else { Format::F32 });
        unit.accumulate(sums.round(start), self.factors.map(|x| &x[terms.clone()]), factors, sums)
    }
}

impl Terms for OnUnit<'_> {
    type Sum = f64;

    const ZERO: f64 = 0.0;

    fn len(&self) -> usize {
        self.factors[0].len()
    }

    fn start(&self) -> f64 {
        self.start
    }

    fn carry(&self) -> f64 {
        self.carry
    }

    fn step(&self, sum: f64, at: usize) -> f64 {
        self.on_unit(sum, at..at + 1)
    }

    fn steps(&self, sum: f64, terms: Range<usize>) -> f64 {
        let Schedule { promoted, slices, ragged_first, .. } = self.mma.schedule;
        let runs =
            |size: usize| terms.clone().step_by(size).map(move |at| at..terms.end.min(at + size));
        if let Some(size) = promoted {
            return runs(size).fold(sum, |sum, run| self.machine.add(sum, self.on_unit(0.0, run)));
        }
        if let Some((count, size)) = slices {
            let slice = |first, start| {
                runs(size).skip(first).step_by(count).fold(start, |sum, run| self.on_unit(sum, run))
            };
            return (1..count)
                .fold(slice(0, sum), |sum, first| self.machine.add(sum, slice(first, 0.0)));
        }
        let middle = terms.start + ragged_first.map_or(0, |tile| terms.len() % tile);
        self.on_unit(self.on_unit(sum, terms.start..middle), middle..terms.end)
    }

    fn join(&self, a: f64, b: f64) -> f64 {
        self.machine.joined(a, b)
    }
}

impl Numbers for OnUnit<'_> {
    fn gulp(&self, sum: f64, terms: Range<usize>) -> f64 {
        self.on_unit(sum, terms)
    }
}
