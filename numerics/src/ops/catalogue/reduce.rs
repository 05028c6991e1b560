//! Reductions along an axis.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged, Sparse, Special};
use rayon::prelude::*;

use super::{AXIS, Definition, Rounds, rows};
use crate::draw::{
    Fill, Lines, MASKED, Numbers, Stream, Template, few_nightly, few_quick, over_two_axes,
    populous, with_each,
};
use crate::float::{Noise, PartialSums, Rules, WideSum, any_order_agrees, rounding_variance};
use crate::{Attribute, Call, Truth};

const REDUCTION: Definition = Definition {
    domain: "reduction",
    inputs: &["x[rows..., cols]"],
    outputs: &["out[rows...]"],
    attributes: &[AXIS],
    quiet: &["axis"],
    rounds: Rounds::Never,
    order_blind: |call| rows::of(call).all(|row| any_order_agrees(rows::widened(row))),
    quick: || templates(0.0),
    nightly: || nightly_sums(Lines::unlimited),
    ..Definition::DEFAULT
};

/// The same, with fewer cases.
pub(super) const LIGHT_REDUCTION: Definition = Definition {
    order_blind: |_| false,
    quick: || light_quick(rows::reduced),
    nightly: || few_nightly(rows::reduced),
    ..REDUCTION
};

const SPREAD: Definition = Definition {
    attributes: &[AXIS, Attribute::whole("correction", 0, 1)],
    look_alikes: &[
        ("divides by n, whatever the correction", "max(cols - correction, 0) => cols"),
        ("divides by n − 1, whatever the correction", "max(cols - correction, 0) => (cols - 1)"),
        (
            "cancellation: subtracts the squared mean from the mean square",
            "sum(centred * centred) => (sum(x * x) - sum(x) * mean(x))",
        ),
    ],
    quick: || {
        let shifted = Fill::Normal { mean: 1e3, deviation: 1.0 };
        let shifted = Template::new(Ragged).filled("x", &[1_001, 31], shifted).only(Dtype::Float32);
        [with_each(light_quick(rows::reduced), "correction", &[1, 0]), vec![shifted]].concat()
    },
    ..LIGHT_REDUCTION
};

