//! Table look-up.

use congruence_schema::Dtype;
use congruence_schema::Suite::{Normal, Ragged};

use super::{Definition, Geometry, no_arithmetic, no_sum};
use crate::case::Layout;
use crate::draw::Fill;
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
    order_blind: no_sum,
    quick: || {
        let case = |(suite, vocab, dim, tokens)| {
            let table = Layout::new(suite).input("table", &[vocab, dim]);
            table.filled("ids", &[tokens], Fill::Indices { below: vocab })
        };
        [(Normal, 1_024, 256, 512), (Ragged, 257, 33, 67)].map(case).into()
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
