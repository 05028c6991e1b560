//! The search box and the filters. It is a plain form, so its state is the URL.

use std::collections::BTreeSet;

use congruence_schema::{Outcome, RecordedCell, RuntimeCell};
use leptos::prelude::*;

use super::mark;
use crate::model::selection::{MAX_SEARCH, Selection, is_chooser};

type Read = fn(&RuntimeCell) -> Option<&str>;

/// Each menu's parameter and label, and where its values come from. The verdicts are a fixed set.
const MENUS: [(&str, &str, Read); 6] = [
    ("backend", "Backend", |it| Some(it.backend.as_str())),
    ("device", "Device", |it| it.device.as_deref()),
    ("dtype", "Dtype", |it| Some(it.dtype?.as_str())),
    ("oracle", "Oracle", |it| Some(&it.oracle)),
    ("outcome", "Verdict", |_| None),
    ("cause", "Cause", |it| Some(&it.verdict.causes.first()?.cause)),
];

/// The menus offer the values that `cells` have. Only current cells can have changed since last night.
pub(crate) fn filters(cells: &[RecordedCell], are_current: bool, selection: &Selection) -> AnyView {
    let first =
        |name: &str| selection.pairs().find(|(other, _)| *other == name).map(|(_, value)| value);
    let menu = |(name, label, read): (&'static str, &'static str, Read)| {
        let found = cells.iter().filter_map(|it| read(it.cell.finding.runtime()?));
        let found: BTreeSet<&str> = found.chain(first(name)).collect();
        let options: Vec<(&str, &str)> = match name {
            "outcome" => {
                Outcome::ALL.iter().rev().map(|&it| (it.as_str(), mark::word(it))).collect()
            }
            _ => found.into_iter().map(|it| (it, it)).collect(),
        };
        let option = |(value, text): (&str, &str)| {
            let selected = first(name) == Some(value);
            view! { <option value=value.to_owned() data-key=value.to_owned() selected=selected>{text.to_owned()}</option> }
        };
        view! {
            <label class=first(name).map(|_| "chosen")>
                <span>{label}</span>
                <select name=name><option value="">"any"</option>{options.into_iter().map(option).collect_view()}</select>
            </label>
        }
    };
    let switch = |name: &'static str, label: &'static str, meaning: &'static str, checked: bool| {
        view! { <label class="switch" title=meaning><input type="checkbox" name=name value="1" checked=checked />{label}</label> }
    };
    let has_control = |(name, value): &(&str, &str)| {
        ["q", "open", "changed", "page"].contains(name)
            || (MENUS.iter().any(|(menu, ..)| menu == name) && first(name) == Some(value))
    };
    let carried = selection.pairs().filter(|pair| !has_control(pair)).map(|(name, value)| {
        let chip = is_chooser(name).then(|| {
            let (href, label) = (selection.without((name, value)), format!("Remove {name}: {value}"));
            view! { <a class="button chip" data-in-place href=href aria-label=label>{format!("{name}: {value} ×")}</a> }
        });
        view! { <span data-key=format!("{name}={value}")><input type="hidden" name=name.to_owned() value=value.to_owned() />{chip}</span> }
    });
    view! {
        <form class="filters" role="search" data-key="filters" autocomplete="off">
            <label class="search">
                <span>"Search"</span>
                <input type="search" name="q" value=selection.search.clone() maxlength=MAX_SEARCH spellcheck="false" placeholder="op, kernel, shape, owner, id" aria-keyshortcuts="/" />
            </label>
            {MENUS.map(menu).collect_view()}
            {switch("open", "Open only", "Cells that ran and are not green", selection.open)}
            {(are_current || selection.changed).then(|| switch("changed", "Changed only", "Cells that differ from last night’s", selection.changed))}
            <button class="apply" type="submit">"Apply"</button>
            <span class="carried">
                {carried.collect_view()}
                {selection.narrows().then(|| view! { <a data-in-place data-key="clear" href="?">"Clear"</a> })}
            </span>
        </form>
    }
    .into_any()
}
