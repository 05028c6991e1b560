//! Quantised tensors: making them, decoding them, and products with them.
//!
//! A product decodes its weights in a first pass. Its truth is the product of those values.

/// The formula of a product, from lines that give each weight's `value` at `row` and `col`.
macro_rules! product_of {
    ($decoded:expr) => {
        concat!(
            "row = @n; col = @k\n",
            $decoded,
            "\nweights = value\nout = sum(a * weights) + bias"
        )
    };
}

/// The same for the op that only decodes.
macro_rules! decoding {
    ($decoded:expr) => {
        concat!("row = @rows; col = @cols\n", $decoded, "\nvalue")
    };
}

pub(super) mod ggml;
pub(super) mod linear;
pub(super) mod nibbles;

use congruence_schema::Suite::{self, Special};

use super::matmul::PRODUCT;
use super::{Definition, Inputs};
use crate::draw::{Fill, Lines, Template};

const QUANTISED: Definition = Definition { domain: "quantised", ..Definition::DEFAULT };

const QUANTISED_PRODUCT: Definition = Definition {
    domain: QUANTISED.domain,
    outputs: &["out[m..., n]"],
    scratch: &["weights[n, k]"],
    rounds: super::Rounds::InModelDtype,
    order_blind: |_| false,
    ..PRODUCT
};

/// The length of each of so many blocks along an axis. The last may be short only if that is a power of two
/// of at least 16, as blocks of 128 are in a row of 300.
fn block_length(length: usize, blocks: usize) -> Option<usize> {
    let power = length.div_ceil(blocks).next_power_of_two();
    let is_ragged = blocks > 1 && power >= 16 && length.div_ceil(power) == blocks;
    is_ragged.then_some(power).or(length.is_multiple_of(blocks).then_some(length / blocks))
}

fn reshape(inputs: &mut Inputs, name: &str, shape: &[usize]) {
    if let Some(x) = inputs.get_mut(name).filter(|x| x.len() == shape.iter().product::<usize>()) {
        *x = x.clone().reshaped(shape).expect("the count is unchanged");
    }
}

/// What is to be quantised. C leaves open what an integer makes of NaN, so the special values are finite:
/// zeros, subnormals, ties, and whole blocks of zeros.
fn values(suite: Suite, rows: usize, cols: usize) -> Template {
    let special =
        Fill::Each(
            |stream, at| {
                if at / 64 % 5 == 1 { 0.0 } else { crate::draw::special::sprinkle(stream) }
            },
        );
    let lines = Lines { ceiling: 4_096.0, ..Lines::of(cols) };
    Template::new(suite).terms("x", &[rows, cols], lines).in_suite(Special, "x", special)
}

/// The left side of a product.
fn activations(suite: Suite, m: usize, k: usize) -> Template {
    Template::new(suite).terms("a", &[m, k], Lines::of(k))
}

/// Scales of the sizes that models have.
const SCALES: Fill = Fill::Uniform(0.004, 0.04);
