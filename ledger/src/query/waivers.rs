//! The waivers that are in force.

use std::collections::HashMap;

use congruence_schema::{Extent, Id, Outcome, Waiver};

use crate::log::index::Topic;
use crate::log::replay::note_waiver;
use crate::{Error, Ledger};

impl Ledger {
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
