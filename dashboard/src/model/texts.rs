//! The migration cells that a table sets beside runtime cells.

use std::collections::HashMap;
use std::sync::Arc;

use congruence_ledger::Error;
use congruence_schema::{Group, MigrationCell, Outcome, RecordedCell};

use crate::model::live_snapshot::LiveSnapshot;

/// By op.
#[derive(Default)]
pub(crate) struct Texts(HashMap<String, Vec<Arc<RecordedCell>>>);

impl Texts {
    /// The migration cells among these.
    pub(crate) fn among(cells: &[RecordedCell]) -> Self {
        Self::new(cells.iter().filter(|it| it.runtime().is_none()).cloned().map(Arc::new))
    }

    /// The current ones of the ops that are wanted. Of the hosts with one result, one stands for all.
    pub(crate) async fn current(
        live: &LiveSnapshot,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        let groups = live.overview.by_op.iter();
        let groups = groups.filter(|it| it.kind.backend.is_none() && is_wanted(it.name()));
        let places = Vec::from_iter(groups.map(|it| it.lead.seq));
        let mut cells = Vec::from_iter(live.unpack(places).await?);
        cells.sort_by_key(|(place, _)| *place);
        Ok(Self::new(cells.into_iter().map(|(_, cell)| cell)))
    }

    fn new(cells: impl Iterator<Item = Arc<RecordedCell>>) -> Self {
        let mut texts = Self::default();
        for it in cells {
            texts.0.entry(it.cell.finding.name().to_owned()).or_default().push(it);
        }
        texts
    }

    /// The worst migration cell of a runtime cell's own text, or else of its op; and which it is.
    pub(crate) fn of(&self, recorded: &RecordedCell) -> Option<(&RecordedCell, bool)> {
        let cell = recorded.runtime()?;
        self.worst(recorded.cell.finding.name(), |text| text.is_text_of(cell))
    }

    /// That cell's outcome, for a group. It has no source's hash, so a text is its own only by name.
    pub(crate) fn outcome_for(&self, group: &Group) -> Option<Outcome> {
        let (kind, backend) = (&group.kind, group.kind.backend?);
        let is_own = |text: &MigrationCell| {
            !group.is_claimed() && text.is_text_for(&kind.kernel, backend, kind.variant, &None)
        };
        Some(self.worst(group.name(), is_own)?.0.outcome)
    }

    fn worst(
        &self,
        name: &str,
        is_own: impl Fn(&MigrationCell) -> bool,
    ) -> Option<(&RecordedCell, bool)> {
        let all = self.0.get(name)?.iter();
        let all = all.map(|it| (&**it, it.cell.finding.migration().is_some_and(&is_own)));
        all.max_by_key(|(it, is_own)| (*is_own, it.outcome))
    }
}
