//! `congruence retire`.

use congruence_collector::Choice;
use congruence_ledger::Ledger;
use congruence_schema::{Outcome, RecordedCell};
use serde_json::json;

use crate::args::{self, Shared};
use crate::choice::ChoiceArgs;
use crate::{output, report};

#[derive(Debug, clap::Args)]
#[command(after_help = "A key comes back if it is measured again.")]
pub struct Args {
    /// Why these cells no longer apply
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run", value_parser = args::words::<2000>)]
    reason: Option<String>,
    /// Show what would be retired, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    choice: ChoiceArgs,
}

pub async fn run(shared: &Shared, ledger: &Ledger, args: Args) -> anyhow::Result<()> {
    let (choice, dry_run) = (Choice::from(args.choice), args.dry_run);
    let mut cells = match args.reason {
        Some(reason) if !dry_run => choice.retire(&reason, ledger).await?,
        _ => choice.retiring(ledger).await?,
    };
    cells.sort_by_key(|it| std::cmp::Reverse(it.outcome));
    Ok(output::result(shared.json, &json!({ "retired": !dry_run, "cells": cells }), || {
        let red = cells.iter().filter(|it| it.outcome >= Outcome::Error).count();
        let verb = if dry_run { "Would retire" } else { "Retired" };
        let lead =
            format!("{verb} {} ({red} failed or in error).", output::count(cells.len(), "key"));
        let row = |RecordedCell { cell, .. }: &RecordedCell| {
            let what = format!("{}, from {}", cell.finding.subject(), cell.collector);
            output::line(cell.finding.status(), &what)
        };
        [vec![lead], report::listed(cells.iter().map(row))].concat().join("\n")
    })?)
}
