//! Label maps: their components, and the overlap, statistics and box of each label. Label 0 is the background.

use congruence_schema::Suite::{self, Normal, Ragged, Special};
use congruence_schema::{Attributes, Dtype};
use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use super::super::held;
use super::super::partition::{OTHER_LABELS, label_flaw, least_nodes, right_labels};
use super::super::science::moments;
use super::{
    Definition, Inputs, RANK, SEGMENTATION, SIDES, deepened, intensities, offset_of, place_of, scan,
};
use crate::draw::{Fill, Pixels, Template, VALUE_SUITES, with_each};
use crate::float::math::larger;
use crate::float::{Rules, in_order, likely_sum};
use crate::ops::row::Row;
use crate::{Attribute, Call, Truth};

const LABELLED: Definition = Definition {
    attributes: &[Attribute::required("max_label")],
    infer: |inputs, _| {
        let maps = inputs.values().filter(|it| it.dtype() == Dtype::Int32);
        let last = maps.flat_map(|it| it.values()).fold(1.0, f64::max);
        Attributes::from([("max_label".to_owned(), (last as u32).into())])
    },
    prepare: |inputs| whole_labels(inputs, &["labels"]).and_then(|()| intensities(inputs)),
    ..SEGMENTATION
};

const FROM_ZERO: (&str, &str) = (
    "index_error: starts with the background, and not with label 1",
    "@max_label + 1 => @max_label",
);

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "label_components",
        meaning: "A label from 1 for each component of a mask, in the order of their first voxels. Neighbours differ along at most `connectivity` axes. Any other labels but 0 are right too.",
        inputs: &["x[rows..., depth, height, width]: bool"],
        outputs: &["out[rows..., depth, height, width]: int32"],
        scratch: &["work[rows..., voxels]: int32", "firsts[rows..., voxels]: int32"],
        attributes: &[Attribute::whole("connectivity", 1, 1)],
        sizes: &[("voxels", "depth * height * width"), ("others", "voxels"), ("before", "13")],
        prepare: deepened,
        // Each voxel points to the last one so far of its component.
        formula: "slice = @voxels // width // height; line = @voxels // width % height; column = @voxels % width
            is_set = x[@rows, slice, line, column] > 0
            var work = @voxels
            for voxels { if is_set {
                for before {
                    back = @before // 9 - 1; up = @before // 3 % 3 - 1; left = @before % 3 - 1
                    if back * back + up * up + left * left <= connectivity and x[@rows, slice + back, line + up, column + left] > 0 {
                        last = work[@rows, @voxels + (back * height + up) * width + left]
                        work[@rows, last] = @voxels
                    }
                }
                for others { work[@rows, @others] = work[@rows, work[@rows, @others]] }
            } }
            firsts = where(is_set, first(work[@rows, @others] == work, others), -1)
            own = firsts[@rows, (@depth * height + @height) * width + @width]
            count(@others <= own and firsts[@rows, @others] == @others, others)",
        look_alikes: &[
            ("takes each slice by itself", "if back * back => if back == 0 and back * back"),
            ("does not merge the labels that meet at a voxel", "work[@rows, last] = @voxels => work[@rows, @voxels] = last"),
        ],
        direct: Some(components),
        right_answers: Some(|call, output, reference| right_labels([output, reference], call.numbers(["voxels"])[0], true)),
        flaw: Some(|call, output, reference| label_flaw([output, reference], call.numbers(["voxels"])[0], true)),
        ties: Some(OTHER_LABELS),
        image_axes: 3,
        row: Some(|call| Row::last(call, &["x"], 3)),
        quick: || with_each(vec![speckled(Normal, [8, 4, 4, 8]), speckled(Ragged, [11, 1, 9, 11])], "connectivity", &[1, 2]),
        nightly: || {
            let cases = vec![speckled(Ragged, [11, 3, 5, 7]), speckled(Ragged, [9, 5, 7, 3]), scan(Special, "x", &[11, 3, 7, 5], Pixels::Mask)];
            with_each(cases, "connectivity", &[3, 2, 1])
        },
        ..SEGMENTATION
    },
    Definition {
        name: "dice",
        meaning: "2 |A ∩ B| / (|A| + |B|) for each label from 1 to max_label, in two label maps or masks. A label that neither has gets 1, and any value is right for it.",
        inputs: &["a[voxels...]: int32", "b[voxels...]: int32"],
        outputs: &["out[max_label]"],
        prepare: |inputs| whole_labels(inputs, &["a", "b"]),
        formula: "in_a = a == @max_label + 1
            in_b = b == @max_label + 1
            shared = count(in_a and in_b, voxels)
            all = count(in_a, voxels) + count(in_b, voxels)
            where(all > 0, 2 * shared / max(all, 1), 1)",
        look_alikes: &[
            FROM_ZERO,
            ("gives the Jaccard index", "2 * shared / max(all, 1) => shared / max(all - shared, 1)"),
            ("adds 1 above and below, as a smoothed loss does", "2 * shared / max(all, 1) => (2 * shared + 1) / (all + 1)"),
            ("scale_or_offset: gives the loss, which is 1 less the score", "2 * shared / => 1 - 2 * shared /"),
        ],
        direct: Some(|call| overlaps(call).map(|[twice, all]| if all > 0 { twice as f32 / all as f32 } else { 1.0 }).collect()),
        truth: Some(|call, rules| {
            let count = |it: usize| Truth::exact(it as f64).roundings(f64::from(it > 1 << 24) * 2.0);
            overlaps(call).map(|[twice, all]| if all > 0 { rules.quotient(count(twice), count(all)) } else { Truth::UNDEFINED }).collect()
        }),
        quick: || quick(|suite, shape| Template::new(suite).filled("a", shape, LABELS).filled("b", shape, LABELS)),
        nightly: || nightly(|suite, shape| Template::new(suite).filled("a", shape, LABELS).filled("b", shape, LABELS)),
        ..LABELLED
    },
    Definition {
        name: "label_statistics",
        meaning: "The mean, variance, least, greatest and count of x under each label from 1 to max_label. The variance is over the count. Only the count is judged for a label that is absent.",
        inputs: &["x[voxels...]", "labels[voxels...]: int32"],
        outputs: &["mean[max_label]", "variance[max_label]", "minimum[max_label]", "maximum[max_label]", "count[max_label]: int32"],
        in_passes: true,
        formula: "is_in = labels == @max_label + 1
            members = count(is_in, voxels)
            centre = sum(where(is_in, x, 0), voxels) / max(members, 1)
            mean = centre
            variance = sum(where(is_in, square(x - centre), 0), voxels) / max(members, 1)
            minimum = where(members > 0, min(where(is_in, x, inf), voxels), 0)
            maximum = where(members > 0, max(where(is_in, x, -inf), voxels), 0)
            count = members",
        look_alikes: &[
            FROM_ZERO,
            ("divides the variance by n − 1", "centre), 0), voxels) / max(members, 1) => centre), 0), voxels) / max(members - 1, 1)"),
            ("gives the standard deviation", "variance = sum(where(is_in, square(x - centre), 0), voxels) / max(members, 1) => variance = sqrt(sum(where(is_in, square(x - centre), 0), voxels) / max(members, 1))"),
            ("starts its maximum from zero", "x, -inf) => max(x, 0), 0)"),
        ],
        direct: Some(statistics),
        truth: Some(true_statistics),
        quick: || quick(measured),
        nightly: || nightly(measured),
        ..LABELLED
    },
    Definition {
        name: "label_boxes",
        meaning: "The box around each label from 1 to max_label: its first index along each axis, then one past its last, as scikit-image's bbox is. A label that is absent has zeros.",
        inputs: &["labels[depth..., height, width]: int32"],
        outputs: &["out[max_label, corners]: int32"],
        sizes: &[("corners", "2 * rank")],
        measure: Some(RANK),
        formula: "place = choose(@corners % rank + 3 - rank, @depth, @height, @width)
            end = least(where(labels == @max_label + 1, where(@corners < rank, place, -1 - place), 2147483647), depth, height, width)
            where(end == 2147483647, 0, max(end, -end))",
        look_alikes: &[
            FROM_ZERO,
            ("gives the last index, and not one past it", "-1 - place => -place"),
            ("layout: gives the axes in reverse, as x, y, z", "@corners % rank + 3 - rank => 2 - @corners % rank"),
        ],
        direct: Some(boxes),
        quick: || vec![mapped(Normal, &[4, 16, 16], 192), mapped(Ragged, &[31, 35], 257)],
        nightly: || vec![mapped(Ragged, &[7, 9, 17], 33), mapped(Ragged, &[2, 1, 257], 3), mapped(Special, &[5, 9, 11], 259)],
        ..LABELLED
    },
];

