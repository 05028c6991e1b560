//! Filters over a window around each voxel: separable sums, the median, and morphology.

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special};
use rayon::prelude::*;

use super::{
    Definition, IMAGE, Measure, Rounds, SIDES, nightly, offset_of, place_of, quick, rank, scan,
};
use crate::draw::{Fill, Pixels, Template, VALUE_SUITES, with_each};
use crate::float::{Rules, UNDERFLOW, growth};
use crate::ops::geometry::Sizes;
use crate::ops::row::Row;
use crate::{Attribute, Call, Tensor, Truth};

const MODES: [&str; 5] = ["reflect", "constant", "nearest", "wrap", "mirror"];
const MODE: Attribute = Attribute::choice("mode", &MODES);
const SIZE: Attribute = Attribute::whole("size", 1, 3);
const TAPS: [&str; 3] = ["taps_depth", "taps_height", "taps_width"];

/// The place that is read so many steps along an axis, under the rule for its edges.
macro_rules! reached {
    ($axis:literal, $($steps:expr),+) => {
        concat!(
            "where(mode == 1, @", $axis, $($steps,)+ ", beyond(@", $axis, $($steps,)+ ", ", $axis,
            ", choose(mode, 3, 0, 1, 2, 4)))"
        )
    };
}

/// The same for the tap of a separable filter.
macro_rules! tapped {
    ($axis:literal) => {
        reached!($axis, " + @taps_", $axis, " - taps_", $axis, " // 2")
    };
}

/// Lines that give the steps `NAME_depth` and so on to the tap of an axis's number, and whether it `NAME_counts`.
macro_rules! tap {
    ($name:literal, $axis:literal, $sign:literal, $otherwise:literal) => {
        concat!(
            $name,
            "_depth = ",
            $sign,
            "(@",
            $axis,
            " // taps_width // taps_height - taps_depth // 2)\n",
            $name,
            "_height = ",
            $sign,
            "(@",
            $axis,
            " // taps_width % taps_height - taps_height // 2)\n",
            $name,
            "_width = ",
            $sign,
            "(@",
            $axis,
            " % taps_width - taps_width // 2)\n",
            $name,
            "_mark = footprint[@",
            $axis,
            " // taps_width // taps_height, @",
            $axis,
            " // taps_width % taps_height, @",
            $axis,
            " % taps_width]\n",
            $name,
            "_counts = ",
            $name,
            "_mark > 0 or not exists(",
            $name,
            "_mark)",
            $otherwise,
            "\n"
        )
    };
}

/// Those lines, and one that gives the value `NAME` there.
macro_rules! grey {
    ($name:literal, $axis:literal, $sign:literal) => {
        concat!(
            tap!($name, $axis, $sign, ""),
            $name,
            "_read = x[",
            reached!("depth", " + ", $name, "_depth"),
            ",\n",
            reached!("height", " + ", $name, "_height"),
            ",\n",
            reached!("width", " + ", $name, "_width"),
            "]\n",
            $name,
            " = where(exists(",
            $name,
            "_read), ",
            $name,
            "_read, cval)\n"
        )
    };
}

/// The same for a mask, which gives `is_set`.
macro_rules! binary {
    ($sign:literal) => {
        concat!(
            tap!("own", "taps", $sign, " and\nown_depth * own_depth + own_height * own_height + own_width * own_width <= connectivity"),
            "read = x[@depth + own_depth, @height + own_height, @width + own_width]
            is_set = read > 0 or (border_value and not exists(read))\n"
        )
    };
}

const SEPARABLE: Definition = Definition {
    attributes: &[MODE],
    // A kernel stores the image between its passes.
    rounds: Rounds::InOutputDtype,
    truth: Some(in_any_order),
    look_alikes: &[
        (
            "turns the weights about, as a convolution does",
            "+ @taps_width - taps_width // 2 => - @taps_width + taps_width // 2
            + @taps_height - taps_height // 2 => - @taps_height + taps_height // 2",
        ),
        ("centres an even filter on the earlier voxel", "taps_width // 2 => (taps_width - 1) // 2"),
    ],
    ..IMAGE
};

