//! Keeping users' text from driving a terminal. A name, a child's last words or a server's reply may
//! hold an escape sequence, so everything that this program prints passes through here.

use std::ffi::OsStr;
use std::io::{self, IsTerminal, Write};

/// A control character, or one that reverses the text after it.
fn is_command(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether a terminal would do more with this text than show it.
pub fn acts_on(text: &OsStr) -> bool {
    text.to_string_lossy().contains(is_command)
}

pub fn printable(text: &str) -> String {
    text.replace(is_command, "\u{fffd}")
}

/// The same JSON value. JSON itself escapes only the characters below the space.
pub fn printable_json(json: &str) -> String {
    let (mut escaped, mut done) = (String::with_capacity(json.len()), 0);
    for (at, command) in json.char_indices().filter(|&(_, c)| is_command(c)) {
        escaped += &json[done..at];
        escaped += &format!("\\u{:04x}", u32::from(command));
        done = at + command.len_utf8();
    }
    escaped + &json[done..]
}

/// A stream for an export. A terminal gets printable text, and anything else the exact bytes.
pub fn guarded(stream: impl Write + IsTerminal + Send + 'static) -> Box<dyn Write + Send> {
    match stream.is_terminal() {
        true => Box::new(Printable { stream, unfinished: Vec::new() }),
        false => Box::new(stream),
    }
}

struct Printable<W> {
    stream: W,
    /// The first bytes of a character whose last ones have not come.
    unfinished: Vec<u8>,
}

impl<W: Write> Write for Printable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unfinished.extend(bytes);
        let kept = self.unfinished.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        let whole = Vec::from_iter(self.unfinished.drain(..self.unfinished.len() - kept));
        self.stream.write_all(printable(&String::from_utf8_lossy(&whole)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "é\u{1b}[2J\u{9b}2J\u{202e}\r\u{7f}€\n";

    #[test]
    fn a_stream_is_made_printable_wherever_its_writes_are_cut() {
        let mut printable = Printable { stream: Vec::new(), unfinished: Vec::new() };
        TEXT.bytes().for_each(|byte| printable.write_all(&[byte]).unwrap());
        assert_eq!(String::from_utf8(printable.stream).unwrap(), "é�[2J�2J���€\n");
    }

    #[test]
    fn json_keeps_its_value_and_has_no_raw_control_character() {
        let json = printable_json(&serde_json::to_string(TEXT).unwrap());
        assert_eq!(json, r#""é\u001b[2J\u009b2J\u202e\r\u007f€\n""#);
    }
}
