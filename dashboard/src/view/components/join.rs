//! The two axes side by side, an op to a row.

use std::collections::BTreeSet;

use congruence_numerics::Op;
use congruence_schema::{JoinState, Outcome, RecordedCell, Verdict, by_op, grouped_by};
use leptos::prelude::*;

use super::table::{Window, aside, counted, figure, list, listed, two_lines};
use super::{links, mark};
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;

const ROWS: usize = 100;

/// A NaN has no ULP distance, so NaNs are named, or a small maximum would look like agreement.
pub(crate) fn max_ulp<'a>(verdicts: impl Iterator<Item = &'a Verdict> + Clone) -> AnyView {
    let has_nan = verdicts.clone().any(|it| it.nan_count() > Some(0));
    let nan = has_nan.then(|| view! { <small class="figure">"and NaNs"</small> });
    view! { {figure(verdicts.filter_map(|it| it.max_ulp).max())}{nan} }.into_any()
}

/// The greatest ULP distance among some cells, and how many floats they compared.
pub(crate) fn figures(cells: &[&RecordedCell]) -> [AnyView; 2] {
    let measured = cells.iter().filter(|it| it.outcome != Outcome::Error);
    let verdicts = measured.filter_map(|it| it.verdict());
    let floats = verdicts.clone().filter_map(|it| it.total_floats).reduce(u64::saturating_add);
    [max_ulp(verdicts), figure(floats)]
}

pub(crate) fn join(cells: &[&RecordedCell], selection: &Selection, live: &LiveSnapshot) -> AnyView {
    let (ops, states) = (by_op(cells, Op::names()), JoinState::of_ops(cells, live.cells()));
    let row = |(op, cells): &(&str, Vec<&RecordedCell>)| {
        let (runtime, emitted): (Vec<&RecordedCell>, Vec<_>) =
            cells.iter().partition(|it| it.runtime().is_some());
        let ran: Vec<_> =
            runtime.iter().copied().filter(|it| it.outcome != Outcome::Skipped).collect();
        let backends = names(&ran, |it| Some(it.runtime()?.backend.meaning()));
        let generators = names(&emitted, |it| Some(&it.cell.finding.migration()?.generator));
        let (state, [ulp, floats]) = (states[op], figures(&runtime));
        let kernels =
            |cells: &[&RecordedCell], whence: String, lacking: JoinState| match grouped_by(
                cells,
                |it| Some(it.cell.finding.kernel()),
            )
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
            mark::tally(&runtime, live),
            ulp,
            floats,
            kernels(&emitted, generators, JoinState::RuntimeOnly),
            mark::tally(&emitted, live),
        ]
    };
    let headings =
        ["Op", "Axes", "Run", "Runtime cells", "#Max ULP", "#Floats", "Emitted", "Migration cells"];
    let window = Window::new(ops.len(), ROWS, selection.page);
    let rows = ops[window.rows.clone()].iter().map(row).collect();
    let unmapped = cells.iter().filter(|it| it.cell.finding.op().is_none()).count();
    let unmapped = (unmapped > 0)
        .then(|| aside(format!("Not joined, for want of an op: {}.", counted(unmapped, "cell"))));
    view! { {list("Ops", &headings, rows)}{window.pager(selection)}{unmapped} }.into_any()
}

/// The names that some cells have, each once.
pub(crate) fn names<'a>(
    cells: &[&'a RecordedCell],
    name: impl Fn(&'a RecordedCell) -> Option<&'a str>,
) -> String {
    listed(BTreeSet::from_iter(cells.iter().filter_map(|&it| name(it))))
}