/// A window is a footprint's shape, or else has `size` along each axis of x.
fn window(sizes: &Sizes, size: usize) -> Result<Vec<Vec<usize>>, String> {
    let rank = rank(sizes)?;
    match sizes.shape("footprint") {
        Some(shape) if shape.len() > rank => {
            Err(format!("footprint has more axes than the {rank} of x"))
        }
        _ => Ok(vec![vec![size; rank - 2], vec![size], vec![size]]),
    }
}

const WINDOWED: Definition = Definition {
    inputs: &[
        "x[depth..., height, width]",
        "footprint?[taps_depth..., taps_height, taps_width]: bool",
    ],
    outputs: &["out[depth..., height, width]"],
    attributes: &[SIZE, MODE, Attribute::real("cval", 0.0)],
    sizes: &[("taps", "taps_depth * taps_height * taps_width"), ("others", "taps")],
    measure: Some(Measure { names: &TAPS, values: |sizes| window(sizes, sizes.number("size")) }),
    requires: &[("taps <= 4096", "a window has at most 4,096 places, not {taps}")],
    check: |call| match call.input("footprint").is_some_and(|it| it.values().all(|it| it == 0.0)) {
        true => Err("footprint has no element that is true".to_owned()),
        false => Ok(()),
    },
    image_axes: 3,
    quick: || {
        let [volume, image] = quick(noisy).try_into().expect("there are two");
        vec![volume, shaped(image, &[4, 3]).attribute("mode", "constant").attribute("cval", 0.5)]
    },
    nightly: || {
        let even = noisy(Ragged, &[33, 31]).attribute("size", 4);
        let cases = with_each(
            nightly(noisy),
            "mode",
            &["mirror", "wrap", "nearest", "reflect", "constant"],
        );
        [cases, vec![even, shaped(noisy(Ragged, &[5, 3, 67]), &[3, 2, 3])]].concat()
    },
    ..IMAGE
};

