//! What the tiles on a page mean.

use congruence_schema::Outcome;
use leptos::prelude::*;

use super::tile::{LOOKS, Look, Shown, class};
use crate::view::components::mark::sign;

const OUTCOMES: [(Outcome, &str); 6] = [
    (Outcome::Identical, "same bits or text"),
    (Outcome::Close, "within a tolerance"),
    (Outcome::Inconclusive, "could not have failed"),
    (Outcome::Failed, "fails"),
    (Outcome::Error, "error"),
    (Outcome::Skipped, "not run"),
];

/// It explains only the looks that are on the page.
pub(super) fn legend(tiles: &[&Shown]) -> AnyView {
    let item = |outcome, looks: &[Look], meaning: &'static str| {
        let class = format!("key {}", class(outcome, looks));
        view! { <li><span class=class aria-hidden="true"><b>{sign(outcome)}</b></span>{meaning}</li> }
    };
    let outcomes = OUTCOMES
        .into_iter()
        .filter(|(outcome, _)| tiles.iter().any(|it| it.tile.outcome == *outcome));
    let looks = LOOKS.into_iter().filter_map(|(look, _, _, meaning)| {
        // Take the best tile with this look as the example, since a red one is never drawn hollow.
        let having = tiles.iter().filter(|it| it.has(look)).map(|it| it.tile.outcome);
        let outcome = having.min_by_key(|&it| (it == Outcome::Skipped, it))?;
        let is_hollow = matches!(look, Look::Few | Look::Uncounted);
        (!is_hollow || outcome <= Outcome::Close).then(|| item(outcome, &[look], meaning))
    });
    view! {
        <ul class="legend" data-key="legend">
            {outcomes.map(|(outcome, meaning)| item(outcome, &[], meaning)).collect_view()}
            {looks.collect_view()}
            {(!tiles.is_empty()).then(|| view! { <li>"3/4: cells that share the worst verdict"</li> })}
        </ul>
    }
    .into_any()
}
