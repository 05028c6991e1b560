//! Every cell as a row, in Parquet or CSV.

use std::collections::HashSet;
use std::io::{self, Write};

use congruence_schema::{Entry, Finding, Id, MigrationCell, RecordedCell, RuntimeCell, Verdict};
use polars::prelude::*;

use super::extract::Extract;
use crate::store::error::Problem;
use crate::store::pages::Pages;

/// How many rows are gathered before they are written, and so about the size of a row group.
const BATCH: usize = 10_000;

pub(super) async fn write_parquet(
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

pub(super) async fn write_csv(
    extract: &Extract<'_>,
    output: impl Write + Send,
) -> Result<(), Problem> {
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
        let current = extract.replay.cells().iter().map(|it| it.id).collect();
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
            text!("variant", |it| runtime(it)?.variant?),
            text!("backend", |it| runtime(it)?.backend),
            text!("device", |it| runtime(it)?.device.as_ref()?),
            text!("driver", |it| runtime(it)?.driver.as_ref()?),
            column!("software_device", |it| Some(runtime(it)?.software_device)),
            text!("dtype", |it| runtime(it)?.dtype?),
            text!("shape", |it| runtime(it)?.shape.as_ref()?),
            text!("attributes", |it| serde_json::json!(runtime(it)?.attributes)),
            text!("suite", |it| runtime(it)?.suite?),
            column!("seed", |it| runtime(it)?.seed),
            column!("fresh_seed", |it| Some(verdict(it)?.fresh_seed)),
            text!("oracle", |it| runtime(it)?.oracle),
            text!("tolerance", |it| verdict(it)?.tolerance.as_ref()?),
            column!("total_floats", |it| verdict(it)?.total_floats),
            column!("diverged_count", |it| verdict(it)?.diverged_count),
            column!("failed_count", |it| verdict(it)?.failed_count),
            column!("max_ulp", |it| verdict(it)?.max_ulp),
            column!("abs_max", |it| Some(verdict(it)?.abs_max?.0)),
            column!("max_bound_ratio", |it| Some(verdict(it)?.max_bound_ratio?.0)),
            column!("rounding_cost", |it| Some(verdict(it)?.rounding_cost?.0)),
            text!("accuracy_class", |it| verdict(it)?.accuracy_class),
            column!("mean_abs_err_ours", |it| Some(verdict(it)?.mean_abs_err_ours?.0)),
            column!("mean_abs_err_stock", |it| Some(verdict(it)?.mean_abs_err_stock?.0)),
            column!("correctly_rounded_ours", |it| verdict(it)?.correctly_rounded_ours),
            column!("correctly_rounded_stock", |it| verdict(it)?.correctly_rounded_stock),
            text!("flags", |it| flags(verdict(it)?)),
            text!("cause", |it| verdict(it)?.causes.first()?.cause),
            text!("confidence", |it| verdict(it)?.causes.first()?.confidence),
            text!("owner", |it| verdict(it)?.owner.as_ref()?),
            text!("note", |it| it.cell.finding.claim()?.note.as_ref()?),
            text!("input_sha256", |it| verdict(it)?.input_sha256.as_ref()?),
            text!("output_sha256", |it| verdict(it)?.output_sha256.as_ref()?),
            text!("oracle_sha256", |it| verdict(it)?.oracle_sha256.as_ref()?),
            text!("generator", |it| migration(it)?.generator),
            text!("before_label", |it| migration(it)?.before_label),
            text!("after_label", |it| migration(it)?.after_label),
            text!("before_sha256", |it| migration(it)?.before_sha256.as_ref()?),
            text!("after_sha256", |it| migration(it)?.after_sha256.as_ref()?),
        ])?)
    }
}

fn runtime(row: &RecordedCell) -> Option<&RuntimeCell> {
    row.cell.finding.runtime()
}

fn verdict(row: &RecordedCell) -> Option<&Verdict> {
    Some(&runtime(row)?.verdict)
}

fn migration(row: &RecordedCell) -> Option<&MigrationCell> {
    match &row.cell.finding {
        Finding::Migration(cell) => Some(cell),
        Finding::Runtime(_) => None,
    }
}

fn reason(row: &RecordedCell) -> Option<&String> {
    verdict(row).map_or_else(|| migration(row)?.reason.as_ref(), |it| it.reason.as_ref())
}

impl From<PolarsError> for Problem {
    fn from(error: PolarsError) -> Self {
        Self::Output(match &error {
            PolarsError::IO { error: cause, .. } => io::Error::new(cause.kind(), error.to_string()),
            _ => io::Error::other(error.to_string()),
        })
    }
}
