//! `/op/{op}`: what an op is, its kernels, and which of them agree.

use axum::extract::{Path, Query};
use congruence_numerics::{Op, Signature};
use congruence_schema::{Group, Outcome, Overview, RecordedCell, Retirement, grouped_by};
use leptos::prelude::*;

use super::Answer;
use crate::model::rows::Rows;
use crate::model::selection::Selection;
use crate::model::texts::Texts;
use crate::routes::failure::Failure;
use crate::routes::state::{Parameters, State};
use crate::view::components::age::exactly;
use crate::view::components::agreement::agreement;
use crate::view::components::cells::{cell_table, device, text_entry};
use crate::view::components::filters::filters;
use crate::view::components::join::{figures, names};
use crate::view::components::links::{self, downloads};
use crate::view::components::mark;
use crate::view::components::notices::ignored;
use crate::view::components::shell::{Page, Refresh, lead};
use crate::view::components::table::{counted, listed, note, or_dash, panel, table, two_lines};

/// The most retired keys that are listed.
const RETIRED: usize = 200;

pub(crate) async fn page(state: State, Path(op): Path<String>, Query(query): Parameters) -> Answer {
    state.scan(drawn(state.clone(), op, query)).await
}

async fn drawn(state: State, op: String, query: Vec<(String, String)>) -> Answer {
    let live = state.live().await?;
    let selection = Selection::parse(&query, live.overview.both())?;
    let all = live.cells_where(None, |it| it.kind.op.as_ref() == Some(&op)).await?;
    let states = state.ledger.states(&live, &Vec::from_iter(&all)).await?;
    let members = states.members(&all);
    let admitted = Vec::from_iter(members.iter().filter(|it| selection.admits(it)));
    let groups = Vec::from_iter(admitted.iter().map(|it| &it.group));
    let cells = Vec::from_iter(groups.iter().map(|it| &all[it.first as usize]));
    let rows = Rows::among(&all, &admitted, &selection, &live).await?;
    let mut retired = if all.is_empty() { state.ledger.retired().await? } else { Vec::new() };
    retired.retain(|(_, last)| last.cell.finding.op() == Some(&op));
    if retired.is_empty() {
        live.check_op(&op).map_err(Failure::not_found)?;
    }
    Ok(Page::new(&op, Refresh::Steady).render(|| {
        let chosen = selection.choices().filter(|(name, _)| *name != "op").chain([("op", &*op)]);
        let lead = lead(&op, definition(&op), (!cells.is_empty()).then(|| downloads(chosen)));
        let lead = view! { {lead}{ignored(&selection.ignored)} };
        if all.is_empty() {
            return view! { {lead}{retirements(&retired)} }.into_any();
        }
        view! {
            {lead}
            {filters(&Overview::of(members.iter().map(|it| &it.group)), true, &selection)}
            {kernels(&groups, &all, &rows.texts)}
            {agreement(&cells, &states)}
            {panel(&counted(cells.len(), "cell"), cell_table(&rows, &selection))}
        }
        .into_any()
    }))
}

/// In place of an op's current cells.
fn retirements(retired: &[(Retirement, RecordedCell)]) -> AnyView {
    let row = |(Retirement { retired_at, reason, .. }, last): &(Retirement, RecordedCell)| {
        vec![
            two_lines(last.cell.finding.subject(), last.cell.collector.clone()),
            mark::link(last),
            exactly(*retired_at).into_any(),
            view! { <span class="notes">{reason.clone()}</span> }.into_any(),
        ]
    };
    let words = match retired.len() {
        0 => "This ledger has no cells for it.".to_owned(),
        count => format!(
            "It has no current cells: it was retired, with {}. Their history is kept.",
            counted(count, "key")
        ),
    };
    let rows = retired.iter().rev().take(RETIRED).map(row).collect();
    view! { <p class="panel nothing">{words}</p>{table("Retired", &["Cell", "Last verdict", "Retired at", "Reason"], rows)} }.into_any()
}

fn definition(name: &str) -> AnyView {
    let Ok(op) = name.parse::<Op>() else {
        return "A user's own op, which the config of its collector defines.".into_any();
    };
    let Signature { inputs, attributes, .. } = op.signature();
    let separator = if attributes.is_empty() { "" } else { "; " };
    let signature =
        format!("{op}({}{separator}{})", listed(inputs.iter()), listed(attributes.iter()));
    view! { {op.meaning()}" "<code class="signature">{signature}</code> }.into_any()
}

/// `groups` has a cell each, by its place in `all`.
fn kernels(groups: &[&Group], all: &[RecordedCell], texts: &Texts) -> Option<AnyView> {
    let kernels = grouped_by(groups, |it| {
        Some((
            it.kind.backend?,
            it.is_claimed(),
            &it.place.device,
            it.kind.variant,
            &it.kind.kernel,
        ))
    });
    let row = |cells: Vec<&Group>| {
        let worst = &all[cells.iter().max_by_key(|it| it.lead)?.first as usize];
        let cell = worst.runtime()?;
        let causes = names(&cells, |it| it.kind.cause.as_deref());
        let why = match worst.outcome {
            Outcome::Skipped | Outcome::Error => worst.cell.finding.sentence(),
            _ => or_dash(Some(causes).filter(|it| !it.is_empty())),
        };
        let [ulp, floats] = figures(&cells);
        let name = view! { <span class="name">{links::only("kernel", &cell.kernel)}</span> };
        Some(vec![
            two_lines(name, cell.variant.map(|it| it.as_str())),
            device(cell),
            mark::link(worst),
            mark::tally(&cells),
            ulp,
            floats,
            text_entry(worst, texts),
            note(why),
        ])
    };
    let headings =
        ["Kernel", "Device", "Worst", "Cells", "#Max ULP", "#Floats", "Migration", "Why"];
    table("Kernels", &headings, kernels.into_values().filter_map(row).collect())
}
