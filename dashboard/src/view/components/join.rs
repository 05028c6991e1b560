//! The two axes side by side, an op to a row.

use std::collections::BTreeSet;

use congruence_numerics::Op;
use congruence_schema::{Group, JoinState, Outcome, Overview, Summary, by_op, grouped_by};
use leptos::prelude::*;

use super::table::{aside, counted, figure, list, listed, two_lines};
use super::{links, mark};
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;
use crate::model::window::Window;

const ROWS: usize = 100;

/// A NaN has no ULP distance, so NaNs are named, or a small maximum would look like agreement.
pub(crate) fn max_ulp(ulp: Option<u64>, has_nan: bool) -> AnyView {
    let nan = has_nan.then(|| view! { <small class="figure">"and NaNs"</small> });
    view! { {figure(ulp)}{nan} }.into_any()
}

/// The greatest ULP distance among some cells, and how many floats they compared.
pub(crate) fn figures(groups: &[&Group]) -> [AnyView; 2] {
    let measured = || groups.iter().copied().filter(|it| it.state.outcome != Outcome::Error);
    let all = Summary::of_groups(measured());
    let floats = (all.total > all.skipped + all.population_unknown).then_some(all.floats_compared);
    let ulp = measured().filter_map(|it| it.counts.max_ulp).max();
    [max_ulp(ulp, measured().any(|it| it.counts.has_nan)), figure(floats)]
}

pub(crate) fn join(cells: &Overview, selection: &Selection, live: &LiveSnapshot) -> AnyView {
    let ops = by_op(&Vec::from_iter(&cells.by_op), Op::names());
    let states = JoinState::of_ops(&cells.by_op, &live.overview.by_op);
    let row = |(op, groups): &(&str, Vec<&Group>)| {
        let (runtime, emitted): (Vec<&Group>, Vec<_>) =
            groups.iter().partition(|it| it.kind.backend.is_some());
        let ran: Vec<_> =
            runtime.iter().copied().filter(|it| it.state.outcome != Outcome::Skipped).collect();
        let backends = names(&ran, |it| Some(it.kind.backend?.meaning()));
        let generators = names(&emitted, |it| it.kind.generator.as_deref());
        let (state, [ulp, floats]) =
            (states.get(op).copied().unwrap_or(JoinState::RuntimeOnly), figures(&runtime));
        let kernels =
            |cells: &[&Group], whence: String, lacking: JoinState| match grouped_by(cells, |it| {
                Some(&it.kind.kernel)
            })
            .len()
            {
                0 if state == lacking || !selection.narrows() => "–".into_any(),
                0 => view! { <small>"not in this selection"</small> }.into_any(),
                count => two_lines(counted(count, "kernel"), whence),
            };
        vec![
            view! { <span class="name">{links::op(op)}</span> }.into_any(),
            view! { <span title=state.meaning()>{state.as_str().replace('_', "-")}</span> }
                .into_any(),
            kernels(&ran, backends, JoinState::EmittedOnly),
            mark::tally(&runtime),
            ulp,
            floats,
            kernels(&emitted, generators, JoinState::RuntimeOnly),
            mark::tally(&emitted),
        ]
    };
    let headings =
        ["Op", "Axes", "Run", "Runtime cells", "#Max ULP", "#Floats", "Emitted", "Migration cells"];
    let window = Window::new(ops.len(), ROWS, selection.page);
    let rows = ops[window.rows.clone()].iter().map(row).collect();
    let unmapped = cells.by_op.iter().filter(|it| it.kind.op.is_none());
    let unmapped = unmapped.map(Group::cells).sum::<u64>() as usize;
    let unmapped = (unmapped > 0)
        .then(|| aside(format!("Not joined, for want of an op: {}.", counted(unmapped, "cell"))));
    view! { {list("Ops", &headings, rows)}{window.pager(selection)}{unmapped} }.into_any()
}

/// The names that some cells have, each once.
pub(crate) fn names<'a>(
    cells: &[&'a Group],
    name: impl Fn(&'a Group) -> Option<&'a str>,
) -> String {
    listed(BTreeSet::from_iter(cells.iter().filter_map(|&it| name(it))))
}
