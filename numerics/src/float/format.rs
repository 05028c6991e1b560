//! Binary floating-point formats, and rounding to them in any mode.
//!
//! Every format here fits in an f64, so values are held as f64 and rounded once from there.

use std::fmt;

use congruence_schema::Dtype;

/// Adding and subtracting this rounds to a whole number, with no call into a library.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// A binary floating-point format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Format {
    /// IEEE 754 binary64.
    F64,
    /// IEEE 754 binary32.
    #[default]
    F32,
    /// The range of binary32 with ten fraction bits, as tensor cores take it. It is never stored.
    Tf32,
    /// IEEE 754 binary16.
    F16,
    /// The upper half of a binary32.
    Bf16,
    /// fp8 with no infinity: what overflows is NaN.
    E4m3,
    /// The upper half of a binary16.
    E5m2,
}

/// Which neighbour an inexact value becomes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// The nearer, and of two as near the even one. IEEE's default.
    #[default]
    NearestEven,
    /// The nearer, and of two as near the one further from zero.
    NearestAway,
    /// The one nearer to zero, as dropping the low bits gives.
    TowardZero,
    /// The greater.
    Up,
    /// The lesser.
    Down,
}

impl Format {
    /// The format of a float dtype.
    #[inline(always)]
    pub fn of(dtype: Dtype) -> Option<Self> {
        Some(match dtype {
            Dtype::Float64 => Self::F64,
            Dtype::Float32 => Self::F32,
            Dtype::Float16 => Self::F16,
            Dtype::Bfloat16 => Self::Bf16,
            Dtype::Float8E4m3 => Self::E4m3,
            Dtype::Float8E5m2 => Self::E5m2,
            _ => return None,
        })
    }

    /// The bits of its exponent and of its fraction.
    #[inline(always)]
    fn fields(self) -> (i32, i32) {
        match self {
            Self::F64 => (11, 52),
            Self::F32 => (8, 23),
            Self::Tf32 => (8, 10),
            Self::F16 => (5, 10),
            Self::Bf16 => (8, 7),
            Self::E4m3 => (4, 3),
            Self::E5m2 => (5, 2),
        }
    }

    #[inline(always)]
    fn bias(self) -> i32 {
        (1 << (self.fields().0 - 1)) - 1
    }

    /// The bits of its significand, the hidden one included.
    pub fn digits(self) -> u32 {
        self.fields().1 as u32 + 1
    }

    /// The distance from 1 to the next value.
    #[inline(always)]
    pub fn epsilon(self) -> f64 {
        two_to(-self.fields().1)
    }

    /// Its least positive value that is not subnormal.
    #[inline(always)]
    pub fn least_normal(self) -> f64 {
        two_to(1 - self.bias())
    }

    /// Its greatest finite value.
    #[inline(always)]
    pub fn greatest(self) -> f64 {
        if self == Self::E4m3 { 448.0 } else { (2.0 - self.epsilon()) * two_to(self.bias()) }
    }

    /// Whether it holds every finite value of another format.
    pub fn holds(self, other: Self) -> bool {
        self.fields().0 >= other.fields().0 && self.fields().1 >= other.fields().1
    }

    /// Whether `x` is too small to be normal, and is not zero.
    pub fn is_subnormal(self, x: f64) -> bool {
        x != 0.0 && x.abs() < self.least_normal()
    }

    /// The distance between its values around a finite `x`: one ULP.
    #[inline(always)]
    pub fn spacing(self, x: f64) -> f64 {
        let binade = f64::from_bits(x.to_bits() & f64::INFINITY.to_bits());
        // It is never a NaN, which `max` would spend time on.
        (if binade > self.least_normal() { binade } else { self.least_normal() }) * self.epsilon()
    }

    /// Its nearest value, ties to even.
    #[inline(always)]
    pub fn round(self, x: f64) -> f64 {
        match self {
            Self::F64 => x,
            Self::F32 => (x as f32).into(),
            _ => {
                let rounder = ROUNDER * self.spacing(x);
                let nearest = (x + rounder) - rounder;
                let past = if self == Self::E4m3 { f64::NAN } else { f64::INFINITY };
                let rounded = if nearest.abs() <= self.greatest() { nearest } else { past };
                if x.is_nan() { x } else { rounded.copysign(x) }
            }
        }
    }

    /// One of its two values around `x`.
    pub fn round_by(self, x: f64, rounding: Rounding) -> f64 {
        self.rounded_by(x, rounding)
    }

    /// The same for many, in vectors.
    pub(crate) fn round_all(self, values: &mut [f64], rounding: Rounding) {
        #[inline(always)]
        fn all(format: Format, values: &mut [f64], rounding: Rounding) {
            for x in values {
                *x = format.rounded_by(*x, rounding);
            }
        }
        super::simd::widest(
            #[inline(always)]
            || match rounding {
                Rounding::NearestEven => {
                    for x in values {
                        *x = self.round(*x);
                    }
                }
                Rounding::NearestAway => all(self, values, Rounding::NearestAway),
                Rounding::TowardZero => all(self, values, Rounding::TowardZero),
                _ => all(self, values, rounding),
            },
        );
    }

