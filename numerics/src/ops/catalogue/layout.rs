//! Ops that only move values, to places that their shapes decide.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged};

use super::windows::IMAGES;
use super::{Definition, Measure};
use crate::draw::{Lines, Template, few_nightly, few_quick, over_two_axes, with_each};
use crate::ops::geometry::Sizes;
use crate::{Attribute, Implied, Kind};

/// Lines that give `at_AXIS`, a place counted from the start of x, and `from_AXIS`, the one whose value it takes.
macro_rules! inside {
    ($axis:literal, $position:literal, $before:literal) => {
        concat!(
            "at_",
            $axis,
            " = ",
            $position,
            " % out_",
            $axis,
            " - ",
            $before,
            "
            from_",
            $axis,
            " = where(mode == 1, reflect(at_",
            $axis,
            ", ",
            $axis,
            " - 1), ",
            "where(mode == 3, (at_",
            $axis,
            " + ",
            $axis,
            ") % ",
            $axis,
            ", clip(at_",
            $axis,
            ", 0, ",
            $axis,
            " - 1)))\n"
        )
    };
}

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "upsample",
        meaning: "Nearest-neighbour enlargement of NCHW x by a whole factor.",
        domain: "resample",
        inputs: &[IMAGES],
        outputs: &["out[batch, channels, out_height, out_width]"],
        attributes: &[Attribute { name: "factor", kind: Kind::whole(1, 2) }],
        sizes: &[
            ("out_channels", "channels"),
            ("out_height", "height * factor"),
            ("out_width", "width * factor"),
        ],
        formula: "x[@batch, @channels, @out_height // factor, @out_width // factor]",
        quick: || {
            vec![
                Template::new(Normal).input("x", &[1, 8, 4, 4]).only(Dtype::Float32),
                Template::new(Normal).input("x", &[2, 16, 32, 32]),
                Template::new(Ragged).input("x", &[3, 5, 7, 17]).attribute("factor", 3),
            ]
        },
        nightly: || {
            over_two_axes((57, 19), |suite, height, width| {
                Template::new(suite).terms("x", &[2, 1, height, width], Lines::unlimited(width))
            })
        },
        ..Definition::DEFAULT
    },
    Definition {
        name: "transpose",
        meaning: "x with two axes swapped, in row-major order again.",
        domain: "layout",
        inputs: &["x[n...]"],
        outputs: &["out[swapped...]"],
        attributes: &[Attribute::axis("axis0", -2), Attribute::axis("axis1", -1)],
        measure: Some(Measure { names: &["swapped", "rows", "between", "cols", "inner"], values: swapped }),
        formula: "row = @swapped // inner % rows
            middle = @swapped // (inner * rows) % between
            col = @swapped // (inner * rows * between) % cols
            outer = @swapped // (inner * rows * between * cols)
            x[(((outer * rows + row) * between + middle) * cols + col) * inner + @swapped % inner]",
        look_alikes: &[("layout: only changes the shape", "x[@swapped]")],
        quick: || {
            let apart = Template::new(Ragged).input("x", &[2, 5, 3, 7, 9]).attributes(&[("axis0", 1), ("axis1", 3)]);
            [few_quick(matrix), vec![apart.needing(&["between", "inner"])]].concat()
        },
        nightly: || few_nightly(matrix),
        ..Definition::DEFAULT
    },
    Definition {
        name: "cat",
        meaning: "a and then b, along an axis.",
        domain: "layout",
        inputs: &["a[rows..., a_cols]", "b[rows..., b_cols]"],
        outputs: &["out[rows..., cols]"],
        attributes: &[Attribute::axis("axis", 0)],
        sizes: &[("cols", "a_cols + b_cols")],
        formula: "where(@cols < a_cols, a[@rows, @cols], b[@rows, @cols - a_cols])",
        look_alikes: &[("puts b first", "where(@cols < b_cols, b[@rows, @cols], a[@rows, @cols - b_cols])")],
        quick: || {
            let along = |axis: u32, b: [usize; 3]| Template::new(Ragged).input("a", &[5, 7, 19]).input("b", &b).attribute("axis", axis);
            [few_quick(two), vec![along(1, [5, 4, 19]).needing(&["inner"]), along(2, [5, 7, 14]).needing(&["inner"])]].concat()
        },
        nightly: || few_nightly(two),
        ..Definition::DEFAULT
    },
    Definition {
        name: "pad",
        meaning: "x with more places before and after its last three axes. `pad` starts from the last, as in PyTorch.",
        domain: "layout",
        inputs: &["x[n...]"],
        outputs: &["out[padded...]"],
        attributes: &[
            Attribute::per_axis("pad", &["left", "right", "top", "bottom", "front", "back"], 0, Implied::ZerosAfter),
            Attribute::choice("mode", &["constant", "reflect", "replicate", "circular"]),
            Attribute::real("value", 0.0),
        ],
        measure: Some(Measure { names: &["padded", "depth", "height", "width"], values: padded }),
        sizes: &[("out_depth", "front + depth + back"), ("out_height", "top + height + bottom"), ("out_width", "left + width + right")],
        requires: &[(
            "mode % 2 * max(max(max(left, right) - width, max(top, bottom) - height), max(front, back) - depth) <= 0 - (mode == 1)",
            "a reflection must be shorter than its axis, and a circular padding no longer",
        )],
        formula: concat!(
            inside!("width", "@padded", "left"),
            inside!("height", "@padded // out_width", "top"),
            inside!("depth", "@padded // (out_width * out_height)", "front"),
            "plane = @padded // (out_width * out_height * out_depth)
            is_added = from_width != at_width or from_height != at_height or from_depth != at_depth
            where(mode == 0 and is_added, value, x[((plane * depth + from_depth) * height + from_height) * width + from_width])"
        ),
        look_alikes: &[("swaps left and right", "- left => - right")],
        quick: || {
            let modes = ["reflect", "replicate", "circular"].map(|mode| framed(Ragged, 9, 19).attribute("mode", mode));
            let deep = framed(Ragged, 9, 19).attribute("pad", "1,0,0,2,2,1").attribute("value", -1.5);
            [few_quick(framed), modes.into(), vec![deep]].concat()
        },
        nightly: || with_each(few_nightly(framed), "mode", &["replicate", "reflect", "constant"]),
        ..Definition::DEFAULT
    },
];

