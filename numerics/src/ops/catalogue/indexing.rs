//! Ops that move values to or from the places that an input names.
//!
//! No two threads of a generated kernel write one place, so a scatter's formula searches the indices. The
//! reference goes by the indices instead.

use congruence_schema::Suite::{self, Normal, Ragged, Special};

use super::{AXIS, Definition, Measure};
use crate::draw::{Fill, Lines, Numbers, Stream, Template, few_nightly, few_quick, over_two_axes};
use crate::float::{Rules, WideSum};
use crate::ops::geometry::Sizes;
use crate::tensor::same_value;
use crate::{Call, Truth};

const SCATTER: Definition = Definition {
    domain: "layout",
    inputs: &["x[rows..., cols]", "index[rows..., picks]: int32", "src[rows..., picks]"],
    outputs: &["out[rows..., cols]"],
    attributes: &[AXIS],
    quiet: &["axis"],
    check: |call| check_below(call, "index", "cols"),
    ..Definition::DEFAULT
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "embed",
        meaning: "The rows of table that ids name.",
        domain: "layout",
        inputs: &["table[vocab, dim]", "ids[tokens...]: int32"],
        outputs: &["out[tokens..., dim]"],
        formula: "table[ids, @dim]",
        check: check_ids,
        quick: || vec![template(Normal, 1_024, 256, 512), template(Ragged, 257, 33, 67)],
        nightly: || {
            let mut templates =
                over_two_axes((259, 35), |suite, tokens, dim| template(suite, 115, dim, tokens));
            // Most of these ids fit neither 16 bits nor a 16-bit float.
            templates.extend([template(Ragged, 151_937, 5, 515), template(Ragged, 115, 2_049, 1)]);
            templates
        },
        ..Definition::DEFAULT
    },
    Definition {
        name: "gather",
        meaning: "The elements of x that index names, along an axis.",
        inputs: &["x[rows..., cols]", "index[rows..., picks]: int32"],
        outputs: &["out[rows..., picks]"],
        formula: "x[@rows, index]",
        look_alikes: &[("index_error: takes every element from the first row", "@rows => 0")],
        quick: || [few_quick(gathered), vec![along_middle(gathered)]].concat(),
        nightly: || few_nightly(gathered),
        ..SCATTER
    },
    Definition {
        name: "scatter",
        meaning: "x, with each element of src in the place that index names along an axis. Of several for one place, any may stay.",
        formula: "last = picks - 1 - first(index[@rows, picks - 1 - @picks] == @cols, picks)
            where(last < 0, x, src[@rows, last])",
        look_alikes: &[
            ("adds to what is there", "src[@rows, last] => x + src[@rows, last]"),
            ("starts from zeros", "0, x, => 0, 0,"),
        ],
        direct: Some(|call| scattered(call).fold(call.floats("x").to_vec(), put)),
        truth: Some(|call, _| {
            let mut truths = Vec::from_iter(call.unrounded().into_iter().map(Truth::exact));
            for (at, value) in scattered(call) {
                if !same_value(value.into(), truths[at].value) {
                    truths[at] = Truth::UNDEFINED;
                }
            }
            truths
        }),
        quick: || [few_quick(distinct), vec![along_middle(distinct)]].concat(),
        nightly: || few_nightly(distinct),
        ..SCATTER
    },
    Definition {
        name: "scatter_add",
        meaning: "x, plus each element of src in the place that index names along an axis.",
        formula: "x + sum(where(index == @cols, src, 0), picks)",
        look_alikes: &[(
            "loses all but one of the terms for a place, as a race does",
            "sum(where(index == @cols, src, 0), picks) => src[@rows, first(index == @cols, picks)]",
        )],
        direct: Some(|call| {
            let sums = scattered(call).fold(vec![0.0; call.output_len()], add);
            call.floats("x").iter().zip(sums).map(|(x, sum)| x + sum).collect()
        }),
        truth: Some(|call, rules| {
            sums(call, call.floats("x").iter().copied().enumerate().chain(scattered(call)), rules)
        }),
        quick: || [few_quick(repeated), vec![along_middle(repeated)]].concat(),
        nightly: || few_nightly(repeated),
        ..SCATTER
    },
    Definition {
        name: "cache_write",
        meaning: "The cache, with each token of x in the slot that it names. The cache's leading axes count the slots, and a negative one is skipped.",
        domain: "layout",
        inputs: &["cache[n...]", "x[tokens, dim...]", "slots[tokens]: int32"],
        outputs: &["out[n...]"],
        measure: Some(Measure { names: &["places"], values: slots }),
        formula: "token = first(slots == @n // dim, tokens)
            where(token < tokens, x[token, @n % dim], cache)",
        look_alikes: &[
            (
                "index_error: writes a skipped token to the first slot",
                "slots == => max(slots, 0) ==",
            ),
            ("index_error: writes one slot further on", "slots == => slots + 1 =="),
        ],
        check: check_slots,
        direct: Some(|call| by_token(call, "slots", "x").fold(call.floats("cache").to_vec(), put)),
        quick: || few_quick(cached),
        nightly: || few_nightly(cached),
        ..Definition::DEFAULT
    },
];

