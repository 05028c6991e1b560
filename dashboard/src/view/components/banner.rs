//! What is read from across the room: whether anything broke, the counts, and the age of the data.

use std::collections::BTreeSet;

use congruence_schema::{
    CellState, ChangeKind, Group, Outcome, Overview, STALE_AFTER, Summary, grouped,
};
use leptos::prelude::*;

use super::age::Age;
use super::headline::headline;
use super::table::{counted, em, listed};
use crate::model::live_snapshot::{LiveSnapshot, Since};
use crate::model::selection::{Selection, link};

/// How many ops are named.
const NAMED: usize = 3;

pub(crate) fn banner(
    cells: &Overview,
    summary: &Summary,
    selection: &Selection,
    live: &LiveSnapshot,
) -> AnyView {
    view! {
        <div class="banner" data-key="banner">
            {news(cells, selection, live)}
            {headline(cells, &live.overview, summary)}
            {age(cells, summary)}
        </div>
    }
    .into_any()
}

/// It is never green, since cells may be amber or waived when nothing broke.
fn news(cells: &Overview, selection: &Selection, live: &LiveSnapshot) -> AnyView {
    let (all, groups) = (cells.cells(), &cells.by_host);
    let of_kind = |kind| cells.count(|it| it.change() == Some(kind));
    let (broke, broken) = (cells.count(CellState::broke), cells.count(CellState::is_broken));
    let (failing, stale) =
        (cells.count(CellState::needs_attention), cells.count(CellState::is_stale));
    let drifted = of_kind(ChangeKind::Drift);
    let shown: BTreeSet<&str> = groups.iter().map(|it| &*it.place.collector).collect();
    let silent = live.collectors.iter().filter(|it| it.silent && shown.contains(&*it.name)).count();
    let reporting: BTreeSet<&str> = live.collectors.iter().map(|it| &*it.name).collect();
    let is_overdue = |it: &&Group| {
        it.state.is_stale() && !it.is_claimed() && reporting.contains(&*it.place.collector)
    };
    let overdue: u64 = groups.iter().filter(is_overdue).map(Group::cells).sum();
    let checked = cells.count(|it| it.outcome != Outcome::Skipped && !it.is_stale());
    let unfinished = live.unfinished(cells);

    let (tone, words) = match live.since() {
        _ if broke > 0 => ("alarm", format!("▼ {} broke", grouped(broke))),
        _ if all == 0 => ("calm", "No cells".to_owned()),
        _ if broken > 0 && stale < all => ("alarm", format!("{} still broken", grouped(broken))),
        _ if stale == all => ("doubt", "Out of date".to_owned()),
        _ if checked == 0 => ("doubt", "Nothing ran".to_owned()),
        _ if silent > 0 => ("doubt", format!("{} silent", counted(silent, "host"))),
        _ if unfinished.iter().any(|run| !run.is_collecting(live.now)) => {
            ("doubt", "Run cut short".to_owned())
        }
        _ if failing > 0 => ("alarm", format!("{} failing", grouped(failing))),
        _ if drifted > 0 => ("doubt", format!("{} drifted", grouped(drifted))),
        _ if !unfinished.is_empty() => ("calm", "Collecting…".to_owned()),
        _ if !live.incomplete_groups.is_empty() => ("doubt", "Shards missing".to_owned()),
        None => ("calm", "First results".to_owned()),
        // Nobody knows whether these broke.
        Some(_) if overdue > 0 => ("doubt", format!("{} not rerun", grouped(overdue))),
        Some(_) => ("calm", "Nothing broke".to_owned()),
    };
    let is_old = |at| at < live.now - STALE_AFTER;
    let broke_long_ago = groups.iter().any(|it| it.state.broke() && is_old(it.oldest));
    let since = match live.since() {
        Some(_) if groups.iter().all(|it| is_old(it.newest)) || broke_long_ago => {
            "As of the last run"
        }
        Some(_) if broke == 0 && broken + failing > 0 => "Not mended yet",
        Some(Since::LastNight) => "Since last night",
        Some(Since::FirstRun) => "Since the first run",
        None if broke > 0 => "Since the first run",
        None => "No earlier run to compare",
    };
    let is_named = |it: CellState| match broke {
        0 => tone == "alarm" && (it.is_broken() || (broken == 0 && it.needs_attention())),
        _ => it.broke(),
    };
    let names: BTreeSet<_> =
        cells.by_op.iter().filter(|it| is_named(it.state)).map(Group::name).collect();
    let mut named = listed(names.iter().take(NAMED));
    if names.len() > NAMED {
        named += &format!(" and {} more", names.len() - NAMED);
    }
    let within = |name: &'static str| {
        let kept = selection.choices().filter(|(other, _)| *other != name);
        link("/", kept.chain([(name, "1")])) + "#cells"
    };
    let figures = [
        (broken - broke, "still broken", "failed", "changed"),
        (failing, "failing", "failed", "open"),
        (drifted, "drifted", "close", "changed"),
        (of_kind(ChangeKind::Recovery), "recovered", "", "changed"),
        (cells.count(|it| it.waived), "waived", "", "open"),
    ];
    let figure = |(count, what, class, switch): (u64, &str, &'static str, _)| {
        let text = format!("{} {what}", grouped(count));
        (count > 0 && text != words)
            .then(|| view! { <li><a class=class href=within(switch)>{text}</a></li> })
    };
    let figures = figures.into_iter().filter_map(figure).collect_view();
    let href = (broken + failing + drifted > 0)
        .then(|| within(if broken == 0 && failing > 0 { "open" } else { "changed" }));
    view! {
        <section id="news" class=format!("news {tone}")>
            <h2>{since}{selection.narrows().then_some(", in this selection")}</h2>
            <p class="words"><a href=href data-spoken>{words}</a></p>
            {(!named.is_empty()).then(|| view! { <p class="named">{named}</p> })}
            <ul>{figures}</ul>
        </section>
    }
    .into_any()
}

fn age(cells: &Overview, summary: &Summary) -> AnyView {
    let stale = cells.count(CellState::is_stale);
    let newest = match summary.newest {
        Some(at) => view! { <h2>"Newest cell "</h2><p class="words"><Age at stale={stale == cells.cells()} /></p> }.into_any(),
        None => view! { <h2>"Age"</h2><p class="words"><span class="age stale">"unknown"</span></p> }.into_any(),
    };
    let oldest = summary.oldest.map(|at| view! { <li>"oldest "<Age at /></li> });
    let warning = |count: u64, words: String| (count > 0).then(|| view! { <li>{em(words)}</li> });
    let stale = warning(stale, format!("{} stale", grouped(stale)));
    let undated =
        warning(summary.age_unknown, format!("age unknown for {}", grouped(summary.age_unknown)));
    view! { <section id="newest" class="freshness">{newest}<ul>{oldest}{stale}{undated}</ul></section> }
        .into_any()
}
