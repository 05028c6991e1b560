//! `/wall`: the matrix in one screenful, for a display that nobody stands at.

use axum::extract::{self, Query};
use congruence_schema::Summary;
use leptos::prelude::*;

use super::{Answer, Parameters};
use crate::board::Board;
use crate::components::banner::banner;
use crate::components::grid::Grid;
use crate::components::notices::{absences, alerts, collectors};
use crate::components::run::refresh;
use crate::components::shell::{Page, Refresh, next_step};
use crate::components::table::Window;
use crate::selection::Selection;
use crate::state::State;

/// What one screen holds: rows, alerts above them, and absences below.
const ROWS: usize = 40;
const ALERTS: usize = 3;
const ABSENCES: usize = 3;

pub(crate) async fn page(state: extract::State<State>, Query(query): Parameters) -> Answer {
    let board = Board::read(&state).await?;
    let selection = Selection::parse(&query, board.cells())?;
    let cells = selection.among(board.cells(), &board);
    let (summary, refused) = (Summary::of(cells.iter().copied()), state.refused());

    let mut grid = Grid::of(&cells, &board);
    // Pages of even length, so that the last is not left with a row or two.
    let pages = grid.len().div_ceil(ROWS).max(1);
    let window = Window::new(grid.len(), grid.len().div_ceil(pages).max(1), selection.page);
    let mut page = Page::new("Wall", refresh(&board.current.snapshot.runs));
    let mut scope: Vec<String> =
        selection.choices().map(|(name, value)| format!("Only {name}={value}")).collect();
    if window.pages > 1 {
        grid.keep_by_worst(window.rows);
        let next = (window.page + 1) % window.pages + 1;
        page = Page::new("Wall", Refresh::Steady)
            .followed_by(Some(selection.with("page", &next.to_string())));
        scope.push(format!("Page {} of {}, worst first", window.page + 1, window.pages));
    }
    Ok(page.render_wall(|| {
        let alerts = alerts(&cells, &summary, (&selection, &refused), &board, ALERTS);
        if board.cells().is_empty() {
            return view! { {collectors(&board)}{alerts}{next_step()} }.into_any();
        }
        view! {
            <h1 class="unseen">"Ops by backend"</h1>
            {collectors(&board)}
            {banner(&cells, &summary, &selection, &board)}
            {alerts}
            {grid.view()}
            <div class="foot" data-key="foot">{grid.legend()}<p class="scope">{scope.join(" · ")}</p></div>
            {absences(&cells, ABSENCES)}
        }
        .into_any()
    }))
}
