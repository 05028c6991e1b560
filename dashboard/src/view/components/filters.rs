//! The search box and the filters. It is a plain form, so its state is the URL.

use std::collections::BTreeSet;

use congruence_schema::{Fields, Group, Outcome, Overview};
use leptos::prelude::*;

use super::mark;
use crate::model::selection::{MAX_SEARCH, Selection, is_chooser};

/// Each menu's parameter and label.
const MENUS: [(&str, &str); 6] = [
    ("backend", "Backend"),
    ("device", "Device"),
    ("dtype", "Dtype"),
    ("oracle", "Oracle"),
    ("outcome", "Verdict"),
    ("cause", "Cause"),
];

/// A menu for one parameter. Each option is a value and its text, and `blank` is the text of no value.
pub(crate) fn select<T: Into<String>>(
    [name, label, blank]: [&'static str; 3],
    class: Option<&'static str>,
    options: impl Iterator<Item = (T, T)>,
    chosen: Option<&str>,
) -> AnyView {
    let option = |(value, text): (T, T)| {
        let (value, text): (String, String) = (value.into(), text.into());
        let selected = chosen == Some(&value);
        view! { <option value=value.clone() data-key=value.clone() selected=selected>{text}</option> }
    };
    view! {
        <label class=class>
            <span>{label}</span>
            <select name=name><option value="">{blank}</option>{options.map(option).collect_view()}</select>
        </label>
    }
    .into_any()
}

/// The menus offer the values that `cells` have. Only current cells can have changed since last night.
pub(crate) fn filters(cells: &Overview, are_current: bool, selection: &Selection) -> AnyView {
    let menu = |(name, label)| {
        let chosen = selection.first(name);
        let options: Vec<(&str, &str)> = if name == "outcome" {
            Outcome::ALL.iter().rev().map(|&it| (it.as_str(), mark::word(it))).collect()
        } else {
            let mut found: BTreeSet<&str> = match name {
                "dtype" => {
                    cells.by_host.iter().flat_map(Group::dtypes).map(|it| it.as_str()).collect()
                }
                _ => cells.both().filter_map(|it| it.field(name)).collect(),
            };
            found.extend(chosen);
            found.into_iter().map(|it| (it, it)).collect()
        };
        select([name, label, "any"], chosen.map(|_| "chosen"), options.into_iter(), chosen)
    };
    let switch = |name: &'static str, label: &'static str, meaning: &'static str, checked: bool| {
        view! { <label class="switch" title=meaning><input type="checkbox" name=name value="1" checked=checked />{label}</label> }
    };
    let has_control = |(name, value): &(&str, &str)| {
        ["q", "open", "changed", "page"].contains(name)
            || (MENUS.iter().any(|(menu, ..)| menu == name) && selection.first(name) == Some(value))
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
