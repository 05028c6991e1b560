//! Losses, and the gradients of those over classes. `reduction` is mean, sum or none, as in PyTorch.

use congruence_schema::Suite::{self, Ragged, Special};

use super::softmax::logits;
use super::{Definition, Measure};
use crate::draw::{Fill, Template, few_nightly, few_quick, populous};
use crate::{Attribute, Call};

const REDUCTION: Attribute = Attribute::choice("reduction", &["mean", "sum", "none"]);
const IGNORE_INDEX: Attribute = Attribute::real("ignore_index", -100.0);
const SMOOTHING: Attribute = Attribute::size("label_smoothing", 0.0);

/// Each result is the sum over its members: all the rows, or one.
const LOSS: Definition = Definition {
    domain: "loss",
    inputs: &["x[rows...]", "target[rows...]"],
    outputs: &["out[results...]"],
    attributes: &[REDUCTION],
    sizes: &[("members", "rows / results")],
    measure: Some(Measure {
        names: &["results"],
        values: |sizes| {
            Ok(vec![if sizes.number("reduction") == 2 {
                sizes.axes_of("rows").into()
            } else {
                vec![]
            }])
        },
    }),
    quick: || with_reductions(few_quick(pairs), pairs(Ragged, 17, 19)),
    nightly: || few_nightly(pairs),
    ..Definition::DEFAULT
};

const OF_SHARES: Definition = Definition {
    quick: || with_reductions(few_quick(shares), shares(Ragged, 17, 19)),
    nightly: || few_nightly(shares),
    ..LOSS
};

const OF_CLASSES: Definition = Definition {
    inputs: &["x[rows..., cols]", "target[rows...]: int32"],
    scratch: &["losses[rows...]"],
    attributes: &[REDUCTION, IGNORE_INDEX],
    check: check_targets,
    quick: || with_reductions(few_quick(many_rows), classes(Ragged, 67, 19)),
    nightly: || few_nightly(many_rows),
    ..LOSS
};

/// From the loss of one pair of elements, `given` and `wanted`.
macro_rules! over_members {
    ($loss:literal) => {
        concat!(
            "given = x[@results * members + @members]
            wanted = target[@results * members + @members]\n",
            $loss,
            "\nwhere(reduction == 0, mean(loss, members), sum(loss, members))"
        )
    };
}

/// From the scratch tensor of each row's loss.
macro_rules! over_rows {
    ($losses:literal) => {
        concat!(
            $losses,
            "\nrow = @results * members + @members
            count = sum(where(target[row] == whole(ignore_index), 0.0, 1.0), members)
            out = sum(losses[row], members) / where(reduction == 0, count, 1)"
        )
    };
}

const COUNTS_IGNORED: (&str, &str) =
    ("counts the ignored rows in its mean", "0, count, 1) => 0, members, 1)");

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "cross_entropy",
        meaning: "−log softmax(x) at each row's target class. A row whose target is ignore_index does not count.",
        attributes: &[REDUCTION, IGNORE_INDEX, SMOOTHING],
        formula: over_rows!(
            "log_sum = max(x) + log(sum(exp(x - max(x))))
            picked = log_sum - x[@rows, target]
            smoothed = (1 - label_smoothing) * picked + label_smoothing * (log_sum - mean(x))
            losses = where(target == whole(ignore_index), 0, where(label_smoothing > 0, smoothed, picked))"
        ),
        look_alikes: &[COUNTS_IGNORED, ("takes x for log-probabilities", "log_sum - x[ => -x[")],
        quick: || [(OF_CLASSES.quick)(), vec![many_rows(Ragged, 7, 19).attribute("label_smoothing", 0.1)]].concat(),
        ..OF_CLASSES
    },
    Definition {
        name: "nll_loss",
        meaning: "−x at each row's target class. A row whose target is ignore_index does not count.",
        formula: over_rows!("losses = where(target == whole(ignore_index), 0, -x[@rows, target])"),
        look_alikes: &[COUNTS_IGNORED],
        ..OF_CLASSES
    },
    Definition {
        name: "mse_loss",
        meaning: "(x − target)².",
        formula: over_members!("loss = square(given - wanted)"),
        look_alikes: &[("halves the square", "square => 0.5 * square")],
        ..LOSS
    },
    Definition {
        name: "l1_loss",
        meaning: "|x − target|.",
        formula: over_members!("loss = abs(given - wanted)"),
        look_alikes: &[("keeps the sign", "abs( => (")],
        ..LOSS
    },
    Definition {
        name: "huber_loss",
        meaning: "(x − target)² / 2 within delta, and a straight line beyond.",
        attributes: &[REDUCTION, Attribute::size("delta", 1.0)],
        formula: over_members!(
            "gap = abs(given - wanted)
            loss = where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))"
        ),
        look_alikes: &[("divides by delta, as smooth_l1_loss does", "0.5 * delta)) => 0.5 * delta)) / delta")],
        quick: || with_reductions(few_quick(pairs), pairs(Ragged, 17, 19).attribute("delta", 0.3)),
        ..LOSS
    },
    Definition {
        name: "binary_cross_entropy_with_logits",
        meaning: "−target · log sigmoid(x) − (1 − target) · log sigmoid(−x).",
        formula: over_members!("loss = (1 - wanted) * given + softplus(-given)"),
        look_alikes: &[("swaps the classes", "(1 - wanted) => wanted")],
        ..OF_SHARES
    },
    Definition {
        name: "kl_div",
        meaning: "target · (log target − x), for log-probabilities x. The mean is over every element.",
        formula: over_members!("loss = where(wanted == 0, 0, wanted * log(wanted)) - wanted * given"),
        look_alikes: &[("leaves out the target's entropy", "wanted * log(wanted) => 0")],
        ..OF_SHARES
    },
];

