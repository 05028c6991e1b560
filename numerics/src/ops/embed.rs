//! Table look-up.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged};

use super::{Definition, Geometry, no_arithmetic, no_sum};
use crate::draw::{Fill, Lines};
use crate::layout::{Layout, over_two_axes};
use crate::row::Row;
use crate::{Call, Input};

pub(super) const EMBED: Definition = Definition {
    inputs: &[
        Input::required("table"),
        Input { name: "ids", dtype: Dtype::Int32, optional: false },
    ],
    attributes: &[],
    geometry,
    reference: |call| {
        let ([dim], table) = (call.numbers(["dim"]), call.floats("table"));
        let row = |&id: &i32| &table[id as usize * dim..][..dim];
        call.indices("ids").iter().flat_map(row).copied().collect()
    },
    truth: no_arithmetic,
    noise: None,
    order_blind: no_sum,
    row: |call| Row::last(call, &["ids"], 0),
    quick: || vec![layout(Normal, 1_024, 256, 512), layout(Ragged, 257, 33, 67)],
    nightly: || {
        let mut layouts =
            over_two_axes((259, 35), |suite, tokens, dim| layout(suite, 115, dim, tokens));
        // Most of these ids fit neither 16 bits nor a 16-bit float.
        layouts.extend([layout(Ragged, 151_937, 5, 515), layout(Ragged, 115, 2_049, 1)]);
        layouts
    },
};

fn geometry(call: &Call) -> Result<Geometry, String> {
    let ([vocab, dim], ids) = (call.axes("table", ["vocab", "dim"])?, call.indices("ids"));
    if let Some(id) = ids.iter().find(|&&id| id < 0 || id as usize >= vocab) {
        return Err(format!("the id {id} is outside a table of {vocab} rows"));
    }
    let output = [call.shape("ids"), &[dim]].concat();
    Ok(Geometry::new(&output, &[("vocab", vocab), ("dim", dim), ("tokens", ids.len())]))
}

fn layout(suite: Suite, vocab: usize, dim: usize, tokens: usize) -> Layout {
    let table = Layout::new(suite).terms("table", &[vocab, dim], Lines::unlimited(dim));
    table.filled("ids", &[tokens], Fill::Indices { below: vocab })
}
