//! `congruence rebuild`.

use anyhow::Context as _;
use congruence_ledger::{Ledger, Trust};
use serde_json::json;

use crate::args::Shared;
use crate::context::closing;
use crate::output;

pub async fn run(shared: &Shared) -> anyhow::Result<()> {
    let verified = closing(Ledger::open(&shared.ledger).await?, async |ledger| {
        ledger.rebuild().await?;
        let verified = ledger.verify(&Trust::default()).await;
        verified.context("the query tables were rebuilt, and the ledger still does not verify")
    })
    .await?;
    Ok(output::result(
        shared.json,
        &json!({ "rebuilt": true, "entries": verified.entries }),
        || {
            let entries = output::count(verified.entries, "entry");
            format!("Rebuilt the query tables from {entries}. The ledger verifies.")
        },
    )?)
}
