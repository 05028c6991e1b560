//! Reading emitted texts and pins.

use congruence_schema::{Entry, Id, Pin};

use crate::log::index::Topic;
use crate::store::error::Problem;
use crate::store::rows;
use crate::{Error, Ledger};

impl Ledger {
    /// The text that these entries hold between them.
    pub async fn text(&self, parts: &[Id]) -> Result<String, Error> {
        self.guarded(async {
            let (db, mut whole) = (&mut *self.pool.acquire().await?, String::new());
            for &id in parts {
                let Some(Entry::Text { text }) = rows::entry(db, &self.codec, id).await? else {
                    return Err(Problem::Damaged(format!("the text {id} is missing")));
                };
                whole += &text;
            }
            Ok(whole)
        })
        .await
    }

    /// The pin with this id, in force or not.
    pub async fn pin(&self, id: Id) -> Result<Option<Pin>, Error> {
        match self.entry(id).await? {
            Some(Entry::Pin(pin)) => Ok(Some(*pin)),
            _ => Ok(None),
        }
    }

    /// The pin that is in force for a generator, and its id.
    pub async fn pin_of(&self, generator: &str) -> Result<Option<(Id, Pin)>, Error> {
        // An outer join, so that a pin whose entry has gone is an error and not an older baseline.
        let query = sqlx::query(
            "SELECT * FROM history LEFT JOIN entries USING (seq) WHERE key = ?
             ORDER BY history.seq DESC LIMIT 1",
        );
        let key = Topic::Pins(generator).key();
        self.guarded(async {
            let Some(row) = query.bind(&key.0[..]).fetch_optional(&self.pool).await? else {
                return Ok(None);
            };
            let leaf = self.codec.leaf(&row)?;
            match leaf.entry()? {
                Entry::Pin(pin) => Ok(Some((leaf.hash.id(), *pin))),
                _ => Err(Problem::Damaged(format!(
                    "entry {} is not the pin that its index says",
                    leaf.seq
                ))),
            }
        })
        .await
    }
}