const OF_BOOLS: Definition = Definition {
    inputs: &["x[rows..., cols]: bool"],
    outputs: &["out[rows...]: bool"],
    ..LIGHT_REDUCTION
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "reduce_sum",
        meaning: "The sum along an axis.",
        formula: "sum(x)",
        truth: Some(|call, _| each(call, |row| WideSum::of(rows::widened(row)).as_sum())),
        noise: Some(|call, _| each(call, |row| PartialSums::of(rows::widened(row)).noise(false))),
        ..REDUCTION
    },
    Definition {
        name: "reduce_mean",
        meaning: "The mean along an axis.",
        formula: "mean(x)",
        rounds: Rounds::InOutputDtype,
        truth: Some(|call, rules| each(call, |row| true_mean(row, rules))),
        noise: Some(|call, rules| each(call, |row| mean_noise(row, rules))),
        // A sum that overflows f32 has a mean that does not.
        nightly: || nightly_sums(Lines::of),
        ..REDUCTION
    },
    Definition {
        name: "reduce_max",
        meaning: "The maximum along an axis; NaN if the row holds one.",
        formula: "max(x)",
        order_blind: |_| false,
        quick: || templates(MASKED),
        nightly: || nightly(Lines::unlimited),
        ..REDUCTION
    },
    Definition {
        name: "compensated_sum",
        meaning: "The sum along an axis, with its rounding errors added back.",
        // Neumaier's sum: what each addition rounds away is summed too, and added last.
        formula: "var total = 0.0
            var lost = 0.0
            for cols {
                next = total + x
                swaps = abs(total) < abs(x)
                lost = lost + (where(swaps, x, total) - next + where(swaps, total, x))
                total = next
            }
            # An infinite sum has made a NaN of what was lost.
            where(isfinite(total), total + lost, total)",
        look_alikes: &[("does not add back what was lost", "total + lost => total")],
        truth: Some(|call, _| {
            each(call, |row| WideSum::of(rows::widened(row)).as_compensated(row.len() as u32))
        }),
        quick: || {
            // Around zero the partial sums stay small, and a plain sum is as good. So the terms are
            // mostly of one sign, or lie among others so small that a plain sum drops them.
            let offset = |suite, shape: [usize; 2], mean| {
                Template::new(suite).filled("x", &shape, Fill::Normal { mean, deviation: 1.0 })
            };
            vec![
                offset(Normal, [1_024, 2_048], 1.0),
                offset(Ragged, [1_001, 257], -100.0).only(Dtype::Float32),
                rows::template((Sparse, 1_000, 2_049), 2e-8),
            ]
        },
        nightly: || {
            let positive = Fill::Normal { mean: 1.0, deviation: 1.0 };
            let offset = |case: Template| {
                case.in_suite(Normal, "x", positive).in_suite(Ragged, "x", positive)
            };
            nightly_sums(Lines::unlimited).into_iter().map(offset).collect()
        },
        ..REDUCTION
    },
    Definition {
        name: "reduce_min",
        meaning: "The minimum along an axis; NaN if the row holds one.",
        formula: "min(x)",
        look_alikes: &[
            ("starts its minimum from zero", "min(min(x), 0.0)"),
            ("nan_dropped: passes over NaN, as fmin does", "min(where(isnan(x), inf, x))"),
        ],
        ..LIGHT_REDUCTION
    },
    Definition {
        name: "reduce_prod",
        meaning: "The product along an axis.",
        formula: "var product = 1.0
            for cols { product = product * x }
            product",
        look_alikes: &[(
            "tail: leaves out the last factor",
            "product * x => where(@cols < cols - 1, product * x, product)",
        )],
        quick: || light_quick(rows::reduced).into_iter().map(near_one).collect(),
        nightly: || few_nightly(|suite, rows, cols| factors(suite, populous(rows), cols)),
        ..LIGHT_REDUCTION
    },
    Definition {
        name: "var",
        meaning: "The sum of the squared distances from the mean along an axis, over n − correction.",
        formula: "centred = x - mean(x)
            sum(centred * centred) / max(cols - correction, 0)",
        ..SPREAD
    },
    Definition {
        name: "std",
        meaning: "The square root of var.",
        formula: "centred = x - mean(x)
            sqrt(sum(centred * centred) / max(cols - correction, 0))",
        ..SPREAD
    },
    Definition {
        name: "vector_norm",
        meaning: "The Euclidean length along an axis.",
        formula: "sqrt(sum(x * x))",
        look_alikes: &[
            ("leaves out the root", "sum(x * x)"),
            ("takes the root mean square", "sqrt(mean(x * x))"),
        ],
        ..LIGHT_REDUCTION
    },
    Definition {
        name: "logsumexp",
        meaning: "log(sum(exp(x))) along an axis.",
        formula: "shift = where(isinf(max(x)), 0, max(x))
            log(sum(exp(x - shift))) + shift",
        look_alikes: &[
            ("does not add the peak back", ")) + shift => ))"),
            ("overflow: does not subtract the peak first", "log(sum(exp(x)))"),
        ],
        rounds: Rounds::InOutputDtype,
        quick: || {
            let large = Fill::Normal { mean: 100.0, deviation: 4.0 };
            [
                light_quick(rows::reduced),
                vec![Template::new(Ragged).filled("x", &[1_003, 17], large)],
            ]
            .concat()
        },
        ..LIGHT_REDUCTION
    },
    Definition {
        name: "any",
        meaning: "Whether any element along an axis is true.",
        formula: "first(x != 0) < cols",
        look_alikes: &[("tail: leaves out the last element", "< cols => < cols - 1")],
        quick: || few_quick(|suite, rows, cols| bools(suite, rows, cols, true)),
        nightly: || few_nightly(|suite, rows, cols| bools(suite, rows, cols, true)),
        ..OF_BOOLS
    },
    Definition {
        name: "all",
        meaning: "Whether every element along an axis is true.",
        formula: "first(x == 0) >= cols",
        look_alikes: &[("tail: leaves out the last element", ">= cols => >= cols - 1")],
        quick: || few_quick(|suite, rows, cols| bools(suite, rows, cols, false)),
        nightly: || few_nightly(|suite, rows, cols| bools(suite, rows, cols, false)),
        ..OF_BOOLS
    },
];

