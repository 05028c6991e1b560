//! Formulas that other formulas call: a few for anyone, the operators on 64-bit integers, and the steps of the
//! `strict` math functions. `float/math` gives the reason for each of those steps.

use std::f32::consts::{FRAC_2_PI, SQRT_2};

use congruence_schema::Dtype;

use super::{Operation, Type};
use crate::float::math::constants::*;

const TURN_HIGH: f32 = QUARTER_TURN[0];
const TURN_MIDDLE: f32 = QUARTER_TURN[1];
const TURN_LOW: f32 = QUARTER_TURN[2];

const PUBLIC: &[(&str, &str)] = &[
    ("square(x)", "x * x"),
    ("reciprocal(x)", "1 / x"),
    ("rsqrt(x)", "1 / sqrt(x)"),
    ("sign(x)", "where(x > 0, 1.0, where(x < 0, -1.0, 0.0))"),
    ("maximum(a, b)", "max(a, b)"),
    ("minimum(a, b)", "min(a, b)"),
    ("exp2(x)", "exp(x * log(2))"),
    ("log2(x)", "log(x) / log(2)"),
    ("isinf(x)", "abs(x) == inf"),
    ("isfinite(x)", "abs(x) < inf"),
    ("ceil(x)", "-floor(-x)"),
    ("trunc(x)", "copysign(floor(abs(x)), x)"),
    ("clip(x, low, high)", "min(max(x, low), high)"),
    ("ldexp(x, twos)", "scaled(x, clip(twos, -252, 252))"),
    ("bitwise_and(a, b)", "bit_and(a, b)"),
    ("field(word, lowest, width)", "bit_and(shift_right(word, lowest), shift_left(1, width) - 1)"),
    ("from_f16(word)", "decode_f16(word)"),
    ("to_f16(x)", "encode_f16(x)"),
    ("from_e4m3(byte)", "decode_e4m3(byte)"),
    ("to_e4m3(x)", "encode_e4m3(x)"),
    (
        "from_e2m1(code)",
        "size = field(code, 0, 3)
        halves = where(size < 5, size, where(size == 7, 12, 2 * size - 4))
        where(code > 7, -0.5, 0.5) * halves",
    ),
    (
        "reflect(place, last)",
        "from_last = last - max(place, -place); last - max(from_last, -from_last)",
    ),
    // Only the nearest quarter turn is taken off, so the zeros and ones are exact.
    (
        "cos_turn(steps, whole_turn)",
        "quarters = (8 * steps + whole_turn) // (2 * whole_turn)
        angle = pi / 2 * (4 * steps - quarters * whole_turn) / whole_turn
        size = where(quarters % 2 == 0, cos(angle), sin(angle))
        where((quarters + 1) % 4 < 2, size, -size)",
    ),
    ("product_mod(a, b, by)", "(a * (b // 64) % by * 64 + a * (b % 64)) % by"),
    // SciPy's `nearest`, `wrap`, `reflect` and `mirror` are rules 1 to 4.
    (
        "beyond(place, length, rule)",
        "period = where(rule == 2, length, where(rule == 3, 2 * length, max(2 * length - 2, 1)))
        turned = (place % period + period) % period
        where(rule == 1, clip(place, 0, length - 1), where(turned < length, turned, period - turned - (rule == 3)))",
    ),
    // Dekker's, with each factor split by its bits, so that a fused step changes nothing.
    ("product_error(a, b)", "-remainder(a * b, a, b)"),
    ("exponent(x)", "field(bits(x), 23, 8) - 127"),
    ("rotl(x, by)", "x << by | x >> -by"),
    ("rotr(x, by)", "x >> by | x << -by"),
];

