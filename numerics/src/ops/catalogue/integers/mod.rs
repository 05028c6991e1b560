//! Ops on bytes and integers, whose results are exact.
//!
//! A formula here is what a device runs. Where it searches, or takes a byte at a time, `direct` gives the
//! reference by the usual algorithm, so each `strict` cell also compares two implementations.

/// The little-endian word of `data` at a place.
macro_rules! word_at {
    ($at:literal) => {
        concat!(
            "(uint32(data[@rows, ",
            $at,
            "]) | uint32(data[@rows, ",
            $at,
            " + 1]) << 8 |
                uint32(data[@rows, ",
            $at,
            " + 2]) << 16 | uint32(data[@rows, ",
            $at,
            " + 3]) << 24)"
        )
    };
}

/// A formula over the first `length` bytes of each row.
macro_rules! of_message {
    ($($line:expr),+) => { concat!("length = where(exists(lengths), lengths, n)\n", $($line),+) };
}

pub(in crate::ops) mod assignment;
pub(in crate::ops) mod cbor;
pub(in crate::ops) mod encodings;
pub(in crate::ops) mod graphs;
pub(in crate::ops) mod hashes;
pub(in crate::ops) mod sorting;
pub(in crate::ops) mod spans;

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged, Special};
use rayon::prelude::*;

use super::{Definition, Inputs, held};
use crate::Call;
use crate::draw::{Fill, Template};
use crate::ops::row::Row;

const INTEGERS: Definition = Definition { domain: "integers", ..Definition::DEFAULT };

/// An op on rows of bytes, each of which may end early.
const MESSAGES: Definition = Definition {
    domain: "bytes",
    inputs: &["data[rows..., n]: uint8", "lengths?[rows...]: int32"],
    prepare: |inputs| unsigned(inputs, &["data"], Dtype::Uint8),
    check: |call| {
        let ([n], lengths) = (call.numbers(["n"]), call.input("lengths"));
        match lengths.iter().flat_map(|it| it.values()).find(|it| !(0.0..=n as f64).contains(it)) {
            Some(length) => Err(format!("lengths must be from 0 to {n}, not {length}")),
            None => Ok(()),
        }
    },
    row: Some(|call| Row::last(call, &["data"], 1).and(Row::last(call, &["lengths"], 0))),
    ..Definition::DEFAULT
};

/// Takes signed inputs of this size by their bits, since many libraries have no other type for them.
fn unsigned(inputs: &mut Inputs, names: &[&str], dtype: Dtype) -> Result<(), String> {
    for (_, input) in inputs.iter_mut().filter(|(name, _)| names.contains(&name.as_str())) {
        if !input.dtype().is_float() && input.dtype().size() == dtype.size() {
            *input = input.reread_as(dtype);
        }
    }
    Ok(())
}

/// The elements of an input of 32 or 64 bits, which must be those of `T`.
fn elements<'a, T: bytemuck::Pod>(call: &'a Call, name: &str) -> &'a [T] {
    bytemuck::cast_slice(call.input(name).map_or(&[], |it| it.bytes()))
}

/// The reference, from the elements that each message gives.
fn each_message(call: &Call, result: impl Fn(&[u8]) -> Vec<u64> + Sync) -> Vec<f32> {
    let ([n], lengths) = (call.numbers(["n"]), call.input("lengths"));
    let of_row = |(row, bytes): (usize, &[i32])| {
        let length = lengths.map_or(n, |it| it.value(row) as usize);
        result(&Vec::from_iter(bytes[..length].iter().map(|&it| it as u8)))
    };
    let all: Vec<u64> =
        call.wholes("data").par_chunks(n).enumerate().flat_map_iter(of_row).collect();
    held(call, all)
}

/// Two in three are whole, and the rest end anywhere, at the start too.
const LENGTHS: Fill = Fill::Integers(|stream, numbers, rows| {
    let n = numbers("n");
    (0..rows).map(|_| if stream.one_in(3) { stream.below(n + 1) } else { n } as i64).collect()
});

fn messages(suite: Suite, [rows, n]: [usize; 2], data: Fill) -> Template {
    let case = Template::new(suite).filled("data", &[rows, n], data);
    if suite == Normal { case } else { case.filled("lengths", &[rows], LENGTHS) }
}

/// The `quick` cases of such an op, with so many rows and one more.
fn quick_messages(rows: usize, data: Fill) -> Vec<Template> {
    vec![messages(Normal, [rows, 64], data), messages(Ragged, [rows + 1, 67], data)]
}

/// A few long messages, very short ones, and those of the `special` fill.
fn nightly_messages(rows: usize, data: Fill, special: Fill) -> Vec<Template> {
    let short = messages(Ragged, [rows + 1, 3], data);
    vec![
        short,
        messages(Ragged, [rows / 16 + 1, 131], data),
        messages(Special, [rows + 3, 57], special),
    ]
}
