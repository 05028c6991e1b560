//! Causes that cannot be replayed without the exact order, known by the size and shape of their
//! errors.

use congruence_schema::CauseName;

use super::bench::Bench;
use super::recipe::{Account, Choice, Recipe};
use crate::Tensor;
use crate::diagnosis::causes::{self, reduced_precision};
use crate::diagnosis::finding::{Finding, Side};
use crate::judge::gap;

impl Bench<'_> {
    /// The first chaotic fault that errs as a side does.
    pub(super) fn errs_alike(&self, side: Side, target: &Tensor) -> Option<Finding> {
        let plain = self.sampled(&Recipe::default());
        let errors = |results: &mut dyn Iterator<Item = f64>| -> Vec<f64> {
            let signed = |(x, &(at, base)): (f64, &(usize, f64))| {
                self.distance(at, x, base).copysign(x - base)
            };
            results.zip(&plain).map(signed).collect()
        };
        let seen = errors(&mut plain.iter().map(|&(at, _)| target.value(at)));
        let size = plain.iter().map(|&(at, x)| gap(x, target.value(at))).fold(0.0, f64::max);
        // A narrow type shows in the result only where the result is no wider.
        let narrowest = reduced_precision::grid(target, self.format).unwrap_or(self.format);
        let faults = causes::faults(self.call, self.traits(), self.format);
        faults.iter().filter(|fault| fault.is_chaotic()).take(2 * self.affords(&self.sample)).find_map(|choice| {
            let results = self.sampled(&Recipe::default().with([choice]));
            let replayed = errors(&mut results.into_iter().map(|(_, x)| x));
            let Account { cause, does, remedy } = self.account(choice);
            match *choice {
                _ if !as_large(&seen, &replayed) => None,
                Choice::Arithmetic(format) | Choice::Held(_, format) => {
                    (format == narrowest).then(|| reduced_precision::steps(side, format, size))
                }
                _ => (cause == CauseName::Cancellation && self.as_shaped(&seen, &replayed)).then(|| {
                    let evidence = format!(
                        "The {side} has errors of the size, and in the places, of a kernel that {does}. No replay gives its bits."
                    );
                    Finding::likely(cause, side, size, evidence, remedy)
                }),
            }
        })
    }

    /// Whether in most units the two errors are multiples of one another.
    fn as_shaped(&self, seen: &[f64], replayed: &[f64]) -> bool {
        let (mut first, mut parallel, mut erring) = (0, 0, 0);
        for window in &self.sample {
            let [a, b] = [seen, replayed].map(|errors| &errors[first..first + window.len()]);
            first += window.len();
            let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
            if dot(a, a).min(dot(b, b)) > 16.0 * window.len() as f64 {
                erring += 1;
                parallel += usize::from(dot(a, b).powi(2) > 0.5 * dot(a, a) * dot(b, b));
            }
        }
        erring > 0 && 2 * parallel >= erring
    }

    /// Whether an output is about as near to truth as the reference's order comes. With no truth,
    /// whether it is as near to the reference as rounding would leave it.
    pub(super) fn errs_as_orders_do(&self, target: &Tensor) -> bool {
        let plain = self.sampled(&Recipe::default());
        let Some(truth) = self.truth else {
            // Near zero a correct result is many of its own steps off, so only most are asked.
            let near = plain.iter().filter(|&&(at, _)| {
                self.distance(at, self.reference.value(at), target.value(at)) <= 256.0
            });
            return 4 * near.count() >= 3 * plain.len();
        };
        let error = |at: usize, x: f64| self.distance(at, x, truth.at(at).rounded());
        let usual: f64 = plain.iter().map(|&(at, x)| 4.0 * error(at, x) + 1.0).sum();
        plain.iter().map(|&(at, _)| error(at, target.value(at))).sum::<f64>() <= usual
    }
}

/// Whether two sets of errors have a like size, element by element.
fn as_large(seen: &[f64], replayed: &[f64]) -> bool {
    let ratio = |(a, b): (&f64, &f64)| ((1.0 + a.abs()) / (1.0 + b.abs())).log2();
    let erring = seen.iter().zip(replayed).filter(|(a, b)| a.abs().max(b.abs()) > 0.5);
    let (count, apart) =
        erring.fold((0.0, 0.0), |(count, apart), pair| (count + 1.0, apart + ratio(pair).abs()));
    let erred = seen.iter().filter(|error| error.abs() > 0.5).count() as f64;
    erred >= count / 4.0 && count >= 8.0 && apart / count < 3.5
}
