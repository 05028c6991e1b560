//! Changes of verdict, and what changed around them.

use congruence_schema::{Change, Difference, Side};
use leptos::prelude::*;

use super::mark::{self, Mark};
use super::table::{list, two_lines};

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
        let Some(Side { id, outcome, status, output_sha256, .. }) = side else {
            return "–".into_any();
        };
        let (outcome, label) = (*outcome, mark::word(*outcome));
        let output = output_sha256
            .as_ref()
            .map(|hash| view! { <span class="hash">{format!("{hash:.12}")}</span> });
        two_lines(
            view! { <a class="plain" title=status.clone() href=format!("/cell/{id}")><Mark outcome label /></a> },
            output,
        )
    };
    let row = |it: &&Change| {
        let own = it.environment.iter().filter(|it| !shared.contains(it));
        vec![it.subject.clone().into_any(), side(&it.before), side(&it.after), differences(own)]
    };
    list(
        label,
        &["Cell", "Before", "After", "What else changed"],
        changes.iter().map(row).collect(),
    )
}