const BINARY: Definition = Definition {
    inputs: &["x[depth..., height, width]: bool", WINDOWED.inputs[1]],
    outputs: &["out[depth..., height, width]: bool"],
    attributes: &[Attribute::whole("connectivity", 1, 1), Attribute::switch("border_value", false)],
    sizes: &[WINDOWED.sizes[0]],
    measure: Some(Measure { names: &TAPS, values: |sizes| window(sizes, 3) }),
    prepare: Definition::DEFAULT.prepare,
    quick: || {
        let [volume, image] = quick(mask).try_into().expect("there are two");
        vec![volume, shaped(image, &[2, 3]).attribute("border_value", true)]
    },
    nightly: || {
        let ragged = [[7, 9, 17], [11, 13, 9]].map(|shape| mask(Ragged, &shape));
        let others = [
            mask(Ragged, &[2, 1, 257]).attribute("border_value", true),
            mask(Special, &[9, 11, 13]),
            shaped(mask(Ragged, &[5, 17, 13]), &[3, 2, 3]),
        ];
        [with_each(ragged.into(), "connectivity", &[2, 3]), others.into()].concat()
    },
    ..WINDOWED
};

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "separable2d",
        meaning: "A filter along each axis of an image, as SciPy's ndimage.correlate1d gives it. `mode` says what lies past an edge, and `constant` is zero.",
        inputs: &["x[rows..., height, width]", "along_height[taps_height]", "along_width[taps_width]"],
        outputs: &["out[rows..., height, width]"],
        scratch: &["down[rows..., height, width]"],
        formula: concat!(
            "down = sum(along_height * x[@rows, ", tapped!("height"), ", @width], taps_height)
            sum(along_width * down[@rows, @height, ", tapped!("width"), "], taps_width)"
        ),
        image_axes: 2,
        row: Some(|call| Row::last(call, &["x"], 2)),
        quick: || vec![separated(Normal, &[2, 32, 32], &[5, 5]), separated(Ragged, &[3, 19, 21], &[3, 4]).attribute("mode", "nearest")],
        nightly: || edges(separated(Ragged, &[67, 3, 5], &[9, 3]), |suite| separated(suite, &[5, 15, 17], &[3, 5])),
        ..SEPARABLE
    },
    Definition {
        name: "separable3d",
        meaning: "As separable2d, in a volume.",
        inputs: &["x[rows..., depth, height, width]", "along_depth[taps_depth]", "along_height[taps_height]", "along_width[taps_width]"],
        outputs: &["out[rows..., depth, height, width]"],
        scratch: &["through[rows..., depth, height, width]", "down[rows..., depth, height, width]"],
        formula: concat!(
            "through = sum(along_depth * x[@rows, ", tapped!("depth"), ", @height, @width], taps_depth)
            down = sum(along_height * through[@rows, @depth, ", tapped!("height"), ", @width], taps_height)
            sum(along_width * down[@rows, @depth, @height, ", tapped!("width"), "], taps_width)"
        ),
        image_axes: 3,
        row: Some(|call| Row::last(call, &["x"], 3)),
        quick: || vec![separated(Normal, &[2, 8, 8, 16], &[3, 5, 5]), separated(Ragged, &[2, 7, 9, 11], &[3, 5, 2]).attribute("mode", "constant")],
        nightly: || edges(separated(Ragged, &[35, 2, 3, 5], &[7, 1, 3]), |suite| separated(suite, &[3, 5, 7, 11], &[3, 3, 3])),
        ..SEPARABLE
    },
    Definition {
        name: "median_filter",
        meaning: "The median of the window around each voxel of an image or a volume. Of an even count it is the higher of the middle two. The window is `footprint`, or has `size` along each axis.",
        formula: concat!(
            grey!("own", "taps", ""),
            grey!("other", "others", ""),
            "is_high = count(other_counts and other <= own, others) > count(other_counts, others) // 2
            min(where(own_counts and is_high, own, inf), taps)"
        ),
        look_alikes: &[
            ("takes the lower of the middle two", "count(other_counts, others) // 2 => (count(other_counts, others) - 1) // 2"),
            ("takes the value after the median", "> count(other_counts, others) // 2 => > count(other_counts, others) // 2 + 1"),
            ("leaves out what lies past an edge", "other_counts = other_mark > 0 or not exists(other_mark) => other_counts = (other_mark > 0 or not exists(other_mark)) and exists(x[@depth + other_depth, @height + other_height, @width + other_width])"),
        ],
        direct: Some(|call| each_window(call, 1, |values| median(values).unwrap_or(f32::INFINITY))),
        truth: Some(|call, _| each_window(call, 1, |values| chosen(values, median))),
        ..WINDOWED
    },
    Definition {
        name: "grey_erosion",
        meaning: "The least value in the window around each voxel, which is as median_filter's.",
        formula: concat!(grey!("own", "taps", ""), "min(where(own_counts, own, inf), taps)"),
        look_alikes: &[
            ("takes the greatest value", "min(where(own_counts, own, inf) => max(where(own_counts, own, -inf)"),
            ("turns the footprint about", "= (@taps => = -(@taps"),
        ],
        truth: Some(|call, _| each_window(call, 1, |values| chosen(values, |it| it.iter().copied().reduce(f32::min)))),
        ..WINDOWED
    },
    Definition {
        name: "grey_dilation",
        meaning: "The greatest value in the window around each voxel. The window is grey_erosion's turned about, so that the two make an opening.",
        formula: concat!(grey!("own", "taps", "-"), "max(where(own_counts, own, -inf), taps)"),
        look_alikes: &[
            ("does not turn the footprint about, as a maximum filter does not", "= -(@taps => = (@taps"),
            ("starts its maximum from zero", "own, -inf) => max(own, 0), 0)"),
        ],
        truth: Some(|call, _| each_window(call, -1, |values| chosen(values, |it| it.iter().copied().reduce(f32::max)))),
        ..WINDOWED
    },
    Definition {
        name: "binary_erosion",
        meaning: "Whether the whole window around each voxel of a mask is set. That is `footprint`, or else the neighbours that differ along at most `connectivity` axes. Past an edge lies border_value.",
        formula: concat!(binary!(""), "count(own_counts and not is_set, taps) == 0"),
        look_alikes: &[("turns the footprint about", "= (@taps => = -(@taps"), ("dilates", "not is_set, taps) == 0 => is_set, taps) > 0")],
        ..BINARY
    },
    Definition {
        name: "binary_dilation",
        meaning: "Whether any of the window around each voxel of a mask is set. The window is binary_erosion's turned about.",
        formula: concat!(binary!("-"), "count(own_counts and is_set, taps) > 0"),
        look_alikes: &[("does not turn the footprint about", "= -(@taps => = (@taps"), ("erodes", "is_set, taps) > 0 => not is_set, taps) == 0")],
        ..BINARY
    },
];

