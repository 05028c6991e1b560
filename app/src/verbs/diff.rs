//! `congruence diff`.

use std::collections::HashSet;
use std::process::ExitCode;

use congruence_ledger::Ledger;
use congruence_schema::{Change, ChangeKind, Outcome, RecordedCell, changes, environment_changes};
use serde_json::json;

use crate::args::Shared;
use crate::context::{block_on, closing};
use crate::markdown::{MarkdownArgs, Page};
use crate::output::{self, GATE_FAILED};
use crate::{digest, report};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
`congruence runs` lists the ids; the first digits of one are enough. Cells are paired by key.")]
pub struct Args {
    /// The earlier run
    before: String,
    /// The later run
    after: String,
    /// Exit 1 if any key changed this much
    #[arg(long, value_enum, value_name = "LEVEL")]
    fail_on: Option<FailOn>,
    #[command(flatten)]
    markdown: MarkdownArgs,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// A worse verdict, a new key that fails, a new kernel that was not checked, or no verdict where there was one
    Regression,
    /// Those, and other output bits under the same verdict and inputs
    Drift,
}

pub fn run(shared: &Shared, args: Args) -> anyhow::Result<ExitCode> {
    args.markdown.around(shared, || block_on(compare(shared, &args)))
}

async fn compare(shared: &Shared, args: &Args) -> anyhow::Result<(ExitCode, Page)> {
    let read = async |ledger: &Ledger| {
        let (old, new) =
            (ledger.run_named(&args.before).await?, ledger.run_named(&args.after).await?);
        let cells = [ledger.cells_of(&old).await?, ledger.cells_of(&new).await?];
        Ok(([old, new], cells))
    };
    let (runs, [earlier, later]) = closing(Ledger::open(&shared.ledger).await?, read).await?;
    let by_id = runs.iter().map(|run| (run.id, run.clone())).collect();
    let changes = changes(&earlier, &later, &by_id);
    let [before, after] = &runs;
    let environment = environment_changes(&before.opening, &after.opening);
    let changed: HashSet<_> = changes.iter().map(|it| it.key).collect();
    let unchanged = later.iter().filter(|it| !changed.contains(&it.key)).count();

    let result = json!({
        "before": before, "after": after, "unchanged": unchanged,
        "changes": changes, "environment": environment,
    });
    let of = |kind| changes.iter().filter(move |it| it.kind == kind);
    let counts: Vec<_> =
        ChangeKind::ALL.iter().map(|&kind| (of(kind).count() as u64, kind.as_str())).collect();
    let counts = output::counted(Some(format!("{unchanged} unchanged")), &counts).join(", ");
    let text = || {
        let mut lines = vec![output::line("keys", &counts)];
        lines.extend(
            ChangeKind::ALL.iter().flat_map(|&it| report::listed(of(it).map(report::change))),
        );
        lines.extend(environment.iter().map(|it| output::line("environment", &it.to_string())));
        lines.join("\n")
    };
    if !args.markdown.takes_stdout() {
        output::result(shared.json, &result, text)?;
    }
    for run in runs.iter().filter(|run| run.finished_at.is_none()) {
        tracing::warn!("run {} is unfinished", run.id);
    }

    // A key that the later run lacks was not checked, and so has not passed. Neither has a new kernel
    // of the config that was skipped, or whose every check was too weak to fail.
    let has_verdict = |it: &&RecordedCell| it.outcome != Outcome::Inconclusive;
    let checked: HashSet<_> = later.iter().filter(has_verdict).filter_map(users_kernel).collect();
    let is_unchecked = |it: &RecordedCell| {
        users_kernel(it)
            .is_some_and(|name| it.outcome == Outcome::Skipped || !checked.contains(name))
    };
    let alarming: HashSet<_> =
        later.iter().filter(|it| it.is_alarming() || is_unchecked(it)).map(|it| it.key).collect();
    let is_worse = |it: &Change| match it.kind {
        ChangeKind::Added => alarming.contains(&it.key),
        kind => kind.is_worse() || kind == ChangeKind::Removed,
    };
    let fails = |it: &Change| match args.fail_on {
        None => false,
        Some(FailOn::Regression) => is_worse(it),
        Some(FailOn::Drift) => is_worse(it) || it.kind == ChangeKind::Drift,
    };
    // A new kernel's skip is no change if it has the key of a built-in kernel that it hides.
    let known: HashSet<_> = earlier.iter().filter_map(users_kernel).collect();
    let skips =
        later.iter().filter(|it| it.outcome == Outcome::Skipped && !changed.contains(&it.key));
    let hiding = skips.filter_map(users_kernel).find(|name| !known.contains(name));
    let hiding = hiding.filter(|_| args.fail_on.is_some());
    let hiding = hiding.map(|name| format!("The kernel {name} is new, and was skipped."));
    hiding.iter().for_each(|why| output::note(format_args!("The gate failed. {why}")));
    let passes = hiding.is_none() && !changes.iter().any(fails);

    let mut page = Page::new("diff", args.fail_on.map(|_| passes), &counts);
    let (worse, others): (Vec<_>, Vec<_>) =
        changes.iter().partition(|it| is_worse(it) || fails(it));
    let broke: HashSet<_> = worse.iter().filter(|it| is_worse(it)).map(|it| it.key).collect();
    page.cells("What broke", later.iter().filter(|it| broke.contains(&it.key)));
    page.changes("Changes to look at", worse);
    page.changes("Other changes", others);
    let as_before = later.iter().filter(|it| it.is_alarming() && !broke.contains(&it.key));
    page.cells("Failing as before", as_before);
    page.list("Not checked", hiding.map(|why| ("skipped", why)));
    page.list("Environment", environment.iter().map(|it| ("changed", it.to_string())));
    page.run(&format!("Before: {}", digest::counts(&earlier)), before);
    page.run(&format!("After: {}", digest::counts(&later)), after);
    Ok((if passes { ExitCode::SUCCESS } else { ExitCode::from(GATE_FAILED) }, page))
}

/// The name of a cell's kernel, if it was run here and is not a built-in one.
fn users_kernel(recorded: &RecordedCell) -> Option<&str> {
    let cell = recorded.cell.finding.runtime()?;
    // One skip stands for both variants of a built-in kernel. A user's kernel of that name has a tolerance.
    let is_named = |op: &String| [format!("k_{op}"), format!("{op}_cpu")].contains(&cell.kernel);
    let is_plain_skip = cell.speaks_for_backend() && cell.verdict.declared_tolerance.is_none();
    let is_built_in = cell.variant.is_some() || (is_plain_skip && cell.op.iter().any(is_named));
    (!is_built_in && cell.verdict.claim.is_none()).then_some(&cell.kernel)
}
