//! Every entry in order, a few at a time, so that memory does not grow with the ledger.

use sqlx::SqliteConnection;

use crate::store::{Codec, Leaf, Problem};

/// The most entries in a page, and about the most bytes.
const ENTRIES: i64 = 500;
const BYTES: usize = 8 << 20;

/// Entries never change, so the pages need no transaction between them.
pub(crate) struct Pages<'a> {
    codec: &'a Codec,
    next: i64,
    end: i64,
}

impl<'a> Pages<'a> {
    /// Of the first `end` entries.
    pub(crate) fn new(codec: &'a Codec, end: i64) -> Self {
        Self { codec, next: 0, end }
    }

    pub(crate) fn starting_at(self, next: i64) -> Self {
        Self { next, ..self }
    }

    /// A page stops short of a bad entry, so that an earlier fault is found first.
    pub async fn next(&mut self, db: &mut SqliteConnection) -> Result<Option<Vec<Leaf>>, Problem> {
        if self.next >= self.end {
            return Ok(None);
        }
        let query = sqlx::query("SELECT * FROM entries WHERE seq >= ? AND seq < ? ORDER BY seq");
        let query = query.bind(self.next).bind(self.end.min(self.next + ENTRIES));
        let (mut page, mut bytes) = (Vec::new(), 0);
        for row in query.fetch_all(db).await? {
            match self.codec.leaf(&row) {
                Ok(leaf) if leaf.seq == self.next && bytes < BYTES => {
                    (self.next, bytes) = (self.next + 1, bytes + leaf.bytes.len());
                    page.push(leaf);
                }
                Err(problem) if page.is_empty() => return Err(problem),
                _ => break,
            }
        }
        if page.is_empty() { Err(Problem::missing_entry(self.next)) } else { Ok(Some(page)) }
    }
}
