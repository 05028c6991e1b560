//! The current cells, as of one size of the ledger.

use std::collections::HashMap;
use std::sync::OnceLock;

use axum::body::Bytes;
use congruence_ledger::{Error, KnownCells, Ledger, Snapshot};
use congruence_numerics::Op;
use congruence_schema::{
    Id, Matrix, RecordedCell, ShardGroup, UnknownName, Waiver, WaiverStanding, status_file,
};
use jiff::Timestamp;

/// The current cells and their join.
pub(crate) struct Current {
    pub snapshot: Snapshot,
    pub matrix: Matrix,
    pub incomplete_groups: Vec<ShardGroup>,
    pub waivers: Vec<Waiver>,
    /// Where each cell is in the snapshot.
    places: HashMap<Id, usize>,
    status_file: OnceLock<Bytes>,
}

impl KnownCells for Current {
    fn cell(&self, id: Id) -> Option<&RecordedCell> {
        self.cell(id)
    }
}

impl Current {
    pub(crate) async fn read(ledger: &Ledger) -> Result<Self, Error> {
        let snapshot = ledger.snapshot().await?;
        Ok(Self {
            places: snapshot.cells.iter().enumerate().map(|(at, cell)| (cell.id, at)).collect(),
            matrix: Matrix::of(&snapshot.cells, Op::names()),
            waivers: ledger.waivers().await?,
            incomplete_groups: ledger.incomplete_groups().await?,
            status_file: OnceLock::new(),
            snapshot,
        })
    }

    /// The cell with this id, if it is current.
    pub(crate) fn cell(&self, id: Id) -> Option<&RecordedCell> {
        self.places.get(&id).map(|&at| &self.snapshot.cells[at])
    }

    /// Each waiver beside its cell, as of now.
    pub(crate) fn waivers(&self) -> Vec<WaiverStanding> {
        WaiverStanding::of(&self.waivers, &self.snapshot.cells, Timestamp::now())
    }

    /// The cells as a status file.
    pub(crate) fn status_file(&self) -> Bytes {
        self.status_file.get_or_init(|| status_file(&self.snapshot.cells).into()).clone()
    }

    /// Checks that an op is in the catalogue or in the ledger.
    pub(crate) fn check_op(&self, name: &str) -> Result<(), UnknownName> {
        if self.matrix.ops.iter().any(|row| row.op == name) {
            Ok(())
        } else {
            name.parse::<Op>().map(drop)
        }
    }
}
