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

/// Why one row of an output is wrong, from the row's number and that row of the output and of the reference.
pub(super) type RowFlaw<'a> = &'a dyn Fn(usize, [&[i128]; 2]) -> Option<String>;

/// The flaw of each row, where a row is right or wrong as a whole.
fn flaws(sides: [&Tensor; 2], len: usize, flaw: RowFlaw) -> impl Iterator<Item = Option<String>> {
    (0..sides[0].len() / len).map(move |row| {
        let [ours, due] = sides
            .map(|side| Vec::from_iter((row * len..).take(len).filter_map(|at| side.whole(at))));
        (ours != due).then(|| flaw(row, [&ours, &due]))?
    })
}

/// Which of its elements are right. In a wrong row, only those that the reference has are.
pub(super) fn right_rows(sides: [&Tensor; 2], len: usize, flaw: RowFlaw) -> Vec<bool> {
    let is_right = Vec::from_iter(flaws(sides, len, flaw).map(|it| it.is_none()));
    (0..sides[0].len())
        .map(|at| is_right[at / len] || sides[0].whole(at) == sides[1].whole(at))
        .collect()
}

pub(super) fn first_flaw(sides: [&Tensor; 2], len: usize, flaw: RowFlaw) -> Option<String> {
    let (row, flaw) = flaws(sides, len, flaw).enumerate().find_map(|(row, it)| Some((row, it?)))?;
    Some(if len == sides[0].len() { flaw } else { format!("{flaw}, in row {row}") })
}
