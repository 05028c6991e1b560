//! The status file: one JSON document of results, as other checkers write it and read it.

mod fields;
mod header;
mod json;
mod row;
mod unit;
mod write;

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value};

use self::fields::Fields;
pub use self::header::Disagreement;
pub use self::write::{StatusWriter, status_file};
use crate::{Aliases, Cell, Finding, Group, Hash, Id, RecordedCell};

/// The most rows and units in one file.
const MAX_ROWS: usize = 100_000;

/// The most bytes in one of them, which leaves room in a ledger's entry.
const MAX_ROW_BYTES: usize = 256 << 10;

/// The `format` of an audit export.
const AUDIT: &str = "congruence-audit";

/// How far a checker's clock may be ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(60);

/// A status file that has been read. A row that is wrong is among its rows, as a broken one.
#[derive(Debug, Clone)]
pub struct StatusFile {
    /// The name that it gives its checker.
    pub checker: Option<String>,
    /// Names what it claims, whatever its layout, its header and the order of its rows.
    pub digest: Id,
    /// What was assumed about the file as a whole, a sentence each.
    pub warnings: Vec<String>,
    rows: Vec<Claimed>,
    header: Map<String, Value>,
}

/// One row or unit.
#[derive(Debug, Clone)]
struct Claimed {
    finding: Finding,
    at: Option<Timestamp>,
    id: Option<Id>,
}

/// Why some bytes are no status file. Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum StatusFileError {
    /// It is over [`StatusFile::MAX_BYTES`].
    #[error(
        "is over the limit of {} MiB\nhelp: split its rows among several files",
        StatusFile::MAX_BYTES >> 20
    )]
    TooLarge,
    /// It has too many rows.
    #[error("has {0} rows, and the limit is {MAX_ROWS}\nhelp: split them among several files")]
    TooManyRows(usize),
    /// One row is too long.
    #[error(
        "has over {limit} KiB in {0}, which is the limit for a row\nhelp: shorten its text",
        limit = MAX_ROW_BYTES >> 10
    )]
    RowTooLarge(String),
    /// It is not UTF-8.
    #[error("is not UTF-8 text: {0}\nhelp: a status file is JSON; save it as UTF-8")]
    NotText(std::str::Utf8Error),
    /// It holds nothing.
    #[error("is empty\nhelp: its checker may still be writing it, or may have failed")]
    Empty,
    /// It stops short.
    #[error(
        "ends in the middle of its JSON, at line {0}\nhelp: its checker may still be writing it, \
         or may have failed"
    )]
    CutShort(usize),
    /// It is not JSON.
    #[error("is not valid JSON: {0}\nhelp: mend that line, or have the checker write it again")]
    Invalid(serde_json::Error),
    /// It is an audit export.
    #[error(
        "is an audit export of a ledger, which is verified before it is read, and so cannot come \
         through a pipe\nhelp: save it, and name the file"
    )]
    Audit,
    /// It is some other JSON.
    #[error(
        "is not a status file: it has no `kernels` list\nhelp: the least that one holds is \
         {{\"kernels\": [{{\"kernel\": \"relu_cpu\", \"status\": \"BIT_IDENTICAL\"}}]}}"
    )]
    NoKernels,
}

impl StatusFile {
    /// The largest file that is read.
    pub const MAX_BYTES: usize = 128 << 20;

    /// Reads a file. `source` is its name in each cell's [`Claim`](crate::Claim).
    pub fn parse(bytes: &[u8], source: &str, aliases: &Aliases) -> Result<Self, StatusFileError> {
        let Value::Object(mut header) = json::parse(bytes)? else {
            return Err(StatusFileError::NoKernels);
        };
        if header.get("format").is_some_and(|format| format == AUDIT) {
            return Err(StatusFileError::Audit);
        }
        let Some(Value::Array(kernels)) = header.remove("kernels") else {
            return Err(StatusFileError::NoKernels);
        };
        let units = unit::listed(header.remove("migration"));
        if kernels.len() + units.len() > MAX_ROWS {
            return Err(StatusFileError::TooManyRows(kernels.len() + units.len()));
        }

        let mut warnings = header::other_thresholds(&header);
        let generated = fields::time("generated", header.get("generated"), &mut warnings);
        let (rows, hashes) = (Vec::new(), Vec::new());
        let mut reader = Reader { source, aliases, generated, warnings, rows, hashes };
        for (at, value) in kernels.iter().enumerate() {
            reader.take(value, format!("row {}", at + 1), row::read)?;
        }
        for (at, value) in units.iter().enumerate() {
            reader.take(value, format!("unit {}", at + 1), unit::read)?;
        }
        // Each shape of a kernel has a row that repeats its unit, and the list may have it too.
        let mut known: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, it) in reader.rows.iter().enumerate().skip(kernels.len()) {
            known.entry(it.finding.kernel().to_owned()).or_default().push(at);
        }
        for (at, value) in kernels.iter().enumerate().filter(|(_, row)| unit::is_inline(row)) {
            let new = reader.read(value, format!("row {}", at + 1), unit::read_inline);
            let same_name = known.entry(new.finding.kernel().to_owned()).or_default();
            if !same_name.iter().any(|&at| unit::repeats(&reader.rows[at].finding, &new.finding)) {
                same_name.push(reader.rows.len());
                reader.rows.push(new);
            }
        }

