//! `/`: the matrix, to search and filter.

use axum::extract::Query;
use congruence_schema::{RecordedCell, grouped};
use leptos::prelude::*;

use super::Answer;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;
use crate::routes::state::{Parameters, State};
use crate::view::components::cells::cell_table;
use crate::view::components::filters::filters;
use crate::view::components::grid::Grid;
use crate::view::components::join::join;
use crate::view::components::links::downloads;
use crate::view::components::notices::absences;
use crate::view::components::overview::overview;
use crate::view::components::run::refresh;
use crate::view::components::shell::Page;
use crate::view::components::table::{aside, counted};

/// The most rows of the matrix. A status file may name any number of kernels.
const ROWS: usize = 400;

pub(crate) async fn page(state: State, Query(query): Parameters) -> Answer {
    let live = state.live().await?;
    let selection = Selection::parse(&query, live.cells())?;
    let cells = selection.among(live.cells(), &live);
    let below = || view! { {filters(live.cells(), true, &selection)}{results(cells.clone(), &selection, &live)} };
    let page = Page::new("Matrix", refresh(&live.current.snapshot.runs));
    Ok(page.render(|| overview(&cells, (&selection, &live), usize::MAX, below)))
}

fn results(cells: Vec<&RecordedCell>, selection: &Selection, live: &LiveSnapshot) -> AnyView {
    let all = counted(live.cells().len(), "cell");
    if cells.is_empty() {
        let words = format!("None of the {all} matches.");
        return view! { <p id="cells" class="panel nothing" data-spoken>{words}</p> }.into_any();
    }
    let mut grid = Grid::of(&cells, live);
    let cut = (grid.len() > ROWS).then(|| {
        let words = format!("The matrix shows the worst {ROWS} of {}.", counted(grid.len(), "row"));
        grid.keep_by_worst(0..ROWS);
        aside(words)
    });
    let count =
        if selection.narrows() { format!("{} of {all}", grouped(cells.len() as u64)) } else { all };
    let tab = |view: &str, title: &'static str, is_shown: bool| {
        view! { <a data-in-place href=selection.with("view", view) aria-current=is_shown.then_some("true")>{title}</a> }
    };
    let absences = absences(&cells, usize::MAX);
    let table = match selection.by_op {
        true => join(&cells, selection, live),
        false => cell_table(cells, live.cells(), selection, live),
    };
    view! {
        {grid.view()}
        {cut}
        {grid.legend()}
        {absences}
        <section id="cells" class="panel" data-key="cells">
            <div class="heading">
                <h2 data-spoken>{count}</h2>
                <nav class="tabs" aria-label="Tables">
                    {tab("kernels", "By kernel", !selection.by_op)}{tab("ops", "By op", selection.by_op)}
                </nav>
                {downloads(selection.choices())}
            </div>
            {table}
        </section>
    }
    .into_any()
}
