//! `congruence export`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use congruence_ledger::{Draft, ExportFormat, Ledger, LeftOut};
use congruence_numerics::Op;
use congruence_runners::Cleanup;
use congruence_schema::TypedTime;

use crate::context::{Context, closing, stop_signal};
use crate::output::{self, count};
use crate::{destination, terminal};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to write
    #[arg(long, value_enum, default_value = "audit")]
    format: Format,
    /// Where to write it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only the cells of this run. May be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    run: Vec<String>,
    /// Only the cells of this op. May be repeated
    #[arg(long, value_delimiter = ',')]
    op: Vec<String>,
    /// Only cells measured on this day in UTC or later, or from a time such as 2027-01-31T08:00+01:00
    #[arg(long, value_name = "DATE")]
    from: Option<TypedTime>,
    /// Only cells measured on this day or earlier, or before a time
    #[arg(long, value_name = "DATE")]
    to: Option<TypedTime>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Every run and cell, with the signed bytes and their proofs, as one JSON document
    #[value(alias = "json")]
    Audit,
    /// The current cells as a status file, which `import` reads
    Status,
    /// Every cell as a row, for DuckDB, polars or pandas
    Parquet,
    /// The same rows, for a spreadsheet
    Csv,
    /// The current cells as test cases, for CI
    Junit,
}

pub async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let format = match args.format {
        Format::Audit => ExportFormat::Audit,
        Format::Status => ExportFormat::Status,
        Format::Parquet => ExportFormat::Parquet,
        Format::Csv => ExportFormat::Csv,
        Format::Junit => ExportFormat::Junit,
    };
    let file = args.output.filter(|path| path != Path::new("-"));
    ensure!(
        file.is_some() || format != ExportFormat::Parquet || !io::stdout().is_terminal(),
        "Parquet is not text\nhelp: name a file with --output"
    );
    closing(Ledger::open(&context.ledger).await?, async |ledger| {
        let span = [args.from, args.to];
        let filter = ledger.export_filter(&args.run, &args.op, Op::names(), span).await?;
        let write = async |output: &mut (dyn Write + Send)| {
            Ok(ledger.export(format, &filter, BufWriter::new(output)).await?)
        };
        let left_out = match &file {
            Some(path) => to_file(ledger, path, write).await?,
            None => write(&mut terminal::guarded(io::stdout())).await?,
        };
        if !filter.is_empty() {
            output::note(format_args!("Only {filter}. Left out: {}.", described(&left_out)));
        }
        Ok(())
    })
    .await
}

pub fn described(LeftOut { runs, cells, failed_or_errors, .. }: &LeftOut) -> String {
    let (cells, runs) = (count(*cells, "cell"), count(*runs, "whole run"));
    format!("{cells} ({failed_or_errors} failed or in error), {runs}")
}

async fn to_file(
    ledger: &Ledger,
    named: &Path,
    write: impl AsyncFnOnce(&mut (dyn Write + Send)) -> anyhow::Result<LeftOut>,
) -> anyhow::Result<LeftOut> {
    if let Some(stream) = destination::stream(named)? {
        return write(&mut terminal::guarded(stream)).await;
    }
    let path = destination::replaceable(named, ledger.path(), "--output")?;
    let unwritable = || destination::unwritable(named);

    // An earlier export is replaced only by a whole new one.
    let stop = stop_signal()?;
    let draft = Draft::of(&path, 0o666).with_context(unwritable)?;
    let _cleanup = draft.temporary_name().map(Cleanup::of_path).transpose()?;
    if let Ok(old) = path.metadata() {
        draft.file().set_permissions(old.permissions()).with_context(unwritable)?;
    }
    let mut file = draft.file();
    // Dying of the signal would leave SQLite's own files beside the ledger.
    let left_out = tokio::select! {
        biased;
        () = stop => bail!("interrupted; {} was not written", named.display()),
        written = write(&mut file) => written?,
    };
    draft.replace().with_context(unwritable)?;
    Ok(left_out)
}
