//! Boxes along the axes, each as its least corner and then its greatest.

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special, Wide};
use itertools::iproduct;

use super::super::{first_flaw, right_rows};
use super::{Definition, IMAGE, check_finite};
use crate::draw::{Fill, Stream, Template, VALUE_SUITES};
use crate::float::{ROUNDOFF, Rules};
use crate::ops::row::Row;
use crate::{Attribute, Call, Kind, Truth};

/// An IoU in f32 is within this share of its own size: each side, volume and sum rounds, and then the quotient.
const DOUBT: f64 = 32.0 * ROUNDOFF;

/// Lines that give the `iou` of two boxes, each named by the start of an index. A flat box is 1 deep.
macro_rules! iou {
    ($a:literal, $b:literal) => {
        concat!(
            iou!($a, $b, "0"), iou!($a, $b, "1"), iou!($a, $b, "2"),
            "shared = shared_0 * shared_1 * where(axes == 2, 1, shared_2)
            union = a_0 * a_1 * where(axes == 2, 1, a_2) + b_0 * b_1 * where(axes == 2, 1, b_2) - shared
            iou = where(shared > 0, shared / where(shared > 0, union, 1), 0)\n"
        )
    };
    ($a:literal, $b:literal, $axis:literal) => {
        concat!(
            "a_", $axis, " = ", $a, "axes + ", $axis, "] - ", $a, $axis, "]; b_", $axis, " = ", $b, "axes + ", $axis, "] - ", $b, $axis, "]
            shared_", $axis, " = max(min(", $a, "axes + ", $axis, "], ", $b, "axes + ", $axis, "]) - max(", $a, $axis, "], ", $b, $axis, "]), 0)\n"
        )
    };
}

const ONE_WIDER: (&str, &str) = (
    "adds 1 to each side, as if corners were pixels",
    "] - => ] + 1 -
    ]) - max => ]) + 1 - max",
);
const SHARED_TWICE: (&str, &str) = ("leaves the shared part in the union twice", "- shared => - 0");

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "box_iou3d",
        meaning: "The volume that each two boxes share, over that of their union. A box is (x1, y1, z1, x2, y2, z2). Two that share none give 0.",
        inputs: &["a[n, 6]", "b[m, 6]"],
        outputs: &["out[n, m]"],
        sizes: &[("axes", "3")],
        check: |call| ["a", "b"].into_iter().try_for_each(|name| check_boxes(call, name)),
        formula: concat!(iou!("a[@n, ", "b[@m, "), "iou"),
        look_alikes: &[ONE_WIDER, SHARED_TWICE, ("takes only the first two axes, as a view from above does", "axes == 2 => axes > 0"), ("lets two gaps multiply to an overlap", "]), 0) => ]), -1e9)")],
        truth: Some(ious),
        quick: || vec![crossed(Normal, 32, 32), crossed(Ragged, 35, 33)],
        nightly: || [crossed(Ragged, 3, 2_049)].into_iter().chain(VALUE_SUITES.map(|suite| crossed(suite, 31, 35))).collect(),
        ..IMAGE
    },
    Definition {
        name: "nms",
        meaning: "The indices of the boxes that greedy non-maximum suppression keeps, highest score first, and their count. A box goes if its IoU with a kept one is over iou_threshold. Boxes have 4 coordinates or 6.",
        inputs: &["boxes[rows..., n, corners]", "scores[rows..., n]"],
        outputs: &["keep[rows..., capacity]: int32", "count[rows...]: int32"],
        scratch: &["ranks[rows..., n]: int32", "order[rows..., n]: int32", "work[rows..., slots]: int32"],
        attributes: &[Attribute { name: "iou_threshold", kind: Kind::Real { least: 0.0, default: None } }],
        sizes: &[("axes", "corners / 2"), ("others", "n"), ("capacity", "n"), ("slots", "n + 1")],
        requires: &[("(corners - 4) * (corners - 6) == 0", "a box has 4 coordinates or 6, not {corners}")],
        is_counted: true,
        check: |call| match call.floats("scores").iter().any(|it| it.is_nan()) {
            true => Err("a score is NaN".to_owned()),
            false => check_boxes(call, "boxes"),
        },
        formula: concat!(
            "other = scores[@rows, @others]
            ranks = count(other > scores or (other == scores and @others < @n), others)
            order = first(ranks[@rows, @others] == @n, others)
            var work = -1
            var found = 0
            for n {
            kept = work[@rows, @others]\n",
            iou!("boxes[@rows, order, ", "boxes[@rows, kept, "),
            "if count(@others < found and iou > iou_threshold, others) == 0 { work[@rows, found] = order; found = found + 1 }
            }
            work[@rows, n] = found
            keep = work[@rows, @capacity]
            count = work[@rows, n]"
        ),
        look_alikes: &[
            ONE_WIDER,
            SHARED_TWICE,
            ("drops a box that is exactly at the threshold", "iou > iou_threshold => iou >= iou_threshold"),
            ("lets a dropped box drop others, as Fast NMS does", "work[@rows, @others] => order[@rows, @others]
                @others < found => @others < @n"),
            ("gives places in the sorted list, and not indices", "keep = work[@rows, @capacity] => keep = where(work[@rows, @capacity] < 0, -1, ranks[@rows, work[@rows, @capacity]])"),
        ],
        right_answers: Some(|call, output, reference| right_rows([output, reference], output.len() / call.numbers(["rows"])[0], &flaw(call))),
        flaw: Some(|call, output, reference| first_flaw([output, reference], output.len() / call.numbers(["rows"])[0], &flaw(call))),
        ties: Some(["take equal scores in another order, or an IoU within rounding of the threshold to either side", "Either is right. To have the same boxes, take the lowest index of equal scores first."]),
        row: Some(|call| Row::last(call, &["boxes"], 2).and(Row::last(call, &["scores"], 1))),
        quick: || vec![detections(Normal, [16, 64, 4], 0.5), detections(Ragged, [15, 67, 6], 0.25)],
        nightly: || {
            let ragged = [detections(Ragged, [335, 3, 4], 0.1), detections(Ragged, [2, 131, 4], 0.7)];
            ragged.into_iter().chain(VALUE_SUITES.map(|suite| detections(suite, [29, 35, 4], 0.5))).collect()
        },
        ..IMAGE
    },
];

