//! The waivers that are in force.

use congruence_schema::{Entry, Waiver};

use crate::index::Topic;
use crate::{Error, Ledger};

impl Ledger {
    /// The last waiver of each key, unless it was lifted; oldest first. Expired ones are among them.
    pub async fn waivers(&self) -> Result<Vec<Waiver>, Error> {
        self.guarded(async {
            let entries =
                Topic::Waivers.read(&mut *self.pool.acquire().await?, &self.codec).await?;
            let mut waivers = Vec::new();
            entries.iter().for_each(|(_, entry)| note_waiver(&mut waivers, entry));
            Ok(waivers)
        })
        .await
    }
}

pub(crate) fn note_waiver(waivers: &mut Vec<Waiver>, entry: &Entry) {
    match entry {
        Entry::Waived(new) => {
            waivers.retain(|old| old.key != new.key);
            waivers.push(new.clone());
        }
        Entry::WaiverLifted(lift) => waivers.retain(|old| old.key != lift.key),
        _ => {}
    }
}
