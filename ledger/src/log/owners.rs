//! Who may speak for a collector: write its cells, its heartbeat and its schedule.
//!
//! A name belongs to whoever wrote its runs, which the entries already say: a token's name, or this
//! host. No table holds the rule, so it covers a ledger of any format.

use congruence_schema::{Entry, Heartbeat, Run, Token};
use jiff::Timestamp;
use serde_json::json;
use sqlx::SqliteConnection;

use crate::log::tokens::tokens;
use crate::log::{Topic, Writer};
use crate::store::{Codec, Problem, rows};
use crate::{Error, Ledger};

/// How many of a collector's latest runs are searched for the sender.
const LOOK_BACK: u32 = 256;

/// Where a push or a heartbeat came from.
#[derive(Clone, Copy)]
pub(crate) struct Sender<'a> {
    pub token: &'a Token,
    /// The key of the ledger that signed a push.
    pub signer: Option<&'a str>,
}

impl Ledger {
    /// Records a heartbeat that came with a token, or with none from this host.
    pub async fn beat(&self, heartbeat: &Heartbeat, token: Option<&Token>) -> Result<(), Error> {
        let name = &heartbeat.collector;
        self.guarded(async {
            let _turn = self.turn.lock().await;
            let mut db = self.pool.begin_with("BEGIN IMMEDIATE").await?;
            let sender = token.map(|token| Sender { token, signer: None });
            check(&mut db, &self.codec, name, sender).await?;
            sqlx::query("INSERT OR REPLACE INTO memos VALUES (?, ?), (?, ?)")
                .bind(format!("heartbeat/{name}"))
                .bind(json!((heartbeat, Timestamp::now())).to_string())
                .bind(sender_memo(name))
                .bind(json!(token.map(|it| &it.grant.name)).to_string())
                .execute(&mut *db)
                .await?;
            Ok(db.commit().await?)
        })
        .await
    }
}

impl Writer<'_> {
    /// Checks the runs that this host opens. An import or a saved check replaces no collected cell.
    pub(crate) async fn check_own_runs(&mut self, entries: &[Entry]) -> Result<(), Problem> {
        for entry in entries {
            if let Entry::RunOpened(run) = entry
                && run.runs_kernels()
            {
                check(&mut self.db, &self.ledger.codec, &run.collector, None).await?;
            }
        }
        Ok(())
    }
}

/// Checks that a sender, or else this host, may speak for a collector.
pub(crate) async fn check(
    db: &mut SqliteConnection,
    codec: &Codec,
    collector: &str,
    sender: Option<Sender<'_>>,
) -> Result<(), Problem> {
    if let Some(Sender { token: Token { grant, .. }, .. }) = sender
        && !grant.collectors.is_empty()
    {
        let is_granted = grant.collectors.iter().any(|it| it == collector);
        let why = || format!("is only for {:?}", grant.collectors);
        return if is_granted { Ok(()) } else { Err(refusal(collector, &grant.name, &why())) };
    }
    let (mut in_force, now) = (tokens(Topic::Tokens.read(db, codec).await?), Timestamp::now());
    in_force.retain(|it| it.ended(now).is_none() && !it.grant.read_only);
    let mut owners = Owners { db, codec, collector, in_force };
    match sender {
        Some(sender) => owners.admit_sender(sender).await,
        None if owners.in_force.is_empty() => Ok(()),
        None => owners.admit_this_host().await,
    }
}

struct Owners<'a> {
    db: &'a mut SqliteConnection,
    codec: &'a Codec,
    collector: &'a str,
    /// The tokens that can write today.
    in_force: Vec<Token>,
}

