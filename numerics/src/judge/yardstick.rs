//! Truth as it judges an output that is stored in some format.

use std::sync::OnceLock;

use congruence_schema::Dtype;

use crate::{Call, Format, Library, Tensor, Truth, diagnosis};

/// One element's truth, and the format that the element is stored in.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    pub truth: Truth,
    pub format: Format,
}

/// One value against its mark.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    /// Whether it is the nearest stored value. Signs of zero and NaN payloads do not count.
    pub rounded: bool,
    pub admitted: bool,
    /// How far it is from truth. A NaN or an infinity on one side only is infinitely far.
    pub error: f64,
    /// The same, in steps of the format at the true value.
    pub ulps: f64,
    /// The share of the allowance that it uses, which is over 1 exactly when it is not admitted.
    pub ratio: f64,
}

impl Mark {
    pub(crate) fn rounded(self) -> f64 {
        self.format.round(self.truth.value)
    }

    /// It has no branch, so that a loop over it is vectorised.
    #[inline(always)]
    pub(crate) fn read(self, x: f64) -> Reading {
        let (Truth { value, allowance }, format) = (self.truth, self.format);
        let nearest = format.round(value);
        // e4m3 has no infinity. Past its range some libraries store NaN, and others saturate.
        let saturated = format == Format::E4m3 && x.abs() == format.greatest() && value / x > 1.0;
        let rounded = (x == nearest) | (x.is_nan() & nearest.is_nan()) | saturated;
        let finite = (x.abs() < f64::INFINITY) & (nearest.abs() < f64::INFINITY);
        let otherwise = if rounded { 0.0 } else { f64::INFINITY };
        let error = if finite { (x - value).abs() } else { otherwise };
        let admitted = rounded | ((error < f64::INFINITY) & (error <= allowance));

        // Each `at_most` passes over the NaN of an undefined quotient.
        let at_most = |limit: f64, x: f64| if x < limit { x } else { limit };
        let limit = if error == 0.0 { 0.0 } else { f64::INFINITY };
        let ratio = at_most(if admitted { at_most(1.0, limit) } else { limit }, error / allowance);
        let ulps = at_most(limit, error / format.spacing(value));
        Reading { rounded, admitted, error, ulps, ratio }
    }

    pub(crate) fn rounds_to(self, x: f64) -> bool {
        self.read(x).rounded
    }

    #[inline]
    pub(crate) fn error(self, x: f64) -> f64 {
        self.read(x).error
    }

    #[inline]
    pub(crate) fn admits(self, x: f64) -> bool {
        self.read(x).admitted
    }

    #[inline]
    pub(crate) fn ratio(self, x: f64) -> f64 {
        self.read(x).ratio
    }
}

/// The truth of one call's output.
#[derive(Debug)]
pub(crate) struct Yardstick<'a> {
    pub call: &'a Call,
    pub format: Format,
    pub order_blind: bool,
    standard: Vec<Truth>,
    /// The same values with WGSL's allowances, which most cells never need.
    wgsl: OnceLock<Vec<Truth>>,
}

impl<'a> Yardstick<'a> {
    /// For an output in `format`. An f64 output has a truth only where the op needs no function.
    pub(crate) fn new(call: &'a Call, format: Format) -> Option<Self> {
        let wide = format == Format::F64;
        let standard = if wide {
            diagnosis::f64_truth(call, false)?
        } else {
            stored(call, Library::Standard, format)
        };
        // Blindness is worked out for f32 sums.
        let order_blind = !wide && call.is_order_blind();
        Some(Self { call, format, order_blind, standard, wgsl: OnceLock::new() })
    }

    /// One element under the default bound.
    #[inline]
    pub(crate) fn at(&self, at: usize) -> Mark {
        Mark { truth: self.standard[at], format: self.format }
    }

    /// Every element's truth under the default bound.
    pub(super) fn truths(&self) -> &[Truth] {
        &self.standard
    }

    /// Whether a library's bound admits each of an output's values.
    pub(super) fn admits_all(&self, library: Library, values: impl Iterator<Item = f64>) -> bool {
        values.enumerate().all(|(at, x)| self.under(library, at).admits(x))
    }

    /// One element under a library's bound.
    pub(crate) fn under(&self, library: Library, at: usize) -> Mark {
        if library == Library::Standard || self.format == Format::F64 {
            return self.at(at);
        }
        let truth = self.wgsl.get_or_init(|| stored(self.call, library, self.format))[at];
        Mark { truth, format: self.format }
    }

    /// The output that is nearest to truth.
    pub(crate) fn rounded(&self, dtype: Dtype) -> Tensor {
        let bits = self.standard.iter().map(|truth| self.format.encode(truth.value));
        Tensor::from_bits(dtype, self.call.output_shape(), bits).expect("truth fills the output")
    }

    /// Also admits the nearest value to another reading of each element, and nothing beyond it.
    pub(crate) fn also_admit(&mut self, others: &[Truth]) {
        for (truth, other) in self.standard.iter_mut().zip(others) {
            let reach = (self.format.round(other.value) - truth.value).abs();
            if reach.is_finite() {
                truth.allowance = truth.allowance.max(reach);
            }
        }
    }

    /// Adds to every allowance, given the element's value.
    pub(crate) fn widen(&mut self, extra: impl Fn(f64) -> f64) {
        self.standard.iter_mut().for_each(|truth| *truth = truth.widened(extra(truth.value)));
    }
}

/// Truth for f32 arithmetic, with one more rounding where the store is narrower.
fn stored(call: &Call, library: Library, format: Format) -> Vec<Truth> {
    let mut truths = call.truth(library);
    if format != Format::F32 {
        for Truth { value, allowance } in truths.iter_mut().filter(|truth| truth.value.is_finite())
        {
            // Rounding is monotone, so every correct result lies between the two rounded ends.
            let reach = |side: f64| {
                let end = (*value + side * *allowance).clamp(-format.greatest(), format.greatest());
                (format.round(end) - *value).abs()
            };
            // Below a power of two the neighbour is only half as far, and must stay outside.
            let half_step = format.spacing(value.abs().next_down()) / 2.0;
            *allowance = reach(1.0).max(reach(-1.0)).max(half_step);
        }
    }
    truths
}
