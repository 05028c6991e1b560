//! `congruence rebuild`.

use anyhow::Context as _;
use congruence_ledger::{Ledger, Trust};
use serde_json::json;

use crate::args::Shared;
use crate::output;

pub async fn run(shared: &Shared, ledger: &Ledger, (): ()) -> anyhow::Result<()> {
    ledger.rebuild().await?;
    let unmended = "the query tables were rebuilt, and the ledger still does not verify";
    let entries = ledger.verify(&Trust::default()).await.context(unmended)?.entries;
    let count = output::count(entries, "entry");
    let text = || format!("Rebuilt the query tables from {count}. The ledger verifies.");
    Ok(output::result(shared.json, &json!({ "rebuilt": true, "entries": entries }), text)?)
}