    #[inline(always)]
    fn rounded_by(self, x: f64, rounding: Rounding) -> f64 {
        if self == Self::F64 || x.is_nan() {
            return x;
        }
        let rounded = if x.is_infinite() { x } else { self.on_grid(x, rounding) };
        let stops_short = match rounding {
            Rounding::NearestEven | Rounding::NearestAway => false,
            Rounding::TowardZero => true,
            Rounding::Up => x < 0.0,
            Rounding::Down => x > 0.0,
        };
        let magnitude = match rounded.abs() {
            inside if inside <= self.greatest() => inside,
            _ if stops_short && x.is_finite() => self.greatest(),
            _ if self == Self::E4m3 => f64::NAN,
            _ => f64::INFINITY,
        };
        magnitude.copysign(x)
    }

    /// Rounds as if the exponent had no upper limit.
    #[inline(always)]
    fn on_grid(self, x: f64, rounding: Rounding) -> f64 {
        let spacing = self.spacing(x);
        let steps = x / spacing;
        spacing
            * match rounding {
                Rounding::NearestEven => steps + ROUNDER - ROUNDER,
                Rounding::NearestAway => steps.round(),
                Rounding::TowardZero => steps.trunc(),
                Rounding::Up => steps.ceil(),
                Rounding::Down => steps.floor(),
            }
    }

    /// The bits of its value nearest to `x`. A NaN keeps its sign and the top of its payload.
    pub fn encode(self, x: f64) -> u64 {
        self.encoded(x)
    }

    /// The same with no branch, for a loop that is vectorised.
    #[inline(always)]
    pub(crate) fn encoded(self, x: f64) -> u64 {
        if self == Self::F64 {
            return x.to_bits();
        }
        let (exponent_bits, fraction_bits) = self.fields();
        let sign = u64::from(x.is_sign_negative()) << (exponent_bits + fraction_bits);
        let special = ((1 << exponent_bits) - 1) << fraction_bits;
        let fraction_mask = (1 << fraction_bits) - 1;
        let (magnitude, dropped) = (self.round(x).abs(), 52 - fraction_bits);
        let payload = match self {
            Self::E4m3 => fraction_mask,
            _ => 1 << (fraction_bits - 1) | (x.to_bits() >> dropped & fraction_mask),
        };
        // Above the least normal value, a subnormal has its own fraction.
        let subnormal = (magnitude + self.least_normal()).to_bits() >> dropped & fraction_mask;
        let normal = (magnitude.to_bits() >> dropped)
            .wrapping_sub(((1023 - self.bias()) as u64) << fraction_bits);
        let finite = if magnitude < self.least_normal() { subnormal } else { normal };
        let other = special | if magnitude.is_nan() { payload } else { 0 };
        sign | if magnitude < f64::INFINITY { finite } else { other }
    }

    /// The value of these bits.
    #[inline(always)]
    pub fn decode(self, bits: u64) -> f64 {
        if self == Self::F64 {
            return f64::from_bits(bits);
        }
        let (exponent_bits, fraction_bits) = self.fields();
        let (top, fraction_mask) = ((1 << exponent_bits) - 1, (1 << fraction_bits) - 1);
        let (exponent, fraction) = (bits >> fraction_bits & top, bits & fraction_mask);
        let widened =
            |exponent: u64| f64::from_bits(exponent << 52 | fraction << (52 - fraction_bits));
        let magnitude = if exponent == top && (self != Self::E4m3 || fraction == fraction_mask) {
            widened(0x7ff)
        } else if exponent == 0 {
            fraction as f64 * self.spacing(0.0)
        } else {
            widened(exponent + (1023 - self.bias()) as u64)
        };
        if bits >> (exponent_bits + fraction_bits) & 1 == 1 { -magnitude } else { magnitude }
    }

    /// Steps from one element to another through zero, given their bits; `None` if either is NaN.
    #[inline(always)]
    pub fn ulp_distance(self, a: u64, b: u64) -> Option<u64> {
        let (exponent_bits, fraction_bits) = self.fields();
        let sign = 1 << (exponent_bits + fraction_bits);
        let last = if self == Self::E4m3 { sign - 2 } else { sign - (1 << fraction_bits) };
        let (from, to) = (a & (sign - 1), b & (sign - 1));
        let across_zero = (a ^ b) & sign != 0;
        (from <= last && to <= last)
            .then(|| if across_zero { from + to } else { from.abs_diff(to) })
    }
}

/// Evaluates an expression with a name for a format, so that each of the commonest gets code of its own
/// with its constants folded in.
macro_rules! with_format {
    ($format:expr, $name:ident => $body:expr) => {
        match $format {
            Format::F32 => {
                let $name = Format::F32;
                $body
            }
            Format::F16 => {
                let $name = Format::F16;
                $body
            }
            Format::Bf16 => {
                let $name = Format::Bf16;
                $body
            }
            $name => $body,
        }
    };
}
pub(crate) use with_format;

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F64 => "f64",
            Self::F32 => "f32",
            Self::Tf32 => "TF32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::E4m3 => "fp8 e4m3",
            Self::E5m2 => "fp8 e5m2",
        })
    }
}

/// How it rounds, as an adverb.
impl fmt::Display for Rounding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NearestEven => "to nearest",
            Self::NearestAway => "with ties away from zero",
            Self::TowardZero => "toward zero",
            Self::Up => "upward",
            Self::Down => "downward",
        })
    }
}

#[inline(always)]
fn two_to(power: i32) -> f64 {
    f64::from_bits(((power + 1023) as u64) << 52)
}
