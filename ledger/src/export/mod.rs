//! A ledger as files for others: the audit document, tables, and a JUnit report.

mod audit;
mod current;
mod document;
mod extract;
mod filter;
mod junit;
#[cfg(feature = "tables")]
mod tables;

pub(crate) use self::document::{AUDIT, Document, Evidence, Selected};
pub use self::document::{LeftOut, export_schema};
pub use self::filter::ExportFilter;

use std::io::Write;
use std::str::FromStr;

use congruence_schema::UnknownName;

use self::extract::Extract;
use crate::store::Problem;
use crate::{Error, Ledger};

/// What an export is written as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExportFormat {
    /// One JSON document that can be verified by itself.
    Audit,
    /// The current cells as a status file.
    Status,
    /// Every cell as a row.
    #[cfg(feature = "tables")]
    Parquet,
    /// The same rows as text.
    #[cfg(feature = "tables")]
    Csv,
    /// The current cells as test cases.
    Junit,
}

/// Each format's name, media type and file extension.
const FORMATS: &[(ExportFormat, [&str; 3])] = &[
    (ExportFormat::Audit, ["audit", "application/json", "json"]),
    (ExportFormat::Status, ["status", "application/json", "json"]),
    #[cfg(feature = "tables")]
    (ExportFormat::Parquet, ["parquet", "application/vnd.apache.parquet", "parquet"]),
    #[cfg(feature = "tables")]
    (ExportFormat::Csv, ["csv", "text/csv; charset=utf-8", "csv"]),
    (ExportFormat::Junit, ["junit", "application/xml", "xml"]),
];

impl ExportFormat {
    /// Its media type, and a name for a file of it.
    pub fn download(self) -> (&'static str, String) {
        let found = FORMATS.iter().find(|(format, _)| *format == self).unwrap_or(&FORMATS[0]);
        let [name, media_type, extension] = found.1;
        (media_type, format!("congruence-{name}.{extension}"))
    }
}

impl FromStr for ExportFormat {
    type Err = UnknownName;

    fn from_str(typed: &str) -> Result<Self, UnknownName> {
        let name = if typed == "json" { "audit" } else { typed };
        let found = FORMATS.iter().find(|(_, [known, ..])| *known == name);
        let unknown = || UnknownName::new("format", typed, FORMATS.iter().map(|it| it.1[0]));
        found.map(|(format, _)| *format).ok_or_else(unknown)
    }
}

impl Ledger {
    /// Writes what a filter admits, as of one moment, and says what it left out. It writes nothing if
    /// the entries are not those that were signed.
    pub async fn export(
        &self,
        format: ExportFormat,
        filter: &ExportFilter,
        mut output: impl Write + Send,
    ) -> Result<LeftOut, Error> {
        self.guarded(async {
            let extract = Extract::of(self, filter).await?;
            match format {
                ExportFormat::Audit => audit::write(&extract, &mut output).await?,
                ExportFormat::Status => extract.current.write_status(self, &mut output).await?,
                #[cfg(feature = "tables")]
                ExportFormat::Parquet => tables::write_parquet(&extract, &mut output).await?,
                #[cfg(feature = "tables")]
                ExportFormat::Csv => tables::write_csv(&extract, &mut output).await?,
                ExportFormat::Junit => {
                    let places = Vec::from_iter(extract.current.cells.iter().map(|it| it.0));
                    let cells = self.cells_at(&places).await.map_err(|error| error.problem)?;
                    let standing = self.standing(None).await.map_err(|error| error.problem)?;
                    let states = self.states(&standing, &Vec::from_iter(&cells)).await;
                    let states = states.map_err(|error| error.problem)?;
                    junit::write(filter, &cells, (&standing, &states), &mut output)
                        .map_err(Problem::Output)?
                }
            }
            output.flush().map_err(Problem::Output)?;
            Ok(extract.left_out)
        })
        .await
    }
}
