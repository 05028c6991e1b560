//! Distances between the surfaces of two masks, as MONAI and MedPy measure them.

use congruence_schema::Suite::{self, Normal, Ragged};
use rayon::prelude::*;

use super::{
    Definition, SEGMENTATION, SIDES, SPACING, anisotropic, check_spacing, deepened, distance,
    offset_of, place_of, scan,
};
use crate::draw::{Fill, Pixels, Template, VALUE_SUITES, with_each};
use crate::float::{ROUNDOFF, Rules, in_order, likely_sum};
use crate::ops::row::Row;
use crate::{Attribute, Call, Truth};

/// Lines that give each side's `edges`, and at each voxel the distance `apart` to the other side's.
macro_rules! surfaces {
    () => {
        concat!(
            "masks = where(@sides == 0, a, b) > 0
            beside = masks[@rows, @sides, @depth, @height, @width - 1] * masks[@rows, @sides, @depth, @height, @width + 1] *
                masks[@rows, @sides, @depth, @height - 1, @width] * masks[@rows, @sides, @depth, @height + 1, @width]
            behind = masks[@rows, @sides, @depth - 1, @height, @width] * masks[@rows, @sides, @depth + 1, @height, @width]
            edges = masks > 0 and (beside == 0 or (behind == 0 and depth > 1))\n",
            nearest!("edges[@rows, 1 - @sides, @depth, @height, @columns] > 0", "@rows, @sides, ")
        )
    };
}

macro_rules! scratch {
    ($($more:literal)?) => {
        &[
            "masks[rows..., sides, depth, height, width]: int32",
            "edges[rows..., sides, depth, height, width]: int32",
            "across[rows..., sides, depth, height, width]",
            "down[rows..., sides, depth, height, width]",
            "apart[rows..., sides, depth, height, width]",
            $($more)?
        ]
    };
}

const ALL_VOXELS: (&str, &str) = (
    "measures from every voxel of a mask, and not from its surface",
    "masks > 0 and (beside == 0 or (behind == 0 and depth > 1)) => masks > 0",
);

