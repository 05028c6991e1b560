//! Right values, taken from a shifted or neighbouring place.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use congruence_schema::CauseName::IndexError;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use crate::compare::gap;
use crate::diagnose::{ENOUGH_BITS, Finding, Match, Mismatch, View, counted};
use crate::tensor::decode::{RUN, in_parts, runs};
use crate::tensor::strides;

pub(super) const REMEDY: &str = "Check the index arithmetic for an off-by-one, a missing offset, or an index that is computed in floating point.";

/// The wrong walks of an input that replay tries.
pub(super) fn views(shape: &[usize]) -> Vec<View> {
    let steps = long_axes(shape).flat_map(|(_, _, stride)| [stride as isize, -(stride as isize)]);
    steps.map(|by| View::shifted(shape.iter().product(), by)).chain(along_axes(shape)).collect()
}

/// Those that run backward along one axis, or are stuck on it.
fn along_axes(shape: &[usize]) -> impl Iterator<Item = View> {
    long_axes(shape).flat_map(|(axis, ..)| [View::flipped(shape, axis), View::stuck(shape, axis)])
}

/// The number, the length and the stride of each axis that has several elements.
fn long_axes(shape: &[usize]) -> impl DoubleEndedIterator<Item = (usize, usize, usize)> {
    let axes = strides(shape).into_iter().enumerate();
    axes.map(|(axis, stride)| (axis, shape[axis], stride)).filter(|&(_, length, _)| length > 1)
}

/// The whole output is moved, along an axis or in memory, or runs backward.
pub(super) fn inspect_shift(mismatch: &Mismatch) -> Option<Finding> {
    let (shape, len) = (mismatch.shape(), mismatch.len());
    let line = |(axis, length, stride)| (format!("along axis {axis}"), length, stride);
    let mut lines = long_axes(shape).map(line).collect_vec();
    if lines.len() > 1 {
        lines.push(("in memory".to_owned(), len, 1));
    }
    let seen: Vec<(usize, usize)> = sources(mismatch);
    let mut best: Option<(Match, String)> = None;
    for (along, length, stride) in lines {
        let index = |at: usize| (at / stride % length) as isize;
        let usual = (1..=8).chain((4..12).map(|power| 1 << power)).flat_map(|by| [by, -by]);
        let shifts: BTreeSet<isize> =
            usual.chain(seen.iter().map(|&(at, source)| index(source) - index(at))).collect();
        for by in shifts.into_iter().filter(|by| (1..length).contains(&by.unsigned_abs())) {
            let Some((found, edge)) = shifted(mismatch, length, stride, by) else { continue };
            if best.as_ref().is_none_or(|(best, _)| found.outranks(*best)) {
                let way = if by > 0 { "back" } else { "on" };
                let by = counted(by.unsigned_abs(), "place");
                best = Some((found, format!("moved {way} by {by} {along}{edge}")));
            }
        }
    }
    let others = || {
        let mut all = along_axes(shape).chain([View::flipped(&[len], 0)]);
        all.find_map(|view| Some((mismatch.test_view(&view)?, format!("read {}", view.manner))))
    };
    let (found, how) = best.or_else(others)?;
    Some(mismatch.matched(IndexError, &how, found, REMEDY))
}

/// Each element is the one `by` further along a line. The words say what fills the edge.
fn shifted(
    mismatch: &Mismatch,
    length: usize,
    stride: usize,
    by: isize,
) -> Option<(Match, &'static str)> {
    let from = |at: usize, edge: &dyn Fn(isize) -> Option<isize>| {
        let index = (at / stride % length) as isize;
        let source = Some(index + by)
            .filter(|source| (0..length as isize).contains(source))
            .or_else(|| edge(index + by))?;
        Some(mismatch.baseline.value(at.wrapping_add_signed((source - index) * stride as isize)))
    };
    let last = length as isize - 1;
    let wrapped = mismatch.test(|at| from(at, &|source| Some(source.rem_euclid(last + 1))));
    if let Some(found) = wrapped.filter(|found| found.proves) {
        return Some((found, ", wrapping around"));
    }
    let Some(inside) = mismatch.test(|at| from(at, &|_| None)) else {
        return wrapped.map(|found| (found, ", wrapping around"));
    };
    let clamped = |source: isize| Some(source.clamp(0, last));
    let edges = [
        (mismatch.test(|at| from(at, &|_| None).or(Some(0.0))), ", with zeros at the edge"),
        (mismatch.test(|at| from(at, &clamped)), ", repeating the edge"),
        (mismatch.test(|at| from(at, &|source| Some(source - by))), ", but for the edge"),
    ];
    let proven = |(found, edge): (Option<Match>, _)| Some((found.filter(|it| it.proves)?, edge));
    edges.into_iter().find_map(proven).or(Some((inside, "")))
}

