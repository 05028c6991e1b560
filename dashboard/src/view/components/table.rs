//! Plain tables, lists of facts, and the words in them.

use std::collections::BTreeSet;

use congruence_schema::grouped;
use leptos::prelude::*;

use crate::model::selection::Selection;
use crate::model::window::Window;

/// How many of some names are spelled out.
const NAMED: usize = 2;

/// A figure that may be missing.
pub(crate) fn or_dash(figure: Option<impl ToString>) -> String {
    figure.map_or("–".to_owned(), |figure| figure.to_string())
}

/// A count, and a noun that takes an `s`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// Words with commas between them.
pub(crate) fn listed(words: impl IntoIterator<Item: ToString>) -> String {
    Vec::from_iter(words.into_iter().map(|word| word.to_string())).join(", ")
}

/// The first names, and how many others there are.
pub(crate) fn some_of(names: BTreeSet<&str>) -> String {
    let named = listed(names.iter().take(NAMED));
    match names.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {}", counted(more, "other")),
    }
}

/// Words that should catch the eye.
pub(crate) fn em(words: impl Into<String>) -> AnyView {
    view! { <em>{words.into()}</em> }.into_any()
}

/// A remark in small print.
pub(crate) fn aside(words: impl Into<String>) -> AnyView {
    view! { <p class="aside">{words.into()}</p> }.into_any()
}

/// Text that its column may cut short.
pub(crate) fn note(text: String) -> AnyView {
    view! { <span class="notes" title=text.clone()>{text.clone()}</span> }.into_any()
}

pub(crate) fn hash(digits: String) -> AnyView {
    view! { <span class="hash">{digits}</span> }.into_any()
}

/// A row of values and their bits, in a fixed width.
pub(crate) fn samples(texts: impl IntoIterator<Item = String>) -> Vec<AnyView> {
    texts.into_iter().map(|text| view! { <samp>{text}</samp> }.into_any()).collect()
}

/// A table's entry with a smaller line beneath.
pub(crate) fn two_lines(first: impl IntoAny, second: impl IntoAny) -> AnyView {
    view! { {first.into_any()}<small>{second.into_any()}</small> }.into_any()
}

/// A figure, set flush right.
pub(crate) fn figure(count: Option<u64>) -> AnyView {
    view! { <span class="figure">{or_dash(count.map(grouped))}</span> }.into_any()
}

/// A titled table. It is left out if it has no rows.
pub(crate) fn table(
    title: &str,
    headings: &[&'static str],
    rows: Vec<Vec<AnyView>>,
) -> Option<AnyView> {
    (!rows.is_empty()).then(|| panel(title, list(title, headings, rows)))
}

/// A table with plain headings. One that begins with `#` is over figures.
pub(crate) fn list(label: &str, headings: &[&'static str], rows: Vec<Vec<AnyView>>) -> AnyView {
    let heading = |&heading: &&'static str| {
        let (class, text) =
            heading.strip_prefix('#').map_or((None, heading), |it| (Some("figures"), it));
        view! { <th scope="col" class=class>{text}</th> }
    };
    let table = view! {
        <table class="list">
            <thead><tr>{headings.iter().map(heading).collect_view()}</tr></thead>
            <tbody>{rows.into_iter().map(|cells| row(None, cells)).collect_view()}</tbody>
        </table>
    };
    scrolling(label, table)
}

/// A refresh finds a row with a key again wherever it has moved.
pub(crate) fn row(key: Option<String>, cells: Vec<AnyView>) -> AnyView {
    let cells = cells.into_iter().map(|cell| view! { <td>{cell}</td> });
    view! { <tr data-key=key>{cells.collect_view()}</tr> }.into_any()
}

/// Scrolls sideways where it does not fit, from the keyboard too.
pub(crate) fn scrolling(label: &str, content: impl IntoAny) -> AnyView {
    view! { <div class="scroll" role="group" tabindex="0" aria-label=label.to_owned()>{content.into_any()}</div> }
        .into_any()
}

pub(crate) fn panel(title: &str, content: impl IntoAny) -> AnyView {
    view! { <section class="panel"><h2>{title.to_owned()}</h2>{content.into_any()}</section> }
        .into_any()
}

/// A titled list of names and values. A name whose value is `None` is left out.
pub(crate) fn facts<V: Into<Option<String>>>(
    title: &str,
    lines: impl IntoIterator<Item = (&'static str, V)>,
) -> AnyView {
    let known = lines.into_iter().filter_map(|(name, value)| Some((name, fact(value.into()?))));
    panel(title, definitions(known))
}

/// A value, in a fixed width if it is a hash.
pub(crate) fn fact(value: String) -> AnyView {
    let is_hash = value.len() >= 32 && value.bytes().all(|c| c.is_ascii_hexdigit());
    if is_hash { hash(value) } else { value.into_any() }
}

pub(crate) fn definitions(lines: impl IntoIterator<Item = (&'static str, AnyView)>) -> AnyView {
    let lines = lines.into_iter().map(|(name, value)| view! { <dt>{name}</dt><dd>{value}</dd> });
    view! { <dl>{lines.collect_view()}</dl> }.into_any()
}

impl Window {
    pub(crate) fn pager(&self, selection: &Selection) -> Option<AnyView> {
        let to = |page: usize, text: &'static str| {
            let href =
                (1..=self.pages).contains(&page).then(|| selection.with("page", &page.to_string()));
            view! { <a class="button" data-in-place href=href>{text}</a> }
        };
        let place = format!("Page {} of {}", self.page + 1, grouped(self.pages as u64));
        (self.pages > 1).then(|| {
            view! { <p class="pager">{to(self.page, "Previous")}<span>{place}</span>{to(self.page + 2, "Next")}</p> }
                .into_any()
        })
    }
}
