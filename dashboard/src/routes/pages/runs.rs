//! `/runs`: the latest runs.

use axum::extract::Query;
use congruence_schema::{Group, Run, RunRecord};
use leptos::prelude::*;

use super::Answer;
use crate::model::selection::{Selection, link, unknown_among};
use crate::model::window::Window;
use crate::routes::state::{Parameters, State};
use crate::view::components::age::{exactly, span};
use crate::view::components::mark::{self, Tally};
use crate::view::components::notices::ignored;
use crate::view::components::shell::{Page, lead, next_step};
use crate::view::components::table::{figure, hash, list, two_lines};
use crate::view::components::{links, run};

const ROWS: usize = 30;

/// How far back the list reaches. The API and `congruence runs` go further.
const MOST: usize = 3_000;

pub(crate) async fn page(state: State, Query(query): Parameters) -> Answer {
    // A collector that has departed still has its runs.
    let selection = Selection::parse::<Group>(&query, [])?;
    let collector = selection.first("collector");
    let runs = state.ledger.runs(collector, MOST as u32).await?;
    let window = Window::new(runs.len(), ROWS, selection.page);
    let mut shown = Vec::new();
    for run in &runs[window.rows.clone()] {
        let tally = state.ledger.run_counts(run.id).await?.unwrap_or_default().0.outcomes;
        shown.push((state.ledger.record_of(run.clone()).await?, tally));
    }
    Ok(Page::new("Runs", run::refresh(&runs)).render(|| {
        let about = match collector {
            None if runs.is_empty() => return next_step(),
            None => "Every collection, import and saved check, newest first.".into_any(),
            Some(name) => {
                let which = if runs.is_empty() { "No run is" } else { "Only those" };
                view! { {format!("{which} of {name}. ")}<a href="/runs">"All runs"</a> }.into_any()
            }
        };
        let headings = ["Run", "Collector", "Profile", "State", "#Cells", "Verdicts", "Build", "Compare"];
        let ids: Vec<String> = shown.iter().map(|(it, _)| it.run.id.to_string()).collect();
        let downloads = (!ids.is_empty()).then(|| links::downloads(ids.iter().map(|id| ("run", &**id))));
        view! {
            {lead("Runs", about, downloads)}
            {ignored(&unknown_among(&query, &["collector", "page"]))}
            <section class="panel">{list("Runs", &headings, shown.iter().map(row).collect())}{window.pager(&selection)}</section>
        }
        .into_any()
    }))
}

fn row((record, tally): &(RunRecord, Tally)) -> Vec<AnyView> {
    let run @ Run { id, opening, .. } = &record.run;
    let collector = view! { <a href=link("/runs", [("collector", &*opening.collector)])>{opening.collector.clone()}</a> };
    let shard = record.shard.as_ref().map(|it| format!(" · shard {}/{}", it.index, it.count));
    let seed = (!opening.is_import())
        .then(|| format!("seed {}{}", opening.seed, shard.unwrap_or_default()));
    let took = run.finished_at.filter(|_| !opening.is_import());
    let took =
        took.map(|at| format!("took {}", span(at.duration_since(opening.started_at).as_secs())));
    let commit = opening.build.commit.as_ref().map(|it| hash(format!("{it:.10}")));
    let token = record.token.as_ref().map(|name| format!("pushed with the token {name}"));
    vec![
        two_lines(links::run(*id), exactly(opening.started_at)),
        two_lines(collector, token),
        two_lines(opening.profile_name().to_owned(), seed),
        two_lines(run::state(run), took),
        figure(Some(run.recorded_cells)),
        mark::counts(tally),
        two_lines(opening.build.version.clone(), commit),
        view! { <a href=format!("/diff?after={id}")>"diff"</a> }.into_any(),
    ]
}
