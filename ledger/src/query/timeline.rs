//! A key's history, with its equal runs rolled up by polars.

use congruence_schema::{Id, RecordedCell, Stretch, Timeline, Waiver};
use polars::prelude::*;

use crate::store::error::Problem;
use crate::{Error, Ledger};

impl Ledger {
    /// The latest `limit` cells of a key, as stretches of equal results and the changes between them.
    pub async fn timeline(&self, key: Id, limit: u32) -> Result<Timeline, Error> {
        let mut cells = self.history(key, limit).await?;
        cells.reverse();
        let stretches = self.guarded(async { Ok::<_, Problem>(stretches(&cells)?) }).await?;
        let ends = stretches.iter().flat_map(|it| [&cells[it.first], &cells[it.last]]);
        let runs = self.runs_of(Vec::from_iter(ends)).await?;
        Ok(Timeline::new(cells, stretches, &runs))
    }
}

/// Two cells are equal results if they agree in verdict and symptom, and under a fixed seed in bits.
fn stretches(cells: &[RecordedCell]) -> PolarsResult<Vec<Stretch>> {
    let column =
        |read: &dyn Fn(&RecordedCell) -> Option<String>| Vec::from_iter(cells.iter().map(read));
    let output = |it: &RecordedCell| {
        let is_fixed = it.cell.finding.runtime().is_none_or(|cell| !cell.verdict.fresh_seed);
        it.cell.finding.output_sha256().filter(|_| is_fixed).map(str::to_owned)
    };
    let results = df!(
        "outcome" => column(&|it| Some(it.outcome.to_string())),
        "status" => column(&|it| Some(it.cell.finding.status().to_owned())),
        "symptom" => column(&Waiver::symptom_of),
        "output" => column(&output),
    )?;
    let max_ulp = cells.iter().map(|it| it.cell.finding.runtime()?.verdict.max_ulp);
    let max_ulp = UInt64Chunked::from_iter_options("max_ulp".into(), max_ulp);

    let mut differs = BooleanChunked::full("differs".into(), false, cells.len());
    for column in results.columns() {
        differs = differs | column.not_equal_missing(&column.shift(1))?;
    }
    let starts = differs.iter().enumerate().filter(|(_, differs)| *differs == Some(true));
    let starts: Vec<usize> = starts.map(|(at, _)| at).chain([cells.len()]).collect();
    let stretch = |bounds: &[usize]| {
        let ulps = max_ulp.slice(bounds[0] as i64, bounds[1] - bounds[0]);
        Stretch::new(bounds[0], bounds[1] - 1, ulps.min().zip(ulps.max()))
    };
    Ok(starts.windows(2).map(stretch).collect())
}
