//! What the routes read.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use congruence_ledger::Ledger;
use congruence_schema::{Build, Refusal};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};

use crate::routes::latest::Latest;
use crate::routes::pages::cell::Pasts;

/// A URL's query, in order and with its repeats.
pub(crate) type Parameters = Query<Vec<(String, String)>>;

#[derive(Clone)]
pub(crate) struct State {
    pub ledger: Ledger,
    pub latest: Arc<Latest>,
    pub pasts: Arc<Pasts>,
    pub host: Arc<HostFacts>,
    /// Limits on how many exports and checks run at once.
    pub exports: Arc<Semaphore>,
    pub checks: Arc<Semaphore>,
    /// The same for pushes and cells' pages. Each takes a thread, and may wait for a reading that
    /// needs one too.
    pub pushes: Arc<Semaphore>,
    pub cell_pages: Arc<Semaphore>,
    /// The same for answers that look at every cell of the fleet, of an op or of a run.
    pub scans: Arc<Semaphore>,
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
            host: Arc::new(host),
            exports: Arc::new(Semaphore::new(4)),
            checks: Arc::new(Semaphore::new(1)),
            pushes: Arc::new(Semaphore::new(4)),
            cell_pages: Arc::new(Semaphore::new(8)),
            scans: Arc::new(Semaphore::new(2)),
        }
    }

    /// The watched files that could not be taken in.
    pub(crate) fn refused(&self) -> Vec<Refusal> {
        self.host.refusals.as_ref().map(|latest| latest.borrow().clone()).unwrap_or_default()
    }

    /// Does work that looks at many cells, on a thread of its own and in its turn.
    pub(crate) async fn scan<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let place = self.scans.clone().acquire_owned().await;
        on_own_thread(async move {
            let _place = place;
            work.await
        })
        .await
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
