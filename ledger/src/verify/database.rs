//! Verifying a ledger's file: its entries, its tree and every query table.

use std::collections::HashMap;

use congruence_schema::Id;
use sqlx::{QueryBuilder, SqliteConnection};

use super::log::Audit;
use super::{Trust, Verified, VerifyError, rollups};
use crate::Ledger;
use crate::log::Index;
use crate::store::{Codec, Head, Pages, Problem, ROWS, rows, tree};

impl Ledger {
    /// Checks everything in the file against the signed bytes, as of one moment. It needs no private
    /// key, and writes nothing.
    pub async fn verify(&self, trust: &Trust) -> Result<Verified, VerifyError> {
        let mut db = self.guarded(async { Ok(self.pool.begin().await?) }).await?;
        let head = Head::read(&mut db).await?;
        let mut audit = Audit::new(head.as_ref(), trust)?;
        let listed = check_entries(&mut db, &self.codec, &mut audit, head.is_some()).await;
        // An entry that cannot be read is a newer version's only if its tree was signed.
        if let (Err(VerifyError::Unchecked(_)), Some(head)) = (&listed, &head) {
            head.frontier(&mut db).await?;
        }
        let listed = listed?;
        audit.check_whole()?;

        let (found, due) = (Index::stored(&mut db).await?, &audit.replay.index);
        check_table("runs", &found.runs, &due.runs, |row| row.seq)?;
        check_table("current", &found.current, &due.current, |row| row.seq)?;
        let mut counts = vec![
            ("entries", "SELECT count(*) FROM entries", audit.tree.size),
            ("runs", "SELECT count(*) FROM runs", found.runs.len() as u64),
            ("history", "SELECT count(*) FROM history", listed),
        ];
        let hashes = tlog_tiles::stored_hash_count(audit.tree.size);
        counts.extend(head.as_ref().map(|_| ("tree", "SELECT count(*) FROM tree", hashes)));
        for (table, query, due) in counts {
            let count = sqlx::query_scalar::<_, u64>(query).fetch_one(&mut *db).await;
            if count.map_err(Problem::from)? != due {
                let why = format!("`{table}` has a row that was not signed");
                return Err(VerifyError::failed(why));
            }
        }
        rollups::check(&mut db, &self.codec).await?;
        // Queries go through SQLite's own indexes, which could disagree with their tables.
        let answer = sqlx::query_scalar::<_, String>("PRAGMA integrity_check(1)");
        match answer.fetch_one(&mut *db).await.map_err(Problem::from)?.as_str() {
            "ok" => audit.finish("ledger"),
            answer => Err(VerifyError::failed(format!("SQLite finds it damaged: {answer}"))),
        }
    }
}

/// Returns how many rows `history` should have.
async fn check_entries(
    db: &mut SqliteConnection,
    codec: &Codec,
    audit: &mut Audit<'_>,
    has_tree: bool,
) -> Result<u64, VerifyError> {
    let (mut pages, mut listed) = (Pages::new(codec, rows::size(db).await?), 0);
    while let Some(page) = pages.next(db).await? {
        let first = tlog_tiles::stored_hash_count(audit.tree.size);
        let stored = match has_tree {
            true => Some(tree::stored(db, first, 2 * page.len() + 64).await?),
            false => None,
        };
        let mut history = Vec::new();
        for leaf in page {
            let made = audit.grow(leaf.hash);
            let is_stored = |(place, hash): &(u64, congruence_schema::Hash)| {
                stored.as_ref().is_none_or(|all| all.get(place).is_some_and(|it| *it == hash.0))
            };
            match made.iter().position(|it| !is_stored(it)) {
                None => audit.read(&leaf)?,
                Some(0) => return Err(VerifyError::at(leaf.seq as u64, NOT_SIGNED)),
                Some(level) => {
                    let (first, last) = (leaf.seq + 1 - (1 << level), leaf.seq);
                    let how = format!("or another up to entry {last} {NOT_SIGNED}");
                    return Err(VerifyError::at(first as u64, how));
                }
            };
            history.append(&mut audit.replay.index.history);
        }
        listed += history.len() as u64;
        if let Some(seq) = first_unlisted(db, &history).await? {
            return Err(misfiled(seq, "history"));
        }
    }
    Ok(listed)
}

const NOT_SIGNED: &str = "is not the one that the Merkle tree has in its place";

async fn first_unlisted(
    db: &mut SqliteConnection,
    history: &[(Id, i64, i64)],
) -> Result<Option<u64>, Problem> {
    for rows in history.chunks(ROWS) {
        let mut query = QueryBuilder::new("SELECT min(column3) FROM (");
        query.push_values(rows, |mut row, (key, at, seq)| {
            row.push_bind(&key.0[..]).push_bind(at).push_bind(seq);
        });
        query.push(
            ") WHERE NOT EXISTS
             (SELECT 1 FROM history WHERE key = column1 AND measured_at = column2 AND seq = column3)",
        );
        let query = query.build_query_scalar().persistent(false);
        if let Some(seq) = query.fetch_one(&mut *db).await? {
            return Ok(Some(seq));
        }
    }
    Ok(None)
}

fn check_table<T: PartialEq>(
    table: &str,
    found: &HashMap<Id, T>,
    due: &HashMap<Id, T>,
    place: impl Fn(&T) -> i64,
) -> Result<(), VerifyError> {
    let wrong = due.iter().filter(|(id, row)| found.get(id) != Some(row));
    let extra = found.iter().filter(|(id, _)| !due.contains_key(id));
    let first = wrong.chain(extra).map(|(_, row)| place(row)).min();
    first.map_or(Ok(()), |seq| Err(misfiled(seq as u64, table)))
}

fn misfiled(seq: u64, table: &str) -> VerifyError {
    VerifyError::at(seq, format!("is not in the table `{table}` as it should be"))
}
