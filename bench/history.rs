//! `congruence-history SEED NEW CELLS [queued]` fills a new ledger with copies of a real run, one for
//! each night up to now. The copies measure nothing, and are only for timing the ledger and the server.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail};
use congruence_ledger::Ledger;
use congruence_schema::{Cell, Entry, Id, RunClosing, RunOpening};
use jiff::{SignedDuration, Timestamp};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [seed, new, count, rest @ ..] = &words[..] else {
        bail!("usage: congruence-history SEED NEW CELLS [queued]");
    };
    let seed = Ledger::open(Path::new(seed)).await?;
    let run = seed.runs(None, 1).await?.pop().context("the seed has no run")?;
    let cells: Vec<Cell> = seed.cells_of(&run).await?.into_iter().map(|it| it.cell).collect();
    let mut named = Vec::new();
    let ids = cells.iter().flat_map(|cell| Entry::Cell(cell.clone()).references());
    for id in ids.collect::<BTreeSet<Id>>() {
        named.extend(seed.entry(id).await?);
    }

    let ledger = Ledger::open_or_create(Path::new(new)).await?;
    let ledger = if rest.is_empty() { ledger } else { ledger.queueing() };
    ledger.append(&named).await?;
    let (count, now) = (count.parse::<usize>()?, Timestamp::now());
    for night in (0..count.div_ceil(cells.len())).rev() {
        let at = now - SignedDuration::from_hours(24 * night as i64);
        let cells = &cells[..cells.len().min(count - night * cells.len())];
        ledger.append(&copy(&run.opening, cells, at)).await?;
    }
    ledger.close().await;
    Ok(())
}

fn copy(opening: &RunOpening, cells: &[Cell], at: Timestamp) -> Vec<Entry> {
    let count = cells.len() as u64;
    let opening = RunOpening { started_at: at, planned_cells: count, ..opening.clone() };
    let opened = Entry::RunOpened(Box::new(opening));
    let run = opened.id();
    let cells = cells.iter().map(|cell| Entry::Cell(Cell { run, measured_at: at, ..cell.clone() }));
    let closed = Entry::RunClosed(RunClosing { run, finished_at: at, cells: count });
    [opened].into_iter().chain(cells).chain([closed]).collect()
}