fn light_quick(case: impl Fn(Suite, usize, usize) -> Template) -> Vec<Template> {
    [few_quick(case), vec![rows::along_middle(Ragged, [31, 19, 35], 0.0)]].concat()
}

/// Factors of either sign, whose product neither overflows nor vanishes in any order.
pub(super) fn factors(suite: Suite, rows: usize, cols: usize) -> Template {
    let special = Fill::Each(|stream, _| match stream.one_in(64) {
        true => stream.pick(&[0.0, -0.0, f64::INFINITY, f64::NAN]),
        false => stream.pick(&[1.0, -1.0, 1.5, 0.75]),
    });
    near_one(Template::new(suite).input("x", &[rows, cols])).in_suite(Special, "x", special)
}

fn near_one(mut case: Template) -> Template {
    case.inputs[0].2 = Fill::Each(|stream, _| {
        let size = 1.0 + stream.sample() / 16.0;
        stream.signed(size)
    });
    case
}

/// In about half of the rows, an element or two have the `rare` value.
fn bools(suite: Suite, rows: usize, cols: usize, rare: bool) -> Template {
    fn some(stream: &mut Stream, numbers: Numbers, count: usize) -> Vec<f64> {
        let odds = numbers("cols") + 1;
        (0..count).map(|_| stream.one_in(odds).into()).collect()
    }
    let most = Fill::Sized(|stream, numbers, count| {
        some(stream, numbers, count).iter().map(|it| 1.0 - it).collect()
    });
    Template::new(suite).filled(
        "x",
        &[populous(rows), cols],
        if rare { Fill::Sized(some) } else { most },
    )
}

/// One result for each row.
fn each<T: Send>(call: &Call, result: impl Fn(&[f32]) -> T + Sync + Send) -> Vec<T> {
    call.floats("x").par_chunks(call.numbers(["cols"])[0]).map(result).collect()
}

fn true_mean(row: &[f32], rules: Rules) -> Truth {
    let count = row.len() as f64;
    let divided_last = rules.divide(WideSum::of(rows::widened(row)).as_sum(), Truth::exact(count));
    // A kernel may scale each term by a rounded 1/n instead.
    let divided_first = WideSum::of(rows::widened(row).map(|x| x / count)).as_dot().roundings(1.0);
    // The sum may be stored before it is divided.
    rules.stored_factors(divided_last, 1.0).or_formula(divided_first)
}

fn mean_noise(row: &[f32], rules: Rules) -> Noise {
    let count = row.len() as f64;
    let sums = PartialSums::of(rows::widened(row).map(|x| x / count));
    sums.noise(false).plus(rounding_variance(rules.steps, sums.sum * count) / (count * count))
}

fn templates(absent: f32) -> Vec<Template> {
    let many_rows =
        [(Normal, 1_024, 1_024), (Ragged, 1_001, 257), (Ragged, 1_003, 3), (Sparse, 1_000, 2_049)];
    let one_row = Template::new(Normal).input("x", &[1_024]).only(Dtype::Float32);
    let plain = [one_row].into_iter().chain(many_rows.map(|size| rows::template(size, absent)));
    plain.chain([rows::along_first(Ragged, [67, 1_003], absent)]).collect()
}

fn nightly(lines: fn(usize) -> Lines) -> Vec<Template> {
    let plain = over_two_axes((1_025, 131), |suite, rows, cols| {
        Template::new(suite).terms("x", &[populous(rows), cols], lines(cols))
    });
    [plain, vec![rows::along_middle(Ragged, [31, 257, 35], 0.0)]].concat()
}

fn nightly_sums(lines: fn(usize) -> Lines) -> Vec<Template> {
    // Around zero, a few sums this long could all be smaller than their allowance.
    let leaning = Fill::Normal { mean: 0.125, deviation: 1.0 };
    let model = |(rows, cols)| Template::new(Normal).filled("x", &[rows, cols], leaning);
    nightly(lines).into_iter().chain(rows::MODEL_SIZES.map(model)).collect()
}
