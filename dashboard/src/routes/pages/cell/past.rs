//! What a cell's page shows of its key's history, kept until that key has another cell.

use std::collections::HashMap;
use std::sync::Arc;

use congruence_ledger::{Error, Ledger};
use congruence_schema::{Id, RecordedCell, Timeline};
use leptos::prelude::*;
use leptos::tachys::html::InertElement;
use parking_lot::Mutex;

use super::history;
use crate::view::charts;

/// How many of a key's runs its history reaches back.
const HISTORY: u32 = 365;

/// About the most that is kept, and what a migration cell takes of it.
const KEPT_BYTES: usize = 16 << 20;
const CELL_BYTES: usize = 2 << 10;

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
            in_short: history::in_short(&timeline),
            chart: charts::history(&timeline).map(RenderHtml::to_html),
            section: history::history(&timeline, shown.id).to_html(),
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
