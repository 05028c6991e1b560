//! One printed number, and the bits that it has in a dtype.

use std::cmp::Ordering;

use congruence_schema::Dtype;

use crate::Format;

#[derive(Debug, Clone, Copy)]
pub(super) struct Number<'a> {
    negative: bool,
    pub magnitude: Magnitude<'a>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Magnitude<'a> {
    Decimal(Decimal<'a>),
    /// A hex float, an infinity or a NaN, which an f64 holds without rounding.
    Exact(f64),
    /// Digits in hex with no exponent. They are an integer, and for a float could be its bits.
    Hex(u64),
    Bool(bool),
}

/// An unsigned decimal as it was written.
#[derive(Debug, Clone, Copy)]
pub(super) struct Decimal<'a> {
    text: &'a str,
    whole: &'a str,
    pub fraction: &'a str,
    pub exponent: Option<i64>,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (negative, unsigned) = match text.strip_prefix(['-', '−']) {
            Some(unsigned) => (true, unsigned),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        let magnitude = match (Decimal::parse(unsigned), text) {
            (Some(decimal), _) => Magnitude::Decimal(decimal),
            (None, "true" | "True" | "TRUE") => Magnitude::Bool(true),
            (None, "false" | "False" | "FALSE") => Magnitude::Bool(false),
            (None, _) => {
                let lower = unsigned.to_ascii_lowercase();
                let digits = lower.strip_prefix("0x").filter(|it| !it.starts_with('+'));
                match digits.and_then(|it| u64::from_str_radix(it, 16).ok()) {
                    Some(whole) => Magnitude::Hex(whole),
                    None => Magnitude::Exact(special(&lower).or_else(|| hex(&lower))?),
                }
            }
        };
        Some(Self { negative, magnitude })
    }

    pub fn is_hex_integer(self) -> bool {
        matches!(self.magnitude, Magnitude::Hex(_))
    }

    /// Its bits, unless the dtype has no such value. A float is rounded once, ties to even.
    pub fn bits(self, dtype: Dtype) -> Option<u64> {
        let Some(format) = Format::of(dtype) else { return self.integer_bits(dtype) };
        let (value, finite) = match self.magnitude {
            Magnitude::Decimal(decimal) => (decimal.rounded(format)?, true),
            Magnitude::Exact(value) => (value, value.is_finite()),
            Magnitude::Hex(_) | Magnitude::Bool(_) => return None,
        };
        // Left to overflow, a large number would agree with an infinity or a NaN.
        let rounded = format.round(value);
        (rounded.is_finite() == finite && rounded.is_nan() == value.is_nan())
            .then(|| format.encode(value.copysign(if self.negative { -1.0 } else { 1.0 })))
    }

    fn integer_bits(self, dtype: Dtype) -> Option<u64> {
        let magnitude = match self.magnitude {
            Magnitude::Decimal(decimal) => {
                let (digits, power) = decimal.scaled()?;
                i128::from(digits.checked_mul(10_u64.checked_pow(power.try_into().ok()?)?)?)
            }
            Magnitude::Exact(value) if value.fract() == 0.0 => value as i128,
            Magnitude::Hex(whole) => whole.into(),
            Magnitude::Bool(value) if dtype == Dtype::Bool => value.into(),
            _ => return None,
        };
        let width = 8 * dtype.size();
        let range = match dtype {
            Dtype::Bool => 0..2,
            Dtype::Uint8 | Dtype::Uint16 | Dtype::Uint32 | Dtype::Uint64 => 0..1 << width,
            _ => -(1 << (width - 1))..1 << (width - 1),
        };
        let value = if self.negative { -magnitude } else { magnitude };
        range.contains(&value).then_some(value as u64)
    }
}

