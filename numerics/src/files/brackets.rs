//! Numbers in nested brackets, as NumPy, PyTorch, Python and Rust print them.

use super::layout::MAX_RANK;
use super::printed::{Array, line_of, not_a_number, span_of};
use super::{Number, Refusal, Result};

/// Whether the first line of data opens an array.
pub(super) fn starts(line: &str) -> bool {
    ["[", "array([", "tensor(["].iter().any(|start| line.trim_start().starts_with(start))
}

/// Reads these lines of `text`. Several arrays of one shape are the rows of another.
pub(super) fn parse<'a>(text: &'a str, lines: impl Iterator<Item = &'a str>) -> Result<Array> {
    let mut nest = Nest::default();
    let mut numbers = Vec::new();
    let (mut in_call, mut after_comma) = (false, false);
    nest.open();
    for line in lines {
        let place = || format!("on line {}", line_of(text, line));
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next() {
            let outside = nest.depth() == 1;
            let ends_word = |next: char| next.is_whitespace() || "[],".contains(next);
            let length = rest.find(ends_word).unwrap_or(rest.len()).max(first.len_utf8());
            let mut word = &rest[..length];
            let regular = match word {
                // What follows the array in `tensor([1.], device='cuda:0')` holds no elements.
                _ if outside && in_call && first != '[' => {
                    in_call = !word.ends_with(')');
                    true
                }
                "array(" | "tensor(" if outside => {
                    in_call = true;
                    true
                }
                "[" => nest.open(),
                "]" => !outside && nest.close(),
                "," if after_comma => return Err(not_a_number("", &place())),
                "," => true,
                _ if outside => return Err(not_a_number(word, &place())),
                _ => {
                    word = word.trim_matches(['"', '\'']);
                    Number::parse(word).ok_or_else(|| not_a_number(word, &place()))?;
                    numbers.push(span_of(text, word));
                    nest.number()
                }
            };
            if !regular {
                return Err(ragged(&place()));
            }
            after_comma = first == ',';
            rest = rest[length..].trim_start();
        }
    }
    if in_call || nest.depth() != 1 || !nest.close() {
        return Err(Refusal::damaged("a bracket is never closed"));
    }
    let mut shape = nest.shape();
    if shape[0] == 1 {
        shape.remove(0);
    }
    Ok(Array { shape, numbers, ..Array::default() })
}

pub(super) fn ragged(place: &str) -> Refusal {
    Refusal::new(
        format!("has ragged or too deeply nested arrays {place}"),
        "give every row the same length, or save each tensor under a name of its own",
    )
}

/// Finds the shape of nested arrays. Each step returns whether they are still regular.
#[derive(Default)]
pub(super) struct Nest {
    /// The items so far in each array that is open.
    open: Vec<usize>,
    /// The length of each axis, known once an array along it has closed.
    lengths: Vec<Option<usize>>,
    /// The depth at which numbers lie, known once there is one.
    rank: Option<usize>,
}

impl Nest {
    fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn open(&mut self) -> bool {
        self.count();
        self.open.push(0);
        if self.lengths.len() < self.depth() {
            self.lengths.push(None);
        }
        self.depth() <= self.rank.unwrap_or(MAX_RANK)
    }

    pub fn close(&mut self) -> bool {
        let Some(length) = self.open.pop() else { return false };
        *self.lengths[self.open.len()].get_or_insert(length) == length
    }

    pub fn number(&mut self) -> bool {
        self.count();
        self.rank = Some(self.lengths.len());
        self.depth() == self.lengths.len()
    }

    fn count(&mut self) {
        if let Some(items) = self.open.last_mut() {
            *items += 1;
        }
    }

    /// The shape, once every array has closed.
    pub fn shape(self) -> Vec<usize> {
        self.lengths.into_iter().flatten().collect()
    }
}
