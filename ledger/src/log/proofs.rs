//! What a ledger proves to others: that one entry is in its signed log, and how it answered one request.

use congruence_schema::{Hash, Id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::json::first_untrue;
use crate::store::{Head, Problem, rows, tree};
use crate::{Checkpoint, Error, Ledger, PublicKey};

const KIND: &str = "receipt";

/// What a server says of a request, under its ledger's key. The ledger does not store it, so the
/// caller must.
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

/// An audit path that has been followed from an entry's bytes to a root whose signature holds.
#[derive(Debug, Clone, PartialEq)]
pub struct Inclusion {
    /// The entry's place in the log, from 0.
    pub index: u64,
    /// The hash of its bytes.
    pub leaf_hash: Hash,
    /// The RFC 6962 audit path.
    pub path: Vec<Hash>,
    /// Where the path leads.
    pub checkpoint: Checkpoint,
    /// Who signed that.
    pub signer: PublicKey,
}

impl Ledger {
    /// Nothing for an unknown id, or in a file of a format older than signatures. A path that does not
    /// lead to the signed root is an error.
    pub async fn inclusion(&self, id: Id) -> Result<Option<Inclusion>, Error> {
        self.guarded(async {
            let db = &mut *self.pool.begin().await?;
            let (head, row) =
                (Head::read(db).await?, rows::with_id(id).fetch_optional(&mut *db).await?);
            let Some((Head { checkpoint, signer }, row)) = head.zip(row) else { return Ok(None) };
            let leaf = self.codec.leaf(&row)?;
            let index = leaf.seq as u64;
            let path = tree::proofs(db, checkpoint.size, &[index]).await?.concat();
            if !tree::proves(&path, index, leaf.hash, checkpoint.size, checkpoint.root) {
                return Err(Problem::bad_entry(leaf.seq, "is not the one that was signed"));
            }
            Ok(Some(Inclusion { index, leaf_hash: leaf.hash, path, checkpoint, signer }))
        })
        .await
    }
}
