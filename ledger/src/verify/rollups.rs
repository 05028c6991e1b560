//! Verifying the roll-ups, by making them again from the entries.

use std::collections::BTreeMap;

use sqlx::SqliteConnection;

use super::VerifyError;
use crate::log::rebuild::replayed;
use crate::log::rollup::is_rolled_up;
use crate::log::rollup::pack::encode;
use crate::log::rollup::section::SectionRow;
use crate::store::{Codec, Problem};

/// The entries and `history` must have been verified. A file with no roll-ups passes.
pub(super) async fn check(db: &mut SqliteConnection, codec: &Codec) -> Result<(), VerifyError> {
    let Some(table) = first_wrong_table(db, codec).await? else { return Ok(()) };
    Err(VerifyError::failed(format!("the table `{table}` is not what the entries give")))
}

async fn first_wrong_table(
    db: &mut SqliteConnection,
    codec: &Codec,
) -> Result<Option<&'static str>, Problem> {
    if !is_rolled_up(db).await? {
        return Ok(None);
    }
    let due = replayed(db, codec).await?;
    for (&id, section) in &due.sections {
        let found = sqlx::query_as("SELECT * FROM sections WHERE id = ?").bind(&id.0[..]);
        if found.fetch_optional(&mut *db).await? != Some::<SectionRow>(section.row(id)) {
            return Ok(Some("sections"));
        }
    }
    let count = sqlx::query_scalar::<_, u64>("SELECT count(*) FROM sections");
    if count.fetch_one(&mut *db).await? != due.sections.len() as u64 {
        return Ok(Some("sections"));
    }
    let runs = due.runs.iter().map(|(&seq, (changed, counts))| (seq, (*changed, encode(counts))));
    let alerts = due.alerts.iter().map(|(&seq, turn)| (seq, (0, encode(turn))));
    let breaks = BTreeMap::from([(1, (0, encode(&due.breaks)))]);
    for (table, query, due) in [
        ("run_counts", "SELECT seq, changed, counts FROM run_counts", runs.collect()),
        ("alerts", "SELECT seq, 0, turn FROM alerts", alerts.collect()),
        ("breaks", "SELECT only, 0, state FROM breaks", breaks),
    ] {
        let found: Vec<(i64, i64, Vec<u8>)> = sqlx::query_as(query).fetch_all(&mut *db).await?;
        let found = found.into_iter().map(|(row, changed, bytes)| (row, (changed, bytes)));
        if BTreeMap::from_iter(found) != due {
            return Ok(Some(table));
        }
    }
    Ok(None)
}