pub(super) const BACKWARD: &[Definition] = &[Definition {
    name: "embed_backward",
    meaning: "The gradient of embed by its table: each row of grad, added to the row that its id names.",
    domain: "backward",
    inputs: &["grad[tokens..., dim]", "table[vocab, dim]", "ids[tokens...]: int32"],
    outputs: &["grad_table[vocab, dim]"],
    formula: "sum(where(ids == @vocab, grad, 0), tokens)",
    look_alikes: &[(
        "loses all but one of the rows for an id, as a race does",
        "grad[first(ids == @vocab, tokens), @dim]",
    )],
    check: check_ids,
    direct: Some(|call| by_token(call, "ids", "grad").fold(vec![0.0; call.output_len()], add)),
    truth: Some(|call, rules| sums(call, by_token(call, "ids", "grad"), rules)),
    quick: || few_quick(looked_up),
    nightly: || few_nightly(looked_up),
    ..Definition::DEFAULT
}];

/// Refuses an index that is not under a size.
pub(super) fn check_below(call: &Call, input: &str, size: &str) -> Result<(), String> {
    let [limit] = call.numbers([size]);
    let outside = call.wholes(input).iter().find(|&&at| at < 0 || at as usize >= limit);
    outside.map_or(Ok(()), |at| {
        Err(format!("{input} must be from 0 to {}, and holds {at}", limit - 1))
    })
}

fn check_slots(call: &Call) -> Result<(), String> {
    let [places] = call.numbers(["places"]);
    let mut taken = vec![false; places];
    for slot in call.wholes("slots").iter().filter_map(|&it| usize::try_from(it).ok()) {
        match taken.get_mut(slot) {
            None => return Err(format!("the slot {slot} is outside a cache of {places}")),
            Some(true) => return Err(format!("two tokens have the slot {slot}")),
            Some(free) => *free = true,
        }
    }
    Ok(())
}

fn slots(sizes: &Sizes) -> Result<Vec<Vec<usize>>, String> {
    let (cache, token) = (sizes.first_shape(), sizes.axes_of("dim"));
    let leading = cache
        .strip_suffix(token)
        .ok_or(format!("the cache must end in a token's axes, {token:?}, and is {cache:?}"))?;
    Ok(vec![leading.to_vec()])
}

/// Each element of src, with its place in the output.
fn scattered(call: &Call) -> impl Iterator<Item = (usize, f32)> {
    let [cols, picks] = call.numbers(["cols", "picks"]);
    let places = call
        .wholes("index")
        .iter()
        .enumerate()
        .map(move |(at, &col)| at / picks * cols + col as usize);
    places.zip(call.floats("src").iter().copied())
}

/// The same for rows that go whole to the row that an index names.
fn by_token(call: &Call, indices: &str, rows: &str) -> impl Iterator<Item = (usize, f32)> {
    let [dim] = call.numbers(["dim"]);
    let kept =
        call.wholes(indices).iter().zip(call.floats(rows).chunks(dim)).filter(|it| *it.0 >= 0);
    kept.flat_map(move |(&index, row)| (index as usize * dim..).zip(row.iter().copied()))
}