fn check_boxes(call: &Call, name: &str) -> Result<(), String> {
    let [axes] = call.numbers(["axes"]);
    let is_fit = |corners: &[f32]| {
        (0..axes).all(|axis| corners[axis] <= corners[axes + axis])
            && corners.iter().all(|it| it.abs() <= 1e12)
    };
    check_finite(call, name)?;
    match call.floats(name).chunks(2 * axes).enumerate().find(|it| !is_fit(it.1)) {
        Some((at, corners)) => Err(format!(
            "box {at} of {name} must be its least corner and then its greatest, within 1e12, not {corners:?}"
        )),
        None => Ok(()),
    }
}

/// What two boxes share, and their union.
fn volumes(a: &[f32], b: &[f32]) -> [f64; 2] {
    let axes = a.len() / 2;
    let shared = |a: &[f32], b: &[f32]| {
        let side = |axis: usize| {
            f64::from(a[axes + axis].min(b[axes + axis])) - f64::from(a[axis].max(b[axis]))
        };
        (0..axes).map(|axis| side(axis).max(0.0)).product::<f64>()
    };
    let both = shared(a, b);
    [both, shared(a, a) + shared(b, b) - both]
}

/// A volume takes five roundings. The union's terms are at most three times its size.
fn ious(call: &Call, rules: Rules) -> Vec<Truth> {
    let iou = |[shared, union]: [f64; 2]| match shared > 0.0 {
        true => {
            rules.quotient(Truth::exact(shared).roundings(5.0), Truth::exact(union).roundings(18.0))
        }
        false => Truth::exact(0.0),
    };
    let pairs = iproduct!(call.floats("a").chunks(6), call.floats("b").chunks(6));
    pairs.map(|(a, b)| iou(volumes(a, b))).collect()
}

/// The boxes of one row.
struct Detections<'a> {
    boxes: Vec<&'a [f32]>,
    scores: &'a [f32],
    threshold: f64,
}

