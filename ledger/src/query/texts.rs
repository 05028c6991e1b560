//! Reading emitted texts and pins.

use congruence_schema::{Entry, Id, Pin};

use crate::log::index::Topic;
use crate::store::error::Problem;
use crate::{Error, Ledger};

impl Ledger {
    /// The text that these entries hold between them.
    pub async fn text(&self, parts: &[Id]) -> Result<String, Error> {
        let mut whole = String::new();
        for &id in parts {
            let Some(Entry::Text { text }) = self.entry(id).await? else {
                return Err(self.error(Problem::Damaged(format!("the text {id} is missing"))));
            };
            whole += &text;
        }
        Ok(whole)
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
        match self.topic(Topic::Pins(generator)).await?.pop() {
            None => Ok(None),
            Some((id, Entry::Pin(pin))) => Ok(Some((id, *pin))),
            Some((id, _)) => {
                let why = format!("entry {id} is not the pin that its index says");
                Err(self.error(Problem::Damaged(why)))
            }
        }
    }
}
