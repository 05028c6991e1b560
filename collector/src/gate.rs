//! Whether a run should fail a CI job.

use congruence_schema::{Backend, Outcome, RecordedCell};

/// How good a run has to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    /// No red cell and no error.
    Fail,
    /// Nothing but green.
    Open,
}

impl Gate {
    /// The cells that keep a run from passing.
    ///
    /// Not run is not passed. A skip is let through only when its backend was not `asked` for by
    /// name and some other kernel did run: a host need not have every backend.
    pub fn offenders<'a>(
        self,
        cells: &'a [RecordedCell],
        asked: &[Backend],
    ) -> Vec<&'a RecordedCell> {
        let backend =
            |recorded: &RecordedCell| recorded.cell.finding.runtime().map(|cell| cell.backend);
        let any_ran =
            cells.iter().any(|cell| backend(cell).is_some() && cell.outcome != Outcome::Skipped);
        let offends = |recorded: &&RecordedCell| match recorded.outcome {
            Outcome::Identical => false,
            Outcome::Close | Outcome::Inconclusive => self == Self::Open,
            Outcome::Error | Outcome::Failed => true,
            Outcome::Skipped => {
                !any_ran || backend(recorded).is_some_and(|backend| asked.contains(&backend))
            }
        };
        cells.iter().filter(offends).collect()
    }
}