fn put(mut out: Vec<f32>, (at, value): (usize, f32)) -> Vec<f32> {
    out[at] = value;
    out
}

fn add(mut out: Vec<f32>, (at, value): (usize, f32)) -> Vec<f32> {
    out[at] += value;
    out
}

/// Kernels add each term to the output itself, and so round to its dtype every time.
fn sums(call: &Call, terms: impl Iterator<Item = (usize, f32)>, rules: Rules) -> Vec<Truth> {
    let mut sums = vec![WideSum::default(); call.output_len()];
    terms.for_each(|(at, term)| sums[at] = sums[at].with(term.into()));
    let stored = |sum: &WideSum| {
        rules
            .steps
            .map_or(0.0, |it| f64::from(sum.nonzero.saturating_sub(2)) * it.spacing(sum.magnitude))
    };
    sums.iter().map(|sum| sum.as_sum().widened(stored(sum))).collect()
}

fn check_ids(call: &Call) -> Result<(), String> {
    let [vocab] = call.numbers(["vocab"]);
    let ids = call.wholes("ids");
    let outside = ids.iter().find(|&&id| id < 0 || id as usize >= vocab);
    outside.map_or(Ok(()), |id| Err(format!("the id {id} is outside a table of {vocab} rows")))
}

fn template(suite: Suite, vocab: usize, dim: usize, tokens: usize) -> Template {
    let table = Template::new(suite).terms("table", &[vocab, dim], Lines::unlimited(dim));
    table.filled("ids", &[tokens], Fill::Indices { below: vocab })
}

fn gathered(suite: Suite, rows: usize, cols: usize) -> Template {
    let case = Template::new(suite).terms("x", &[rows, cols], Lines::of(cols));
    case.filled("index", &[rows, cols - 2], Fill::Below("cols"))
}

fn repeated(suite: Suite, rows: usize, cols: usize) -> Template {
    gathered(suite, rows, cols).input("src", &[rows, cols - 2])
}

/// So many different numbers under a limit.
pub(super) fn shuffled(stream: &mut Stream, limit: usize, count: usize) -> Vec<f64> {
    let mut all = Vec::from_iter((0..limit).map(|it| it as f64));
    (1..limit).rev().for_each(|at| all.swap(at, stream.below(at + 1)));
    all.into_iter().cycle().take(count).collect()
}

fn distinct(suite: Suite, rows: usize, cols: usize) -> Template {
    fn indices(stream: &mut Stream, numbers: Numbers, count: usize) -> Vec<f64> {
        let [rows, cols, picks, inner] = ["rows", "cols", "picks", "inner"].map(numbers);
        let lines = Vec::from_iter((0..rows).map(|_| shuffled(stream, cols, picks)));
        (0..count)
            .map(|at| lines[at / (picks * inner) * inner + at % inner][at / inner % picks])
            .collect()
    }
    let mut case = repeated(suite, rows, cols);
    case.inputs[1].2 = Fill::Sized(indices);
    case
}

/// A ragged case with one more axis after its own.
fn along_middle(case: fn(Suite, usize, usize) -> Template) -> Template {
    let mut case = case(Ragged, 3, 19).attribute("axis", 1).needing(&["axis"]);
    case.inputs.iter_mut().for_each(|input| input.1.push(21));
    case
}

fn cached(suite: Suite, tokens: usize, dim: usize) -> Template {
    let slots = Fill::Sized(|stream, numbers, count| {
        // The first slot stays free, so that a write to it shows.
        let slots = shuffled(stream, numbers("places") - 1, count).into_iter().enumerate();
        slots.map(|(at, slot)| if at % 4 == 2 { -1.0 } else { slot + 1.0 }).collect()
    });
    let case = Template::new(suite).input("cache", &[tokens / 4 + 1, 8, 2, dim]);
    case.terms("x", &[tokens, 2, dim], Lines::unlimited(dim)).filled("slots", &[tokens], slots)
}

fn looked_up(suite: Suite, vocab: usize, dim: usize) -> Template {
    let tokens = 2 * vocab + 1;
    template(suite, vocab, dim, tokens)
        .in_suite(Special, "table", Fill::STANDARD)
        .with_gradient(&[tokens, dim])
}
