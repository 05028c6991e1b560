//! The matrix of ops by backends and migration.

mod column;
mod legend;
mod tile;

use std::cmp::Reverse;

use congruence_numerics::Op;
use congruence_schema::{Outcome, RecordedCell, by_op, grouped_by, unmapped};
use leptos::prelude::*;

use self::column::{Column, Lane};
use self::tile::{Look, Shown};
use super::links::op_path;
use super::table::scrolling;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::link;

/// Up to this many rows stay in one table. More are set as two halves, side by side where they fit.
const ONE_TABLE: usize = 8;

pub(crate) struct Grid<'a> {
    columns: Vec<Column<'a>>,
    /// For each column of emitted text, whether it holds claims.
    emitted: Vec<bool>,
    rows: Vec<Row<'a>>,
}

/// An op, or a kernel whose name maps to none.
struct Row<'a> {
    name: &'a str,
    is_op: bool,
    /// One for each column, and then any for the migration axis.
    tiles: Vec<Option<Shown<'a>>>,
}

impl<'a> Grid<'a> {
    pub(crate) fn of(cells: &[&'a RecordedCell], live: &LiveSnapshot) -> Self {
        let columns = Column::all(cells, live);
        let is_claimed =
            |it: &RecordedCell| it.cell.finding.migration().map(|it| it.claim.is_some());
        let emitted = Vec::from_iter(grouped_by(cells, is_claimed).into_keys());
        let row = |name, is_op, cells: Vec<&'a RecordedCell>| {
            let (lanes, texts) = (grouped_by(&cells, Lane::of), grouped_by(&cells, is_claimed));
            let groups = columns.iter().map(|it| lanes.get(&it.lane));
            let groups = groups.chain(emitted.iter().map(|it| texts.get(it)));
            Row { name, is_op, tiles: groups.map(|cells| Shown::of(cells?, live)).collect() }
        };
        let ops = by_op(cells, Op::names()).into_iter().map(|(op, cells)| row(op, true, cells));
        let kernels = unmapped(cells).into_iter().map(|(kernel, cells)| row(kernel, false, cells));
        Self { rows: ops.chain(kernels).collect(), columns, emitted }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Keeps some of the rows, counted from the worst: what broke, then what is red, stale or amber.
    pub(crate) fn keep_by_worst(&mut self, kept: std::ops::Range<usize>) {
        let trouble = |it: &Shown| {
            let is_red = it.tile.outcome >= Outcome::Error;
            let is_alarming = is_red && !it.has(Look::Waived) && !it.has(Look::Platform);
            (it.has(Look::Broke), is_alarming, is_red, it.has(Look::Stale), it.tile.outcome)
        };
        self.rows.sort_by_cached_key(|row| Reverse(row.tiles.iter().flatten().map(trouble).max()));
        self.rows = self.rows.drain(kept).collect();
    }

    pub(crate) fn view(&self) -> AnyView {
        let halves = self.rows.chunks(self.rows.len().div_ceil(2).max(ONE_TABLE));
        // The style sheet gives a half more room as its columns grow.
        let present = self.columns.iter().filter(|it| !it.is_absent()).count();
        let class = match present + self.emitted.len() / 2 {
            ..=4 => "grid",
            5..=6 => "grid broad",
            _ => "grid broad crowded",
        };
        view! { <div class=class data-key="grid">{halves.map(|rows| self.table(rows)).collect_view()}</div> }.into_any()
    }

    /// Explains the looks that these rows have.
    pub(crate) fn legend(&self) -> AnyView {
        legend::legend(&Vec::from_iter(self.rows.iter().flat_map(|row| row.tiles.iter().flatten())))
    }

    fn table(&self, rows: &[Row]) -> AnyView {
        let backends = || self.columns.chunk_by(|a, b| a.lane.backend == b.lane.backend);
        let is_software: Vec<bool> =
            backends().flat_map(|all| all.iter().map(|_| column::all_software(all))).collect();
        let row = |row: &Row| {
            let tile = |(nth, shown): (usize, &Option<Shown>)| {
                let is_software = is_software.get(nth) == Some(&true);
                let is_said =
                    |look| look == Look::Claimed || (look == Look::Software && is_software);
                let none = || {
                    view! { <span class="tile none"><span class="unseen">"no cells"</span></span> }
                        .into_any()
                };
                view! { <td>{shown.as_ref().map_or_else(none, |it| it.view(is_said))}</td> }
            };
            let href =
                if row.is_op { op_path(row.name) } else { link("/", [("kernel", row.name)]) };
            let unmapped = (!row.is_op).then(
                || view! { <i title="Unmapped kernel: no alias gives its op">"no op"</i>" " },
            );
            view! {
                <tr data-key=format!("{} {}", row.is_op, row.name)>
                    <th scope="row">{unmapped}<a href=href title=row.name.to_owned()>{row.name.to_owned()}</a></th>
                    {row.tiles.iter().enumerate().map(tile).collect_view()}
                </tr>
            }
            .into_any()
        };
        let width = |it: &Column| view! { <col class=it.is_absent().then_some("absent") /> };
        let migration = self.emitted.iter().map(|&is_claimed| {
            let what = match is_claimed {
                true => view! { <i>"claimed"</i> }.into_any(),
                false => "emitted text".into_any(),
            };
            view! { <th scope="col" rowspan="2">"Migration"<small>{what}</small></th> }
        });
        let table = view! {
            <table class="matrix">
                <colgroup><col class="op" />{self.columns.iter().map(width).collect_view()}{self.emitted.iter().map(|_| view! { <col class="emitted" /> }).collect_view()}</colgroup>
                <thead>
                    <tr>
                        <th scope="col" rowspan="2">"Op"</th>
                        {backends().map(column::backend_heading).collect_view()}
                        {migration.collect_view()}
                    </tr>
                    <tr class="lanes">{self.columns.iter().map(Column::heading).collect_view()}</tr>
                </thead>
                <tbody>{rows.iter().map(row).collect_view()}</tbody>
            </table>
        };
        let (first, last) =
            (rows.first().map_or("", |it| it.name), rows.last().map_or("", |it| it.name));
        scrolling(&format!("The matrix, from {first} to {last}"), table)
    }
}
