//! The top of the matrix and of the wall: who has reported, the headlines, and what needs attention.

use congruence_ledger::Spread;
use congruence_schema::Overview;
use leptos::prelude::*;

use super::banner::banner;
use super::notices::{alerts, collectors};
use super::shell::next_step;
use super::spread::spreads;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;

/// With at most so many alerts. What goes below it is left out while the ledger has no cells.
pub(crate) fn overview<V: IntoAny>(
    (cells, troubles): (&Overview, &(Vec<Spread>, usize)),
    (selection, live): (&Selection, &LiveSnapshot),
    most_alerts: usize,
    below: impl FnOnce() -> V,
) -> AnyView {
    let summary = cells.summary();
    let alerts = alerts(cells, &summary, selection, live, most_alerts);
    if live.overview.by_host.is_empty() {
        return view! { {collectors(live)}{alerts}{next_step()} }.into_any();
    }
    view! {
        <h1 class="unseen">"Ops by backend"</h1>
        {collectors(live)}
        {banner(cells, &summary, selection, live)}
        {spreads(troubles)}
        {alerts}
        {below().into_any()}
    }
    .into_any()
}
