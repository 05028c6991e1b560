//! A region still holds zeros or poison.

use congruence_schema::CauseName::UnwrittenOutput;
use congruence_schema::grouped;
use itertools::Itertools;

use crate::diagnose::{Finding, Mismatch, Side, counted, location, same_bits};
use crate::element_text;
use crate::tensor::places::Places;
use crate::tensor::regions::listed;
use crate::tensor::{index_of, poison, position_of, strides, value_of};

const REMEDY: &str = "Round the grid up, not down; check the loop bounds and the guard on the store; and wait for the kernel before the output is read.";

/// The shortest run of one value that counts as a region, away from an end.
const RUN: usize = 8;

pub(super) fn inspect(mismatch: &mut Mismatch) -> Option<Finding> {
    // A number in place of a NaN is that NaN dropped, unless it lies in a region of others.
    let is_number = |&at: &usize| !mismatch.baseline.value(at).is_nan();
    let counts =
        mismatch.some_wrong(256).filter(is_number).counts_by(|at| mismatch.suspect.bits(at));
    let (fill, _) = counts.into_iter().max_by_key(|&(bits, count)| (count, bits == 0, bits))?;
    let value = value_of(mismatch.suspect.dtype(), fill);
    let held = Places::holding(mismatch.suspect, fill);
    let filled = mismatch.wrong.shared(&held);
    let (first, last) = (filled.nth(0), filled.nth(filled.len() - 1));
    let is_poison = poison(mismatch.suspect.dtype()).map(u64::from) == Some(fill);

    // Sorted inputs make a region of whatever a function saturates or overflows to.
    let monotone = |sign: f64| {
        (first..last)
            .all(|at| sign * (mismatch.baseline.value(at + 1) - mismatch.baseline.value(at)) >= 0.0)
    };
    let scarce = filled.len() < RUN || 2 * filled.len() < mismatch.wrong.len();
    let computed = value.is_infinite() || (scarce && fill != 0) || monotone(1.0) || monotone(-1.0);
    // Beside larger values, a correct kernel may round a few small ones to zero, or a function's whole tail.
    if mismatch.meets_default && (filled.len() < RUN / 2 || monotone(1.0) || monotone(-1.0)) {
        return None;
    }
    (is_poison || fill == 0 || !computed).then_some(())?;
    let region = Region { mismatch, held: &held, filled: &filled };
    let place = match region.describe() {
        None if is_poison || (fill == 0 && region.is_indiscriminate()) => {
            format!("{}, first {}", counted(filled.len(), "element"), mismatch.place(first))
        }
        // Whole rows of NaN are what a bad sum gives too.
        Some(_) if value.is_nan() && !is_poison && last + 1 < mismatch.len() => return None,
        place => place?,
    };
    let held = if is_poison {
        "the poison that it was filled with".to_owned()
    } else {
        element_text(mismatch.suspect.dtype(), fill)
    };
    let evidence = format!("The {} holds {held} in {place}.", mismatch.side);
    let (count, size) = (filled.len() as u64, mismatch.take(filled)?.size);
    // Zeros can come from arithmetic. Poison cannot.
    let proven = is_poison
        && mismatch.side == Side::Candidate
        && mismatch.comparison.survey.difference.diverged == count;
    Some(Finding::likely(UnwrittenOutput, mismatch.side, size, evidence, REMEDY).proven_if(proven))
}

/// The same, if it takes every wrong element.
pub(super) fn inspect_all(mismatch: &mut Mismatch) -> Option<Finding> {
    mismatch.some_wrong(256).map(|at| mismatch.suspect.bits(at)).all_equal().then_some(())?;
    inspect(mismatch).filter(|_| mismatch.wrong.is_empty())
}

/// The output or a part of it is the first input, as a kernel that works in place leaves what it skips.
pub(super) fn inspect_unchanged(mismatch: &Mismatch) -> Option<Finding> {
    let (name, input) = mismatch.comparison.call?.stored_inputs().next()?;
    (input.len() == mismatch.len()).then_some(())?;
    let Some(found) = mismatch.gives_exactly(|at| input.value(at)) else {
        let is_input = |at: usize| same_bits(input.value(at), mismatch.suspect.value(at));
        (!mismatch.faint && mismatch.wrong.len() >= RUN && mismatch.wrong().all(is_input))
            .then_some(())?;
        // A function that is left out for some range of x is another mistake.
        let place = location::in_part(mismatch)?;
        let evidence = format!("The {} is its input {name}, unchanged, {place}.", mismatch.side);
        return Some(mismatch.likely(UnwrittenOutput, evidence, REMEDY));
    };
    let evidence =
        format!("The {} is its input {name}, unchanged in every element.", mismatch.side);
    let remedy = "Check that the kernel runs, and that the buffer which is read back is the one that it writes.";
    Some(Finding::likely(UnwrittenOutput, mismatch.side, found.size, evidence, remedy))
}

/// The wrong elements that hold one value.
struct Region<'a> {
    mismatch: &'a Mismatch<'a>,
    /// Those, and the right ones that hold it too.
    held: &'a Places,
    filled: &'a Places,
}

