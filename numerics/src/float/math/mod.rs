//! The reference's functions.
//!
//! They use f32 add, subtract, multiply, divide and compare, and u32 operations, in the order
//! written. There is no fused multiply-add and no system math library, so any host and any shader
//! language can reproduce their bits. They are inlined so that the compiler may vectorise a loop over
//! them, which changes no bit.

pub mod constants;

use std::f32::consts::{FRAC_2_PI, SQRT_2};

use constants::*;

use super::simd;

/// e to the power `x`.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    Scaled::exp(x, 0.0).value()
}

/// [`exp`] of each. Most of the range takes one row of the table, or is clamped, and a sweep has long runs of that.
pub(crate) fn exp_of_each(x: &[f32]) -> Vec<f32> {
    for (end, side) in [(EXP_LEAST, -1.0), (EXP_MOST, 1.0)] {
        if simd::all(x, |x| side * x >= side * end) {
            return vec![exp(end); x.len()];
        }
    }
    if simd::all(x, |x| x.abs() < EXP_NEGLIGIBLE) {
        return vec![exp(0.0); x.len()];
    }
    if !simd::all(x, |x| x.abs() * STEPS_PER_UNIT < 0.5) {
        return simd::map(x, exp);
    }
    simd::map(
        x,
        #[inline(always)]
        |x| Scaled::of(Reduced::after((0.0, 0), x, 0.0)).value(),
    )
}

/// The natural logarithm.
#[inline(always)]
pub fn log(x: f32) -> f32 {
    let (fraction, twos) = match x.to_bits() {
        0 | 0x8000_0000 => return f32::NEG_INFINITY,
        0x7f80_0000 => return x,
        0x7f80_0001.. => return f32::NAN,
        // A subnormal is its bits times 2^-149. Reading it so works where arithmetic would flush it.
        bits @ ..0x0080_0000 => {
            let (fraction, twos) = near_one(bits as f32);
            (fraction, twos - 149.0)
        }
        _ => near_one(x),
    };
    let f = fraction - 1.0;
    twos * LN2_HIGH + (f - shortfall(f, fraction + 1.0, twos))
}

/// exp(x) − 1. The logarithm has the same error as the exponential, which so cancels.
#[inline(always)]
pub fn expm1(x: f32) -> f32 {
    let e = exp(x);
    let near_zero = if e == 1.0 { x } else { (e - 1.0) * (x / log(e)) };
    if x.abs() > 1.0 { e - 1.0 } else { near_zero }
}

/// log(1 + x). The quotient undoes the rounding of the sum.
#[inline(always)]
pub fn log1p(x: f32) -> f32 {
    let u = 1.0 + x;
    if u == 1.0 || u == f32::INFINITY { x } else { log(u) * (x / (u - 1.0)) }
}

/// The arctangent. It is a series around the nearest eighth of a turn.
#[inline(always)]
pub fn atan(x: f32) -> f32 {
    let (t, eighths) = match x.abs() {
        far if far > TAN_OF_THREE_SIXTEENTHS => (-1.0 / far, 2.0),
        middle if middle > TAN_OF_ONE_SIXTEENTH => ((middle - 1.0) / (middle + 1.0), 1.0),
        near => (near, 0.0),
    };
    let rest = t * (t * t * polynomial(t * t, ATAN)) + eighths * EIGHTH_TURN_LOW;
    (eighths * EIGHTH_TURN_HIGH + (t + rest)).copysign(x)
}

/// `x` to any power, with the special cases of C's `pow`.
#[inline(always)]
pub fn pow(x: f32, y: f32) -> f32 {
    let size = if y == 1.0 { x.abs() } else { exp(y * log(x.abs())) };
    match y.floor() == y {
        _ if y == 0.0 || x == 1.0 || (x == -1.0 && y.is_infinite()) => 1.0,
        false if x < 0.0 && x.is_finite() => f32::NAN,
        true if (y % 2.0).abs() == 1.0 => size.copysign(x),
        _ => size,
    }
}

/// The error function.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    if x.abs() < ERF_SERIES_BELOW {
        x * polynomial(x * x, ERF)
    } else {
        (1.0 - erfc_tail(x)).copysign(x)
    }
}

