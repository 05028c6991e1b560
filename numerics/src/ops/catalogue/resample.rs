//! Images on another grid. Libraries differ most in where they put a pixel's centre.

use congruence_schema::Suite::{self, Ragged, Special};

use super::windows::IMAGES;
use super::{Definition, Rounds};
use crate::draw::{Fill, Lines, Template, few_nightly, few_quick, with_each};
use crate::float::{ROUNDOFF, Rules};
use crate::tensor::index_of;
use crate::{Attribute, Call, Implied, Tensor, Truth};

const ALIGN_CORNERS: Attribute = Attribute::switch("align_corners", false);

/// The roundings of a kernel that works a coordinate out in f32.
const COORDINATE_ROUNDINGS: f64 = 4.0;

/// Lines that give `weight_AXIS`, a tap's weight at the distance `gap_AXIS`: linear, or Keys's cubic with a = −3/4.
macro_rules! weight {
    ($axis:literal) => {
        concat!(
            "near_",
            $axis,
            " = (1.25 * gap_",
            $axis,
            " - 2.25) * gap_",
            $axis,
            " * gap_",
            $axis,
            " + 1
            far_",
            $axis,
            " = ((-0.75 * gap_",
            $axis,
            " + 3.75) * gap_",
            $axis,
            " - 6) * gap_",
            $axis,
            " + 3
            weight_",
            $axis,
            " = where(taps == 2, 1 - gap_",
            $axis,
            ", where(gap_",
            $axis,
            " <= 1, near_",
            $axis,
            ", far_",
            $axis,
            "))\n"
        )
    };
}

/// Lines that give the tap `at_AXIS` and its weight. An output lies at above / below, which are whole numbers.
macro_rules! source {
    ($axis:literal, $tap:literal) => {
        concat!(
            "above_",
            $axis,
            " = where(align_corners, 2 * @out_",
            $axis,
            " * (",
            $axis,
            " - 1), ",
            "where(asymmetric, 2 * @out_",
            $axis,
            " * ",
            $axis,
            ", (2 * @out_",
            $axis,
            " + 1) * ",
            $axis,
            " - out_",
            $axis,
            "))
            below_",
            $axis,
            " = 2 * where(align_corners, max(out_",
            $axis,
            " - 1, 1), out_",
            $axis,
            ")
            at_",
            $axis,
            " = (above_",
            $axis,
            " + below_",
            $axis,
            ") // below_",
            $axis,
            " + @",
            $tap,
            " - taps // 2
            gap_",
            $axis,
            " = abs(at_",
            $axis,
            " * below_",
            $axis,
            " - above_",
            $axis,
            ") / below_",
            $axis,
            "
            nearest_",
            $axis,
            " = (2 * @out_",
            $axis,
            " + mode) * ",
            $axis,
            " // (2 * out_",
            $axis,
            ")\n",
            weight!($axis)
        )
    };
}

