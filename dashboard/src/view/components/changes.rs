//! Changes of verdict, and what changed around them.

use congruence_schema::{Change, Difference, Side};
use leptos::prelude::*;

use super::mark;
use super::table::{hash, list, two_lines};

/// The differences in the environment, a line each.
pub(crate) fn differences<'a>(all: impl IntoIterator<Item = &'a Difference>) -> AnyView {
    let line = |it: &Difference| {
        let [before, after] = it.shortened().map(str::to_owned);
        view! { <li><code>{it.field.clone()}</code>" "<del>{before}</del>" → "<ins>{after}</ins></li> }
    };
    view! { <ul class="differences">{all.into_iter().map(line).collect_view()}</ul> }.into_any()
}

/// It leaves out the differences in `shared`, which the page shows once.
pub(crate) fn change_list(label: &str, changes: &[&Change], shared: &[Difference]) -> AnyView {
    let side = |side: &Option<Side>| {
        let Some(side) = side else { return "–".into_any() };
        two_lines(mark::side(side), side.output_sha256.as_ref().map(|it| hash(format!("{it:.12}"))))
    };
    let row = |it: &&Change| {
        let own = it.environment.iter().filter(|it| !shared.contains(it));
        vec![it.subject.clone().into_any(), side(&it.before), side(&it.after), differences(own)]
    };
    let headings = ["Cell", "Before", "After", "What else changed"];
    list(label, &headings, changes.iter().map(row).collect())
}
