//! A first row or column that counts from 0, which may be pandas' labels or may be data.

use super::printed::{Array, Span, word};

/// Rows of equal length, and what is known of them.
pub(super) struct Table<'a> {
    pub text: &'a str,
    pub columns: usize,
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

impl Table<'_> {
    /// The likeliest reading of its numbers, which holds the others. There is at least one number.
    pub fn readings(&self, numbers: Vec<Span>) -> Array {
        let (columns, place) = (self.columns, self.place);
        let words = || numbers.iter().map(|span| word(self.text, span));
        let (mut likely, mut unlikely, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let has_rows = numbers.len() > columns;

        if has_rows && !self.had_header && counts_from(0, words().take(columns)) {
            let rest = numbers[columns..].to_vec();
            let floats = self.are_floats(&rest);
            let pandas_like = self.is_csv || self.separated;
            let note = format!(
                "is read without the row that counts from 0 {place}, taken for pandas' header; \
                 if it is data, write it with decimal points"
            );
            if floats || pandas_like {
                let readings = if floats && pandas_like { &mut likely } else { &mut unlikely };
                readings.push(self.array(rest, columns, &[note]));
                kept.push(format!(
                    "has a row that counts from 0 {place}, and it is read as data; \
                     if it is pandas' header, save with header=False"
                ));
            }
        }

        let counts = |start| counts_from(start, words().step_by(columns));
        if has_rows && !self.had_index && columns > 1 && (counts(0) || counts(1)) {
            kept.push("has a first column that counts the rows, and it is read as data".to_owned());
            // Were a column from 1 dropped too, indices that are off by one would agree.
            if counts(0) {
                let rows = numbers.chunks(columns);
                let rest: Vec<Span> = rows.flat_map(|row| row[1..].to_vec()).collect();
                let note = "is read without its first column, which counts from 0 and is taken \
                            for pandas' index; if it is data, write it with decimal points";
                let readings =
                    if self.is_csv && self.are_floats(&rest) { &mut likely } else { &mut unlikely };
                readings.push(self.array(rest, columns - 1, &[note.to_owned()]));
            }
        }

        likely.push(self.array(numbers, columns, &kept));
        let first = likely.remove(0);
        likely.append(&mut unlikely);
        Array { others: likely, ..first }
    }

    /// pandas prints a float with its point, so among floats a bare integer stands out as a label.
    fn are_floats(&self, numbers: &[Span]) -> bool {
        !numbers.iter().any(|span| word(self.text, span).parse::<i128>().is_ok())
    }

    /// A single row or column is flat, as in `np.loadtxt`.
    fn array(&self, numbers: Vec<Span>, columns: usize, notes: &[String]) -> Array {
        let shape = match (numbers.len() / columns, columns) {
            (1, _) | (_, 1) => vec![numbers.len()],
            (rows, columns) => vec![rows, columns],
        };
        Array { shape, numbers, notes: [&self.notes, notes].concat(), ..Array::default() }
    }
}
