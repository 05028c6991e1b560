//! One element's truth, as it judges a value that is stored in some format.

use crate::{Format, Truth};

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
    /// How far it is from truth. A NaN or an infinity on one side only is infinitely far, unless any value is right.
    pub error: f64,
    /// The same, in steps of the format at the true value.
    pub ulps: f64,
    /// The share of the allowance that it uses, which is over 1 exactly when it is not admitted.
    pub ratio: f64,
}

impl Mark {
    #[inline(always)]
    pub(crate) fn rounded(self) -> f64 {
        self.format.round(self.truth.value)
    }

    /// It has no branch, so that a loop over it is vectorised.
    #[inline(always)]
    pub(crate) fn read(self, x: f64) -> Reading {
        let (Truth { value, allowance }, format) = (self.truth, self.format);
        let nearest = format.round(value);
        // e4m3 has no infinity. Past its range some libraries store NaN, and others saturate.
        let saturated =
            (format == Format::E4m3) & (x.abs() == format.greatest()) & (value * x > x * x);
        let rounded = (x == nearest) | (x.is_nan() & nearest.is_nan()) | saturated;
        // A true value just past the range is within reach of a correct kernel's last finite one.
        let may_be_finite = (nearest.abs() < f64::INFINITY) | ((x - value).abs() < allowance);
        let finite = (x.abs() < f64::INFINITY) & may_be_finite;
        let otherwise = if rounded | self.truth.is_undefined() { 0.0 } else { f64::INFINITY };
        let error = if finite { (x - value).abs() } else { otherwise };
        let is_near = (error < f64::INFINITY) & (error <= allowance);
        let admitted = rounded | is_near | self.truth.is_undefined();

        // Each `at_most` passes over the NaN of an undefined quotient.
        let at_most = |limit: f64, x: f64| if x < limit { x } else { limit };
        let limit = if error == 0.0 { 0.0 } else { f64::INFINITY };
        let ratio = at_most(if admitted { at_most(1.0, limit) } else { limit }, error / allowance);
        let ulps = at_most(limit, error / format.spacing(value));
        Reading { rounded, admitted, error, ulps, ratio }
    }

    #[inline(always)]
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