impl<'a> Decimal<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse::<i32>().ok()?.into())),
            None => (text, None),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        let is_number = digits && whole.len() + fraction.len() > 0;
        is_number.then_some(Self { text, whole, fraction, exponent })
    }

    /// Its digits from the first that is not zero.
    pub fn digits(self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).skip_while(|&digit| digit == b'0')
    }

    /// How many of those are left without the zeros at their end.
    pub fn significant(self) -> usize {
        let places = self.digits().zip(1..).filter(|&(digit, _)| digit != b'0');
        places.last().map_or(0, |(_, place)| place)
    }

    /// It as a whole number that does not end in zero, if that fits, and a power of ten.
    fn scaled(self) -> Option<(u64, i64)> {
        let significant = self.significant();
        let digits = (self.digits().take(significant)).try_fold(0_u64, |sum, digit| {
            sum.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
        let zeros = (self.digits().count() - significant) as i64;
        let power = self.exponent.unwrap_or(0) - self.fraction.len() as i64 + zeros;
        Some((digits, if digits == 0 { 0 } else { power }))
    }

    /// Whether it is `value` with no rounding. One of over 19 digits is never found to be.
    pub fn is_exactly(self, value: f64) -> bool {
        let odd_part = || {
            let (digits, power) = self.scaled()?;
            let fives = 5_u128.checked_pow(power.unsigned_abs().try_into().ok()?)?;
            let binary = match (u128::from(digits), power) {
                (digits, 0..) => digits.checked_mul(fives)?,
                (digits, _) => digits.is_multiple_of(fives).then(|| digits / fives)?,
            };
            Some(binary.checked_shr(binary.trailing_zeros()).unwrap_or(0))
        };
        odd_part().is_some_and(|odd| odd < 1 << f64::MANTISSA_DIGITS)
            && self.text.parse() == Ok(value)
    }

    /// The nearest value of a format.
    fn rounded(self, format: Format) -> Option<f64> {
        if format == Format::F32 {
            return self.text.parse::<f32>().ok().map(f64::from);
        }
        let mut wide: f64 = self.text.parse().ok()?;
        // Going through f64 errs only when that lands on a tie, which the digits then break.
        if format != Format::F64 && (wide / format.spacing(wide)).fract() == 0.5 {
            let tie = format!("{wide:.150e}");
            let tie = Decimal::parse(&tie)?;
            let order = self.decade().cmp(&tie.decade()).then_with(|| {
                self.digits().take(self.significant()).cmp(tie.digits().take(tie.significant()))
            });
            wide = match order {
                Ordering::Less => wide.next_down(),
                Ordering::Equal => wide,
                Ordering::Greater => wide.next_up(),
            };
        }
        Some(format.round(wide)).filter(|rounded| !rounded.is_nan())
    }

    /// The least power of ten that is over it, unless it is zero.
    fn decade(self) -> i64 {
        self.exponent.unwrap_or(0) - self.fraction.len() as i64 + self.digits().count() as i64
    }
}

/// Infinity and NaN, as C libraries, Python, JavaScript and old versions of MSVC spell them.
fn special(lower: &str) -> Option<f64> {
    let nan = f64::from_bits(0x7ff8 << 48);
    if let Some(word) = lower.strip_prefix("1.#") {
        return match word.split('e').next()?.trim_end_matches('0') {
            "inf" => Some(f64::INFINITY),
            "ind" | "qnan" | "snan" => Some(nan),
            _ => None,
        };
    }
    match lower {
        "inf" | "infinity" | "∞" => Some(f64::INFINITY),
        "nan" | "qnan" | "snan" | "nanq" | "nans" => Some(nan),
        _ => (lower.starts_with("nan(") && lower.ends_with(')')).then_some(nan),
    }
}

/// What `%a` prints for a double. The `p` is required, since `0x3f800000` may mean a float's bits.
fn hex(lower: &str) -> Option<f64> {
    let (mantissa, exponent) = lower.strip_prefix("0x")?.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let digits = (whole.chars().chain(fraction.chars())).try_fold(0_u64, |sum, digit| {
        Some(sum.checked_mul(16)? | u64::from(digit.to_digit(16)?))
    })?;
    let power = i32::from(exponent.parse::<i16>().ok()?)
        - 4 * i32::from(u16::try_from(fraction.len()).ok()?);
    let value = libm::scalbn(digits as f64, power);
    let exact = libm::scalbn(value, -power) as u128 == u128::from(digits);
    (exact && !whole.is_empty()).then_some(value)
}
