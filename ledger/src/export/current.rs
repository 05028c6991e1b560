//! Which cells an export calls current, without the cells themselves.

use std::io::Write;

use congruence_schema::{Apart, Axis, Group, Id, Merger, RecordedCell, StatusWriter};
use sqlx::SqliteConnection;

use crate::query::rollups::shown;
use crate::store::{Problem, ROWS, rows};
use crate::{Error, Ledger};

/// How many sections are read at once.
const BATCH: usize = 64;

#[derive(Default)]
pub(super) struct Current {
    /// Each one's place in the ledger, id and axis, in that order.
    pub cells: Vec<(i64, Id, Axis)>,
    /// The same cells, merged by kind.
    pub groups: Vec<Group>,
}

impl Current {
    /// Of these cells, each with its place.
    pub(super) fn of<'a>(cells: impl Iterator<Item = (i64, &'a RecordedCell)>) -> Self {
        let (mut current, mut merger) = (Self::default(), Merger::new(Apart::Kinds));
        cells.for_each(|(seq, it)| current.add(&Group::of(it, seq), &mut merger));
        current.finish(merger)
    }

    /// As the roll-ups have them. `db` must be inside a transaction.
    pub(super) async fn stored(db: &mut SqliteConnection) -> Result<Self, Problem> {
        let ids: Vec<Vec<u8>> =
            sqlx::query_scalar("SELECT id FROM sections").fetch_all(&mut *db).await?;
        let ids: Vec<Id> =
            ids.iter().map(|it| rows::fixed(it).map(Id)).collect::<Result<_, _>>()?;
        let (mut current, mut merger) = (Self::default(), Merger::new(Apart::Kinds));
        for ids in ids.chunks(BATCH) {
            shown(db, ids).await?.iter().for_each(|it| current.add(&it.group, &mut merger));
        }
        Ok(current.finish(merger))
    }

    fn add(&mut self, cell: &Group, merger: &mut Merger) {
        self.cells.push((cell.first, cell.lead.id, cell.axis()));
        merger.add(cell);
    }

    fn finish(mut self, merger: Merger) -> Self {
        self.cells.sort_unstable();
        Self { groups: merger.groups, ..self }
    }

    pub(super) async fn write_status(
        &self,
        ledger: &Ledger,
        mut output: impl Write,
    ) -> Result<(), Problem> {
        let mut write = |text: String| output.write_all(text.as_bytes()).map_err(Problem::Output);
        let (mut writer, start) = StatusWriter::new(&self.groups);
        write(start)?;
        for axis in [Axis::Runtime, Axis::Migration] {
            for some in self.cells.chunks(ROWS) {
                let places = Vec::from_iter(some.iter().filter(|it| it.2 == axis).map(|it| it.0));
                let cells = ledger.cells_at(&places).await.map_err(|error| error.problem)?;
                write(cells.iter().map(|it| writer.next(it)).collect())?;
            }
        }
        write(writer.end())?;
        output.flush().map_err(Problem::Output)
    }
}

impl Ledger {
    /// The same ledger, whose whole exports take the current cells from the roll-ups, as the pages do.
    /// They then hold only the id of each. The ledger must have been opened for writing.
    pub fn trusting_tables(&self) -> Self {
        Self { trusts_tables: true, ..self.clone() }
    }

    /// The current cells of the roll-ups, as a status file. Unlike an export, it reads no other entry.
    pub async fn write_status(&self, output: impl Write) -> Result<(), Error> {
        self.guarded(async {
            let current = Current::stored(&mut *self.pool.begin().await?).await?;
            current.write_status(self, output).await
        })
        .await
    }
}
