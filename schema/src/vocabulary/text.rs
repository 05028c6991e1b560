//! Accepting text as other programs write it.

/// Text without the byte-order mark that Windows editors put first.
pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// The words that Python's `json` writes for floats that are not finite.
pub const NON_FINITE_WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Puts quotes around each of the [`NON_FINITE_WORDS`]. JSON forbids them bare, and as strings they parse.
pub fn quote_non_finite(text: &str) -> String {
    let word_at = |at: usize| NON_FINITE_WORDS.into_iter().find(|it| text[at..].starts_with(it));
    let mut quoted = String::with_capacity(text.len());
    let (mut at, mut copied, mut in_string) = (0, 0, false);
    while let Some(&byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            b'N' | b'I' | b'-' if !in_string && let Some(word) = word_at(at) => {
                quoted.extend([&text[copied..at], "\"", word, "\""]);
                copied = at + word.len();
                at = copied - 1;
            }
            _ => {}
        }
        at += 1;
    }
    quoted + &text[copied..]
}
