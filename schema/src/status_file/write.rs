//! Cells as a status file.

use serde_json::{Map, Value, json};

use super::fields::LEDGER_ONLY;
use super::header::Header;
use super::unit::{AFTER, BEFORE, IDENTICAL};
use crate::{Axis, Finding, Group, MigrationStatus, Outcome, RecordedCell, Status, Verdict};

/// The status file of these cells, with a row or a unit to a line.
pub fn status_file(cells: &[RecordedCell]) -> String {
    let (mut writer, mut text) = StatusWriter::new(&Group::each(cells));
    for axis in [Axis::Runtime, Axis::Migration] {
        let rows = cells.iter().filter(|it| it.cell.finding.axis() == axis);
        text.extend(rows.map(|it| writer.next(it)));
    }
    text + &writer.end()
}

/// Gives a status file piece by piece, for more cells than memory holds.
#[derive(Debug)]
pub struct StatusWriter {
    axis: Axis,
    separator: &'static str,
}

impl StatusWriter {
    const BETWEEN_AXES: &str = "\n],\n\"migration\":{\"units\":[";

    /// With the file's beginning, which counts the cells of these groups.
    pub fn new(groups: &[Group]) -> (Self, String) {
        let header = serde_json::to_string(&Header::of(groups)).expect("a header has string keys");
        let header = header.strip_suffix('}').expect("a header is an object");
        (Self { axis: Axis::Runtime, separator: "" }, format!("{header},\n\"kernels\":["))
    }

    /// The text for one more cell. All the runtime cells must come first.
    pub fn next(&mut self, recorded: &RecordedCell) -> String {
        let (axis, separator) = (recorded.cell.finding.axis(), self.separator);
        let before = if axis == self.axis { separator } else { Self::BETWEEN_AXES };
        (self.axis, self.separator) = (axis, ",");
        format!("{before}\n{}", Value::from(row(recorded)))
    }

    /// The rest of the file.
    pub fn end(self) -> String {
        let before = if self.axis == Axis::Runtime { Self::BETWEEN_AXES } else { "" };
        format!("{before}\n]}}}}\n")
    }
}

/// The status that gives a reader who knows no flags the colour that the verdict has earned.
pub(super) fn shown_status(verdict: &Verdict) -> Status {
    match (verdict.outcome(), verdict.status) {
        (Outcome::Failed, _) => Status::Fail,
        (Outcome::Error | Outcome::Inconclusive, _) => Status::Error,
        // The oracle's bits, but not on every run or in every batch.
        (Outcome::Close, Status::BitIdentical) => Status::PassUlpTolerance,
        (_, status) => status,
    }
}

/// The whole cell, under the format's names where it has others.
fn row(recorded: &RecordedCell) -> Map<String, Value> {
    let Value::Object(mut row) = json!(recorded) else { unreachable!("a cell is an object") };
    let (finding, green) = (&recorded.cell.finding, recorded.outcome == Outcome::Identical);
    for ledger_only in LEDGER_ONLY {
        row.remove(ledger_only);
    }
    let mut set = |name: &str, value: Value| {
        if !value.is_null() {
            row.insert(name.to_owned(), value);
        }
    };
    match finding {
        Finding::Runtime(cell) => {
            let (verdict, shown) = (&cell.verdict, shown_status(&cell.verdict));
            set("status", json!(shown));
            set("bit_identical", json!(green));
            if shown != verdict.status {
                set("measured_status", json!(verdict.status));
            }
            let cause = verdict.causes.first();
            let cause =
                cause.map(|it| format!("{} ({}): {}", it.cause, it.confidence, it.evidence));
            set("diagnosis", json!(cause));
        }
        Finding::Migration(_) => {
            set(IDENTICAL, json!(green));
            if recorded.outcome == Outcome::Error {
                set("status", json!(MigrationStatus::Error));
            }
        }
    }
    set("broken", json!(Some(finding.broken()).filter(|all| !all.is_empty())));
    set("claimed", json!(finding.claim().is_some()));
    if let Some(claim) = finding.claim() {
        set("collector", json!(claim.measured_by));
        set("origin", json!(claim.origin));
        set("diagnosis", json!(claim.diagnosis));
        set("note", json!(claim.note));
        set("bytes", json!(claim.bytes));
        claim.unknown_names.iter().for_each(|(field, name)| set(field, json!(name)));
    }
    if finding.axis() == Axis::Migration {
        for (ours, theirs) in
            [("kernel", "name"), ("before_sha256", BEFORE), ("after_sha256", AFTER)]
        {
            let value = row.remove(ours).unwrap_or_default();
            row.insert(theirs.to_owned(), value);
        }
    }
    // The format leaves out what is unknown. A missing time, though, would mean the file's.
    row.retain(|name, value| !value.is_null() || name == "measured_at");
    row
}
