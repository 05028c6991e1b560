//! The two steps of marching cubes that need no table: each cell's case, and the vertex on each edge.

use std::collections::HashMap;

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special};
use itertools::iproduct;

use super::super::{CAPACITY, held, some_capacity};
use super::{
    Definition, IMAGE, SIDES, SPACING, anisotropic, check_finite, check_spacing, place_of, scan,
    spacings,
};
use crate::draw::{Fill, Pixels, Template, VALUE_SUITES, with_each};
use crate::float::ROUNDOFF;
use crate::{Attribute, Call, Truth};

const LEVEL: Attribute = Attribute::real("level", 0.0);
const ABOVE: Attribute = Attribute::switch("above", false);

/// Lines that give the `axis` of an edge, its first voxel, and the values `own` and `next` at its ends.
macro_rules! ends {
    ($edge:literal) => {
        concat!(
            "axis = ",
            $edge,
            " % 3; slice = ",
            $edge,
            " // 3 // width // height; line = ",
            $edge,
            " // 3 // width % height; column = ",
            $edge,
            " // 3 % width
            own = x[slice, line, column]
            next = x[slice + (axis == 0), line + (axis == 1), column + (axis == 2)]\n"
        )
    };
}

const HAS_CELLS: (&str, &str) =
    ("2 <= min(depth, min(height, width))", "a volume has at least 2 voxels along each axis");

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "marching_cubes_cases",
        meaning: "The case of each cell of eight voxels. A corner's bit is set if it is under `level`, or with `above` over it. The corners are in Bourke's order: around the first slice from the origin along width, then around the next.",
        inputs: &["x[depth, height, width]"],
        outputs: &["out[slices, lines, columns]: uint8"],
        attributes: &[LEVEL, ABOVE],
        sizes: &[("slices", "depth - 1"), ("lines", "height - 1"), ("columns", "width - 1"), ("corners", "8")],
        requires: &[HAS_CELLS],
        formula: "value = x[@slices + @corners // 4, @lines + @corners // 2 % 2, @columns + (@corners + 1) // 2 % 2]
            is_set = not isnan(value) and (above and value > level or not above and value < level)
            whole(sum(where(is_set, 1 << @corners, 0), corners))",
        look_alikes: &[
            ("numbers the corners in binary, and not around a slice", "(@corners + 1) // 2 % 2 => @corners % 2"),
            ("sets a corner that is at the level", "value > level => value >= level
                value < level => value <= level"),
            ("layout: takes depth as x and width as z", "@slices + @corners // 4 => @slices + (1 + @corners) // 2 % 2
                @columns + (@corners + 1) // 2 % 2 => @columns + @corners // 4"),
        ],
        image_axes: 3,
        quick: || vec![field(Normal, [9, 9, 17]), field(Ragged, [8, 12, 14]).attribute("level", 0.3).attribute("above", true)],
        nightly: || {
            let not_finite = field(Special, [12, 10, 14]).in_suite(Special, "x", Fill::Sprinkled);
            VALUE_SUITES.map(|suite| field(suite, [10, 12, 14])).into_iter().chain([field(Ragged, [2, 5, 258]), not_finite]).collect()
        },
        ..IMAGE
    },
    Definition {
        name: "marching_cubes_vertices",
        meaning: "One vertex for each edge that has only one end set, where the line between its values meets `level`, and their count. A vertex is its index along depth, height and width, times the spacing. Any order is right.",
        inputs: &["x[depth, height, width]"],
        outputs: &["vertices[capacity, parts]", "count[]: int32"],
        scratch: &["work[one, slots]: int32"],
        attributes: &[LEVEL, ABOVE, SPACING[0], SPACING[1], SPACING[2], CAPACITY],
        sizes: &[("parts", "3"), ("one", "1"), ("slots", "capacity + 1"), ("edges", "3 * depth * height * width")],
        requires: &[HAS_CELLS],
        is_counted: true,
        infer: |_, _| some_capacity(),
        check: |call| check_finite(call, "x").and_then(|()| check_spacing(call)),
        formula: concat!(
            "var work = -1
            var found = 0
            for edges {\n",
            ends!("@edges"),
            "if exists(next) and where(above, (own > level) != (next > level), (own < level) != (next < level)) > 0 {
                    if found < capacity { work[@one, found] = @edges }
                    found = found + 1
                }
            }
            work[@one, capacity] = found
            edge = work[0, @capacity]\n",
            ends!("edge"),
            "share = where(@parts == axis, (level - own) / where(edge < 0, 1, next - own), 0)
            vertices = where(edge < 0, -1, (choose(@parts, slice, line, column) + share) * choose(@parts, spacing_depth, spacing_height, spacing_width))
            count = work[0, capacity]"
        ),
        look_alikes: &[
            ("puts each vertex in the middle of its edge", "(level - own) / where(edge < 0, 1, next - own) => 0.5"),
            ("measures along each edge from its other end", "(level - own) / => (next - level) /"),
            ("layout: gives the coordinates in reverse, as x, y, z", "@parts == axis => 2 - @parts == axis
                choose(@parts, => choose(2 - @parts,"),
            ("puts the origin at the corner of the first voxel", "+ share) => + share + 0.5)"),
        ],
        direct: Some(in_f32),
        truth: Some(|call, _| {
            let pads = std::iter::repeat(Truth::exact(-1.0));
            truths(call).flatten().chain(pads).take(call.output_len()).collect()
        }),
        right_items: Some(right_vertices),
        ties: Some(["list the same vertices in another order", "Either is right. To have the same list, go by voxel in row-major order, and then along depth, height and width."]),
        quick: || vec![listed(Normal, [8, 8, 16]), anisotropic(listed(Ragged, [7, 9, 13]).attribute("level", 0.3))],
        nightly: || {
            let cut_short = listed(Ragged, [3, 5, 33]).attribute("capacity", 17);
            with_each([cut_short].into_iter().chain(VALUE_SUITES.map(|suite| listed(suite, [7, 9, 11]))).collect(), "above", &[true, false])
        },
        ..IMAGE
    },
];

/// An edge that has a vertex: its first voxel, its axis, and the values at its ends.
struct Crossing([usize; 3], usize, [f32; 2]);

fn crossings(call: &Call) -> impl Iterator<Item = Crossing> {
    let (sides, x, level, [above]) =
        (call.numbers(SIDES), call.floats("x"), call.real("level"), call.numbers(["above"]));
    let is_set = move |value: f32| if above == 1 { value > level } else { value < level };
    iproduct!(0..x.len(), 0..3).filter_map(move |(at, axis)| {
        let ends = [x[at], *x.get(at + [sides[1] * sides[2], sides[2], 1][axis])?];
        let place = (is_set(ends[0]) != is_set(ends[1])).then(|| place_of(at, sides))?;
        (place[axis] + 1 < sides[axis]).then_some(Crossing(place, axis, ends))
    })
}

/// Each vertex. A kernel may blend from either end, in voxels or in the spacing's units. That takes eight roundings
/// at the size of the further end.
fn truths(call: &Call) -> impl Iterator<Item = [Truth; 3]> {
    let (level, spacings) = (f64::from(call.real("level")), spacings(call).map(f64::from));
    crossings(call).map(move |Crossing(place, axis, ends)| {
        let [own, next] = ends.map(f64::from);
        [0, 1, 2].map(|part| {
            let (start, along) = (place[part] as f64, f64::from(part == axis));
            let value = (start + along * (level - own) / (next - own)) * spacings[part];
            Truth { value, allowance: 8.0 * ROUNDOFF * (start + along) * spacings[part] }
        })
    })
}

fn in_f32(call: &Call) -> Vec<f32> {
    if call.output == 1 {
        return held(call, [crossings(call).count() as u64]);
    }
    let (level, spacings) = (call.real("level"), spacings(call));
    let vertex = |Crossing(place, axis, [own, next])| {
        [0, 1, 2].map(|part| {
            (place[part] as f32 + if part == axis { (level - own) / (next - own) } else { 0.0 })
                * spacings[part]
        })
    };
    crossings(call)
        .flat_map(vertex)
        .chain(std::iter::repeat(-1.0))
        .take(call.output_len())
        .collect()
}

/// Each vertex must be that of an edge which no other has taken. Those that are in their own place go first.
fn right_vertices(call: &Call, found: &[Truth]) -> Vec<bool> {
    let (due, found) = (Vec::from_iter(truths(call)), found.as_chunks::<3>().0);
    let shares = |found: &[Truth; 3], due: &[Truth; 3]| {
        let share = |part: usize| {
            (found[part].value - due[part].value).abs()
                / (found[part].allowance + due[part].allowance)
        };
        (0..3).all(|part| share(part) <= 1.0).then(|| (0..3).map(share).sum::<f64>())
    };
    let is_in_place = |at: usize| {
        due.get(at).map_or(found[at].iter().all(|it| it.value == -1.0), |due| {
            shares(&found[at], due).is_some()
        })
    };
    let mut is_right = Vec::from_iter((0..found.len()).map(is_in_place));
    // A coarse dtype moves a vertex by many voxels.
    let blur = found
        .iter()
        .flatten()
        .map(|it| it.allowance)
        .filter(|it| it.is_finite())
        .fold(0.0, f64::max);
    let side = spacings(call).map(|it| f64::from(it).max(4.0 * blur));
    let cell = |vertex: &[Truth; 3]| [0, 1, 2].map(|part| vertex[part].value / side[part]);
    let mut left = HashMap::<_, Vec<_>>::new();
    for (_, vertex) in due.iter().enumerate().filter(|it| is_right.get(it.0) != Some(&true)) {
        left.entry(cell(vertex).map(|it| it.round() as i64)).or_default().push(vertex);
    }
    for (vertex, is_right) in found.iter().zip(&mut is_right).take(due.len()).filter(|it| !*it.1) {
        let [a, b, c] = cell(vertex).map(|it| [it.floor() as i64, it.ceil() as i64]);
        let near =
            iproduct!(a, b, c).map(<[_; 3]>::from).filter_map(|key| Some((key, left.get(&key)?)));
        let fitting = near.flat_map(|(key, all)| {
            all.iter()
                .enumerate()
                .filter_map(move |(at, due)| Some((shares(vertex, due)?, key, at)))
        });
        if let Some((_, key, at)) = fitting.min_by(|a, b| a.0.total_cmp(&b.0)) {
            *is_right = left.get_mut(&key).map(|all| all.swap_remove(at)).is_some();
        }
    }
    is_right.into_iter().flat_map(|it| [it; 3]).collect()
}

/// Where the suite cancels, one end of each edge is very near the level.
fn field(suite: Suite, shape: [usize; 3]) -> Template {
    let near = Fill::Each(|stream, at| {
        stream.sample() * if at % 2 == 0 { 1.0 } else { stream.nearness() }
    });
    scan(suite, "x", &shape, Pixels::Intensities).in_suite(Cancelling, "x", near)
}

fn listed(suite: Suite, shape: [usize; 3]) -> Template {
    field(suite, shape).attribute("capacity", 1_280)
}
