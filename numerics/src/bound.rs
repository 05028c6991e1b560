//! Truth, and the allowance around it, carried through a formula step by step.

use std::ops::{Add, Mul, Neg, Sub};

use crate::Format;
use crate::judge::Mark;

/// The largest relative error of one f32 rounding, 2^-24.
pub(crate) const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

/// The largest error of one rounding among the subnormals, 2^-150.
pub(crate) const UNDERFLOW: f64 = f32::MIN_POSITIVE as f64 * ROUNDOFF;

/// One element's true value, and how far from it a correct f32 computation may land.
///
/// The operators give the result of the same operation in f32: they carry both allowances and add
/// one rounding.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Truth {
    /// The value, in f64.
    pub value: f64,
    /// The distance allowed on either side.
    pub allowance: f64,
}

impl Truth {
    /// The nearest f32.
    pub fn rounded(self) -> f32 {
        self.value as f32
    }

    /// Whether `x` is the nearest f32. Signs of zero and NaN payloads do not count.
    pub fn rounds_to(self, x: f32) -> bool {
        self.in_f32().rounds_to(x.into())
    }

    /// How far `x` is from truth. A NaN or an infinity on one side only is infinitely far.
    pub fn error(self, x: f32) -> f64 {
        self.in_f32().error(x.into())
    }

    /// Whether `x` is within the allowance.
    pub fn admits(self, x: f32) -> bool {
        self.in_f32().admits(x.into())
    }

    /// The share of the allowance that `x` uses. It is over 1 exactly when `x` is not admitted.
    pub fn ratio(self, x: f32) -> f64 {
        self.in_f32().ratio(x.into())
    }

    fn in_f32(self) -> Mark {
        Mark { truth: self, format: Format::F32 }
    }

    /// A value that involves no arithmetic.
    #[inline(always)]
    pub(crate) fn exact(value: impl Into<f64>) -> Self {
        Self { value: value.into(), allowance: 0.0 }
    }

    /// A final result that may be so many ULP off. Half of one is a lone IEEE operation.
    #[inline(always)]
    pub(crate) fn within_ulps(value: f64, ulps: f64) -> Self {
        let binade = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
        Self::exact(value).widened(ulps * 2.0 * (binade * ROUNDOFF).max(UNDERFLOW))
    }

    /// After so many more roundings. They are charged at their relative worst, so the result does
    /// not depend on how a kernel associates its factors.
    #[inline(always)]
    pub(crate) fn roundings(self, count: f64) -> Self {
        self.widened(count * (ROUNDOFF * (self.value.abs() + self.allowance) + UNDERFLOW))
    }

    /// With more allowance. A NaN or an infinity must be met exactly, so it carries none.
    #[inline(always)]
    pub(crate) fn widened(self, extra: f64) -> Self {
        let allowance = if self.value.is_finite() { self.allowance + extra } else { 0.0 };
        Self { allowance, ..self }
    }

    /// Also admits what another usual formula for the same value may give.
    pub(crate) fn or_formula(self, other: Self) -> Self {
        Self { allowance: self.allowance.max(other.allowance), ..self }
    }

    /// Through a monotone function that is itself exact.
    #[inline(always)]
    pub(crate) fn through(self, function: impl Fn(f64) -> f64) -> Self {
        let value = function(self.value);
        if self.allowance == 0.0 {
            return Self::exact(value);
        }
        let reach = |side: f64| (function(self.value + side * self.allowance) - value).abs();
        Self::exact(value).widened(reach(1.0).max(reach(-1.0)))
    }
}

impl Add for Truth {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::exact(self.value + other.value)
            .widened(self.allowance + other.allowance)
            .roundings(1.0)
    }
}

impl Neg for Truth {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { value: -self.value, ..self }
    }
}

impl Sub for Truth {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Truth {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let carried = self.allowance * (other.value.abs() + other.allowance)
            + other.allowance * self.value.abs();
        Self::exact(self.value * other.value).widened(carried).roundings(1.0)
    }
}

/// Whose promises about division and the math functions a bound rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Library {
    /// IEEE division, and 4 ULP for each function.
    Standard,
    /// The same, widened wherever the WGSL specification's accuracy table promises less.
    Wgsl,
}

/// What a math function is allowed, unless its vendor promises less.
const FUNCTION_ULPS: f64 = 4.0;

