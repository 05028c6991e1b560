//! Telling a URL of regressions, recoveries and silent collectors.
//!
//! Messages are made from the ledger's entries, run by run, and wait in a queue that the ledger keeps. So
//! none is lost while either side is down, and one that was accepted is not sent again.

mod message;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use congruence_ledger::{Error, Ledger, Standing};
use congruence_schema::{Hash, Id, Turn, WaiverStanding, WaiverState};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use self::message::Alert;
use super::http::{ALLOW_HTTP, Answer, Endpoint, InvalidUrl, backoff};

/// How often the ledger is looked at.
const LOOK: Duration = Duration::from_secs(1);

/// The longest wait between attempts, and the longest that a receiver may ask for.
const LONGEST_BACKOFF: Duration = Duration::from_secs(150);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// The most messages that wait. Past that the oldest go.
const MAX_QUEUED: usize = 1_000;

/// A URL that hears of each change, through restarts of either side.
#[derive(Clone)]
pub struct Webhook {
    endpoint: Endpoint,
}

/// What the URL has been told, and what it is owed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Outbox {
    /// How many of the ledger's entries have been looked through.
    size: Option<u64>,
    /// The changes of runs that are under way. A run is one message of each event.
    waiting: BTreeMap<Id, Vec<(Alert, Turn)>>,
    /// The keys that a waiver covered at the last look.
    excused: BTreeSet<Id>,
    messages: Vec<Value>,
    silent: BTreeSet<String>,
}

/// A webhook, and what it knows of one ledger.
struct Listening<'a> {
    hook: &'a Webhook,
    ledger: &'a Ledger,
    outbox: Outbox,
    standing: Standing,
    since: Instant,
}

/// Why a message was not accepted.
struct Refused {
    why: String,
    retry_after: Duration,
    /// Whether the receiver objects to this message, and may well take the next.
    is_about_message: bool,
}

impl Webhook {
    /// Checks the URL, and sends nothing.
    pub fn new(url: &str) -> Result<Self, InvalidUrl> {
        Ok(Self { endpoint: Endpoint::new(url)? })
    }

    /// Reads what the URL was last told, which the first time is the ledger as it stands. The future
    /// that it gives then posts changes for as long as it is polled.
    pub async fn listen<'a>(
        &'a self,
        ledger: &'a Ledger,
    ) -> Result<impl Future<Output = Infallible> + 'a, Error> {
        let standing = ledger.standing(None).await?;
        let mut outbox: Outbox = ledger.memo(&self.memo()).await?.unwrap_or_default();
        outbox.size.get_or_insert(standing.size);
        let since = Instant::now();
        let mut listening = Listening { hook: self, ledger, outbox, standing, since };
        listening.remember().await?;
        let is_withheld = self.endpoint.is_exposed();
        if is_withheld {
            self.warn(format!(
                "is not HTTPS, and its URL is a secret, so messages stay queued\nhelp: give an \
                 https:// URL; on a network that you trust, set {ALLOW_HTTP}=1"
            ));
        }
        Ok(async move {
            let retries = || backoff(LOOK, LONGEST_BACKOFF);
            let (mut waits, mut next_attempt, mut last_problem) = (retries(), since, None);
            // How many messages the receiver has objected to, if it has taken all the others.
            let mut objections = None;
            loop {
                let problem = listening.look().await.err().map(|it| it.to_string());
                if let Some(why) = problem.as_ref().filter(|_| problem != last_problem) {
                    self.warn(format!("is held up: {why}"));
                }
                last_problem = problem;
                let has_news =
                    objections.is_some_and(|count| listening.outbox.messages.len() > count);
                if !is_withheld && (has_news || Instant::now() >= next_attempt) {
                    objections = None;
                    match listening.deliver().await {
                        Ok(()) => waits = retries(),
                        Err(Refused { why, retry_after, is_about_message }) => {
                            objections =
                                is_about_message.then_some(listening.outbox.messages.len());
                            self.warn(format!("will be tried again: {why}"));
                            next_attempt =
                                Instant::now() + waits.next().unwrap_or(LOOK).max(retry_after);
                        }
                    }
                }
                tokio::time::sleep(LOOK).await;
            }
        })
    }

    /// Names only the URL's origin, since its path is the secret.
    fn warn(&self, what: String) {
        tracing::warn!("the webhook at {} {what}", self.endpoint.origin());
    }

    /// The URL is a secret, and a ledger is handed around.
    fn memo(&self) -> String {
        format!("webhook/{}", Hash::of(self.endpoint.uri.to_string()))
    }

    async fn post(&self, message: &Value) -> Result<(), Refused> {
        let path = self.endpoint.uri.path_and_query().map_or("/", |it| it.as_str());
        let patience = Duration::from_secs(10);
        match self.endpoint.post(path, None, message.to_string().into(), patience).await {
            Ok(Answer { status: 200..=299, .. }) => Ok(()),
            Ok(Answer { status, retry_after, .. }) => Err(Refused {
                why: format!("it answered with status {status}"),
                retry_after: retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER),
                is_about_message: matches!(status, 400 | 413 | 422),
            }),
            Err(unanswered) => Err(unanswered.why.into()),
        }
    }
}

impl From<String> for Refused {
    fn from(why: String) -> Self {
        Self { why, retry_after: Duration::ZERO, is_about_message: false }
    }
}

