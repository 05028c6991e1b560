//! The math functions on vectors: the reference's roundings, with selects in place of branches.

use std::f32::consts::{FRAC_2_PI, LOG2_E};

use congruence_numerics::math::constants::*;
use pulp::Simd;

use super::lanes::Lanes;

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub(super) fn exp(self) -> Self {
        self.exp_plus(self.all(0.0))
    }

    /// exp(self + low), for a small `low`.
    #[inline(always)]
    pub(super) fn exp_plus(self, low: Self) -> Self {
        let (fraction, twos) = self.split_exp(low);
        fraction.doubled(twos)
    }

    #[inline(always)]
    pub(super) fn relu(self) -> Self {
        self.if_negative(self.all(0.0), self)
    }

    #[inline(always)]
    pub(super) fn sigmoid(self) -> Self {
        let (fraction, twos) = self.abs().lower_sigmoid();
        let lower = fraction.doubled(twos);
        self.if_negative(lower, -lower + 1.0)
    }

    #[inline(always)]
    pub(super) fn tanh(self) -> Self {
        let size = self.abs();
        let (fraction, twos) = (size * 2.0).lower_sigmoid();
        let far = fraction.doubled(twos) * -2.0 + 1.0;
        size.if_below(self.all(TANH_SERIES_BELOW), size.odd_series(&TANH), far).with_sign_of(self)
    }

    #[inline(always)]
    pub(super) fn silu(self) -> Self {
        self.gated(self.gate_size().lower_sigmoid())
    }

    #[inline(always)]
    pub(super) fn mish(self) -> Self {
        let (fraction, twos) = self.at_most(MISH_LIMIT).split_exp(self.all(0.0));
        let e = fraction.doubled(twos);
        let divisor = e * (e + 2.0) + 2.0;
        let small_side =
            self.if_negative(fraction * ((e + 2.0) / divisor), self.all(2.0) / divisor);
        self.gated((small_side, self.if_negative(twos, self.all(0.0))))
    }

    #[inline(always)]
    pub(super) fn gelu_tanh(self) -> Self {
        let size = self.gate_size();
        self.gated((size * (size * size).horner(&GELU_TANH)).lower_sigmoid())
    }

    #[inline(always)]
    pub(super) fn gelu_erf(self) -> Self {
        let size = self.gate_size();
        let head = size.keep_bits(HIGH_HALF);
        let (bell, twos) = (head * head * -0.5).split_exp((size - head) * (size + head) * -0.5);
        let t = self.all(4.0) / (size + 4.0);
        let far = self.gated((bell * (t * t.horner(&PHI_TAIL)), twos));
        let near = self * (self * (self * self).horner(&PHI) + 0.5);
        size.if_below(self.all(PHI_SERIES_BELOW), near, far)
    }

    #[inline(always)]
    pub(super) fn sin_cos(self) -> (Self, Self) {
        let turns = (self * FRAC_2_PI).nearest();
        let [first, second, third] = QUARTER_TURN;
        let r = self - turns * first - turns * second - turns * third;
        let (sin, cos) = (r.odd_series(&SIN), r * r * (r * r).horner(&COS) + 1.0);
        let (half_turns, one) = (turns.halved_down(), self.all(1.0));
        let (quarter, half) =
            (turns - half_turns * 2.0, half_turns - half_turns.halved_down() * 2.0);
        let sign = half.if_below(one, one, -one);
        (quarter.if_below(one, sin, cos) * sign, quarter.if_below(one, cos, -sin) * sign)
    }

    /// self + self³ · P(self²).
    #[inline(always)]
    pub(super) fn odd_series(self, coefficients: &[f32]) -> Self {
        let square = self * self;
        self + self * (square * square.horner(coefficients))
    }

    /// exp(self + low) as a fraction and a whole power of two.
    #[inline(always)]
    fn split_exp(self, low: Self) -> (Self, Self) {
        let floor = self.all(EXP_RANGE.0);
        let high = self.if_below(floor, floor, self).at_most(EXP_RANGE.1);
        let low = floor.if_below(high, low, self.all(0.0));
        let twos = ((high + low) * LOG2_E).nearest();
        let (coarse, fine) = (high - twos * LN2_HIGH, low - twos * LN2_LOW);
        let r = coarse + fine;
        (coarse + (fine + r * r * r.horner(&EXP)) + 1.0, twos)
    }

    /// sigmoid(−self), split likewise.
    #[inline(always)]
    fn lower_sigmoid(self) -> (Self, Self) {
        let (fraction, twos) = (-self).split_exp(self.all(0.0));
        (fraction / (fraction.doubled(twos) + 1.0), twos)
    }

    #[inline(always)]
    fn gate_size(self) -> Self {
        self.abs().at_most(GATE_LIMIT)
    }

    /// self times a weight, given the smaller of that weight and its complement.
    #[inline(always)]
    fn gated(self, (fraction, twos): (Self, Self)) -> Self {
        self.if_negative(self * 0.0, self) - (fraction * self.gate_size()).doubled(twos)
    }

    /// self · 2^twos, in two steps so that each factor is a normal number.
    #[inline(always)]
    fn doubled(self, twos: Self) -> Self {
        let first = twos.halved_down();
        self * first.two_to_this() * (twos - first).two_to_this()
    }

    #[inline(always)]
    fn two_to_this(self) -> Self {
        (self + (ROUNDER + 127.0)).low_bits_as_exponent()
    }

    /// Half of a whole number, rounded down.
    #[inline(always)]
    fn halved_down(self) -> Self {
        (self * 0.5 - 0.25).nearest()
    }

    #[inline(always)]
    fn nearest(self) -> Self {
        self + ROUNDER - ROUNDER
    }

    #[inline(always)]
    fn horner(self, coefficients: &[f32]) -> Self {
        let last = coefficients.len() - 1;
        let mut sum = self.all(coefficients[last]);
        for &coefficient in coefficients[..last].iter().rev() {
            sum = sum * self + coefficient;
        }
        sum
    }
}
