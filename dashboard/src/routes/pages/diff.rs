//! `/diff`: what changed between two runs.

use std::collections::HashSet;

use axum::extract::Query;
use congruence_schema::{
    Change, ChangeKind, Outcome, Run, UnknownName, changes, environment_changes, grouped,
};
use leptos::prelude::*;

use super::{Answer, run_named};
use crate::routes::state::{Parameters, State};
use crate::view::components::changes::{change_list, differences};
use crate::view::components::filters::select;
use crate::view::components::links::{self, downloads};
use crate::view::components::notices::notice;
use crate::view::components::run;
use crate::view::components::shell::{Page, Refresh, lead, next_step};
use crate::view::components::table::{counted, panel};

/// How many runs the menus offer, and how many changes of each kind are listed.
const OFFERED: u32 = 100;
const LISTED: usize = 100;

pub(crate) async fn page(state: State, Query(query): Parameters) -> Answer {
    let (ledger, mut chosen) = (&state.ledger, [None, None]);
    for (name, value) in query.iter().filter(|(name, value)| !value.is_empty() && name != "theme") {
        let sides = ["before", "after"];
        let unknown = || UnknownName::new("parameter", name, sides);
        let side = sides.iter().position(|it| it == name).ok_or_else(unknown)?;
        chosen[side] = Some(run_named(ledger, value).await?);
    }
    let latest = ledger.runs(None, OFFERED).await?;
    let last = latest.iter().find(|it| it.finished_at.is_some()).or(latest.first());
    let successor = match last.filter(|_| chosen[1].is_none()) {
        Some(last) => ledger.successor(last).await?,
        None => None,
    };
    let Some(after) = chosen[1].as_ref().or(successor.as_ref()).or(last) else {
        return Ok(Page::new("Diff", Refresh::Eager).render(next_step));
    };
    let later = ledger.cells_of(after).await?;
    let before = match &chosen[0] {
        Some(run) => Some(run.clone()),
        None => ledger.comparable_run(after, &later).await?,
    };
    let Some(before) = before else {
        return Ok(Page::new("Diff", Refresh::Steady).render(|| view! {
            {lead("Diff", view! { "Run "{links::run(after.id)}" has no run before it with the same cells." }, ())}
            {menus(&latest, &chosen)}
            <p class="panel nothing">"There is nothing to compare yet. Collect again, or pick another run."</p>
        }));
    };
    let runs = [&before, after].map(|run| (run.id, run.clone())).into();
    let changes = changes(&ledger.cells_of(&before).await?, &later, &runs);
    let changed: HashSet<_> = changes.iter().map(|it| it.key).collect();
    let unchanged = later.iter().filter(|it| !changed.contains(&it.key)).count();
    Ok(Page::new("Diff", Refresh::Steady).render(|| {
        let side = |it: &Run| view! { {links::run(it.id)}{format!(" ({}, ", it.opening.collector)}{run::state(it)}")" };
        let ids = [before.id, after.id].map(|id| id.to_string());
        let passed_over = latest.first().filter(|it| chosen[1].is_none() && it.id != after.id && it.finished_at.is_none()).map(|it| {
            notice("A later run has not finished.", view! { {links::run(it.id)}": "{run::state(it)} })
        });
        let about = view! { "From "{side(&before)}" to "{side(after)}". Cells are paired by key." };
        view! {
            {lead("Diff", about, downloads(ids.iter().map(|id| ("run", &**id))))}
            {menus(&latest, &chosen)}
            <div class="notices">{passed_over}{caveats([&before, after], chosen[0].is_some())}</div>
            {comparison([&before, after], &changes, unchanged)}
        }
    }))
}

