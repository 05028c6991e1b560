//! `/cell/{id}`: one verdict and its evidence, in the order in which an investigation needs them.

mod history;
mod migration;
mod record;
mod runtime;

use axum::extract::{Path, Query};
use congruence_ledger::States;
use congruence_schema::{Change, Finding, Id, RecordedCell, Side, UnknownName};
use leptos::prelude::*;

use self::history::Past;
pub(crate) use self::history::Pasts;
use self::migration::Emitted;
use self::record::Record;
use super::Answer;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::rows::changes;
use crate::model::selection::unknown_among;
use crate::routes::failure::Failure;
use crate::routes::state::{Parameters, State, on_own_thread};
use crate::view::components::age::age_of;
use crate::view::components::mark::{self, Mark};
use crate::view::components::notices::{ignored, notice, with_commands};
use crate::view::components::shell::{Page, Refresh};
use crate::view::components::{claims, evidence, links};

pub async fn page(state: State, Path(typed): Path<String>, Query(query): Parameters) -> Answer {
    let place = state.cell_pages.clone().acquire_owned().await;
    on_own_thread(async move {
        let _place = place;
        drawn(state, typed, unknown_among(&query, &[])).await
    })
    .await
}

async fn drawn(state: State, typed: String, unknown: Vec<UnknownName>) -> Answer {
    let ledger = &state.ledger;
    let id = ledger.id_of(&typed).await.map_err(Failure::missing)?;
    let Some(recorded) = ledger.cell(id).await? else { return Err(no_cell(id, &state).await) };
    let (live, past) = (state.live().await?, state.pasts.of(&recorded, ledger).await?);
    let states = ledger.states(&live, &[&recorded]).await?;
    let change =
        changes(std::slice::from_ref(&recorded), &states, &live).await?.remove(&recorded.key);
    let successor = match states.current(&recorded).filter(|&current| current != id) {
        Some(current) => ledger.cell(current).await?,
        None => None,
    };
    let now = Now { states, change, successor };
    let (finding, record) = (&recorded.cell.finding, Record::read(&recorded, &state).await?);
    let (sample, emitted) = match finding {
        Finding::Runtime(cell) => (runtime::sample(cell, ledger).await?, None),
        Finding::Migration(cell) => {
            (None, Some(Emitted::read(&recorded, cell, &past.emitted, &live, ledger).await?))
        }
    };
    Ok(Page::new(&finding.subject(), Refresh::Steady).render(|| {
        view! {
            {ignored(&unknown)}
            {lead(&recorded, &past, &now, &live)}
            {finding.runtime().map(|cell| runtime::evidence(cell, sample.as_ref(), &past))}
            {emitted.as_ref().map(Emitted::view)}
            {past.section()}
            {record.view(&recorded)}
        }
    }))
}

async fn no_cell(id: Id, state: &State) -> Failure {
    match state.ledger.run(id).await {
        Ok(Some(_)) => Failure::not_found(format!(
            "{id} is a run and not a cell.\nhelp: its page is /runs/{id}"
        )),
        Ok(None) => Failure::not_found(format!("{id} is another kind of entry, and not a cell.")),
        Err(error) => error.into(),
    }
}

/// What has become of a cell.
struct Now<'a> {
    states: States<'a>,
    change: Option<Change>,
    /// The current cell of its key, if that is another.
    successor: Option<RecordedCell>,
}

fn lead(recorded: &RecordedCell, past: &Past, now: &Now, live: &LiveSnapshot) -> AnyView {
    let (finding, outcome) = (&recorded.cell.finding, recorded.outcome);
    let state = now.states.of(recorded);
    let replaced = (!now.states.is_current(recorded)).then(|| {
        let rest = now
            .successor
            .as_ref()
            .map_or("A later run has replaced or retired it.".into_any(), |it| {
                view! { "Its key now has "{mark::link(it)} }.into_any()
            });
        notice("This cell is not current.", rest)
    });
    let change = now.change.as_ref().filter(|_| state.is_broken());
    let change = change.map(|change| {
        let side = |words: &'static str, it: &Side| view! { {words}{mark::side(it)} };
        let how = if state.broke() { "has just broken" } else { "is still broken" };
        let was = change.before.as_ref().map(|it| side("It was ", it).into_any());
        let was = was.unwrap_or("It has failed since it was added.".into_any());
        let since = change.after.as_ref().filter(|it| it.id != recorded.id);
        let since = since.map(|it| side(" and has since been ", it));
        view! { <p class="notice grave"><b>{format!("▼ This {how}. ")}</b>{was}{since}</p> }
    });
    let platform = state.is_platform_finding().then(|| {
        view! { <p class="notice quiet">"A built-in native kernel is a plain port. This is a finding about the platform’s own functions, and no bug of yours."</p> }
    });
    let waiver = live.waivers.iter().find(|it| it.cell == Some(recorded.id));
    let software = recorded.runtime().is_some_and(|it| it.software_device).then(|| {
        view! { <p class="notice quiet">"This ran on a software device, and says nothing of any GPU."</p> }
    });
    let timed = finding.runtime().and_then(|cell| cell.verdict.timing.as_ref());
    let op = finding.op().map(|op| view! { <li>"all cells of "{links::op(op)}</li> });
    view! {
        <section class="lead" data-key="lead">
            <h1>{finding.subject()}</h1>
            <p class="verdict verbatim"><Mark outcome label=mark::label(recorded) />" "{with_commands(&finding.sentence())}</p>
            <ul class="trail">
                <li><code>{finding.status()}</code></li>
                <li>"kernel "<code>{finding.kernel().to_owned()}</code></li>
                <li>{recorded.cell.time().map(|_| "measured ")}{age_of(recorded, &now.states)}</li>
                <li>"by "<b>{recorded.cell.collector.clone()}</b>" in run "{links::run(recorded.cell.run)}</li>
                {op}
                <li><a href="#history">{past.in_short.clone()}</a></li>
                {timed.map(|it| view! { <li><a href="#timing">{it.sentence().trim_end_matches('.').to_owned()}</a></li> })}
                <li><a href="#replay">"replay"</a></li>
            </ul>
            <div class="notices">
                {replaced}
                {change}
                {platform}
                {waiver.map(|it| view! { <p class="notice">{it.sentence()}</p> })}
                {finding.claim().map(claims::caveat)}
                {finding.runtime().map(|cell| evidence::caveats(&cell.verdict))}
                {software}
            </div>
        </section>
    }
    .into_any()
}
