//! What differs between two sets of cells, key by key.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::shortened;
use crate::views::environment::between;
use crate::views::grade::Grade;
use crate::{Difference, Id, MigrationStatus, Outcome, RecordedCell, Run, Scope};

vocabulary! {
    /// How a key has changed, most urgent first.
    ChangeKind("change") {
        Regression = "regression": "A worse verdict, a failure that has become far larger, or a failing text that has changed again.",
        Lost = "lost": "It had a verdict, and now it was skipped, or its failure became a crash.",
        Drift = "drift": "Other output bits or text, under the same verdict and inputs.",
        Recovery = "recovery": "A better verdict, that is not red.",
        Added = "added": "Only the later side has a verdict for this key.",
        Removed = "removed": "Only the earlier side has this key.",
    }
}

/// One key that changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// How.
    pub kind: ChangeKind,
    /// The key of the later cell, or else of the earlier.
    pub key: Id,
    /// Its collector.
    pub collector: String,
    /// What it checks, in a few words.
    pub subject: String,
    /// The earlier cell.
    pub before: Option<Side>,
    /// The later cell.
    pub after: Option<Side>,
    /// What differs in the circumstances of the two.
    pub environment: Vec<Difference>,
}

/// One cell of a change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Side {
    /// The cell's id.
    pub id: Id,
    /// Its run.
    pub run: Id,
    /// Its colour.
    pub outcome: Outcome,
    /// Its status.
    pub status: String,
    /// The hash of the kernel's output, or of the emitted text.
    pub output_sha256: Option<String>,
}

/// Compares two sets of cells, each with one cell to a key. `runs` gives their environments.
pub fn changes(
    before: &[RecordedCell],
    after: &[RecordedCell],
    runs: &HashMap<Id, Run>,
) -> Vec<Change> {
    let earlier: HashMap<Id, &RecordedCell> = before.iter().map(|it| (it.key, it)).collect();
    let later: HashSet<Id> = after.iter().map(|it| it.key).collect();
    // A missing backend gives one cell, whose key is not that of any of its cases.
    let ran_before = by_scope(before, |it| Reverse(it.outcome.loss_order()));
    let ran_after = by_scope(after, |it| it.outcome);
    let absence = |cell: &RecordedCell| cell.cell.scope().filter(|_| cell.cell.is_absence());
    let absent_after: HashSet<Scope> = after.iter().filter_map(absence).collect();

    let mut found = Vec::new();
    let mut note = |kind, old, new| found.extend(Change::new(kind, old, new, runs));
    for new in after {
        let stand_in = || ran_before.get(&absence(new)?);
        match earlier.get(&new.key).or_else(stand_in) {
            Some(&old) => {
                kind(old, new).into_iter().for_each(|kind| note(kind, Some(old), Some(new)))
            }
            None => note(ChangeKind::Added, None, Some(new)),
        }
    }
    for old in before.iter().filter(|old| !later.contains(&old.key)) {
        match absence(old).and_then(|scope| ran_after.get(&scope)) {
            Some(&new) if new.outcome < Outcome::Error => {
                note(ChangeKind::Recovery, Some(old), Some(new));
            }
            // The absence has been reported once, for all its cases.
            _ if old.cell.scope().is_some_and(|scope| absent_after.contains(&scope)) => {}
            _ => note(ChangeKind::Removed, Some(old), None),
        }
    }
    found.sort_by_key(|change| change.kind);
    found
}

/// The greatest of each scope's cells that reached a device.
fn by_scope<K: Ord>(
    cells: &[RecordedCell],
    rank: impl Fn(&RecordedCell) -> K,
) -> HashMap<Scope, &RecordedCell> {
    let mut greatest = HashMap::new();
    let ran = cells.iter().filter(|it| !it.cell.is_absence());
    for (scope, cell) in ran.filter_map(|it| Some((it.cell.scope()?, it))) {
        let so_far = greatest.entry(scope).or_insert(cell);
        *so_far = std::cmp::max_by_key(*so_far, cell, |it| rank(it));
    }
    greatest
}

pub(crate) fn kind(old: &RecordedCell, new: &RecordedCell) -> Option<ChangeKind> {
    Grade::of(old).change_to(&Grade::of(new))
}

impl ChangeKind {
    /// A lost verdict counts as worse, since a check that did not run has not passed.
    pub fn is_worse(self) -> bool {
        matches!(self, Self::Regression | Self::Lost)
    }
}

impl Change {
    /// Between two cells, if either is given. `runs` gives their environments.
    pub fn new(
        kind: ChangeKind,
        old: Option<&RecordedCell>,
        new: Option<&RecordedCell>,
        runs: &HashMap<Id, Run>,
    ) -> Option<Self> {
        let side = |RecordedCell { id, outcome, cell, .. }: &RecordedCell| Side {
            id: *id,
            run: cell.run,
            outcome: *outcome,
            status: cell.finding.status().to_owned(),
            output_sha256: cell.finding.output_sha256().map(str::to_owned),
        };
        let environment = old.zip(new).map(|(old, new)| between(&old.cell, &new.cell, runs));
        let named = new.or(old)?;
        Some(Self {
            kind,
            key: named.key,
            collector: named.cell.collector.clone(),
            subject: named.cell.finding.subject(),
            before: old.map(side),
            after: new.map(side),
            environment: environment.unwrap_or_default(),
        })
    }

    /// What changed, and what changed around it, for a person.
    pub fn sentence(&self) -> String {
        let what = match (&self.before, &self.after) {
            (Some(old), Some(new)) if self.kind == ChangeKind::Drift => {
                let [old_bits, new_bits] = [old, new].map(|side| shortened(&side.output_sha256));
                format!("still {}, and its output went from {old_bits} to {new_bits}", new.status)
            }
            (Some(old), Some(new))
                if self.kind.is_worse()
                    && (old.outcome, &old.status) == (new.outcome, &new.status) =>
            {
                let is_text = MigrationStatus::ALL.iter().any(|it| it.as_str() == new.status);
                match is_text && new.outcome == Outcome::Failed {
                    true => format!("still {}, with yet another text", new.status),
                    false => format!("still {}, and further wrong than it was", new.status),
                }
            }
            (Some(old), Some(new)) if old.status == new.status => {
                format!("{} to {}, both {}", old.outcome, new.outcome, new.status)
            }
            (Some(old), Some(new)) => format!("{} to {}", old.status, new.status),
            (old, new) => old.iter().chain(new).map(|side| side.status.as_str()).collect(),
        };
        let around: Vec<String> = self.environment.iter().map(Difference::to_string).collect();
        match around.is_empty() {
            true => format!("{}: {what}.", self.subject),
            false => format!("{}: {what}. Changed: {}.", self.subject, around.join("; ")),
        }
    }
}
