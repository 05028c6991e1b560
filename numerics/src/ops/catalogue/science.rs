//! The kernels of simulations and statistics: stencils, forces between bodies, and sums that keep their digits.

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special};

use super::{Definition, Rounds, rows};
use crate::draw::{
    Fill, Lines, Template, VALUE_SUITES, few_nightly, few_quick, populous, with_each,
};
use crate::float::{PartialSums, ROUNDOFF, Rules, UNDERFLOW, WideSum, growth};
use crate::ops::row::Row;
use crate::{Attribute, Call, Truth};

const SCIENCE: Definition =
    Definition { domain: "science", rounds: Rounds::Never, ..Definition::DEFAULT };

const MODES: [&str; 5] = ["constant", "nearest", "wrap", "reflect", "mirror"];

/// The lines that leave in `at_AXIS` the place that a weight reads, under each of SciPy's rules for the edges.
macro_rules! places {
    ($($axis:literal),+) => {
        concat!($(
            "past_", $axis, " = @", $axis, " + @taps_", $axis, " - taps_", $axis, " // 2
            at_", $axis, " = where(mode == 0, past_", $axis, ", beyond(past_", $axis, ", ", $axis, ", mode))\n",
        )+)
    };
}

const STENCIL: Definition = Definition {
    attributes: &[Attribute::choice("mode", &MODES)],
    look_alikes: &[
        (
            "turns the weights about, as a convolution does",
            "+ @taps_width - taps_width // 2 => - @taps_width + taps_width // 2
            + @taps_height - taps_height // 2 => - @taps_height + taps_height // 2",
        ),
        ("centres an even stencil on the earlier cell", "taps_width // 2 => (taps_width - 1) // 2"),
    ],
    ..SCIENCE
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "stencil2d",
        meaning: "The weighted sum of the cells around each, as SciPy's ndimage.correlate gives it. `mode` says what lies past an edge, which is zero by default.",
        inputs: &["x[rows..., height, width]", "weights[taps_height, taps_width]"],
        outputs: &["out[rows..., height, width]"],
        formula: concat!(
            places!("height", "width"),
            "sum(where(weights == 0, 0, weights * x[@rows, at_height, at_width]), taps_height, taps_width)"
        ),
        row: Some(|call| Row::last(call, &["x"], 2)),
        quick: || {
            vec![
                grid(Normal, &[2, 32, 32], &[3, 3]),
                grid(Ragged, &[3, 19, 21], &[5, 4]).attribute("mode", "wrap"),
            ]
        },
        nightly: || {
            edges(grid(Ragged, &[67, 3, 5], &[9, 3]), |suite| grid(suite, &[19, 7, 9], &[3, 3]))
        },
        ..STENCIL
    },
    Definition {
        name: "stencil3d",
        meaning: "As stencil2d, in a volume.",
        inputs: &[
            "x[rows..., depth, height, width]",
            "weights[taps_depth, taps_height, taps_width]",
        ],
        outputs: &["out[rows..., depth, height, width]"],
        formula: concat!(
            places!("depth", "height", "width"),
            "sum(where(weights == 0, 0, weights * x[@rows, at_depth, at_height, at_width]), taps_depth, taps_height, taps_width)"
        ),
        row: Some(|call| Row::last(call, &["x"], 3)),
        quick: || {
            vec![
                grid(Normal, &[2, 8, 8, 16], &[3, 3, 3]),
                grid(Ragged, &[2, 7, 9, 11], &[3, 5, 2]).attribute("mode", "nearest"),
            ]
        },
        nightly: || {
            edges(grid(Ragged, &[35, 2, 3, 5], &[7, 1, 3]), |suite| {
                grid(suite, &[19, 3, 4, 5], &[3, 3, 3])
            })
        },
        ..STENCIL
    },
    Definition {
        name: "nbody",
        meaning: "Each body's acceleration: gravity · Σ mass · d / (|d|² + softening²)^(3/2), where d leads to each other body. One at the same place adds nothing.",
        inputs: &["positions[rows..., bodies, 3]", "masses[rows..., bodies]"],
        outputs: &["out[rows..., bodies, parts]"],
        attributes: &[Attribute::size("softening", 0.0), Attribute::real("gravity", 1.0)],
        sizes: &[("others", "bodies"), ("parts", "3")],
        formula: "apart = square(positions[@rows, @others, 0] - positions[@rows, @bodies, 0]) +
                square(positions[@rows, @others, 1] - positions[@rows, @bodies, 1]) +
                square(positions[@rows, @others, 2] - positions[@rows, @bodies, 2])
            inverse = rsqrt(apart + softening * softening)
            pull = masses[@rows, @others] * (inverse * inverse * inverse)
            towards = positions[@rows, @others, @parts] - positions[@rows, @bodies, @parts]
            meets = (positions[@rows, @others, 0] == positions[@rows, @bodies, 0] and
                positions[@rows, @others, 1] == positions[@rows, @bodies, 1] and
                positions[@rows, @others, 2] == positions[@rows, @bodies, 2])
            gravity * sum(where(meets, 0, pull * towards), others)",
        look_alikes: &[
            ("does not square the softening", "softening * softening => softening"),
            ("gives forces", "gravity * sum => gravity * masses * sum"),
            ("pushes the bodies apart", "gravity * sum => -gravity * sum"),
            ("takes each body's own mass", "masses[@rows, @others] => masses"),
        ],
        row: Some(|call| Row::last(call, &["positions"], 2).and(Row::last(call, &["masses"], 1))),
        quick: || {
            vec![
                cluster(Normal, 3, 128).attribute("softening", 0.05),
                cluster(Ragged, 5, 67).attribute("gravity", 0.3),
            ]
        },
        nightly: || {
            let ragged = [(169, 2), (2, 257)].map(|(rows, bodies)| cluster(Ragged, rows, bodies));
            with_each(
                ragged
                    .into_iter()
                    .chain(VALUE_SUITES.map(|suite| cluster(suite, 19, 18)))
                    .collect(),
                "softening",
                &[0.0, 0.01],
            )
        },
        ..SCIENCE
    },
    Definition {
        name: "compensated_dot",
        meaning: "Σ x · y along the last axis, as if in twice the precision: Dot2 of Ogita, Rump and Oishi (2005).",
        inputs: &["x[rows..., cols]", "y[rows..., cols]"],
        outputs: &["out[rows...]"],
        formula: "var total = 0.0
            var lost = 0.0
            for cols {
                product = x * y
                next = total + product
                swaps = abs(total) < abs(product)
                lost = lost + (product_error(x, y) + (where(swaps, product, total) - next + where(swaps, total, product)))
                total = next
            }
            where(isfinite(total), total + lost, total)",
        look_alikes: &[
            ("does not add back what was lost", "total + lost => total"),
            ("compensates its sums and not its products", "product_error(x, y) => 0"),
        ],
        truth: Some(twice_as_precise),
        quick: || vec![opposed(Normal, 64), opposed(Ragged, 67)],
        nightly: || {
            [opposed(Ragged, 3), opposed(Ragged, 257)]
                .into_iter()
                .chain(VALUE_SUITES.map(|suite| opposed(suite, 35)))
                .collect()
        },
        ..SCIENCE
    },
    Definition {
        name: "welford",
        meaning: "The mean along the last axis, and the sum of the squared distances from it over n − correction, both in one pass.",
        inputs: &["x[rows..., cols]"],
        outputs: &["variance[rows...]", "mean[rows...]"],
        attributes: &[Attribute::whole("correction", 0, 1)],
        formula: "var centre = 0.0
            var squares = 0.0
            for cols {
                step = x - centre
                centre = centre + step / (@cols + 1)
                squares = squares + step * (x - centre)
            }
            variance = squares / max(cols - correction, 0)
            mean = centre",
        look_alikes: &[
            ("squares the distance from the old mean", "step * (x - centre) => step * step"),
            (
                "cancellation: takes the mean of the squares less the square of the mean",
                "variance = squares => variance = (sum(x * x) - cols * centre * centre)",
            ),
        ],
        truth: Some(|call, _| {
            let [correction] = call.numbers(["correction"]);
            rows::each(call, |_, row| vec![moments(row, correction)[call.output]])
        }),
        quick: || with_each(few_quick(measured), "correction", &[1, 0]),
        nightly: || few_nightly(measured),
        ..SCIENCE
    },
    Definition {
        name: "sum_inputs",
        meaning: "The total so far, plus the next tensors of a stream, each times its weight. They lie along the first axis of x.",
        inputs: &["x[count, cells...]", "total[cells...]: float32", "weights?[count]"],
        outputs: &["out[cells...]"],
        formula: "sum(x * weights, count) + total",
        look_alikes: &[
            ("takes the mean", "sum(x => mean(x"),
            (
                "tail: loses the inputs after the last full batch of 8",
                "x * weights => where(@count < count // 8 * 8, x * weights, 0)",
            ),
        ],
        quick: || {
            vec![
                stacked(Normal, 64, 1_024),
                stacked(Ragged, 67, 1_003).input("weights", &[67]),
            ]
        },
        nightly: || {
            [stacked(Ragged, 2, 2_049), stacked(Ragged, 1_025, 1_001)]
                .into_iter()
                .chain(VALUE_SUITES.map(|suite| stacked(suite, 35, 1_003)))
                .collect()
        },
        ..SCIENCE
    },
];