/// NIfTI readers give label maps as floats.
fn whole_labels(inputs: &mut Inputs, names: &[&str]) -> Result<(), String> {
    for (name, map) in inputs
        .iter_mut()
        .filter(|(name, it)| names.contains(&name.as_str()) && it.dtype().is_float())
    {
        *map = map
            .exactly_as(Dtype::Int32)
            .ok_or(format!("{name} must hold labels, which are whole numbers"))?;
    }
    Ok(())
}

fn components(call: &Call) -> Vec<f32> {
    let (sides, [voxels, connectivity]) =
        (call.numbers(SIDES), call.numbers(["voxels", "connectivity"]));
    let steps = iproduct!(-1..=1, -1..=1, -1..=1_i64).take(13).map(<[_; 3]>::from);
    let steps = Vec::from_iter(
        steps.filter(|step| step.iter().filter(|&&it| it != 0).count() <= connectivity),
    );
    let of_mask = |mask: &[i32]| {
        let joined = |(at, step): (usize, &[i64; 3])| {
            let other = offset_of(
                [0, 1, 2].map(|axis| place_of(at, sides)[axis] as i64 + step[axis]),
                sides,
            )?;
            (mask[other] != 0).then_some([at, other])
        };
        let firsts = least_nodes(
            voxels,
            iproduct!((0..voxels).filter(|&at| mask[at] != 0), &steps).filter_map(joined),
        );
        let (mut labels, mut last) = (vec![0; voxels], 0);
        for at in (0..voxels).filter(|&at| mask[at] != 0) {
            last += u64::from(firsts[at] == at);
            labels[at] = if firsts[at] == at { last } else { labels[firsts[at]] };
        }
        labels
    };
    held(call, call.wholes("x").chunks(voxels).flat_map(of_mask))
}

