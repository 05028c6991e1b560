//! The matrix of ops by backends and migration.

mod column;
mod legend;
mod tile;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use congruence_numerics::Op;
use congruence_schema::{Group, Outcome, Overview, by_op, grouped_by, unmapped};
use leptos::prelude::*;

use self::column::{Column, Lane};
use self::tile::{Look, Shown};
use super::links::op_path;
use super::table::{counted, scrolling};
use crate::model::live_snapshot::Unpacked;
use crate::model::selection::{domain_of, link};

/// Up to this many rows stay in one table. More are set as two halves, side by side where they fit.
const ONE_TABLE: usize = 8;

pub(crate) struct Grid<'a> {
    columns: Vec<Column<'a>>,
    /// For each column of emitted text, whether it holds claims.
    emitted: Vec<bool>,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    name: &'a str,
    subject: Subject,
    cells: Vec<&'a Group>,
    /// One for each column, and then any for the migration axis.
    tiles: Vec<Option<Shown<'a>>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Subject {
    Op,
    /// A kernel whose name maps to no op.
    Unmapped,
    /// So many ops of one domain.
    Domain(usize),
}

impl Row<'_> {
    fn needs_attention(&self) -> bool {
        let is_open = |it: &Shown| it.has(Look::Broke) || it.is_at_least(Outcome::Inconclusive);
        self.tiles.iter().flatten().any(is_open)
    }

    fn has_own_kernel(&self) -> bool {
        self.cells.iter().any(|it| it.kind.backend.is_some() && it.kind.variant.is_none())
    }
}

fn is_claimed(group: &Group) -> Option<bool> {
    group.kind.backend.is_none().then(|| group.is_claimed())
}

impl<'a> Grid<'a> {
    pub(crate) fn of(Overview { by_op: cells, by_host }: &'a Overview) -> Self {
        let cells = &Vec::from_iter(cells);
        let emitted = Vec::from_iter(grouped_by(cells, is_claimed).into_keys());
        let mut grid = Self { columns: Column::all(by_host), emitted, rows: Vec::new() };
        let ops = by_op(cells, Op::names()).into_iter().map(|it| (Subject::Op, it));
        let all = ops.chain(unmapped(cells).into_iter().map(|it| (Subject::Unmapped, it)));
        grid.rows = all.map(|(subject, (name, cells))| grid.row(name, subject, cells)).collect();
        grid
    }

    fn row(&self, name: &'a str, subject: Subject, cells: Vec<&'a Group>) -> Row<'a> {
        let (lanes, texts) = (grouped_by(&cells, Lane::of), grouped_by(&cells, is_claimed));
        let groups = self.columns.iter().map(|it| lanes.get(&it.lane));
        let groups = groups.chain(self.emitted.iter().map(|it| texts.get(it)));
        let tiles = groups.map(|cells| Shown::of(cells?)).collect();
        Row { name, subject, cells, tiles }
    }

    /// If there are more rows than `room`, makes one of each domain's ops that need no attention. Those that have
    /// a user's kernel keep their own rows while they fit.
    pub(crate) fn roll_up(&mut self, room: usize) {
        if self.len() <= room {
            return;
        }
        let is_calm = |row: &Row| row.subject == Subject::Op && !row.needs_attention();
        let is_stock = |row: &Row| is_calm(row) && !row.has_own_kernel();
        let stock = Vec::from_iter(self.rows.iter().filter(|it| is_stock(it)));
        let domains = BTreeSet::from_iter(stock.iter().map(|it| domain_of(it.name)));
        let is_enough = self.len() - stock.len() + domains.len() <= room;
        let rolls = |row: &Row| if is_enough { is_stock(row) } else { is_calm(row) };
        let (rolled, open): (Vec<_>, _) = self.rows.drain(..).partition(rolls);
        self.rows = open;
        let mut domains = Vec::<(&str, Vec<Row>)>::new();
        for row in rolled {
            match domains.iter_mut().find(|it| it.0 == domain_of(row.name)) {
                Some((_, rows)) => rows.push(row),
                None => domains.push((domain_of(row.name), vec![row])),
            }
        }
        for (name, rows) in domains {
            let subject = Subject::Domain(rows.len());
            let cells = rows.into_iter().flat_map(|it| it.cells).collect();
            self.rows.push(self.row(name, subject, cells));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Keeps some of the rows, counted from the worst: what broke, then what is red, stale or amber.
    pub(crate) fn keep_by_worst(&mut self, kept: std::ops::Range<usize>) {
        let trouble = |it: &Shown| {
            let is_red = it.tile.outcome >= Outcome::Error;
            let is_alarming = it.is_at_least(Outcome::Error);
            (it.has(Look::Broke), is_alarming, is_red, it.has(Look::Stale), it.tile.outcome)
        };
        self.rows.sort_by_cached_key(|row| Reverse(row.tiles.iter().flatten().map(trouble).max()));
        self.rows = self.rows.drain(kept).collect();
    }

    /// The places in the ledger of the cells that its tiles name.
    pub(crate) fn named_cells(&self) -> Vec<i64> {
        self.rows
            .iter()
            .flat_map(|row| row.tiles.iter().flatten())
            .flat_map(Shown::named_cells)
            .collect()
    }

    /// `named` must have all of [`Self::named_cells`].
    pub(crate) fn view(&self, named: &Unpacked) -> AnyView {
        let halves = self.rows.chunks(self.rows.len().div_ceil(2).max(ONE_TABLE));
        // The style sheet gives a half more room as its columns grow.
        let present = self.columns.iter().filter(|it| !it.is_absent()).count();
        let class = match present + self.emitted.len() / 2 {
            ..=4 => "grid",
            5..=6 => "grid broad",
            _ => "grid broad crowded",
        };
        view! { <div class=class data-key="grid">{halves.map(|rows| self.table(rows, named)).collect_view()}</div> }.into_any()
    }

    /// Explains the looks that these rows have.
    pub(crate) fn legend(&self) -> AnyView {
        legend::legend(&Vec::from_iter(self.rows.iter().flat_map(|row| row.tiles.iter().flatten())))
    }

    fn table(&self, rows: &[Row], named: &Unpacked) -> AnyView {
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
                view! { <td>{shown.as_ref().map_or_else(none, |it| it.view(named, is_said))}</td> }
            };
            let (href, count) = match row.subject {
                Subject::Op => (op_path(row.name), None),
                Subject::Unmapped => (link("/", [("kernel", row.name)]), None),
                Subject::Domain(ops) => {
                    (link("/", [("domain", row.name)]), Some(counted(ops, "op")))
                }
            };
            let class = count.is_some().then_some("domain");
            let count = count.map(|it| view! { " "<small>{it}</small> });
            let unmapped = (row.subject == Subject::Unmapped).then(
                || view! { <i title="Unmapped kernel: no alias gives its op">"no op"</i>" " },
            );
            view! {
                <tr class=class data-key=href.clone()>
                    <th scope="row">{unmapped}<a href=href.clone() title=row.name.to_owned()>{row.name.to_owned()}</a>{count}</th>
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
