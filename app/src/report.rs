//! A run for a person: its counts, what it changed, and where it went.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use congruence_collector::{Collected, Delivered, DeviceReport, Remote, Review};
use congruence_numerics::element_value;
use congruence_schema::{
    BackendReport, CLOCK_SKEW, Cell, Change, Finding, Id, Pace, RecordedCell, Summary,
    WaiverStanding, WaiverState,
};
use serde::Serialize;

use crate::gate::Ruling;
use crate::markdown::Page;
use crate::{digest, output};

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
        let cells = self.collected.cells.iter().map(|it| &it.cell);
        let redated = cells.filter(|it| it.order() > it.measured_at + CLOCK_SKEW);
        if let Some(at) = redated.map(Cell::order).max() {
            tracing::warn!(
                "this run replaces cells that are dated as late as {at:.0}, so this host's clock is wrong, or was"
            );
        }
        output::result(json, self, || {
            let mut lines = vec![run(self.collected, self.review).trim_end().to_owned()];
            lines.extend(listed(self.review.changes.iter().map(change)));
            let still_broken = |it: &Change| output::line("still broken", &it.sentence());
            lines.extend(listed(self.still_broken().map(still_broken)));
            lines.extend(listed(self.review.waivers.iter().map(waiver)));
            lines.join("\n")
        })
    }

    /// For `--markdown`.
    pub fn summary(&self, title: &str, ruling: Option<&Ruling>) -> Page {
        let (Collected { run, cells }, review) = (self.collected, self.review);
        let mut page = Page::new(title, ruling.map(Ruling::passes), &digest::counts(cells));
        let mut told = HashSet::new();
        if let Some(Ruling { offenders, unchecked, .. }) = ruling {
            page.cells("What fails the gate", offenders.iter().copied());
            page.list("What was not checked", unchecked.iter().map(|it| ("gate", it.clone())));
            told.extend(offenders.iter().map(|it| it.id));
        }
        let others = || cells.iter().filter(|it| it.is_failing() && !told.contains(&it.id));
        let title = if ruling.is_some() { "Failing, but waived or known" } else { "Failing" };
        page.cells(title, others().filter(|it| it.is_alarming()));
        page.changes("Changed since the last run", &review.changes);
        page.changes("Still broken", self.still_broken());
        page.list("Waivers", review.waivers.iter().map(|it| (it.state.as_str(), it.sentence())));
        let findings = || cells.iter().map(|it| &it.cell.finding);
        page.list("Sweeps", findings().filter_map(|it| Some((it.status(), swept(it)?))));
        page.list("Timing", timings(findings()).into_iter().map(|(pace, it)| (pace.as_str(), it)));
        page.cells("Findings about the platform", others().filter(|it| it.is_platform_finding()));
        let queued = self.push.filter(|it| !it.queued.is_empty());
        page.list("Not pushed", queued.map(|it| ("queued", output::count(it.queued.len(), "run"))));
        page.run("The run", run);
        page
    }

    /// The keys that an earlier run broke, and this one left as they were.
    fn still_broken(&self) -> impl Iterator<Item = &Change> {
        let changed: HashSet<Id> = self.review.changes.iter().map(|it| it.key).collect();
        let broken = self.review.broken.iter();
        broken.filter(move |it| it.before.is_some() && !changed.contains(&it.key))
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
pub fn pushed(remote: &Remote, pushed: &Delivered) {
    let Delivered { delivered, queued, problems, .. } = pushed;
    if !delivered.is_empty() {
        tracing::info!("Pushed {} to {remote}.", output::count(delivered.len(), "run"));
    }
    if let Some(seconds) = pushed.clock_behind_seconds {
        tracing::warn!(
            "this host's clock is {} behind the server's, so its cells carry wrong dates\nhelp: set the clock",
            output::count(seconds / 60, "minute")
        );
    }
    problems.iter().for_each(|problem| tracing::warn!("{problem}"));
    if !queued.is_empty() {
        let runs = output::count(queued.len(), "run");
        tracing::info!("Still queued in the ledger, for the next push: {runs}.");
    }
}

/// A sweep's worst error, and where it is.
fn swept(finding: &Finding) -> Option<String> {
    let cell = finding.runtime()?;
    let (sweep, dtype) = (cell.verdict.sweep.as_ref()?, cell.dtype?);
    let worst = match (sweep.max_error_ulp, sweep.worst_inputs.first()) {
        (Some(ulps), Some(worst)) => {
            let [x, y] = [&worst.input, &worst.ours].map(|it| element_value(dtype, it));
            let error = if ulps.0.is_finite() { format!("{ulps} ULP") } else { "infinite".into() };
            let (input, truth) = (&worst.input, worst.truth.0);
            format!("worst error {error}, at x = {} ({input}): {} for {truth:?}", x?, y?)
        }
        (Some(_), None) => "every result is exact".to_owned(),
        (None, _) => format!("at most {} ULP from the oracle", cell.verdict.max_ulp?),
    };
    Some(format!("{}: {worst}", finding.subject()))
}

/// Each timing, the greatest loss first.
fn timings<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<(Pace, String)> {
    let with_timing = |it: &'a Finding| Some((it, it.runtime()?.verdict.timing.as_ref()?));
    let mut all: Vec<_> = findings.filter_map(with_timing).collect();
    all.sort_by(|(_, a), (_, b)| b.ratio.0.total_cmp(&a.ratio.0));
    all.iter()
        .map(|(it, timing)| (timing.pace, format!("{}: {}", it.subject(), timing.sentence())))
        .collect()
}

/// Those, and then how many of each kind there are.
fn timed<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<String> {
    let all = timings(findings);
    let mut lines = listed(all.iter().map(|it| it.1.clone()));
    let count = |pace| all.iter().filter(|it| it.0 == pace).count() as u64;
    let counts = [
        (count(Pace::Slower), "slower"),
        (count(Pace::WithinNoise), "inside the noise"),
        (count(Pace::Faster), "faster"),
    ];
    lines.extend(output::counts("timing", &counts));
    lines
}

/// What is red, the counts, and what they were measured on.
fn run(Collected { run, cells }: &Collected, review: &Review) -> String {
    let broken: HashSet<Id> = review.broken.iter().map(|it| it.key).collect();
    let failing = cells.iter().filter(|it| it.is_failing());
    let (platform, mut red): (Vec<&RecordedCell>, Vec<_>) =
        failing.partition(|it| it.is_platform_finding() && !broken.contains(&it.key));
    red.sort_by_cached_key(|recorded| Reverse(recorded.severity()));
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

    lines.extend(red.first().map(|worst| {
        output::line("evidence", &format!("congruence show {:.8}", worst.id.to_string()))
    }));
    if !platform.is_empty() {
        let count = output::count(platform.len(), "failing cell");
        let which = "of built-in native kernels; `congruence cells --variant native` lists them";
        lines.push(output::line("platform findings", &format!("{count} {which}")));
    }

    let findings = || cells.iter().map(|recorded| &recorded.cell.finding);
    lines.extend(findings().filter_map(|it| Some(format!("{}  {}", it.status(), swept(it)?))));
    lines.extend(timed(findings()));

    let n = Summary::of(cells);
    let within_tolerance = match n.vendor_tolerance {
        0 => "within tolerance".to_owned(),
        count => format!("within tolerance ({count} only within a vendor's)"),
    };
    let outcomes = [
        (n.bit_identical, "bit-identical"),
        (n.within_tolerance, &within_tolerance),
        (n.inconclusive, "inconclusive"),
        (n.failed, "failed"),
        (n.errors, "errors"),
        (n.skipped, "skipped"),
    ];
    let truth = [&digest::accuracy(&n)[..], &[(n.outside_bound, "outside the bound")]].concat();
    let texts = [
        (n.migration_identical, "byte-identical"),
        (n.migration_equivalent, "equivalent"),
        (n.migration_changed, "changed"),
        (n.migration_errors, "errors"),
    ];
    let floats = [(n.floats_compared, "floats compared"), (n.under_exercised, "under-exercised")];
    lines.extend(output::counts("against the oracle", &outcomes));
    lines.extend(output::counts("against truth", &truth));
    lines.extend(output::counts("migration", &texts));
    lines.extend(output::counts("population", &floats));

    let runtime = cells.iter().filter_map(|recorded| recorded.cell.finding.runtime());
    let oracles: BTreeSet<_> = (runtime.filter(|cell| cell.oracle != "reference"))
        .filter_map(|cell| Some((&cell.oracle, cell.oracle_version.as_ref()?)))
        .collect();
    lines
        .extend(oracles.iter().map(|(name, version)| format!("{:<21}{name}: {version}", "oracle")));

    let seconds = run.active_at.duration_since(run.opening.started_at).as_secs_f64();
    lines.push(format!("{:<21}{}, seed {}, {seconds:.1} s", "run", run.id, run.opening.seed));
    lines.push(run.opening.backends.iter().map(|it| backend(it, None)).collect());
    lines.join("\n")
}

/// Two lines: the device and its driver, or the reason and the remedy.
pub fn backend(report: &BackendReport, listed: Option<&DeviceReport>) -> String {
    let ready = if listed.is_none_or(|line| line.default) { "ready" } else { "on request" };
    let (state, first, second) = match (&report.device, &report.unavailable) {
        (Some(device), _) if device.software => {
            (ready, format!("{}, a software device", device.model), &device.driver)
        }
        (Some(device), _) => (ready, device.model.clone(), &device.driver),
        (None, Some(why)) => ("unavailable", why.reason.clone(), &why.help),
        (None, None) => return String::new(),
    };
    let name = listed.and_then(|line| line.id.as_deref()).unwrap_or(report.backend.as_str());
    format!("{name:<9}{state:<12}{first}\n{:<21}{second}\n", "")
}