fn menus(latest: &[Run], chosen: &[Option<Run>; 2]) -> AnyView {
    let menu = |names, chosen: Option<&Run>| {
        let older = chosen.filter(|run| latest.iter().all(|it| it.id != run.id));
        let options = latest.iter().chain(older).map(|it| (it.id.to_string(), run::title(it)));
        select(names, Some("wide"), options, chosen.map(|run| run.id.to_string()).as_deref())
    };
    view! {
        <form class="filters" data-key="filters" autocomplete="off" aria-label="The runs to compare">
            {menu(["before", "Before", "The comparable run before it"], chosen[0].as_ref())}
            {menu(["after", "After", "The last run"], chosen[1].as_ref())}
            <button class="apply" type="submit">"Compare"</button>
        </form>
    }
    .into_any()
}

/// The default earlier run is the earlier one, even where a wrong clock dated it later.
fn caveats([before, after]: [&Run; 2], was_chosen: bool) -> Vec<AnyView> {
    let (old, new) = (&before.opening, &after.opening);
    let mut all = Vec::new();
    let mut say = |lead, rest: &'static str| all.push(notice(lead, rest));
    if before.finished_at.and(after.finished_at).is_none() {
        say("A run is unfinished.", "Cells that it did not reach have not passed.");
    }
    if old.collector != new.collector {
        let so = "A key names its collector, so no cell has a partner.";
        say("These are two collectors’ runs.", so);
    }
    if old.seed != new.seed {
        let so = "Other inputs give other bits, so only a move into or out of red is shown.";
        say("The seeds differ.", so);
    }
    if was_chosen && old.started_at > new.started_at {
        say("“Before” is the later run.", "Regressions and recoveries have changed places.");
    }
    all
}

fn comparison([before, after]: [&Run; 2], changes: &[Change], unchanged: usize) -> AnyView {
    let shared = environment_changes(&before.opening, &after.opening);
    let of = |kind| {
        let mut all: Vec<&Change> = changes.iter().filter(|it| it.kind == kind).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.after.as_ref().map(|side| side.outcome)));
        all
    };
    let is_red = |it: &Change| it.after.as_ref().is_some_and(|side| side.outcome >= Outcome::Error);
    let is_grave = |all: &[&Change]| {
        all.iter().any(|it| it.kind.is_worse() || (it.kind == ChangeKind::Added && is_red(it)))
    };
    let count = |&kind: &ChangeKind| {
        let all = of(kind);
        let class = match kind {
            _ if all.is_empty() => "zero",
            _ if is_grave(&all) => "failed",
            ChangeKind::Drift => "close",
            _ => "neutral",
        };
        view! { <li class=class title=kind.meaning()><strong>{grouped(all.len() as u64)}</strong>" "<span>{kind.as_str()}</span></li> }
    };
    let section = |&kind: &ChangeKind| {
        let all = of(kind);
        let more = (all.len() > LISTED).then(|| {
            let line = format!("congruence diff {:.8} {:.8} --json", before.id.to_string(), after.id.to_string());
            view! { <p class="aside">{format!("These are the first {LISTED}. ")}<code>{line}</code>" lists them all."</p> }
        });
        let open = kind < ChangeKind::Added || is_grave(&all);
        (!all.is_empty()).then(|| view! {
            <details class="panel" data-key=kind.as_str() open=open>
                <summary><h2>{format!("{kind}: {}", counted(all.len(), "key"))}</h2><span class="aside">{kind.meaning()}</span></summary>
                {change_list(kind.as_str(), &all[..all.len().min(LISTED)], &shared)}
                {more}
            </details>
        })
    };
    let environment = match shared.is_empty() {
        true => view! { <p>"The host, the build, the devices and the seed are the same."</p> }
            .into_any(),
        false => differences(&shared),
    };
    view! {
        <div class="panels">
            <section class="panel card">
                <h2>"Keys"</h2>
                <ul>{ChangeKind::ALL.iter().map(count).collect_view()}<li><strong>{grouped(unchanged as u64)}</strong>" "<span>"unchanged"</span></li></ul>
            </section>
            {panel("What changed around them", environment)}
        </div>
        {ChangeKind::ALL.iter().map(section).collect_view()}
    }
    .into_any()
}
