//! `congruence token`.

use congruence_ledger::Ledger;
use congruence_schema::{Token, TokenGrant};
use jiff::Timestamp;
use serde_json::json;

use crate::args::{self, Shared};
use crate::context::closing;
use crate::output;

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// Make a token, and print it. It cannot be shown again
    Create {
        /// What its runs are attributed to, such as the collector's host
        #[arg(value_parser = args::words::<100>)]
        name: String,
        /// Its last day in UTC, such as 2027-01-31, or a span such as 90d [default: never]
        #[arg(long, value_name = "WHEN", value_parser = args::expiry)]
        expires: Option<Timestamp>,
        /// Let it read a private server, and write nothing
        #[arg(long)]
        read_only: bool,
        /// Let it speak for this collector, whoever else does, and for no other. May be repeated [default: any name that is not taken]
        #[arg(long, value_name = "NAME", conflicts_with = "read_only", value_parser = args::words::<200>)]
        collector: Vec<String>,
    },
    /// List every token's name and state
    List,
    /// End a token. A running server refuses it at once
    Revoke {
        /// Its name
        name: String,
    },
}

pub async fn run(shared: &Shared, action: Action) -> anyhow::Result<()> {
    let ledger = match action {
        Action::Create { .. } => Ledger::open_or_create(&shared.ledger).await?,
        _ => Ledger::open(&shared.ledger).await?,
    };
    let (result, text) = closing(ledger, async |ledger| match action {
        Action::Create { name, expires: expires_at, read_only, collector: collectors } => {
            let created_at = Timestamp::now();
            let grant = TokenGrant { name, created_at, expires_at, read_only, collectors };
            let (mut result, secret) = (json!(grant), ledger.create_token(grant).await?);
            result["token"] = json!(secret);
            Ok((result, secret))
        }
        Action::List => {
            let tokens = ledger.tokens().await?;
            let rows = Vec::from_iter(tokens.iter().map(row)).join("\n");
            let text = if rows.is_empty() { "No tokens.".to_owned() } else { rows };
            Ok((json!({ "tokens": Vec::from_iter(tokens.iter().map(with_state)) }), text))
        }
        Action::Revoke { name } => {
            let token = ledger.revoke_token(name.trim()).await?;
            Ok((with_state(&token), row(&token)))
        }
    })
    .await?;
    Ok(output::result(shared.json, &result, || text)?)
}

fn state(token: &Token) -> &'static str {
    token.ended(Timestamp::now()).unwrap_or("active")
}

fn with_state(token: &Token) -> serde_json::Value {
    let mut value = json!(token);
    value["state"] = json!(state(token));
    value
}

fn row(token: &Token) -> String {
    let TokenGrant { name, created_at, expires_at, read_only, collectors } = &token.grant;
    let mut facts = vec![state(token).to_owned(), format!("made {created_at:.0}")];
    facts.extend(expires_at.map(|at| format!("until {at:.0}")));
    facts.extend(read_only.then(|| "read-only".to_owned()));
    facts.extend(collectors.iter().map(|name| format!("for {name}")));
    output::line(name, &facts.join(", "))
}