const STEPS: &[(&str, &str)] = &[
    ("long_sum(a, b)", "low = uint32(a) + uint32(b); joined(low, high(a) + high(b) + (low < uint32(a)))"),
    ("long_difference(a, b)", "joined(uint32(a) - uint32(b), high(a) - high(b) - (uint32(a) < uint32(b)))"),
    (
        "high_product(a, b)",
        "middle = (a >> 16) * (b & 0xffff) + ((a & 0xffff) * (b & 0xffff) >> 16)
        (a >> 16) * (b >> 16) + (middle >> 16) + ((a & 0xffff) * (b >> 16) + (middle & 0xffff) >> 16)",
    ),
    (
        "long_product(a, b)",
        "x = uint32(a); y = uint32(b); joined(x * y, high_product(x, y) + x * high(b) + high(a) * y)",
    ),
    // The bits that cross take two shifts, since one by 32 would move none.
    (
        "long_left(a, by)",
        "low = uint32(a) << by
        where(uint32(by & 32) == 0, joined(low, high(a) << by | uint32(a) >> 1 >> xor(by, 31)), joined(0, low))",
    ),
    (
        "moved_right(a, by, top, fill)",
        "where(uint32(by & 32) == 0, joined(uint32(a) >> by | high(a) << 1 << xor(by, 31), top), joined(top, fill))",
    ),
    ("long_right(a, by)", "moved_right(a, by, high(a) >> by, 0)"),
    ("long_signed_right(a, by)", "moved_right(a, by, int32(high(a)) >> by, int32(high(a)) >> 31)"),
    ("long_equal(a, b)", "uint32(a) == uint32(b) and high(a) == high(b)"),
    ("long_less(a, b)", "high(a) < high(b) or (high(a) == high(b) and uint32(a) < uint32(b))"),
    ("long_signed_less(a, b)", "long_less(xor(a, 0x8000000000000000), xor(b, 0x8000000000000000))"),
    ("at_most(x, limit)", "where(x > limit, limit, x)"),
    ("with_sign(size, x)", "where(x < 0, -abs(size), abs(size))"),
    ("high_half(x)", "from_bits(bit_and(bits(x), -4096))"),
    ("two_to(power)", "from_bits(shift_left(power + 127, 23))"),
    ("scaled(x, twos)", "half = shift_right(twos, 1); x * two_to(half) * two_to(twos - half)"),
    ("lost(large, small)", "small - (large + small - large)"),
    ("nearest(x)", "x + ROUNDER - ROUNDER"),
    ("nearest_whole(x)", "bits(x + ROUNDER) - bits(ROUNDER)"),
    ("exp_steps(high, low)", "(high + low) * STEPS_PER_UNIT"),
    ("exp_step_twos(high, low)", "shift_right(nearest_whole(exp_steps(high, low)), 5)"),
    (
        "exp_entry(high, low, column)",
        "exp_table(2 * bit_and(nearest_whole(exp_steps(high, low)), 31) + column)",
    ),
    ("exp_coarse(high, low)", "high - nearest(exp_steps(high, low)) * STEP_HIGH"),
    (
        "exp_fine(high, low)",
        "small = low + exp_entry(high, low, 1) - nearest(exp_steps(high, low)) * STEP_LOW
        r = exp_coarse(high, low) + small
        small + r * r * polynomial(r, EXP_NEAR_ZERO)",
    ),
    ("exp_high(high)", "at_most(where(high < EXP_LEAST, EXP_LEAST, high), EXP_MOST)"),
    ("exp_low(high, low)", "where(exp_high(high) == EXP_LEAST, 0.0, low)"),
    (
        "exp_fraction(given, rest)",
        "high = exp_high(given); low = exp_low(given, rest); entry = exp_entry(high, low, 0)
        entry + entry * (exp_coarse(high, low) + exp_fine(high, low))",
    ),
    ("exp_twos(high, low)", "exp_step_twos(exp_high(high), exp_low(high, low))"),
    ("exp_of(high, low)", "scaled(exp_fraction(high, low), exp_twos(high, low))"),
    ("tail_fraction(a)", "exp_fraction(-a, 0.0) / (1 + exp_of(-a, 0.0))"),
    ("gate_size(x)", "at_most(abs(x), GATE_LIMIT)"),
    ("gate(x, tail, twos)", "where(x < 0, x * 0, x) - scaled(tail * gate_size(x), twos)"),
    ("sigmoid_gate(x, a)", "gate(x, tail_fraction(a), exp_twos(-a, 0.0))"),
    ("significand(x)", "from_bits(bit_and(bits(x), 8388607) + bits(1.0))"),
    ("near_one(x)", "f = significand(x); where(f > SQRT_2, 0.5 * f, f)"),
    ("twos_of(x)", "1.0 * (shift_right(bits(x), 23) - 127 + (significand(x) > SQRT_2))"),
    ("atanh_rest(s)", "s * s * polynomial(s * s, ATANH)"),
    (
        "shortfall(f, plus_two, twos)",
        "s = f / plus_two; s * (f - 2 * atanh_rest(s)) - twos * LN2_LOW",
    ),
    (
        "remainder(dividend, quotient, divisor)",
        "q = high_half(quotient); d = high_half(divisor)
        dividend - q * d - q * (divisor - d) - (quotient - q) * d - (quotient - q) * (divisor - d)",
    ),
    ("scale_of(x)", "max(exponent(x), -126)"),
    ("digits_of(x)", "bit_and(bits(x), 8388607) + where(exponent(x) < -126, 0, 8388608)"),
    // A rest is under 2^24, so it has room for seven more places.
    ("seven_places(rest, left, by)", "shift_left(rest, clip(left, 0, 7)) % by"),
    (
        "many_places(rest, left, by)",
        "a = seven_places(rest, left, by); b = seven_places(a, left - 7, by)
        c = seven_places(b, left - 14, by); d = seven_places(c, left - 21, by)
        e = seven_places(d, left - 28, by); f = seven_places(e, left - 35, by)
        g = seven_places(f, left - 42, by); h = seven_places(g, left - 49, by)
        i = seven_places(h, left - 56, by); seven_places(i, left - 63, by)",
    ),
    ("phi_fit(a)", "t = 4 / (4 + a); t * polynomial(t, PHI_TAIL)"),
    ("erf_series(x)", "x * polynomial(x * x, ERF)"),
    (
        "erfc_tail(x)",
        "a = at_most(abs(x), ERFC_LIMIT); high = high_half(a)
        exact = -(high * high); rest = -((a - high) * (a + high))
        scaled(exp_fraction(exact, rest) * (2 * phi_fit(a * SQRT_2)), exp_twos(exact, rest))",
    ),
    (
        "wave(angle, quarters)",
        "turns = nearest(angle * FRAC_2_PI)
        quadrant = nearest_whole(angle * FRAC_2_PI) + quarters
        rest = angle - turns * TURN_HIGH - turns * TURN_MIDDLE - turns * TURN_LOW
        r = where(rest < -1.5, -1.5, where(rest > 1.5, 1.5, rest))
        sine = r + r * (r * r * polynomial(r * r, SIN))
        size = where(bit_and(quadrant, 1) == 1, 1 + r * r * polynomial(r * r, COS), sine)
        where(bit_and(quadrant, 2) == 2, -size, size)",
    ),
];