impl Owners<'_> {
    async fn admit_sender(&mut self, Sender { token, signer }: Sender<'_>) -> Result<(), Problem> {
        let (name, mut owner) = (&token.grant.name, None);
        for run in self.runs().await? {
            let pushed = self.pusher(&run).await?;
            if let Some((earlier, key)) = &pushed {
                // The same ledger under a new token is the same host, once its old token has ended.
                // Until then it may be a copy of that host's folder.
                if earlier == name || (signer == Some(key) && !self.is_in_force(earlier)) {
                    return Ok(());
                }
            }
            owner.get_or_insert(pushed.map(|(token, _)| token));
        }
        if owner.is_none() {
            owner = self.heartbeat_sender().await?;
        }
        // A name that nobody has used yet is kept for a token that was made for it.
        let is_kept = |Token { grant, .. }: &&Token| {
            grant.name == self.collector || grant.collectors.iter().any(|it| it == self.collector)
        };
        let mut kept_for = self.in_force.iter().filter(is_kept).map(|it| &it.grant.name);
        if owner.is_none() && name != self.collector {
            owner = kept_for.next().cloned().map(Some);
        }
        let why = match owner {
            Some(Some(owner)) if owner != *name => format!("is not its owner, the token {owner:?}"),
            Some(None) => "is not its owner, the server itself".to_owned(),
            _ => return Ok(()),
        };
        Err(refusal(self.collector, name, &why))
    }

    /// The holder of the ledger's key can do anything, so this only stops a slip, such as a run on
    /// the server with a copy of a host's config.
    async fn admit_this_host(&mut self) -> Result<(), Problem> {
        let mut tokens = Vec::new();
        for run in self.runs().await? {
            match self.pusher(&run).await? {
                Some((token, _)) => tokens.push(token),
                None if run.opening.runs_kernels() => return Ok(()),
                None => {}
            }
        }
        tokens.extend(self.heartbeat_sender().await?.flatten());
        match tokens.iter().find(|name| self.is_in_force(name)) {
            None => Ok(()),
            Some(token) => Err(Problem::Forbidden(format!(
                "the collector {:?} belongs to the token {token:?}, and a run here would replace its \
                 cells\nhelp: set another `name` under [collector]. If this host takes over from that \
                 one, revoke the token first",
                self.collector
            ))),
        }
    }

    fn is_in_force(&self, token: &str) -> bool {
        self.in_force.iter().any(|it| it.grant.name == token)
    }

    /// The latest to be appended comes first, whatever their clocks said.
    async fn runs(&mut self) -> Result<Vec<Run>, Problem> {
        let query = sqlx::query(
            "SELECT * FROM (SELECT * FROM runs WHERE collector = ? ORDER BY seq DESC LIMIT ?)
             JOIN entries USING (seq) ORDER BY seq DESC",
        );
        let rows = query.bind(self.collector).bind(LOOK_BACK).fetch_all(&mut *self.db).await?;
        rows.iter().map(|row| rows::run(self.codec, row)).collect()
    }

    /// Who sent the last heartbeat, if one came: a token, or else this host.
    async fn heartbeat_sender(&mut self) -> Result<Option<Option<String>>, Problem> {
        let query = sqlx::query_scalar("SELECT value ->> '$' FROM memos WHERE name = ?");
        Ok(query.bind(sender_memo(self.collector)).fetch_optional(&mut *self.db).await?)
    }

    /// The token's name and the key of a run's last push. A run that was written here has none.
    async fn pusher(&mut self, run: &Run) -> Result<Option<(String, String)>, Problem> {
        let origin = Topic::Origin(run.id).read(self.db, self.codec).await?;
        Ok(origin.into_iter().rev().find_map(|(_, entry)| match entry {
            Entry::Received(delivery) => Some((delivery.token, delivery.signer)),
            _ => None,
        }))
    }
}

/// A daemon may send heartbeats for a day before its first run, and they are no entries.
fn sender_memo(collector: &str) -> String {
    format!("sender/{collector}")
}

fn refusal(collector: &str, token: &str, why: &str) -> Problem {
    Problem::Forbidden(format!(
        "the token {token:?} may not speak for the collector {collector:?}: it {why}\nhelp: if this \
         is another host, set another `name` under [collector], and take its queued runs out with \
         `congruence push --forget RUN`. If it is that collector, or one of its shards, make it a \
         token on the server with `congruence token create NAME --collector {collector:?}`"
    ))
}
