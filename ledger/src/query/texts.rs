//! Reading what cells are held against and excused by: emitted texts, pins and waivers.

use std::collections::HashMap;

use congruence_schema::{Entry, Extent, Id, Outcome, Pin, Waiver};

use crate::log::Topic;
use crate::log::replay::note_waiver;
use crate::store::Problem;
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

    /// The last waiver of each key, unless it was lifted; oldest first. Expired ones are among them.
    pub async fn waivers(&self) -> Result<Vec<Waiver>, Error> {
        let entries = self.topic(Topic::Waivers).await?;
        let mut waivers = Vec::new();
        entries.iter().for_each(|(_, entry)| note_waiver(&mut waivers, entry));

        // A waiver of ledger format 5 does not say how far wrong its cell was, and the cell does.
        let unmeasured =
            waivers.iter().filter(|it| it.outcome > Outcome::Close && it.extent.is_none());
        let asked = Vec::from_iter(unmeasured.map(|it| (it.key, it.waived_at)));
        let cells = self.cells_before(asked).await?;
        let mut extents: HashMap<Id, Extent> =
            cells.iter().filter_map(|it| Some((it.key, Extent::of(it)?))).collect();
        for waiver in waivers.iter_mut().filter(|it| it.extent.is_none()) {
            waiver.extent = extents.remove(&waiver.key);
        }
        Ok(waivers)
    }
}
