//! What a correct kernel may do besides IEEE arithmetic in f32: call its vendor's functions, and round
//! to a 16-bit dtype between its steps.

use crate::float::bound::{ROUNDOFF, UNDERFLOW};
use crate::{Format, Truth};

/// Whose promises a bound rests on. Each allows all that the one before it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Library {
    /// IEEE division and square root, 4 ULP for each function, and one rounding at the store.
    Precise,
    /// What mainstream kernels do: CUDA's fast functions, and roundings between 16-bit steps.
    Standard,
    /// The same, widened wherever the WGSL specification's accuracy table promises less.
    Wgsl,
}

/// What a math function is allowed, unless its vendor promises less.
const FUNCTION_ULPS: f64 = 4.0;

/// The absolute error of CUDA's `__logf` near 1, and of `__sinf` and `__cosf`, is under 2^-21.
const INTRINSIC_ERROR: f64 = 8.0 * ROUNDOFF;

/// The absolute error of a tanh or an erf that is a rational function, or is built from exp. Abramowitz
/// and Stegun's erf (7.1.26), which PyTorch and oneDNN vectorise, is off by 1.5e-7 before it rounds.
const SATURATING_ERROR: f64 = 16.0 * ROUNDOFF;

/// The relative error of PTX's `tanh.approx.f32`, which only kernels with 16-bit outputs use.
const HARDWARE_TANH_ERROR: f64 = 1.0 / 2048.0;

/// The allowances of one evaluation of truth.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    pub library: Library,
    /// The format that a kernel may round to between its steps.
    pub steps: Option<Format>,
}

impl Rules {
    /// For a kernel that stays in f32 up to its store.
    pub(crate) fn in_f32(library: Library) -> Self {
        Self { library, steps: None }
    }

    /// After a value is stored between two steps.
    #[inline(always)]
    pub(crate) fn stored(self, x: Truth) -> Truth {
        self.steps.map_or(x, |format| x.widened(format.spacing(x.value.abs() + x.allowance) / 2.0))
    }

    /// After so many such roundings of its factors, each charged at its relative worst.
    #[inline(always)]
    pub(crate) fn stored_factors(self, x: Truth, count: f64) -> Truth {
        self.steps.map_or(x, |_| x.widened(count * self.step() * (x.value.abs() + x.allowance)))
    }

    /// The largest relative error of one rounding between steps.
    #[inline(always)]
    pub(crate) fn step(self) -> f64 {
        self.steps.map_or(0.0, |format| format.epsilon() / 2.0)
    }

    /// The ULP allowed to `exp(x)`. CUDA documents 2 + ⌊1.173 |x|⌋ for `__expf`, counted from the
    /// correctly rounded result.
    #[inline(always)]
    pub(crate) fn exp_ulps(self, x: f64) -> f64 {
        // Past 104 the result is zero or infinite, and has no digits left to lose.
        let size = if x.abs() < 104.0 { x.abs() } else { 104.0 };
        FUNCTION_ULPS.max(self.if_fast(2.5 + 1.173 * size)).max(self.under_wgsl(3.0 + 2.0 * size))
    }

    /// `tanh(x)` as a final result.
    pub(crate) fn lone_tanh(self, x: f64) -> Truth {
        let truth = Truth::within_ulps(libm::tanh(x), FUNCTION_ULPS);
        self.hardware_tanh(truth).or_formula(self.tanh_floor(truth))
    }

    /// `log(x)` as a final result.
    pub(crate) fn lone_log(self, x: f64) -> Truth {
        let value = libm::log(x);
        let floor = if (0.5..=2.0).contains(&x) { self.if_fast(INTRINSIC_ERROR) } else { 0.0 };
        Truth::within_ulps(value, FUNCTION_ULPS).or_formula(Truth::exact(value).widened(floor))
    }

    /// `sqrt(x)` as a final result. OpenCL documents 3 ULP, which covers x · rsqrt(x).
    pub(crate) fn lone_sqrt(self, x: f64) -> Truth {
        // WGSL promises only what 1 / inverseSqrt(x) gives: 2 ULP and then 2.5, or nine roundings.
        let inherited = Truth::exact(x.sqrt()).roundings(self.under_wgsl(9.0));
        Truth::within_ulps(x.sqrt(), 0.5 + self.if_fast(2.5)).or_formula(inherited)
    }

