//! The migration axis: running users' generators, and making cells of what they and the built-in ones emit.

mod built_in;
mod check;
mod comparison;
mod output;
mod pin;
mod process;
mod texts;

use congruence_ledger::{Error, Ledger};
use congruence_schema::{Axis, MigrationCell, RecordedCell};

pub use self::built_in::Pins;
pub(crate) use self::built_in::Unit;
pub use self::check::{SourcesChecked, unified_diff};
use self::comparison::Comparison;
use self::output::Output;
pub use self::pin::{PinError, Pinning};
use crate::config::migration::Migration;
use crate::selection::{answers_to, took_part};
use crate::{Config, Selection};

/// The `[[migration]]`s that a run will compare.
#[derive(Debug, Default)]
pub(crate) struct Generators {
    migrations: Vec<Migration>,
    config: Config,
    selection: Selection,
}

impl Generators {
    /// Those of the config that may have a cell among the selection. Their cells have no backend
    /// or variant, so a filter on either leaves none.
    pub fn new(config: &Config, selection: &Selection) -> Self {
        let (all, named) = (&config.migrations, &selection.kernels);
        let on = selection.axis != Some(Axis::Runtime)
            && selection.backends.is_empty()
            && selection.variants.is_empty();
        // Any other name may be an emitted kernel's, and only running a generator tells whose.
        let is_declared = |name: &String| {
            all.iter().any(|it| it.name() == name)
                || (selection.axis.is_none() && config.kernels.iter().any(|it| it.name == *name))
        };
        let any = named.is_empty() || !named.iter().all(is_declared);
        let wanted = |it: &&Migration| on && (any || named.iter().any(|name| name == it.name()));
        let migrations = all.iter().filter(wanted).cloned().collect();
        Self { migrations, config: config.clone(), selection: selection.clone() }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.migrations.is_empty()
    }

    /// Keeps those whose names pass.
    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.migrations.retain(|it| keeps(it.name()));
    }

    /// Runs each in turn. It only reads the ledger, for pins and for this collector's current
    /// cells. Dropping the future kills the generator that is running.
    pub async fn run(&self, collector: &str, ledger: &Ledger) -> Result<Vec<Comparison>, Error> {
        let mut comparisons = Vec::new();
        for migration in &self.migrations {
            comparisons.push(self.compare(migration, ledger).await?);
        }
        if !comparisons.is_empty() {
            let current = ledger.current_of(collector).await?;
            for comparison in &mut comparisons {
                comparison.succeed(collector, &current, |cell| self.admits(cell));
            }
        }
        Ok(comparisons)
    }

    async fn compare(&self, migration: &Migration, ledger: &Ledger) -> Result<Comparison, Error> {
        let (before, pin) = match &migration.before {
            Some(before) => (Output::of(migration, before, &self.config).await, None),
            None => pin::baseline(migration, ledger).await?,
        };
        let after = Output::of(migration, &migration.after, &self.config).await;
        Ok(Comparison::new(migration.name(), [before, after], pin, &self.config.aliases()))
    }

    fn admits(&self, cell: &MigrationCell) -> bool {
        let Selection { ops, kernels, .. } = &self.selection;
        (ops.is_empty() || ops.iter().any(|op| cell.op.as_deref() == Some(op.as_str())))
            && (kernels.is_empty() || kernels.iter().any(|name| answers_to(cell, name)))
    }
}

/// A filter that picked nothing in a run.
#[derive(Debug, thiserror::Error)]
pub enum Unmet {
    /// No cell has that name.
    #[error(
        "nothing that was collected is called `{0}`\nhelp: --kernel takes a kernel's name or a migration's, and the other filters must admit it"
    )]
    Kernel(String),
    /// A run of no cells would look like a pass.
    #[error(
        "the filters left nothing to collect\nhelp: no generator emitted a kernel that they admit"
    )]
    Empty,
}

impl Selection {
    /// Checks the cells of a run that had generators. Their kernels were unknown when it was
    /// planned, and a misspelt name must not pass for a clean run.
    pub fn met_by(&self, cells: &[RecordedCell], config: &Config) -> Result<(), Unmet> {
        let foreign = config.foreign_kernels();
        let findings = || cells.iter().map(|recorded| &recorded.cell.finding);
        // A generator that failed may well be the one that has the kernel.
        let failed = findings().any(|finding| finding.kernel() == comparison::WHOLE);
        let unmet = |name: &&String| !failed && !findings().any(|it| took_part(it, name, &foreign));
        match self.kernels.iter().find(unmet) {
            Some(name) => Err(Unmet::Kernel(name.clone())),
            None if cells.is_empty() => Err(Unmet::Empty),
            None => Ok(()),
        }
    }
}
