//! From a kernel's output to a verdict.

mod accuracy;
mod difference;
mod tolerance;
mod worst;

use std::num::NonZeroU64;
use std::sync::OnceLock;

use congruence_schema::{Accuracy, Agreement, Flag, Hash, Real, Verdict};

use self::accuracy::Standing;
use self::difference::Difference;
pub use self::difference::ulp_distance;
pub use self::tolerance::Tolerance;
use crate::{Call, Library, POISON, Tensor, Truth};

/// What one call should give: the oracle's output, and truth. It is computed once and judges any
/// number of kernels.
#[derive(Debug)]
pub struct Expected<'a> {
    call: &'a Call,
    oracle: Tensor,
    truth: Vec<Truth>,
    /// The same values with WGSL's allowances, which most cells never need.
    wgsl_truth: OnceLock<Vec<Truth>>,
    input_sha256: Hash,
    order_blind: bool,
}

impl<'a> Expected<'a> {
    /// With the built-in reference as the oracle.
    pub fn of_reference(call: &'a Call) -> Self {
        let (oracle, truth) = rayon::join(|| call.reference(), || call.truth(Library::Standard));
        Self::new(call, oracle, truth)
    }

    /// With any other output as the oracle.
    pub fn of_oracle(call: &'a Call, oracle: Tensor) -> Self {
        Self::new(call, oracle, call.truth(Library::Standard))
    }

    fn new(call: &'a Call, oracle: Tensor, truth: Vec<Truth>) -> Self {
        let (input_sha256, order_blind) = (call.input_sha256(), call.is_order_blind());
        Self { call, oracle, truth, wgsl_truth: OnceLock::new(), input_sha256, order_blind }
    }

    /// Judges the output of a kernel that promises `declared`.
    pub fn judge(&self, output: &Tensor, declared: Tolerance) -> Verdict {
        let mut verdict = match (self.floats("kernel", output), self.floats("oracle", &self.oracle))
        {
            (Ok(ours), Ok(stock)) => self.compare(ours, stock, declared),
            (Err(reason), _) | (_, Err(reason)) => return Verdict::error(reason),
        };
        verdict.input_sha256 = Some(self.input_sha256.to_string());
        verdict.output_sha256 = Some(output.sha256().to_string());
        verdict.oracle_sha256 = Some(self.oracle.sha256().to_string());
        verdict
    }

    fn floats<'t>(&self, side: &str, output: &'t Tensor) -> Result<&'t [f32], String> {
        let (wanted, dtype, shape) = (self.call.output_shape(), output.dtype(), output.shape());
        let mismatch =
            || format!("The {side} gave {dtype} {shape:?} in place of float32 {wanted:?}.");
        output.as_f32().filter(|_| shape == wanted).ok_or_else(mismatch)
    }

    fn compare(&self, ours: &[f32], stock: &[f32], declared: Tolerance) -> Verdict {
        let Some(population) = NonZeroU64::new(ours.len() as u64) else {
            return Verdict::error("No floats were compared.");
        };
        let control = difference::control(stock);
        if !control.detected {
            return Verdict::error("The comparison did not notice a flipped bit.");
        }
        let difference = Difference::between(ours, stock);
        let (our_standing, stock_standing) =
            rayon::join(|| Standing::of(ours, &self.truth), || Standing::of(stock, &self.truth));
        let unwritten =
            ours.iter().zip(stock).any(|(a, b)| a.to_bits() == POISON && b.to_bits() != POISON);

        // A vendor's wider bound is named only by the cells that need it.
        let tolerance = match declared {
            _ if difference.diverged == 0 => Tolerance::Exact,
            Tolerance::Bound(_) if our_standing.outside == 0 => Tolerance::Bound(Library::Standard),
            _ => declared,
        };
        let within = self.passes(ours, stock, tolerance);
        let passed = within && !unwritten;
        let accuracy = || Accuracy::Measured {
            class: accuracy::classify(
                (ours, our_standing),
                (stock, stock_standing),
                &self.truth,
                self.call.coupled(),
            ),
            ours: our_standing.summary,
            stock: stock_standing.summary,
        };
        let agreement = match tolerance {
            _ if !passed => Agreement::Fails(accuracy()),
            Tolerance::Exact => Agreement::Identical(Some(our_standing.summary)),
            Tolerance::Ulp(_) => Agreement::WithinUlp(accuracy()),
            Tolerance::Close { .. } => Agreement::WithinAbs(accuracy()),
            Tolerance::Bound(_) => Agreement::WithinBound(accuracy()),
        };

        // Leaving the default bound is what a wider tolerance is declared for. Being near an oracle
        // that is itself wrong is not.
        let excused = match tolerance {
            Tolerance::Bound(_) => within,
            _ => passed && stock_standing.outside == 0,
        };
        let vacuous = stock.iter().all(|&x| x == 0.0)
            || self.passes(&vec![0.0; ours.len()], stock, tolerance);
        let flags = [
            (Flag::Vacuous, vacuous),
            (Flag::OrderBlind, self.order_blind),
            (Flag::OutsideBound, our_standing.outside > 0 && !excused),
            (Flag::OracleOutsideBound, stock_standing.outside > 0),
            (Flag::UnwrittenOutput, unwritten),
        ];

        let mut verdict = Verdict::measured(agreement, population);
        verdict.flags.extend(flags.into_iter().filter_map(|(flag, raised)| raised.then_some(flag)));
        verdict.tolerance = Some(tolerance.to_string());
        verdict.tolerance_source = tolerance.source().map(str::to_owned);
        verdict.diverged_count = Some(difference.diverged);
        verdict.max_ulp = Some(difference.max_ulp);
        verdict.abs_max = Some(Real(difference.abs_max));
        verdict.ulp_histogram = difference.histogram;
        verdict.outside_bound_count = Some(our_standing.outside);
        verdict.max_bound_ratio = Some(Real(our_standing.max_ratio));
        verdict.control = Some(control);
        let shape = self.call.output_shape();
        verdict.worst = worst::elements(shape, (ours, stock), &self.truth, difference.max_ulp_at);
        verdict
    }

    fn passes(&self, ours: &[f32], stock: &[f32], tolerance: Tolerance) -> bool {
        let truth = match tolerance {
            Tolerance::Bound(Library::Wgsl) => {
                self.wgsl_truth.get_or_init(|| self.call.truth(Library::Wgsl))
            }
            _ => &self.truth,
        };
        ours.iter().zip(stock).zip(truth).all(|((&a, &b), &truth)| tolerance.admits(a, b, truth))
    }
}
