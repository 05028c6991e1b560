//! The audit export: one JSON document, written as it is read.

use std::io::Write;

use congruence_schema::{Entry, FORMAT_VERSION, RecordedCell, Summary};
use jiff::Timestamp;
use serde::Serialize;

use super::extract::Extract;
use super::{AUDIT, Evidence, Selected};
use crate::store::{Problem, tree};

pub(super) async fn write(extract: &Extract<'_>, output: impl Write) -> Result<(), Problem> {
    let (head, selection) = (extract.head.as_ref(), selection(extract)?);
    let (current, pool) = (&extract.current, &extract.ledger.pool);
    let mut json = Lines { output, separator: "{" };
    json.field("format", &AUDIT)?;
    json.field("format_version", &FORMAT_VERSION)?;
    json.field("generated", &Timestamp::now())?;
    json.field("size", &extract.size)?;
    json.field("checkpoint", &head.map(|head| &head.checkpoint.note))?;
    json.field("public_key", &head.map(|head| &head.signer))?;
    json.field("filter", &selection.as_ref().map(|_| extract.filter))?;
    json.field("left_out", &selection.as_ref().map(|_| &extract.left_out))?;
    json.field("selection", &selection)?;
    json.field("summary", &Summary::of_groups(&current.groups))?;
    json.field("current", &Vec::from_iter(current.cells.iter().map(|(_, id, _)| id)))?;
    json.field("waivers", &extract.replay.waivers)?;

    json.open_list("runs")?;
    extract.replay.runs().iter().try_for_each(|run| json.item(run))?;
    json.close("]")?;

    json.open_list("cells")?;
    let mut pages = extract.pages();
    while let Some(page) = extract.next(&mut pages).await? {
        for (leaf, entry) in page {
            if let Entry::Cell(cell) = entry {
                json.item(&RecordedCell::new(leaf.hash.id(), cell))?;
            }
        }
    }
    json.close("]")?;

    json.open_list("entries")?;
    let mut pages = extract.pages();
    while let Some(page) = extract.next(&mut pages).await? {
        let places: Vec<u64> = page.iter().map(|(leaf, _)| leaf.seq as u64).collect();
        let proofs = match head {
            Some(_) => tree::proofs(&mut *pool.acquire().await?, extract.size, &places).await?,
            None => vec![Vec::new(); page.len()],
        };
        for ((leaf, _), proof) in page.into_iter().zip(proofs) {
            // They have been parsed as JSON, so they are UTF-8.
            let bytes = String::from_utf8_lossy(&leaf.bytes).into_owned();
            json.item(&Evidence { index: leaf.seq as u64, leaf_hash: leaf.hash, bytes, proof })?;
        }
    }
    json.close("]}\n")?;
    json.output.flush().map_err(Problem::Output)
}

/// The signed note of a filtered export.
fn selection(extract: &Extract) -> Result<Option<String>, Problem> {
    if extract.filter.is_empty() {
        return Ok(None);
    }
    let head = extract.head.as_ref().ok_or(Problem::Unsigned)?;
    let selected = Selected {
        size: extract.size,
        root: head.checkpoint.root,
        filter: extract.filter.clone(),
        left_out: extract.left_out.clone(),
        entries: extract.admitted.size,
        entries_root: extract.admitted.root(),
    };
    head.key(&extract.ledger.path)?.state(Selected::KIND, &selected).map(Some)
}

/// A JSON object with one field or list item to a line.
struct Lines<W> {
    output: W,
    separator: &'static str,
}

impl<W: Write> Lines<W> {
    fn field(&mut self, name: &str, value: &impl Serialize) -> Result<(), Problem> {
        self.line(&format!("\"{name}\": "), ",")?;
        self.value(value)
    }

    fn open_list(&mut self, name: &str) -> Result<(), Problem> {
        self.line(&format!("\"{name}\": "), "[")
    }

    fn item(&mut self, value: &impl Serialize) -> Result<(), Problem> {
        self.line("", ",")?;
        self.value(value)
    }

    fn close(&mut self, brackets: &str) -> Result<(), Problem> {
        self.separator = self.separator.trim_matches(',');
        self.line(brackets, ",")
    }

    fn line(&mut self, start: &str, next_separator: &'static str) -> Result<(), Problem> {
        let separator = std::mem::replace(&mut self.separator, next_separator);
        write!(self.output, "{separator}\n{start}").map_err(Problem::Output)
    }

    fn value(&mut self, value: &impl Serialize) -> Result<(), Problem> {
        serde_json::to_writer(&mut self.output, value)
            .map_err(|error| Problem::Output(error.into()))
    }
}
