//! `congruence push`.

use std::process::ExitCode;

use anyhow::ensure;
use congruence_ledger::Ledger;
use serde_json::json;

use crate::args::Shared;
use crate::context::{closing, remote};
use crate::output::{self, COULD_NOT};
use crate::report;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
`collect --push` and `daemon --push` queue their runs. The token is read from CONGRUENCE_TOKEN.")]
pub struct Args {
    /// The server's base URL
    #[arg(required_unless_present = "forget")]
    url: Option<String>,
    /// Queue this run first. May be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    run: Vec<String>,
    /// Queue every run that was written here first. The server adds only what it lacks
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Take this run out of the queue, and push nothing. It stays in the ledger
    #[arg(long, value_name = "ID", conflicts_with_all = ["url", "run", "all"])]
    forget: Option<String>,
}

pub async fn run(shared: &Shared, args: Args) -> anyhow::Result<ExitCode> {
    let remote = args.url.as_deref().map(remote).transpose()?;
    closing(Ledger::open(&shared.ledger).await?, async |ledger| {
        let Some(remote) = remote else {
            let run = ledger.run_named(&args.forget.unwrap_or_default()).await?.id;
            ensure!(ledger.queued_runs().await?.contains(&run), "run {run} is not queued");
            ledger.forget(run).await?;
            let said = || format!("Run {run} is no longer queued.");
            output::result(shared.json, &json!({ "forgotten": run }), said)?;
            return Ok(ExitCode::SUCCESS);
        };
        let mut named = Vec::new();
        for typed in &args.run {
            named.push(ledger.run_named(typed).await?.id);
        }
        if args.all || !named.is_empty() {
            ledger.queue((!args.all).then_some(&named)).await?;
        }
        let pushed = remote.deliver(ledger).await?;
        report::pushed(&remote, &pushed);
        output::result(shared.json, &pushed, || {
            match (pushed.delivered.len(), pushed.queued.len()) {
                (0, 0) => "Nothing is queued. --run or --all queues earlier runs.".to_owned(),
                (delivered, queued) => format!("{delivered} delivered, {queued} queued"),
            }
        })?;
        Ok(if pushed.queued.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(COULD_NOT) })
    })
    .await
}