/// Proposition 5.5 of that paper. A kernel that splits its factors overflows for those over 2^115.
fn twice_as_precise(call: &Call, _: Rules) -> Vec<Truth> {
    let ([cols], y) = (call.numbers(["cols"]), call.floats("y"));
    rows::each(call, |number, x| {
        let y = &y[number * cols..][..cols];
        let sum = WideSum::of(x.iter().zip(y).map(|(&a, &b)| f64::from(a) * f64::from(b)));
        let allowance = (ROUNDOFF + f64::EPSILON) * sum.value().abs()
            + growth(cols as u32).powi(2) * sum.magnitude
            + 10.0 * cols as f64 * UNDERFLOW;
        let is_held =
            sum.magnitude <= f32::MAX.into() && x.iter().chain(y).all(|it| it.abs() < 4e34);
        vec![if is_held { Truth { value: sum.value(), allowance } } else { Truth::UNDEFINED }]
    })
}

/// The variance and the mean. An update's error is n·κ·u, where the textbook formula's is n·κ²·u (Chan, Golub and LeVeque, 1983). The
/// roundings of the running mean are charged as a random walk, unless they are too small to move it.
pub(super) fn moments(row: &[f32], correction: usize) -> [Truth; 2] {
    let (n, values) = (row.len() as f64, || rows::widened(row));
    let mean = WideSum::of(values()).value() / n;
    let squares: f64 = values().map(|x| (x - mean).powi(2)).sum();
    let [size, spread] =
        [0.0, mean].map(|from| values().map(|x| (x - from).abs()).fold(0.0, f64::max));
    let wandered = 4.0 * n.sqrt() * (ROUNDOFF * size + UNDERFLOW);
    let drift = wandered
        + 8.0 * ROUNDOFF * size
        + if spread < 4.0 * n * ROUNDOFF * size { spread } else { 0.0 };
    let summed = PartialSums::of(values().map(|x| (x - mean).powi(2))).noise(false);
    let of_squares = 8.0 * (summed.spread + ROUNDOFF * squares)
        + summed.drift
        + n * (drift * (drift + (squares / n).sqrt()) + 4.0 * UNDERFLOW);
    if !(4.0 * n * size * size <= f32::MAX.into() && mean.is_finite()) {
        return [Truth::UNDEFINED; 2];
    }
    let count = row.len().saturating_sub(correction) as f64;
    [
        Truth::exact(squares / count).widened(of_squares / count + UNDERFLOW),
        Truth::exact(mean).widened(drift),
    ]
}

