//! The current cells, as of one size of the ledger.

use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use congruence_ledger::{Error, Ledger, Snapshot};
use congruence_numerics::Op;
use congruence_schema::{Matrix, ShardGroup, UnknownName, Waiver, WaiverStanding, status_file};
use jiff::Timestamp;

use crate::model::recent_changes::RecentChanges;

/// The current cells and their join.
pub(crate) struct Current {
    pub snapshot: Arc<Snapshot>,
    pub matrix: Matrix,
    pub incomplete_groups: Vec<ShardGroup>,
    pub waivers: Vec<Waiver>,
    pub recent: RecentChanges,
    status_file: OnceLock<Bytes>,
}

impl Current {
    /// It goes on from the `last` reading, and unpacks only the cells that are new since.
    pub(crate) async fn read(ledger: &Ledger, last: Option<&Self>) -> Result<Self, Error> {
        let reader = last.map_or(ledger.clone(), |it| ledger.knowing(it.snapshot.clone()));
        let snapshot = Arc::new(reader.snapshot().await?);
        let ledger = ledger.knowing(snapshot.clone());
        Ok(Self {
            recent: RecentChanges::read(&snapshot, last.map(|it| &it.recent), &ledger).await?,
            matrix: Matrix::of(&snapshot.cells, Op::names()),
            waivers: ledger.waivers().await?,
            incomplete_groups: ledger.incomplete_groups().await?,
            status_file: OnceLock::new(),
            snapshot,
        })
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
        let is_recorded = self.matrix.ops.iter().any(|row| row.op == name);
        if is_recorded { Ok(()) } else { name.parse::<Op>().map(drop) }
    }
}
