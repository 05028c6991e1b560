//! What the ops with outputs of integers share.

use congruence_schema::Attributes;

use crate::{Attribute, Call, Tensor};

/// How many items a list has room for. A call that is not given it gets room for all.
pub(super) const CAPACITY: Attribute = Attribute::required("capacity");

/// It stands until the items have been counted.
pub(super) fn some_capacity() -> Attributes {
    [(CAPACITY.name.to_owned(), 1.into())].into()
}

/// The bits of a call's output, as the interpreter holds them.
pub(super) fn held(call: &Call, elements: impl IntoIterator<Item = u64>) -> Vec<f32> {
    let words = call.entry.outputs[call.output].element.words();
    let halves = |bits: u64| [bits, bits >> 32].map(|it| f32::from_bits(it as u32));
    elements.into_iter().flat_map(|bits| halves(bits).into_iter().take(words)).collect()
}

/// Which elements of an output are right, where each row is right or wrong as a whole. `is_valid` takes a row's
/// number, and that row of the output and of the reference. In a wrong row, only the reference's elements are right.
pub(super) fn right_rows(
    sides: [&Tensor; 2],
    len: usize,
    is_valid: impl Fn(usize, [&[i128]; 2]) -> bool,
) -> Vec<bool> {
    let of_row = |row: usize| {
        let [ours, due] = sides
            .map(|side| Vec::from_iter((row * len..).take(len).filter_map(|at| side.whole(at))));
        let is_right = ours == due || is_valid(row, [&ours, &due]);
        (0..len).map(move |at| is_right || ours[at] == due[at])
    };
    (0..sides[0].len() / len).flat_map(of_row).collect()
}