impl Library {
    /// The ULP allowed to `exp(x)`.
    #[inline(always)]
    pub(crate) fn exp_ulps(self, x: f64) -> f64 {
        // Past 104 the result is zero or infinite, and has no digits left to lose.
        FUNCTION_ULPS.max(self.under_wgsl(3.0 + 2.0 * x.abs().min(104.0)))
    }

    /// `tanh(x)` as a final result.
    pub(crate) fn lone_tanh(self, x: f64) -> Truth {
        let truth = Truth::within_ulps(libm::tanh(x), FUNCTION_ULPS);
        truth.or_formula(self.tanh_floor(truth))
    }

    /// `log(x)` as a final result.
    pub(crate) fn lone_log(self, x: f64) -> Truth {
        let value = libm::log(x);
        let floor = if (0.5..=2.0).contains(&x) { self.under_wgsl(8.0 * ROUNDOFF) } else { 0.0 };
        Truth::within_ulps(value, FUNCTION_ULPS).or_formula(Truth::exact(value).widened(floor))
    }

    /// `sqrt(x)` as a final result.
    pub(crate) fn lone_sqrt(self, x: f64) -> Truth {
        // WGSL promises only what 1 / inverseSqrt(x) gives: 2 ULP and then 2.5, or nine roundings.
        let inherited = Truth::exact(x.sqrt()).roundings(self.under_wgsl(9.0));
        Truth::within_ulps(x.sqrt(), 0.5).or_formula(inherited)
    }

    /// A quotient of two inputs as a final result.
    pub(crate) fn lone_divide(self, dividend: f64, divisor: f64) -> Truth {
        Truth::within_ulps(dividend / divisor, 0.5 + self.under_wgsl(2.0))
    }

    pub(crate) fn exp(self, x: Truth) -> Truth {
        self.exp_by(libm::exp, x)
    }

    /// The same, by another implementation in f64.
    #[inline(always)]
    pub(crate) fn exp_by(self, exp: impl Fn(f64) -> f64, x: Truth) -> Truth {
        x.through(exp).roundings(2.0 * self.exp_ulps(x.value))
    }

    pub(crate) fn tanh(self, x: Truth) -> Truth {
        let carried = x.through(libm::tanh);
        function(carried).or_formula(self.tanh_floor(carried))
    }

    pub(crate) fn log(self, x: Truth) -> Truth {
        function(x.through(libm::log)).widened(self.under_wgsl(8.0 * ROUNDOFF))
    }

    pub(crate) fn log1p(self, x: Truth) -> Truth {
        // WGSL has no log1p: 1 + x is rounded, and log is off by up to 2^-21 near one.
        function(x.through(libm::log1p)).widened(self.under_wgsl(9.0 * ROUNDOFF))
    }

    pub(crate) fn erf(self, x: Truth) -> Truth {
        function(x.through(libm::erf))
    }

    pub(crate) fn erfc(self, x: Truth) -> Truth {
        function(x.through(libm::erfc))
    }

    pub(crate) fn sin_cos(self, angle: Truth) -> (Truth, Truth) {
        let (sin, cos) = libm::sincos(angle.value);
        let shift = angle.allowance;
        let wave = |value: f64, slope: f64| {
            let carried = (slope.abs() * shift + shift * shift / 2.0).min(2.0);
            function(Truth::exact(value).widened(carried)).widened(self.under_wgsl(1.0 / 2048.0))
        };
        (wave(sin, cos), wave(cos, sin))
    }

    /// `1 / sqrt(x)` for an `x` that no rounding can take below `floor`.
    pub(crate) fn inverse_sqrt(self, x: Truth, floor: f64) -> Truth {
        // A NaN must stay one, which `max` would not let it.
        function(x.through(|x| 1.0 / if x < floor { floor } else { x }.sqrt()))
    }

    /// A quotient whose divisor's allowance does not reach zero.
    #[inline(always)]
    pub(crate) fn divide(self, dividend: Truth, divisor: Truth) -> Truth {
        // Two roundings, since kernels often multiply by a reciprocal. WGSL allows 2.5 ULP: five.
        (dividend * divisor.through(f64::recip)).roundings(1.0 + self.under_wgsl(3.0))
    }

    fn tanh_floor(self, tanh: Truth) -> Truth {
        tanh.widened(self.under_wgsl(1e-5))
    }

    #[inline(always)]
    fn under_wgsl(self, amount: f64) -> f64 {
        if self == Self::Wgsl { amount } else { 0.0 }
    }
}

/// A math function's own error. One ULP is at most two roundings.
fn function(exact: Truth) -> Truth {
    exact.roundings(2.0 * FUNCTION_ULPS)
}
