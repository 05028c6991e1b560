//! `congruence-history SEED NEW HOSTS CELLS NIGHTS [queued]` fills a new ledger with copies of a real
//! run: so many cells for each host and night, up to now. `HOSTS` is a count, or one host's number
//! after `#`. The copies measure nothing, and are only for timing the ledger and the server.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail};
use congruence_ledger::Ledger;
use congruence_schema::{Cell, Entry, Finding, Id, Outcome, RunClosing, RunOpening, Status};
use jiff::{SignedDuration, Timestamp};

/// How many device models the hosts have between them, and how many drivers.
const MODELS: usize = 5;
const DRIVERS: usize = 4;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [seed, new, hosts, count, nights, rest @ ..] = &words[..] else {
        bail!("usage: congruence-history SEED NEW HOSTS CELLS NIGHTS [queued]");
    };
    let hosts = match hosts.strip_prefix('#') {
        Some(only) => only.parse()?..only.parse::<usize>()? + 1,
        None => 0..hosts.parse()?,
    };
    let seed = Ledger::open(Path::new(seed)).await?;
    let run = seed.runs(None, 1).await?.pop().context("the seed has no run")?;
    let all: Vec<Cell> = seed.cells_of(&run).await?.into_iter().map(|it| it.cell).collect();
    let count: usize = count.parse()?;
    if count > all.len() {
        bail!("the seed has only {} cells", all.len());
    }
    // Evenly from the whole run, so that a smaller copy has as many of its ops as it can.
    let cells = Vec::from_iter((0..count).map(|nth| &all[nth * all.len() / count]));
    let mut named = Vec::new();
    let ids = cells.iter().flat_map(|&cell| Entry::Cell(cell.clone()).references());
    for id in ids.collect::<BTreeSet<Id>>() {
        named.extend(seed.entry(id).await?);
    }

    let ledger = Ledger::open_or_create(Path::new(new)).await?;
    let ledger = if rest.is_empty() { ledger } else { ledger.queueing() };
    ledger.append(&named).await?;
    let now = Timestamp::now();
    for night in (0..nights.parse()?).rev() {
        let at = now - SignedDuration::from_hours(24 * night);
        for host in hosts.clone() {
            ledger.append(&copy(&run.opening, &cells, host, night, at)).await?;
        }
    }
    ledger.close().await;
    Ok(())
}

fn copy(
    opening: &RunOpening,
    cells: &[&Cell],
    host: usize,
    night: i64,
    at: Timestamp,
) -> Vec<Entry> {
    let (collector, count) = (format!("host-{host:03}"), cells.len() as u64);
    let opened = Entry::RunOpened(Box::new(RunOpening {
        collector: collector.clone(),
        started_at: at,
        planned_cells: count,
        ..opening.clone()
    }));
    let run = opened.id();
    let cells = cells.iter().map(|cell| {
        let finding = on_host(&cell.finding, host, night == 0);
        Entry::Cell(Cell::new(run, collector.clone(), at, finding))
    });
    let closed = Entry::RunClosed(RunClosing { run, finished_at: at, cells: count });
    [opened].into_iter().chain(cells).chain([closed]).collect()
}

/// On the last night one op fails on a host, one on a model and one on a driver, so that the wall has
/// each of those to find.
fn on_host(finding: &Finding, host: usize, is_last_night: bool) -> Finding {
    let (mut finding, model, driver) = (finding.clone(), host % MODELS, host % DRIVERS);
    let is_close = finding.outcome() == Outcome::Close;
    if let Finding::Runtime(cell) = &mut finding
        && cell.device.is_some()
    {
        (cell.device, cell.driver) =
            (Some(format!("Model {model}")), Some(format!("{}.1", 550 + driver)));
        let fails = match cell.op.as_deref() {
            Some("rms_norm") => host == 7,
            Some("matmul") => model == 2,
            Some("softmax") => driver == 3,
            _ => false,
        };
        if fails && is_last_night && is_close {
            cell.verdict.status = Status::Fail;
        }
    }
    finding
}
