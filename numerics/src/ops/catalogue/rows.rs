//! What the ops that work along the last axis share.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged, Sparse};
use rayon::prelude::*;

use crate::Call;
use crate::draw::{Lines, Template, over_two_axes, populous};

pub(super) fn of(call: &Call) -> std::slice::Chunks<'_, f32> {
    let [cols] = call.numbers(["cols"]);
    call.floats("x").chunks(cols)
}

/// The results of each row in turn, given its number and its elements.
pub(super) fn each<T: Send>(call: &Call, row: impl Fn(usize, &[f32]) -> Vec<T> + Sync) -> Vec<T> {
    let [cols] = call.numbers(["cols"]);
    call.floats("x").par_chunks(cols).enumerate().flat_map_iter(|(at, x)| row(at, x)).collect()
}

pub(super) fn widened(row: &[f32]) -> impl Iterator<Item = f64> + Clone {
    row.iter().map(|&x| f64::from(x))
}

/// Sizes for an op whose output is as large as its input. Many short rows catch what one row's
/// sum rounds to; a few long ones catch what builds up along it.
pub(crate) const SIZES: [(Suite, usize, usize); 5] = [
    (Normal, 1_024, 128),
    (Normal, 32, 2_048),
    (Ragged, 1_001, 33),
    (Ragged, 7, 2_049),
    (Sparse, 33, 2_049),
];

/// One case, in which `absent` is the value of a term that does not count.
pub(super) fn template((suite, rows, cols): (Suite, usize, usize), absent: f32) -> Template {
    Template::new(suite).terms("x", &[rows, cols], Lines { absent, ..Lines::of(cols) })
}

/// A few tokens and a batch of them, at the widths of large models.
pub(super) const MODEL_SIZES: [(usize, usize); 4] =
    [(3, 8_192), (3, 16_384), (128, 8_192), (128, 16_384)];

/// What an op whose output is as large as its input adds at night, given its case of so many rows
/// and columns.
pub(super) fn nightly(case: impl Fn(Suite, usize, usize) -> Template) -> Vec<Template> {
    let [narrow, wide, batch, _] = MODEL_SIZES.map(|(rows, cols)| case(Normal, rows, cols));
    let others = vec![case(Ragged, 1, 2_049), narrow, wide, batch.only(Dtype::Bfloat16)];
    [over_two_axes((115, 131), case), others].concat()
}

pub(super) fn plain(suite: Suite, rows: usize, cols: usize) -> Template {
    template((suite, rows, cols), 0.0)
}

/// A case of a reduction, with a thousand results however few rows are asked for.
pub(super) fn reduced(suite: Suite, rows: usize, cols: usize) -> Template {
    plain(suite, populous(rows), cols)
}

/// A case along the second of three axes, which only a kernel that takes `axis` is given.
pub(super) fn along_middle(suite: Suite, shape: [usize; 3], absent: f32) -> Template {
    let lines = Lines { absent, ..Lines::strided(shape[1], shape[2]) };
    Template::new(suite).terms("x", &shape, lines).attribute("axis", 1).needing(&["axis"])
}

/// The same along the first of two.
pub(super) fn along_first(suite: Suite, shape: [usize; 2], absent: f32) -> Template {
    let lines = Lines { absent, ..Lines::strided(shape[0], shape[1]) };
    Template::new(suite).terms("x", &shape, lines).attribute("axis", 0).needing(&["axis"])
}