const SURFACES: Definition = Definition {
    inputs: &["a[rows..., depth, height, width]: bool", "b[rows..., depth, height, width]: bool"],
    outputs: &["out[rows...]"],
    sizes: &[
        ("sides", "2"),
        ("others", "2"),
        ("slices", "depth"),
        ("lines", "height"),
        ("columns", "width"),
    ],
    prepare: deepened,
    check,
    row: Some(|call| Row::last(call, &["a", "b"], 3)),
    ..SEGMENTATION
};

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "hausdorff_distance",
        meaning: "The larger of two percentiles: of the distances from a's surface to b's, and of those back. HD95 has percentile 95. With `pooled` it is one percentile of both, as MedPy's is. A surface is the voxels with a face on the outside.",
        scratch: scratch!("ranks[rows..., sides, depth, height, width]: int32"),
        attributes: &[Attribute::size("percentile", 100.0), Attribute::switch("pooled", false), SPACING[0], SPACING[1], SPACING[2]],
        check: |call| match call.real("percentile") {
            ..=100.0 => check(call),
            percentile => Err(format!("percentile must be at most 100, not {percentile}")),
        },
        formula: concat!(
            surfaces!(),
            "is_member = edges[@rows, @others, @slices, @lines, @columns] > 0 and (pooled or @others == @sides)
            other = apart[@rows, @others, @slices, @lines, @columns]
            ranks = count(is_member and other <= apart, others, slices, lines, columns)
            last = count(is_member, others, slices, lines, columns) - 1
            place = last * (percentile / 100)
            rank = ranks[@rows, @others, @slices, @lines, @columns]
            low = min(where(is_member and rank > min(whole(place), last), other, 1e30), others, slices, lines, columns)
            high = min(where(is_member and rank > min(whole(place) + 1, last), other, 1e30), others, slices, lines, columns)
            max(low + (place - floor(place)) * (high - low), sides)"
        ),
        look_alikes: &[
            ALL_VOXELS,
            ("measures only from a to b", "max(low + (place - floor(place)) * (high - low), sides) => max(where(@sides == 0, low + (place - floor(place)) * (high - low), 0), sides)"),
            ("takes the distance below the percentile, and does not interpolate", "(place - floor(place)) => 0"),
        ],
        direct: Some(|call| each_pair(call, |seeds| distance::in_f32(call, seeds), |sides| percentiles(call, sides, percentile_in_f32).fold(0.0, f32::max))),
        truth: Some(hausdorff),
        quick: || with_each(quick(), "percentile", &[100.0, 95.0, 95.0]),
        nightly: || with_each(with_each(nightly(), "percentile", &[50.0, 95.0, 100.0]), "pooled", &[true, false]),
        ..SURFACES
    },
    Definition {
        name: "mean_surface_distance",
        meaning: "The mean of the distances from a's surface to b's and of those back, which is the average symmetric surface distance. Without `pooled` it is the mean of the two means.",
        scratch: scratch!(),
        attributes: &[Attribute::switch("pooled", true), SPACING[0], SPACING[1], SPACING[2]],
        formula: concat!(
            surfaces!(),
            "total = sum(where(edges > 0, apart, 0), depth, height, width)
            members = count(edges > 0, depth, height, width)
            where(pooled, sum(total, sides) / sum(members, sides), sum(total / members, sides) / 2)"
        ),
        look_alikes: &[
            ALL_VOXELS,
            ("measures only from a to b", "where(pooled, sum(total, sides) / sum(members, sides), sum(total / members, sides) / 2) => sum(where(@sides == 0, total / members, 0), sides)"),
        ],
        direct: Some(mean_in_f32),
        truth: Some(mean),
        quick,
        nightly: || with_each(nightly(), "pooled", &[false, true]),
        ..SURFACES
    },
];

fn check(call: &Call) -> Result<(), String> {
    let len = call.numbers(SIDES).iter().product();
    for name in ["a", "b"] {
        if let Some(row) =
            call.wholes(name).chunks(len).position(|mask| mask.iter().all(|&it| it == 0))
        {
            return Err(format!("mask {row} of {name} is empty, and so has no surface"));
        }
    }
    check_spacing(call)
}

/// A result for each pair of masks, from the distances of each surface's voxels. `transform` gives those of all voxels.
fn each_pair<D: Copy, T: Send>(
    call: &Call,
    transform: impl Fn(&[bool]) -> Vec<D> + Sync,
    result: impl Fn([Vec<D>; 2]) -> T + Sync,
) -> Vec<T> {
    let sides = call.numbers(SIDES);
    let len = sides.iter().product();
    let surface = |mask: &[i32]| {
        let is_open = |at: usize, axis: usize, step: i64| {
            let mut place = place_of(at, sides).map(|it| it as i64);
            place[axis] += step;
            offset_of(place, sides).is_none_or(|it| mask[it] == 0)
        };
        let has_face = |at| {
            ((sides[0] == 1).into()..3).any(|axis| is_open(at, axis, -1) || is_open(at, axis, 1))
        };
        Vec::from_iter((0..len).map(|at| mask[at] != 0 && has_face(at)))
    };
    let of_pair = |masks: (&[i32], &[i32])| {
        let surfaces = <[_; 2]>::from(masks).map(surface);
        result([0, 1].map(|own| {
            transform(&surfaces[1 - own])
                .into_iter()
                .zip(&surfaces[own])
                .filter(|it| *it.1)
                .map(|it| it.0)
                .collect()
        }))
    };
    call.wholes("a").par_chunks(len).zip(call.wholes("b").par_chunks(len)).map(of_pair).collect()
}

