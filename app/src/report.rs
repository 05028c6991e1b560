//! A run for a person: its progress, its counts, what it changed, and where it went.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use congruence_collector::{Collected, Delivered, Progress, Remote, Review};
use congruence_schema::{Change, Outcome, Summary, WaiverStanding, WaiverState};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::output;
use crate::verbs::backends;

/// How many cells of one kind a report spells out.
const LISTED: usize = 20;

/// All that is said of one run.
#[derive(Serialize)]
pub struct Report<'a> {
    #[serde(flatten)]
    pub collected: &'a Collected,
    #[serde(flatten)]
    pub review: &'a Review,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub push: Option<&'a Delivered>,
}

impl Report<'_> {
    pub fn print(&self, json: bool) -> std::io::Result<()> {
        output::result(json, self, || {
            let mut lines = vec![run(self.collected).trim_end().to_owned()];
            lines.extend(listed(self.review.changes.iter().map(change)));
            lines.extend(listed(self.review.waivers.iter().map(waiver)));
            lines.join("\n")
        })
    }
}

pub fn change(change: &Change) -> String {
    output::line(change.kind.as_str(), &change.sentence())
}

pub fn waiver(standing: &WaiverStanding) -> String {
    let title = match standing.state {
        WaiverState::Active => "waived".to_owned(),
        state => format!("waiver {state}"),
    };
    output::line(&title, &standing.sentence())
}

/// The first lines, and how many more there are.
pub fn listed(mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut first: Vec<String> = lines.by_ref().take(LISTED).collect();
    first.extend(match lines.count() {
        0 => None,
        more => Some(format!("and {more} more; --json lists them all")),
    });
    first
}

/// Says what a server took, and why it did not take the rest.
pub fn pushed(remote: &Remote, Delivered { delivered, queued, problems, .. }: &Delivered) {
    if !delivered.is_empty() {
        output::note(format_args!("Pushed {} to {remote}.", output::count(delivered.len(), "run")));
    }
    problems.iter().for_each(|problem| output::note(format_args!("warning: {problem}")));
    if !queued.is_empty() {
        let runs = output::count(queued.len(), "run");
        output::note(format_args!("Still queued in the ledger, for the next push: {runs}."));
    }
}

/// A progress bar, or a line for each quarter where stderr is no terminal.
#[derive(Default)]
pub struct Meter {
    bar: RefCell<Option<ProgressBar>>,
    quarters: Cell<Option<u64>>,
}

impl Meter {
    pub fn show(&self, Progress { done, planned }: Progress) {
        let mut bar = self.bar.borrow_mut();
        let bar = bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("Collecting {bar:30} {pos}/{len} {wide_msg}");
            ProgressBar::new(planned).with_style(style.expect("the template is well formed"))
        });
        bar.set_position(done.len() as u64);
        bar.set_message(done.last().map(|last| last.cell.finding.subject()).unwrap_or_default());
        let reached = (4 * done.len() as u64).checked_div(planned);
        if bar.is_hidden() && self.quarters.replace(reached) != reached {
            output::note(format_args!("Collecting {}/{planned}", done.len()));
        }
    }

    /// Takes the bar off the screen, until there is more progress.
    pub fn clear(&self) {
        self.quarters.take();
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }
}

/// What is red, the counts, and what they were measured on.
fn run(Collected { run, cells }: &Collected) -> String {
    let red: Vec<_> = cells.iter().filter(|recorded| recorded.outcome >= Outcome::Error).collect();
    let mut lines = Vec::new();
    for recorded in red.iter().take(LISTED) {
        let finding = &recorded.cell.finding;
        lines.push(format!("{}  {}: {}", finding.status(), finding.subject(), finding.sentence()));
        let first = finding.runtime().and_then(|cell| cell.verdict.causes.first());
        lines.extend(first.map(|first| {
            format!("      {} ({}): {}", first.cause, first.confidence, first.evidence)
        }));
    }
    if red.len() > LISTED {
        lines.push(format!("and {} more; --json lists every cell", red.len() - LISTED));
    }

    let n = Summary::of(cells);
    let within_tolerance = match n.vendor_tolerance {
        0 => "within tolerance".to_owned(),
        count => format!("within tolerance ({count} only within a vendor's)"),
    };
    let mut counts = |title: &str, counts: &[(u64, &str)]| {
        lines.extend(output::fact(title, &output::counted(None, counts)));
    };
    counts(
        "against the oracle",
        &[
            (n.bit_identical, "bit-identical"),
            (n.within_tolerance, &within_tolerance),
            (n.inconclusive, "inconclusive"),
            (n.failed, "failed"),
            (n.errors, "errors"),
            (n.skipped, "skipped"),
        ],
    );
    counts(
        "against truth",
        &[
            (n.matched, "matched"),
            (n.improved, "improved"),
            (n.comparable, "comparable"),
            (n.inaccurate, "inaccurate"),
            (n.unmeasured, "unmeasured"),
            (n.outside_bound, "outside the bound"),
        ],
    );
    counts(
        "migration",
        &[
            (n.migration_identical, "byte-identical"),
            (n.migration_equivalent, "equivalent"),
            (n.migration_changed, "changed"),
            (n.migration_errors, "errors"),
        ],
    );
    counts(
        "population",
        &[(n.floats_compared, "floats compared"), (n.under_exercised, "under-exercised")],
    );

    let runtime = cells.iter().filter_map(|recorded| recorded.cell.finding.runtime());
    let oracles: BTreeSet<_> = (runtime.filter(|cell| cell.oracle != "reference"))
        .filter_map(|cell| Some((&cell.oracle, cell.oracle_version.as_ref()?)))
        .collect();
    lines
        .extend(oracles.iter().map(|(name, version)| format!("{:<21}{name}: {version}", "oracle")));

    let seconds = run.active_at.duration_since(run.opening.started_at).as_secs_f64();
    lines.push(format!("{:<21}{}, seed {}, {seconds:.1} s", "run", run.id, run.opening.seed));
    lines.push(run.opening.backends.iter().map(|it| backends::describe(it, None)).collect());
    lines.join("\n")
}
