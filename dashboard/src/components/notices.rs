//! What a reader must know before trusting the matrix: its age, and what was not run.

use std::collections::{BTreeMap, BTreeSet};

use congruence_schema::{Run, WaiverState, grouped};
use jiff::Timestamp;
use leptos::prelude::*;

use super::age::{Age, is_stale};
use super::claims;
use crate::state::Current;

pub(crate) fn is_collecting(run: &Run) -> bool {
    run.is_collecting(Timestamp::now())
}

/// The age of the data, and each collector's latest run.
pub(crate) fn freshness(current: &Current) -> AnyView {
    let summary = &current.matrix.summary;
    let newest = summary.newest.map(|at| view! { <li id="newest">"Newest cell "<Age at /></li> });
    let oldest = summary.oldest.map(|at| view! { <li>"oldest "<Age at /></li> });
    let undated = (summary.age_unknown > 0).then(|| {
        view! { <li><em>"age unknown"</em>{format!(" for {}", grouped(summary.age_unknown))}</li> }
    });
    let collector = |run: &Run| {
        let (done, planned, at) = (run.recorded_cells, run.opening.planned_cells, run.active_at);
        let state = if run.opening.is_import() {
            view! { " read "<Age at /> }.into_any()
        } else if run.finished_at.is_some() {
            view! { " finished "<Age at /> }.into_any()
        } else if is_collecting(run) {
            view! { {format!(" collecting, {done} of {planned} ")}<progress value=done max=planned></progress> }.into_any()
        } else {
            view! { " "<em>{format!("unfinished at {done} of {planned}")}</em>" "<Age at /> }
                .into_any()
        };
        view! { <li><b>{run.opening.collector.clone()}</b>{state}</li> }
    };
    // A collector whose cells have all been retired has departed.
    let present: BTreeSet<_> = current.snapshot.cells.iter().map(|it| &it.cell.collector).collect();
    let shown = |run: &&Run| present.contains(&run.opening.collector) || run.recorded_cells == 0;
    let collectors = current.snapshot.runs.iter().filter(shown).map(collector).collect_view();
    view! { <ul class="freshness">{newest}{oldest}{undated}{collectors}</ul> }.into_any()
}

/// Stale data, claims, and backends that did not run, with what to do about them.
pub(crate) fn warnings(current: &Current) -> AnyView {
    let summary = &current.matrix.summary;
    let stale = summary.newest.filter(|&at| is_stale(at)).map(|at| {
        let lead = match summary.age_unknown {
            0 => "Every cell is stale.",
            _ => "Every cell with a time is stale.",
        };
        view! { <p class="notice"><b>{lead}</b>" The last was measured "<Age at />"."</p> }
    });
    let mut absences = BTreeMap::<_, BTreeSet<&str>>::new();
    for recorded in &current.snapshot.cells {
        let cell = recorded.cell.finding.runtime().filter(|cell| cell.speaks_for_backend());
        if let Some((cell, reason)) = cell.and_then(|it| Some((it, it.verdict.reason.as_deref()?)))
        {
            let kernels = absences.entry((cell.backend, &recorded.cell.collector, reason));
            kernels.or_default().insert(&cell.kernel);
        }
    }
    let absences = absences.into_iter().map(|((backend, collector, reason), kernels)| {
        // What stops one kernel alone may be no fault of its backend.
        let what = kernels
            .first()
            .filter(|_| kernels.len() == 1)
            .unwrap_or(&backend.meaning())
            .to_string();
        // Reasons set commands between backticks.
        let parts = reason.split('`').enumerate().map(|(at, part)| match at % 2 {
            0 => part.to_owned().into_any(),
            _ => view! { <code>{part.to_owned()}</code> }.into_any(),
        });
        let lead = format!("{what} did not run on {collector}. ");
        view! { <p class="notice"><b>{lead}</b>{parts.collect_view()}</p> }
    });
    let shards = current.incomplete_groups.iter().map(|group| {
        view! { <p class="notice"><b>"A split run is incomplete. "</b>{group.sentence()}</p> }
    });
    view! { {stale}{shards.collect_view()}{waivers(current)}{claims::notice(current)}{absences.collect_view()} }.into_any()
}

fn waivers(current: &Current) -> Option<AnyView> {
    let all = current.waivers();
    let counts = WaiverState::ALL.iter().filter_map(|&state| {
        let count = all.iter().filter(|it| it.state == state).count();
        (count > 0).then(|| format!("{count} {state}"))
    });
    let lead = format!("Waivers: {}. ", Vec::from_iter(counts).join(", "));
    let notice = || view! { <p class="notice"><b>{lead}</b>"A waived cell keeps its colour."</p> };
    (!all.is_empty()).then(|| notice().into_any())
}
