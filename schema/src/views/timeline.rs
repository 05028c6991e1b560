//! A key's results over time: where they changed, and what that says of the kernel.

use std::collections::HashMap;

use crate::views::change::kind;
use crate::views::environment::between;
use crate::{ChangeKind, Difference, Id, Outcome, RecordedCell, Run, Waiver};

/// Only changes within so many of the latest runs make a key flaky.
const RECENT: usize = 30;

/// How many changes with nothing around them changing make it so, and how many changes of verdict
/// with the same source.
const UNEXPLAINED: usize = 2;
const SAME_SOURCE: usize = 4;

/// The cells of one key.
#[derive(Debug, Clone, PartialEq)]
pub struct Timeline {
    /// Oldest first.
    pub cells: Vec<RecordedCell>,
    /// The same cells, with equal neighbours together.
    pub stretches: Vec<Stretch>,
}

/// Consecutive cells with the same result.
#[derive(Debug, Clone, PartialEq)]
pub struct Stretch {
    /// The place of its first cell.
    pub first: usize,
    /// The place of its last.
    pub last: usize,
    /// The least and the greatest `max_ulp` among them.
    pub max_ulp: Option<(u64, u64)>,
    /// How its first cell stands to the cell before, where that has a name.
    pub change: Option<ChangeKind>,
    /// What differs around those two cells.
    pub environment: Vec<Difference>,
}

vocabulary! {
    /// What a key's history says of it.
    Trend("trend") {
        Steady = "steady": "No run has been better or worse than the one before it.",
        Regressed = "regressed": "It got worse at one run, and has not recovered.",
        Recovered = "recovered": "Its last change was for the better.",
        Drifted = "drifted": "Its verdict has held while its output changed.",
        Flaky = "flaky": "Its result keeps changing, and no change of its source accounts for that.",
        InputDependent = "input-dependent": "It fails under some seeds and not under others, with nothing else changing.",
    }
}

impl Stretch {
    /// Rolls up a key's cells. Two are equal results if they agree in verdict and symptom, and under a
    /// fixed seed in bits.
    pub fn all(cells: &[RecordedCell]) -> Vec<Self> {
        fn result(it: &RecordedCell) -> impl PartialEq {
            let output = it.cell.finding.output_sha256().filter(|_| !it.cell.has_fresh_seed());
            (it.outcome, it.cell.finding.status(), Waiver::symptom_of(it), output)
        }
        let mut all: Vec<Self> = Vec::new();
        for equal in cells.chunk_by(|a, b| result(a) == result(b)) {
            let ulps = equal.iter().filter_map(|it| it.verdict()?.max_ulp);
            let first = all.last().map_or(0, |before| before.last + 1);
            let (last, max_ulp) = (first + equal.len() - 1, ulps.clone().min().zip(ulps.max()));
            all.push(Self { first, last, max_ulp, change: None, environment: Vec::new() });
        }
        all
    }

    fn has_changed(&self, field: &str) -> bool {
        self.environment.iter().any(|it| it.field == field)
    }

    fn is_worse(&self) -> bool {
        self.change.is_some_and(ChangeKind::is_worse)
    }
}

impl Timeline {
    /// Says what changed at the start of each stretch. `runs` gives the environments.
    pub fn new(
        cells: Vec<RecordedCell>,
        mut stretches: Vec<Stretch>,
        runs: &HashMap<Id, Run>,
    ) -> Self {
        for stretch in stretches.iter_mut().skip(1) {
            let [old, new] = [&cells[stretch.first - 1], &cells[stretch.first]];
            stretch.environment = between(&old.cell, &new.cell, runs);
            stretch.change = kind(old, new);
        }
        Self { cells, stretches }
    }

    /// The place of the first bad run. A flaky key has no one run to blame.
    pub fn blamed(&self) -> Option<usize> {
        self.first_bad().filter(|_| self.trend() != Trend::Flaky).map(|it| it.first)
    }

    /// The stretch at which the trouble that the key is still in began. If it is red now, that is
    /// where it last turned red.
    fn first_bad(&self) -> Option<&Stretch> {
        let first = |stretch: &Stretch| &self.cells[stretch.first];
        let ran = self.stretches.iter().rev().filter(|it| first(it).outcome != Outcome::Skipped);
        match ran.take_while(|it| first(it).is_failing()).last() {
            Some(turned_red) => Some(turned_red).filter(|it| it.first > 0),
            None => {
                let mends = [Some(ChangeKind::Recovery), Some(ChangeKind::Added)];
                let since =
                    self.stretches.iter().rev().take_while(|it| !mends.contains(&it.change));
                since.filter(|it| it.is_worse()).last()
            }
        }
    }

    /// Tells flaky from regressed.
    pub fn trend(&self) -> Trend {
        let recent = || {
            let changes = self.stretches.iter().filter(|it| it.change.is_some());
            changes.filter(|it| it.first + RECENT >= self.cells.len())
        };
        let flips = || recent().filter(|it| it.change != Some(ChangeKind::Drift));
        // A generator's source is not recorded, so its text changing and changing back is no sign.
        let is_runtime = self.cells.iter().all(|it| it.runtime().is_some());
        let measured = self.cells.iter().all(|it| it.cell.finding.claim().is_none());
        let has_source = |it: &&Stretch| {
            self.cells[it.first].verdict().is_some_and(|it| it.source_sha256.is_some())
                && !it.environment.iter().any(Difference::is_edit)
        };
        let unexplained = recent().filter(|it| it.environment.is_empty()).count();
        let same_source = flips().filter(has_source).filter(|it| !it.has_changed("seed")).count();
        let by_seed = flips().filter(|it| it.environment.len() == 1 && it.has_changed("seed"));
        let last = self.stretches.iter().rev().find_map(|it| it.change);
        let is_flaky = unexplained >= UNEXPLAINED || same_source >= SAME_SOURCE;
        // Bits that never hold still, as with atomics, must not explain away the edit that broke them.
        let is_red = |it: &&Stretch| self.cells[it.first].is_failing();
        let turned_red_once = self.first_bad().filter(is_red).is_some_and(|bad| {
            let mut earlier = recent().filter(|it| it.first < bad.first);
            bad.environment.iter().any(|it| it.field != "seed") && !earlier.any(|it| is_red(&it))
        });
        match last {
            _ if turned_red_once => Trend::Regressed,
            _ if is_runtime && measured && is_flaky => Trend::Flaky,
            _ if by_seed.count() > 0 => Trend::InputDependent,
            _ if self.first_bad().is_some() => Trend::Regressed,
            Some(ChangeKind::Recovery) => Trend::Recovered,
            Some(ChangeKind::Drift) => Trend::Drifted,
            _ => Trend::Steady,
        }
    }
}
