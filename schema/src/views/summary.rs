//! Headline counts, derived from cells.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AccuracyClass, Finding, Flag, Group, Outcome, RecordedCell, RuntimeCell};

/// Counts over a set of cells. No count merges close results with identical ones.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// Runtime cells. Each is counted under exactly one outcome.
    pub total: u64,
    /// Green runtime cells: the oracle's bits.
    pub bit_identical: u64,
    /// Amber runtime cells: other bits, within the named tolerance.
    pub within_tolerance: u64,
    /// Those of `within_tolerance` that miss the default bound and meet a vendor's wider one.
    pub vendor_tolerance: u64,
    /// Amber runtime cells whose check was too weak to fail, as when zeros would have passed too.
    pub inconclusive: u64,
    /// Red runtime cells, including the same bits as an oracle that is itself outside the bound.
    pub failed: u64,
    /// Runtime cells that crashed, hung or contradict themselves.
    pub errors: u64,
    /// Runtime cells that were not run.
    pub skipped: u64,
    /// Elements compared, over all runtime cells.
    pub floats_compared: u64,
    /// Runtime cells over fewer than 1,000 floats.
    pub under_exercised: u64,
    /// Cells with the oracle's error.
    pub matched: u64,
    /// Cells nearer to truth than the oracle.
    pub improved: u64,
    /// Cells about as near to truth as the oracle.
    pub comparable: u64,
    /// Cells further from truth than the oracle.
    pub inaccurate: u64,
    /// Differing cells with no truth. Errors and skips are in no accuracy count.
    pub unmeasured: u64,
    /// Cells flagged `outside_bound`.
    pub outside_bound: u64,
    /// Migration cells. Each is in exactly one of the other migration counts.
    pub migration_total: u64,
    /// Green: the same bytes.
    pub migration_identical: u64,
    /// Amber: the same text but for layout.
    pub migration_equivalent: u64,
    /// Red: diverged, added or removed.
    pub migration_changed: u64,
    /// A generator failed.
    pub migration_errors: u64,
    /// Runtime cells that do not say how many floats they compared.
    #[serde(default)]
    pub population_unknown: u64,
    /// Cells of either axis that were imported, and not measured here.
    #[serde(default)]
    pub claimed: u64,
    /// Cells of either axis that contradict themselves. Each is among the errors or the failed.
    #[serde(default)]
    pub broken: u64,
    /// Cells of either axis with no time. `newest` and `oldest` leave them out.
    #[serde(default)]
    pub age_unknown: u64,
    /// When the newest cell was measured.
    #[schemars(with = "Option<String>")]
    pub newest: Option<Timestamp>,
    /// When the oldest cell was measured.
    #[schemars(with = "Option<String>")]
    pub oldest: Option<Timestamp>,
}

impl Summary {
    /// Counts these cells.
    pub fn of<'a>(cells: impl IntoIterator<Item = &'a RecordedCell>) -> Self {
        let mut summary = Self::default();
        cells.into_iter().for_each(|cell| summary.add(cell));
        summary
    }

    /// Counts the cells of these groups.
    pub fn of_groups<'a>(groups: impl IntoIterator<Item = &'a Group>) -> Self {
        let mut summary = Self::default();
        groups.into_iter().for_each(|group| summary.absorb(&group.summary()));
        summary
    }

    /// Adds the counts of other cells.
    pub fn absorb(&mut self, other: &Self) {
        // The pattern has no `..`, so a new field cannot be forgotten.
        macro_rules! add {
            ($($count:ident)*) => {
                let &Self { newest, oldest, $($count),* } = other;
                $(self.$count = self.$count.saturating_add($count);)*
                self.newest = self.newest.max(newest);
                self.oldest = self.oldest.into_iter().chain(oldest).min();
            };
        }
        add!(
            total bit_identical within_tolerance vendor_tolerance inconclusive failed errors skipped
            floats_compared under_exercised matched improved comparable inaccurate unmeasured
            outside_bound migration_total migration_identical migration_equivalent migration_changed
            migration_errors population_unknown claimed broken age_unknown
        );
    }

    fn add(&mut self, recorded: &RecordedCell) {
        let at = recorded.cell.time();
        self.newest = self.newest.max(at);
        self.oldest = self.oldest.into_iter().chain(at).min();
        self.age_unknown += u64::from(at.is_none());
        self.claimed += u64::from(recorded.cell.finding.claim().is_some());
        self.broken += u64::from(!recorded.cell.finding.broken().is_empty());
        match &recorded.cell.finding {
            Finding::Runtime(cell) => self.add_runtime(cell, recorded.outcome),
            Finding::Migration(_) => self.add_migration(recorded.outcome),
        }
    }

    fn add_runtime(&mut self, cell: &RuntimeCell, outcome: Outcome) {
        self.total += 1;
        *match outcome {
            Outcome::Identical => &mut self.bit_identical,
            Outcome::Close => &mut self.within_tolerance,
            Outcome::Inconclusive => &mut self.inconclusive,
            Outcome::Failed => &mut self.failed,
            Outcome::Error => &mut self.errors,
            Outcome::Skipped => &mut self.skipped,
        } += 1;
        if let Outcome::Error | Outcome::Skipped = outcome {
            return;
        }
        let verdict = &cell.verdict;
        self.vendor_tolerance +=
            u64::from(outcome == Outcome::Close && verdict.tolerance_source.is_some());
        // A file may claim any count.
        self.floats_compared =
            self.floats_compared.saturating_add(verdict.total_floats.unwrap_or(0));
        self.population_unknown += u64::from(verdict.total_floats.is_none());
        self.under_exercised += u64::from(verdict.flags.contains(&Flag::UnderExercised));
        self.outside_bound += u64::from(verdict.flags.contains(&Flag::OutsideBound));
        *match verdict.accuracy_class {
            AccuracyClass::Matched => &mut self.matched,
            AccuracyClass::Improved => &mut self.improved,
            AccuracyClass::Comparable => &mut self.comparable,
            AccuracyClass::Inaccurate => &mut self.inaccurate,
            AccuracyClass::Unmeasured => &mut self.unmeasured,
        } += 1;
    }

    fn add_migration(&mut self, outcome: Outcome) {
        self.migration_total += 1;
        *match outcome {
            Outcome::Identical => &mut self.migration_identical,
            Outcome::Close => &mut self.migration_equivalent,
            Outcome::Failed => &mut self.migration_changed,
            _ => &mut self.migration_errors,
        } += 1;
    }
}
