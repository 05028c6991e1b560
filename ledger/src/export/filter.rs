//! Which cells an export holds.

use std::collections::BTreeSet;

use congruence_schema::{Cell, Id, TypedTime, UnknownName};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::store::Problem;
use crate::{Error, Ledger};

/// A cell is admitted if it meets every field that is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportFilter {
    /// It is of one of these runs.
    pub runs: Vec<Id>,
    /// It is of one of these ops.
    pub ops: Vec<String>,
    /// It has one of these keys.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub keys: BTreeSet<Id>,
    /// It was measured at this time or later.
    #[schemars(with = "Option<String>")]
    pub from: Option<Timestamp>,
    /// It was measured before this time.
    #[schemars(with = "Option<String>")]
    pub before: Option<Timestamp>,
}

impl ExportFilter {
    /// The most keys that a filter may list. They are signed, and a signed note holds 1 MB.
    pub const MAX_KEYS: usize = 25_000;

    /// Whether it admits everything.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn admits(&self, cell: &Cell) -> bool {
        (self.runs.is_empty() || self.runs.contains(&cell.run))
            && (self.ops.is_empty() || self.ops.iter().any(|op| cell.finding.op() == Some(op)))
            && (self.keys.is_empty() || self.keys.contains(&cell.key()))
            && self.spans(cell.measured_at)
    }

    pub(super) fn spans(&self, at: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= at) && self.before.is_none_or(|before| at < before)
    }
}

impl std::fmt::Display for ExportFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = (self.runs.iter().map(|run| format!("run {run}")))
            .chain(self.ops.iter().map(|op| format!("op {op}")))
            .chain((!self.keys.is_empty()).then(|| format!("{} listed keys", self.keys.len())))
            .chain(self.from.map(|at| format!("from {at}")))
            .chain(self.before.map(|at| format!("before {at}")));
        f.write_str(&Vec::from_iter(parts).join(", "))
    }
}

impl Ledger {
    /// A filter from what was typed. `to` takes in the whole of a day. A misspelt run or op is refused,
    /// because an export without it would read as "nothing is wrong".
    pub async fn export_filter(
        &self,
        runs: &[String],
        ops: &[String],
        catalogue: &[&str],
        [from, to]: [Option<TypedTime>; 2],
    ) -> Result<ExportFilter, Error> {
        let (from, before) = (from.map(TypedTime::start), to.map(TypedTime::end));
        let mut filter = ExportFilter { ops: ops.to_vec(), from, before, ..Default::default() };
        for typed in runs {
            filter.runs.push(self.run_named(typed).await?.id);
        }
        for name in ops.iter().filter(|name| !catalogue.contains(&name.as_str())) {
            let cells = self.latest_cells().await?;
            if !cells.iter().any(|it| it.cell.finding.op() == Some(name)) {
                let unknown = UnknownName::new("op", name, catalogue.iter().copied());
                let what = format!("cannot be filtered by the {unknown}");
                return Err(self.error(Problem::Unknown(what)));
            }
        }
        Ok(filter)
    }
}
