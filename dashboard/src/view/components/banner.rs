//! What is read from across the room: whether anything broke, the counts, and the age of the data.

use std::collections::BTreeSet;

use congruence_schema::{ChangeKind, Outcome, RecordedCell, STALE_AFTER, Summary, grouped};
use leptos::prelude::*;

use super::age::Age;
use super::headline::headline;
use super::table::{counted, em, listed};
use crate::model::current::Since;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::{Selection, link};

/// How many ops are named.
const NAMED: usize = 3;

pub(crate) fn banner(
    cells: &[&RecordedCell],
    summary: &Summary,
    selection: &Selection,
    live: &LiveSnapshot,
) -> AnyView {
    view! {
        <div class="banner" data-key="banner">
            {news(cells, selection, live)}
            {headline(cells, live.cells(), summary, live)}
            {age(cells, summary, live)}
        </div>
    }
    .into_any()
}

/// It is never green, since cells may be amber or waived when nothing broke.
fn news(cells: &[&RecordedCell], selection: &Selection, live: &LiveSnapshot) -> AnyView {
    let count =
        |admits: &dyn Fn(&RecordedCell) -> bool| cells.iter().filter(|it| admits(it)).count();
    let of_kind = |kind| count(&|it| live.change(it).is_some_and(|change| change.kind == kind));
    let broke: Vec<_> = cells.iter().filter(|it| live.broke(it)).collect();
    let (failing, broken) =
        (count(&|it| live.needs_attention(it)), count(&|it| live.is_broken(it)));
    let (drifted, stale) = (of_kind(ChangeKind::Drift), count(&|it| live.is_stale(it)));
    let shown: BTreeSet<&str> = cells.iter().map(|it| &*it.cell.collector).collect();
    let silent = live.collectors.iter().filter(|it| it.silent && shown.contains(&*it.name)).count();
    let reports =
        |it: &RecordedCell| live.collectors.iter().any(|known| known.name == it.cell.collector);
    let overdue =
        count(&|it| live.is_stale(it) && it.cell.finding.claim().is_none() && reports(it));
    let checked = count(&|it| it.outcome != Outcome::Skipped && !live.is_stale(it));
    let unfinished = live.unfinished(cells);
    let number = |count: usize| grouped(count as u64);

    let (tone, words) = match live.current.recent.since {
        _ if !broke.is_empty() => ("alarm", format!("▼ {} broke", number(broke.len()))),
        _ if cells.is_empty() => ("calm", "No cells".to_owned()),
        _ if broken > 0 && stale < cells.len() => {
            ("alarm", format!("{} still broken", number(broken)))
        }
        _ if stale == cells.len() => ("doubt", "Out of date".to_owned()),
        _ if checked == 0 => ("doubt", "Nothing ran".to_owned()),
        _ if silent > 0 => ("doubt", format!("{} silent", counted(silent, "host"))),
        _ if unfinished.iter().any(|run| !run.is_collecting(live.now)) => {
            ("doubt", "Run cut short".to_owned())
        }
        _ if failing > 0 => ("alarm", format!("{} failing", number(failing))),
        _ if drifted > 0 => ("doubt", format!("{} drifted", number(drifted))),
        _ if !unfinished.is_empty() => ("calm", "Collecting…".to_owned()),
        _ if !live.current.incomplete_groups.is_empty() => ("doubt", "Shards missing".to_owned()),
        None => ("calm", "First results".to_owned()),
        // Nobody knows whether these broke.
        Some(_) if overdue > 0 => ("doubt", format!("{} not rerun", number(overdue))),
        Some(_) => ("calm", "Nothing broke".to_owned()),
    };
    let is_old = |it: &&RecordedCell| it.cell.measured_at < live.now - STALE_AFTER;
    let since = match live.current.recent.since {
        Some(_) if cells.iter().all(is_old) || broke.iter().copied().any(is_old) => {
            "As of the last run"
        }
        Some(_) if broke.is_empty() && broken + failing > 0 => "Not mended yet",
        Some(Since::LastNight) => "Since last night",
        Some(Since::FirstRun) => "Since the first run",
        None if !broke.is_empty() => "Since the first run",
        None => "No earlier run to compare",
    };
    let is_named = |it: &&&RecordedCell| match broke.is_empty() {
        true => {
            tone == "alarm" && (live.is_broken(it) || (broken == 0 && live.needs_attention(it)))
        }
        false => live.broke(it),
    };
    let names: BTreeSet<_> =
        cells.iter().filter(is_named).map(|it| it.cell.finding.name()).collect();
    let mut named = listed(names.iter().take(NAMED));
    if names.len() > NAMED {
        named += &format!(" and {} more", names.len() - NAMED);
    }
    let within = |name: &'static str| {
        let kept = selection.choices().filter(|(other, _)| *other != name);
        link("/", kept.chain([(name, "1")])) + "#cells"
    };
    let figures = [
        (broken - broke.len(), "still broken", "failed", "changed"),
        (failing, "failing", "failed", "open"),
        (drifted, "drifted", "close", "changed"),
        (of_kind(ChangeKind::Recovery), "recovered", "", "changed"),
        (count(&|it| live.is_waived(it)), "waived", "", "open"),
    ];
    let figure = |(count, what, class, switch): (usize, &str, &'static str, _)| {
        let text = format!("{} {what}", number(count));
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

fn age(cells: &[&RecordedCell], summary: &Summary, live: &LiveSnapshot) -> AnyView {
    let stale = cells.iter().filter(|it| live.is_stale(it)).count();
    let newest = match summary.newest {
        Some(at) => view! { <h2>"Newest cell "</h2><p class="words"><Age at stale={stale == cells.len()} /></p> }.into_any(),
        None => view! { <h2>"Age"</h2><p class="words"><span class="age stale">"unknown"</span></p> }.into_any(),
    };
    let oldest = summary.oldest.map(|at| view! { <li>"oldest "<Age at /></li> });
    let warning = |count: u64, words: String| (count > 0).then(|| view! { <li>{em(words)}</li> });
    let stale = warning(stale as u64, format!("{} stale", grouped(stale as u64)));
    let undated =
        warning(summary.age_unknown, format!("age unknown for {}", grouped(summary.age_unknown)));
    view! { <section id="newest" class="freshness">{newest}<ul>{oldest}{stale}{undated}</ul></section> }
        .into_any()
}