    /// A quotient of two inputs as a final result. CUDA's fast division is 2 ULP from IEEE's.
    pub(crate) fn lone_divide(self, dividend: f64, divisor: f64) -> Truth {
        let quotient = Truth::within_ulps(dividend / divisor, 0.5 + self.if_fast(2.0));
        self.stored_factors(quotient, 1.0)
    }

    pub(crate) fn exp(self, x: Truth) -> Truth {
        self.exp_by(libm::exp, x)
    }

    /// The same, by another implementation in f64.
    #[inline(always)]
    pub(crate) fn exp_by(self, exp: impl Fn(f64) -> f64, x: Truth) -> Truth {
        x.through(exp).roundings(2.0 * self.exp_ulps(x.value))
    }

    /// Many kernels compute exp(x) − 1, which has the exponential's absolute error.
    pub(crate) fn expm1(self, x: Truth) -> Truth {
        let plain = self.stored(self.exp(x)) - Truth::exact(1.0);
        function(x.through(libm::expm1))
            .or_formula(Truth::exact(0.0).widened(self.if_fast(plain.allowance)))
    }

    /// With the allowances of [`Rules::lone_sqrt`]. A rounding cannot make its argument negative.
    pub(crate) fn sqrt(self, x: Truth) -> Truth {
        let root = x.through(|end| if end < 0.0 && x.value >= 0.0 { 0.0 } else { end.sqrt() });
        root.roundings(1.0 + self.if_fast(8.0))
    }

    /// As [`Rules::divide`], for a divisor whose reciprocal may be subnormal or out of range.
    pub(crate) fn quotient(self, dividend: Truth, divisor: Truth) -> Truth {
        let value = dividend.value / divisor.value;
        let least_divisor = divisor.value.abs() - divisor.allowance;
        let carried = (dividend.allowance + value.abs() * divisor.allowance) / least_divisor;
        let carried = if divisor.value.is_infinite() { 0.0 } else { carried };
        let quotient = Truth::exact(value).widened(carried).roundings(2.0 + self.if_fast(3.0));
        // The reciprocal may be stored.
        self.stored_factors(quotient, 1.0)
    }

    /// The sine and cosine of any angle. Reducing it in f32 costs up to its own last place. Past 2^22 that is
    /// all of it, and only the functions' range is left.
    pub(crate) fn waves(self, angle: Truth) -> (Truth, Truth) {
        let is_reduced = angle.value.abs() < 4_194_304.0;
        self.sin_cos(if is_reduced { angle.roundings(2.0) } else { angle.widened(2.0) })
    }

    pub(crate) fn tanh(self, x: Truth) -> Truth {
        let carried = x.through(libm::tanh);
        self.hardware_tanh(function(carried)).or_formula(self.tanh_floor(carried))
    }

    pub(crate) fn log(self, x: Truth) -> Truth {
        function(x.through(libm::log)).widened(self.if_fast(INTRINSIC_ERROR))
    }

    pub(crate) fn log1p(self, x: Truth) -> Truth {
        // WGSL has no log1p: 1 + x is rounded, and log is off by up to 2^-21 near one.
        function(x.through(libm::log1p)).widened(self.under_wgsl(9.0 * ROUNDOFF))
    }

    /// OpenCL's table of ULP values allows 5, and WGSL's 4,096.
    pub(crate) fn atan(self, x: Truth) -> Truth {
        x.through(libm::atan).roundings(2.0 * self.under_wgsl(4096.0).max(5.0))
    }

