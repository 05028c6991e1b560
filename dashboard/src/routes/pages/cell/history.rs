//! A key's history, with equal runs together.

use std::collections::HashMap;
use std::sync::Arc;

use congruence_ledger::{Error, Ledger};
use congruence_schema::{ChangeKind, Id, RecordedCell, Stretch, Timeline, Trend, grouped};
use leptos::prelude::*;
use leptos::tachys::html::InertElement;
use parking_lot::Mutex;

use crate::view::charts;
use crate::view::components::changes::differences;
use crate::view::components::table::{aside, counted, or_dash};
use crate::view::components::{links, mark};

/// How many of the latest stretches are listed. The first bad one always is.
const LISTED: usize = 20;

/// The trend, in a few words.
fn in_short(timeline: &Timeline) -> String {
    match timeline.cells.len() {
        1 => "its first run".to_owned(),
        count => format!("{} ({})", timeline.trend(), counted(count, "run")),
    }
}

/// `shown` is the cell whose page this is.
fn history(timeline: &Timeline, shown: Id) -> AnyView {
    let (trend, first_bad) = (timeline.trend(), timeline.blamed());
    let newest_first = timeline.stretches.iter().rev().enumerate();
    let listed: Vec<_> =
        newest_first.filter(|(nth, it)| *nth < LISTED || Some(it.first) == first_bad).collect();
    let earlier = timeline.stretches.len() - listed.len();
    let earlier = (earlier > 0).then(|| counted(earlier, "earlier change"));
    let (class, words) = match trend {
        _ if timeline.cells.len() == 1 => ("", "Nothing came before this cell."),
        Trend::Steady | Trend::Recovered => ("", trend.meaning()),
        Trend::Regressed => ("failed", trend.meaning()),
        _ => ("close", trend.meaning()),
    };
    let items =
        listed.into_iter().map(|(_, it)| stretch(timeline, it, Some(it.first) == first_bad, shown));
    view! {
        <section id="history" class="panel" data-key="history">
            <h2>"History"</h2>
            <p class="trend"><b class=class>{format!("{}. ", in_short(timeline))}</b>{words}</p>
            <ol class="timeline">{items.collect_view()}</ol>
            {earlier.map(|it| aside(format!("Not listed: {it}. The audit download has every run.")))}
        </section>
    }
    .into_any()
}

fn stretch(timeline: &Timeline, it: &Stretch, is_first_bad: bool, shown: Id) -> AnyView {
    let cells = &timeline.cells[it.first..=it.last];
    let (first, last) = (&timeline.cells[it.first], &timeline.cells[it.last]);
    let when = |it: &RecordedCell| or_dash(it.cell.time().map(|at| at.strftime("%Y-%m-%d %H:%M")));
    let mut facts = vec![match cells.len() {
        1 => format!("1 run, {} UTC", when(first)),
        count => format!("{count} runs, {} to {} UTC", when(first), when(last)),
    }];
    facts.extend(it.max_ulp.map(|(least, most)| match least == most {
        true => format!("max {} ULP", grouped(most)),
        false => format!("max {} to {} ULP", grouped(least), grouped(most)),
    }));
    let [was, is] = [first, last].map(|it| it.cell.finding.output_sha256());
    facts.extend(is.filter(|_| is == was).map(|hash| format!("output {hash:.12}")));
    facts.extend(last.verdict().and_then(|it| it.causes.first()).map(|it| it.cause.clone()));

    let change = it.first.checked_sub(1).map(|at| &timeline.cells[at]).map(|before| {
        let what = match it.change {
            _ if is_first_bad => view! { <em>"First bad run"</em> }.into_any(),
            Some(ChangeKind::Added) => "Ran again".into_any(),
            kind => view! { <b>{kind.map_or("other result", ChangeKind::as_str)}</b> }.into_any(),
        };
        let around = match it.environment.is_empty() {
            true => aside("Nothing else that is recorded changed with it."),
            false => differences(&it.environment),
        };
        let href = format!("/diff?before={}&after={}", before.cell.run, first.cell.run);
        view! {
            <div class="transition">
                <p>{what}" at run "{links::run(first.cell.run)}" · "<a href=href>"all that changed in it"</a></p>
                {around}
            </div>
        }
    });
    let here = cells.iter().any(|it| it.id == shown).then(|| view! { " "<i>"this cell"</i> });
    view! {
        <li class=is_first_bad.then_some("first-bad") data-key=first.id.to_string()>
            <p>{mark::link(last)}" "<span>{facts.join(" · ")}</span>{here}</p>
            {change}
        </li>
    }
    .into_any()
}

/// How many of a key's runs its history reaches back.
const HISTORY: u32 = 365;

/// About the most that is kept, and what a migration cell takes of it.
const KEPT_BYTES: usize = 16 << 20;
const CELL_BYTES: usize = 2 << 10;

/// What pages show of their keys' histories, each kept until its key has another cell.
/// By the id of the cell whose page it is.
#[derive(Default)]
pub(crate) struct Pasts(Mutex<HashMap<Id, Arc<Past>>>);

pub(super) struct Past {
    /// The length of the history before it was read.
    length: u64,
    /// The trend, in a few words.
    pub in_short: String,
    chart: Option<String>,
    section: String,
    /// Oldest first, for a migration cell alone. A runtime cell's would take a megabyte.
    pub emitted: Vec<RecordedCell>,
}

impl Pasts {
    pub(super) async fn of(
        &self,
        cell: &RecordedCell,
        ledger: &Ledger,
    ) -> Result<Arc<Past>, Error> {
        let length = ledger.history_length(cell.key).await?;
        if let Some(past) = self.0.lock().get(&cell.id).filter(|past| past.length == length) {
            return Ok(past.clone());
        }
        let past = Arc::new(Past::new(cell, ledger.timeline(cell.key, HISTORY).await?, length));
        let mut all = self.0.lock();
        if all.values().map(|past| past.bytes()).sum::<usize>() > KEPT_BYTES {
            all.clear();
        }
        all.insert(cell.id, past.clone());
        Ok(past)
    }
}

impl Past {
    fn new(shown: &RecordedCell, timeline: Timeline, length: u64) -> Self {
        Self {
            length,
            in_short: in_short(&timeline),
            chart: charts::history(&timeline).map(RenderHtml::to_html),
            section: history(&timeline, shown.id).to_html(),
            emitted: shown.runtime().map_or(timeline.cells, |_| Vec::new()),
        }
    }

    pub(super) fn chart(&self) -> Option<InertElement> {
        self.chart.clone().map(InertElement::new)
    }

    pub(super) fn section(&self) -> InertElement {
        InertElement::new(self.section.clone())
    }

    fn bytes(&self) -> usize {
        let html = self.chart.as_ref().map_or(0, String::len) + self.section.len();
        html + self.emitted.len() * CELL_BYTES
    }
}
