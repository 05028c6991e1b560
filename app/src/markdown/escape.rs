//! Users' text as Markdown that shows it and does nothing else.
//!
//! Backslashes will not do: GitHub finds `@name`, `#12` and addresses after it has removed them. It
//! leaves code alone, so all but plain words go into code.

use crate::digest::clipped;
use crate::terminal::printable;

/// The most characters that are kept of a sentence, and of a message.
const SENTENCE: usize = 600;
const MESSAGE: usize = 2_000;

/// A name, within a line.
pub fn code(text: &str) -> String {
    format!("`{}`", words(text).join(" "))
}

/// A sentence, within a line that it does not begin.
pub fn prose(text: &str) -> String {
    let words = words(text);
    let stretches = words.chunk_by(|a, b| is_plain(a) == is_plain(b)).map(|stretch| {
        let text = stretch.join(" ");
        let (body, stop) = text.split_at(text.trim_end_matches(['.', ',', ':', ';']).len());
        if is_plain(&stretch[0]) { text.clone() } else { format!("`{body}`{stop}") }
    });
    Vec::from_iter(stretches).join(" ")
}

/// A message with its lines, as a block of its own.
pub fn block(text: &str) -> String {
    format!("```text\n{}\n```", printable(&clipped(text.trim(), MESSAGE)).replace("```", "'''"))
}

/// Without backticks, which would end the code. Parsers disagree on longer fences.
fn words(text: &str) -> Vec<String> {
    let text = printable(&clipped(text, SENTENCE)).replace('`', "'");
    text.split_whitespace().map(str::to_owned).collect()
}

/// A word or a number, perhaps with punctuation around it, that GitHub could not take for a
/// commit's id or an address.
fn is_plain(word: &str) -> bool {
    let word = word.trim_start_matches(['(', '“']).trim_end_matches([')', '”', '.', ',', ':', ';']);
    let is_number = word.chars().all(|c| c.is_ascii_digit() || ".,-%".contains(c));
    let is_word =
        word.chars().all(|c| c.is_ascii_alphabetic() || "'-".contains(c)) && !word.contains("www");
    (is_number || is_word) && word.split(|c: char| !c.is_ascii_hexdigit()).all(|it| it.len() < 7)
}
