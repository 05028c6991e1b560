//! Products with a matrix in compressed sparse rows.

use congruence_schema::Suite::{self, Normal, Ragged};
use congruence_schema::{Attributes, Value};
use rayon::prelude::*;

use super::{Definition, Rounds};
use crate::draw::{Fill, Lines, Template, VALUE_SUITES};
use crate::float::{PartialSums, WideSum};
use crate::{Attribute, Call};

pub(in crate::ops) const OPS: &[Definition] = &[Definition {
    name: "csr_matmul",
    domain: "linear algebra",
    meaning: "A sparse matrix times a vector or a matrix x. Row i has values[starts[i]] up to starts[i + 1], in those columns, which count from 0 and may repeat. `longest` is the most in a row.",
    inputs: &[
        "values[entries]",
        "columns[entries]: int32",
        "starts[ends]: int32",
        "x[k, width...]",
    ],
    outputs: &["out[n, width...]"],
    attributes: &[Attribute::required("longest")],
    sizes: &[("n", "ends - 1")],
    label: &["n", "k", "width"],
    infer: |inputs, _| {
        let starts = Vec::from_iter(inputs.get("starts").into_iter().flat_map(|it| it.values()));
        let longest = starts.windows(2).map(|it| it[1] - it[0]).fold(1.0, f64::max);
        Attributes::from([("longest".to_owned(), Value::from(longest as u32))])
    },
    check,
    formula: "at = starts[@n] + @longest
        sum(where(at < starts[@n + 1], values[at] * x[columns[at], @width], 0), longest)",
    look_alikes: &[
        ("counts the columns from 1", "columns[at], => columns[at] - 1,"),
        ("takes in the first entry of the next row", "at < starts => at <= starts"),
        (
            "tail: takes only the first 32 entries of a row",
            "at < starts => @longest < 32 and at < starts",
        ),
    ],
    // The formula takes every row as far as the longest.
    direct: Some(|call| each(call, |terms| terms.fold(0.0, |sum, term| sum + term as f32))),
    truth: Some(|call, _| each(call, |terms| WideSum::of(terms).as_dot())),
    noise: Some(|call, _| each(call, |terms| PartialSums::of(terms).noise(false))),
    rounds: Rounds::Never,
    quick: || vec![case(Normal, 1_024, &[512], 40), case(Ragged, 203, &[67, 5], 35)],
    nightly: || {
        let ragged = [case(Ragged, 1_001, &[3], 2), case(Ragged, 33, &[2_049, 33], 257)];
        ragged.into_iter().chain(VALUE_SUITES.map(|suite| case(suite, 335, &[67, 3], 9))).collect()
    },
    ..Definition::DEFAULT
}];

/// A result for each output, from its exact products.
fn each<T: Send>(call: &Call, result: fn(&mut dyn Iterator<Item = f64>) -> T) -> Vec<T> {
    let ([width], values, x) = (call.numbers(["width"]), call.floats("values"), call.floats("x"));
    let (columns, starts) = (call.wholes("columns"), call.wholes("starts"));
    let of_output = |place: usize| {
        let term = |at: usize| {
            f64::from(values[at]) * f64::from(x[columns[at] as usize * width + place % width])
        };
        result(&mut (starts[place / width] as usize..starts[place / width + 1] as usize).map(term))
    };
    (0..call.output_len()).into_par_iter().map(of_output).collect()
}

fn check(call: &Call) -> Result<(), String> {
    let [entries, k, longest] = call.numbers(["entries", "k", "longest"]).map(|it| it as i64);
    let starts = Vec::from_iter(call.wholes("starts").iter().map(|&it| i64::from(it)));
    let (first, last) = (starts[0], starts[starts.len() - 1]);
    if first != 0 || last > entries || !starts.is_sorted() {
        return Err(format!(
            "starts must rise from 0 to at most the {entries} entries, and runs from {first} to {last}"
        ));
    }
    if let Some(row) = starts.windows(2).position(|it| it[1] - it[0] > longest) {
        return Err(format!("row {row} has more entries than longest, which is {longest}"));
    }
    match call.wholes("columns")[..last as usize].iter().find(|&&it| !(0..k).contains(&it.into())) {
        Some(column) => Err(format!("columns must be from 0 to {}, not {column}", k - 1)),
        None => Ok(()),
    }
}

/// Most rows are short, some are empty, and a few are as long as they may be.
fn case(suite: Suite, n: usize, x: &[usize], longest: u32) -> Template {
    let starts = Fill::Sized(|stream, numbers, ends| {
        let ([entries, longest], mut lengths) =
            (["entries", "longest"].map(numbers), vec![0; ends]);
        let mut left = entries.min(longest * (ends - 1));
        while left > 0 {
            let (row, most) = (
                1 + stream.below(ends - 1),
                if stream.one_in(8) { longest } else { 1 + longest / 8 },
            );
            let more = most.min(left).min(longest - lengths[row]);
            (lengths[row], left) = (lengths[row] + more, left - more);
        }
        lengths
            .into_iter()
            .scan(0.0, |start, length| {
                *start += length as f64;
                Some(*start)
            })
            .collect()
    });
    let entries = n * longest as usize / 3;
    Template::new(suite)
        .terms("values", &[entries], Lines::of(5))
        .filled("columns", &[entries], Fill::Below("k"))
        .filled("starts", &[n + 1], starts)
        .input("x", x)
        .attribute("longest", longest)
}
