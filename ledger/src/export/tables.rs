//! Every cell as a row, in Parquet or CSV.

use std::collections::HashSet;
use std::io::{self, Write};

use congruence_schema::{Entry, Finding, Id, RecordedCell, Verdict};
use polars::prelude::*;

use super::extract::Extract;
use crate::store::{Pages, Problem};

/// How many rows are gathered before they are written, and so about the size of a row group.
const BATCH: usize = 10_000;

pub async fn write_parquet(
    extract: &Extract<'_>,
    output: impl Write + Send,
) -> Result<(), Problem> {
    let mut table = Table::new(extract, str::to_owned);
    let mut writer = ParquetWriter::new(output).batched(table.frame(&[])?.schema())?;
    while let Some(frame) = table.next().await? {
        writer.write_batch(&frame)?;
    }
    Ok(writer.finish().map(drop)?)
}

pub async fn write_csv(extract: &Extract<'_>, output: impl Write + Send) -> Result<(), Problem> {
    let mut table = Table::new(extract, inert);
    let writer = CsvWriter::new(output);
    let writer = writer.with_datetime_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ".into()));
    let mut writer = writer.batched(table.frame(&[])?.schema())?;
    while let Some(frame) = table.next().await? {
        writer.write_batch(&frame)?;
    }
    Ok(writer.finish()?)
}

/// Puts an apostrophe before text that a spreadsheet would take for a formula.
fn inert(text: &str) -> String {
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_formula = text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(SIGNS);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

struct Table<'a> {
    extract: &'a Extract<'a>,
    pages: Pages<'a>,
    current: HashSet<Id>,
    text: fn(&str) -> String,
}

impl<'a> Table<'a> {
    fn new(extract: &'a Extract<'a>, text: fn(&str) -> String) -> Self {
        let current = extract.current.cells.iter().map(|(_, id, _)| *id).collect();
        Self { extract, pages: extract.pages(), current, text }
    }

    async fn next(&mut self) -> Result<Option<DataFrame>, Problem> {
        let mut rows = Vec::new();
        while rows.len() < BATCH
            && let Some(page) = self.extract.next(&mut self.pages).await?
        {
            rows.extend(page.into_iter().filter_map(|(leaf, entry)| match entry {
                Entry::Cell(cell) => Some(RecordedCell::new(leaf.hash.id(), cell)),
                _ => None,
            }));
        }
        (!rows.is_empty()).then(|| self.frame(&rows)).transpose()
    }

    fn frame(&self, rows: &[RecordedCell]) -> Result<DataFrame, Problem> {
        /// A column of what some function reads from each row.
        macro_rules! column {
            ($name:literal, $read:expr) => {
                Column::new($name.into(), rows.iter().map($read).collect::<Vec<_>>())
            };
        }
        macro_rules! text {
            ($name:literal, |$row:ident| $read:expr) => {
                column!($name, |$row: &RecordedCell| Some((self.text)(&$read.to_string())))
            };
        }
        let times = column!("measured_at", |it| it.cell.time().map(|at| at.as_microsecond()));
        let times = times.i64()?.clone().into_datetime(TimeUnit::Microseconds, None);
        let flags = |it: &Verdict| Vec::from_iter(it.flags.iter().map(|it| it.as_str())).join(" ");
        Ok(DataFrame::new_infer_height(vec![
            text!("id", |it| it.id),
            text!("key", |it| it.key),
            text!("run", |it| it.cell.run),
            column!("current", |it| self.current.contains(&it.id)),
            text!("collector", |it| it.cell.collector),
            times.into_column(),
            text!("axis", |it| it.cell.finding.axis()),
            text!("op", |it| it.cell.finding.op()?),
            text!("kernel", |it| it.cell.finding.kernel()),
            text!("outcome", |it| it.outcome),
            text!("status", |it| it.cell.finding.status()),
            column!("claimed", |it| it.cell.finding.claim().is_some()),
            text!("reason", |it| reason(it)?),
            text!("variant", |it| it.runtime()?.variant?),
            text!("backend", |it| it.runtime()?.backend),
            text!("device", |it| it.runtime()?.device.as_ref()?),
            text!("driver", |it| it.runtime()?.driver.as_ref()?),
            column!("software_device", |it| Some(it.runtime()?.software_device)),
            text!("dtype", |it| it.runtime()?.dtype?),
            text!("shape", |it| it.runtime()?.shape.as_ref()?),
            text!("attributes", |it| serde_json::json!(it.runtime()?.attributes)),
            text!("suite", |it| it.runtime()?.suite?),
            column!("seed", |it| it.runtime()?.seed),
            column!("fresh_seed", |it| Some(it.verdict()?.fresh_seed)),
            text!("oracle", |it| it.runtime()?.oracle),
            text!("tolerance", |it| it.verdict()?.tolerance.as_ref()?),
            column!("total_floats", |it| it.verdict()?.total_floats),
            column!("diverged_count", |it| it.verdict()?.diverged_count),
            column!("failed_count", |it| it.verdict()?.failed_count),
            column!("max_ulp", |it| it.verdict()?.max_ulp),
            column!("abs_max", |it| Some(it.verdict()?.abs_max?.0)),
            column!("max_bound_ratio", |it| Some(it.verdict()?.max_bound_ratio?.0)),
            column!("rounding_cost", |it| Some(it.verdict()?.rounding_cost?.0)),
            text!("accuracy_class", |it| it.verdict()?.accuracy_class),
            column!("mean_abs_err_ours", |it| Some(it.verdict()?.mean_abs_err_ours?.0)),
            column!("mean_abs_err_stock", |it| Some(it.verdict()?.mean_abs_err_stock?.0)),
            column!("correctly_rounded_ours", |it| it.verdict()?.correctly_rounded_ours),
            column!("correctly_rounded_stock", |it| it.verdict()?.correctly_rounded_stock),
            text!("flags", |it| flags(it.verdict()?)),
            text!("cause", |it| it.verdict()?.causes.first()?.cause),
            text!("confidence", |it| it.verdict()?.causes.first()?.confidence),
            text!("owner", |it| it.verdict()?.owner.as_ref()?),
            text!("note", |it| it.cell.finding.claim()?.note.as_ref()?),
            text!("input_sha256", |it| it.verdict()?.input_sha256.as_ref()?),
            text!("output_sha256", |it| it.verdict()?.output_sha256.as_ref()?),
            text!("oracle_sha256", |it| it.verdict()?.oracle_sha256.as_ref()?),
            text!("generator", |it| it.cell.finding.migration()?.generator),
            text!("before_label", |it| it.cell.finding.migration()?.before_label),
            text!("after_label", |it| it.cell.finding.migration()?.after_label),
            text!("before_sha256", |it| it.cell.finding.migration()?.before_sha256.as_ref()?),
            text!("after_sha256", |it| it.cell.finding.migration()?.after_sha256.as_ref()?),
        ])?)
    }
}

fn reason(row: &RecordedCell) -> Option<&String> {
    match &row.cell.finding {
        Finding::Runtime(cell) => cell.verdict.reason.as_ref(),
        Finding::Migration(cell) => cell.reason.as_ref(),
    }
}

impl From<PolarsError> for Problem {
    fn from(error: PolarsError) -> Self {
        Self::Output(match &error {
            PolarsError::IO { error: cause, .. } => io::Error::new(cause.kind(), error.to_string()),
            _ => io::Error::other(error.to_string()),
        })
    }
}
