//! Two emitted files or folders, compared outside a collection.

use std::path::PathBuf;

use congruence_ledger::{Error, Ledger, LooseRun};
use congruence_schema::{Aliases, MigrationCell, RecordedCell};
use jiff::Timestamp;

use super::comparison::Comparison;
use super::diff;
use super::output::Output;
use crate::Collector;
use crate::config::migration::CHECKED;
use crate::source::Language;

/// What to compare.
#[derive(Debug, Clone)]
pub struct SourceCheck {
    /// The old file or folder.
    pub before: PathBuf,
    /// The new one.
    pub after: PathBuf,
    /// The language of their text, where extensions and keywords should not decide it.
    pub language: Option<Language>,
    /// What the comparison is called in a ledger.
    pub name: String,
}

/// What a [`SourceCheck`] found.
#[derive(Debug)]
pub struct SourcesChecked(Comparison);

impl SourceCheck {
    /// Reads both sides and compares them.
    pub fn run(&self, aliases: &Aliases) -> SourcesChecked {
        let name = &self.name;
        let sides = [&self.before, &self.after].map(|path| Output::read(path, self.language));
        SourcesChecked(Comparison::new(&format!("{CHECKED} {name}"), sides, None, aliases))
    }
}

impl SourcesChecked {
    /// Each kernel's cell, and then those of what lies outside kernels.
    pub fn cells(&self) -> &[MigrationCell] {
        &self.0.cells
    }

    /// Why the sides could not be compared, if they could not.
    pub fn failure(&self) -> Option<&str> {
        self.0.failure.as_deref()
    }

    /// A unified diff of one of its cells' texts, and then of the helpers that changed.
    pub fn diff(&self, cell: &MigrationCell) -> String {
        let Some(texts) = &cell.texts else { return String::new() };
        let part = |old, new, what: &str| {
            let labels = [&cell.before_label, &cell.after_label].map(|it| format!("{it}: {what}"));
            diff::unified_diff(&self.0.texts.text(old), &self.0.texts.text(new), &labels)
        };
        let needed = format!("what {} depends on", cell.kernel);
        part(&texts.before, &texts.after, &cell.kernel)
            + &part(&texts.before_context, &texts.after_context, &needed)
    }

    /// The cells as those of a run that is in no ledger.
    pub fn as_run(&self, collector: &Collector) -> Vec<RecordedCell> {
        self.run(collector).cells
    }

    /// Appends a whole run, which takes the place of the last comparison of this name.
    pub async fn record(
        &mut self,
        collector: &Collector,
        ledger: &Ledger,
    ) -> Result<Vec<RecordedCell>, Error> {
        self.0.succeed(&collector.name, &ledger.snapshot().await?.cells, |_| true);
        ledger.append_cells(self.run(collector).entries).await
    }

    fn run(&self, collector: &Collector) -> LooseRun {
        let cells = self.0.cells.len() as u64;
        let opening = collector.opening(Timestamp::now(), 0, CHECKED, cells, Vec::new());
        LooseRun::new(opening, |run| self.0.entries(run, &collector.name))
    }
}