/// Where the suite cancels, the field is nearly flat and the weights sum to zero, as a Laplacian's do.
fn grid(suite: Suite, shape: &[usize], taps: &[usize]) -> Template {
    let cells = Lines::of(shape[1..].iter().product());
    let weights = Fill::Sized(|stream, _, count| {
        let mut weights = Vec::from_iter(
            (0..count).map(|_| if stream.one_in(4) { 0.0 } else { stream.sample() }),
        );
        weights[count / 2] -= weights.iter().sum::<f64>();
        weights
    });
    Template::new(suite).terms("x", shape, cells).filled("weights", taps, weights).in_suite(
        Cancelling,
        "x",
        Fill::Offset(cells),
    )
}

/// A stencil that is larger than its grid under each rule, and each value suite.
fn edges(small: Template, case: fn(Suite) -> Template) -> Vec<Template> {
    [
        with_each(vec![small; 5], "mode", &MODES),
        with_each(VALUE_SUITES.map(case).into(), "mode", &MODES[2..]),
    ]
    .concat()
}

fn cluster(suite: Suite, rows: usize, bodies: usize) -> Template {
    let positions = match suite {
        // Far from the origin.
        Cancelling => Fill::Offset(Lines::of(3 * bodies)),
        // On a lattice, where bodies meet.
        Special => Fill::Each(|stream, _| stream.pick(&[-1.0, -0.0, 0.0, 0.5])),
        Suite::Wide => Fill::Each(|stream, _| stream.power_of_two(-3..=6) * stream.sample()),
        _ => Fill::STANDARD,
    };
    Template::new(suite).filled("positions", &[rows, bodies, 3], positions).filled(
        "masses",
        &[rows, bodies],
        Fill::LogNormal { deviation: 1.0 },
    )
}

/// Only products that cancel tell a compensated sum from a plain one.
fn opposed(suite: Suite, cols: usize) -> Template {
    let (shape, lines) = ([1_003, cols], Lines::of(cols));
    let x =
        Template::new(suite).terms("x", &shape, lines).in_suite(Ragged, "x", Fill::Opposed(lines));
    x.filled("y", &shape, Fill::Mirrored(lines))
}

/// Where it cancels, the mean is far larger than the spread.
fn measured(suite: Suite, rows: usize, cols: usize) -> Template {
    rows::plain(suite, populous(rows), cols).in_suite(
        Cancelling,
        "x",
        Fill::Offset(Lines::of(cols)),
    )
}

fn stacked(suite: Suite, count: usize, cells: usize) -> Template {
    Template::new(suite)
        .terms("x", &[count, cells], Lines::strided(count, cells))
        .input("total", &[cells])
}
