//! Cells that a reader already holds, and that need not be unpacked again.

use std::sync::Arc;

use congruence_schema::{Id, RecordedCell};

use crate::Ledger;

/// Cells that were read from this ledger before.
pub trait KnownCells: Send + Sync {
    /// The one with this id.
    fn cell(&self, id: Id) -> Option<&RecordedCell>;
}

impl std::fmt::Debug for dyn KnownCells {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("KnownCells")
    }
}

impl Ledger {
    /// The same ledger, whose queries copy these cells instead of unpacking them. The file still says
    /// which cells a query gives. An id is its entry's hash, so a known cell is never out of date.
    pub fn knowing(&self, cells: Arc<dyn KnownCells>) -> Self {
        Self { codec: self.codec.knowing(cells), ..self.clone() }
    }
}
