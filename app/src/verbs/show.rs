//! `congruence show`.

use anyhow::Context as _;
use congruence_ledger::Ledger;
use congruence_numerics::Checked;
use congruence_schema::{Finding, MigrationCell, Outcome, RecordedCell};

use super::cells::remarks;
use crate::args::Shared;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The id of a cell, or its first six digits or more
    cell: String,
}

pub async fn run(shared: &Shared, ledger: &Ledger, Args { cell }: Args) -> anyhow::Result<()> {
    let recorded = ledger.cell(ledger.id_of(&cell).await?).await?.with_context(|| {
        format!("{cell} is not a cell\nhelp: if it is a run, `congruence cells --run {cell}` lists its cells")
    })?;
    let text = if shared.json { String::new() } else { report(&recorded, ledger).await? };
    Ok(output::result(shared.json, &recorded, || text)?)
}

async fn report(recorded: &RecordedCell, ledger: &Ledger) -> anyhow::Result<String> {
    let RecordedCell { id, outcome, cell, .. } = recorded;
    let finding = &cell.finding;
    let has_figures =
        finding.claim().is_none() && !matches!(outcome, Outcome::Error | Outcome::Skipped);
    let mut text = match finding {
        Finding::Runtime(cell) if has_figures => Checked::from((**cell).clone()).to_string(),
        _ => format!("{}  {}\n", finding.status(), finding.sentence()),
    };
    let when = cell.time().map_or("at an unknown time".to_owned(), |at| format!("at {at:.0}"));
    let standing = ledger.standing(None).await?;
    let words = remarks(recorded, &ledger.states(&standing, &[recorded]).await?).join(", ");
    let facts = [
        ("case", Some(finding.subject())),
        ("device", finding.runtime().and_then(|it| it.device.clone())),
        ("oracle", finding.runtime().map(|it| it.oracle.clone())),
        ("measured", Some(format!("by {} {when}, in run {}", cell.collector, cell.run))),
        ("cell", Some(if words.is_empty() { id.to_string() } else { format!("{id}: {words}") })),
    ];
    for (label, fact) in facts {
        text.extend(fact.map(|fact| format!("{label:<16}{}\n", fact.replace('\n', " "))));
    }
    if let Some(cell) = finding.migration().filter(|_| *outcome != Outcome::Identical) {
        text += &diff(cell, ledger).await?;
    }
    Ok(text)
}

/// The changes in a kernel's text, and then in what that depends on.
async fn diff(cell: &MigrationCell, ledger: &Ledger) -> anyhow::Result<String> {
    let (mut all, labels) = (String::new(), [cell.before_label.clone(), cell.after_label.clone()]);
    if let Some(it) = &cell.texts {
        for (before, after) in [(&it.before, &it.after), (&it.before_context, &it.after_context)] {
            let (before, after) = (ledger.text(before).await?, ledger.text(after).await?);
            all += &congruence_collector::unified_diff(&before, &after, &labels);
        }
    }
    Ok(all)
}
