//! A first row or column that counts from 0, which may be pandas' labels or may be data.

use super::printed::{Array, Span, word};

/// Rows of equal length, with at least one number.
pub(super) struct Grid<'a> {
    pub text: &'a str,
    pub numbers: Vec<Span>,
    pub columns: usize,
}

/// What else is known of a table.
pub(super) struct Table<'a> {
    pub is_csv: bool,
    /// Whether more than spaces part its fields.
    pub separated: bool,
    /// Whether a header, or an index column, has been taken off already.
    pub had_header: bool,
    pub had_index: bool,
    /// Where its first row is, such as "on line 1".
    pub place: &'a str,
    pub notes: Vec<String>,
}

pub(super) fn counts_from<'a>(start: usize, words: impl Iterator<Item = &'a str>) -> bool {
    words.zip(start..).all(|(word, count)| word == count.to_string())
}

impl Grid<'_> {
    /// Its likeliest reading, which holds the others.
    pub fn into_array(self, table: &Table) -> Array {
        let (columns, place) = (self.columns, table.place);
        let (mut likely, mut unlikely, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let has_rows = self.numbers.len() > columns;

        if has_rows && !table.had_header && counts_from(0, self.words().take(columns)) {
            let rest = self.numbers[columns..].to_vec();
            let floats = self.are_floats(&rest);
            let pandas_like = table.is_csv || table.separated;
            let note = format!(
                "is read without the row that counts from 0 {place}, taken for pandas' header; \
                 if it is data, write it with decimal points"
            );
            if floats || pandas_like {
                let readings = if floats && pandas_like { &mut likely } else { &mut unlikely };
                readings.push(array(rest, columns, table, [note]));
                kept.push(format!(
                    "has a row that counts from 0 {place}, and it is read as data; \
                     if it is pandas' header, save with header=False"
                ));
            }
        }

        let counts = |start| counts_from(start, self.words().step_by(columns));
        if has_rows && !table.had_index && columns > 1 && (counts(0) || counts(1)) {
            kept.push("has a first column that counts the rows, and it is read as data".to_owned());
            // Were a column from 1 dropped too, indices that are off by one would agree.
            if counts(0) {
                let rows = self.numbers.chunks(columns);
                let rest: Vec<Span> = rows.flat_map(|row| row[1..].to_vec()).collect();
                let note = "is read without its first column, which counts from 0 and is taken \
                            for pandas' index; if it is data, write it with decimal points";
                let readings = if table.is_csv && self.are_floats(&rest) {
                    &mut likely
                } else {
                    &mut unlikely
                };
                readings.push(array(rest, columns - 1, table, [note.to_owned()]));
            }
        }

        likely.push(array(self.numbers, columns, table, kept));
        let first = likely.remove(0);
        likely.append(&mut unlikely);
        Array { others: likely, ..first }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.numbers.iter().map(|span| word(self.text, span))
    }

    /// pandas prints a float with its point, so among floats a bare integer stands out as a label.
    fn are_floats(&self, numbers: &[Span]) -> bool {
        !numbers.iter().any(|span| word(self.text, span).parse::<i128>().is_ok())
    }
}

/// A single row or column is flat, as in `np.loadtxt`.
fn array(
    numbers: Vec<Span>,
    columns: usize,
    table: &Table,
    notes: impl IntoIterator<Item = String>,
) -> Array {
    let shape = match (numbers.len() / columns, columns) {
        (1, _) | (_, 1) => vec![numbers.len()],
        (rows, columns) => vec![rows, columns],
    };
    let notes = table.notes.iter().cloned().chain(notes).collect();
    Array { shape, numbers, notes, ..Array::default() }
}
