//! `congruence collect`.

use std::process::ExitCode;

use crate::args::Shared;
use crate::job::{JobArgs, ScheduleArgs, Seed};
use crate::run::RunArgs;

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("schedule", |it| it.help("The cron line on which a scheduler starts this command, so that its cells go stale when a run is missed")),
    after_help = "A filter may be repeated, or take several values between commas."
)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// The seed of the inputs, or `fresh` for the day's, whose cells have keys of their own
    #[arg(long, value_name = "N", default_value = "0", value_parser = Seed::parse)]
    seed: Seed,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    schedule: ScheduleArgs,
}

pub fn run(shared: &Shared, args: Args) -> anyhow::Result<ExitCode> {
    crate::run::run(shared, "run", args.run, |context| {
        Ok((args.schedule.schedule()?, args.job.job(args.seed, context)?))
    })
}