/// The percentile of each side's distances, or of both together.
fn percentiles<D: Clone, T>(
    call: &Call,
    sides: [Vec<D>; 2],
    percentile: fn(Vec<D>, f32) -> T,
) -> impl Iterator<Item = T> {
    let groups = if call.numbers(["pooled"]) == [1] { vec![sides.concat()] } else { sides.into() };
    groups.into_iter().map(move |group| percentile(group, call.real("percentile")))
}

fn percentile_in_f32(mut distances: Vec<f32>, percentile: f32) -> f32 {
    distances.sort_unstable_by(f32::total_cmp);
    let last = distances.len() - 1;
    let place = last as f32 * (percentile / 100.0);
    let [low, high] = [0, 1].map(|next| distances[(place as usize + next).min(last)]);
    low + place.fract() * (high - low)
}

/// A percentile's place among the distances takes four roundings too.
fn hausdorff(call: &Call, rules: Rules) -> Vec<Truth> {
    let percentile = |mut distances: Vec<Truth>, percentile: f32| {
        distances.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        let last = distances.len() - 1;
        let at = |place: f64| {
            let [low, high] = [0, 1].map(|next| distances[(place as usize + next).min(last)]);
            Truth { value: low.value + place.fract() * (high.value - low.value), ..high }
                .or_formula(low)
                .widened(4.0 * ROUNDOFF * high.value)
        };
        let place = Truth::exact(last as f64 * f64::from(percentile) / 100.0);
        let moved = place
            .widened(if percentile < 100.0 { 4.0 * ROUNDOFF * place.value } else { 0.0 })
            .through(|it| at(it).value);
        at(place.value).widened(moved.allowance)
    };
    let larger = |a: Truth, b: Truth| Truth { value: a.value.max(b.value), ..a.or_formula(b) };
    each_pair(
        call,
        |seeds| distance::truths(call, seeds, rules),
        |sides| percentiles(call, sides, percentile).fold(Truth::exact(0.0), larger),
    )
}

fn mean_in_f32(call: &Call) -> Vec<f32> {
    each_pair(
        call,
        |seeds| distance::in_f32(call, seeds),
        |sides| {
            let [(a, of_a), (b, of_b)] = sides.map(|it| (it.len() as f32, in_order(it)));
            if call.numbers(["pooled"]) == [1] {
                (of_a + of_b) / (a + b)
            } else {
                (of_a / a + of_b / b) / 2.0
            }
        },
    )
}

fn mean(call: &Call, rules: Rules) -> Vec<Truth> {
    let mean = |distances: &[Truth]| {
        let sum = likely_sum(&Vec::from_iter(distances.iter().map(|it| it.value)));
        let carried = distances.iter().map(|it| it.allowance).sum();
        rules.quotient(sum.widened(carried), Truth::exact(distances.len() as f64).roundings(2.0))
    };
    each_pair(
        call,
        |seeds| distance::truths(call, seeds, rules),
        |sides| match call.numbers(["pooled"]) {
            [1] => mean(&sides.concat()),
            _ => (mean(&sides[0]) + mean(&sides[1])) * Truth::exact(0.5),
        },
    )
}

fn pair(suite: Suite, shape: [usize; 4]) -> Template {
    scan(suite, "a", &shape, Pixels::Mask).filled("b", &shape, Fill::Images(suite, Pixels::Mask))
}

/// Many small pairs give a thousand results, and a few larger ones have insides.
fn quick() -> Vec<Template> {
    vec![
        pair(Normal, [1_024, 2, 2, 4]),
        pair(Ragged, [1_003, 1, 3, 5]),
        anisotropic(pair(Ragged, [9, 5, 6, 7])),
    ]
}

fn nightly() -> Vec<Template> {
    let ragged = [pair(Ragged, [3, 1, 15, 33]), anisotropic(pair(Ragged, [2, 7, 9, 11]))];
    ragged.into_iter().chain(VALUE_SUITES.map(|suite| pair(suite, [1_001, 2, 3, 3]))).collect()
}
