//! A mistake in a config, and where it lies.

use congruence_schema::UnknownName;
use toml::Spanned;

/// The most of a line that is quoted.
const QUOTED: usize = 160;

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub(super) struct Mistake {
    /// In bytes from the start of the file.
    at: Option<usize>,
    /// If it lies within the string that begins there, the part of that string before it.
    after: Option<String>,
    problem: String,
}

/// A value that knows its place.
pub(super) trait At {
    fn refuse(&self, problem: impl ToString) -> Mistake;
}

impl<T> At for Spanned<T> {
    fn refuse(&self, problem: impl ToString) -> Mistake {
        Mistake { at: Some(self.span().start), after: None, problem: problem.to_string() }
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        let message = error.message().trim_end();
        // serde says "unknown field `a`, expected one of `b`, `c`".
        let mut quoted = message.split('`').skip(1).step_by(2);
        let problem = match (message.split_once(", expected"), quoted.next()) {
            (Some((what, _)), Some(given)) if what.starts_with("unknown ") => {
                let hint = UnknownName::new("key", given, quoted).to_string();
                format!("{what}\n{}", hint.lines().last().unwrap_or_default())
            }
            _ => message.to_owned(),
        };
        Self { at: error.span().map(|span| span.start), after: None, problem }
    }
}

impl Mistake {
    /// A mistake at a byte of a string.
    pub(super) fn within(text: &Spanned<String>, at: usize, problem: String) -> Self {
        Self { after: text.get_ref().get(..at).map(str::to_owned), ..text.refuse(problem) }
    }

    /// The problem, with the number and the text of its line. Within a string it has a column too.
    pub(super) fn shown_in(&self, text: &str) -> String {
        let Some((before, rest)) = self.at.and_then(|at| text.split_at_checked(at)) else {
            return self.problem.clone();
        };
        let before =
            &text[..before.len() + self.after.as_ref().map_or(0, |it| typed_length(rest, it))];
        let number = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
        let skipped = if self.after.is_some() { column.saturating_sub(QUOTED / 2) } else { 0 };
        let line = text.lines().nth(number - 1).unwrap_or_default().replace('\t', " ");
        let line: String = line.chars().skip(skipped).take(QUOTED).collect();
        let (what, help) = self.problem.split_once('\n').unwrap_or((&self.problem, ""));
        let shown = match self.after {
            None => format!("line {number}: {what}\n{number:>5} | {line}\n{help}"),
            Some(_) => {
                let caret = format!("      | {}^", " ".repeat(column - skipped));
                format!(
                    "line {number}, column {}: {what}\n{number:>5} | {line}\n{caret}\n{help}",
                    column + 1
                )
            }
        };
        shown.trim_end().to_owned()
    }
}

/// How many bytes of a TOML string, from its opening quotes on, spell the start of its value.
fn typed_length(typed: &str, value: &str) -> usize {
    let long = typed.strip_prefix("\"\"\"").or(typed.strip_prefix("'''"));
    let long =
        long.map(|rest| rest.strip_prefix("\r\n").or(rest.strip_prefix('\n')).unwrap_or(rest));
    let (mut rest, has_escapes) =
        (long.unwrap_or(typed.get(1..).unwrap_or_default()), typed.starts_with('"'));
    for c in value.chars() {
        // A backslash at the end of a line joins the next one to it.
        if let Some(joined) =
            rest.strip_prefix('\\').filter(|it| has_escapes && it.starts_with(char::is_whitespace))
        {
            rest = joined.trim_start();
        }
        let length = match rest.as_bytes() {
            [b'\\', b'u', ..] if has_escapes => 6,
            [b'\\', b'U', ..] if has_escapes => 10,
            [b'\\', ..] if has_escapes => 2,
            [b'\r', b'\n', ..] if c == '\n' => 2,
            _ => c.len_utf8(),
        };
        rest = rest.get(length..).unwrap_or(rest);
    }
    typed.len() - rest.len()
}
