//! Telling a URL of regressions, recoveries and silent collectors.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use congruence_ledger::{Error, Ledger, Snapshot};
use congruence_schema::{
    Change, ChangeKind, CollectorState, Hash, Id, RecordedCell, WaiverStanding, WaiverState,
    changes,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http::{Answer, Endpoint, InvalidUrl, backoff};

/// How often the ledger is looked at.
const LOOK: Duration = Duration::from_secs(1);

/// The most changes in one message, and the most of those in its `text`.
const LISTED: usize = 100;
const SPELLED_OUT: usize = 5;

/// A URL that hears of each change at least once, through restarts of either side.
#[derive(Clone)]
pub struct Webhook {
    endpoint: Endpoint,
}

/// What the URL has been told.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Told {
    cells: BTreeSet<Id>,
    silent: BTreeSet<String>,
}

/// A webhook, and what it knows of one ledger.
struct Listening<'a> {
    hook: &'a Webhook,
    ledger: &'a Ledger,
    told: Told,
    /// The cells that `told` names.
    cells: Vec<RecordedCell>,
    snapshot: Snapshot,
    since: Timestamp,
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
        warn: impl Fn(String) + 'a,
    ) -> Result<impl Future<Output = Infallible> + 'a, Error> {
        let snapshot = ledger.snapshot().await?;
        let current: HashMap<Id, _> = snapshot.cells.iter().map(|it| (it.id, it)).collect();
        let first = || Told { cells: current.keys().copied().collect(), ..Told::default() };
        let (told, mut cells) =
            (ledger.memo(&self.memo()).await?.unwrap_or_else(first), Vec::new());
        ledger.remember(&self.memo(), &told).await?;
        for id in &told.cells {
            match current.get(id) {
                Some(&cell) => cells.push(cell.clone()),
                None => cells.extend(ledger.cell(*id).await?),
            }
        }
        let since = Timestamp::now();
        let mut listening = Listening { hook: self, ledger, told, cells, snapshot, since };
        Ok(async move {
            let retries = || backoff(LOOK, Duration::from_secs(150));
            let mut waits = retries();
            loop {
                match listening.look().await {
                    Ok(()) => waits = retries(),
                    Err(why) => warn(format!(
                        "the webhook at {} will be tried again: {why}",
                        self.endpoint.origin()
                    )),
                }
                tokio::time::sleep(waits.next().unwrap_or(LOOK)).await;
            }
        })
    }

    /// The URL is a secret, and a ledger is handed around.
    fn memo(&self) -> String {
        format!("webhook/{}", Hash::of(self.endpoint.uri.to_string()))
    }

    /// `id` is the same each time that a message is sent again.
    async fn post(
        &self,
        event: &str,
        text: &str,
        id: Value,
        mut body: Value,
    ) -> Result<(), String> {
        // Chat servers read `<!channel>` and `<URL|label>` in a message as markup.
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        (body["event"], body["text"]) = (json!(event), json!(text));
        body["id"] = json!(Hash::of(json!([event, id]).to_string()).id());
        let path = self.endpoint.uri.path_and_query().map_or("/", |it| it.as_str());
        let patience = Duration::from_secs(10);
        match self.endpoint.post(path, None, body.to_string().into(), patience).await {
            Ok(Answer { status: 200..=299, .. }) => Ok(()),
            Ok(Answer { status, .. }) => Err(format!("it answered with status {status}")),
            Err(unanswered) => Err(unanswered.why),
        }
    }
}

/// Without the URL's secret.
impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Webhook({})", self.endpoint.origin())
    }
}

impl Listening<'_> {
    async fn look(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        if self.ledger.size().await? != self.snapshot.size {
            self.snapshot = self.ledger.snapshot().await?;
        }
        self.tell_of_cells().await?;
        self.tell_of_silence().await
    }

    async fn tell_of_cells(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        // A run is one message, so a collector's cells wait until it has finished.
        let now = Timestamp::now();
        let busy = self.snapshot.runs.iter().filter(|run| run.is_collecting(now));
        let busy: HashSet<&String> = busy.map(|run| &run.opening.collector).collect();
        let settled = self.snapshot.cells.iter().filter(|it| !busy.contains(&it.cell.collector));
        let after = settled.chain(self.cells.iter().filter(|it| busy.contains(&it.cell.collector)));
        let ids: BTreeSet<Id> = after.clone().map(|it| it.id).collect();
        if ids == self.told.cells {
            return Ok(());
        }
        let after: Vec<RecordedCell> = after.cloned().collect();
        let runs = self.ledger.runs_of(self.cells.iter().chain(&after)).await?;
        let mut found = changes(&self.cells, &after, &runs);
        let waivers = WaiverStanding::of(&self.ledger.waivers().await?, &after, now);
        let active = waivers.iter().filter(|it| it.state == WaiverState::Active);
        let waived: HashSet<Id> = active.map(|it| it.waiver.key).collect();
        found.retain(|it| it.kind == ChangeKind::Recovery || !waived.contains(&it.key));

        let kinds = [
            ("regression", "got worse", Change::is_worse as fn(&Change) -> bool),
            ("new_failure", "came in red", Change::is_new_failure),
            ("recovery", "recovered", |it| it.kind == ChangeKind::Recovery),
        ];
        for (event, verb, is) in kinds {
            let all: Vec<&Change> = found.iter().filter(|it| is(it)).collect();
            let (count, s) = (all.len(), if all.len() == 1 { "" } else { "s" });
            let lines = all
                .iter()
                .take(SPELLED_OUT)
                .map(|it| format!("\n{}: {}", it.collector, it.sentence()));
            let text = format!("Congruence: {count} cell{s} {verb}.{}", String::from_iter(lines));
            let body = json!({ "count": count, "changes": all[..count.min(LISTED)] });
            if count > 0 {
                let cells: BTreeSet<_> =
                    all.iter().map(|it| it.after.as_ref().map(|it| it.id)).collect();
                self.hook.post(event, &text, json!(cells), body).await?;
            }
        }
        (self.cells, self.told.cells) = (after, ids);
        Ok(self.ledger.remember(&self.hook.memo(), &self.told).await?)
    }

    async fn tell_of_silence(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        let listened = Timestamp::now().duration_since(self.since);
        for state in self.ledger.collectors(&self.snapshot).await? {
            let CollectorState { name, last_seen, heartbeat, silent, .. } = &state;
            // No heartbeat can have come while this server was down.
            let had_time =
                heartbeat.as_ref().and_then(|it| it.patience()).is_none_or(|it| listened > it);
            let (event, text) = match (silent, self.told.silent.contains(name)) {
                (true, false) if had_time => {
                    ("silent", format!("has been silent since {last_seen:.0}"))
                }
                (false, true) => ("heard", "is heard from again".to_owned()),
                _ => continue,
            };
            let (text, id) =
                (format!("Congruence: the collector {name} {text}."), json!([name, last_seen]));
            self.hook.post(event, &text, id, json!({ "collector": state })).await?;
            if !self.told.silent.remove(name) {
                self.told.silent.insert(name.clone());
            }
            self.ledger.remember(&self.hook.memo(), &self.told).await?;
        }
        Ok(())
    }
}
