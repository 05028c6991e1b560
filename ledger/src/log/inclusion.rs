//! The proof that one entry is in the signed log.

use congruence_schema::{Hash, Id};

use crate::store::error::Problem;
use crate::store::head::Head;
use crate::store::rows;
use crate::store::tree;
use crate::{Checkpoint, Error, Ledger, PublicKey};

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
