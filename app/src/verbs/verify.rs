//! `congruence verify`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, bail};
use congruence_ledger::{Ledger, Trust, Verified, VerifyError, verify_file};
use congruence_schema::SignerChange;
use serde_json::json;

use super::export;
use crate::args::Shared;
use crate::output::{self, GATE_FAILED, count, line};

/// A key or a checkpoint is a few lines.
const MAX_SMALL_FILE: u64 = 64 << 10;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It needs no private key, and writes nothing. Exit codes: 0 verified, 1 not what was signed, 2 could not be checked.")]
pub struct Args {
    /// An audit export or a receipt, or - for standard input [default: the ledger]
    export: Option<PathBuf>,
    /// The public key that must have signed: itself, its fingerprint, or a file that holds either
    #[arg(long, value_name = "PUBLIC_KEY")]
    key: Option<String>,
    /// A checkpoint that was kept elsewhere. The log must extend it
    #[arg(long, value_name = "CHECKPOINT_FILE")]
    since: Option<PathBuf>,
}

pub async fn run(shared: &Shared, args: Args) -> anyhow::Result<ExitCode> {
    let trust = trust(&args)?;
    let verdict = match &args.export {
        Some(path) => verify_file(&seekable(path).with_context(|| unreadable(path))?, &trust),
        None => verify_ledger(&shared.ledger, &trust).await,
    };
    let name = args.export.as_ref().unwrap_or(&shared.ledger).display();
    match verdict {
        Ok(verified) => {
            let mut result = json!(verified);
            result["verified"] = json!(true);
            output::result(shared.json, &result, || report(&name.to_string(), &verified))?;
            Ok(ExitCode::SUCCESS)
        }
        Err(VerifyError::Failed { entry, why }) => {
            let result = json!({ "verified": false, "entry": entry, "error": why });
            output::result(shared.json, &result, || line("FAILED", &format!("{name}: {why}")))?;
            Ok(ExitCode::from(GATE_FAILED))
        }
        Err(VerifyError::Unchecked(why)) if why.starts_with(&name.to_string()) => bail!(why),
        Err(VerifyError::Unchecked(why)) => bail!("{name} cannot be verified: {why}"),
    }
}

async fn verify_ledger(path: &Path, trust: &Trust) -> Result<Verified, VerifyError> {
    let ledger = Ledger::open(path).await?;
    let verdict = ledger.verify(trust).await;
    ledger.close().await;
    verdict
}

fn trust(Args { key, since, .. }: &Args) -> anyhow::Result<Trust> {
    let mut trust = Trust::default();
    if let Some(key) = key {
        let text = if Path::new(key).exists() { small_file(key.as_ref())? } else { key.clone() };
        trust = trust.with_key(&text).map_err(|why| {
            let help = "`congruence checkpoint --public-key` prints a ledger's";
            anyhow!("--key names no file with a key, and {why}\nhelp: {help}")
        })?;
    }
    if let Some(path) = since {
        trust = trust.with_since(&small_file(path)?).map_err(|why| {
            anyhow!("{} {why}\nhelp: `congruence checkpoint` prints one", path.display())
        })?;
    }
    Ok(trust)
}

fn small_file(path: &Path) -> anyhow::Result<String> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_SMALL_FILE)));
    text.with_context(|| unreadable(path))
}

fn unreadable(path: &Path) -> String {
    format!("{} cannot be read", path.display())
}

/// An export is read several times, so one that comes through a pipe is kept on disk meanwhile.
fn seekable(path: &Path) -> io::Result<File> {
    let mut file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut kept = tempfile::tempfile()?;
    io::copy(&mut file, &mut kept)?;
    Ok(kept)
}

fn report(name: &str, it: &Verified) -> String {
    let entries = count(it.entries, "entry");
    let mut lines = vec![match (&it.root, it.kind) {
        (_, "receipt") => line("VERIFIED", &format!("{name}: a receipt, as it was signed")),
        (Some(root), _) => line("VERIFIED", &format!("{name}: {entries}, under the root {root}")),
        (None, _) => line("UNSIGNED", &format!("{name}: {entries} match their hashes")),
    }];
    let mut say = |title, text: String| lines.push(line(title, &text));
    let signer = match (&it.fingerprint, it.signer_checked) {
        (Some(key), true) => format!("{key}, the key that was given"),
        (Some(key), false) => format!(
            "{key}, unchecked: anyone can sign a log, so give the key that you expect with --key"
        ),
        (None, _) => "none: its format is older than signatures, so anyone could have rewritten it"
            .to_owned(),
    };
    say("signer", signer);
    if let Some(agrees) = it.agrees {
        say("comparison", format!("the two sides {}", if agrees { "agree" } else { "diverge" }));
    }
    for SignerChange { changed_at, previous, reason, .. } in &it.signer_changes {
        say("key changed", format!("{changed_at:.0}, from {previous}: {reason}"));
    }
    if it.signed_later > 0 {
        let entries = count(it.signed_later, "entry");
        say("signed later", format!("{entries}, written in an older format"));
    }
    if let Some(size) = it.since {
        say("history", format!("it extends the checkpoint of {}", count(size, "entry")));
    }
    if let Some((filter, left_out)) = it.filter.as_ref().zip(it.left_out.as_ref()) {
        say("only", filter.to_string());
        say("left out", export::described(left_out));
    }
    if let Some(n) = &it.summary {
        let counts = [
            (n.bit_identical, "bit-identical"),
            (n.within_tolerance, "within tolerance"),
            (n.inconclusive, "inconclusive"),
            (n.failed, "failed"),
            (n.errors, "errors"),
            (n.skipped, "skipped"),
            (n.migration_identical, "source-identical"),
            (n.migration_equivalent, "equivalent"),
            (n.migration_changed, "source changed"),
            (n.migration_errors, "generator errors"),
        ];
        lines.extend(output::counts("current cells", &counts));
    }
    lines.join("\n")
}