impl Region<'_> {
    fn describe(&self) -> Option<String> {
        let (shape, len) = (self.mismatch.shape(), self.mismatch.len());
        let periods = (1..=10).map(|power| 1 << power).filter(|period| 4 * period <= len);
        let periodic = |period: usize| {
            let places = self.slices(1, period)?;
            self.covers(|at| places.contains(&(at % period))).then_some(())?;
            Some(format!("the places {} of every {period} in memory", listed(&places)))
        };
        (self.interval())
            .or_else(|| (shape.len() > 1).then(|| self.edges().or_else(|| self.block())).flatten())
            .or_else(|| periods.into_iter().find_map(periodic))
            .or_else(|| self.runs())
    }

    fn holds(&self, at: usize) -> bool {
        self.held.contains(at)
    }

    fn covers(&self, inside: impl Fn(usize) -> bool) -> bool {
        self.filled.iter().all(inside)
    }

    /// Whether they are all the wrong elements, and neither a relu nor a threshold would pick them.
    fn is_indiscriminate(&self) -> bool {
        let lost = || self.filled.iter().map(|at| self.mismatch.baseline.value(at));
        self.filled.len() == self.mismatch.wrong.len()
            && self.mismatch.bits_each(true, 1) > 2.0
            && lost().all(f64::is_finite)
            && lost().any(|x| x > 0.0)
            && lost().any(|x| x.abs() >= self.mismatch.typical)
    }

    /// One stretch of memory.
    fn interval(&self) -> Option<String> {
        let (first, last, len) =
            (self.filled.nth(0), self.filled.nth(self.filled.len() - 1), self.mismatch.len());
        if self.held.covers(first..len) {
            // Right values may be the fill too, so the true edge can lie before the first wrong one.
            let earliest =
                (0..first).rev().take_while(|&at| self.holds(at)).last().unwrap_or(first);
            let start = (earliest..=first).max_by_key(|at| at.trailing_zeros()).unwrap_or(first);
            if start == 0 {
                return Some("every element".to_owned());
            }
            let block = 1 << start.trailing_zeros().min(10);
            let mut stretch = format!("its last {}", counted(len - start, "element"));
            stretch += &format!(", from {} on", self.mismatch.place(start));
            if block >= 4 && len - start < block {
                stretch += &format!(", past the last whole block of {block}");
            }
            return Some(stretch);
        }
        let long_enough = first == 0
            || last - first + 1 >= if self.mismatch.bits_each(true, 1) > 4.0 { 2 } else { RUN / 2 };
        (long_enough && self.held.covers(first..last + 1)).then(|| {
            format!("all of {} to {}", self.mismatch.place(first), self.mismatch.place(last))
        })
    }

    /// The indices along one axis whose every element holds the fill, unless there is none.
    fn slices(&self, stride: usize, length: usize) -> Option<Vec<usize>> {
        let len = self.mismatch.len();
        let whole = |&index: &usize| {
            let starts = (index * stride..len).step_by(stride * length);
            starts.flat_map(|start| start..(start + stride).min(len)).all(|at| self.holds(at))
        };
        Some((0..length).filter(whole).collect::<Vec<_>>())
            .filter(|found| !found.is_empty() && len / length >= 4)
    }

    /// Whole rows, columns and planes, as ragged edges of tiles leave.
    fn edges(&self) -> Option<String> {
        let axes = self.mismatch.shape().iter().zip(strides(self.mismatch.shape())).enumerate();
        let sliced =
            |(axis, (&length, stride))| Some((axis, length, stride, self.slices(stride, length)?));
        let found: Vec<_> = axes.filter_map(sliced).collect();
        let inside = |at: usize| {
            found.iter().any(|(_, length, stride, indices)| {
                indices.binary_search(&(at / stride % length)).is_ok()
            })
        };
        let mut told =
            found.iter().map(|(axis, .., at)| format!("index {} of axis {axis}", listed(at)));
        self.covers(inside).then(|| format!("all of {}", told.join(", and of ")))
    }

    /// One box, as a tile that never ran leaves.
    fn block(&self) -> Option<String> {
        let shape = self.mismatch.shape();
        let extent = |(length, stride): (&usize, usize)| {
            let indices = self.filled.iter().map(move |at| at / stride % length);
            (indices.clone().min().unwrap_or(0), indices.max().unwrap_or(0))
        };
        let (low, high): (Vec<usize>, Vec<usize>) =
            shape.iter().zip(strides(shape)).map(extent).unzip();
        let sizes: Vec<usize> = low.iter().zip(&high).map(|(low, high)| high - low + 1).collect();
        let position = |at| {
            let index = index_of(at, &sizes).into_iter().zip(&low).map(|(index, low)| low + index);
            position_of(&index.collect_vec(), shape)
        };
        let count = sizes.iter().product();
        (count >= RUN / 2 && (0..count).all(|at| self.holds(position(at))))
            .then(|| format!("the whole block from {low:?} to {high:?}"))
    }

    /// Several stretches of memory.
    fn runs(&self) -> Option<String> {
        let in_run = |at: usize| {
            let before = (0..at).rev().take(RUN).take_while(|&at| self.holds(at)).count();
            before + (at..self.mismatch.len()).take(RUN).take_while(|&at| self.holds(at)).count()
                >= RUN
        };
        let (count, first) =
            (grouped(self.filled.len() as u64), self.mismatch.place(self.filled.nth(0)));
        (self.filled.len() >= RUN && self.covers(in_run))
            .then(|| format!("{count} elements, in runs of {RUN} or more, the first from {first}"))
    }
}
