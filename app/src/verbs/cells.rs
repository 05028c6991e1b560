//! `congruence cells`.

use std::cmp::Reverse;
use std::collections::HashSet;

use congruence_collector::Choice;
use congruence_ledger::{Ledger, States};
use congruence_schema::{Outcome, RecordedCell};
use serde_json::json;

use crate::args::Shared;
use crate::choice::ChoiceArgs;
use crate::output;

/// How many cells a person is shown by default.
const LISTED: usize = 50;

#[derive(Debug, clap::Args)]
#[command(after_help = "`congruence show CELL` prints a cell's causes and evidence.")]
pub struct Args {
    /// The cells of this run, current or not
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// How many [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// How many of the first to pass over
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
    #[command(flatten)]
    choice: ChoiceArgs,
}

/// The words that follow a cell's verdict.
pub fn remarks(recorded: &RecordedCell, states: &States) -> Vec<&'static str> {
    let (state, is_current) = (states.of(recorded), states.is_current(recorded));
    let all = [
        ("broken", state.is_broken()),
        ("waived", state.waived),
        ("platform finding", state.is_platform_finding()),
        ("stale", is_current && state.is_stale()),
        ("not current", !is_current),
    ];
    all.into_iter().filter_map(|(word, holds)| holds.then_some(word)).collect()
}

pub async fn run(shared: &Shared, ledger: &Ledger, args: Args) -> anyhow::Result<()> {
    let cells = match &args.run {
        Some(typed) => ledger.cells_of(&ledger.run_named(typed).await?).await?,
        None => ledger.snapshot().await?.cells,
    };
    let mut cells = Choice::from(args.choice).admitted(cells, ledger).await?;
    let standing = ledger.standing(None).await?;
    let states = ledger.states(&standing, &Vec::from_iter(&cells)).await?;
    cells.sort_by_cached_key(|it| Reverse((states.of(it).urgency(), it.severity())));
    let (total, offset) = (cells.len(), args.offset);
    let limit = args.limit.unwrap_or(if shared.json { total } else { LISTED });
    let shown: Vec<_> = cells.iter().skip(offset).take(limit).collect();
    let result = json!({ "total": total, "offset": offset, "limit": limit, "cells": shown });
    Ok(output::result(shared.json, &result, || {
        let collectors: HashSet<_> = cells.iter().map(|it| &it.cell.collector).collect();
        let mut lines =
            Vec::from_iter(shown.iter().map(|it| row(it, &states, collectors.len() > 1)));
        let all = output::count(total, "cell");
        lines.push(match shown.len() {
            count if count == total => format!("{all}."),
            count => format!("{count} of {all}; --limit and --offset give others."),
        });
        lines.join("\n")
    })?)
}

fn row(recorded: &RecordedCell, states: &States, names_collector: bool) -> String {
    let RecordedCell { id, outcome, cell, .. } = recorded;
    let collector = if names_collector { format!("{}: ", cell.collector) } else { String::new() };
    let why = match cell.finding.runtime().and_then(|it| it.verdict.causes.first()) {
        Some(first) => format!("  {} ({})", first.cause, first.confidence),
        None if *outcome == Outcome::Identical => String::new(),
        None => format!("  {}", cell.finding.sentence()),
    };
    let words: String = remarks(recorded, states).iter().map(|it| format!("  [{it}]")).collect();
    let title = format!("{:.8}  {:<12}", id.to_string(), outcome.as_str());
    output::line(&title, &format!("{collector}{}{why}{words}", cell.finding.subject()))
}
