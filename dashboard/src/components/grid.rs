//! The matrix of ops by backends and migration.

use std::collections::BTreeSet;

use congruence_schema::{Backend, JoinState, Outcome, Row, Tile};
use leptos::prelude::*;

use super::age::is_stale;
use super::mark::{self, Mark};
use crate::state::Current;

/// Past this many ops the matrix is shown as two halves, side by side where they fit.
const ONE_TABLE: usize = 8;

pub(crate) fn grid(current: &Current) -> AnyView {
    let matrix = &current.matrix;
    let columns: Vec<Column> =
        matrix.backends.iter().map(|&backend| Column::of(backend, current)).collect();
    let table = |rows: &[Row]| {
        view! {
            <table class="matrix">
                <thead>
                    <tr>
                        <th scope="col" class="op">"Op"</th>
                        {columns.iter().map(Column::heading).collect_view()}
                        <th scope="col">"Migration"<small>"emitted text"</small></th>
                        <th scope="col" class="join">"Axes"</th>
                    </tr>
                </thead>
                <tbody>{rows.iter().map(|op| row(op, &columns, current)).collect_view()}</tbody>
            </table>
        }
    };
    let unmapped = (!matrix.unmapped.is_empty()).then(|| {
        let kernel = |(name, shown): (&String, _)| {
            view! { <tr><th scope="row">{name.clone()}</th>{tile(Some(shown), false, current)}</tr> }
        };
        view! {
            <table class="matrix">
                <thead><tr><th scope="col" class="op">"Unmapped kernel"</th><th scope="col">"All cells"</th></tr></thead>
                <tbody>{matrix.unmapped.iter().map(kernel).collect_view()}</tbody>
            </table>
        }
    });
    let halves = matrix.ops.chunks(matrix.ops.len().div_ceil(2).max(ONE_TABLE));
    view! { <div class="grid">{halves.map(table).collect_view()}{unmapped}</div> }.into_any()
}

/// A backend, and what its cells were measured with.
struct Column {
    backend: Backend,
    detail: String,
    /// Then the heading says so once, and the tiles need not.
    all_software: bool,
}

impl Column {
    fn of(backend: Backend, current: &Current) -> Self {
        let cells =
            current.snapshot.cells.iter().filter_map(|recorded| recorded.cell.finding.runtime());
        let ran = cells.filter(|cell| cell.backend == backend && cell.device.is_some());
        let variants: BTreeSet<_> =
            ran.clone().filter_map(|cell| Some(cell.variant?.as_str())).collect();
        let devices: BTreeSet<_> = ran.clone().filter_map(|cell| cell.device.as_deref()).collect();
        let all_software = !devices.is_empty() && ran.clone().all(|cell| cell.software_device);
        let device = match Vec::from_iter(devices)[..] {
            [] => "no device".to_owned(),
            [one] => one.to_owned(),
            ref many => format!("{} devices", many.len()),
        };
        let detail = variants.into_iter().chain([&*device]).collect::<Vec<_>>().join(" · ");
        Self { backend, detail, all_software }
    }

    fn heading(&self) -> AnyView {
        let software =
            self.all_software.then(|| view! { " "<i title="Emulated on the CPU">"software"</i> });
        let detail = view! { <small title=self.detail.clone()>{self.detail.clone()}</small> };
        view! { <th scope="col">{self.backend.meaning()}{software}{detail}</th> }.into_any()
    }
}

fn row(row: &Row, columns: &[Column], current: &Current) -> AnyView {
    // An op outside the catalogue may have any name, and only plain ones are safe in a path.
    let plain = row.op.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let runtime =
        |column: &Column| tile(row.runtime.get(&column.backend), column.all_software, current);
    let class = if row.state == JoinState::Both { "join" } else { "join partial" };
    view! {
        <tr>
            <th scope="row"><a href=plain.then(|| format!("/op/{}", row.op))>{row.op.clone()}</a></th>
            {columns.iter().map(runtime).collect_view()}
            {tile(row.migration.as_ref(), false, current)}
            <td class=class title=row.state.meaning()>{row.state.as_str().replace('_', "-")}</td>
        </tr>
    }
    .into_any()
}

fn tile(tile: Option<&Tile>, said_software: bool, current: &Current) -> AnyView {
    let Some((tile, worst)) = tile.and_then(|tile| Some((tile, current.cell(tile.cell)?))) else {
        return view! { <td><span class="tile none">"no cells"</span></td> }.into_any();
    };
    let stale = is_stale(tile.oldest);
    let tags = [
        (stale, "stale"),
        (tile.under_exercised, "few"),
        (tile.software_device && !said_software, "software"),
    ];
    let tags =
        tags.into_iter().filter(|&(applies, _)| applies).map(|(_, tag)| view! { <i>{tag}</i> });
    let weak = if stale || tile.under_exercised { " weak" } else { "" };
    let finding = &worst.cell.finding;
    view! {
        <td>
            <a
                class=format!("tile {}{weak}", tile.outcome)
                href=format!("/cell/{}", tile.cell)
                title=format!("{}: {}", finding.subject(), finding.sentence())
            >
                <b aria-hidden="true">{mark::sign(tile.outcome)}</b>
                <span>{mark::label(worst)}</span>
                {tags.collect_view()}
                <small>{format!("{}/{}", tile.count, tile.total)}</small>
            </a>
        </td>
    }
    .into_any()
}

#[component]
pub(crate) fn Legend() -> impl IntoView {
    view! {
        <ul class="legend">
            <li><Mark outcome=Outcome::Identical label="same bits or text" /></li>
            <li><Mark outcome=Outcome::Close label="within the named tolerance" /></li>
            <li><Mark outcome=Outcome::Failed label="fails" /></li>
            <li><Mark outcome=Outcome::Error label="error" /></li>
            <li><Mark outcome=Outcome::Skipped label="not run" /></li>
            <li><i>"software"</i>" a GPU emulated on the CPU"</li>
            <li><i>"few"</i>" under-exercised"</li>
            <li>"3/4: cells that share the tile’s worst verdict"</li>
        </ul>
    }
}