/// Which axis goes first decides what cancels before it is rounded. So each rounding is charged at the size that the
/// result has with no sign in any input.
fn in_any_order(call: &Call, rules: Rules) -> Vec<Truth> {
    let unsigned =
        |x: &Tensor| Tensor::from_f32(x.shape(), x.values().map(|it| it.abs() as f32).collect());
    let inputs = call.inputs().map(|(name, x)| (name, unsigned(x).expect("it has that shape")));
    let sizes =
        call.changed(inputs.collect(), call.attributes()).expect("it has the same shapes").in_f64();
    let filters = || call.inputs().skip(1).map(|it| it.1);
    let (taps, stores) =
        (filters().map(Tensor::len).sum::<usize>(), filters().count() as f64 - 1.0);
    let gain: f64 = filters().map(|it| it.values().map(f64::abs).sum::<f64>().max(1.0)).product();
    let relative = growth(taps as u32) + stores * rules.step();
    let least =
        gain * (stores * rules.stored(Truth::exact(0.0)).allowance + taps as f64 * UNDERFLOW);
    let truth = |(value, size): (f64, f64)| match size.is_finite() && size > f32::MAX.into() {
        true => Truth::UNDEFINED,
        false => Truth::exact(value).widened(relative * size + least),
    };
    call.in_f64().into_iter().zip(sizes).map(truth).collect()
}

/// The place that a mode reads for one that may be past an edge.
fn within(place: i64, side: i64, mode: usize) -> i64 {
    let folded = |period: i64, repeats: i64| {
        place.rem_euclid(period).min(period - repeats - place.rem_euclid(period))
    };
    match MODES[mode] {
        "reflect" => folded(2 * side, 1),
        "mirror" => folded((2 * side - 2).max(1), 0),
        "nearest" => place.clamp(0, side - 1),
        "wrap" => place.rem_euclid(side),
        _ => place,
    }
}