impl Detections<'_> {
    /// Whether one box surely drops another, and whether it may. On a grid, exactly the threshold is in no doubt.
    fn drops(&self, a: usize, b: usize) -> [bool; 2] {
        let [shared, union] = volumes(self.boxes[a], self.boxes[b]);
        let is_on_grid = |steps: f32| {
            let has_room = 2.0 * union * f64::from(steps).powi(self.boxes[a].len() as i32 / 2)
                < 1.0 / ROUNDOFF;
            has_room
                && [a, b]
                    .iter()
                    .flat_map(|&it| self.boxes[it])
                    .all(|it| (steps * it).fract() == 0.0)
        };
        let limit = self.threshold * union;
        let doubt = if shared == limit && [1.0, 2.0, 8.0].into_iter().any(is_on_grid) {
            0.0
        } else {
            DOUBT * limit
        };
        [shared > limit + doubt, shared > limit - doubt]
    }

    /// Follows a list. Each box in it must be one that is not surely dropped, with no higher one that is surely not.
    fn flaw_in(&self, keep: &[i128]) -> Option<String> {
        // For each box, a kept one that surely drops it, and whether any may.
        let mut dropped = vec![(None, false); self.scores.len()];
        let (kept, rest) = keep.split_at(keep.iter().take_while(|&&it| it != -1).count());
        let lacks = |at| {
            Some(format!(
                "does not keep box {at} in its turn, though no kept box overlaps it by over the threshold"
            ))
        };
        for &index in kept {
            let Some(index) = usize::try_from(index).ok().filter(|&it| it < dropped.len()) else {
                return Some(format!("keeps {index}, which is no box"));
            };
            if let Some(by) = dropped[index].0 {
                let [shared, union] = volumes(self.boxes[by], self.boxes[index]);
                return Some(format!(
                    "keeps box {index} after box {by}, and their IoU is {}",
                    (shared / union) as f32
                ));
            }
            for (other, (by, may_go)) in
                dropped.iter_mut().enumerate().filter(|it| it.1.0.is_none())
            {
                if !*may_go && self.scores[other] > self.scores[index] {
                    return lacks(other);
                }
                let [surely, maybe] =
                    if other == index { [true; 2] } else { self.drops(index, other) };
                (*by, *may_go) = (surely.then_some(index), *may_go || maybe);
            }
        }
        let has_more =
            rest.iter().any(|&it| it != -1).then(|| "has an index after a −1".to_owned());
        dropped.iter().position(|it| !it.1).and_then(lacks).or(has_more)
    }

    /// Whether a count lies between that of the boxes which every right list has, and that of those which any may.
    fn may_count(&self, count: i128) -> bool {
        let mut order = Vec::from_iter(0..self.scores.len());
        order.sort_by(|&a, &b| self.scores[b].total_cmp(&self.scores[a]));
        let (mut sure, mut possible) = (Vec::new(), Vec::new());
        for level in order.chunk_by(|&a, &b| self.scores[a] == self.scores[b]) {
            let left = Vec::from_iter(
                level.iter().copied().filter(|&own| !sure.iter().any(|&it| self.drops(it, own)[0])),
            );
            possible.extend(&left);
            sure.extend(
                left.into_iter()
                    .filter(|&own| !possible.iter().any(|&it| it != own && self.drops(it, own)[1])),
            );
        }
        (sure.len() as i128..=possible.len() as i128).contains(&count)
    }
}

fn flaw(call: &Call) -> impl Fn(usize, [&[i128]; 2]) -> Option<String> {
    let [n, corners] = call.numbers(["n", "corners"]);
    move |row, [found, due]| {
        let boxes = call.floats("boxes").chunks(corners).skip(row * n).take(n).collect();
        let all = Detections {
            boxes,
            scores: &call.floats("scores")[row * n..][..n],
            threshold: call.real("iou_threshold").into(),
        };
        match call.output {
            0 => all.flaw_in(found),
            _ => (!all.may_count(found[0]))
                .then(|| format!("keeps {} boxes in place of {}", found[0], due[0])),
        }
    }
}

/// Boxes from their centre and half their side along each axis, which `side` gives for the object of a number.
fn boxes(
    stream: &mut Stream,
    [axes, count]: [usize; 2],
    side: fn(&mut Stream, f64) -> [f64; 2],
) -> Vec<f64> {
    let one = |_| {
        let object = stream.below(4) as f64;
        let sides = Vec::from_iter((0..axes).map(|_| side(stream, object)));
        Vec::from_iter(
            iproduct!([-1.0, 1.0], sides).map(|(sign, [centre, half])| centre + sign * half),
        )
    };
    (0..count / (2 * axes)).flat_map(one).collect()
}

/// They cluster around a few objects. Special ones lie on a coarse grid, and some are empty. Where the suite
/// cancels, they are far from the origin.
fn clustered(suite: Suite) -> Fill {
    macro_rules! with {
        ($side:expr) => {
            Fill::Sized(|stream, numbers, count| boxes(stream, [numbers("axes"), count], $side))
        };
    }
    match suite {
        Special => with!(|stream, _| [
            stream.below(3) as f64 / 2.0,
            stream.pick(&[0.0, 0.5, 1.0, 1.0, 1.5, 2.0])
        ]),
        Wide => with!(|stream, _| [stream.sample(), stream.power_of_two(-4..=9)]),
        Cancelling => {
            with!(|stream, object| [200.0 + object + stream.sample(), 3.0 + stream.uniform()])
        }
        _ => with!(|stream, object| [6.0 * object + stream.sample(), 3.0 + 3.0 * stream.uniform()]),
    }
}

fn crossed(suite: Suite, n: usize, m: usize) -> Template {
    Template::new(suite).filled("a", &[n, 6], clustered(suite)).filled(
        "b",
        &[m, 6],
        clustered(suite),
    )
}

fn detections(suite: Suite, shape: [usize; 3], threshold: f64) -> Template {
    let scores = if suite == Special {
        Fill::Each(|stream, _| stream.below(16) as f64 / 16.0)
    } else {
        Fill::Uniform(0.0, 1.0)
    };
    Template::new(suite)
        .filled("boxes", &shape, clustered(suite))
        .filled("scores", &shape[..2], scores)
        .attribute("iou_threshold", threshold)
}
