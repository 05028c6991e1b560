//! From two outputs, and truth where there is one, to a verdict.

mod accuracy;
mod difference;
mod expected;
mod map;
mod tolerance;
mod worst;
mod yardstick;

use std::num::NonZeroU64;

use congruence_schema::{Accuracy, Agreement, Excerpt, Flag, Real, Verdict};

use self::accuracy::Standing;
use self::difference::Difference;
pub use self::difference::ulp_distance;
pub(crate) use self::difference::{Pair, gap};
pub use self::expected::Expected;
pub use self::map::ErrorMap;
pub use self::tolerance::{InvalidTolerance, Tolerance};
pub(crate) use self::worst::highest;
pub(crate) use self::yardstick::{Mark, Yardstick};
use crate::tensor::poison;
use crate::{Library, Tensor};

/// Judges the output of a kernel that promises `declared`. It leaves the inputs' hash and the
/// causes to the caller.
pub(crate) fn verdict(pair: Pair, truth: Option<&Yardstick>, declared: Tolerance) -> Verdict {
    let Pair { ours, stock } = pair;
    let Some(population) = NonZeroU64::new(pair.len() as u64) else {
        return Verdict::error("No floats were compared.");
    };
    let control = difference::control(stock);
    if !control.detected {
        return Verdict::error("The comparison did not notice a flipped bit.");
    }
    let (difference, hashes) =
        rayon::join(|| Difference::of(pair), || [ours.sha256(), stock.sha256()]);
    let standings =
        truth.map(|truth| rayon::join(|| Standing::of(ours, truth), || Standing::of(stock, truth)));
    let (our_outside, stock_outside) =
        standings.map_or((0, 0), |(ours, stock)| (ours.outside, stock.outside));
    let unwritten = poison(ours.dtype())
        .is_some_and(|poison| pair.differing().any(|at| ours.bits(at) == u64::from(poison)));

    // A vendor's wider bound is named only by the cells that need it.
    let tolerance = match declared {
        _ if difference.diverged == 0 => Tolerance::Exact,
        Tolerance::Bound(_) if our_outside == 0 => Tolerance::Bound(Library::Standard),
        _ => declared,
    };
    let within = tolerance.passes(pair, truth);
    let passed = within && !unwritten;
    let accuracy = || match truth.zip(standings) {
        None => Accuracy::Unmeasured,
        Some((truth, standings)) => Accuracy::Measured {
            class: accuracy::classify(pair, standings, truth),
            ours: standings.0.summary,
            stock: standings.1.summary,
        },
    };
    let agreement = match tolerance {
        _ if !passed => Agreement::Fails(accuracy()),
        Tolerance::Exact => Agreement::Identical(standings.map(|(ours, _)| ours.summary)),
        Tolerance::Ulp(_) => Agreement::WithinUlp(accuracy()),
        Tolerance::Close { .. } => Agreement::WithinAbs(accuracy()),
        Tolerance::Bound(_) => Agreement::WithinBound(accuracy()),
    };

    // Leaving the default bound is what a wider tolerance is declared for. Being near an oracle
    // that is itself wrong is not.
    let excused = match tolerance {
        Tolerance::Bound(_) => within,
        _ => passed && stock_outside == 0,
    };
    let zeros = Tensor::filled(ours.dtype(), ours.shape(), 0).expect("as large as the output");
    let vacuous =
        stock.values().all(|x| x == 0.0) || tolerance.passes(Pair { ours: &zeros, stock }, truth);
    let flags = [
        (Flag::Vacuous, vacuous),
        (Flag::OrderBlind, truth.is_some_and(|truth| truth.order_blind)),
        (Flag::OutsideBound, our_outside > 0 && !excused),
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
    verdict.outside_bound_count = standings.map(|(ours, _)| ours.outside);
    verdict.max_bound_ratio = standings.map(|(ours, _)| Real(ours.max_ratio));
    verdict.control = Some(control);
    verdict.worst = worst::elements(pair, truth, difference.max_ulp_at);
    verdict.first = difference.first.map(|at| worst::element(pair, truth, at));
    if difference.diverged > 0 && !unwritten {
        let mut tightest = Tolerance::tightest(pair, difference.max_ulp);
        let bounded = truth.is_some() && our_outside == 0;
        tightest.extend(bounded.then_some(Tolerance::Bound(Library::Standard)));
        verdict.tightest = tightest.iter().map(Tolerance::to_string).collect();
    }
    verdict.excerpt = (verdict.worst.first())
        .filter(|_| difference.diverged > 0)
        .map(|worst| worst.index.iter().zip(ours.shape()).fold(0, |at, (i, n)| at * n + i))
        .map(|at| Excerpt::around(at, ours.dtype(), [ours.bytes(), stock.bytes()]));
    verdict.ulp_histogram = difference.histogram;
    [verdict.output_sha256, verdict.oracle_sha256] = hashes.map(|hash| Some(hash.to_string()));
    verdict
}