const GRADIENT: Definition = Definition {
    domain: "backward",
    inputs: &["grad[results...]", "x[rows..., cols]", "target[rows...]: int32"],
    outputs: &["grad_x[rows..., cols]"],
    scratch: &["shares[results...]"],
    label: &["rows", "cols"],
    sizes: &[("results", "(reduction == 2) * (rows - 1) + 1"), ("members", "rows / results")],
    requires: &[(
        "results == (reduction == 2) * (rows - 1) + 1",
        "grad must have one element, or with reduction=none one for each of the {rows} rows, and has {results}",
    )],
    measure: None,
    quick: || with_gradients(with_reductions(few_quick(classes), classes(Ragged, 67, 19))),
    nightly: || with_gradients(few_nightly(classes)),
    ..OF_CLASSES
};

/// From the slope of one row's loss.
macro_rules! spread_back {
    ($slope:literal) => {
        concat!(
            "count = sum(where(target[@results * members + @members] == whole(ignore_index), 0.0, 1.0), members)
            shares = grad / where(reduction == 0, count, 1)\n",
            $slope,
            "\ngrad_x = where(target == whole(ignore_index), 0, slope * shares[@rows // members])"
        )
    };
}

pub(super) const BACKWARD: &[Definition] = &[
    Definition {
        name: "cross_entropy_backward",
        meaning: "The gradient of cross_entropy by x, given the gradient by its result.",
        attributes: &[REDUCTION, IGNORE_INDEX, SMOOTHING],
        formula: spread_back!(
            "log_sum = max(x, cols) + log(sum(exp(x - max(x, cols)), cols))
            slope = exp(x - log_sum) - (where(@cols == target, 1 - label_smoothing, 0) + label_smoothing / cols)"
        ),
        look_alikes: &[COUNTS_IGNORED, ("gives the ignored rows a gradient", "target == whole(ignore_index), 0, slope => target > cols, 0, slope")],
        quick: || {
            let smoothed = classes(Ragged, 67, 17).attribute("label_smoothing", 0.1);
            [(GRADIENT.quick)(), with_gradients(vec![smoothed])].concat()
        },
        ..GRADIENT
    },
    Definition {
        name: "nll_loss_backward",
        meaning: "The gradient of nll_loss by x, given the gradient by its result.",
        formula: spread_back!("slope = where(@cols == target, -1.0, 0.0)"),
        look_alikes: &[COUNTS_IGNORED],
        ..GRADIENT
    },
];

fn check_targets(call: &Call) -> Result<(), String> {
    let ([cols], ignored) = (call.numbers(["cols"]), call.real("ignore_index") as i32);
    let outside =
        call.wholes("target").iter().find(|&&it| it != ignored && (it < 0 || it as usize >= cols));
    outside.map_or(Ok(()), |it| {
        Err(format!("the target {it} is neither one of the {cols} classes nor ignore_index"))
    })
}

/// Cases without a reduction, and one with each.
fn with_reductions(cases: Vec<Template>, reduced: Template) -> Vec<Template> {
    cases
        .into_iter()
        .chain(["mean", "sum"].map(|it| reduced.clone().attribute("reduction", it)))
        .collect()
}

fn pairs(suite: Suite, rows: usize, cols: usize) -> Template {
    let case = Template::new(suite).input("x", &[rows, cols]).input("target", &[rows, cols]);
    case.attribute("reduction", "none")
}

/// The targets are probabilities, 0 and 1 among them.
fn shares(suite: Suite, rows: usize, cols: usize) -> Template {
    let mut case = pairs(suite, rows, cols).in_suite(Special, "x", Fill::FINITE);
    case.inputs[1].2 = Fill::Each(|stream, _| (1.25 * stream.uniform() - 0.125).clamp(0.0, 1.0));
    case
}

fn many_rows(suite: Suite, rows: usize, cols: usize) -> Template {
    classes(suite, populous(rows), cols)
}

fn classes(suite: Suite, rows: usize, cols: usize) -> Template {
    let targets = Fill::Sized(|stream, numbers, count| {
        let cols = numbers("cols");
        (0..count).map(|at| if at % 8 == 3 { -100.0 } else { stream.below(cols) as f64 }).collect()
    });
    logits(suite, rows, cols).filled("target", &[rows], targets).attribute("reduction", "none")
}

fn with_gradients(cases: Vec<Template>) -> Vec<Template> {
    let with = |case: Template| {
        let results =
            if case.attributes["reduction"] == "none".into() { case.inputs[0].1[0] } else { 1 };
        case.with_gradient(&[results])
    };
    cases.into_iter().map(with).collect()
}