impl Listening<'_> {
    async fn remember(&mut self) -> Result<(), Error> {
        self.ledger.remember(&self.hook.memo(), &self.outbox).await
    }

    /// Queues a message for whatever has happened since the last look.
    async fn look(&mut self) -> Result<(), Error> {
        self.standing = self.ledger.standing(Some(&self.standing)).await?;
        let (size, queued) = (self.standing.size, self.outbox.messages.len());
        let seen = self.outbox.size.unwrap_or(size);
        for (run, turn) in self.ledger.alerts(seen..size).await? {
            self.outbox.waiting.entry(run).or_default().push((Alert::of(turn), turn));
        }
        self.outbox.size = Some(size);
        self.queue_runs().await?;
        self.queue_excused().await?;
        self.queue_silences().await?;
        let is_changed = self.outbox.messages.len() != queued || seen != size;
        if let excess @ 1.. = self.outbox.messages.len().saturating_sub(MAX_QUEUED) {
            self.outbox.messages.drain(..excess);
            self.hook.warn(format!("has {MAX_QUEUED} messages waiting, so the oldest are dropped"));
        }
        if is_changed { self.remember().await } else { Ok(()) }
    }

    /// The changes of each run that has ended or was cut short, in the order in which the runs came.
    async fn queue_runs(&mut self) -> Result<(), Error> {
        let (now, mut ended) = (Timestamp::now(), BTreeMap::new());
        for &id in self.outbox.waiting.keys() {
            let run = self.ledger.run(id).await?;
            // It may have gone on, and ended, since its alerts were read.
            let counts = self.ledger.run_counts(id).await?;
            let is_read = counts.is_none_or(|(_, last)| last < self.standing.size);
            if is_read && run.is_none_or(|it| !it.is_collecting(now)) {
                ended.insert(self.ledger.position(id).await?, id);
            }
        }
        for run in ended.into_values() {
            self.queue(&self.outbox.waiting[&run].clone()).await?;
            self.outbox.waiting.remove(&run);
        }
        Ok(())
    }

    /// A break is told once its waiver has expired, was lifted, or no longer covers it.
    async fn queue_excused(&mut self) -> Result<(), Error> {
        let active = self.standing.waivers.iter().filter(|it| it.state == WaiverState::Active);
        let covered = BTreeSet::from_iter(active.map(|it| it.waiver.key));
        self.outbox.excused.extend(&covered);
        let uncovered = Vec::from_iter(self.outbox.excused.difference(&covered).copied());
        if uncovered.is_empty() || !self.outbox.waiting.is_empty() {
            return Ok(());
        }
        let cells = self.ledger.current_with_keys(&uncovered).await?;
        let turns = self.ledger.turns_of(&Vec::from_iter(&cells)).await?;
        let alert = |turn: Turn| {
            (if turn.before.is_some() { Alert::Regression } else { Alert::NewFailure }, turn)
        };
        self.queue(&Vec::from_iter(turns.into_iter().filter(|it| it.broke).map(alert))).await?;
        self.outbox.excused.retain(|key| covered.contains(key));
        Ok(())
    }

    /// One message for each kind of alert among some turns.
    async fn queue(&mut self, turns: &[(Alert, Turn)]) -> Result<(), Error> {
        let (waivers, mut found) = (self.ledger.waivers().await?, Vec::new());
        for alert in Alert::ALL {
            let turns = Vec::from_iter(turns.iter().filter(|it| it.0 == alert).map(|it| it.1));
            found.push((alert, self.ledger.changes_of(&turns).await?));
        }
        for (alert, found) in found {
            let (mut changes, cells): (Vec<_>, Vec<_>) = found.into_iter().unzip();
            let waived =
                WaiverStanding::covered(&WaiverStanding::of(&waivers, &cells, Timestamp::now()));
            changes.retain(|change| {
                let is_waived = change.after.as_ref().is_some_and(|it| waived.contains(&it.id));
                let is_excused = is_waived && alert != Alert::Recovery;
                if is_excused {
                    self.outbox.excused.insert(change.key);
                } else {
                    self.outbox.excused.remove(&change.key);
                }
                !is_excused
            });
            self.outbox.messages.extend((!changes.is_empty()).then(|| alert.message(&changes)));
        }
        Ok(())
    }

    async fn queue_silences(&mut self) -> Result<(), Error> {
        for state in &self.standing.collectors {
            // No heartbeat can have come while this server was down.
            let patience = state.heartbeat.as_ref().and_then(|it| it.patience());
            let had_time = patience.is_none_or(|it| self.since.elapsed() > it.unsigned_abs());
            let is_news = match state.silent {
                true => had_time && self.outbox.silent.insert(state.name.clone()),
                false => self.outbox.silent.remove(&state.name),
            };
            self.outbox.messages.extend(is_news.then(|| message::of_collector(state)));
        }
        Ok(())
    }

    /// Sends the queue in order. A message that the receiver objects to holds up no other.
    async fn deliver(&mut self) -> Result<(), Refused> {
        let (mut at, mut objection) = (0, Ok(()));
        while let Some(message) = self.outbox.messages.get(at) {
            match self.hook.post(message).await {
                Ok(()) => {
                    self.outbox.messages.remove(at);
                    self.remember().await.map_err(|error| error.to_string())?;
                }
                Err(refused) if refused.is_about_message => {
                    (at, objection) = (at + 1, Err(refused))
                }
                Err(refused) => return Err(refused),
            }
        }
        objection
    }
}
