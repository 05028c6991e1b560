//! `congruence replay`.

use std::process::ExitCode;

use congruence_collector::Replayed;
use congruence_ledger::Ledger;
use congruence_schema::Finding;

use crate::context::{Context, closing};
use crate::output::{self, GATE_FAILED};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It appends nothing. Exit codes: 0 the same bits, 1 other bits, 2 cannot be replayed."
)]
pub struct Args {
    /// The id of a cell, or its first digits
    cell: String,
}

pub async fn run(context: &Context, Args { cell }: Args) -> anyhow::Result<ExitCode> {
    let collector = context.collector()?;
    let replay =
        async |ledger: &Ledger| Ok(collector.replay(&cell, &context.config, ledger).await?);
    let replayed = closing(Ledger::open(&context.ledger).await?, replay).await?;
    output::result(context.json, &replayed, || report(&replayed))?;
    Ok(if replayed.same_bits { ExitCode::SUCCESS } else { ExitCode::from(GATE_FAILED) })
}

fn report(Replayed { same_bits, recorded, replayed, environment, .. }: &Replayed) -> String {
    let recorded = &recorded.cell.finding;
    let lead = match (same_bits, recorded.output_sha256().zip(replayed.output_sha256())) {
        (true, _) => "the same bits",
        (false, Some(_)) => "other bits",
        (false, None) => "no bits to compare",
    };
    let side = |title, it: &Finding| {
        let output =
            it.output_sha256().map_or("no output".to_owned(), |it| format!("output {it:.12}"));
        output::line(title, &format!("{}, {output}: {}", it.status(), it.sentence()))
    };
    let mut lines = vec![output::line(lead, &recorded.subject())];
    lines.extend([side("recorded", recorded), side("now", replayed)]);
    lines.extend(environment.iter().map(|it| output::line("environment", &it.to_string())));
    lines.join("\n")
}
