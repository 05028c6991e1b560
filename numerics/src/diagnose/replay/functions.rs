//! Math functions on a machine.

use super::machine::Machine;
use crate::diagnose::causes::approximate_function::Functions;
use crate::{Format, math};

impl Machine<'_> {
    /// Whether the op is the built-in reference's own code.
    pub(super) fn has_reference_functions(&self) -> bool {
        self.settings.functions.is_none() && self.settings.work == Format::F32
    }

    /// A function, given as the reference has it, as the `libm` crate and this host have it in f32
    /// and f64.
    fn function(&self, x: f64, single: [fn(f32) -> f32; 3], double: [fn(f64) -> f64; 2]) -> f64 {
        let y = match (self.settings.functions, self.settings.work) {
            (None, Format::F32) => single[0](x as f32).into(),
            (Some(Functions::Musl), Format::F32) => single[1](x as f32).into(),
            (Some(Functions::Host), Format::F32) => single[2](x as f32).into(),
            (Some(Functions::Host), _) => double[1](x),
            _ => double[0](x),
        };
        if y == f64::INFINITY && x.is_finite() {
            self.note_left_range();
        }
        self.fit(y)
    }

    pub(super) fn exp(&self, x: f64) -> f64 {
        if self.settings.functions == Some(Functions::Exp2) {
            return self.fit(libm::exp2(self.mul(x, self.constant(std::f64::consts::LOG2_E))));
        }
        self.function(x, [math::exp, libm::expf, f32::exp], [libm::exp, f64::exp])
    }

    pub(super) fn log(&self, x: f64) -> f64 {
        if self.settings.functions == Some(Functions::Exp2) {
            return self.mul(self.fit(libm::log2(x)), self.constant(std::f64::consts::LN_2));
        }
        self.function(x, [math::log, libm::logf, f32::ln], [libm::log, f64::ln])
    }

    pub(super) fn log1p(&self, x: f64) -> f64 {
        self.function(x, [libm::log1pf, libm::log1pf, f32::ln_1p], [libm::log1p, f64::ln_1p])
    }

    pub(super) fn expm1(&self, x: f64) -> f64 {
        self.function(x, [math::expm1, libm::expm1f, f32::exp_m1], [libm::expm1, f64::exp_m1])
    }

    pub(super) fn tanh(&self, x: f64) -> f64 {
        self.function(x, [math::tanh, libm::tanhf, f32::tanh], [libm::tanh, f64::tanh])
    }

    pub(super) fn erf(&self, x: f64) -> f64 {
        self.function(x, [libm::erff; 3], [libm::erf; 2])
    }

    pub(super) fn sin_cos(&self, x: f64) -> (f64, f64) {
        (
            self.function(x, [|x| math::sin_cos(x).0, libm::sinf, f32::sin], [libm::sin, f64::sin]),
            self.function(x, [|x| math::sin_cos(x).1, libm::cosf, f32::cos], [libm::cos, f64::cos]),
        )
    }

    /// For a base of at least 1 and an exponent of at most 1 in size.
    pub(super) fn power(&self, base: f64, exponent: f64) -> f64 {
        if self.has_reference_functions() {
            math::power(base as f32, exponent as f32).into()
        } else {
            self.fit(libm::pow(base, exponent))
        }
    }
}
