//! A signed answer to one request. The ledger does not store it, so the caller must.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::error::Problem;
use crate::store::head::Head;
use crate::store::json::first_untrue;
use crate::{Error, Ledger, PublicKey};

const KIND: &str = "receipt";

/// What a server says of a request, under its ledger's key.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// `congruence-receipt`.
    pub format: String,
    /// The key that signed it.
    pub public_key: String,
    /// The signed note, whose second line is `receipt`.
    pub note: String,
    /// What was signed, for reading.
    pub receipt: Value,
}

impl Receipt {
    pub(crate) const FORMAT: &str = "congruence-receipt";

    /// Its signer, if the signature holds for what it shows.
    pub(crate) fn check(&self) -> Result<PublicKey, String> {
        let signer: PublicKey = self.public_key.parse().map_err(|it| format!("its signer {it}"))?;
        let signed = signer.stated(KIND, &self.note).map_err(|it| format!("its note {it}"))?;
        match first_untrue(&self.receipt, &signed).or(first_untrue(&signed, &self.receipt)) {
            Some(path) => Err(format!("`receipt.{path}` is not what was signed")),
            None => Ok(signer),
        }
    }
}

impl Ledger {
    /// Signs a statement with the ledger's key.
    pub async fn receipt(&self, receipt: Value) -> Result<Receipt, Error> {
        self.guarded(async {
            let head = Head::read(&mut *self.pool.acquire().await?).await?;
            let key = head.ok_or(Problem::Unsigned)?.key(&self.path)?;
            let (format, public_key) = (Receipt::FORMAT.to_owned(), key.public.to_string());
            Ok(Receipt { format, public_key, note: key.state(KIND, &receipt)?, receipt })
        })
        .await
    }
}
