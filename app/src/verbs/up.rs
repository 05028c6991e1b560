//! `congruence up`.

use congruence_collector::{Job, Selection};
use congruence_schema::Profile;

use super::{daemon, serve};
use crate::context::Context;
use crate::job::ScheduleArgs;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    serve: serve::Args,
    #[command(flatten)]
    schedule: ScheduleArgs,
}

pub async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let job = Job::new(Selection::default(), Profile::Quick);
    let mut daemon = daemon::prepare(context, job, &args.schedule)?;
    daemon.at_once = true;
    serve::serve_beside(context, args.serve, async |ledger| {
        daemon::keep_going(context, &daemon, ledger, || tracing::info!("Still serving.")).await
    })
    .await
}