/// Something for each label, into which each of its voxels is taken in turn.
fn gathered<T: Clone>(call: &Call, map: &str, start: T, take: impl Fn(&mut T, usize)) -> Vec<T> {
    let mut all = vec![start; call.numbers(["max_label"])[0]];
    for (at, &label) in call.wholes(map).iter().enumerate() {
        all.get_mut((label as usize).wrapping_sub(1)).into_iter().for_each(|own| take(own, at));
    }
    all
}

/// For each label, twice the voxels that the maps share, and the voxels of both.
fn overlaps(call: &Call) -> impl Iterator<Item = [usize; 2]> {
    let (a, b) = (call.wholes("a"), call.wholes("b"));
    let counted = |map| {
        gathered(call, map, [0; 2], |[shared, all], at| {
            (*shared, *all) = (*shared + usize::from(a[at] == b[at]), *all + 1)
        })
    };
    counted("a").into_iter().zip(counted("b")).map(|(a, b)| [a[0] + b[0], a[1] + b[1]])
}

fn under_labels(call: &Call) -> Vec<Vec<f32>> {
    let x = call.floats("x");
    gathered(call, "labels", Vec::new(), |values, at| values.push(x[at]))
}

/// The greatest of some values, or with a sign of −1 the least.
fn extreme(values: &[f32], sign: f32) -> f32 {
    values.iter().map(|it| sign * it).reduce(larger).map_or(0.0, |it| sign * it)
}

