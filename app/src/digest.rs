//! Many cells in few words, for a reader with little room: a pull request, or a coding agent.

use std::cmp::Reverse;
use std::collections::HashMap;

use congruence_schema::{RecordedCell, Summary, Verdict};

use crate::output;

/// Cells of one kernel that went wrong in the same way.
pub struct Problem<'a> {
    pub worst: &'a RecordedCell,
    pub cells: usize,
}

/// The worst first.
pub fn problems<'a>(cells: impl IntoIterator<Item = &'a RecordedCell>) -> Vec<Problem<'a>> {
    let mut cells = Vec::from_iter(cells);
    cells.sort_by_cached_key(|it| Reverse(it.severity()));
    let (mut problems, mut places) = (Vec::new(), HashMap::new());
    for worst in cells {
        let finding = &worst.cell.finding;
        let how = finding.runtime().map(|cell| {
            let Verdict { causes, reason, .. } = &cell.verdict;
            let why = causes.first().map(|it| &it.cause).or(reason.as_ref());
            (cell.backend, &cell.op, cell.verdict.tripped().map(|it| it.as_str()), why)
        });
        let place = *places.entry((finding.kernel(), worst.outcome, how)).or_insert(problems.len());
        if place == problems.len() {
            problems.push(Problem { worst, cells: 0 });
        }
        problems[place].cells += 1;
    }
    problems
}

/// How many cells have each outcome, the worst first.
pub fn counts(cells: &[RecordedCell]) -> String {
    let n = Summary::of(cells);
    let counts = [
        (n.failed, "failed"),
        (n.errors + n.migration_errors, "in error"),
        (n.migration_changed, "with changed text"),
        (n.inconclusive, "inconclusive"),
        (n.skipped, "skipped"),
        (n.within_tolerance, "within tolerance"),
        (n.bit_identical, "bit-identical"),
        (n.migration_equivalent, "with equivalent text"),
        (n.migration_identical, "with byte-identical text"),
    ];
    output::counted(cells.is_empty().then(|| "no cells".to_owned()), &counts).join(", ")
}

/// How many cells are in each accuracy class.
pub fn accuracy(n: &Summary) -> [(u64, &'static str); 5] {
    [
        (n.matched, "matched"),
        (n.improved, "improved"),
        (n.comparable, "comparable"),
        (n.inaccurate, "inaccurate"),
        (n.unmeasured, "unmeasured"),
    ]
}

/// About so many characters of a text. A compiler's message has its point first, and a traceback last.
pub fn clipped(text: &str, most: usize) -> String {
    let all = Vec::from_iter(text.chars());
    if all.len() <= most {
        return text.to_owned();
    }
    let (head, tail) = (&all[..most - most / 4], &all[all.len() - most / 4..]);
    format!("{} … {}", String::from_iter(head), String::from_iter(tail))
}
