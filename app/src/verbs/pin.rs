//! `congruence pin`.

use anyhow::bail;
use congruence_collector::Pinning;
use congruence_ledger::Ledger;
use serde_json::json;

use crate::context::{Context, closing, stop_signal};
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It runs the migration's `after` side. A migration with no `before` is held against its last pin.")]
pub struct Args {
    /// The name of a [[migration]] of the config
    migration: String,
    /// Why this output is accepted
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

pub async fn run(context: &Context, Args { migration, reason }: Args) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    // The generator comes first, so that a bad one leaves no new ledger behind.
    let pinning = tokio::select! {
        pinning = Pinning::new(&context.config, &migration, &reason) => pinning?,
        () = stop => bail!("interrupted; nothing was pinned"),
    };
    let record = async |ledger: &Ledger| Ok(pinning.record(ledger).await?);
    let id = closing(Ledger::open_or_create(&context.ledger).await?, record).await?;
    let Pinning { pin, kernels, in_force, .. } = pinning;
    if !in_force {
        tracing::warn!(
            "{migration} is still held against its `before`\n\
             help: remove that from the config, and the pin takes its place"
        );
    }
    let result = json!({ "id": id, "kernels": kernels, "in_force": in_force, "pin": pin });
    let count = output::count(kernels, "kernel");
    Ok(output::result(context.json, &result, || {
        format!("Pinned {count} from “{}” as the baseline of {migration}, in {id}.", pin.label)
    })?)
}
