//! `congruence import`.

use std::path::PathBuf;

use congruence_collector::{Import, Imported};
use congruence_ledger::Ledger;
use congruence_schema::{Outcome, RecordedCell, Summary, grouped};

use crate::context::{Context, closing};
use crate::digest;
use crate::output::{self, counted};

/// How many red rows, and how many unmapped names, the report spells out.
const LISTED: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A status file or another ledger's audit export, or - for a status file on standard input
    file: PathBuf,
    /// Who wrote it. A file replaces only the claims of the same checker
    #[arg(long, value_name = "NAME")]
    checker: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    // The file comes first, so that a bad one leaves no new ledger behind.
    let import = Import::read(&args.file, &context.config.aliases())?.by(args.checker);
    let collector = context.collector()?;
    let take_in = async |ledger: &Ledger| Ok(collector.import(&import, ledger).await?);
    let imported = closing(Ledger::open_or_create(&context.ledger).await?, take_in).await?;
    warn(&imported);
    Ok(output::result(context.json, &imported, || report(&imported))?)
}

/// Prints what was assumed, and where the header was not believed.
pub fn warn(imported: &Imported) {
    let header = imported.disagreements.iter().map(|it| {
        format!("Its header gives `{}` as {}, and its rows give {}.", it.field, it.header, it.rows)
    });
    for warning in header.chain(imported.warnings.iter().cloned()) {
        tracing::warn!("{}: {}", one_line(&imported.source), one_line(&warning));
    }
}

/// What an import did to the ledger.
pub fn effect(imported: &Imported) -> String {
    let mut parts = vec![match (imported.added, &imported.run) {
        (0, Some(run)) => format!("nothing added: it was imported before, as run {}", run.id),
        (added, Some(run)) => format!("{} added as claims, in run {}", cells(added), run.id),
        (_, None) => "nothing added".to_owned(),
    }];
    if imported.already_here > 0 {
        parts.push(format!("{} came from this ledger", cells(imported.already_here)));
    }
    if imported.superseded > 0 {
        parts.push(format!("for {}, another result is current", cells(imported.superseded)));
    }
    parts.join("; ")
}

/// A file for a person: what is red, the counts, and what became of it.
fn report(imported: &Imported) -> String {
    let n = &imported.summary;
    let red: Vec<_> = imported.rows.iter().filter(|row| row.outcome >= Outcome::Error).collect();
    let mut lines: Vec<String> = red.iter().take(LISTED).copied().map(red_row).collect();
    lines.extend(and_more(red.len()));

    let identical = |count, of, what| format!("{} of {} {what}", grouped(count), grouped(of));
    let oracle = format!(
        "{}, {} within tolerance, {} failed",
        identical(n.bit_identical, n.total, "bit-identical"),
        grouped(n.within_tolerance),
        grouped(n.failed)
    );
    let others = [(n.inconclusive, "inconclusive"), (n.errors, "errors"), (n.skipped, "skipped")];
    let population = [
        (n.floats_compared, "floats compared"),
        (n.under_exercised, "under-exercised"),
        (n.population_unknown, "with population unknown"),
    ];
    let source = identical(n.migration_identical, n.migration_total, "source-identical");
    let changes = [
        (n.migration_equivalent, "equivalent"),
        (n.migration_changed, "changed"),
        (n.migration_errors, "errors"),
    ];
    let states = (imported.by_op.iter())
        .map(|(state, count)| format!("{count} {}", state.as_str().replace('_', "-")));
    let names = imported.unmapped.iter().take(LISTED).cloned();
    let facts = [
        ("against the oracle", counted((n.total > 0).then_some(oracle), &others)),
        ("against truth", counted(None, &digest::accuracy(n))),
        ("population", counted(None, &population)),
        ("migration", counted((n.migration_total > 0).then_some(source), &changes)),
        ("broken", counted(None, &[(n.broken, "kept, and never counted green")])),
        ("by op", states.collect()),
        ("unmapped", names.chain(and_more(imported.unmapped.len())).collect()),
        ("measured elsewhere", age(n)),
        ("ledger", vec![effect(imported)]),
    ];
    lines.extend(facts.iter().filter_map(|(title, parts)| output::fact(title, parts)));
    lines.iter().map(|line| one_line(line) + "\n").collect()
}

fn red_row(row: &RecordedCell) -> String {
    let finding = &row.cell.finding;
    let status = if finding.broken().is_empty() { finding.status() } else { "BROKEN" };
    format!("{status}  {}: {}", finding.subject(), finding.sentence())
}

fn age(n: &Summary) -> Vec<String> {
    let dated = n.oldest.zip(n.newest).map(|(oldest, newest)| match oldest == newest {
        true => newest.to_string(),
        false => format!("{oldest} to {newest}"),
    });
    let undated = (n.age_unknown > 0).then(|| format!("age unknown for {}", cells(n.age_unknown)));
    dated.into_iter().chain(undated).collect()
}

fn and_more(count: usize) -> Option<String> {
    (count > LISTED).then(|| format!("and {} more", count - LISTED))
}

fn cells(count: impl TryInto<u64>) -> String {
    output::count(count, "cell")
}

/// A name with a line break in it must not pass for a line of the report.
fn one_line(text: &str) -> String {
    text.replace('\n', " ")
}
