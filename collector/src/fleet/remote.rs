//! Delivering queued runs to a server.

use std::time::{Duration, Instant};

use congruence_ledger::{Acknowledgement, Error, Ledger, Parcel, Push};
use congruence_runners::keep_password_secret;
use congruence_schema::{CLOCK_SKEW, Heartbeat, Id, without_bom};
use serde::Serialize;
use serde_json::{Value, json};

use super::http::{ALLOW_HTTP, Answer, Endpoint, InvalidUrl, backoff};

/// How long one request is tried for.
const PATIENCE: Duration = Duration::from_secs(15);

/// The same while the server answers that other pushes are ahead of this one.
const PATIENCE_IN_A_QUEUE: Duration = Duration::from_secs(3600);

/// A Congruence server, and the token for it.
#[derive(Clone, derive_more::Display)]
#[display("{}{}", endpoint.origin(), self.base_path())]
pub struct Remote {
    endpoint: Endpoint,
    token: Option<String>,
}

/// What became of the queue.
#[derive(Debug, Default, Serialize)]
pub struct Delivered {
    /// The runs whose queued entries the server has acknowledged.
    pub delivered: Vec<Id>,
    /// The runs that are still queued.
    pub queued: Vec<Id>,
    /// Why, a message each.
    pub problems: Vec<String>,
    /// The server's checkpoint after the last acknowledgement.
    pub checkpoint: Option<String>,
    /// How far this host's clock is behind the server's, if that is over [`CLOCK_SKEW`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_behind_seconds: Option<u64>,
}

#[derive(derive_more::Display)]
enum Failure {
    /// The server will not take this request, and may take another.
    Refused(String),
    /// The token may not write this. It may write another collector's run.
    Forbidden(String),
    /// It cannot be reached, or will take nothing.
    Closed(String),
}

/// Gives a heartbeat to the ledger, and to any server. Neither waits on the other's success.
pub async fn announce(
    heartbeat: &Heartbeat,
    ledger: &Ledger,
    remote: Option<&Remote>,
) -> Result<(), String> {
    let noted = ledger.beat(heartbeat, None).await.map_err(|error| error.to_string());
    let Some(remote) = remote else { return noted };
    let answered = remote.request("heartbeats", || json!(heartbeat).to_string().into()).await;
    answered.map_err(|why| why.to_string()).and(noted)
}

impl Remote {
    /// The variable that holds the token.
    pub const TOKEN: &str = "CONGRUENCE_TOKEN";

    /// The server at a base URL, with the token that [`Remote::TOKEN`] holds.
    pub fn new(url: &str) -> Result<Self, InvalidUrl> {
        let token = std::env::var(Self::TOKEN).unwrap_or_default();
        let token = without_bom(&token).trim();
        let token = (!token.is_empty()).then(|| token.into());
        keep_password_secret("--push", url);
        Ok(Self { endpoint: Endpoint::new(url)?, token })
    }

    /// What its user should know before a long run.
    pub fn warning(&self) -> Option<String> {
        match self.token {
            None => Some(format!("{} is not set, so runs will stay queued", Self::TOKEN)),
            Some(_) => self.exposure(),
        }
    }

    /// Why the token must not be sent there, if it must not.
    fn exposure(&self) -> Option<String> {
        self.endpoint.is_exposed().then(|| {
            format!(
                "{self} is not HTTPS, so the token is not sent, and runs stay queued\nhelp: serve \
                 with --tls-cert and --tls-key; on a network that you trust, set {ALLOW_HTTP}=1"
            )
        })
    }

    /// Sends every queued run, oldest first. An entry leaves the queue only on the server's word that
    /// it is on disk, and a run that is refused holds up no other.
    pub async fn deliver(&self, ledger: &Ledger) -> Result<Delivered, Error> {
        let (mut done, mut is_open) = (Delivered::default(), true);
        for run in ledger.queued_runs().await? {
            let mut is_whole = is_open;
            let mut next = if is_open { ledger.next_parcel(run, None).await? } else { None };
            let mut acknowledged = None;
            while is_whole && let Some(parcel) = next {
                // While the server takes one in, the last leaves the queue and the next is made ready.
                let following = async {
                    if let Some(last) = acknowledged.take() {
                        ledger.delivered(&last).await?;
                    }
                    ledger.next_parcel(run, Some(&parcel)).await
                };
                let (sent, following) = tokio::join!(biased; self.send(&parcel), following);
                match sent {
                    Ok((checkpoint, lead)) => {
                        let lead = lead.filter(|&it| it > CLOCK_SKEW.unsigned_abs());
                        done.clock_behind_seconds = lead.map(|it| it.as_secs());
                        acknowledged = Some(parcel);
                        done.checkpoint = Some(checkpoint);
                    }
                    Err(Failure::Refused(why)) => {
                        is_whole = false;
                        done.problems.push(format!(
                            "{self} refused run {run}: {why}\nhelp: `congruence push --forget {run}` \
                             stops offering it"
                        ));
                    }
                    Err(Failure::Forbidden(why)) => {
                        is_whole = false;
                        if !done.problems.contains(&why) {
                            done.problems.push(why);
                        }
                    }
                    Err(Failure::Closed(why)) => {
                        (is_whole, is_open) = (false, false);
                        done.problems.push(why);
                    }
                }
                next = following?;
            }
            if let Some(last) = acknowledged {
                ledger.delivered(&last).await?;
            }
            if is_whole { &mut done.delivered } else { &mut done.queued }.push(run);
        }
        Ok(done)
    }

