//! `congruence waive`.

use congruence_collector::{Choice, Terms};
use congruence_ledger::Ledger;
use congruence_schema::WaiverStanding;
use jiff::Timestamp;
use serde_json::json;

use crate::args::{self, Shared};
use crate::choice::ChoiceArgs;
use crate::{output, report};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
A waiver lets --fail-on pass while the cell is no worse. It changes no colour and no count.")]
pub struct Args {
    /// Who answers for it
    #[arg(long, value_name = "NAME", required_unless_present = "other", value_parser = args::words::<200>)]
    owner: Option<String>,
    /// Why the cell is accepted
    #[arg(long, value_name = "TEXT", required_unless_present = "other", value_parser = args::words::<2000>)]
    reason: Option<String>,
    /// Its last day in UTC, such as 2027-01-31, or a span such as 30d
    #[arg(long, value_name = "WHEN", required_unless_present = "other", value_parser = args::expiry)]
    expires: Option<Timestamp>,
    /// List every waiver, and whether it is still needed
    #[arg(long, group = "other", conflicts_with_all = ["owner", "reason", "expires", "ChoiceArgs"])]
    list: bool,
    /// End the waivers of the chosen cells
    #[arg(long, group = "other", conflicts_with_all = ["owner", "reason", "expires"])]
    lift: bool,
    #[command(flatten)]
    choice: ChoiceArgs,
}

pub async fn run(shared: &Shared, ledger: &Ledger, args: Args) -> anyhow::Result<()> {
    let choice = Choice::from(args.choice);
    if args.lift {
        let lifted = choice.lift(ledger).await?;
        let said = || format!("Lifted {}.", output::count(lifted.len(), "waiver"));
        return Ok(output::result(shared.json, &json!({ "lifted": lifted }), said)?);
    }
    let waivers = match (args.owner, args.reason, args.expires) {
        (Some(owner), Some(reason), Some(expires_at)) => {
            choice.waive(&Terms { owner, reason, expires_at }, ledger).await?
        }
        _ => ledger.waivers().await?,
    };
    let cells = ledger.current_with_keys(&Vec::from_iter(waivers.iter().map(|it| it.key))).await?;
    let waivers = WaiverStanding::of(&waivers, &cells, Timestamp::now());
    Ok(output::result(shared.json, &json!({ "waivers": waivers }), || match &waivers[..] {
        [] => "No waivers.".to_owned(),
        all => Vec::from_iter(all.iter().map(report::waiver)).join("\n"),
    })?)
}
