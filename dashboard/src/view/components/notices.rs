//! What a reader must know before trusting the matrix: who has reported, and what was not run.

use std::collections::{BTreeMap, BTreeSet};

use congruence_schema::{Overview, Run, Summary, UnknownName, WaiverState};
use leptos::prelude::*;

use super::age::Age;
use super::table::some_of;
use super::{claims, run};
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;

/// How many collectors are named above the matrix.
const COLLECTORS: usize = 3;

/// Each collector's latest run, those in trouble first.
pub(crate) fn collectors(live: &LiveSnapshot) -> AnyView {
    let is_silent =
        |run: &Run| live.collectors.iter().any(|it| it.silent && it.name == run.opening.collector);
    // A collector whose cells have all been retired has departed.
    let present: BTreeSet<_> = live.overview.by_host.iter().map(|it| &it.place.collector).collect();
    let shown = |run: &&Run| present.contains(&run.opening.collector) || run.recorded_cells == 0;
    let mut runs: Vec<&Run> = live.latest_runs().filter(shown).collect();
    runs.sort_by_key(|run| (!is_silent(run), run.finished_at.is_some()));
    let collector = |&it: &&Run| {
        let silent = is_silent(it).then(|| view! { <em>"silent"</em>", " });
        view! { <li><b>{it.opening.collector.clone()}</b>" "<span>{silent}{run::state(it)}</span></li> }
    };
    let more = (runs.len() > COLLECTORS)
        .then(|| view! { <li><a href="/collectors">{format!("{} more", runs.len() - COLLECTORS)}</a></li> });
    view! { <ul class="collectors" data-key="collectors">{runs.iter().take(COLLECTORS).map(collector).collect_view()}{more}</ul> }
        .into_any()
}

/// What needs someone's attention, the gravest first, and at most so many.
pub(crate) fn alerts(
    cells: &Overview,
    summary: &Summary,
    selection: &Selection,
    live: &LiveSnapshot,
    most: usize,
) -> AnyView {
    let mut all: Vec<AnyView> = live.refused.iter().map(claims::refusal).collect();
    if let Some(at) = summary.newest
        && cells.by_host.iter().all(|it| it.state.is_stale() || it.kind.age_unknown)
    {
        let which = if summary.age_unknown == 0 { "cell" } else { "cell with a time" };
        let last = view! { "The last was measured "<Age at />"." };
        all.push(notice(&format!("Every {which} is stale."), last));
    }
    let silent: Vec<_> = live.collectors.iter().filter(|it| it.silent).collect();
    if let Some(at) = silent.iter().map(|it| it.last_seen).max() {
        let lead = format!("Silent: {}.", some_of(silent.iter().map(|it| &*it.name).collect()));
        let last = view! { "Last heard from "<Age at />". "<a href="/collectors">"Collectors"</a> };
        all.push(notice(&lead, last));
    }
    let groups = live.incomplete_groups.iter();
    all.extend(groups.map(|group| notice("A split run is incomplete.", group.sentence())));
    all.extend(waivers(live));
    all.extend(selection.ignored.iter().map(ignored_one));
    all.extend(claims::notice(cells, summary));
    at_most(all, most, "alerts")
}

/// Names the parameters that mean nothing to a page.
pub(crate) fn ignored(unknown: &[UnknownName]) -> Option<AnyView> {
    (!unknown.is_empty())
        .then(|| at_most(unknown.iter().map(ignored_one).collect(), usize::MAX, "alerts"))
}

fn ignored_one(unknown: &UnknownName) -> AnyView {
    let why = unknown.to_string().replace("\nhelp:", ";");
    notice("Part of the URL was ignored:", with_commands(&why))
}

/// The backends and kernels that did not run, with what to do about them.
pub(crate) fn absences(cells: &Overview, most: usize) -> AnyView {
    let mut absences = BTreeMap::<_, [BTreeSet<&str>; 2]>::new();
    for (nth, groups) in [&cells.by_op, &cells.by_host].into_iter().enumerate() {
        for it in groups {
            if let Some(absence) = it.kind.backend.zip(it.kind.reason.as_deref()) {
                absences.entry(absence).or_default()[nth]
                    .insert([&it.kind.kernel, &it.place.collector][nth]);
            }
        }
    }
    let notices = absences.into_iter().map(|((backend, reason), [kernels, hosts])| {
        // What stops one kernel alone may be no fault of its backend.
        let only = kernels.first().filter(|_| kernels.len() == 1).map(|it| format!(" {it}"));
        let (backend, only) = (backend.meaning(), only.unwrap_or_default());
        let lead = format!("{backend} did not run{only} on {}. ", some_of(hosts));
        view! { <p class="notice quiet" title=reason.to_owned()><b>{lead}</b>{with_commands(reason)}</p> }.into_any()
    });
    at_most(notices.collect(), most, "absences")
}

/// Reasons set commands between backticks.
pub(crate) fn with_commands(text: &str) -> AnyView {
    let part = |(at, part): (usize, &str)| match at % 2 {
        0 => part.to_owned().into_any(),
        _ => view! { <code>{part.to_owned()}</code> }.into_any(),
    };
    match text.matches('`').count() % 2 {
        0 => text.split('`').enumerate().map(part).collect_view().into_any(),
        _ => text.to_owned().into_any(),
    }
}

pub(crate) fn notice(lead: &str, rest: impl IntoAny) -> AnyView {
    view! { <p class="notice"><b>{format!("{lead} ")}</b>{rest.into_any()}</p> }.into_any()
}

fn at_most(mut notices: Vec<AnyView>, most: usize, kind: &'static str) -> AnyView {
    let hidden = notices.len().saturating_sub(most);
    notices.truncate(most);
    let more = (hidden > 0)
        .then(|| view! { <p class="notice more"><a href="/">{format!("{hidden} more")}</a></p> });
    view! { <div class=format!("notices {kind}") data-key=kind>{notices}{more}</div> }.into_any()
}

/// Waivers that no longer do what they were given for.
fn waivers(live: &LiveSnapshot) -> Option<AnyView> {
    let count = |&state: &WaiverState| {
        let count = live.waivers.iter().filter(|it| it.state == state).count();
        (count > 0 && state != WaiverState::Active).then(|| format!("{count} {state}"))
    };
    let counts: Vec<String> = WaiverState::ALL.iter().filter_map(count).collect();
    let lead = format!("Waivers: {}.", counts.join(", "));
    (!counts.is_empty())
        .then(|| notice(&lead, view! { <a href="/collectors#waivers">"See them"</a> }))
}
