//! Results go to stdout and everything else to stderr. Neither panics when its reader has gone.

use std::fmt::Display;
use std::io::{self, Write};

use congruence_schema::grouped;
use serde::Serialize;

use crate::terminal::{printable, printable_json};

/// The job was done, and the outputs diverged or a gate failed.
pub const GATE_FAILED: u8 = 1;

/// The job could not be done.
pub const COULD_NOT: u8 = 2;

/// Prints a result, as JSON or for a person. A reader that has gone is no error, so that a gate
/// still decides the exit code.
pub fn result(json: bool, value: &impl Serialize, text: impl FnOnce() -> String) -> io::Result<()> {
    let text = if json {
        printable_json(&serde_json::to_string(value)?)
    } else {
        printable(text().trim_end())
    };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Prints progress or a problem.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// The lead, and then each count that is not zero.
pub fn counted(lead: Option<String>, counts: &[(u64, &str)]) -> Vec<String> {
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    lead.into_iter().chain(counts.map(|&(n, what)| format!("{} {what}", grouped(n)))).collect()
}

/// A line of a report, unless it has nothing to say.
pub fn fact(title: &str, parts: &[String]) -> Option<String> {
    (!parts.is_empty()).then(|| format!("{title:<21}{}", parts.join(", ")))
}

/// The same for counts.
pub fn counts(title: &str, counts: &[(u64, &str)]) -> Option<String> {
    fact(title, &counted(None, counts))
}

/// A line of a report. A name with a line break in it must not pass for another.
pub fn line(title: &str, text: &str) -> String {
    format!("{title:<20} {text}").replace('\n', " ")
}

/// A count, with its noun in the singular or the plural.
pub fn count(count: impl TryInto<u64>, noun: &str) -> String {
    match (count.try_into().unwrap_or(u64::MAX), noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (count, Some(stem)) if !stem.ends_with('e') => format!("{} {stem}ies", grouped(count)),
        (count, _) => format!("{} {noun}s", grouped(count)),
    }
}
