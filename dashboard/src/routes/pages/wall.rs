//! `/wall`: the matrix in one screenful, for a display that nobody stands at.

use axum::extract::Query;
use axum::response::Html;
use leptos::prelude::*;
use parking_lot::Mutex;

use super::Answer;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;
use crate::routes::state::{Parameters, State};
use crate::view::components::grid::Grid;
use crate::view::components::notices::absences;
use crate::view::components::overview::overview;
use crate::view::components::run::refresh;
use crate::view::components::shell::{Page, Refresh};
use crate::view::components::table::Window;

/// What one screen holds: rows, alerts above them, and absences below.
const ROWS: usize = 46;
const ALERTS: usize = 3;
const ABSENCES: usize = 3;

/// How many walls with different filters are kept.
const KEPT: usize = 8;

type Pairs = Vec<(String, String)>;

/// The walls of one snapshot. Every display of one URL gets the same page, so it is drawn once.
#[derive(Default)]
pub(crate) struct Walls(Mutex<Vec<Wall>>);

struct Wall {
    query: Pairs,
    page: Html<String>,
    /// Whether any viewer has had it.
    seen: bool,
}

pub(crate) async fn page(state: State, Query(query): Parameters) -> Answer {
    let live = state.live().await?;
    if let Some(wall) = live.walls.0.lock().iter_mut().find(|wall| wall.query == query) {
        wall.seen = true;
        return Ok(wall.page.clone());
    }
    live.walls.draw(query, &live, true)
}

impl Walls {
    /// Draws ahead of time the walls that an earlier snapshot's viewers had.
    pub(crate) fn prepare_like(&self, earlier: &Self, live: &LiveSnapshot) {
        let seen =
            Vec::from_iter(earlier.0.lock().iter().filter(|it| it.seen).map(|it| it.query.clone()));
        // One that can no longer be drawn tells its viewer why.
        seen.into_iter().for_each(|query| drop(self.draw(query, live, false)));
    }

    fn draw(&self, query: Pairs, live: &LiveSnapshot, seen: bool) -> Answer {
        let (page, mut all) = (drawn(&query, live)?, self.0.lock());
        if all.len() < KEPT && all.iter().all(|wall| wall.query != query) {
            all.push(Wall { query, page: page.clone(), seen });
        }
        Ok(page)
    }
}

fn drawn(query: &Pairs, live: &LiveSnapshot) -> Answer {
    let selection = Selection::parse(query, live.cells())?;
    let cells = selection.among(live.cells(), live);
    let mut grid = Grid::of(&cells, live);
    grid.roll_up(ROWS, live);
    // Pages of even length, so that the last is not left with a row or two.
    let pages = grid.len().div_ceil(ROWS).max(1);
    let window = Window::new(grid.len(), grid.len().div_ceil(pages).max(1), selection.page);
    let mut page =
        Page { class: "wall", ..Page::new("Wall", refresh(&live.current.snapshot.runs)) };
    let mut scope: Vec<String> =
        selection.choices().map(|(name, value)| format!("Only {name}={value}")).collect();
    if window.pages > 1 {
        grid.keep_by_worst(window.rows);
        let next = (window.page + 1) % window.pages + 1;
        page.refresh = Refresh::Steady;
        page.next = Some(selection.with("page", &next.to_string()));
        scope.push(format!("Page {} of {}, worst first", window.page + 1, window.pages));
    }
    let below = || {
        view! {
            {grid.view()}
            <div class="foot" data-key="foot">{grid.legend()}<p class="scope">{scope.join(" · ")}</p></div>
            {absences(&cells, ABSENCES)}
        }
    };
    Ok(page.render(|| overview(&cells, (&selection, live), ALERTS, below)))
}
