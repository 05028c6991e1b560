//! Source text as tokens. Where a language's rules are in doubt a token is the longer reading, so
//! that a change of spacing within it counts as a change.

use crate::source::Language;

/// Longest first.
const OPERATORS: &[&str] = &[
    "%:%:", "<<<", ">>>", "<<=", ">>=", "<=>", "->*", "...", "::", "->", "++", "--", "<<", ">>",
    "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "##", ".*",
    "<:", ":>", "<%", "%>", "%:", "??",
];

const RAW_PREFIXES: &[&str] = &["R", "LR", "uR", "UR", "u8R"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Word,
    Number,
    /// A string, a character or a header's name.
    Literal,
    Punctuation,
    /// The `#` that begins a directive.
    Directive,
    /// The end of a directive's line.
    End,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// Where it lies in the original text.
    pub start: usize,
    pub end: usize,
    /// Whether spacing or a comment comes before it.
    pub spaced: bool,
    pub begins_line: bool,
    pub in_directive: bool,
}

impl Token<'_> {
    pub fn is(&self, texts: &[&str]) -> bool {
        texts.contains(&self.text)
    }
}

/// A text, and the same with each line that ends in a backslash joined to the next.
pub(super) struct Source<'a> {
    pub original: &'a str,
    pub language: Language,
    joined: String,
    /// At each join: its place in `joined`, and the bytes that have been left out up to there.
    joins: Vec<(usize, usize)>,
    line_ends: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(original: &'a str, language: Language) -> Self {
        let (mut joined, mut joins, mut copied) = (String::new(), Vec::new(), 0);
        for (at, _) in original.match_indices('\\').filter(|_| language != Language::Wgsl) {
            let rest = &original[at + 1..];
            if let Some(end) = ["\r\n", "\n", "\r"].iter().find(|end| rest.starts_with(**end)) {
                joined += &original[copied..at];
                copied = at + 1 + end.len();
                joins.push((joined.len(), copied - joined.len()));
            }
        }
        // NVRTC's PTX ends with the NUL of a C string.
        joined += original[copied..].trim_end_matches('\0');
        let line_ends = original.match_indices('\n').map(|(at, _)| at).collect();
        Self { original, language, joined, joins, line_ends }
    }

    /// The line, from 1, of a place in the original text.
    pub fn line(&self, at: usize) -> usize {
        self.line_ends.partition_point(|&end| end < at) + 1
    }

    /// Whether compilers disagree on where some line ends: it has spacing after its backslash, or
    /// the backslash is a trigraph.
    pub fn has_doubtful_join(&self) -> bool {
        let doubtful = |line: &str| {
            let trimmed = line.trim_end();
            trimmed.ends_with("??/") || (trimmed.ends_with('\\') && trimmed.len() < line.len())
        };
        self.language != Language::Wgsl && self.original.split(['\n', '\r']).any(doubtful)
    }

    fn place(&self, joined: usize) -> usize {
        let earlier = self.joins.partition_point(|&(at, _)| at <= joined);
        joined + earlier.checked_sub(1).map_or(0, |last| self.joins[last].1)
    }

    /// An error is a clause that names the line.
    pub fn tokens(&self) -> Result<Vec<Token<'_>>, String> {
        let (text, wgsl) = (self.joined.as_str(), self.language == Language::Wgsl);
        let ends_line = |c: char| {
            matches!(c, '\n' | '\r')
                || (wgsl && matches!(c, '\x0b' | '\x0c' | '\u{85}' | '\u{2028}' | '\u{2029}'))
        };
        let mut tokens: Vec<Token> = Vec::new();
        let mut at = text.len() - congruence_schema::without_bom(text).len();
        let (mut spaced, mut begins_line, mut in_directive) = (false, true, false);
        loop {
            let rest = &text[at..];
            let next = rest.chars().next();
            let unclosed =
                |what| format!("the {what} on line {} is never closed", self.line(self.place(at)));
            if next.is_none_or(ends_line) {
                if let Some(&last) = tokens.last().filter(|_| in_directive) {
                    tokens.push(Token { kind: Kind::End, text: "\n", start: last.end, ..last });
                }
                (begins_line, in_directive) = (true, false);
            }
            let skipped = match next {
                None => return Ok(tokens),
                Some(c) if ends_line(c) || matches!(c, ' ' | '\t' | '\x0b' | '\x0c') => {
                    c.len_utf8()
                }
                _ if rest.starts_with("//") => rest.find(ends_line).unwrap_or(rest.len()),
                _ if rest.starts_with("/*") => {
                    block_comment(rest, wgsl).ok_or_else(|| unclosed("comment"))?
                }
                _ => 0,
            };
            if skipped > 0 {
                (at, spaced) = (at + skipped, true);
                continue;
            }

            let names_header = in_directive
                && tokens
                    .last()
                    .is_some_and(|last| last.is(&["include", "include_next", "import"]));
            let (mut kind, length) =
                self.token(rest, names_header).ok_or_else(|| unclosed("raw string"))?;
            let (start, end) = (self.place(at), self.place(at + length - 1) + 1);
            let mut text = &rest[..length];
            if begins_line && matches!(text, "#" | "%:") {
                (kind, in_directive) = (Kind::Directive, true);
            } else if kind == Kind::Literal && is_raw(text) {
                // Within a raw string a backslash joins nothing.
                text = &self.original[start..end];
            }
            tokens.push(Token { kind, text, start, end, spaced, begins_line, in_directive });
            (at, spaced, begins_line) = (at + length, false, false);
        }
    }

    /// The kind and length of the token that `rest` begins with. `None` is an unclosed raw string.
    fn token(&self, rest: &str, names_header: bool) -> Option<(Kind, usize)> {
        let (bytes, ptx) = (rest.as_bytes(), self.language == Language::Ptx);
        let in_word = |byte: &u8| {
            byte.is_ascii_alphanumeric()
                || matches!(byte, b'_' | b'$' | 0x80..)
                || (ptx && matches!(byte, b'.' | b'%'))
        };
        let word_end = |from: usize| from + bytes[from..].iter().take_while(|b| in_word(b)).count();
        if let [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] = bytes {
            let mut end = 1;
            loop {
                end += match bytes[end - 1..] {
                    [b'e' | b'E' | b'p' | b'P', b'+' | b'-', ..] | [_, b'.', ..] => 1,
                    [_, b'\'', next, ..] if next.is_ascii_alphanumeric() => 2,
                    [_, next, ..] if in_word(&next) => 1,
                    _ => return Some((Kind::Number, end)),
                };
            }
        }
        let word = word_end(0);
        let literal = match bytes.get(word) {
            Some(b'"') if RAW_PREFIXES.contains(&&rest[..word]) => {
                let (delimiter, body) = rest[word + 1..].split_once('(')?;
                let closing = format!("){delimiter}\"");
                rest.len() - body.len() + body.find(&closing)? + closing.len()
            }
            Some(&quote @ (b'"' | b'\'')) => word + quoted(&bytes[word..], quote),
            Some(b'<') if names_header && word == 0 => quoted(bytes, b'>'),
            _ if word > 0 => return Some((Kind::Word, word)),
            _ => {
                let second = bytes.get(1).filter(|byte| byte.is_ascii_punctuation());
                let long = second.and_then(|_| OPERATORS.iter().find(|it| rest.starts_with(**it)));
                return Some((Kind::Punctuation, long.map_or(1, |it| it.len())));
            }
        };
        // A suffix is a part of its literal.
        Some((Kind::Literal, word_end(literal)))
    }
}

fn is_raw(literal: &str) -> bool {
    literal.split_once('"').is_some_and(|(prefix, _)| RAW_PREFIXES.contains(&prefix))
}

/// An unclosed quote runs to the end of its line, as in `#error don't`.
fn quoted(bytes: &[u8], closing: u8) -> usize {
    let mut escaped = false;
    for (at, &byte) in bytes.iter().enumerate().skip(1) {
        match byte {
            b'\n' | b'\r' => return at,
            _ if byte == closing && !escaped => return at + 1,
            _ => escaped = byte == b'\\' && !escaped,
        }
    }
    bytes.len()
}

fn block_comment(rest: &str, nests: bool) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match rest.as_bytes().get(at..at + 2)? {
            b"*/" => (depth, at) = (depth - 1, at + 2),
            b"/*" if nests => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}