/// 1 − erf(x).
#[inline(always)]
pub fn erfc(x: f32) -> f32 {
    let far = if x < 0.0 { 2.0 - erfc_tail(x) } else { erfc_tail(x) };
    if x.abs() < ERF_SERIES_BELOW { 1.0 - x * polynomial(x * x, ERF) } else { far }
}

/// erfc(|x|), which is 2·Φ(−√2·|x|).
#[inline(always)]
fn erfc_tail(x: f32) -> f32 {
    let a = at_most(x.abs(), ERFC_LIMIT);
    let high = high_half(a);
    Scaled::exp(-(high * high), -((a - high) * (a + high))).times(2.0 * phi_fit(a * SQRT_2)).value()
}

/// Φ(−a)·exp(a²/2).
#[inline(always)]
fn phi_fit(a: f32) -> f32 {
    let t = 4.0 / (4.0 + a);
    t * polynomial(t, PHI_TAIL)
}

/// log(1 + exp(x)).
#[inline(always)]
pub fn softplus(x: f32) -> f32 {
    // 1 + e is (1 + f) × 2^twos. The sum itself would round digits of e away, and f does not.
    let e = exp(-x.abs());
    let (f, twos) = if e > 0.5 { (0.5 * e - 0.5, 1.0) } else { (e, 0.0) };
    let (lead, lead_lost) = ordered_sum(twos * LN2_HIGH, f);
    let (large, small) = if x > lead { (x, lead) } else { (lead, relu(x)) };
    let (sum, sum_lost) = ordered_sum(large, small);
    let rest = (lead_lost + sum_lost) - shortfall(f, f + 2.0, twos);
    // What an infinite sum lost is NaN.
    if x == f32::INFINITY { x } else { sum + rest }
}

/// The hyperbolic tangent, nearly always correctly rounded.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    // It is (1 − e) / (1 + e) with e = exp(−2|x|). Each is carried as a float and a small rest.
    let a = at_most(x.abs(), TANH_LIMIT);
    let (e, e_rest) = Reduced::of(-2.0 * a, 0.0).two_floats();
    let (above, above_lost) = ordered_sum(1.0, -e);
    let (below, below_lost) = ordered_sum(1.0, e);
    let (above_rest, below_rest) = (above_lost - e_rest, below_lost + e_rest);
    let divisor = below + below_rest;
    let quotient = (above + above_rest) / divisor;
    let left = remainder(above, quotient, below) + (above_rest - quotient * below_rest);
    if a < TANH_LINEAR { x } else { (quotient + left / divisor).copysign(x) }
}

/// 1 / (1 + exp(−x)).
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let tail = sigmoid_tail(x.abs()).value();
    if x < 0.0 { tail } else { 1.0 - tail }
}

/// 0 where `x` is negative, otherwise `x`: −0 and NaN pass through.
#[inline(always)]
pub fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

/// The larger of the two. A NaN wins, and of equal values the earlier does.
#[inline(always)]
pub fn larger(earlier: f32, later: f32) -> f32 {
    if later > earlier || later.is_nan() { later } else { earlier }
}

/// x · sigmoid(x).
#[inline(always)]
pub fn silu(x: f32) -> f32 {
    gate(x, sigmoid_tail(gate_size(x)))
}

/// x · tanh(log(1 + exp(x))).
#[inline(always)]
pub fn mish(x: f32) -> f32 {
    // With e = exp(x) and n = e·(e + 2), the tanh is n / (n + 2).
    let e = Scaled::exp(at_most(x, MISH_LIMIT), 0.0);
    let plus_two = e.value() + 2.0;
    let divisor = e.value() * plus_two + 2.0;
    let shut = e.times(plus_two / divisor);
    let open = Scaled { fraction: 2.0 / divisor, power: 0 };
    gate(x, if x < 0.0 { shut } else { open })
}

/// The tanh form of gelu.
#[inline(always)]
pub fn gelu_tanh(x: f32) -> f32 {
    // (1 + tanh(u)) / 2 cancels for negative u; sigmoid(2u) is the same function and does not.
    let a = gate_size(x);
    gate(x, sigmoid_tail(a * polynomial(a * a, GELU_TANH)))
}