        let Reader { rows, mut hashes, mut warnings, .. } = reader;
        if rows.is_empty() {
            warnings.push("It has no rows.".to_owned());
        }
        let mut said = HashSet::new();
        warnings.retain(|warning| said.insert(warning.clone()));
        hashes.sort_unstable();
        let stated = format!("{:?}", generated.map(|at| at.as_microsecond()));
        let parts = hashes.iter().map(|hash| &hash[..]).chain([stated.as_bytes()]);
        let checker = header.get("checker").and_then(Value::as_str).map(str::to_owned);
        Ok(Self { checker, digest: Hash::of_parts(parts).id(), warnings, rows, header })
    }

    /// Its rows and units as the cells of a run, each with the id that it had in the ledger that
    /// exported it. One whose age is unknown takes `now` as its place among its like.
    pub fn cells(&self, run: Id, collector: &str, now: Timestamp) -> Vec<(Cell, Option<Id>)> {
        let mut repeats = HashMap::<Id, u32>::new();
        let cell = |Claimed { finding, at, id }: &Claimed| {
            // A time that is still to come would outrank every later measurement.
            let believed = at.filter(|at| at.duration_since(now) <= CLOCK_SKEW);
            let (collector, measured_at) = (collector.to_owned(), believed.unwrap_or(now));
            let mut cell = Cell::new(run, collector, measured_at, finding.clone());
            let claim = cell.finding.claim_mut();
            claim.age_unknown = believed.is_none();
            claim.dated_ahead = at.filter(|_| believed.is_none());
            let earlier = repeats.entry(cell.key()).or_default();
            cell.finding.claim_mut().repeat = *earlier;
            *earlier += 1;
            (cell, *id)
        };
        self.rows.iter().map(cell).collect()
    }

    /// Where its header says otherwise than its own cells do.
    pub fn disagreements(&self, cells: &[RecordedCell]) -> Vec<Disagreement> {
        header::Header::of(&Group::each(cells)).disagreements(&self.header)
    }
}

/// Does what is the same for rows and units.
struct Reader<'a> {
    source: &'a str,
    aliases: &'a Aliases,
    generated: Option<Timestamp>,
    warnings: Vec<String>,
    rows: Vec<Claimed>,
    hashes: Vec<[u8; 32]>,
}

type Read = fn(&mut Fields, &Aliases) -> Finding;

impl Reader<'_> {
    fn take(&mut self, value: &Value, place: String, read: Read) -> Result<(), StatusFileError> {
        let canonical = json::canonical(value).to_string();
        if canonical.len() > MAX_ROW_BYTES {
            return Err(StatusFileError::RowTooLarge(place));
        }
        let row = self.read(value, place, read);
        // With the op, so that a file is taken in again when an alias has been added for it.
        let op = row.finding.op().unwrap_or_default();
        let parts = [row.finding.axis().as_str(), &canonical, op];
        self.hashes.push(Hash::of_parts(parts.map(str::as_bytes)).0);
        self.rows.push(row);
        Ok(())
    }

    fn read(&mut self, value: &Value, place: String, read: Read) -> Claimed {
        let mut fields = Fields::new(value, place);
        let mut finding = read(&mut fields, self.aliases);
        let claim = finding.claim_mut();
        (claim.source, claim.measured_by) = (self.source.to_owned(), fields.if_fits("collector"));
        claim.origin = fields.if_fits("origin").or_else(|| fields.if_fits("id"));
        // A row's own null says that its age is unknown, whatever the file's is.
        let at = match value.get("measured_at") {
            None => self.generated,
            own => fields::time("measured_at", own, &mut self.warnings),
        };
        Claimed { finding, at, id: fields.if_fits("id") }
    }
}
