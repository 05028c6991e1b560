//! Truth, and the allowance around it, carried through a formula step by step.

use std::ops::{Add, Mul, Neg, Sub};

use super::mark::Mark;
use crate::Format;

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
    /// An element that is NaN in some correct kernels and a number in others.
    pub(crate) const UNDEFINED: Self = Self { value: f64::NAN, allowance: f64::INFINITY };

    #[inline(always)]
    pub(crate) fn is_undefined(self) -> bool {
        self.value.is_nan() & (self.allowance == f64::INFINITY)
    }

    /// The nearest f32.
    pub fn rounded(self) -> f32 {
        self.value as f32
    }

    /// How far `x` is from truth. A NaN or an infinity on one side only is infinitely far.
    pub fn error(self, x: f32) -> f64 {
        self.in_f32().error(x.into())
    }

    /// Whether `x` is within the allowance.
    pub fn admits(self, x: f32) -> bool {
        self.in_f32().admits(x.into())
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
