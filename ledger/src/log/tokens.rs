//! Tokens. Their making and their end are entries; their hashes are in a table that no export reads.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use congruence_schema::{Entry, Hash, Id, Token, TokenGrant, TokenRevocation, UnknownName};
use jiff::Timestamp;
use rand_core::{OsRng, RngCore};

use crate::log::Topic;
use crate::store::{Incoming, Problem, rows};
use crate::{Error, Ledger};

impl Ledger {
    /// Makes a token, and returns it. It cannot be read again. A name is free once its token has ended.
    pub async fn create_token(&self, grant: TokenGrant) -> Result<String, Error> {
        let mut random = [0; 32];
        OsRng.fill_bytes(&mut random);
        let secret = format!("cgr_{}", BASE64_URL_SAFE_NO_PAD.encode(random));
        self.guarded(async {
            let mut writer = self.begin_write().await?;
            let all = tokens(Topic::Tokens.read(&mut writer.db, &self.codec).await?);
            let name = &grant.name;
            if all.iter().any(|it| it.grant.name == *name && it.ended(grant.created_at).is_none()) {
                return Err(Problem::refused(format!(
                    "there is a token called {name:?}\nhelp: revoke it, or choose another name"
                )));
            }
            let entry = Entry::TokenCreated(grant);
            writer.add(&[Incoming::of(&entry)]).await?;
            // A token is 256 random bits, so a fast hash without salt is enough.
            let insert = sqlx::query("INSERT INTO tokens VALUES (?, ?)");
            let insert = insert.bind(&Hash::of(&secret).0[..]).bind(&entry.id().0[..]);
            insert.execute(&mut *writer.db).await?;
            writer.commit().await
        })
        .await?;
        self.fold(1).await;
        Ok(secret)
    }

    /// Ends the latest token of this name, unless it is revoked already, and returns it.
    pub async fn revoke_token(&self, name: &str) -> Result<Token, Error> {
        let all = self.tokens().await?;
        let Some(mut token) = all.iter().rfind(|it| it.grant.name == name).cloned() else {
            let why = match all.is_empty() {
                true => "it has no tokens".to_owned(),
                false => UnknownName::new("token", name, all.iter().map(|it| &*it.grant.name))
                    .to_string(),
            };
            return Err(self.error(Problem::Refused(why)));
        };
        if token.revoked_at.is_none() {
            let revoked_at = *token.revoked_at.insert(Timestamp::now());
            let revocation = TokenRevocation { token: token.id, name: name.to_owned(), revoked_at };
            self.append(&[Entry::TokenRevoked(revocation)]).await?;
        }
        Ok(token)
    }

    /// Every token, oldest first.
    pub async fn tokens(&self) -> Result<Vec<Token>, Error> {
        Ok(tokens(self.topic(Topic::Tokens).await?))
    }

    /// The token that this text is, whether or not it has ended.
    pub async fn token(&self, secret: &str) -> Result<Option<Token>, Error> {
        if !self.is_upgraded().await? {
            return Ok(None);
        }
        let query = sqlx::query("SELECT token FROM tokens WHERE hash = ?");
        let found = self.select(query.bind(&Hash::of(secret).0[..]), rows::id).await?.pop();
        let Some(id) = found else { return Ok(None) };
        Ok(self.tokens().await?.into_iter().find(|token| token.id == id))
    }
}

/// The tokens that the entries of their topic leave.
pub(crate) fn tokens(entries: Vec<(Id, Entry)>) -> Vec<Token> {
    let mut all: Vec<Token> = Vec::new();
    for (id, entry) in entries {
        match entry {
            Entry::TokenCreated(grant) => all.push(Token { id, grant, revoked_at: None }),
            Entry::TokenRevoked(ended) => (all.iter_mut().filter(|it| it.id == ended.token))
                .for_each(|token| token.revoked_at = Some(ended.revoked_at)),
            _ => {}
        }
    }
    all
}
