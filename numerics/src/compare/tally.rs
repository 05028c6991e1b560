//! The figures that decide a verdict, of a whole output or of one stretch after another.

use std::num::NonZeroU64;

use congruence_schema::{Accuracy, Agreement, Control, Dtype, Flag, Real, Verdict};

use super::accuracy::{Excess, Standing};
use super::{Difference, OutputTruth, Pair, Tolerance};
use crate::Library;

#[derive(Debug, Clone)]
pub(crate) struct Tally {
    pub difference: Difference,
    /// The kernel's and the oracle's, where there is a truth.
    pub standings: Option<[Standing; 2]>,
    excess: Excess,
    declared: Tolerance,
    /// Whether every element meets that.
    pub(super) within: bool,
    /// Whether it is of one stretch only.
    is_whole: bool,
}

impl Tally {
    /// `difference` was taken against `declared`.
    pub(crate) fn of(
        pair: Pair,
        difference: Difference,
        truth: Option<&OutputTruth>,
        declared: Tolerance,
    ) -> Self {
        let same = difference.diverged == 0;
        let standings = truth.map(|truth| {
            let ours = Standing::of(pair.ours, truth);
            [ours, if same { ours } else { Standing::of(pair.stock, truth) }]
        });
        let excess = truth.filter(|_| !same).map(|it| Excess::of(pair, it)).unwrap_or_default();
        let within = match (declared, standings) {
            (Tolerance::Bound(Library::Standard | Library::Wgsl), Some([ours, _]))
                if ours.outside == 0 =>
            {
                true
            }
            _ => declared.passes(pair.ours, &difference, truth),
        };
        Self { difference, standings, excess, declared, within, is_whole: true }
    }

    /// Takes in the stretch that follows.
    pub(crate) fn append(&mut self, later: &Self) {
        let start = self.difference.len as usize;
        self.difference.append(&later.difference, start);
        let sides = self.standings.iter_mut().flatten().zip(later.standings.iter().flatten());
        sides.for_each(|(standing, later)| standing.append(later, start));
        self.excess.append(later.excess);
        self.within &= later.within;
        self.is_whole = false;
    }

    /// The tolerance that the verdict names, and whether every element meets it.
    pub(super) fn tolerance(&self) -> (Tolerance, bool) {
        match (self.declared, self.standings) {
            _ if self.difference.diverged == 0 => (Tolerance::Exact, true),
            // A vendor's wider bound is named only by the cells that need it.
            (Tolerance::Bound(Library::Wgsl), Some([ours, _])) if ours.outside == 0 => {
                (Tolerance::Bound(Library::Standard), true)
            }
            (Tolerance::Rms(most), _) => (self.declared, self.difference.relative_error() <= most),
            _ => (self.declared, self.within),
        }
    }

    /// The status, the figures and the flags that they call for, if all `len` elements were seen.
    pub(crate) fn verdict(&self, dtype: Dtype, len: u64, control: Control) -> Verdict {
        let Self { difference, standings, .. } = self;
        let population = NonZeroU64::new(len).filter(|_| difference.len == len);
        let Some(population) = population.filter(|_| control.detected) else {
            let why = "The comparison did not notice a flipped bit, or stopped short.";
            return Verdict::error(why);
        };
        let [our_outside, stock_outside] = standings.map_or([0; 2], |it| it.map(|it| it.outside));
        let ((tolerance, within), unwritten) = (self.tolerance(), difference.unwritten > 0);
        let passed = within && !unwritten;
        let accuracy = standings.map_or(Accuracy::Unmeasured, |both| Accuracy::Measured {
            class: self.excess.class(&both),
            ours: both[0].summary(len),
            stock: both[1].summary(len),
        });
        let agreement = match tolerance {
            _ if !passed => Agreement::Fails(accuracy),
            Tolerance::Exact => Agreement::Identical(standings.map(|[ours, _]| ours.summary(len))),
            Tolerance::Ulp(_) => Agreement::WithinUlp(accuracy),
            Tolerance::Close { .. } | Tolerance::Rms(_) | Tolerance::Scaled => {
                Agreement::WithinAbs(accuracy)
            }
            Tolerance::Bound(_) => Agreement::WithinBound(accuracy),
        };

        // Leaving the default bound is what a wider tolerance is declared for. Being near an oracle
        // that is itself wrong is not.
        let excused = match tolerance {
            Tolerance::Bound(_) => within,
            _ => passed && stock_outside == 0,
        };
        let outside_own = self.declared == Tolerance::Bound(Library::Precise) && !self.within;
        let flags = [
            (Flag::OutsideBound, (our_outside > 0 && !excused) || outside_own),
            (Flag::OracleOutsideBound, stock_outside > 0),
            (Flag::UnwrittenOutput, unwritten),
        ];

        let mut verdict = Verdict::measured(agreement, population);
        verdict.flags.extend(flags.into_iter().filter_map(|(flag, raised)| raised.then_some(flag)));
        verdict.tolerance = Some(tolerance.to_string());
        verdict.tolerance_source = tolerance.source().map(str::to_owned);
        verdict.diverged_count = Some(difference.diverged);
        verdict.max_ulp = Some(difference.max_ulp);
        verdict.abs_max = Some(Real(difference.abs_max));
        verdict.ulp_histogram.clone_from(&difference.histogram);
        verdict.outside_bound_count = standings.map(|[ours, _]| ours.outside);
        verdict.max_bound_ratio = standings.map(|[ours, _]| Real(ours.max_ratio.height));
        verdict.control = Some(control);
        if difference.diverged > 0 && !unwritten {
            let mut tightest = Tolerance::tightest(dtype, difference, difference.relative_error());
            // Stretches with no gap have not been summed.
            tightest.retain(|it| self.is_whole || !matches!(it, Tolerance::Rms(_)));
            let bounded = standings.is_some() && our_outside == 0;
            tightest.extend(bounded.then_some(Tolerance::Bound(Library::Standard)));
            verdict.tightest = tightest.iter().map(Tolerance::to_string).collect();
        }
        verdict
    }
}
