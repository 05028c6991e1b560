//! Exploring with a seed that changes every day.

use std::collections::HashMap;

use congruence_schema::RecordedCell;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::kernels::{Sample, case_of};
use crate::{Plan, PlanError};

/// The date in UTC as YYYYMMDD, so that every host and shard draws the same inputs that day.
pub(super) fn fresh_seed(now: Timestamp) -> u64 {
    let date = jiff::ZonedDateTime::new(now, TimeZone::UTC).date();
    (i64::from(date.year()) * 10_000 + i64::from(date.month()) * 100 + i64::from(date.day())) as u64
}

impl Plan {
    /// Keeps only what a seed changes, under keys of its own.
    pub(crate) fn freshen(&mut self) -> Result<(), PlanError> {
        (self.units, self.generators) = Default::default();
        self.groups.retain_mut(|group| {
            group.samples.is_ok() && group.retain(|sample| sample.drawing().is_some())
        });
        if self.groups.is_empty() { Err(PlanError::Empty) } else { Ok(()) }
    }

    /// A case that a fresh seed made fail keeps that seed until it passes. A luckier one would turn
    /// the cell green with the fault still there.
    pub(crate) fn keep_failing_seeds<'a>(
        &mut self,
        current: impl Iterator<Item = &'a RecordedCell>,
    ) {
        let failing = current.filter(|it| it.is_failing()).filter_map(RecordedCell::runtime);
        let failing: Vec<_> = failing.filter(|it| it.verdict.fresh_seed).collect();
        for group in &mut self.groups {
            let own = failing.iter().filter(|cell| {
                group.implementations.iter().any(|it| it.is(&cell.kernel, cell.backend))
            });
            let seeds: HashMap<_, _> = own.filter_map(|it| Some((case_of(it), it.seed?))).collect();
            for sample in group.samples.iter_mut().flatten().filter(|_| !seeds.is_empty()) {
                if let (Some(&seed), Sample::Drawn(case)) = (seeds.get(&sample.case()), sample) {
                    *case = case.clone().with_seed(seed);
                }
            }
        }
    }
}