/// A formula's parameters and its body.
pub(super) fn formula(name: &str, with_steps: bool) -> Option<(Vec<&'static str>, &'static str)> {
    PUBLIC.iter().chain(STEPS.iter().filter(|_| with_steps)).find_map(|&(head, body)| {
        let parameters = head.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')')?;
        Some((parameters.split(", ").collect(), body))
    })
}

pub(super) fn public_names() -> impl Iterator<Item = &'static str> {
    PUBLIC.iter().filter_map(|(head, _)| head.split('(').next())
}

/// An operation that only the math functions have, and what it gives.
pub(super) fn on_bits(name: &str) -> Option<(Operation, Type)> {
    Some(match name {
        "bits" => (Operation::Bits, Type::Whole),
        "from_bits" => (Operation::FromBits, Type::Real),
        "bit_and" => (Operation::BitAnd, Type::Whole),
        "shift_left" => (Operation::ShiftLeft, Type::Whole),
        "shift_right" => (Operation::ShiftRight, Type::Whole),
        "decode_f16" => (Operation::Decode(Dtype::Float16), Type::Real),
        "encode_f16" => (Operation::Encode(Dtype::Float16), Type::Whole),
        "decode_e4m3" => (Operation::Decode(Dtype::Float8E4m3), Type::Real),
        "encode_e4m3" => (Operation::Encode(Dtype::Float8E4m3), Type::Whole),
        "exp_table" => (Operation::ExpTable, Type::Real),
        _ => return None,
    })
}

/// One of the reference's constants, or the coefficients of one of its polynomials.
pub(super) fn constant(name: &str) -> Option<&'static [f32]> {
    macro_rules! named {
        ([$($list:ident)+] $($one:ident)+) => {
            match name {
                $(stringify!($list) => &$list,)+
                $(stringify!($one) => &[$one],)+
                _ => return None,
            }
        };
    }
    Some(named! {
        [ATAN ATANH COS ERF EXP_NEAR_ZERO GELU_TANH PHI PHI_TAIL SIN]
        ERF_SERIES_BELOW ERFC_LIMIT EXP_LEAST EXP_MOST FRAC_2_PI GATE_LIMIT LN2_HIGH LN2_LOW MISH_LIMIT
        EIGHTH_TURN_HIGH EIGHTH_TURN_LOW TAN_OF_ONE_SIXTEENTH TAN_OF_THREE_SIXTEENTHS WHOLE_FROM
        PHI_SERIES_BELOW ROUNDER SQRT_2 STEP_HIGH STEP_LOW
        STEPS_PER_UNIT TANH_LIMIT TANH_LINEAR TURN_HIGH TURN_MIDDLE TURN_LOW
    })
}