/// The result's shape, and x as [outer, rows, between, cols, inner].
fn swapped(sizes: &Sizes) -> Result<Vec<Vec<usize>>, String> {
    let (shape, [a, b]) = (sizes.first_shape(), ["axis0", "axis1"].map(|it| sizes.number(it)));
    let (first, second, mut result) = (a.min(b), a.max(b), shape.to_vec());
    if first == second {
        return Ok(vec![result, vec![], vec![], vec![], shape.to_vec()]);
    }
    result.swap(first, second);
    let parts = [first..first + 1, first + 1..second, second..second + 1, second + 1..shape.len()];
    Ok([result].into_iter().chain(parts.map(|part| shape[part].to_vec())).collect())
}

/// The result's shape, and the last three axes of x. Any that it lacks have one place.
fn padded(sizes: &Sizes) -> Result<Vec<Vec<usize>>, String> {
    let (shape, mut result, mut axes) =
        (sizes.first_shape(), sizes.first_shape().to_vec(), vec![vec![]; 3]);
    for (back, sides) in
        [["left", "right"], ["top", "bottom"], ["front", "back"]].into_iter().enumerate()
    {
        let added = sizes.number(sides[0]) + sizes.number(sides[1]);
        match shape.len().checked_sub(back + 1) {
            Some(axis) => (result[axis], axes[2 - back]) = (shape[axis] + added, vec![shape[axis]]),
            None if added > 0 => {
                return Err(format!("pad has more pairs than x has axes, {shape:?}"));
            }
            None => {}
        }
    }
    Ok([vec![result], axes].concat())
}

fn matrix(suite: Suite, rows: usize, cols: usize) -> Template {
    Template::new(suite).terms("x", &[rows, cols], Lines::unlimited(cols))
}

fn two(suite: Suite, rows: usize, cols: usize) -> Template {
    let lines = Lines::unlimited(cols);
    Template::new(suite).terms("a", &[rows, cols], lines).terms("b", &[rows / 2 + 1, cols], lines)
}

fn framed(suite: Suite, height: usize, width: usize) -> Template {
    let case = Template::new(suite).terms("x", &[2, 3, height, width], Lines::unlimited(width));
    case.attribute("pad", "1,3,2,0")
}
