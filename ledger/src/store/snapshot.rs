//! The current cells, which a reader that holds them need not unpack again.

use std::collections::HashMap;
use std::sync::Arc;

use congruence_schema::{Id, RecordedCell, Run};

use crate::Ledger;

/// What is current, all as of one moment.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    /// The number of entries at that moment.
    pub size: u64,
    /// The latest cell of each key, in the order in which they were appended.
    pub cells: Vec<RecordedCell>,
    /// The latest run of each collector.
    pub runs: Vec<Run>,
    /// Where each cell is in `cells`.
    pub(crate) places: HashMap<Id, usize>,
}

impl Snapshot {
    /// The cell with this id, if it is current.
    pub fn cell(&self, id: Id) -> Option<&RecordedCell> {
        self.cells.get(*self.places.get(&id)?).filter(|it| it.id == id)
    }
}

impl Ledger {
    /// The same ledger, whose queries copy these cells instead of unpacking them. The file still says
    /// which cells a query gives. An id is its entry's hash, so a known cell is never out of date.
    pub fn knowing(&self, known: Arc<Snapshot>) -> Self {
        let mut ledger = self.clone();
        ledger.codec.known = Some(known);
        ledger
    }
}
