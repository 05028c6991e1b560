//! `congruence checkpoint`.

use anyhow::Context as _;
use congruence_ledger::{Ledger, Trust};
use serde_json::json;

use crate::args::{self, Shared};
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
`congruence verify --since FILE` later shows that nothing up to this checkpoint was changed.")]
pub struct Args {
    /// Print the public key alone, for `verify --key`
    #[arg(long)]
    public_key: bool,
    /// Go on under another key, because the old one is lost or exposed. The reason becomes an entry
    #[arg(long, value_name = "REASON", value_parser = args::words::<2000>)]
    new_key: Option<String>,
}

pub async fn run(shared: &Shared, ledger: &Ledger, args: Args) -> anyhow::Result<()> {
    let is_unsigned = ledger.checkpoint().await?.is_none();
    // A new signature must not cover for damage.
    if is_unsigned || args.new_key.is_some() {
        ledger.verify(&Trust::default()).await.context("the ledger does not verify")?;
    }
    if is_unsigned {
        ledger.append(&[]).await?;
        output::note("The ledger was of an older format. It is now upgraded, and signed.");
    } else if let Some(reason) = &args.new_key {
        ledger.change_key(reason).await?;
        output::note("Another key signs the ledger now. Give auditors its public key.");
    }
    let (checkpoint, key) = ledger.checkpoint().await?.context("the ledger is not signed")?;
    let mut result = json!(checkpoint);
    (result["public_key"], result["fingerprint"]) = (json!(key), json!(key.fingerprint()));
    let text = || if args.public_key { key.to_string() } else { checkpoint.note };
    Ok(output::result(shared.json, &result, text)?)
}
