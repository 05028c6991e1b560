//! Texts as ledger entries.

use std::collections::HashMap;

use congruence_schema::{Entry, Hash, Id};

/// The most bytes in one entry's text. As JSON it may take six times that, and still fits.
const PART: usize = 128 << 10;

/// About how many paragraphs of a shared text go into one part.
const PARAGRAPHS: u8 = 3;

/// Texts that are ready for a ledger, each once.
#[derive(Debug, Default)]
pub(crate) struct TextStore(HashMap<Id, String>);

impl TextStore {
    /// Keeps a text, and returns the ids of its parts.
    pub fn keep(&mut self, mut text: &str) -> Vec<Id> {
        let mut ids = Vec::new();
        while !text.is_empty() {
            let (part, rest) = text.split_at(text.floor_char_boundary(PART));
            let id = Entry::Text { text: part.to_owned() }.id();
            self.0.entry(id).or_insert_with(|| part.to_owned());
            ids.push(id);
            text = rest;
        }
        ids
    }

    /// The same for a text that has much in common with others, such as a prelude. Its content
    /// decides where it is cut, so that they are cut alike.
    pub fn keep_shared(&mut self, text: &str) -> Vec<Id> {
        let paragraphs: Vec<&str> = text.split_inclusive("\n\n").collect();
        let parts = paragraphs.split_inclusive(|it| Hash::of(it).0[0].is_multiple_of(PARAGRAPHS));
        parts.flat_map(|part| self.keep(&part.concat())).collect()
    }

    /// A text that was kept, from the ids of its parts.
    pub fn text(&self, parts: &[Id]) -> String {
        parts.iter().map(|id| self.0[id].as_str()).collect()
    }

    /// The entry of each of these parts, once.
    pub fn entries<'a>(&self, parts: impl Iterator<Item = &'a Id>) -> Vec<Entry> {
        let mut seen = std::collections::HashSet::new();
        let new = parts.filter(|&id| seen.insert(id));
        new.map(|id| Entry::Text { text: self.0[id].clone() }).collect()
    }
}
