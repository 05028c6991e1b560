//! Right values, taken from a shifted or neighbouring place.

use std::collections::{BTreeSet, HashMap};

use congruence_schema::CauseName::IndexError;

use crate::compare::gap;
use crate::diagnose::finding::Finding;
use crate::diagnose::mismatch::{Match, Mismatch};
use crate::diagnose::view::View;
use crate::diagnose::{ENOUGH_BITS, counted};
use crate::tensor::strides;

pub(super) const REMEDY: &str = "Check the index arithmetic for an off-by-one, a missing offset, or an index that is computed in floating point.";

/// The wrong walks of an input that replay tries.
pub(super) fn views(shape: &[usize]) -> Vec<View> {
    let (len, long) = (shape.iter().product(), (0..shape.len()).filter(|&axis| shape[axis] > 1));
    let steps =
        long.clone().map(|axis| strides(shape)[axis] as isize).flat_map(|step| [step, -step]);
    let along = long.flat_map(|axis| [View::flipped(shape, axis), View::stuck(shape, axis)]);
    steps.map(|by| View::shifted(len, by)).chain(along).collect()
}

/// The whole output is moved, along an axis or in memory, or runs backward.
pub(super) fn inspect_shift(mismatch: &Mismatch) -> Option<Finding> {
    let (shape, len) = (mismatch.shape(), mismatch.len());
    let axes = shape
        .iter()
        .copied()
        .zip(strides(shape))
        .enumerate()
        .filter(|(_, (length, _))| *length > 1);
    let mut lines: Vec<(String, usize, usize)> = axes
        .map(|(axis, (length, stride))| (format!("along axis {axis}"), length, stride))
        .collect();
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
                best = Some((
                    found,
                    format!("moved {way} by {} {along}{edge}", counted(by.unsigned_abs(), "place")),
                ));
            }
        }
    }
    let others = || {
        let long = (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let mut all = long
            .flat_map(|axis| [View::flipped(shape, axis), View::stuck(shape, axis)])
            .chain([View::flipped(&[len], 0)]);
        all.find_map(|view| {
            let found = mismatch
                .test(|at| view.source(at, len).map(|source| mismatch.baseline.value(source)))?;
            Some((found, format!("read {}", view.manner)))
        })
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
    let edges = [
        (mismatch.test(|at| from(at, &|_| None).or(Some(0.0))), ", with zeros at the edge"),
        (
            mismatch.test(|at| from(at, &|source| Some(source.clamp(0, last)))),
            ", repeating the edge",
        ),
        (mismatch.test(|at| from(at, &|source| Some(source - by))), ", but for the edge"),
    ];
    edges
        .into_iter()
        .find_map(|(found, edge)| Some((found.filter(|found| found.proves)?, edge)))
        .or(Some((inside, "")))
}

/// Each wrong element holds the value of one near it.
pub(super) fn inspect_neighbours(mismatch: &Mismatch) -> Option<Finding> {
    let (shape, mut offsets) = (mismatch.shape(), vec![0]);
    for (_, stride) in
        shape.iter().zip(strides(shape)).rev().filter(|(length, _)| **length > 1).take(2)
    {
        offsets = [0, -1, 1, -2, 2]
            .iter()
            .flat_map(|step| offsets.iter().map(move |offset| offset + step * stride as isize))
            .collect();
    }
    let source = |at: usize| {
        let mut near = offsets[1..]
            .iter()
            .filter_map(|&offset| at.checked_add_signed(offset))
            .filter(|&at| at < mismatch.len());
        near.find(|&source| {
            let (value, suspect) = (mismatch.baseline.value(source), mismatch.suspect.value(at));
            // In a narrow type, rounding noise reaches too many other values.
            let noise =
                if mismatch.suspect.dtype().size() >= 4 { mismatch.noise(value) } else { 0.0 };
            gap(value, suspect) <= noise && mismatch.explains(at, value)
        })
    };
    let (tried, found) =
        (mismatch.some_wrong(256).count(), mismatch.some_wrong(256).filter_map(source).count());
    // An error of a few ULP in smooth data lands on a neighbour by chance.
    let gross = mismatch
        .some_wrong(256)
        .filter(|&at| mismatch.gap(at) > 4.0 * mismatch.noise(mismatch.baseline.value(at)))
        .count();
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
    Some(Finding::likely(IndexError, mismatch.side, mismatch.largest_error(), evidence, REMEDY))
}

/// The wrong elements hold values that belong somewhere else, in the output or in an input.
pub(super) fn inspect_elsewhere(mismatch: &Mismatch) -> Option<Finding> {
    (!mismatch.is_faint()).then_some(())?;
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
        let mut possible = vec![false; 1 << 16];
        occurs.keys().for_each(|&bits| possible[bits as u16 as usize] = true);
        for bits in
            (0..home.len()).map(|at| home.bits(at)).filter(|&bits| possible[bits as u16 as usize])
        {
            occurs.entry(bits).and_modify(|seen| *seen = true);
        }
        let [found, by_chance] =
            [0, 1].map(|flip| wanted.iter().filter(|&bits| occurs[&(bits ^ flip)]).count());
        let bits = found as f64 * ((wanted.len() + 2) as f64 / (by_chance + 1) as f64).log2();
        (10 * found >= 9 * wanted.len()
            && 2 * by_chance < wanted.len()
            && bits >= ENOUGH_BITS / 2.0)
            .then_some((name, found))
    })?;
    let example = if name == mismatch.against {
        example(mismatch).unwrap_or_default()
    } else {
        String::new()
    };
    let evidence = format!(
        "The wrong elements of the {} hold values that {name} has in other places; {found} were looked up.{example}",
        mismatch.side
    );
    Some(Finding::likely(IndexError, mismatch.side, mismatch.largest_error(), evidence, REMEDY))
}

/// A sentence on where one wrong element's value belongs.
pub(super) fn example(mismatch: &Mismatch) -> Option<String> {
    let (at, source) = sources(mismatch).into_iter().next()?;
    Some(format!(" {} holds that of {}.", mismatch.place(at), mismatch.place(source)))
}

/// For a few wrong elements, the place in the baseline whose value is nearest, if that explains it.
fn sources(mismatch: &Mismatch) -> Vec<(usize, usize)> {
    // A shift further than this is not looked for. One that changes so little is not far.
    let reach = if mismatch.is_faint() { 1 << 12 } else { 1 << 20 };
    let home = mismatch.baseline;
    let source = |at: usize| {
        let (value, near) =
            (mismatch.suspect.value(at), at.saturating_sub(reach)..home.len().min(at + reach));
        let source = near.min_by_key(|&source| {
            ((home.value(source) - value).abs().to_bits(), source.abs_diff(at))
        })?;
        mismatch.explains(at, home.value(source)).then_some((at, source))
    };
    mismatch.some_wrong(4).filter_map(source).collect()
}
