//! One generator's cells, and what they do to its earlier ones.

use std::collections::HashSet;

use congruence_ledger::now;
use congruence_schema::{
    Aliases, Cell, Entry, Finding, Id, MigrationCell, MigrationStatus, RecordedCell, Retirement,
    Texts,
};
use jiff::Timestamp;

use super::output::Output;
use super::texts::TextStore;
use crate::source::{self, Unit};

/// The kernel of the cell that says that a generator gave nothing to compare.
pub(super) const WHOLE: &str = "(all kernels)";

#[derive(Debug)]
pub(crate) struct Comparison {
    generator: String,
    pub cells: Vec<MigrationCell>,
    /// Why nothing could be compared. Every cell is then an error.
    pub failure: Option<String>,
    pub texts: TextStore,
    /// The keys that are current, and that neither side has now.
    gone: Vec<Id>,
    at: Timestamp,
}

impl Comparison {
    pub fn new(generator: &str, sides: [Output; 2], pin: Option<Id>, aliases: &Aliases) -> Self {
        let [before, after] = sides;
        let units = match (&before.emitted, &after.emitted) {
            (Ok((_, old)), Ok((_, new))) => source::compare(old, new),
            (Err(old), Err(new)) if old != new => Err(format!("{old}\n{new}")),
            (Err(why), _) | (_, Err(why)) => Err(why.clone()),
        };
        let blank = MigrationCell {
            before_label: before.label,
            after_label: after.label,
            pin,
            ..MigrationCell::new(WHOLE.to_owned(), generator.to_owned(), MigrationStatus::Error)
        };
        let (mut texts, failure) = (TextStore::default(), units.as_ref().err().cloned());
        let cells = match units {
            Ok(units) => {
                units.into_iter().map(|it| cell(it, &blank, aliases, &mut texts)).collect()
            }
            Err(why) => vec![MigrationCell { reason: Some(why), ..blank }],
        };
        Self { generator: generator.to_owned(), cells, failure, texts, gone: Vec::new(), at: now() }
    }

    /// Makes these the successors of the generator's current cells, and keeps those that `admits`
    /// picks. A failure is not filtered: it takes the place of every cell, so none stays green.
    pub fn succeed(
        &mut self,
        collector: &str,
        current: &[RecordedCell],
        admits: impl Fn(&MigrationCell) -> bool,
    ) {
        let mut earlier = Vec::new();
        for RecordedCell { key, cell, .. } in current {
            if let Finding::Migration(old) = &cell.finding
                && old.is_users()
                && (&old.generator, &*cell.collector) == (&self.generator, collector)
            {
                // A clock that was set back must not leave an older cell current.
                self.at = self.at.max(cell.measured_at);
                earlier.push((*key, &**old));
            }
        }
        if self.failure.is_some() {
            let whole = self.cells[0].clone();
            let kernels = earlier.iter().filter(|(_, old)| old.kernel != WHOLE);
            self.cells.extend(kernels.map(|(_, old)| MigrationCell {
                kernel: old.kernel.clone(),
                op: old.op.clone(),
                ..whole.clone()
            }));
            return;
        }
        let present: HashSet<_> = self.cells.iter().map(|it| (&it.kernel, &it.op)).collect();
        let gone = earlier.iter().filter(|(_, old)| !present.contains(&(&old.kernel, &old.op)));
        self.gone = gone.map(|&(key, _)| key).collect();
        // An error that no filter held back must not need a filter to go.
        let erred = earlier.iter().filter(|(_, old)| old.status == MigrationStatus::Error);
        let erred: HashSet<&String> = erred.map(|(_, old)| &old.kernel).collect();
        let is_error = |cell: &MigrationCell| cell.status == MigrationStatus::Error;
        self.cells.retain(|cell| admits(cell) || is_error(cell) || erred.contains(&cell.kernel));
    }

    /// Its texts, its cells as a run's, and its retirements.
    pub fn entries(&self, run: Id, collector: &str) -> Vec<Entry> {
        let texts = self.cells.iter().filter_map(|cell| cell.texts.as_ref());
        let mut entries = self.texts.entries(texts.flat_map(Texts::parts));
        entries.extend(self.cells.iter().map(|cell| {
            Entry::Cell(Cell::new(run, collector.to_owned(), self.at, cell.clone().into()))
        }));
        entries.extend(self.gone.iter().map(|&key| {
            let reason = format!("The comparison {} no longer has this cell.", self.generator);
            Entry::Retired(Retirement { key, retired_at: self.at, reason })
        }));
        entries
    }
}

fn cell(
    unit: Unit,
    blank: &MigrationCell,
    aliases: &Aliases,
    texts: &mut TextStore,
) -> MigrationCell {
    let forms = unit.forms.each_ref().map(Option::as_ref);
    let [before_sha256, after_sha256] = forms.map(|form| Some(form?.raw.to_string()));
    let [before_normalised_sha256, after_normalised_sha256] =
        forms.map(|form| Some(form?.normal.to_string()));
    let [before, after] = forms.map(|form| texts.keep(form.map_or("", |form| &form.text)));
    let [before_context, after_context] = unit.context.map(|text| texts.keep(&text));
    MigrationCell {
        op: unit.declared.and_then(|name| aliases.op_of(&name)),
        kernel: unit.name,
        status: unit.status,
        reason: unit.reason,
        before_sha256,
        after_sha256,
        before_normalised_sha256,
        after_normalised_sha256,
        texts: Some(Texts { before, after, before_context, after_context }),
        ..blank.clone()
    }
}