/// The erf form of gelu: x · Φ(x).
#[inline(always)]
pub fn gelu_erf(x: f32) -> f32 {
    if x.abs() < PHI_SERIES_BELOW {
        return x * (0.5 + x * polynomial(x * x, PHI));
    }
    let a = gate_size(x);
    // A rounded a² would cost the exponential a²/2 ULP, so it goes in as an exact square and
    // a small remainder.
    let high = high_half(a);
    let bell = Scaled::exp(-0.5 * (high * high), -0.5 * ((a - high) * (a + high)));
    gate(x, bell.times(phi_fit(a)))
}

/// `base` to the power `exponent`, for a normal positive base and |exponent| ≤ 1.
#[inline(always)]
pub fn power(base: f32, exponent: f32) -> f32 {
    let (fraction, twos) = near_one(base);
    // ln(base) = twos·ln 2 + 2·atanh(s), kept as a short exact part and a small rest.
    let s = (fraction - 1.0) / (fraction + 1.0);
    let whole = twos * LN2_HIGH;
    let log = high_half(whole);
    let rest = (whole - log) + twos * LN2_LOW + 2.0 * (s + s * (s * s * polynomial(s * s, ATANH)));
    let high = high_half(exponent);
    Scaled::exp(high * log, (exponent - high) * log + exponent * rest).value()
}

/// The sine and cosine of an angle of up to 2^22 radians. Past 2^13 quarter turns the angle is
/// only honoured to about its own last place. A larger one gives some value from −1 to 1.
#[inline(always)]
pub fn sin_cos(angle: f32) -> (f32, f32) {
    let (turns, quadrant) = nearest_whole(angle * FRAC_2_PI);
    let r = QUARTER_TURN.iter().fold(angle, |r, part| r - turns * part);
    let r = r.clamp(-1.5, 1.5);
    let square = r * r;
    let sin = r + r * (square * polynomial(square, SIN));
    let cos = 1.0 + square * polynomial(square, COS);
    match quadrant & 3 {
        0 => (sin, cos),
        1 => (cos, -sin),
        2 => (-sin, -cos),
        _ => (-cos, sin),
    }
}

/// x · w(x) for a weight that runs from 0 to 1. `tail` is w for negative x and 1 − w
/// otherwise: the small side, in which rounding costs least.
#[inline(always)]
fn gate(x: f32, tail: Scaled) -> f32 {
    let part = tail.times(gate_size(x)).value();
    // x · 0 is −0 for a finite x, and makes the NaN that PyTorch gives at −∞.
    if x < 0.0 { x * 0.0 - part } else { x - part }
}

#[inline(always)]
fn gate_size(x: f32) -> f32 {
    at_most(x.abs(), GATE_LIMIT)
}

/// sigmoid(−a), for a ≥ 0.
#[inline(always)]
fn sigmoid_tail(a: f32) -> Scaled {
    let e = Scaled::exp(-a, 0.0);
    Scaled { fraction: e.fraction / (1.0 + e.value()), ..e }
}

/// An exponential as 2^power × `entry` × (1 + `high` + `low`).
struct Reduced {
    power: i32,
    /// From the table, and so of twelve bits.
    entry: f32,
    /// What whole steps leave of the exponent. It is exact.
    high: f32,
    low: f32,
}

impl Reduced {
    /// exp(high + low), for a `high` from `EXP_LEAST` to `EXP_MOST` and a small `low`.
    #[inline(always)]
    fn of(high: f32, low: f32) -> Self {
        Self::after(nearest_whole((high + low) * STEPS_PER_UNIT), high, low)
    }

    /// The same, given its number of steps.
    #[inline(always)]
    fn after((steps, whole): (f32, i32), high: f32, low: f32) -> Self {
        let (entry, correction) = EXP_TABLE[(whole & 31) as usize];
        let (high, low) = (high - steps * STEP_HIGH, (low + correction) - steps * STEP_LOW);
        let r = high + low;
        Self { power: whole >> 5, entry, high, low: low + r * r * polynomial(r, EXP_NEAR_ZERO) }
    }