/// Lines that give the tap `at_AXIS` and its weight, from one coordinate of the grid.
macro_rules! sampled {
    ($axis:literal, $tap:literal, $coordinate:literal) => {
        concat!(
            "unit_",
            $axis,
            " = grid[@batch, @out_height, @out_width, ",
            $coordinate,
            "] + 1
            free_",
            $axis,
            " = where(align_corners, unit_",
            $axis,
            " * (",
            $axis,
            " - 1), unit_",
            $axis,
            " * ",
            $axis,
            " - 1) / 2
            # Outside the image, a border is flat.
            place_",
            $axis,
            " = where(padding_mode == 1 and mode < 2, clip(free_",
            $axis,
            ", 0.0, ",
            $axis,
            " - 1.0), free_",
            $axis,
            ")
            held_",
            $axis,
            " = clip(place_",
            $axis,
            ", -4194304.0, 4194304.0)
            tap_",
            $axis,
            " = whole(where(mode == 1, round(held_",
            $axis,
            "), floor(held_",
            $axis,
            "))) + @",
            $tap,
            " - (taps - 1) // 2
            gap_",
            $axis,
            " = abs(held_",
            $axis,
            " - tap_",
            $axis,
            ")
            period_",
            $axis,
            " = max(2 * (",
            $axis,
            " - align_corners), 1)
            turned_",
            $axis,
            " = (tap_",
            $axis,
            " % period_",
            $axis,
            " + period_",
            $axis,
            ") % period_",
            $axis,
            "
            mirrored_",
            $axis,
            " = min(turned_",
            $axis,
            ", period_",
            $axis,
            " - 1 + align_corners - turned_",
            $axis,
            ")
            at_",
            $axis,
            " = where(padding_mode == 0, tap_",
            $axis,
            ", where(padding_mode == 1, clip(tap_",
            $axis,
            ", 0, ",
            $axis,
            " - 1), mirrored_",
            $axis,
            "))\n",
            weight!($axis)
        )
    };
}

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "interpolate",
        meaning: "NCHW x, resized. Output i lies at (i + 1/2) · scale − 1/2, or with `asymmetric` at i · scale, as `nearest` always does.",
        domain: "resample",
        inputs: &[IMAGES],
        outputs: &["out[batch, channels, out_height, out_width]"],
        attributes: &[
            Attribute::per_axis("size", &["out_height", "out_width"], 1, Implied::Nothing),
            Attribute::choice("mode", &["nearest", "nearest-exact", "bilinear", "bicubic"]),
            ALIGN_CORNERS,
            Attribute::switch("asymmetric", false),
        ],
        sizes: &[("taps", "1 + (mode == 2) + 3 * (mode == 3)"), ("down", "taps"), ("across", "taps")],
        requires: &[
            ("align_corners + asymmetric <= (2 <= mode)", "only bilinear and bicubic take align_corners or asymmetric, and not both"),
            ("max((out_height + 4) * (height + 4), (out_width + 4) * (width + 4)) <= 1073741823", "an axis times its new size must be under 2^30"),
        ],
        formula: concat!(
            source!("height", "down"),
            source!("width", "across"),
            "pixel = x[@batch, @channels, clip(at_height, 0, height - 1), clip(at_width, 0, width - 1)]
            mixed = sum(weight_height * sum(weight_width * pixel, across), down)
            where(mode < 2, x[@batch, @channels, nearest_height, nearest_width], mixed)"
        ),
        look_alikes: &[
            ("pads with zeros", "clip(at_height, 0, height - 1), clip(at_width, 0, width - 1) => at_height, at_width"),
            ("has a = −1/2 in its cubic, as Pillow does", "1.25 * => 1.5 *
                - 2.25 => - 2.5
                -0.75 * => -0.5 *
                + 3.75 => + 2.5
                - 6) => - 4)
                + 3 => + 2"),
        ],
        truth: Some(interpolated),
        rounds: Rounds::InOutputDtype,
        quick: || {
            let case = |mode, size| image(Ragged, 7, 19).attributes(&[("mode", mode), ("size", size)]);
            let modes = [("nearest", "16,27"), ("nearest-exact", "16,13"), ("bicubic", "17,23"), ("bilinear", "5,11")];
            let aligned = [("bilinear", "align_corners"), ("bicubic", "align_corners"), ("bilinear", "asymmetric")];
            let aligned = aligned.map(|(mode, switch)| case(mode, "15,26").attribute(switch, true));
            [few_quick(enlarged), modes.map(|(mode, size)| case(mode, size)).into(), aligned.into()].concat()
        },
        nightly: || with_each(few_nightly(enlarged), "mode", &["bicubic", "bilinear", "nearest", "bilinear", "nearest"]),
        ..Definition::DEFAULT
    },
    Definition {
        name: "grid_sample",
        meaning: "NCHW x at each (x, y) of the grid, which runs from −1 to 1 across the image.",
        domain: "resample",
        inputs: &[IMAGES, "grid[batch, out_height, out_width, 2]"],
        outputs: &["out[batch, channels, out_height, out_width]"],
        attributes: &[
            Attribute::choice("mode", &["bilinear", "nearest", "bicubic"]),
            Attribute::choice("padding_mode", &["zeros", "border", "reflection"]),
            ALIGN_CORNERS,
        ],
        sizes: &[("taps", "2 - (mode == 1) + 2 * (mode == 2)"), ("down", "taps"), ("across", "taps")],
        formula: concat!(
            sampled!("height", "down", "1"),
            sampled!("width", "across", "0"),
            "pixel = x[@batch, @channels, at_height, at_width]
            sum(where(mode == 1, pixel, weight_height * weight_width * pixel), down, across)"
        ),
        look_alikes: &[("reads the grid as (y, x)", "@out_width, 1] => @out_width, 1 - 1]
            @out_width, 0] => @out_width, 1]")],
        truth: Some(sampled),
        rounds: Rounds::Never,
        quick: || {
            let settings = [("nearest", "zeros"), ("bicubic", "border"), ("bilinear", "reflection"), ("bilinear", "border"), ("bicubic", "reflection")];
            let others = settings.map(|(mode, padding)| warped(Ragged, 7, 19).attributes(&[("mode", mode), ("padding_mode", padding)]));
            [few_quick(warped), with_each(others.into(), "align_corners", &[true, false])].concat()
        },
        nightly: || few_nightly(warped),
        ..Definition::DEFAULT
    },
];

