//! The one reading of the ledger that all viewers share, and when it is taken again.
//!
//! Whatever was finished before a request is in its answer. While cells are still arriving, a viewer
//! does not wait for them: it gets the last reading, and the next is taken in the background.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use congruence_ledger::Error;
use congruence_schema::Heartbeat;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::model::live_snapshot::LiveSnapshot;
use crate::routes::drawn::Drawn;
use crate::routes::state::{State, on_own_thread};

/// At this age a reading is taken again in the background, if anyone is looking.
const RENEWED_AFTER: Duration = Duration::from_secs(1);

/// The same while a run is being pushed, whose last part will bring a reading of its own.
const RENEWED_UNDER_A_PUSH_AFTER: Duration = Duration::from_secs(3);

/// At this age it is shown to nobody.
const SHOWN_FOR: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(crate) struct Latest {
    held: Mutex<Option<Held>>,
    /// Held while the ledger is being read.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// The pushes that are being taken in, and have not been answered.
    pushes: AtomicUsize,
}

/// A snapshot, and the pages that have been drawn from it.
#[derive(derive_more::Deref)]
pub(crate) struct Reading {
    #[deref]
    snapshot: LiveSnapshot,
    pub drawn: Drawn,
}

#[derive(Clone)]
struct Held {
    live: Arc<Reading>,
    begun: Instant,
    /// Whether a heartbeat has come since.
    outdated: bool,
    /// Whether a push has begun since.
    pushed_to: bool,
}

/// A push, until it is answered.
pub(crate) struct Pushing<'a>(&'a State);

impl State {
    pub(crate) async fn live(&self) -> Result<Arc<Reading>, Error> {
        let size = self.ledger.size().await?;
        let Some(held) = self.shown() else { return self.renewed(size).await };
        let is_behind = held.live.size < size;
        let is_pushed_to = self.latest.pushes.load(Ordering::SeqCst) > 0;
        if is_behind && !is_pushed_to && !self.ledger.is_in_mid_run().await? {
            return self.renewed(size).await;
        }
        let due = if held.pushed_to { RENEWED_UNDER_A_PUSH_AFTER } else { RENEWED_AFTER };
        if held.begun.elapsed() > due
            && let Ok(turn) = self.latest.turn.clone().try_lock_owned()
        {
            // If it fails, this reading soon expires, and the next viewer is told why.
            drop(self.read(turn));
        }
        Ok(held.live)
    }

    pub(crate) fn pushing(&self) -> Pushing<'_> {
        self.latest.pushes.fetch_add(1, Ordering::SeqCst);
        self.latest.held.lock().iter_mut().for_each(|held| held.pushed_to = true);
        Pushing(self)
    }

    /// Has the next viewer wait for a new reading, if a heartbeat has changed what the pages say. Most
    /// of a fleet's do not.
    pub(crate) async fn hear(&self, beat: &Heartbeat) {
        let is_known = |held: Held| {
            held.live.collectors.iter().any(|it| !it.silent && it.heartbeat.as_ref() == Some(beat))
        };
        if self.shown().is_some_and(is_known) {
            return;
        }
        // A reading that is under way may have missed it too.
        let _turn = self.latest.turn.lock().await;
        self.latest.held.lock().iter_mut().for_each(|held| held.outdated = true);
    }

    /// The last reading, if it may still be shown.
    fn shown(&self) -> Option<Held> {
        let held = self.latest.held.lock().clone()?;
        let is_recent = !held.outdated && held.begun.elapsed() < SHOWN_FOR;
        (is_recent && held.live.refused == self.refused()).then_some(held)
    }

    /// A reading of at least so many entries.
    async fn renewed(&self, size: u64) -> Result<Arc<Reading>, Error> {
        let (asked, turn) = (Instant::now(), self.latest.turn.clone().lock_owned().await);
        // On a ledger that takes long to read, those who waited together share the next reading.
        let since =
            self.latest.held.lock().clone().filter(|held| held.begun > asked && !held.outdated);
        match since.or_else(|| self.shown().filter(|it| it.live.size >= size)) {
            Some(held) => Ok(held.live),
            None => self.read(turn).await,
        }
    }

    fn read(
        &self,
        turn: OwnedMutexGuard<()>,
    ) -> impl Future<Output = Result<Arc<Reading>, Error>> + use<> {
        let state = self.clone();
        on_own_thread(async move {
            let (begun, last) =
                (Instant::now(), state.latest.held.lock().clone().map(|held| held.live));
            let earlier = last.as_ref().map(|it| &it.snapshot);
            let snapshot = LiveSnapshot::read(&state.ledger, state.refused(), earlier).await?;
            let live = Arc::new(Reading { snapshot, drawn: Drawn::default() });
            if let Some(last) = &last {
                live.drawn.prepare_like(&last.drawn, &live).await;
            }
            let held = Held { live: live.clone(), begun, outdated: false, pushed_to: false };
            *state.latest.held.lock() = Some(held);
            drop(turn);
            Ok(live)
        })
    }
}

impl Pushing<'_> {
    /// If anyone is viewing, the push waits for the next reading, so that no viewer has to.
    pub(crate) async fn settle(self) -> Result<(), Error> {
        let state = self.0;
        if state.shown().is_some() && !state.ledger.is_in_mid_run().await? {
            state.renewed(state.ledger.size().await?).await?;
        }
        Ok(())
    }
}

impl Drop for Pushing<'_> {
    fn drop(&mut self) {
        self.0.latest.pushes.fetch_sub(1, Ordering::SeqCst);
    }
}
