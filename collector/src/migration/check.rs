//! Two emitted files or folders, compared outside a collection.

use std::path::Path;
use std::time::Duration;

use congruence_ledger::{Error, Ledger, LooseRun};
use congruence_schema::{MigrationCell, RecordedCell};
use similar::TextDiff;

use super::comparison::Comparison;
use super::output::Output;
use crate::config::migration::CHECKED;
use crate::source::Language;
use crate::{Collector, Config};

/// What a comparison of two files or folders found.
#[derive(Debug)]
pub struct SourcesChecked(Comparison);

impl SourcesChecked {
    /// Reads the old side and the new, and compares them. `language` is given where extensions and
    /// keywords should not decide it, and `name` is what the comparison is called in a ledger.
    pub fn of(sides: [&Path; 2], language: Option<Language>, name: &str, config: &Config) -> Self {
        let sides = sides.map(|path| Output::read(path, language));
        Self(Comparison::new(&format!("{CHECKED} {name}"), sides, None, &config.aliases()))
    }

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
            unified_diff(&self.0.texts.text(old), &self.0.texts.text(new), &labels)
        };
        let needed = format!("what {} depends on", cell.kernel);
        part(&texts.before, &texts.after, &cell.kernel)
            + &part(&texts.before_context, &texts.after_context, &needed)
    }

    /// Appends a whole run, which takes the place of the last comparison of this name.
    pub async fn record(
        &mut self,
        collector: &Collector,
        ledger: &Ledger,
    ) -> Result<Vec<RecordedCell>, Error> {
        self.0.succeed(&collector.name, &ledger.snapshot().await?.cells, |_| true);
        ledger.append_cells(self.as_run(collector).entries).await
    }

    /// The cells as a run that is in no ledger.
    pub fn as_run(&self, collector: &Collector) -> LooseRun {
        let cells = self.0.cells.len() as u64;
        let opening = collector.opening(CHECKED, cells);
        LooseRun::new(opening, |run| self.0.entries(run, &collector.name))
    }
}

/// The most lines of one diff that are shown.
const MAX_LINES: usize = 200;

/// After this long the diff is finished roughly: still right, but not the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// Two texts as a unified diff under their labels, or nothing if they are the same.
pub fn unified_diff(old: &str, new: &str, [before, after]: &[String; 2]) -> String {
    // A line end that differs must be seen to.
    let [old, new] = [old, new].map(|text| text.replace('\r', "␍"));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new);
    let mut unified = diff.unified_diff();
    // A kernel's text ends at its brace, which is no news.
    let unified = unified.missing_newline_hint(false).header(before, after).to_string();
    let mut shown: String = unified.split_inclusive('\n').take(MAX_LINES).collect();
    if let hidden @ 1.. = unified.lines().count().saturating_sub(MAX_LINES) {
        shown += &format!("[and {hidden} more lines]\n");
    }
    shown
}
