//! How old something is. Old is not current, so every time is shown as an age.

use congruence_ledger::States;
use congruence_schema::RecordedCell;
use jiff::Timestamp;
use leptos::prelude::*;

#[component]
pub(crate) fn Age(at: Timestamp, #[prop(optional)] stale: bool) -> impl IntoView {
    let class = if stale { "age stale" } else { "age" };
    view! { <time class=class datetime=format!("{at:.0}") title=exactly(at)>{age(at)}</time> }
}

/// A claim may have no time, and the time of its import must not pass for one.
pub(crate) fn age_of(recorded: &RecordedCell, states: &States) -> AnyView {
    let stale = states.of(recorded).is_stale() && states.is_current(recorded);
    match recorded.cell.time() {
        Some(at) => {
            view! { <Age at stale />{stale.then(|| view! { " "<i>"stale"</i> })} }.into_any()
        }
        None => view! { <span class="age stale">"age unknown"</span> }.into_any(),
    }
}

pub(crate) fn exactly(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// A length of time, in its largest useful unit.
pub(crate) fn span(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{} s", seconds.max(0)),
        120..7_200 => format!("{} min", seconds / 60),
        7_200..172_800 => format!("{} h", seconds / 3_600),
        _ => format!("{} days", seconds / 86_400),
    }
}

fn age(at: Timestamp) -> String {
    match Timestamp::now().duration_since(at).as_secs() {
        ..-60 => "dated in the future".to_owned(),
        seconds => format!("{} ago", span(seconds)),
    }
}
