//! Collecting on a schedule and on a change, one run at a time, while heartbeats and pushes go on.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use congruence_ledger::Ledger;
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::http::backoff;
use super::lock::Lock;
use super::sources::{self, Digests, Sources};
use crate::{
    Collected, Collector, Config, Delivered, Job, PlanError, Progress, Remote, Review, Schedule,
    announce,
};

/// How often the clock and the sources are looked at when no event comes. A host may have slept.
const LOOK: Duration = Duration::from_secs(2);

/// How long sources must stay as they are before they are run.
const SETTLE: Duration = Duration::from_millis(300);

/// After this many reruns with no quiet moment between them, the next ones are spaced out. A run may
/// be writing its own sources.
const ECHOES: u32 = 4;

/// A collector that keeps going.
pub struct Daemon {
    /// When it collects. With none it runs only on a change, with one seed and no heartbeat.
    pub schedule: Option<Schedule>,
    /// Whether it also collects as it starts.
    pub at_once: bool,
    /// Where it pushes.
    pub remote: Option<Remote>,
    /// The seconds between heartbeats.
    pub heartbeat_seconds: u32,
    collector: Collector,
    job: Job,
    config: RefCell<Config>,
}

/// What a daemon is doing.
pub enum Event<'a> {
    /// Something went wrong, and it goes on.
    Warning(String),
    /// A run has come this far.
    Progress(Progress<'a>),
    /// A run is in the ledger.
    Collected(&'a Collected, &'a Review),
    /// It has tried to push.
    Pushed(&'a Remote, &'a Delivered),
}

/// A daemon that cannot start.
#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    /// Their runs would overlap.
    #[error(
        "another daemon is collecting as {0:?} into this ledger\nhelp: stop it, or give this one another name under [collector]"
    )]
    Duplicate(String),
    /// Its lock cannot be made.
    #[error("{} cannot be locked: {}", .0.display(), .1)]
    Lock(PathBuf, std::io::Error),
    /// The ledger failed.
    #[error(transparent)]
    Ledger(#[from] congruence_ledger::Error),
}

/// What its three loops share.
struct Running<'a> {
    daemon: &'a Daemon,
    ledger: Ledger,
    tell: &'a dyn Fn(Event),
    /// Every slot up to this moment has had its run.
    served: Cell<Timestamp>,
    /// The name under which that is remembered.
    memo: String,
    to_push: Notify,
    /// What was wrong with the config at the last look.
    mistake: RefCell<Option<String>>,
}

impl Daemon {
    /// Checks that a job can run here.
    pub fn new(collector: Collector, job: Job, config: Config) -> Result<Self, PlanError> {
        job.plan(&config, &collector.worker)?;
        Ok(Self {
            schedule: None,
            at_once: false,
            remote: None,
            heartbeat_seconds: 60,
            collector,
            job,
            config: RefCell::new(config),
        })
    }

    /// Runs until the future is dropped. A run that this cuts short stays unfinished, and its slot is
    /// caught up at the next start.
    pub async fn run(
        &self,
        ledger: &Ledger,
        tell: &dyn Fn(Event),
    ) -> Result<Infallible, DaemonError> {
        let memo = format!("daemon/{}", self.collector.name);
        let (mut served, mut _lock) = (Timestamp::now(), None);
        if self.schedule.is_some() {
            _lock = Some(Lock::take(ledger.path(), &self.collector.name)?);
            // A clock that was set back must not put off the next run.
            served = ledger.memo(&memo).await?.unwrap_or(served).min(served);
            ledger.remember(&memo, &served).await?;
        }
        let ledger = if self.remote.is_some() { ledger.queueing() } else { ledger.clone() };
        let (served, to_push, mistake) = (Cell::new(served), Notify::new(), RefCell::default());
        let running = Running { daemon: self, ledger, tell, served, memo, to_push, mistake };
        tokio::select! {
            never = running.collect() => Ok(never),
            never = running.beat() => Ok(never),
            never = running.push() => Ok(never),
        }
    }
}

