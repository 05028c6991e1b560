//! Causes that cannot be replayed without the exact order, known by the size and shape of their
//! errors.

use congruence_schema::CauseName;

use super::order::{Fold, Order};
use super::{Account, Choice, Recipe, Replayer};
use crate::Tensor;
use crate::compare::gap;
use crate::diagnose::causes::reduced_precision;
use crate::diagnose::{Finding, Side, causes};

impl Replayer<'_> {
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
        // Many a mistake errs as much as a narrow type does, so the values must show that type too.
        let narrowest = reduced_precision::grid(target, self.format);
        let faults = causes::faults(self.call, &self.traits, self.format);
        let chaotic = faults.iter().filter(|fault| fault.is_chaotic());
        chaotic.take(2 * self.affords(&self.sample)).find_map(|choice| {
            let results = self.sampled(&Recipe::default().with([choice]));
            let replayed = errors(&mut results.into_iter().map(|(_, x)| x));
            as_large(&seen, &replayed).then_some(())?;
            if let Choice::Arithmetic(format) | Choice::Held(_, format) = *choice {
                return (Some(format) == narrowest)
                    .then(|| reduced_precision::steps(side, format, size));
            }
            let Account { cause, does, remedy } = self.account(choice);
            let evidence = format!(
                "The {side} has errors of the size, and in the places, of a kernel that {does}. \
                 No replay gives its bits."
            );
            (cause == CauseName::Cancellation && self.as_shaped(&seen, &replayed))
                .then(|| Finding::likely(cause, side, size, evidence, remedy))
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

    /// Whether an output is about as near to truth as the poorer correct orders come. With no truth,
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
        let summed = |recipe| self.sampled(recipe).into_iter().map(|(at, x)| error(at, x)).sum();
        let poor_orders = [Order::Reversed, Order::lanes(2, Fold::InOrder)].map(Choice::Order);
        let usual = self.plain_and_regrouped(poor_orders).iter().map(summed).fold(0.0, f64::max);
        plain.iter().map(|&(at, _)| error(at, target.value(at))).sum::<f64>()
            <= 4.0 * usual + plain.len() as f64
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
