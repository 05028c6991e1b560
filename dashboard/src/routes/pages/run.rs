//! `/runs/{id}`: one run, its environment and its cells.

use axum::extract::{Path, Query};
use congruence_schema::{BackendReport, Overview, RunRecord};
use leptos::prelude::*;

use super::{Answer, run_named};
use crate::model::rows::Rows;
use crate::model::selection::Selection;
use crate::routes::state::{Parameters, State};
use crate::view::components::cells::cell_table;
use crate::view::components::filters::filters;
use crate::view::components::headline::headline;
use crate::view::components::links::downloads;
use crate::view::components::notices::{ignored, with_commands};
use crate::view::components::run;
use crate::view::components::shell::{Page, lead};
use crate::view::components::table::{counted, definitions, facts, panel};

pub async fn page(state: State, Path(typed): Path<String>, Query(query): Parameters) -> Answer {
    state.scan(drawn(state.clone(), typed, query)).await
}

async fn drawn(state: State, typed: String, query: Vec<(String, String)>) -> Answer {
    let record = state.ledger.record_of(run_named(&state.ledger, &typed).await?).await?;
    let (live, all) = (state.live().await?, state.ledger.cells_of(&record.run).await?);
    let selection = Selection::parse(&query, &all)?;
    let members = state.ledger.states(&live, &Vec::from_iter(&all)).await?.members(&all);
    let (run, cells) =
        (&record.run, Vec::from_iter(members.iter().filter(|it| selection.admits(it))));
    let rows = Rows::among(&all, &cells, &selection, &live).await?;
    let whole = Overview::of(members.iter().map(|it| &it.group));
    let chosen = Overview::of(cells.iter().map(|it| &it.group));
    let id = run.id.to_string();
    let title = format!("Run {id:.8}");
    Ok(Page::new(&title, run::refresh([run])).render(|| {
        let about = view! { {format!("{} on {}, ", run.opening.profile_name(), run.opening.collector)}{run::state(run)}"." };
        let actions = view! {
            <a class="button" href=format!("/diff?after={id}")>"Compare with the run before"</a>
            {(!cells.is_empty()).then(|| downloads([("run", &*id)].into_iter().chain(selection.choices())))}
        };
        let backends = run.opening.backends.iter().map(backend);
        view! {
            {lead(&title, about, actions)}
            {ignored(&selection.ignored)}
            <div class="banner alone">{headline(&chosen, &whole, &chosen.summary())}</div>
            <div class="panels">
                {run::environment(run)}
                {(!run.opening.backends.is_empty()).then(|| panel("Backends", definitions(backends)))}
                {origin(&record)}
            </div>
            {filters(&whole, false, &selection)}
            {panel(&counted(cells.len(), "cell"), cell_table(&rows, &selection))}
        }
    }))
}

fn backend(report: &BackendReport) -> (&'static str, AnyView) {
    let found = report.device.as_ref().map(|it| {
        let software = if it.software { ", a software device" } else { "" };
        format!("{}{software}\n{}", it.model, it.driver).into_any()
    });
    let absent = report.unavailable.as_ref().map(|it| with_commands(&it.to_string()));
    (report.backend.meaning(), found.or(absent).into_any())
}

fn origin(RunRecord { run, token, signer, shard, .. }: &RunRecord) -> AnyView {
    let shard =
        shard.as_ref().map(|it| format!("{}/{} of the group {}", it.index, it.count, it.group));
    let pushed = token.as_ref().map(|it| format!("by a push with the token {it}"));
    let lines = [
        ("Id", Some(run.id.to_string())),
        ("Seed", (!run.opening.is_import()).then(|| run.opening.seed.to_string())),
        ("Shard", shard),
        ("Written", pushed.or(Some("here".to_owned()))),
        ("Collector’s key", signer.clone()),
    ];
    facts("Record", lines)
}