    /// A float and a rest that together hold some 37 bits, for a result far from underflow.
    #[inline(always)]
    fn two_floats(self) -> (f32, f32) {
        let (entry, top) = (self.entry * two_to(self.power), high_half(self.high));
        let (sum, lost) = ordered_sum(entry, entry * top);
        (sum, lost + entry * ((self.high - top) + self.low))
    }
}

/// fraction × 2^power. Scaling last keeps a tiny intermediate from losing digits as a subnormal.
#[derive(Clone, Copy)]
struct Scaled {
    fraction: f32,
    power: i32,
}

impl Scaled {
    /// exp(high + low), for a small `low`.
    #[inline(always)]
    fn exp(high: f32, low: f32) -> Self {
        let high = at_most(if high < EXP_LEAST { EXP_LEAST } else { high }, EXP_MOST);
        let low = if high == EXP_LEAST { 0.0 } else { low };
        Self::of(Reduced::of(high, low))
    }

    #[inline(always)]
    fn of(Reduced { power, entry, high, low }: Reduced) -> Self {
        Self { fraction: entry + entry * (high + low), power }
    }

    #[inline(always)]
    fn times(self, factor: f32) -> Self {
        Self { fraction: self.fraction * factor, ..self }
    }

    #[inline(always)]
    fn value(self) -> f32 {
        let half = self.power >> 1;
        self.fraction * two_to(half) * two_to(self.power.wrapping_sub(half))
    }
}

#[inline(always)]
fn two_to(power: i32) -> f32 {
    // Wrapping, because a NaN leaves any bits in `power`; what this multiplies is NaN as well.
    f32::from_bits((power.wrapping_add(127) as u32) << 23)
}

/// How far ln((1 + f) × 2^twos) is below twos·`LN2_HIGH` + f.
#[inline(always)]
fn shortfall(f: f32, f_plus_two: f32, twos: f32) -> f32 {
    // ln(1 + f) is 2·atanh(s), and 2s is f − s·f. So the leading term is f, which is exact.
    let s = f / f_plus_two;
    s * (f - 2.0 * (s * s * polynomial(s * s, ATANH))) - twos * LN2_LOW
}

/// The sum, and exactly what it rounded away. `large` is zero, or at least as large as `small`.
#[inline(always)]
fn ordered_sum(large: f32, small: f32) -> (f32, f32) {
    let sum = large + small;
    (sum, small - (sum - large))
}

/// dividend − quotient × divisor, from four products that are each exact.
#[inline(always)]
fn remainder(dividend: f32, quotient: f32, divisor: f32) -> f32 {
    let (q, d) = (high_half(quotient), high_half(divisor));
    let (q_rest, d_rest) = (quotient - q, divisor - d);
    (((dividend - q * d) - q * d_rest) - q_rest * d) - q_rest * d_rest
}

/// A normal positive x as fraction × 2^twos, with the fraction between √½ and √2.
#[inline(always)]
fn near_one(x: f32) -> (f32, f32) {
    let fraction = f32::from_bits(x.to_bits() & 0x007f_ffff | 0x3f80_0000);
    let twos = (x.to_bits() >> 23) as f32 - 127.0;
    if fraction > SQRT_2 { (0.5 * fraction, twos + 1.0) } else { (fraction, twos) }
}

/// The nearest whole number, ties to even, as a float and as an integer. |x| must be under 2^22.
#[inline(always)]
fn nearest_whole(x: f32) -> (f32, i32) {
    let shifted = x + ROUNDER;
    (shifted - ROUNDER, shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32)
}

/// Horner's rule, from the highest coefficient.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[..N - 1].iter().rfold(coefficients[N - 1], |sum, term| sum * x + term)
}

/// Unlike `f32::min`, this keeps a NaN.
#[inline(always)]
fn at_most(x: f32, limit: f32) -> f32 {
    if x > limit { limit } else { x }
}

#[inline(always)]
fn high_half(x: f32) -> f32 {
    f32::from_bits(x.to_bits() & HIGH_HALF)
}
