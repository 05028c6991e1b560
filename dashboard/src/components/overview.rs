//! The top of the matrix and of the wall: who has reported, the headlines, and what needs attention.

use congruence_schema::{RecordedCell, Summary};
use leptos::prelude::*;

use super::banner::banner;
use super::notices::{alerts, collectors};
use super::shell::next_step;
use crate::board::Board;
use crate::selection::Selection;

/// With at most so many alerts. What goes below it is left out while the ledger has no cells.
pub(crate) fn overview(
    cells: &[&RecordedCell],
    (selection, board): (&Selection, &Board),
    most_alerts: usize,
    below: impl FnOnce() -> AnyView,
) -> AnyView {
    let summary = Summary::of(cells.iter().copied());
    let alerts = alerts(cells, &summary, selection, board, most_alerts);
    if board.cells().is_empty() {
        return view! { {collectors(board)}{alerts}{next_step()} }.into_any();
    }
    view! {
        <h1 class="unseen">"Ops by backend"</h1>
        {collectors(board)}
        {banner(cells, &summary, selection, board)}
        {alerts}
        {below()}
    }
    .into_any()
}
