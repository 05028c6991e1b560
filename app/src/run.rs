//! One run of a job, from its flags to its exit code. `collect` and `sweep` share it.

use std::process::ExitCode;

use anyhow::bail;
use congruence_collector::{Job, Review, Schedule, Share, announce};
use congruence_ledger::Ledger;
use jiff::Timestamp;

use crate::args::{self, Shared};
use crate::context::{Context, block_on, closing, remote, stop_signal};
use crate::gate::FailOn;
use crate::markdown::{MarkdownArgs, Page};
use crate::meter::Meter;
use crate::output::{self, COULD_NOT, GATE_FAILED};
use crate::report::{self, Report};

#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// Run only one of N parts of the cases, counting from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Share>,
    /// What the shards of one run share, such as the scheduler's job id [default: today's date in UTC]
    #[arg(long, value_name = "NAME", requires = "shard", value_parser = args::words::<100>)]
    group: Option<String>,
    /// Then deliver this run and any queued ones to the server at this URL, with the token in CONGRUENCE_TOKEN
    #[arg(long, value_name = "URL")]
    push: Option<String>,
    /// Exit 1 if any cell that is not waived is this bad
    #[arg(long, value_enum, value_name = "LEVEL")]
    fail_on: Option<FailOn>,
    #[command(flatten)]
    markdown: MarkdownArgs,
}

/// `title` is what a summary calls the run. The config is read here, so that a summary tells of a
/// mistake in it too.
pub fn run(
    shared: &Shared,
    title: &str,
    args: RunArgs,
    job: impl FnOnce(&Context) -> anyhow::Result<(Option<Schedule>, Job)>,
) -> anyhow::Result<ExitCode> {
    args.markdown.clone().around(shared, || {
        let context = Context::new(shared)?;
        let (schedule, job) = job(&context)?;
        block_on(collect(&context, title, job, args, schedule.as_ref()))
    })
}

async fn collect(
    context: &Context,
    title: &str,
    mut job: Job,
    RunArgs { shard, group, push, fail_on, markdown }: RunArgs,
    schedule: Option<&Schedule>,
) -> anyhow::Result<(ExitCode, Page)> {
    let remote = push.as_deref().map(remote).transpose()?;
    job.gated = fail_on.is_some();
    job.share = shard.map(|share| share.in_group(group));
    let collector = context.collector()?;
    let plan = job.plan(&context.config, &collector.worker)?;
    let sweeps = plan.sweep_progress();
    let (has_generators, owed) = (plan.has_generators(), plan.owed(&job.selection));

    let stop = stop_signal()?;
    let ledger = Ledger::open_or_create(&context.ledger).await?;
    let ledger = if remote.is_some() { ledger.queueing() } else { ledger };
    let (collected, review, pushed) = closing(ledger, async |ledger| {
        let mut stop = std::pin::pin!(stop);
        let (before, meter) = (ledger.current_of(&collector.name).await?, Meter::default());
        let collected = tokio::select! {
            collected = collector.collect(plan, ledger, |it| if sweeps.is_none() { meter.show(it) }) => collected?,
            never = meter.follow(sweeps.as_deref()) => match never {},
            () = &mut stop => bail!("interrupted; the ledger keeps the cells so far, as an unfinished run"),
        };
        meter.clear();
        let review = Review::of(&collected, before, ledger).await?;
        if let Some(schedule) = schedule {
            let heartbeat = schedule.heartbeat(&collector.name, Timestamp::now(), None);
            if let Err(why) = announce(&heartbeat, ledger, remote.as_ref()).await {
                tracing::warn!("the schedule was not announced: {why}");
            }
        }
        let Some(remote) = &remote else { return Ok((collected, review, None)) };
        tokio::select! {
            pushed = remote.deliver(ledger) => Ok((collected, review, Some(pushed?))),
            () = stop => bail!("interrupted; the run is in the ledger, and queued for the next push"),
        }
    })
    .await?;
    let report = Report { collected: &collected, review: &review, push: pushed.as_ref() };
    if !markdown.takes_stdout() {
        report.print(context.json)?;
    }
    remote.iter().zip(&pushed).for_each(|(remote, pushed)| report::pushed(remote, pushed));
    if has_generators && job.share.is_none() {
        job.selection.met_by(&collected.cells, &context.config)?;
    }

    let (cells, owed) = (&collected.cells, owed.as_ref());
    if owed.is_none() {
        output::note("No case fell to this shard.");
    }
    let ruling = fail_on.map(|it| it.rule(&review, cells, owed));
    let objections = ruling.as_ref().map_or(&[][..], |it| &it.objections);
    if let Some((first, others)) = objections.split_first() {
        let more =
            if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
        output::note(format_args!("The gate failed. {first}{more}"));
        if matches!(fail_on, Some(FailOn::Regression)) && !review.broken.is_empty() {
            output::note(
                "help: a key stays broken until it is mended or waived. To accept amber for good, retire the key",
            );
        }
    }
    let code = match &pushed {
        Some(pushed) if !pushed.queued.is_empty() => ExitCode::from(COULD_NOT),
        _ if objections.is_empty() => ExitCode::SUCCESS,
        _ => ExitCode::from(GATE_FAILED),
    };
    Ok((code, report.summary(title, ruling.as_ref())))
}
