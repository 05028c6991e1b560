//! `/collectors`: who reports to this ledger, whether each is on time, and what has been waived.

use std::collections::BTreeSet;

use axum::extract::Query;
use congruence_ledger::Day;
use congruence_schema::{CollectorState, Group, Run, WaiverStanding, WaiverState, grouped_by};
use leptos::prelude::*;

use super::Answer;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::{link, unknown_among};
use crate::routes::state::{Parameters, State};
use crate::view::components::age::{Age, exactly, span};
use crate::view::components::notices::{ignored, notice};
use crate::view::components::shell::{Page, lead, next_step};
use crate::view::components::table::{em, figure, list, table, two_lines};
use crate::view::components::{links, mark, run};

/// How many days the trend reaches back.
const DAYS: u32 = 14;

pub(crate) async fn page(state: State, Query(query): Parameters) -> Answer {
    let live = state.live().await?;
    let days = state.ledger.trend(DAYS).await?;
    let cells =
        grouped_by(&Vec::from_iter(&live.overview.by_host), |it| Some(&*it.place.collector));
    let standing = |name: &str| live.collectors.iter().find(|it| it.name == name);
    let names: BTreeSet<&str> =
        cells.keys().copied().chain(live.collectors.iter().map(|it| &*it.name)).collect();
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|name| standing(name).is_none_or(|it| !it.silent));
    Ok(Page::new("Collectors", run::refresh(live.latest_runs())).render(|| {
        if names.is_empty() {
            return next_step();
        }
        let row = |name: &&str| {
            let last = live.latest_runs().find(|it| it.opening.collector == *name);
            row(name, standing(name), last, cells.get(name).map_or(&[], Vec::as_slice), &live)
        };
        let headings = ["Collector", "State", "Schedule", "Last run", "Current cells", "Devices"];
        let groups = live.incomplete_groups.iter();
        let about = "A cell is stale once its collector’s next run is two hours overdue, or with no schedule after 26 hours.";
        let waivers = live.waivers.iter().map(waiver).collect();
        view! {
            {lead("Collectors", about, (!cells.is_empty()).then(|| links::downloads([])))}
            {ignored(&unknown_among(&query, &[]))}
            <div class="notices">{groups.map(|it| notice("A split run is incomplete.", it.sentence())).collect_view()}</div>
            <section class="panel">{list("Collectors", &headings, names.iter().map(row).collect())}</section>
            <div id="trend">{table("Day by day", &["Day, in UTC", "#Hosts that ran", "#Hosts with a failure", "#Failing cells", "Verdicts"], days.iter().map(day).collect())}</div>
            <div id="waivers">{table("Waivers", &["Cell", "State", "Owner", "Reason", "Expires"], waivers)}</div>
        }
        .into_any()
    }))
}

fn row(
    name: &str,
    standing: Option<&CollectorState>,
    last: Option<&Run>,
    cells: &[&Group],
    live: &LiveSnapshot,
) -> Vec<AnyView> {
    let title =
        if cells.is_empty() { name.to_owned().into_any() } else { links::only("collector", name) };
    let host = last.filter(|it| !it.opening.is_import()).map(|it| &it.opening.host);
    let state = standing.map_or("imports and saved checks".into_any(), |it| {
        let word = if it.silent { em("silent") } else { "reporting".into_any() };
        two_lines(word, view! { "heard from "<Age at=it.last_seen /> })
    });
    let beat = standing.and_then(|it| it.heartbeat.as_ref());
    let next =
        beat.and_then(|it| it.next_run_at).map(|at| match at.duration_since(live.now).as_secs() {
            seconds @ 0.. => format!("next in {}", span(seconds)),
            seconds => format!("due {} ago", span(-seconds)),
        });
    let schedule = beat.and_then(|it| it.schedule.clone()).map(|it| view! { <code>{it}</code> });
    let last = last.map_or("–".into_any(), |it| {
        let all = view! { {it.opening.profile_name().to_owned()}" · "<a href=link("/runs", [("collector", name)])>"all runs"</a> };
        two_lines(view! { {links::run(it.id)}" "{run::state(it)} }, all)
    });
    let devices: BTreeSet<_> = (cells.iter())
        .filter_map(|it| {
            Some((it.kind.backend?, it.place.device.as_ref()?, it.kind.software_device))
        })
        .collect();
    let device = |(backend, model, software): (congruence_schema::Backend, &String, bool)| {
        view! { <li>{format!("{}: {model} ", backend.meaning())}{software.then(|| view! { <i>"software"</i> })}</li> }
    };
    vec![
        two_lines(title, host.map(|it| format!("{}, {}", it.arch, it.os))),
        state,
        two_lines(schedule.map_or("none announced".into_any(), IntoAny::into_any), next),
        last,
        mark::tally(cells),
        view! { <ul class="devices">{devices.into_iter().map(device).collect_view()}</ul> }
            .into_any(),
    ]
}

/// A failure here is no finding about the platform, and may be waived.
fn day(Day { start, hosts, failing_hosts, counts }: &Day) -> Vec<AnyView> {
    let figures = [*hosts, *failing_hosts, counts.alarming].map(|it| figure(Some(it)));
    let date = start.strftime("%Y-%m-%d").to_string().into_any();
    [date].into_iter().chain(figures).chain([mark::counts(&counts.outcomes)]).collect()
}

fn waiver(WaiverStanding { waiver, state, cell }: &WaiverStanding) -> Vec<AnyView> {
    let word =
        if *state == WaiverState::Active { state.as_str().into_any() } else { em(state.as_str()) };
    vec![
        view! { <a href=cell.map(|id| format!("/cell/{id}"))>{waiver.subject.clone()}</a> }
            .into_any(),
        two_lines(word, state.meaning()),
        waiver.owner.clone().into_any(),
        view! { <span class="verbatim">{waiver.reason.clone()}</span> }.into_any(),
        exactly(waiver.expires_at).into_any(),
    ]
}
