//! What the routes read.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use congruence_ledger::{Error, Ledger};
use congruence_schema::{Build, Id, Refusal, Run};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore, watch};

use crate::model::current::Current;
use crate::routes::latest::Latest;
use crate::routes::pages::cell::Pasts;
use crate::view::components::mark::{Tally, outcomes};

/// How many runs' counts are remembered.
const TALLIES: usize = 10_000;

/// A URL's query, in order and with its repeats.
pub(crate) type Parameters = Query<Vec<(String, String)>>;

#[derive(Clone)]
pub(crate) struct State {
    pub ledger: Ledger,
    pub latest: Arc<Latest>,
    pub pasts: Arc<Pasts>,
    /// The verdicts of each run that has been counted, and how many cells it had then.
    tallies: Arc<Mutex<HashMap<Id, (u64, Tally)>>>,
    pub host: Arc<HostFacts>,
    /// Limits on how many exports and checks run at once.
    pub exports: Arc<Semaphore>,
    pub checks: Arc<Semaphore>,
    /// The same for pushes and cells' pages. Each takes a thread, and may wait for a reading that
    /// needs one too.
    pub pushes: Arc<Semaphore>,
    pub cell_pages: Arc<Semaphore>,
}

impl FromRequestParts<Self> for State {
    type Rejection = Infallible;

    async fn from_request_parts(_: &mut Parts, state: &Self) -> Result<Self, Infallible> {
        Ok(state.clone())
    }
}

/// What the routes show of the process that serves them. The server's `Settings` describes each field.
pub(crate) struct HostFacts {
    pub refusals: Option<watch::Receiver<Vec<Refusal>>>,
    pub build: Build,
    pub config: Option<PathBuf>,
}

impl State {
    pub(crate) fn new(ledger: Ledger, host: HostFacts) -> Self {
        Self {
            ledger,
            latest: Arc::default(),
            pasts: Arc::default(),
            tallies: Arc::default(),
            host: Arc::new(host),
            exports: Arc::new(Semaphore::new(4)),
            checks: Arc::new(Semaphore::new(1)),
            pushes: Arc::new(Semaphore::new(4)),
            cell_pages: Arc::new(Semaphore::new(8)),
        }
    }

    /// The watched files that could not be taken in.
    pub(crate) fn refused(&self) -> Vec<Refusal> {
        self.host.refusals.as_ref().map(|latest| latest.borrow().clone()).unwrap_or_default()
    }

    pub(crate) async fn current(&self) -> Result<Arc<Current>, Error> {
        Ok(self.live().await?.current.clone())
    }

    /// A run's verdicts. Counting them reads every cell, so it is done once, and only if `may_count`.
    pub(crate) async fn tally(&self, run: &Run, may_count: bool) -> Result<Option<Tally>, Error> {
        let mut tallies = self.tallies.lock().await;
        let known = tallies.get(&run.id).filter(|(cells, _)| *cells == run.recorded_cells);
        if known.is_some() || !may_count {
            return Ok(known.map(|(_, tally)| tally.clone()));
        }
        let tally = outcomes(&self.ledger.cells_of(run).await?);
        if tallies.len() >= TALLIES {
            tallies.clear();
        }
        tallies.insert(run.id, (run.recorded_cells, tally.clone()));
        Ok(Some(tally))
    }
}

/// Keeps a CPU-heavy future, such as unpacking many cells, off the threads that answer requests.
/// It starts at once, and ends even if nobody waits for it.
pub(crate) fn on_own_thread<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    let runtime = Handle::current();
    let thread = tokio::task::spawn_blocking(move || runtime.block_on(work));
    async { thread.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) }
}
