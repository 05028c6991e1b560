//! The audit export: the whole ledger as one JSON document, written as it is read.

use std::io::Write;

use congruence_schema::{FORMAT_VERSION, Id, Summary};
use jiff::Timestamp;
use serde::Serialize;

use crate::error::Problem;
use crate::query::{self, Pages};
use crate::{Error, Ledger};

/// An entry exactly as it was hashed.
#[derive(Serialize)]
struct Evidence<'a> {
    index: i64,
    leaf_hash: String,
    bytes: &'a str,
}

impl Ledger {
    /// Writes every run, cell and entry, as of one moment. Nothing is filtered out.
    pub async fn export_audit(&self, output: impl Write) -> Result<(), Error> {
        self.guarded(async {
            let mut db = self.pool.begin().await?;
            let snapshot = query::snapshot(&mut db, &self.codec).await?;
            let current: Vec<Id> = snapshot.cells.iter().map(|cell| cell.id).collect();
            let mut json = Document { output, separator: "{" };
            json.field("format", &"congruence-audit")?;
            json.field("format_version", &FORMAT_VERSION)?;
            json.field("generated", &Timestamp::now())?;
            json.field("size", &snapshot.size)?;
            json.field("summary", &Summary::of(&snapshot.cells))?;
            json.field("current", &current)?;

            json.open_list("runs")?;
            let runs = sqlx::query("SELECT * FROM runs JOIN entries USING (seq) ORDER BY seq");
            for row in runs.fetch_all(&mut *db).await? {
                json.item(&query::run(&self.codec, &row)?)?;
            }
            json.close("]")?;

            json.open_list("cells")?;
            let mut pages = Pages::new(&self.codec);
            while let Some(page) = pages.next(&mut db).await? {
                page.iter()
                    .try_for_each(|leaf| leaf.cell()?.map_or(Ok(()), |cell| json.item(&cell)))?;
            }
            json.close("]")?;

            json.open_list("entries")?;
            let mut pages = Pages::new(&self.codec);
            while let Some(page) = pages.next(&mut db).await? {
                for leaf in page {
                    // The pass above has parsed these bytes as JSON, so they are UTF-8.
                    let bytes = &String::from_utf8_lossy(&leaf.bytes);
                    json.item(&Evidence {
                        index: leaf.seq,
                        leaf_hash: leaf.hash.to_string(),
                        bytes,
                    })?;
                }
            }
            json.close("]}\n")?;
            json.output.flush().map_err(Problem::Output)
        })
        .await
    }
}

/// A JSON object with one field or list item to a line.
struct Document<W> {
    output: W,
    separator: &'static str,
}

impl<W: Write> Document<W> {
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
