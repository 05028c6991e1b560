//! `/`: the matrix, to search and filter.

use axum::body::Bytes;
use axum::extract::Query;
use axum::response::Html;
use congruence_schema::{Overview, grouped};
use leptos::prelude::*;

use super::Answer;
use crate::model::chosen::Chosen;
use crate::model::live_snapshot::Unpacked;
use crate::model::rows::Rows;
use crate::routes::drawn::{self, Which};
use crate::routes::failure::Failure;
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
use crate::view::components::spread::SPREADS;
use crate::view::components::table::{aside, counted};

/// The most rows of the matrix. A status file may name any number of kernels.
const ROWS: usize = 400;

pub(crate) async fn page(state: State, Query(query): Parameters) -> Result<Html<Bytes>, Failure> {
    drawn::page(state, Which::Matrix, query).await
}

/// What the page shows below its filters.
struct Results<'a> {
    cells: &'a Overview,
    grid: Grid<'a>,
    /// How many rows the grid had before it was cut.
    all_rows: usize,
    named: Unpacked,
    /// Unless the table is the join by op.
    rows: Option<Rows<'a>>,
}

pub(crate) async fn drawn(chosen @ Chosen { selection, live }: Chosen<'_>) -> Answer {
    let cells = &*chosen.overview().await?;
    let spreads = live.ledger.spreads(live, cells, SPREADS)?;
    let mut grid = Grid::of(cells);
    let all_rows = grid.len();
    if all_rows > ROWS {
        grid.keep_by_worst(0..ROWS);
    }
    let named = live.unpack(grid.named_cells()).await?;
    let rows = match selection.by_op {
        true => None,
        false => Some(Rows::current(chosen, cells).await?),
    };
    let found = Results { cells, grid, all_rows, named, rows };
    let below = || view! { {filters(&live.overview, true, selection)}{results(found, chosen)} };
    let page = Page::new("Matrix", refresh(live.latest_runs()));
    Ok(page.render(|| overview((cells, &spreads), (selection, live), usize::MAX, below)))
}

fn results(found: Results, Chosen { selection, live }: Chosen) -> AnyView {
    let Results { cells, grid, all_rows, named, rows } = found;
    let all = counted(live.overview.cells() as usize, "cell");
    if cells.by_op.is_empty() {
        let words = format!("None of the {all} matches.");
        return view! { <p id="cells" class="panel nothing" data-spoken>{words}</p> }.into_any();
    }
    let cut = (all_rows > ROWS).then(|| {
        aside(format!("The matrix shows the worst {ROWS} of {}.", counted(all_rows, "row")))
    });
    let count =
        if selection.narrows() { format!("{} of {all}", grouped(cells.cells())) } else { all };
    let tab = |view: &str, title: &'static str, is_shown: bool| {
        view! { <a data-in-place href=selection.with("view", view) aria-current=is_shown.then_some("true")>{title}</a> }
    };
    let absences = absences(cells, usize::MAX);
    let table = rows.map_or_else(|| join(cells, selection, live), |it| cell_table(&it, selection));
    view! {
        {grid.view(&named)}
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
