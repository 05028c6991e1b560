//! A run's gate, and which cells it objects to. The rule itself is the collector's.

use std::collections::HashSet;

use congruence_collector::{Gate, Owed, Review};
use congruence_schema::RecordedCell;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum FailOn {
    /// A key that got worse or came in red and is not mended, or a kernel that was not checked
    Regression,
    /// A red cell, an error, a suspected fault, or a kernel that was not checked
    Fail,
    /// Those, and amber cells too
    Open,
}

/// What a gate makes of a run.
pub struct Ruling<'a> {
    /// A sentence each. The gate passes if there are none.
    pub objections: Vec<String>,
    /// The cells that it objects to.
    pub offenders: Vec<&'a RecordedCell>,
    /// The other objections: what was to be checked, and was not.
    pub unchecked: Vec<String>,
}

impl FailOn {
    pub fn rule<'a>(
        self,
        review: &Review,
        cells: &'a [RecordedCell],
        owed: Option<&Owed>,
    ) -> Ruling<'a> {
        let ask = |cells, owed| match self {
            Self::Regression => review.regressions(cells, owed),
            Self::Fail => review.objections(Gate::Fail, cells, owed),
            Self::Open => review.objections(Gate::Open, cells, owed),
        };
        let objections = ask(cells, owed);
        let offends = |cell: &&'a RecordedCell| match self {
            Self::Regression => review.broken.iter().any(|it| it.key == cell.key),
            // What is owed may excuse a cell that would offend by itself.
            _ => ask(std::slice::from_ref(*cell), None).iter().any(|it| objections.contains(it)),
        };
        let offenders = cells.iter().filter(offends).collect();
        let to_cells = HashSet::<_>::from_iter(ask(cells, None));
        let unchecked = objections.iter().filter(|it| !to_cells.contains(*it)).cloned().collect();
        Ruling { objections, offenders, unchecked }
    }
}

impl Ruling<'_> {
    pub fn passes(&self) -> bool {
        self.objections.is_empty()
    }
}
