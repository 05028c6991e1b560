//! Text and CSV: a row of numbers on each line.

use super::labels::{Table, counts_from};
use super::printed::{Array, line_of, not_a_number, span_of};
use super::{Contents, Number, Refusal, Result, Source, brackets, printed, quoted};

const MAX_TEXT_BYTES: u64 = 512 << 20;

/// What a spreadsheet writes in place of a number, and which must not pass for a comment.
const CELL_ERRORS: &[&str] = &["#N/A", "#NUM!", "#DIV/0!", "#VALUE!", "#NAME?", "#REF!", "#NULL!"];

/// What stands for a missing number, and must not pass for a column's name.
const MISSING: &[&str] = &["na", "n/a", "null", "none", "nil", "undefined", "missing"];

pub(super) fn open(source: Source, is_csv: bool) -> Result<Contents> {
    let text = source.text(MAX_TEXT_BYTES)?;
    let array = match lines(&text).next() {
        None => return Err(no_numbers()),
        Some(first) if brackets::starts(first) => brackets::parse(&text, lines(&text))?,
        Some(_) => table(&text, is_csv)?,
    };
    Ok(printed::contents(text, vec![array]))
}

fn no_numbers() -> Refusal {
    Refusal::new("holds no numbers", "check that the writer ran and closed the file")
}

/// The lines that hold something, without their comments.
fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    let lines = text.split(['\n', '\r']).map(|line| {
        // The # of MSVC's `1.#INF` follows no space.
        let comment =
            line.match_indices('#').map(|(at, _)| line.split_at(at)).find(|(data, rest)| {
                data.chars().next_back().is_none_or(char::is_whitespace)
                    && !CELL_ERRORS.iter().any(|error| rest.starts_with(error))
            });
        comment.map_or(line, |(data, _)| data)
    });
    lines.filter(|line| !line.trim().is_empty())
}

/// A line's fields, without spaces or quotes. With no separator, any run of spaces parts them.
fn fields(line: &str, separator: Option<char>) -> Vec<&str> {
    let mut in_quotes = false;
    let parts = line.split(|character: char| {
        in_quotes ^= character == '"';
        !in_quotes && separator.map_or(character.is_whitespace(), |mark| mark == character)
    });
    let parts = parts.map(str::trim).filter(|part| separator.is_some() || !part.is_empty());
    let unquoted = |part| {
        let inside = |mark| str::strip_prefix(part, mark)?.strip_suffix(mark);
        inside('"').or_else(|| inside('\'')).unwrap_or(part).trim()
    };
    parts.map(unquoted).collect()
}

