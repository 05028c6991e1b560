//! What every verb starts from.

use std::path::PathBuf;

use anyhow::Context as _;
use congruence_collector::{Collector, Config, Remote, describe_build};
use congruence_ledger::Ledger;
use congruence_runners::WorkerCommand;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::Shared;

pub struct Context {
    pub ledger: PathBuf,
    pub json: bool,
    pub config: Config,
}

impl Context {
    pub fn new(shared: &Shared) -> anyhow::Result<Self> {
        let config = Config::load(shared.config.as_deref())?;
        Ok(Self { ledger: shared.ledger.clone(), json: shared.json, config })
    }

    /// The built-in workers are this same program.
    pub fn worker(&self) -> anyhow::Result<WorkerCommand> {
        let program =
            std::env::current_exe().context("cannot find this program to start workers")?;
        Ok(WorkerCommand {
            program: program.into(),
            args: vec!["worker".into()],
            timeout: self.config.timeout(),
            memory_limit: self.config.memory_limit(),
        })
    }

    pub fn collector(&self) -> anyhow::Result<Collector> {
        let build = describe_build(option_env!("CONGRUENCE_COMMIT"), env!("CONGRUENCE_RUSTC"));
        Ok(Collector { name: self.config.name(), build, worker: self.worker()? })
    }
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    // An interrupted run may be waiting on a hung worker, which the reaper will kill.
    runtime.shutdown_background();
    result
}

/// Does some work on a ledger, and closes it however that ends.
pub async fn closing<T>(
    ledger: Ledger,
    work: impl AsyncFnOnce(&Ledger) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let done = work(&ledger).await;
    ledger.close().await;
    done
}

/// Runs a verb that needs the ledger and no config.
pub fn on_ledger<A>(
    verb: impl AsyncFnOnce(&Shared, &Ledger, A) -> anyhow::Result<()>,
    shared: &Shared,
    args: A,
) -> anyhow::Result<()> {
    let work = async |ledger: &Ledger| verb(shared, ledger, args).await;
    block_on(async { closing(Ledger::open(&shared.ledger).await?, work).await })
}

/// The server that runs are pushed to.
pub fn remote(url: &str) -> anyhow::Result<Remote> {
    let remote = Remote::new(url).context("the server to push to cannot be used")?;
    remote.warning().inspect(|warning| tracing::warn!("{warning}"));
    Ok(remote)
}

/// Starts listening for Ctrl-C and SIGTERM. The future ends at the first of them.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