/// Each wrong element holds the value of one near it.
pub(super) fn inspect_neighbours(mismatch: &Mismatch) -> Option<Finding> {
    let mut offsets = vec![0];
    for (_, _, stride) in long_axes(mismatch.shape()).rev().take(2) {
        let steps = [0, -1, 1, -2, 2].map(|step| step * stride as isize);
        offsets = iproduct!(steps, offsets).map(|(step, offset)| offset + step).collect();
    }
    let source = |at: usize| {
        let near = offsets[1..].iter().filter_map(|&offset| at.checked_add_signed(offset));
        near.filter(|&at| at < mismatch.len()).find(|&source| {
            let (value, suspect) = (mismatch.baseline.value(source), mismatch.suspect.value(at));
            // In a narrow type, rounding noise reaches too many other values.
            let noise =
                if mismatch.suspect.dtype().size() >= 4 { mismatch.noise(value) } else { 0.0 };
            gap(value, suspect) <= noise && mismatch.explains(at, value)
        })
    };
    let some = mismatch.some_wrong(256);
    let (tried, found) = (some.clone().count(), some.clone().filter_map(source).count());
    // An error of a few ULP in smooth data lands on a neighbour by chance.
    let is_gross =
        |&at: &usize| mismatch.gap(at) > 4.0 * mismatch.noise(mismatch.baseline.value(at));
    let gross = some.filter(is_gross).count();
    let bits = found as f64 * mismatch.bits_each(true, offsets.len());
    (10 * found >= 9 * tried && 2 * gross >= tried && bits >= 7.0).then_some(())?;
    let (at, from) = mismatch.wrong().find_map(|at| Some((at, source(at)?)))?;
    let evidence = format!(
        "Of {} looked at, {found} hold the value that {} has within two places. {} holds that of {}.",
        counted(tried, "wrong element"),
        mismatch.against,
        mismatch.place(at),
        mismatch.place(from),
    );
    Some(mismatch.likely(IndexError, evidence, REMEDY))
}

/// The wrong elements hold values that belong somewhere else, in the output or in an input.
pub(super) fn inspect_elsewhere(mismatch: &Mismatch) -> Option<Finding> {
    (!mismatch.faint).then_some(())?;
    let inputs = mismatch.comparison.call.into_iter().flat_map(|call| call.stored_inputs()).take(1);
    let mut homes = [(mismatch.against, mismatch.baseline)].into_iter().chain(inputs);
    let (name, found) = homes.find_map(|(name, home)| {
        let wanted: BTreeSet<u64> =
            mismatch.some_wrong(256).map(|at| mismatch.suspect.bits(at)).collect();
        // The control: in a narrow type nearly any value occurs somewhere.
        let mut occurs: HashMap<u64, bool> =
            wanted.iter().flat_map(|&bits| [(bits, false), (bits ^ 1, false)]).collect();
        (home.dtype() == mismatch.suspect.dtype()).then_some(())?;
        // The low bits rule out nearly every element without a look-up.
        let mut possible = Box::new([false; 1 << 16]);
        occurs.keys().for_each(|&bits| possible[bits as u16 as usize] = true);
        let (mut found, mut by_chance, mut from) = (0, 0, 0);
        // In ever longer stretches, since the control ends the search early in a narrow type.
        while from < home.len() && 2 * by_chance < wanted.len() {
            let count = (home.len() - from).min(from.max(1 << 16));
            let part = |places: Range<usize>| {
                home.bits_where(from + places.start..from + places.end, &possible)
            };
            for bits in in_parts(count, 1, part).into_iter().flatten() {
                occurs.entry(bits).and_modify(|seen| *seen = true);
            }
            [found, by_chance] =
                [0, 1].map(|flip| wanted.iter().filter(|&bits| occurs[&(bits ^ flip)]).count());
            from += count;
        }
        let bits = found as f64 * ((wanted.len() + 2) as f64 / (by_chance + 1) as f64).log2();
        let is_telling = 10 * found >= 9 * wanted.len() && 2 * by_chance < wanted.len();
        (is_telling && bits >= ENOUGH_BITS / 2.0).then_some((name, found))
    })?;
    let example = if name == mismatch.against { example(mismatch) } else { String::new() };
    let evidence = format!(
        "The wrong elements of the {} hold values that {name} has in other places; {found} were looked up.{example}",
        mismatch.side
    );
    Some(mismatch.likely(IndexError, evidence, REMEDY))
}

/// A sentence on where one wrong element's value belongs, or nothing.
pub(super) fn example(mismatch: &Mismatch) -> String {
    let Some(&(at, source)) = sources(mismatch).first() else { return String::new() };
    format!(" {} holds that of {}.", mismatch.place(at), mismatch.place(source))
}

/// For a few wrong elements, the place in the baseline whose value is nearest, if that explains it.
fn sources(mismatch: &Mismatch) -> Vec<(usize, usize)> {
    // A shift further than this is not looked for. One that changes so little is not far.
    let reach = if mismatch.faint { 1 << 12 } else { 1 << 20 };
    let home = mismatch.baseline;
    let source = |at: usize| {
        let (value, near) =
            (mismatch.suspect.value(at), at.saturating_sub(reach)..home.len().min(at + reach));
        let (mut values, mut best) = ([0.0; RUN], (u64::MAX, 0, 0));
        for run in runs(near) {
            let values = &mut values[..run.len()];
            home.decode(run.start, values);
            // Nearly every run has nothing as near, and this loop is vectorised.
            let most = f64::from_bits(best.0);
            if most.is_nan()
                || values.iter().fold(false, |any, x| any | ((x - value).abs() <= most))
            {
                let rank = |(x, source): (&f64, usize)| {
                    ((x - value).abs().to_bits(), source.abs_diff(at), source)
                };
                best = values.iter().zip(run).map(rank).fold(best, Ord::min);
            }
        }
        let (.., source) = best;
        mismatch.explains(at, home.value(source)).then_some((at, source))
    };
    Vec::from_iter(mismatch.some_wrong(4)).into_par_iter().filter_map(source).collect()
}
