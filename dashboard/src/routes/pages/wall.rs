//! `/wall`: the matrix in one screenful, for a display that nobody stands at.

use axum::body::Bytes;
use axum::extract::Query;
use axum::response::Html;
use leptos::prelude::*;

use super::Answer;
use crate::model::chosen::Chosen;
use crate::model::window::Window;
use crate::routes::drawn::{self, Which};
use crate::routes::failure::Failure;
use crate::routes::state::{Parameters, State};
use crate::view::components::grid::Grid;
use crate::view::components::notices::absences;
use crate::view::components::overview::overview;
use crate::view::components::run::refresh;
use crate::view::components::shell::{Page, Refresh};
use crate::view::components::spread::SPREADS;

/// What one screen holds: rows, alerts above them, and absences below.
const ROWS: usize = 46;
const ALERTS: usize = 3;
const ABSENCES: usize = 3;

/// How many rows make way for saying where in a fleet the failures lie.
const ROWS_FOR_SPREADS: usize = 8;

pub(crate) async fn page(state: State, Query(query): Parameters) -> Result<Html<Bytes>, Failure> {
    drawn::page(state, Which::Wall, query).await
}

pub(crate) async fn drawn(chosen @ Chosen { selection, live }: Chosen<'_>) -> Answer {
    let cells = chosen.overview().await?;
    let spreads = live.ledger.spreads(live, &cells, SPREADS)?;
    let room = ROWS - if spreads.0.is_empty() { 0 } else { ROWS_FOR_SPREADS };
    let mut grid = Grid::of(&cells);
    grid.roll_up(room);
    // Pages of even length, so that the last is not left with a row or two.
    let pages = grid.len().div_ceil(room).max(1);
    let window = Window::new(grid.len(), grid.len().div_ceil(pages).max(1), selection.page);
    let mut page = Page { class: "wall", ..Page::new("Wall", refresh(live.latest_runs())) };
    let mut scope: Vec<String> =
        selection.choices().map(|(name, value)| format!("Only {name}={value}")).collect();
    if window.pages > 1 {
        grid.keep_by_worst(window.rows);
        let next = (window.page + 1) % window.pages + 1;
        page.refresh = Refresh::Steady;
        page.next = Some(selection.with("page", &next.to_string()));
        scope.push(format!("Page {} of {}, worst first", window.page + 1, window.pages));
    }
    let named = live.unpack(grid.named_cells()).await?;
    let below = || {
        view! {
            {grid.view(&named)}
            <div class="foot" data-key="foot">{grid.legend()}<p class="scope">{scope.join(" · ")}</p></div>
            {absences(&cells, ABSENCES)}
        }
    };
    Ok(page.render(|| overview((&cells, &spreads), (selection, live), ALERTS, below)))
}
