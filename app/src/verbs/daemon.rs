//! `congruence daemon`.

use congruence_collector::{Daemon, Event, Job};
use congruence_ledger::Ledger;

use crate::context::{Context, closing, remote, stop_signal};
use crate::job::{JobArgs, ScheduleArgs, Seed};
use crate::meter::Meter;
use crate::report::{self, Report};

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("schedule", |it| it.required(true)),
    after_help = "Each slot has two runs: one with the fixed seed, and one with the day's."
)]
pub struct Args {
    #[command(flatten)]
    schedule: ScheduleArgs,
    /// Also collect at once
    #[arg(long)]
    now: bool,
    /// Deliver runs and heartbeats to the server at this URL, with the token in CONGRUENCE_TOKEN
    #[arg(long, value_name = "URL")]
    push: Option<String>,
    /// The time between heartbeats. A collector that misses three is silent
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..=86_400))]
    heartbeat: u32,
    #[command(flatten)]
    job: JobArgs,
    /// The fixed seed
    #[arg(long, value_name = "N", default_value = "0", value_parser = Seed::fixed)]
    seed: Seed,
}

pub async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    // Preparing may start workers, so the URL's secret must be known by then.
    let remote = args.push.as_deref().map(remote).transpose()?;
    let mut daemon = prepare(context, args.job.job(args.seed, context)?, &args.schedule)?;
    daemon.remote = remote;
    (daemon.at_once, daemon.heartbeat_seconds) = (args.now, args.heartbeat);
    closing(Ledger::open_or_create(&context.ledger).await?, async |ledger| {
        tokio::select! {
            ended = keep_going(context, &daemon, ledger, || {}) => return ended,
            () = stop => tracing::info!("Stopped."),
        }
        Ok(())
    })
    .await
}

pub fn prepare(context: &Context, job: Job, when: &ScheduleArgs) -> anyhow::Result<Daemon> {
    let (schedule, config) = (when.schedule()?, context.config.clone());
    let mut daemon = Daemon::new(context.collector()?, job, config)?;
    daemon.schedule = schedule;
    Ok(daemon)
}

/// Runs a daemon, and prints what it does. It returns only if the daemon cannot start.
pub async fn keep_going(
    context: &Context,
    daemon: &Daemon,
    ledger: &Ledger,
    after_each_run: impl Fn(),
) -> anyhow::Result<()> {
    let meter = Meter::default();
    let tell = |event: Event| match event {
        Event::Progress(progress) => meter.show(progress),
        Event::Warning(warning) => {
            meter.clear();
            tracing::warn!("{warning}");
        }
        Event::Collected(collected, review) => {
            meter.clear();
            // A log that cannot be written is no reason to miss the next night.
            let _ = Report { collected, review, push: None }.print(context.json);
            after_each_run();
        }
        Event::Pushed(remote, delivered) => report::pushed(remote, delivered),
    };
    match daemon.run(ledger, &tell).await? {}
}
