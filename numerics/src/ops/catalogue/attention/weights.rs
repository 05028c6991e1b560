//! The softmax of one query's scores, with errors that hold for the plain form and for any streaming one.

use crate::float::simd::{LANES, tabulated, total, widest};
use crate::float::sum::{FEW_ROUNDINGS, short_growth};
use crate::float::wide::exp;
use crate::float::{ROUNDOFF, Rules, UNDERFLOW, growth};

/// What a weight meets besides additions and rescalings: its product with a value, and a division
/// that may come first. That is one rounding and five, under the weakest promise.
pub(super) const TERM_ROUNDINGS: usize = 6;

/// This far below the peak, a score's exponential is zero in f32.
const NO_WEIGHT: f64 = 110.0;

/// The truth of each key's score.
pub(super) struct Scores {
    pub values: Vec<f64>,
    pub allowances: Vec<f64>,
}

/// Each key's part in a query's result. Both errors are shares of the sum of all weights.
pub(super) struct Weights {
    pub probabilities: Vec<f64>,
    /// The error of its exponential, which the dividend and the divisor have in common.
    pub errors: Vec<f64>,
    /// The error that it picks up in either of those two sums alone.
    pub roundings: Vec<f64>,
}

impl Scores {
    /// The highest score, each moved by this many of its allowances. A NaN is passed over.
    pub(super) fn highest(&self, side: f64) -> f64 {
        highest(&self.moved(side))
    }

    pub(super) fn moved(&self, side: f64) -> Vec<f64> {
        tabulated(
            [&self.values, &self.allowances],
            #[inline(always)]
            |[value, allowance]| value + side * allowance,
        )
    }

    /// How many keys can have any weight, and for each key no fewer than the others among those that may score
    /// higher. Scores that are very near count as equal, which spares a sort.
    fn ranks(&self) -> (usize, Vec<f64>) {
        let (tops, bottoms) = (self.moved(1.0), self.moved(-1.0));
        let (most, weightless) = (highest(&tops), highest(&bottoms) - NO_WEIGHT);
        let least = weightless.max(-highest(&tabulated(
            [&tops],
            #[inline(always)]
            |[top]| -top,
        )));
        let count = (2 * tops.len()).max(256);
        // The least falls into the last bucket but one, and a key with no weight into the last.
        let scale = (count - 2) as f64 / (most - least).max(f64::MIN_POSITIVE.sqrt());
        let bucket = |x: f64| (((most - x) * scale) as u32 as usize).min(count - 2);
        let mut reaching = vec![0_u32; count];
        for &top in &tops {
            reaching[if top >= weightless { bucket(top) } else { count - 1 }] += 1;
        }
        let mut live = 0;
        for reaching in &mut reaching[..count - 1] {
            live += *reaching;
            *reaching = live;
        }
        let others = |&bottom: &f64| reaching[bucket(bottom)].saturating_sub(1).into();
        (live as usize, bottoms.iter().map(others).collect())
    }

    pub(super) fn weights(&self, rules: Rules) -> Weights {
        let Self { values, allowances } = self;
        if values.iter().all(|&score| score == f64::NEG_INFINITY) {
            let [probabilities, errors, roundings] = [(); 3].map(|()| vec![0.0; values.len()]);
            return Weights { probabilities, errors, roundings };
        }
        // A streaming kernel rescales a term whenever its running peak rises. In any order of
        // blocks, that is at most once for each other key that may score higher.
        let (peak, (live, rescales), step) = (self.highest(0.0), self.ranks(), rules.step());
        let ulps = tabulated(
            [values, &rescales],
            #[inline(always)]
            move |[score, rescales]| rules.exp_ulps(peak - score) + rescales * rules.exp_ulps(0.0),
        );
        // The steps down from the peak add up to the gap. Each is rounded, and twice more in
        // base 2, where the running peak may also be rounded by itself.
        let drifts = tabulated(
            [values, allowances, &ulps],
            #[inline(always)]
            |[score, allowance, ulps]| {
                let gap = peak - score;
                allowance + ROUNDOFF * (4.0 * gap + peak.abs() + 2.0 * ulps) + step * gap
            },
        );
        let [least, weights, most] = [-1.0, 0.0, 1.0].map(|side| {
            tabulated(
                [values, &drifts],
                #[inline(always)]
                |[score, drift]| unless_hidden(score, exp(score - peak + side * drift)),
            )
        });
        let (sum, least_sum, others) =
            (total(&weights), total(&least), live.saturating_sub(1) + TERM_ROUNDINGS);
        let growths = match others + live <= FEW_ROUNDINGS as usize {
            true => tabulated(
                [&rescales],
                #[inline(always)]
                |[rescales]| short_growth(others as f64 + rescales),
            ),
            false => {
                rescales.iter().map(|&rescales| growth(others as u32 + rescales as u32)).collect()
            }
        };
        let (share, floor) = (
            |part: f64| if part == 0.0 { 0.0 } else { part / least_sum },
            rules.weight_underflow(),
        );
        Weights {
            probabilities: tabulated(
                [values, &weights],
                #[inline(always)]
                |[score, weight]| unless_hidden(score, weight / sum),
            ),
            errors: tabulated(
                [&most, &weights],
                #[inline(always)]
                |[most, weight]| share(most - weight),
            ),
            roundings: tabulated(
                [values, &most, &growths, &ulps],
                #[inline(always)]
                |[score, most, growth, ulps]| {
                    // Among the subnormals, an exponential's and a quotient's errors are absolute.
                    let underflow = (2.0 * ulps + 4.0) * UNDERFLOW + floor;
                    unless_hidden(score, share(most).min(1.0) * growth + underflow)
                },
            ),
        }
    }
}

#[inline(always)]
fn unless_hidden(score: f64, figure: f64) -> f64 {
    if score == f64::NEG_INFINITY { 0.0 } else { figure }
}

/// A NaN is passed over.
pub(super) fn highest(figures: &[f64]) -> f64 {
    let (whole, rest) = figures.as_chunks::<LANES>();
    let lanes = widest(
        #[inline(always)]
        || {
            let mut lanes = [f64::NEG_INFINITY; LANES];
            for figures in whole {
                for (most, &figure) in lanes.iter_mut().zip(figures) {
                    *most = if figure > *most { figure } else { *most };
                }
            }
            lanes
        },
    );
    lanes.iter().chain(rest).copied().fold(f64::NEG_INFINITY, f64::max)
}
