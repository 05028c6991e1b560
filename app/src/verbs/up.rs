//! `congruence up`.

use congruence_collector::{Plan, Selection};

use super::{collect, serve};
use crate::context::Context;
use crate::output;

pub async fn run(context: &Context, args: serve::Args) -> anyhow::Result<()> {
    serve::serve_beside(context, args, async |ledger| {
        let collected =
            collect::with_progress(context, Plan::built_in(&Selection::default())?, ledger).await?;
        output::result(context.json, &collected, || collect::report(&collected))?;
        output::note("Still serving.");
        Ok(())
    })
    .await
}
