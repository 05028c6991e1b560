//! Entries that say who may write to a ledger, who did, and who signs it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Id;

/// A token's making. Neither the token nor its hash is in any entry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenGrant {
    /// What runs are attributed to.
    pub name: String,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it stops working, if it does.
    pub expires_at: Option<Timestamp>,
    /// Whether it only opens a private server's pages and routes for reading.
    pub read_only: bool,
    /// The only collectors that it speaks for, whoever else does. With none, it speaks for those
    /// whose names it was the first to use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub collectors: Vec<String>,
}

/// A token's end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenRevocation {
    /// The id of the entry that made it.
    pub token: Id,
    /// Its name.
    pub name: String,
    /// When it was revoked.
    pub revoked_at: Timestamp,
}

/// A token as it stands.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Token {
    /// The id of the entry that made it.
    pub id: Id,
    /// What it was made with.
    #[serde(flatten)]
    pub grant: TokenGrant,
    /// When it was revoked, if it was.
    pub revoked_at: Option<Timestamp>,
}

impl Token {
    /// `revoked` or `expired`, if it no longer works.
    pub fn ended(&self, now: Timestamp) -> Option<&'static str> {
        let expired = self.grant.expires_at.is_some_and(|at| at <= now);
        self.revoked_at.map(|_| "revoked").or(expired.then_some("expired"))
    }
}

/// One push, as its collector signed it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    /// The run that it is of.
    pub run: Id,
    /// The name of the token that it came with.
    pub token: String,
    /// The id of the entry that made that token.
    pub token_id: Id,
    /// When it came, by the server's clock.
    #[schemars(with = "String")]
    pub received_at: Timestamp,
    /// The collector's public key.
    pub signer: String,
    /// The collector's signed note, which lists the leaf hash of each entry that it sent.
    pub note: String,
    /// How far the collector's clock was behind the server's. The server orders the push's entries by
    /// their dates plus this. A push from a host with a good clock lacks the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_lag_micros: Option<i64>,
}

/// A change of the key that signs a ledger. The old key does not vouch for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SignerChange {
    /// The public key until now.
    pub previous: String,
    /// The public key from now on.
    pub public_key: String,
    /// When it changed.
    pub changed_at: Timestamp,
    /// Why.
    pub reason: String,
}