/// A result for each voxel, from its window's values. A `sign` of −1 turns the window about.
fn each_window<T: Send>(call: &Call, sign: i64, result: impl Fn(&[f32]) -> T + Sync) -> Vec<T> {
    let (sides, taps, [mode]) = (call.numbers(SIDES), call.numbers(TAPS), call.numbers(["mode"]));
    let (x, cval, footprint) = (call.floats("x"), call.real("cval"), call.input("footprint"));
    let counted =
        (0..taps.iter().product()).filter(|&tap| footprint.is_none_or(|it| it.bits(tap) != 0));
    let steps = |tap| {
        [0, 1, 2].map(|axis| sign * (place_of(tap, taps)[axis] as i64 - taps[axis] as i64 / 2))
    };
    let steps = Vec::from_iter(counted.map(steps));
    let of_voxel = |values: &mut Vec<f32>, at: usize| {
        let centre = place_of(at, sides);
        let read = |step: &[i64; 3]| {
            let place = [0, 1, 2].map(|axis| centre[axis] as i64 + step[axis]);
            let past = || {
                offset_of(
                    [0, 1, 2].map(|axis| within(place[axis], sides[axis] as i64, mode)),
                    sides,
                )
            };
            offset_of(place, sides).or_else(past).map_or(cval, |at| x[at])
        };
        values.clear();
        values.extend(steps.iter().map(read));
        result(values)
    };
    (0..x.len()).into_par_iter().map_init(Vec::new, of_voxel).collect()
}

/// NaN is the largest, and never the result. Of zeros it is the first, as the formula's is.
fn median(values: &[f32]) -> Option<f32> {
    let mut numbers = Vec::from_iter(values.iter().copied().filter(|it| !it.is_nan()));
    let middle = Some(values.len() / 2).filter(|&it| it < numbers.len())?;
    let middle = *numbers.select_nth_unstable_by(middle, f32::total_cmp).1;
    values.iter().copied().find(|&it| it == middle)
}

/// SciPy leaves the result open where a window has a NaN, and libraries differ.
fn chosen(values: &[f32], choose: fn(&[f32]) -> Option<f32>) -> Truth {
    choose(values)
        .filter(|_| !values.iter().any(|it| it.is_nan()))
        .map_or(Truth::UNDEFINED, Truth::exact)
}

fn noisy(suite: Suite, shape: &[usize]) -> Template {
    scan(suite, "x", shape, Pixels::Intensities).in_suite(Special, "x", Fill::Sprinkled)
}

fn mask(suite: Suite, shape: &[usize]) -> Template {
    // Nothing would be left of a chessboard.
    scan(suite, "x", shape, Pixels::Mask).in_suite(
        Special,
        "x",
        Fill::Each(|stream, _| f64::from(stream.below(8) > 2)),
    )
}

/// Adds a footprint with holes, which has its first place and not its last.
fn shaped(case: Template, shape: &[usize]) -> Template {
    let marks = Fill::Sized(|stream, _, count| {
        (0..count).map(|at| f64::from(at == 0 || at + 1 < count && !stream.one_in(3))).collect()
    });
    case.filled("footprint", shape, marks)
}

/// The weights are a lopsided bell. Where the suite cancels they sum to zero, as a derivative's do.
fn separated(suite: Suite, shape: &[usize], taps: &[usize]) -> Template {
    let weights = match suite {
        Cancelling => Fill::Sized(|stream, _, count| {
            let samples = Vec::from_iter((0..count).map(|_| stream.sample()));
            samples
                .iter()
                .map(|it| it - samples.iter().sum::<f64>() / count.max(2) as f64)
                .collect()
        }),
        _ => Fill::Sized(|stream, _, count| {
            let bell = |at: usize| {
                libm::exp(-(4.0 * (at as f64 + 0.5) / count as f64 - 2.0).powi(2) / 2.0)
            };
            (0..count).map(|at| bell(at) * (0.5 + stream.uniform()) * 2.0 / count as f64).collect()
        }),
    };
    let names = ["along_depth", "along_height", "along_width"][3 - taps.len()..].iter();
    names
        .zip(taps)
        .fold(noisy(suite, shape), |case, (name, &taps)| case.filled(name, &[taps], weights))
}

/// A filter that is longer than its image under each rule, and each value suite.
fn edges(small: Template, case: fn(Suite) -> Template) -> Vec<Template> {
    [
        with_each(vec![small; 5], "mode", &MODES),
        with_each(VALUE_SUITES.map(case).into(), "mode", &MODES[2..]),
    ]
    .concat()
}
