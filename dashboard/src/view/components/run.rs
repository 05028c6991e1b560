//! A run's state and environment.

use congruence_schema::{Run, grouped};
use jiff::Timestamp;
use leptos::prelude::*;

use super::age::{Age, exactly};
use super::links;
use super::shell::Refresh;
use super::table::{definitions, fact, or_dash, panel};

/// Sooner while one of these runs is under way, or none has begun.
pub(crate) fn refresh<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Refresh {
    let mut runs = runs.into_iter().peekable();
    let is_busy = runs.peek().is_none() || runs.any(|run| run.is_collecting(Timestamp::now()));
    if is_busy { Refresh::Eager } else { Refresh::Steady }
}

/// How far it has come, and when.
pub(crate) fn state(run: &Run) -> AnyView {
    let (done, planned, at) = (run.recorded_cells, run.opening.planned_cells, run.active_at);
    let share = format!("{} of {}", grouped(done), grouped(planned));
    if run.opening.is_import() {
        view! { "read "<Age at /> }.into_any()
    } else if run.finished_at.is_some() {
        view! { "finished "<Age at /> }.into_any()
    } else if run.is_collecting(Timestamp::now()) {
        view! { {format!("collecting, {share} ")}<progress value=done max=planned aria-hidden="true"></progress> }.into_any()
    } else {
        view! { <em>{format!("unfinished at {share}")}</em>" "<Age at /> }.into_any()
    }
}

/// Enough to pick it from a list.
pub(crate) fn title(run: &Run) -> String {
    let when = run.opening.started_at.strftime("%Y-%m-%d %H:%M");
    let (cells, id) = (grouped(run.recorded_cells), run.id.to_string());
    let (collector, profile) = (&run.opening.collector, run.opening.profile_name());
    format!("{when} · {collector} · {profile} · {cells} cells · {id:.8}")
}

pub(crate) fn environment(run: &Run) -> AnyView {
    let (host, build) = (&run.opening.host, &run.opening.build);
    let lines = [
        ("Collector", run.opening.collector.clone()),
        ("Host", format!("{}, {}, {} {}", host.name, host.arch, host.os, host.kernel)),
        ("Build", format!("Congruence {}, {}", build.version, build.rustc)),
        ("Commit", or_dash(build.commit.as_ref())),
        ("Executable", or_dash(build.executable_sha256.as_ref())),
    ];
    let started =
        format!(", {}, started {}", run.opening.profile_name(), exactly(run.opening.started_at));
    let which = ("Run", view! { {links::run(run.id)}{started} }.into_any());
    let lines = [which].into_iter().chain(lines.map(|(name, value)| (name, fact(value))));
    panel(if run.opening.is_import() { "Imported on" } else { "Environment" }, definitions(lines))
}