    /// CUDA's `__powf` and WGSL's `pow` are exp2(y · log2 x), and have the errors of those steps.
    pub(crate) fn power(self, x: Truth, y: Truth) -> Truth {
        let value = libm::pow(x.value, y.value);
        if x.value == 0.0 || !(x.value + y.value).is_finite() {
            return Truth::exact(value);
        }
        let exponent = y * self.log(Truth { value: x.value.abs(), ..x });
        let [least, most] =
            [-1.0, 1.0].map(|side| libm::exp(exponent.value + side * exponent.allowance));
        match f64::from(f32::MAX) * (1.0 - 256.0 * ROUNDOFF) {
            _ if least > 2.0 * f64::from(f32::MAX) => Truth::exact(value),
            // It may overflow, or stop just short.
            top if most > top => Truth::UNDEFINED,
            _ => Truth::exact(value).widened(self.exp(exponent).allowance),
        }
    }

    pub(crate) fn erf(self, x: Truth) -> Truth {
        function(x.through(libm::erf))
    }

    pub(crate) fn erfc(self, x: Truth) -> Truth {
        function(x.through(libm::erfc))
    }

    /// OpenCL's table of ULP values allows 16. WGSL has no erfc, so there it is made of exp(−x²).
    pub(crate) fn lone_erfc(self, x: Truth) -> Truth {
        x.through(libm::erfc)
            .roundings(32.0 + self.under_wgsl(4.0 * self.exp_ulps(x.value * x.value)))
    }

    pub(crate) fn sin_cos(self, angle: Truth) -> (Truth, Truth) {
        let (sin, cos) = libm::sincos(angle.value);
        let (shift, floor) =
            (angle.allowance, self.if_fast(INTRINSIC_ERROR).max(self.under_wgsl(1.0 / 2048.0)));
        let wave = |value: f64, slope: f64| {
            let carried = (slope.abs() * shift + shift * shift / 2.0).min(2.0);
            function(Truth::exact(value).widened(carried)).widened(floor)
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
        // Two roundings, since kernels often multiply by a reciprocal. A fast one has 2.5 ULP: five.
        (dividend * divisor.through(f64::recip)).roundings(1.0 + self.if_fast(3.0))
    }

    /// The absolute error of a function that runs from −1 to 1, in an approximation that promises no
    /// relative one.
    #[inline(always)]
    pub(crate) fn saturating_error(self) -> f64 {
        self.if_fast(SATURATING_ERROR)
    }

    /// The same for tanh, in a kernel that may use the hardware's.
    #[inline(always)]
    pub(crate) fn tanh_error(self) -> f64 {
        if self.steps.is_some() { HARDWARE_TANH_ERROR } else { self.saturating_error() }
    }

    /// `x` times an attribute, which packed 16-bit arithmetic holds in its own format.
    #[inline(always)]
    pub(crate) fn scaled(self, product: Truth, x: f64, factor: f64) -> Truth {
        let held = self.steps.map(|format| format.round(factor)).filter(|held| held.is_normal());
        let is_near = |held: &f64| (held - factor).abs() <= self.step() * factor.abs();
        held.filter(is_near).map_or(product, |held| product.widened(((held - factor) * x).abs()))
    }

    /// The absolute error of a softmax's weight that is too small to be normal. Vectorised
    /// exponentials flush it, or clamp their argument.
    pub(crate) fn weight_underflow(self) -> f64 {
        self.if_fast(2.0 * f64::from(f32::MIN_POSITIVE)).max(UNDERFLOW)
    }

    /// An allowance that only [`Library::Precise`] lacks.
    #[inline(always)]
    pub(crate) fn if_fast(self, amount: f64) -> f64 {
        if self.library == Library::Precise { 0.0 } else { amount }
    }

    fn hardware_tanh(self, tanh: Truth) -> Truth {
        tanh.widened(self.steps.map_or(0.0, |_| HARDWARE_TANH_ERROR * tanh.value.abs()))
    }

    fn tanh_floor(self, tanh: Truth) -> Truth {
        tanh.widened(self.under_wgsl(1e-5))
    }

    #[inline(always)]
    fn under_wgsl(self, amount: f64) -> f64 {
        if self.library == Library::Wgsl { amount } else { 0.0 }
    }
}

/// A math function's own error. One ULP is at most two roundings.
fn function(exact: Truth) -> Truth {
    exact.roundings(2.0 * FUNCTION_ULPS)
}
