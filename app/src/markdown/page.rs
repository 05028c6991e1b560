//! A summary: its verdict, and then as much as fits. Only its titles are taken as Markdown.

use congruence_schema::{Change, Outcome, RecordedCell, Run};

use super::escape::{block, code, prose};
use crate::digest::{Problem, problems};
use crate::output::count;

/// A GitHub comment holds 65,536 characters. This leaves room for every section's title and count
/// of the rest, and for what a workflow adds.
const MAX_BYTES: usize = 50_000;

/// The most items in a section.
const PROBLEMS: usize = 10;
const LINES: usize = 20;

#[derive(derive_more::Display)]
#[display("{}", _0.replace("\n\n\n", "\n\n"))]
pub struct Page(String);

impl Page {
    /// `passes` is the gate's verdict, if there was a gate.
    pub fn new(verb: &str, passes: Option<bool>, counts: &str) -> Self {
        let verdict = match passes {
            Some(true) => "passed its gate",
            Some(false) => "FAILED its gate",
            None => "had no gate",
        };
        Self(format!("## Congruence {verb} {verdict}: {}\n", prose(counts)))
    }

    pub fn no_verdict(why: &str) -> Self {
        Self(format!("## Congruence has NO VERDICT\n\n{}\n", block(why)))
    }

    /// Cells with their causes. The worst of those that are alike stands for the others.
    pub fn cells<'a>(&mut self, title: &str, cells: impl IntoIterator<Item = &'a RecordedCell>) {
        self.section(title, &problems(cells), PROBLEMS, problem);
    }

    /// Sentences, each after a label.
    pub fn list<'a>(&mut self, title: &str, items: impl IntoIterator<Item = (&'a str, String)>) {
        let line = |(label, text): &(&str, String)| format!("- **{label}:** {}", prose(text));
        self.section(title, &Vec::from_iter(items), LINES, line);
    }

    pub fn changes<'a>(&mut self, title: &str, changes: impl IntoIterator<Item = &'a Change>) {
        self.list(title, changes.into_iter().map(|it| (it.kind.as_str(), it.sentence())));
    }

    /// What it takes to find or repeat a run, and where it ran.
    pub fn run(&mut self, title: &str, run: &Run) {
        let it = &run.opening;
        let state = if run.finished_at.is_none() { ", which is unfinished," } else { "" };
        let (id, name) = (run.id.to_string(), &it.collector);
        let facts = format!("{id:.8}{state} by {name}, profile {}, seed {}", it.profile, it.seed);
        let devices = it.backends.iter().map(|report| {
            let state = match &report.device {
                Some(device) if device.software => format!("{}, a software device", device.model),
                Some(device) => device.model.clone(),
                None => "unavailable".to_owned(),
            };
            (report.backend.as_str(), state)
        });
        self.list(title, [("run", facts)].into_iter().chain(devices));
    }

    fn section<T>(&mut self, title: &str, items: &[T], most: usize, show: impl Fn(&T) -> String) {
        if items.is_empty() {
            return;
        }
        self.0 += &format!("\n### {title}\n\n");
        for (shown, item) in items.iter().map(show).enumerate() {
            if shown == most || self.0.len() + item.len() > MAX_BYTES {
                self.0 += &format!("\n{} more; `--json` has them all.\n", items.len() - shown);
                break;
            }
            self.0 += &(item + "\n");
        }
    }
}

fn problem(&Problem { worst, cells }: &Problem) -> String {
    let (finding, id) = (&worst.cell.finding, worst.id.to_string());
    let (kernel, cells) = (code(finding.kernel()), count(cells, "cell"));
    let mut text = format!("#### {kernel}: {cells}, {}\n\n", worst.outcome);
    text += &format!("- **Worst:** {}, cell `{id:.8}`\n", code(&finding.subject()));
    if worst.outcome == Outcome::Error {
        return format!("{text}\n{}\n", block(&finding.sentence()));
    }
    text += &format!("- **{}:** {}\n", finding.status(), prose(&finding.sentence()));
    if let Some(it) = finding.runtime().and_then(|cell| cell.verdict.causes.first()) {
        let (cause, evidence) = (code(&it.cause), prose(&it.evidence));
        text += &format!("- **Cause ({}):** {cause}: {evidence}\n", it.confidence);
        text += &format!("- **Remedy:** {}\n", prose(&it.remedy));
    }
    text
}
