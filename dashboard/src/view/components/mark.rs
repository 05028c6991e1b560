//! An outcome as a sign and a word, so that colour is never the only signal.

use std::collections::BTreeMap;

use congruence_schema::{Finding, Group, Outcome, RecordedCell, Side, grouped};
use leptos::prelude::*;

use super::table::{em, two_lines};

pub(crate) fn sign(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Identical => "=",
        Outcome::Close => "≈",
        Outcome::Inconclusive => "?",
        Outcome::Failed => "≠",
        Outcome::Error => "!",
        Outcome::Skipped => "–",
    }
}

/// A cell's verdict in two or three words. Amber always names its tolerance.
pub(crate) fn label(recorded: &RecordedCell) -> String {
    match (&recorded.cell.finding, recorded.outcome) {
        (finding, Outcome::Error) if !finding.broken().is_empty() => "broken".to_owned(),
        (_, Outcome::Error) => "error".to_owned(),
        (_, Outcome::Skipped) => "skipped".to_owned(),
        (_, Outcome::Inconclusive) => "inconclusive".to_owned(),
        (Finding::Runtime(_), Outcome::Identical) => "same bits".to_owned(),
        (Finding::Runtime(_), Outcome::Failed) => "fails".to_owned(),
        (Finding::Runtime(cell), Outcome::Close) => {
            cell.verdict.tolerance.clone().unwrap_or("close".to_owned())
        }
        (Finding::Migration(_), Outcome::Identical) => "same text".to_owned(),
        (Finding::Migration(cell), _) => cell.status.as_str().to_lowercase(),
    }
}

#[component]
pub(crate) fn Mark(outcome: Outcome, #[prop(into)] label: String) -> impl IntoView {
    view! {
        <span class=format!("mark {outcome}")>
            <b aria-hidden="true">{sign(outcome)}</b>
            {label}
        </span>
    }
}

/// A cell's verdict, as a link to the cell.
pub(crate) fn link(recorded: &RecordedCell) -> AnyView {
    let (href, outcome, label) =
        (format!("/cell/{}", recorded.id), recorded.outcome, label(recorded));
    let claimed = recorded.cell.finding.claim().map(|_| view! { " "<i>"claimed"</i> });
    view! { <a class="plain" href=href><Mark outcome label />{claimed}</a> }.into_any()
}

/// The same for one side of a change.
pub(crate) fn side(&Side { id, outcome, ref status, .. }: &Side) -> AnyView {
    view! { <a class="plain" title=status.clone() href=format!("/cell/{id}")><Mark outcome label=word(outcome) /></a> }.into_any()
}

/// An outcome of either axis, in a word or two.
pub(crate) fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Close => "within tolerance",
        other => other.as_str(),
    }
}

/// How many of these current cells have each outcome, worst first, and how many are stale.
pub(crate) fn tally(groups: &[&Group]) -> AnyView {
    let mut tally = Tally::new();
    groups.iter().for_each(|it| *tally.entry(it.state.outcome).or_default() += it.cells());
    let stale: u64 = groups.iter().filter(|it| it.state.is_stale()).map(|it| it.cells()).sum();
    two_lines(counts(&tally), (stale > 0).then(|| em(format!("{} stale", grouped(stale)))))
}

pub(crate) fn counts(tally: &Tally) -> AnyView {
    let mark = |(&outcome, &count): (&Outcome, &u64)| {
        view! {
            <span class=format!("mark {outcome}") title=word(outcome)>
                <b aria-hidden="true">{sign(outcome)}</b>{grouped(count)}
                <span class="unseen">{format!(" {}", word(outcome))}</span>
            </span>
        }
    };
    let marks = view! { <span class="tally">{tally.iter().rev().map(mark).collect_view()}</span> };
    if tally.is_empty() { "–".into_any() } else { marks.into_any() }
}

/// How many cells have each outcome.
pub(crate) type Tally = BTreeMap<Outcome, u64>;
