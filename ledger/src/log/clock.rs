//! Making a new cell current, even if a wrong clock gave an older cell a later date.

use std::collections::HashMap;

use congruence_schema::{Cell, Entry, Id};
use jiff::{SignedDuration, Timestamp};
use sqlx::Row;

use crate::store::{Problem, rows};
use crate::{Error, Ledger};

impl Ledger {
    /// As [`Ledger::append`], for cells that have just been measured on this host. They come after all
    /// that the ledger holds, so one that is dated before a cell that it replaces gets an `ordered_at`.
    pub async fn append_measured(&self, entries: &mut [Entry]) -> Result<Vec<Id>, Error> {
        let cells = entries.iter_mut().filter_map(|entry| match entry {
            Entry::Cell(cell) => Some(cell),
            _ => None,
        });
        self.guarded(self.order(cells.collect())).await?;
        self.append(entries).await
    }

    async fn order(&self, cells: Vec<&mut Cell>) -> Result<(), Problem> {
        let Some(earliest) = cells.iter().map(|it| it.measured_at).min() else { return Ok(()) };
        let later =
            sqlx::query("SELECT * FROM current JOIN entries USING (seq) WHERE measured_at > ?");
        let later = later.bind(earliest.as_microsecond()).fetch_all(&self.pool).await?;
        let has_absence = cells.iter().any(|it| it.is_absence());
        let (mut of_keys, mut of_scopes) = (HashMap::new(), HashMap::new());
        for row in &later {
            let at = Timestamp::from_microsecond(row.try_get("measured_at")?).ok();
            of_keys.insert(Id(rows::fixed(row.try_get("key")?)?), at);
            // An absence and the cases of its kernel replace each other, under different keys.
            if (has_absence || !row.try_get::<bool, _>("attempted")?)
                && let Some(scope) = self.codec.cell(row)?.and_then(|it| it.cell.scope())
            {
                let latest = of_scopes.entry(scope).or_insert(at);
                *latest = at.max(*latest);
            }
        }
        for cell in cells.into_iter().filter(|_| !later.is_empty()) {
            let of_scope = cell.scope().and_then(|scope| *of_scopes.get(&scope)?);
            let latest = of_keys.get(&cell.key()).copied().flatten().max(of_scope);
            let latest = latest.filter(|&latest| latest > cell.measured_at);
            cell.ordered_at =
                latest.and_then(|it| it.checked_add(SignedDuration::from_micros(1)).ok());
        }
        Ok(())
    }
}
