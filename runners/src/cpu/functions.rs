//! The `strict` functions on vectors: the reference's roundings, with selects in place of branches.

use std::f32::consts::{FRAC_2_PI, SQRT_2};

use congruence_numerics::math::constants::*;
use pulp::Simd;

use super::lanes::Lanes;

/// The two columns of `EXP_TABLE`.
const ENTRIES: [f32; 32] = columns()[0];
const CORRECTIONS: [f32; 32] = columns()[1];

const fn columns() -> [[f32; 32]; 2] {
    let (mut columns, mut row) = ([[0.0; 32]; 2], 0);
    while row < EXP_TABLE.len() {
        (columns[0][row], columns[1][row]) = EXP_TABLE[row];
        row += 1;
    }
    columns
}

/// An exponential as 2^twos · entry · (1 + coarse + fine).
struct Stepped<S: Simd> {
    twos: Lanes<S>,
    entry: Lanes<S>,
    coarse: Lanes<S>,
    fine: Lanes<S>,
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub(super) fn exp(self) -> Self {
        self.exp_plus(self.all(0.0))
    }

    /// exp(self + low), for a small `low`.
    #[inline(always)]
    fn exp_plus(self, low: Self) -> Self {
        let (fraction, twos) = self.split_exp(low);
        fraction.doubled(twos)
    }

    #[inline(always)]
    pub(super) fn log(self) -> Self {
        // Times 2^23, a subnormal is a normal number.
        let least = self.all(f32::MIN_POSITIVE);
        let (fraction, twos) = self.if_below(least, self * 8_388_608.0, self).near_one();
        let (f, twos) = (fraction - 1.0, self.if_below(least, twos - 23.0, twos));
        let log = twos * LN2_HIGH + (f - f.shortfall(fraction + 1.0, twos));
        let positive = self.if_above(f32::MAX, self, log);
        let otherwise = self.abs().if_below(
            self.all(f32::from_bits(1)),
            self.all(f32::NEG_INFINITY),
            self.all(f32::NAN),
        );
        self.if_above(0.0, positive, otherwise)
    }

    /// For a normal positive `self`.
    #[inline(always)]
    pub(super) fn power(self, exponent: Self) -> Self {
        let (fraction, twos) = self.near_one();
        let whole = twos * LN2_HIGH;
        let (log, head) = (whole.keep_bits(HIGH_HALF), exponent.keep_bits(HIGH_HALF));
        let atanh = ((fraction - 1.0) / (fraction + 1.0)).odd_series(&ATANH);
        let log_rest = whole - log + twos * LN2_LOW + atanh * 2.0;
        (head * log).exp_plus((exponent - head) * log + exponent * log_rest)
    }

    #[inline(always)]
    pub(super) fn softplus(self) -> Self {
        let e = (-self.abs()).exp();
        let (f, twos) =
            (e.if_above(0.5, e * 0.5 - 0.5, e), e.if_above(0.5, e.all(1.0), e.all(0.0)));
        let (lead, lead_lost) = (twos * LN2_HIGH).plus_smaller(f);
        let (sum, sum_lost) =
            lead.if_below(self, self, lead).plus_smaller(lead.if_below(self, lead, self.relu()));
        self.if_above(f32::MAX, self, sum + (lead_lost + sum_lost - f.shortfall(f + 2.0, twos)))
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
        let (size, one) = (self.abs().at_most(TANH_RANGE.1), self.all(1.0));
        let Stepped { twos, entry, coarse, fine } = (size * -2.0).stepped(self.all(0.0));
        let (entry, head) = (entry * twos.two_to_this(), coarse.keep_bits(HIGH_HALF));
        let (e, lost) = entry.plus_smaller(entry * head);
        let e_rest = lost + entry * (coarse - head + fine);

        let ((top, top_lost), (bottom, bottom_lost)) = (one.plus_smaller(-e), one.plus_smaller(e));
        let (top_rest, bottom_rest) = (top_lost - e_rest, bottom_lost + e_rest);
        let divisor = bottom + bottom_rest;
        let guess = (top + top_rest) / divisor;
        let miss = top.less_exact_product(guess, bottom) + (top_rest - guess * bottom_rest);
        size.if_below(self.all(TANH_RANGE.0), size, guess + miss / divisor).with_sign_of(self)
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

    /// The sum with something no larger, and what that sum rounded away.
    #[inline(always)]
    fn plus_smaller(self, smaller: Self) -> (Self, Self) {
        let sum = self + smaller;
        (sum, smaller - (sum - self))
    }

    /// self − a · b, by halves of a and b whose products are exact.
    #[inline(always)]
    fn less_exact_product(self, a: Self, b: Self) -> Self {
        let (a_head, b_head) = (a.keep_bits(HIGH_HALF), b.keep_bits(HIGH_HALF));
        let (a_tail, b_tail) = (a - a_head, b - b_head);
        self - a_head * b_head - a_head * b_tail - a_tail * b_head - a_tail * b_tail
    }

    /// A normal positive number as a fraction from √½ to √2 and a whole power of two.
    #[inline(always)]
    fn near_one(self) -> (Self, Self) {
        let (fraction, twos) =
            (self.significand(), self.each(|x| (x.to_bits() >> 23) as f32) - 127.0);
        (
            fraction.if_above(SQRT_2, fraction * 0.5, fraction),
            fraction.if_above(SQRT_2, twos + 1.0, twos),
        )
    }

    /// How far ln((1 + self) · 2^twos) is below twos · `LN2_HIGH` + self.
    #[inline(always)]
    fn shortfall(self, plus_two: Self, twos: Self) -> Self {
        let s = self / plus_two;
        s * (self - s * s * (s * s).horner(&ATANH) * 2.0) - twos * LN2_LOW
    }

    /// self + self³ · P(self²).
    #[inline(always)]
    fn odd_series(self, coefficients: &[f32]) -> Self {
        let square = self * self;
        self + self * (square * square.horner(coefficients))
    }

    /// exp(self + low) as a fraction and a whole power of two.
    #[inline(always)]
    fn split_exp(self, low: Self) -> (Self, Self) {
        let high = self.at_least(EXP_RANGE.0).at_most(EXP_RANGE.1);
        let low = high.if_above(EXP_RANGE.0, low, self.all(0.0));
        let Stepped { twos, entry, coarse, fine } = high.stepped(low);
        (entry + entry * (coarse + fine), twos)
    }

    /// exp(self + low), for a `self` in `EXP_RANGE`.
    #[inline(always)]
    fn stepped(self, low: Self) -> Stepped<S> {
        let rounded = (self + low) * STEPS_PER_UNIT + ROUNDER;
        let (entry, correction) = (rounded.look_up(&ENTRIES), rounded.look_up(&CORRECTIONS));
        let steps = rounded - ROUNDER;
        let (coarse, fine) = (self - steps * STEP.0, low + correction - steps * STEP.1);
        let r = coarse + fine;
        // The nearest whole number to this is steps / 32, rounded down.
        let twos = ((steps - 15.5) * (1.0 / 32.0)).nearest();
        Stepped { twos, entry, coarse, fine: fine + r * r * r.horner(&EXP_NEAR_ZERO) }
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
