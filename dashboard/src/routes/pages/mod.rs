//! One file per page.

pub(crate) mod cell;
pub(crate) mod collectors;
pub(crate) mod diff;
pub(crate) mod matrix;
pub(crate) mod op;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod wall;

use axum::response::Html;
use congruence_ledger::Ledger;
use congruence_schema::Run;

use crate::routes::failure::Failure;

type Answer = Result<Html<String>, Failure>;

/// The run that has this id, or these first digits.
async fn run_named(ledger: &Ledger, typed: &str) -> Result<Run, Failure> {
    ledger.run_named(typed).await.map_err(Failure::missing)
}
