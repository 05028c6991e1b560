//! Floating-point formats, the reference's math functions, and the analysis of rounding errors.

pub(crate) mod activations;
pub(crate) mod blocked;
pub(crate) mod bound;
pub(crate) mod format;
pub(crate) mod fourier;
pub(crate) mod mark;
pub mod math;
pub(crate) mod matrix;
pub(crate) mod noise;
pub(crate) mod rules;
pub(crate) mod simd;
pub(crate) mod sum;
pub(crate) mod tensor_core;
pub(crate) mod truncation;
pub(crate) mod wide;

pub(crate) use self::bound::{ROUNDOFF, UNDERFLOW};
pub(crate) use self::noise::{
    F32_VARIANCE, Noise, PartialSums, RELATIVE_VARIANCE, likely_sum, rounding_variance,
};
pub(crate) use self::rules::Rules;
pub(crate) use self::sum::{Dots, WideSum, any_order_agrees, growth, in_order, total};
pub(crate) use self::tensor_core::Factors;