fn statistics(call: &Call) -> Vec<f32> {
    let of_label = |values: Vec<f32>| {
        let mean = |term: &dyn Fn(f32) -> f32| {
            in_order(values.iter().map(|&it| term(it))) / values.len().max(1) as f32
        };
        let centre = mean(&|x| x);
        match call.output {
            0 => centre,
            1 => mean(&|x| (x - centre).powi(2)),
            2 => extreme(&values, -1.0),
            3 => extreme(&values, 1.0),
            _ => f32::from_bits(values.len() as u32),
        }
    };
    under_labels(call).into_iter().map(of_label).collect()
}

/// A mean and a variance may come of sums in any order, or of Welford's updates.
fn true_statistics(call: &Call, _: Rules) -> Vec<Truth> {
    let of_label = |values: Vec<f32>| {
        let mean = |term: &dyn Fn(f64) -> f64| {
            let (sum, count) = (
                likely_sum(&values.iter().map(|&it| term(it.into())).collect_vec()),
                values.len() as f64,
            );
            Truth { value: sum.value / count, allowance: sum.allowance / count }.roundings(8.0)
        };
        if values.is_empty() || values.iter().any(|it| it.is_nan()) {
            return Truth::UNDEFINED;
        } else if call.output > 1 {
            return Truth::exact(extreme(&values, if call.output == 2 { -1.0 } else { 1.0 }));
        }
        let ([variance, updated], summed) = (moments(&values, 0), mean(&|x| x));
        match call.output {
            0 => updated.or_formula(summed),
            _ => variance.or_formula(
                mean(&|x| (x - summed.value).powi(2)).widened(summed.allowance.powi(2)),
            ),
        }
    };
    under_labels(call).into_par_iter().map(of_label).collect()
}

fn boxes(call: &Call) -> Vec<f32> {
    let (sides, [rank]) = (call.numbers(SIDES), call.numbers(["rank"]));
    let all = gathered(call, "labels", None, |corners: &mut Option<[[usize; 3]; 2]>, at| {
        let place = place_of(at, sides);
        let [start, end] = corners.get_or_insert([place, [0; 3]]);
        (0..3).for_each(|axis| {
            (start[axis], end[axis]) =
                (start[axis].min(place[axis]), end[axis].max(place[axis] + 1))
        });
    });
    let corners = all.into_iter().flat_map(|it| it.unwrap_or_default());
    held(call, corners.flat_map(|corner| corner.into_iter().skip(3 - rank)).map(|it| it as u64))
}

/// The labels take equal runs in turn, so two maps mostly agree. Some voxels are background, of the next label,
/// or of any.
const LABELS: Fill = Fill::Integers(|stream, numbers, count| {
    let last = numbers("max_label");
    let label = |at: usize| match (1 + at * last / count, stream.below(32)) {
        (_, 0..2) => 0,
        (own, 2..5) => (own + 1).min(last),
        (_, 5) => stream.below(last + 1),
        (own, _) => own,
    };
    (0..count).map(label).map(|it| it as i64).collect()
});

/// Many labels give a thousand results, and a few have many voxels each.
fn quick(case: fn(Suite, &[usize]) -> Template) -> Vec<Template> {
    let cases =
        vec![case(Normal, &[8, 8, 16]), case(Ragged, &[31, 35]), case(Ragged, &[9, 15, 17])];
    with_each(cases, "max_label", &[1_024, 1_003, 5])
}

fn nightly(case: fn(Suite, &[usize]) -> Template) -> Vec<Template> {
    let cases = VALUE_SUITES.map(|suite| case(suite, &[9, 11, 13]).attribute("max_label", 1_001));
    let few = VALUE_SUITES.map(|suite| case(suite, &[17, 19, 21]).attribute("max_label", 33));
    [cases, few].concat()
}

fn measured(suite: Suite, shape: &[usize]) -> Template {
    scan(suite, "x", shape, Pixels::Intensities).filled("labels", shape, LABELS)
}

fn mapped(suite: Suite, shape: &[usize], max_label: u32) -> Template {
    Template::new(suite).filled("labels", shape, LABELS).attribute("max_label", max_label)
}

/// Near the density at which components wind through the whole mask.
fn speckled(suite: Suite, shape: [usize; 4]) -> Template {
    Template::new(suite).filled("x", &shape, Fill::Each(|stream, _| f64::from(stream.below(5) < 2)))
}
