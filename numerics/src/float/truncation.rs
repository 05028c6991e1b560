//! What a tensor core's cuts add to the bound and to the noise of a dot product.

use super::tensor_core::{FP8_BITS, Factors, PROMOTED_TERMS};
use super::{ROUNDOFF, WideSum};

/// The last place of an fp8 unit's accumulator, over the largest thing in it.
const FP8_PLACE: f64 = 1.0 / (1 << FP8_BITS) as f64;

/// The fewest terms in a step of any unit that cuts, and in one of an fp8 unit.
const FEWEST_TERMS: f64 = 4.0;
const FEWEST_FP8_TERMS: usize = 16;

impl Factors {
    /// What a unit's worst case adds to that of f32, which charges each term one rounding of the whole magnitude.
    /// `len` counts the zero terms too.
    pub(crate) fn worst_cuts(self, sum: WideSum, len: usize) -> f64 {
        let terms = f64::from(sum.nonzero);
        if self.are_fp8() {
            // Each term is cut within its own promoted run. A subnormal factor makes a cut up to eight
            // times as coarse, and no step has over 32 terms.
            return (8.0 * terms).min(2.0 * PROMOTED_TERMS as f64) * FP8_PLACE * sum.magnitude;
        }
        // A cut is up to a whole last place, or two roundings: one for each term, and one for each step.
        let steps = terms.min((len as f64 / FEWEST_TERMS).ceil());
        if terms > 1.0 { (terms + 2.0 * steps) * ROUNDOFF * sum.magnitude } else { 0.0 }
    }

    /// What it adds that a subnormal factor is aligned as the least normal one, so that its step is cut coarsely.
    /// `excess` is how much larger the terms are with each such factor made the least normal one.
    pub(crate) fn cuts_of_excess(excess: f64) -> f64 {
        // V100 cuts five addends at 2 roundings each, and H100 seventeen at a half.
        10.0 * ROUNDOFF * excess
    }
}

/// What an fp8 unit that is promoted as seldom as is correct adds to the noise of some sums: each one's lean, and its
/// variance. `terms` gives each sum's term at one place. It has no branch, so that the sums share a vector.
#[inline(always)]
pub(crate) fn fp8_cuts<const SUMS: usize>(
    len: usize,
    terms: impl Fn(usize) -> [f64; SUMS],
) -> [[f64; SUMS]; 2] {
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let (mut leans, mut variances, mut held) =
        ([0.0; SUMS], [0.0; SUMS], [[0.0; SUMS]; FEWEST_FP8_TERMS]);
    for run in (0..len).step_by(PROMOTED_TERMS) {
        // Twice what is lost, and three times its variance.
        let (mut sums, mut lost, mut squares) = ([0.0_f64; SUMS], [0.0; SUMS], [0.0; SUMS]);
        for first in (run..len.min(run + PROMOTED_TERMS)).step_by(FEWEST_FP8_TERMS) {
            let (step, mut places) = (&mut held[..FEWEST_FP8_TERMS.min(len - first)], sums);
            for at in 0..SUMS {
                places[at] = sums[at].abs();
            }
            for (held, place) in step.iter_mut().zip(first..) {
                *held = terms(place);
                for at in 0..SUMS {
                    (sums[at], places[at]) =
                        (sums[at] + held[at], larger(places[at], held[at].abs()));
                }
            }
            for at in 0..SUMS {
                places[at] = FP8_PLACE * larger(places[at], sums[at].abs());
                lost[at] += places[at].copysign(sums[at]);
                squares[at] += places[at] * places[at];
            }
            for terms in &*step {
                for at in 0..SUMS {
                    // A product has eight bits, so one that is large enough loses none.
                    let (size, place) = (terms[at].abs(), places[at]);
                    let most = if size < place { size } else { place };
                    let most = if size < 256.0 * place { most } else { 0.0 };
                    (lost[at], squares[at]) =
                        (lost[at] + most.copysign(terms[at]), squares[at] + most * most);
                }
            }
        }
        // Runs that start elsewhere lean otherwise.
        for at in 0..SUMS {
            leans[at] += lost[at] / 2.0;
            variances[at] += squares[at] / 3.0 + lost[at] * lost[at] / 8.0;
        }
    }
    [leans, variances]
}