/// The formula has exact coordinates, and other kernels round theirs. That moves a result toward the
/// pixels around it, and where one of those is not finite it may take in any value.
fn interpolated(call: &Call, rules: Rules) -> Vec<Truth> {
    let ([height, width, mode], x, shape) =
        (call.numbers(["height", "width", "mode"]), call.floats("x"), call.output_shape());
    let widen = |(at, truth): (usize, Truth)| {
        let (index, plane) =
            (index_of(at, shape), &x[at / (shape[2] * shape[3]) * height * width..]);
        let axes = [(index[2], height, shape[2]), (index[3], width, shape[3])];
        let pixels = |rows: Vec<usize>, cols: Vec<usize>| {
            itertools::iproduct!(rows, cols).map(|(row, col)| f64::from(plane[row * width + col]))
        };
        if mode < 2 {
            let [rows, cols] = axes.map(|(place, from, to)| {
                let (centre, [from_f32, to_f32]) =
                    (place as f32 + mode as f32 / 2.0, [from, to].map(|it| it as f32));
                let rounded = [centre * (from_f32 / to_f32), centre / (to_f32 / from_f32)]
                    .map(|it| (it as usize).min(from - 1));
                [&rounded[..], &[(2 * place + mode) * from / (2 * to)]].concat()
            });
            let is_certain =
                pixels(rows, cols).all(|pixel| crate::tensor::same_value(pixel, truth.value));
            return if is_certain { Truth::exact(truth.value) } else { Truth::UNDEFINED };
        }
        let [rows, cols] = axes.map(|(place, from, to)| {
            let ends = [
                place * from / to,
                (2 * place + 1) * from / (2 * to),
                place * (from - 1) / (to - 1).max(1),
            ];
            let [least, most] =
                [ends.iter().min(), ends.iter().max()].map(|it| it.copied().unwrap_or(0));
            Vec::from_iter(least.saturating_sub(mode - 1)..from.min(most + mode))
        });
        let reach = (rows[rows.len() - 1] + cols[cols.len() - 1] + 2) as f64;
        let largest = pixels(rows, cols)
            .map(|it| if it.is_nan() { f64::INFINITY } else { it.abs() })
            .fold(0.0, f64::max);
        let moved = 3.0 * COORDINATE_ROUNDINGS * ROUNDOFF * reach * largest;
        if moved.is_finite() { truth.widened(moved) } else { Truth::UNDEFINED }
    };
    call.carried(rules).into_iter().enumerate().map(widen).collect()
}

/// Also admits what the grid gives when its coordinates are moved by a few roundings.
fn sampled(call: &Call, rules: Rules) -> Vec<Truth> {
    let mut truths = call.carried(rules);
    for signs in [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]] {
        let nudge = |(&x, sign): (&f32, &f32)| {
            x + sign * (COORDINATE_ROUNDINGS * ROUNDOFF) as f32 * (x.abs() + 1.0)
        };
        let grid = call.floats("grid").iter().zip(signs.iter().cycle()).map(nudge).collect();
        let grid = Tensor::from_f32(call.shape("grid"), grid).expect("the shape is unchanged");
        let moved = call
            .changed(vec![("x", call.first_input().clone()), ("grid", grid)], call.attributes());
        for (truth, other) in
            truths.iter_mut().zip(moved.expect("the shapes are unchanged").unrounded())
        {
            *truth = match (f64::from(other) - truth.value).abs() {
                gap if gap.is_finite() => truth.or_formula(Truth::exact(0.0).widened(2.0 * gap)),
                _ if crate::tensor::same_value(other.into(), truth.value) => *truth,
                _ => Truth::UNDEFINED,
            };
        }
    }
    truths
}

fn image(suite: Suite, height: usize, width: usize) -> Template {
    Template::new(suite).terms("x", &[2, 3, height, width], Lines::of(width))
}

fn enlarged(suite: Suite, height: usize, width: usize) -> Template {
    let (height, width) = (height % 16 + 8, width % 16 + 8);
    let size = format!("{},{}", 2 * height, 2 * width + usize::from(suite != Suite::Normal));
    image(suite, height, width).attribute("size", size.as_str()).attribute("mode", "bilinear")
}

/// Some of the grid lies outside the image.
fn warped(suite: Suite, height: usize, width: usize) -> Template {
    let case = image(suite, height, width).in_suite(Special, "x", Fill::Sprinkled);
    case.filled("grid", &[2, 11, 17, 2], Fill::Uniform(-1.25, 1.25))
}