impl Running<'_> {
    /// A clock that was set back must not put off the next run.
    fn served(&self) -> Timestamp {
        self.served.update(|served| served.min(Timestamp::now()));
        self.served.get()
    }

    fn next_slot(&self) -> Option<Timestamp> {
        self.daemon.schedule.as_ref()?.after(self.served())
    }

    async fn collect(&self) -> Infallible {
        let touched = Arc::new(Notify::new());
        let watched = Arc::new(Mutex::new(Sources::new(self.ledger.path(), touched.clone())));
        let mut run_as = self.sources_at_start(self.look(&watched).await).await;
        let retries = || backoff(Duration::from_secs(30), Duration::from_secs(1800));
        // Only slots go by the time of day. Every wait is on the clock that nobody sets.
        let (mut owed, mut waits, mut not_before) =
            (self.daemon.at_once, retries(), Instant::now());
        let (mut echoes, mut rest_until, mut announced) = (0, Instant::now(), None);
        // The sources of a rerun that failed, and when to try those again.
        let mut failed: Option<(Digests, Instant)> = None;
        loop {
            let (slot, now) = (self.next_slot(), Timestamp::now());
            let retry_at = now + not_before.saturating_duration_since(Instant::now());
            let due = if owed { Some(now) } else { slot }.map(|at| at.max(retry_at));
            if due.is_some_and(|at| at <= now) {
                let sources = self.look(&watched).await;
                if self.run_job(&self.daemon.job).await {
                    (owed, waits, run_as) = (false, retries(), sources);
                    // Slots that were missed, or that pass meanwhile, come to one more run.
                    self.served.set(now);
                    self.remember(&self.memo, &now).await;
                    self.remember(&self.sources_memo(), &run_as).await;
                } else {
                    not_before = Instant::now() + waits.next().unwrap_or_default();
                }
                continue;
            }
            if let Some(at) = due
                && announced.replace((slot, not_before)) != Some((slot, not_before))
            {
                tracing::info!("The next run is at {at:.0}.");
            }
            let left = due.map_or(LOOK, |at| at.duration_since(now).unsigned_abs());
            if timeout(left.min(LOOK), touched.notified()).await.is_ok() {
                sleep(SETTLE.min(left)).await;
            }

            let sources = self.look(&watched).await;
            if sources == run_as {
                echoes = 0;
                continue;
            }
            sleep(SETTLE.min(left)).await;
            let now = Instant::now();
            let is_early =
                failed.as_ref().is_some_and(|(tried, at)| *tried == sources && now < *at);
            if now >= rest_until && !is_early && self.look(&watched).await == sources {
                if !self.rerun(&sources, &run_as).await {
                    failed = Some((sources, Instant::now() + waits.next().unwrap_or_default()));
                    continue;
                }
                (run_as, waits) = (sources, retries());
                self.remember(&self.sources_memo(), &run_as).await;
                echoes += 1;
                if echoes > ECHOES {
                    let seconds = 1 << (echoes - ECHOES).min(10);
                    rest_until = Instant::now() + Duration::from_secs(seconds);
                    tracing::info!("Sources keep changing; resting for {seconds} s.");
                }
            }
        }
    }

    /// Reads the config and the sources again, away from the loops' thread. A config with a mistake
    /// costs no night: the last good one stays in force.
    async fn look(&self, sources: &Arc<Mutex<Sources>>) -> Digests {
        let (sources, last) = (sources.clone(), self.daemon.config.borrow().clone());
        let looked = spawn_blocking(move || {
            let loaded = last.reloaded();
            let mistake = loaded.as_ref().err().map(ToString::to_string);
            let config = loaded.unwrap_or(last);
            (sources.blocking_lock().look(&config), config, mistake)
        });
        let (digests, in_force, mistake) =
            looked.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let earlier = self.mistake.replace(mistake.clone());
        if let Some(mistake) = mistake.filter(|it| Some(it) != earlier.as_ref()) {
            (self.tell)(Event::Warning(format!("{mistake}\nThe last good config stays in force.")));
        }
        self.daemon.config.replace(in_force);
        digests
    }

    fn sources_memo(&self) -> String {
        format!("sources/{}", self.daemon.collector.name)
    }

    /// Without a schedule it runs everything as it starts, and has nothing to remember.
    async fn remember(&self, name: &str, value: &(impl Serialize + Sync)) {
        if self.daemon.schedule.is_some() {
            self.warn_of(self.ledger.remember(name, value).await);
        }
    }

    /// The sources as they were last run, so that a change while it was down is one too.
    async fn sources_at_start(&self, today: Digests) -> Digests {
        for path in sources::absent(&self.daemon.config.borrow()) {
            (self.tell)(Event::Warning(format!("{} is not there to be watched", path.display())));
        }
        let last = self.warn_of(self.ledger.memo(&self.sources_memo()).await).flatten();
        let last = last.unwrap_or(today);
        self.remember(&self.sources_memo(), &last).await;
        last
    }

    /// Returns whether all went well.
    async fn rerun(&self, sources: &Digests, earlier: &Digests) -> bool {
        for name in sources.gone(earlier) {
            tracing::info!("{name} has left the config. `congruence retire` takes its cells off.");
        }
        let job = sources.affected(earlier, &self.daemon.job, &self.daemon.config.borrow());
        let Some(job) = job else { return true };
        let names = Vec::from_iter(sources.changed(earlier)).join(", ");
        let what = if names.is_empty() { "The config" } else { &names };
        tracing::info!("{what} changed.");
        self.run_job(&job).await
    }

    /// With the fixed seed, and under a schedule with the fresh one too. Returns whether all went well.
    async fn run_job(&self, job: &Job) -> bool {
        let fresh = self.daemon.schedule.as_ref().map(|_| Job { fresh: true, ..job.clone() });
        for job in [job.clone()].into_iter().chain(fresh) {
            let done = self.run_once(job).await;
            self.to_push.notify_one();
            if self.warn_of(done).is_none() {
                return false;
            }
        }
        true
    }

    async fn run_once(&self, job: Job) -> Result<(), Box<dyn std::error::Error>> {
        let (config, collector) = (self.daemon.config.borrow().clone(), self.collector());
        // Only a part of the job, or its fresh run, may rightly have nothing to do.
        let is_part = job.fresh || job.selection.kernels != self.daemon.job.selection.kernels;
        let worker = collector.worker.clone();
        let plan = match spawn_blocking(move || job.plan(&config, &worker)).await? {
            Err(PlanError::Empty | PlanError::NoRival(_)) if is_part => return Ok(()),
            plan => plan?,
        };
        let before = self.ledger.current_of(&collector.name).await?;
        let progress = |progress: Progress| (self.tell)(Event::Progress(progress));
        let collected = collector.collect(plan, &self.ledger, progress).await?;
        let review = Review::of(&collected, before, &self.ledger).await?;
        (self.tell)(Event::Collected(&collected, &review));
        Ok(())
    }

    fn collector(&self) -> Collector {
        let (config, mut collector) = (self.daemon.config.borrow(), self.daemon.collector.clone());
        (collector.name, collector.worker.timeout) = (config.name(), config.timeout());
        collector.worker.memory_limit = config.memory_limit();
        collector
    }

    async fn beat(&self) -> Infallible {
        let Some(schedule) = &self.daemon.schedule else { return std::future::pending().await };
        let (every_seconds, mut last_problem) = (self.daemon.heartbeat_seconds, None);
        let mut ticks = tokio::time::interval(Duration::from_secs(every_seconds.max(1).into()));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let name = self.collector().name;
            let heartbeat = schedule.heartbeat(&name, self.served(), Some(every_seconds));
            let problem =
                announce(&heartbeat, &self.ledger, self.daemon.remote.as_ref()).await.err();
            if let Some(problem) = problem.as_ref().filter(|_| last_problem.is_none()) {
                (self.tell)(Event::Warning(format!("a heartbeat failed: {problem}")));
            }
            last_problem = problem;
        }
    }

    /// A run that is under way is sent as far as it has come, so that the server sees it collecting.
    async fn push(&self) -> Infallible {
        let Some(remote) = &self.daemon.remote else { return std::future::pending().await };
        let retries = || backoff(Duration::from_secs(2), Duration::from_secs(150));
        let mut waits = retries();
        loop {
            let done = self.warn_of(remote.deliver(&self.ledger).await);
            done.iter().for_each(|done| (self.tell)(Event::Pushed(remote, done)));
            let mut wait = waits.next().unwrap_or_default();
            if done.is_some_and(|done| done.problems.is_empty()) {
                (wait, waits) = (Duration::from_secs(30), retries());
            }
            let _ = timeout(wait, self.to_push.notified()).await;
        }
    }

    fn warn_of<T>(&self, result: Result<T, impl ToString>) -> Option<T> {
        result.map_err(|error| (self.tell)(Event::Warning(error.to_string()))).ok()
    }
}