    /// Gives the server's checkpoint, and how far its clock is ahead.
    async fn send(&self, parcel: &Parcel) -> Result<(String, Option<Duration>), Failure> {
        let Answer { body, lead, .. } = self.request("runs", || parcel.body()).await?;
        match serde_json::from_str::<Acknowledgement>(&body) {
            Ok(said) if said.digest == parcel.push.digest() => Ok((said.checkpoint, lead)),
            // A proxy's login page has status 200 too.
            _ => Err(Failure::Closed(format!("{self} answered, but not with an acknowledgement"))),
        }
    }

    /// Each try makes its body anew, so that a wait in a queue is not taken for a slow clock.
    async fn request(&self, route: &str, body: impl Fn() -> Vec<u8>) -> Result<Answer, Failure> {
        let token = self.token.as_deref().filter(|it| it.bytes().all(|it| it.is_ascii_graphic()));
        let Some(token) = token else {
            return Err(Failure::Closed(format!(
                "{} does not hold a token\nhelp: `congruence token create NAME` on the server makes one",
                Self::TOKEN
            )));
        };
        if let Some(why) = self.exposure() {
            return Err(Failure::Closed(why));
        }
        let (path, first) = (format!("{}/api/v1/{route}", self.base_path()), Instant::now());
        let mut began = first;
        let mut waits = backoff(Duration::from_millis(100), Duration::from_secs(2));
        loop {
            let left = PATIENCE.saturating_sub(began.elapsed()).max(Duration::from_secs(1));
            let why = match self.endpoint.post(&path, Some(token), body(), left).await {
                Ok(answer @ Answer { status: 200..=299, .. }) => return Ok(answer),
                Ok(answer) => match answer.status {
                    429 if is_queue(&answer) && first.elapsed() < PATIENCE_IN_A_QUEUE => {
                        began = Instant::now();
                        said(&answer)
                    }
                    408 | 429 | 500.. => said(&answer),
                    400 | 409 | 413 | 422 => return Err(Failure::Refused(said(&answer))),
                    401 => return Err(Failure::Closed(format!("{self}: {}", said(&answer)))),
                    403 => return Err(Failure::Forbidden(format!("{self}: {}", said(&answer)))),
                    status => {
                        return Err(Failure::Closed(format!(
                            "{self} answers a push with status {status}\nhelp: give the server's \
                             base URL, as `congruence serve` prints it; redirects are not followed"
                        )));
                    }
                },
                Err(it) if it.passing => it.why,
                Err(it) => return Err(Failure::Closed(format!("{self}: {}", it.why))),
            };
            let Some(left) = PATIENCE.checked_sub(began.elapsed()) else {
                let seconds = first.elapsed().as_secs();
                return Err(Failure::Closed(format!("{self} took nothing in {seconds} s: {why}")));
            };
            tokio::time::sleep(waits.next().unwrap_or(left).min(left)).await;
        }
    }

    fn base_path(&self) -> &str {
        self.endpoint.uri.path().trim_end_matches('/')
    }
}

/// Whether it is the server's own word that it is busy, and not a proxy's rate limit.
fn is_queue(Answer { body, .. }: &Answer) -> bool {
    serde_json::from_str::<Value>(body).is_ok_and(|json| json["error"] == Push::BUSY)
}

fn said(Answer { status, body, .. }: &Answer) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    json["error"].as_str().map_or(format!("status {status}"), |it| format!("{it:.1000}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_leaves_this_host_unencrypted_only_if_its_user_allows_that() {
        let is_withheld = |url, allows_http| {
            let mut endpoint = Endpoint::new(url).unwrap();
            endpoint.allows_http = allows_http;
            Remote { endpoint, token: None }.exposure().is_some()
        };
        assert!(is_withheld("http://hub.invalid:8477", false));
        assert!(!is_withheld("http://hub.invalid:8477", true));
        for url in ["https://hub.invalid", "http://localhost:8477", "http://[::1]:8477"] {
            assert!(!is_withheld(url, false), "{url}");
        }
    }
}
