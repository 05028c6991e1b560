//! `/`: the matrix, to search and filter.

use axum::extract::{self, Query};
use congruence_schema::{RecordedCell, grouped};
use leptos::prelude::*;

use super::{Answer, Parameters};
use crate::board::Board;
use crate::components::cells::cell_table;
use crate::components::filters::filters;
use crate::components::grid::Grid;
use crate::components::join::join;
use crate::components::links::downloads;
use crate::components::notices::absences;
use crate::components::overview::overview;
use crate::components::run::refresh;
use crate::components::shell::Page;
use crate::components::table::counted;
use crate::selection::Selection;
use crate::state::State;

/// The most rows of the matrix. A status file may name any number of kernels.
const ROWS: usize = 200;

pub(crate) async fn page(state: extract::State<State>, Query(query): Parameters) -> Answer {
    let board = state.board().await?;
    let selection = Selection::parse(&query, board.cells())?;
    let cells = selection.among(board.cells(), &board);
    let below = || {
        view! { {filters(board.cells(), true, &selection)}{results(cells.clone(), &selection, &board)} }
            .into_any()
    };
    let page = Page::new("Matrix", refresh(&board.current.snapshot.runs));
    Ok(page.render(|| overview(&cells, (&selection, &board), usize::MAX, below)))
}

fn results(cells: Vec<&RecordedCell>, selection: &Selection, board: &Board) -> AnyView {
    let all = counted(board.cells().len(), "cell");
    if cells.is_empty() {
        let words = format!("None of the {all} matches.");
        return view! { <p id="cells" class="panel nothing" data-spoken>{words}</p> }.into_any();
    }
    let mut grid = Grid::of(&cells, board);
    let cut = (grid.len() > ROWS).then(|| {
        let words = format!("The matrix shows the worst {ROWS} of {}.", counted(grid.len(), "row"));
        grid.keep_by_worst(0..ROWS);
        view! { <p class="aside">{words}</p> }
    });
    let count =
        if selection.narrows() { format!("{} of {all}", grouped(cells.len() as u64)) } else { all };
    let tab = |view: &str, title: &'static str, is_shown: bool| {
        view! { <a data-in-place href=selection.with("view", view) aria-current=is_shown.then_some("true")>{title}</a> }
    };
    let absences = absences(&cells, usize::MAX);
    let table = match selection.by_op {
        true => join(&cells, selection, board),
        false => cell_table(cells, board.cells(), selection, board),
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