fn table(text: &str, is_csv: bool) -> Result<Array> {
    let mut notes = Vec::new();
    let place = |part| format!("on line {}", line_of(text, part));
    // The second line has a say before the first, which may be a heading with any punctuation.
    let sample = lines(text).take(2).last().unwrap_or_default();
    let separator = [';', ',', '\t'].into_iter().find(|&mark| sample.trim().contains(mark));
    let separator = separator.or(lines(text).next().and_then(|first| {
        [';', ','].into_iter().find(|&mark| first.contains(mark) && !sample.trim().contains(' '))
    }));
    let mut rows = lines(text).map(|line| (line, fields(line, separator))).peekable();
    let second = lines(text).nth(1).map(|line| fields(line, separator));
    let header = rows.next_if(|(_, names)| second.is_some_and(|below| is_header(names, &below)));
    let indexed = header.as_ref().is_some_and(|(_, names)| names[0].is_empty());

    // A separator at either end of every line is decoration. On only some it is a missing value.
    let (first_line, first) = rows.peek().ok_or_else(no_numbers)?.clone();
    let is_margin = |field: &str| field.is_empty() && first.len() > 1;
    let left = usize::from(separator == Some('\t') && is_margin(first[0]));
    let right = usize::from(is_margin(first[first.len() - 1]));
    let mut columns = first.len().saturating_sub(left + right).max(1);

    let mut numbers = Vec::new();
    for (index, (line, row)) in rows.enumerate() {
        let mut row = &row[..];
        if let (1, ["", rest @ ..]) = (left, row) {
            row = rest;
        }
        if let [rest @ .., ""] = row
            && rest.len() == columns
        {
            row = rest;
        }
        if let Some(field) = row.iter().find(|field| Number::parse(field).is_none()) {
            let mixed = separator == Some(',') && field.contains(char::is_whitespace);
            let numeric = field.split_whitespace().all(|part| Number::parse(part).is_some());
            return Err(not_a_number(if mixed && numeric { line } else { field }, &place(line)));
        }
        if row.len() != columns {
            let (count, here, there) = (row.len(), place(line), place(first_line));
            return Err(Refusal::new(
                format!("has rows of unequal length: {count} {here}, but {columns} {there}"),
                "give every line as many values, with a decimal point and nan for NaN",
            ));
        }
        if indexed && ![index, index + 1].iter().any(|label| label.to_string() == row[0]) {
            return Err(Refusal::new(
                format!("has {} {} in a first column with no name", quoted(row[0]), place(line)),
                "if that is pandas' index, save with index=False and header=False",
            ));
        }
        numbers.extend(row[usize::from(indexed)..].iter().map(|field| span_of(text, field)));
    }

    if left + right > 0 {
        notes.push(format!(
            "has a separator at the edge of its lines, as {}, which is not read as a column of \
             missing values",
            place(first_line)
        ));
    }
    if let Some((line, names)) = &header {
        let named = names.len() - usize::from(names.last() == Some(&""));
        // The name of a lone column may have spaces in it.
        if named != columns && (columns > 1 || separator.is_some()) {
            let (heading, place) = (quoted(line.trim()), place(line));
            return Err(Refusal::new(
                format!("has {heading} {place}, which does not name its {columns} columns"),
                "keep only the numbers, and start any other line with #",
            ));
        }
        let skipped = if indexed { "a header and an index column" } else { "a header" };
        let heading = quoted(line.trim());
        notes.push(format!("is read without {skipped}: {heading} {}", place(line)));
        columns -= usize::from(indexed);
    }
    if separator == Some(',') && columns == 2 && header.is_none() && lines(text).all(is_one_number)
    {
        notes.push(format!(
            "has {} {}, which is read as two numbers and not as one with a decimal comma",
            quoted(first_line.trim()),
            place(first_line)
        ));
    }
    let table = Table {
        text,
        columns,
        is_csv,
        separated: separator.is_some(),
        had_header: header.is_some(),
        had_index: indexed,
        place: &place(first_line),
        notes,
    };
    Ok(table.readings(numbers))
}

/// Whether a row names the columns. pandas leaves the name of its index empty.
fn is_header(names: &[&str], below: &[&str]) -> bool {
    let is_name = |name: &&str| {
        name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && Number::parse(name).is_none()
            && !MISSING.iter().any(|missing| name.eq_ignore_ascii_case(missing))
    };
    let has_index = below.first() == Some(&"0");
    match names {
        [] | [""] => false,
        // A Series may have any name, such as `3` or `layer 1`, and its index may have one too.
        ["", name] if has_index && !name.is_empty() && !name.contains('.') => true,
        [index, rest @ ..]
            if has_index && is_name(index) && counts_from(0, rest.iter().copied()) =>
        {
            true
        }
        [first, _, ..] if below.len() == 1 && is_name(first) => true,
        ["", rest @ ..] => rest.iter().all(is_name) || counts_from(0, rest.iter().copied()),
        [names @ .., ""] | names => names.iter().all(is_name),
    }
}

/// Whether a line of two fields would also do as one number with a decimal comma.
fn is_one_number(line: &str) -> bool {
    !line.contains('.') && Number::parse(&line.trim().replace(',', ".")).is_some()
}
