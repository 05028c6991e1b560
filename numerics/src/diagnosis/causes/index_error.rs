//! Right values, taken from a shifted or neighbouring place.

use std::collections::{BTreeSet, HashMap};

use congruence_schema::CauseName::IndexError;

use crate::diagnosis::finding::Finding;
use crate::diagnosis::scene::{Match, Scene};
use crate::diagnosis::view::View;
use crate::diagnosis::{ENOUGH_BITS, counted};
use crate::judge::gap;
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
pub(super) fn inspect_shift(scene: &Scene) -> Option<Finding> {
    let (shape, len) = (scene.shape(), scene.len());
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
    let seen: Vec<(usize, usize)> = sources(scene);
    let mut best: Option<(Match, String)> = None;
    for (along, length, stride) in lines {
        let index = |at: usize| (at / stride % length) as isize;
        let usual = (1..=8).chain((4..12).map(|power| 1 << power)).flat_map(|by| [by, -by]);
        let shifts: BTreeSet<isize> =
            usual.chain(seen.iter().map(|&(at, source)| index(source) - index(at))).collect();
        for by in shifts.into_iter().filter(|by| (1..length).contains(&by.unsigned_abs())) {
            let Some((found, edge)) = shifted(scene, length, stride, by) else { continue };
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
            let found =
                scene.test(|at| view.source(at, len).map(|source| scene.baseline.value(source)))?;
            Some((found, format!("read {}", view.manner)))
        })
    };
    let (found, how) = best.or_else(others)?;
    Some(scene.matched(IndexError, &how, found, REMEDY))
}

/// Each element is the one `by` further along a line. The words say what fills the edge.
fn shifted(
    scene: &Scene,
    length: usize,
    stride: usize,
    by: isize,
) -> Option<(Match, &'static str)> {
    let from = |at: usize, edge: &dyn Fn(isize) -> Option<isize>| {
        let index = (at / stride % length) as isize;
        let source = Some(index + by)
            .filter(|source| (0..length as isize).contains(source))
            .or_else(|| edge(index + by))?;
        Some(scene.baseline.value(at.wrapping_add_signed((source - index) * stride as isize)))
    };
    let last = length as isize - 1;
    let wrapped = scene.test(|at| from(at, &|source| Some(source.rem_euclid(last + 1))));
    if let Some(found) = wrapped.filter(|found| found.proves) {
        return Some((found, ", wrapping around"));
    }
    let Some(inside) = scene.test(|at| from(at, &|_| None)) else {
        return wrapped.map(|found| (found, ", wrapping around"));
    };
    let edges = [
        (scene.test(|at| from(at, &|_| None).or(Some(0.0))), ", with zeros at the edge"),
        (scene.test(|at| from(at, &|source| Some(source.clamp(0, last)))), ", repeating the edge"),
        (scene.test(|at| from(at, &|source| Some(source - by))), ", but for the edge"),
    ];
    edges
        .into_iter()
        .find_map(|(found, edge)| Some((found.filter(|found| found.proves)?, edge)))
        .or(Some((inside, "")))
}

/// Each wrong element holds the value of one near it.
pub(super) fn inspect_neighbours(scene: &Scene) -> Option<Finding> {
    let (shape, mut offsets) = (scene.shape(), vec![0]);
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
            .filter(|&at| at < scene.len());
        near.find(|&source| {
            let (value, suspect) = (scene.baseline.value(source), scene.suspect.value(at));
            // In a narrow type, rounding noise reaches too many other values.
            let noise = if scene.suspect.dtype().size() >= 4 { scene.noise(value) } else { 0.0 };
            gap(value, suspect) <= noise && scene.explains(at, value)
        })
    };
    let (tried, found) =
        (scene.some_wrong(256).count(), scene.some_wrong(256).filter_map(source).count());
    // An error of a few ULP in smooth data lands on a neighbour by chance.
    let gross = scene
        .some_wrong(256)
        .filter(|&at| scene.gap(at) > 4.0 * scene.noise(scene.baseline.value(at)))
        .count();
    let bits = found as f64 * scene.bits_each(true, offsets.len());
    (10 * found >= 9 * tried && 2 * gross >= tried && bits >= 7.0).then_some(())?;
    let (at, from) = scene.wrong().find_map(|at| Some((at, source(at)?)))?;
    let evidence = format!(
        "Of {} looked at, {found} hold the value that {} has within two places. {} holds that of {}.",
        counted(tried, "wrong element"),
        scene.against,
        scene.place(at),
        scene.place(from),
    );
    Some(Finding::likely(IndexError, scene.side, scene.largest_error(), evidence, REMEDY))
}

/// The wrong elements hold values that belong somewhere else, in the output or in an input.
pub(super) fn inspect_elsewhere(scene: &Scene) -> Option<Finding> {
    (!scene.is_faint()).then_some(())?;
    let inputs = scene.inquiry.call.into_iter().flat_map(|call| call.stored_inputs()).take(1);
    let mut homes = [(scene.against, scene.baseline)].into_iter().chain(inputs);
    let (name, found) = homes.find_map(|(name, home)| {
        let wanted: BTreeSet<u64> =
            scene.some_wrong(256).map(|at| scene.suspect.bits(at)).collect();
        // The control: in a narrow type nearly any value occurs somewhere.
        let mut occurs: HashMap<u64, bool> =
            wanted.iter().flat_map(|&bits| [(bits, false), (bits ^ 1, false)]).collect();
        (home.dtype() == scene.suspect.dtype()).then_some(())?;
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
    let example =
        if name == scene.against { example(scene).unwrap_or_default() } else { String::new() };
    let evidence = format!(
        "The wrong elements of the {} hold values that {name} has in other places; {found} were looked up.{example}",
        scene.side
    );
    Some(Finding::likely(IndexError, scene.side, scene.largest_error(), evidence, REMEDY))
}

/// A sentence on where one wrong element's value belongs.
pub(super) fn example(scene: &Scene) -> Option<String> {
    let (at, source) = sources(scene).into_iter().next()?;
    Some(format!(" {} holds that of {}.", scene.place(at), scene.place(source)))
}

/// For a few wrong elements, the place in the baseline whose value is nearest, if that explains it.
fn sources(scene: &Scene) -> Vec<(usize, usize)> {
    // A shift further than this is not looked for. One that changes so little is not far.
    let reach = if scene.is_faint() { 1 << 12 } else { 1 << 20 };
    let home = scene.baseline;
    let source = |at: usize| {
        let (value, near) =
            (scene.suspect.value(at), at.saturating_sub(reach)..home.len().min(at + reach));
        let source = near.min_by_key(|&source| {
            ((home.value(source) - value).abs().to_bits(), source.abs_diff(at))
        })?;
        scene.explains(at, home.value(source)).then_some((at, source))
    };
    scene.some_wrong(4).filter_map(source).collect()
}
