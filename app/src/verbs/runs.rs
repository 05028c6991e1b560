//! `congruence runs`.

use congruence_ledger::Ledger;
use congruence_schema::{RunRecord, ShardGroup};
use serde_json::json;

use crate::args::Shared;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only those of this collector
    #[arg(long, value_name = "NAME")]
    collector: Option<String>,
    /// How many
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
}

pub async fn run(shared: &Shared, ledger: &Ledger, args: Args) -> anyhow::Result<()> {
    let runs = ledger.records(args.collector.as_deref(), args.limit).await?;
    let (queued, groups) = (ledger.queued_runs().await?, ledger.incomplete_groups().await?);
    let result = json!({ "runs": runs, "queued": queued, "incomplete_groups": groups });
    Ok(output::result(shared.json, &result, || {
        let mut lines: Vec<String> =
            runs.iter().map(|it| row(it, queued.contains(&it.run.id))).collect();
        lines.extend(runs.is_empty().then(|| "No runs.".to_owned()));
        lines.extend(groups.iter().map(ShardGroup::sentence));
        Vec::from_iter(lines.iter().map(|line| line.replace('\n', " "))).join("\n")
    })?)
}

fn row(RunRecord { run, token, shard, .. }: &RunRecord, is_queued: bool) -> String {
    let opening = &run.opening;
    let mut facts = vec![
        opening.collector.clone(),
        opening.profile_name().to_owned(),
        format!("seed {}", opening.seed),
        output::count(run.recorded_cells, "cell"),
    ];
    let unfinished = || format!("unfinished ({} planned)", opening.planned_cells);
    facts.extend(run.finished_at.is_none().then(unfinished));
    facts.extend(shard.iter().map(|it| format!("shard {}/{} of {}", it.index, it.count, it.group)));
    facts.extend(token.iter().map(|name| format!("pushed with {name}")));
    facts.extend(is_queued.then(|| "queued".to_owned()));
    format!("{}  {:.0}  {}", run.id, opening.started_at, facts.join(", "))
}
