//! The table of cells, a kernel and a case to a row.

use congruence_schema::{
    AccuracyClass, Finding, Outcome, RecordedCell, RuntimeCell, Verdict, grouped,
};
use leptos::prelude::*;

use super::age::age_of;
use super::join::max_ulp;
use super::table::{figure, note, or_dash, row, scrolling, two_lines};
use super::{claims, links, mark};
use crate::model::rows::Rows;
use crate::model::selection::Selection;
use crate::model::sort::{By, COLUMNS};
use crate::model::texts::Texts;

pub(crate) fn cell_table(page: &Rows, selection: &Selection) -> AnyView {
    let heading = |(by, name, title): (By, &'static str, &'static str)| {
        let sort = Some(selection.sort).filter(|it| it.by == by);
        let turned = if sort.is_some_and(|it| !it.reversed) { "-" } else { "" };
        let order = sort.map(|it| if it.is_ascending() { "ascending" } else { "descending" });
        let href = selection.with("sort", &format!("{turned}{name}"));
        let class = matches!(by, By::Ulp | By::Floats).then_some("figures");
        view! { <th scope="col" class=class aria-sort=order><a data-in-place href=href>{title}</a></th> }
    };
    let rows = page.cells.iter().map(|it| row(Some(it.key.to_string()), entries(it, page)));
    let table = view! {
        <table class="list cells">
            <thead><tr>{COLUMNS.map(heading).collect_view()}<th scope="col">"Notes"</th></tr></thead>
            <tbody>{rows.collect_view()}</tbody>
        </table>
    };
    view! { {scrolling("Cells", table)}{page.window.pager(selection)} }.into_any()
}

/// The migration cell that goes beside a runtime cell.
pub(crate) fn text_entry(recorded: &RecordedCell, texts: &Texts) -> AnyView {
    let Some((text, is_own)) = texts.of(recorded) else { return "–".into_any() };
    let generator = text.cell.finding.migration().map(|it| it.generator.clone());
    two_lines(mark::link(text), generator.filter(|_| is_own).unwrap_or("of the op".to_owned()))
}

fn entries(recorded: &RecordedCell, page: &Rows) -> Vec<AnyView> {
    let finding = &recorded.cell.finding;
    let (runtime, verdict) = (recorded.runtime(), recorded.verdict());
    let op = finding.op().map_or("unmapped".into_any(), links::op);
    let variant = runtime.and_then(|it| it.variant).map(|it| format!(" · {it}"));
    let dash = || "–".into_any();
    let (shape, device) = match finding {
        Finding::Migration(cell) => (two_lines("emitted text", cell.generator.clone()), dash()),
        Finding::Runtime(cell) => (shape(cell), device(cell)),
    };
    let collector = page.names_collector.then(|| recorded.cell.collector.clone());
    vec![
        two_lines(links::kernel(recorded), view! { {op}{variant} }),
        shape,
        two_lines(mark::link(recorded), standing(recorded, page)),
        max_ulp(
            verdict.and_then(|it| it.max_ulp),
            verdict.is_some_and(|it| it.nan_count() > Some(0)),
        ),
        figure(verdict.and_then(|it| it.total_floats)),
        or_dash(runtime.map(|it| &it.oracle)).into_any(),
        device,
        verdict.filter(|_| recorded.outcome != Outcome::Skipped).map_or_else(dash, accuracy),
        text_entry(recorded, &page.texts),
        two_lines(age_of(recorded, &page.states), collector),
        notes(recorded),
    ]
}

fn shape(cell: &RuntimeCell) -> AnyView {
    let fresh = cell.verdict.fresh_seed.then_some("fresh seed");
    let words = [cell.dtype.map(|it| it.as_str()), cell.suite.map(|it| it.as_str()), fresh];
    let words = Vec::from_iter(words.into_iter().flatten()).join(" · ");
    let case = two_lines(or_dash(cell.shape.as_ref()), words);
    view! { {case}{cell.settings().map(|it| view! { <small class="settings">{it}</small> })} }
        .into_any()
}

pub(crate) fn device(cell: &RuntimeCell) -> AnyView {
    let software = cell.software_device.then(|| view! { " "<i>"software"</i> });
    let model =
        view! { <span class="clipped" title=cell.device.clone()>{cell.device.clone()}</span> };
    two_lines(view! { {cell.backend.meaning()}{software} }, model)
}

/// What has become of a current cell.
fn standing(recorded: &RecordedCell, page: &Rows) -> AnyView {
    let state = page.states.of(recorded);
    let words = if state.broke() { "▼ broke" } else { "▼ still broken" };
    let change =
        page.changes.get(&recorded.key).filter(|_| state.change().is_some()).map(|it| match state
            .is_broken()
        {
            true => view! { <em title=it.sentence()>{words}</em>" " }.into_any(),
            false => view! { <span title=it.sentence()>{it.kind.as_str()}</span>" " }.into_any(),
        });
    let platform = state.is_platform_finding().then(|| view! { <i>"platform"</i>" " });
    view! { {change}{platform}{state.waived.then(|| view! { <i>"waived"</i> })} }.into_any()
}

/// The class, with the four numbers that it rests on.
fn accuracy(verdict: &Verdict) -> AnyView {
    let class = verdict.accuracy_class;
    let word = view! { <span title=class.meaning()>{class.as_str().to_lowercase()}</span> };
    let errors = verdict.mean_abs_err_ours.zip(verdict.mean_abs_err_stock);
    let rounded = verdict.correctly_rounded_ours.zip(verdict.correctly_rounded_stock);
    let both = |what: &str, (ours, stock): (String, String)| match class {
        AccuracyClass::Matched => format!("{what} {ours}"),
        _ => format!("{what} {ours} vs {stock}"),
    };
    let errors = errors.map(|(ours, stock)| both("error", (ours.to_string(), stock.to_string())));
    let rounded = rounded.map(|(ours, stock)| both("exact", (grouped(ours), grouped(stock))));
    let meaning = "The kernel’s and the oracle’s mean error against truth, and their correctly rounded elements";
    let line = |text: String| view! { <small title=meaning>{text}</small> };
    view! { {word}{errors.map(line)}{rounded.map(line)} }.into_any()
}

fn notes(recorded: &RecordedCell) -> AnyView {
    let finding = &recorded.cell.finding;
    let mut notes = Vec::new();
    let is_unmeasured = matches!(recorded.outcome, Outcome::Error | Outcome::Skipped);
    if is_unmeasured || (finding.runtime().is_none() && recorded.outcome != Outcome::Identical) {
        notes.push(finding.sentence());
    }
    if let Some(RuntimeCell { verdict, .. }) = finding.runtime() {
        notes.extend(verdict.causes.first().map(|it| format!("{} ({})", it.cause, it.confidence)));
        let is_new = |flag: &String| verdict.causes.first().is_none_or(|it| it.cause != *flag);
        notes.extend(verdict.flags.iter().map(|flag| flag.to_string()).filter(is_new));
        notes.extend(verdict.owner.as_ref().map(|owner| format!("owner: {owner}")));
    }
    if let Some(claim) = finding.claim() {
        notes.extend([&claim.diagnosis, &claim.note].into_iter().flatten().cloned());
        notes.push(format!("from {}", claims::file_name(&claim.source)));
    }
    note(notes.join(" · "))
}
