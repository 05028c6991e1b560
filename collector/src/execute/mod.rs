//! Runs a plan into a ledger.

mod case;
mod guards;
mod oracle;
pub(crate) mod replay;
mod runtime;
mod sweep;
mod timing;

use std::sync::Arc;
use std::time::Duration;

use congruence_ledger::{Error, Ledger, now};
use congruence_runners::WorkerCommand;
use congruence_schema::{
    BackendReport, Cell, Entry, Finding, RecordedCell, Run, RunClosing, RunOpening, SWEEP, Shard,
};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use self::runtime::Execution;
use crate::migration::Unit;
use crate::{Collected, Collector, Job, Plan, Selection, Share, SweepProgress};

/// The most cells in one transaction, and the most that can be waiting behind it.
const BATCH: usize = 64;

/// How long a cell waits for others to share its transaction, which costs as much as judging a small case.
const GATHERING: Duration = Duration::from_millis(200);

/// How far a run has come.
#[derive(Debug)]
pub struct Progress<'a> {
    /// The cells that are in the ledger so far.
    pub done: &'a [RecordedCell],
    /// How many there will be.
    pub planned: u64,
}

/// A finding on its way to the ledger.
struct Found {
    measured_at: Timestamp,
    finding: Finding,
    /// The texts or the sample that it names.
    named: Vec<Entry>,
}

/// A sweep takes minutes to reach its next cell, and must not wait so long to learn that nobody listens.
struct Abandon(Option<Arc<SweepProgress>>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.iter().for_each(|sweeps| sweeps.abandon());
    }
}

impl Collector {
    /// Measures everything in the plan, appending cells as they come. If the future is dropped, or
    /// the ledger fails, measuring stops and the run stays visibly unfinished.
    pub async fn collect(
        &self,
        mut plan: Plan,
        ledger: &Ledger,
        mut progress: impl FnMut(Progress),
    ) -> Result<Collected, Error> {
        let Job { selection: Selection { seed, .. }, profile, fresh, gated, .. } = plan.job;
        let (started_at, sweeps) = (Timestamp::now(), Abandon(plan.sweep_progress()));
        let profile = if sweeps.0.is_some() { SWEEP } else { profile.as_str() };
        if fresh {
            plan.keep_failing_seeds(ledger.current_of(&self.name).await?.iter());
        }
        let share = plan.split.as_ref().map(|it| (it.share.clone(), it.digest));
        let generated = plan.generators.run(&self.name, ledger).await?;
        let (setup_sender, mut setup) = mpsc::channel(1);
        let (finding_sender, mut findings) = mpsc::channel(BATCH);
        let command = self.worker.clone();
        let measuring = tokio::task::spawn_blocking(move || {
            measure(plan, &command, &setup_sender, &finding_sender);
        });

        // Nothing arrives only if measuring has panicked, which is passed on below.
        let (backends, planned) = setup.recv().await.unwrap_or_default();
        let planned = planned + generated.iter().map(|it| it.cells.len() as u64).sum::<u64>();
        let opening =
            RunOpening { started_at, seed, backends, gated, ..self.opening(profile, planned) };
        let opened = Entry::RunOpened(Box::new(opening.clone()));
        let run = opened.id();
        let shard = share.map(|(Share { index, count, group }, plan)| {
            Entry::Shard(Shard { run, plan, group, index, count })
        });
        ledger.append(&Vec::from_iter([opened].into_iter().chain(shard))).await?;

        let generated = generated.iter().flat_map(|it| it.entries(run, &self.name));
        let (mut done, mut batch) = (ledger.append_cells(generated.collect()).await?, Vec::new());
        progress(Progress { done: &done, planned });
        while findings.recv_many(&mut batch, BATCH).await > 0 {
            let deadline = Instant::now() + GATHERING;
            while let room @ 1.. = BATCH - batch.len()
                && let Ok(1..) = timeout_at(deadline, findings.recv_many(&mut batch, room)).await
            {
            }
            let mut entries = Vec::new();
            for Found { measured_at, finding, named } in batch.drain(..) {
                entries.extend(named);
                entries.push(Entry::Cell(Cell::new(run, self.name.clone(), measured_at, finding)));
            }
            done.extend(ledger.append_cells(entries).await?);
            progress(Progress { done: &done, planned });
        }
        if let Err(error) = measuring.await {
            std::panic::resume_unwind(error.into_panic());
        }

        let (at, cells) = (now(), done.len() as u64);
        ledger.append(&[Entry::RunClosed(RunClosing { run, finished_at: at, cells })]).await?;
        let run =
            Run { id: run, opening, recorded_cells: cells, active_at: at, finished_at: Some(at) };
        Ok(Collected { run, cells: done })
    }
}

/// Starts the workers, says how they are and how many cells to expect, and then sends the findings
/// for as long as anyone listens. It gives nothing if it was cut short.
fn measure(
    mut plan: Plan,
    command: &WorkerCommand,
    setup: &mpsc::Sender<(Vec<BackendReport>, u64)>,
    findings: &mpsc::Sender<Found>,
) -> Option<()> {
    let oracles = std::mem::take(&mut plan.oracles);
    let execution = Execution::start(&plan, oracles, command);
    let planned = execution.cell_count() + plan.units.len();
    let emit =
        |finding, named| findings.blocking_send(Found { measured_at: now(), finding, named }).ok();
    setup.blocking_send((execution.reports(), planned as u64)).ok()?;
    for (cell, texts) in plan.units.iter().map(Unit::compare) {
        emit(Finding::from(cell), texts)?;
    }
    execution.measure(|mut cell| {
        cell.verdict.fresh_seed = plan.job.fresh && cell.seed.is_some();
        let sample = cell.verdict.take_sample();
        emit(Finding::from(cell), Vec::from_iter(sample))
    })
}
