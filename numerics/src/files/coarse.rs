//! Tells from printed numbers whether their format lost bits.
//!
//! No single number shows it: `0.1` may be `%g` of many values, or the shortest spelling of one.
//! The numbers together do. Where they do not, the text is taken at its word, since a resolution
//! that is too wide could excuse a real difference.

use std::collections::HashSet;
use std::fmt;

use super::number::Decimal;
use crate::Format;

/// What `%g` and C++ streams print.
const DEFAULT_DIGITS: usize = 6;

/// Numbers with fewer digits or decimals than this are likelier typed than cut.
const FEWEST_CUT: usize = 4;

/// Unless at least so many are that long.
const MOST_TYPED: usize = 16;

/// Text is not shortest round-trip output if that would be so short less often than this.
const UNLIKELY: f64 = 0.05;

/// Text that was printed with too few digits to pin down the bits of its dtype.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Coarse {
    precision: Precision,
    format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Precision {
    Decimals(usize),
    Digits(usize),
}

impl Coarse {
    /// The most by which printing may have moved a value of this size: half a unit in the last
    /// printed place. Reading it back rounds by up to half a ULP more.
    pub fn resolution(&self, value: f64) -> f64 {
        let place = match self.precision {
            _ if !value.is_finite() => return 0.0,
            Precision::Decimals(decimals) => -(decimals as f64),
            Precision::Digits(_) if value == 0.0 => return 0.0,
            Precision::Digits(digits) => {
                // A printed power of ten may have been read back as a little less.
                let printed = (value.abs() + self.format.spacing(value) / 2.0).min(f64::MAX);
                libm::log10(printed).floor() + 1.0 - digits as f64
            }
        };
        libm::pow(10.0, place) / 2.0
    }

    /// Judges the decimals of one tensor, each with the magnitude that it was read as.
    pub(super) fn of<'a>(
        format: Format,
        numbers: impl Iterator<Item = (Decimal<'a>, f64)> + Clone,
    ) -> Option<Self> {
        let seen = Survey::of(numbers.clone())?;
        let coarse = |precision| Self { precision, format };
        // The share of the values around this one that a precision can spell.
        let reach = |precision, value| {
            let step = 2.0 * coarse(precision).resolution(value);
            if step > format.spacing(value) { format.spacing(value) / step } else { 1.0 }
        };
        let (decimals, digits) = (seen.decimals, seen.digits);
        let fixed = !seen.exponents && decimals.count == seen.count;

        // Only a format of fixed width keeps zeros at the end.
        if seen.padded && (fixed || digits.count == seen.nonzero) {
            let precision = if fixed {
                Precision::Decimals(decimals.most)
            } else {
                Precision::Digits(digits.most)
            };
            let mut values = numbers.map(|(_, value)| value);
            return values.any(|value| reach(precision, value) < 1.0).then(|| coarse(precision));
        }
        // Small values have few digits however many decimals they get, and nobody types many numbers.
        let is_short = seen.inexact_digits < FEWEST_CUT;
        let has_decimals =
            !seen.exponents && (decimals.most >= FEWEST_CUT || decimals.count >= MOST_TYPED);
        if is_short && !has_decimals && digits.count < MOST_TYPED {
            return None;
        }

        // The limit that more numbers run into is the one that the format set.
        let by_decimals = !seen.exponents
            && (decimals.count > digits.count || fixed && seen.count > 1)
            || (has_decimals && is_short && decimals.count == digits.count);
        let precision = match digits.most {
            _ if by_decimals && has_decimals => Precision::Decimals(decimals.most),
            // Among a few numbers the longest may well have lost zeros at its end.
            most if by_decimals || digits.count < 8 => Precision::Digits(most.max(DEFAULT_DIGITS)),
            most => Precision::Digits(most),
        };
        // Shortest output takes a digit more whenever it must, and this text never did. Repeats are
        // no further evidence of that, nor are round numbers among long ones.
        let (mut chance, mut counted) = (1.0, HashSet::new());
        for (decimal, value) in numbers {
            let share = reach(precision, value);
            let telling = match precision {
                Precision::Decimals(most) => decimal.fraction.len() == most,
                Precision::Digits(most) => most <= DEFAULT_DIGITS || length(decimal) == most,
            };
            let is_evidence = share < 1.0 && telling && !decimal.is_exactly(value);
            if is_evidence && counted.insert(value.to_bits()) {
                chance *= share;
                if chance < UNLIKELY {
                    return Some(coarse(precision));
                }
            }
        }
        None
    }
}

/// A phrase such as "6 decimals" or "6 significant digits".
impl fmt::Display for Coarse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, unit) = match self.precision {
            Precision::Decimals(count) => (count, "decimal"),
            Precision::Digits(count) => (count, "significant digit"),
        };
        write!(f, "{count} {unit}{}", if count == 1 { "" } else { "s" })
    }
}

/// How a tensor's numbers were written.
#[derive(Default)]
struct Survey {
    count: usize,
    nonzero: usize,
    decimals: Longest,
    digits: Longest,
    /// The most digits of a number that had to be rounded.
    inexact_digits: usize,
    exponents: bool,
    padded: bool,
}

impl Survey {
    /// `None` if every number is exactly representable, and so is taken at its word.
    fn of<'a>(numbers: impl Iterator<Item = (Decimal<'a>, f64)>) -> Option<Self> {
        let mut seen = Self::default();
        for (decimal, value) in numbers {
            let digits = length(decimal);
            seen.count += 1;
            seen.nonzero += usize::from(digits > 0);
            seen.decimals.add(decimal.fraction.len());
            seen.digits.add(digits);
            seen.exponents |= decimal.exponent.is_some();
            seen.padded |= is_padded(decimal);
            if digits > seen.inexact_digits && !decimal.is_exactly(value) {
                seen.inexact_digits = digits;
            }
        }
        // Nothing but 0.0000 may stand for any small values.
        (seen.inexact_digits > 0 || (seen.nonzero == 0 && seen.padded)).then_some(seen)
    }
}

/// The greatest of some lengths, and how many reach it.
#[derive(Default, Clone, Copy)]
struct Longest {
    most: usize,
    count: usize,
}

impl Longest {
    fn add(&mut self, length: usize) {
        if length > self.most {
            *self = Self { most: length, count: 0 };
        }
        self.count += usize::from(length == self.most);
    }
}

/// Whether it ends in a zero that shortest output, which does write `1.0`, would leave out.
fn is_padded(decimal: Decimal) -> bool {
    decimal.fraction.len() > 1 && decimal.fraction.ends_with('0')
}

/// The significant digits that it shows.
fn length(decimal: Decimal) -> usize {
    if is_padded(decimal) { decimal.digits().count() } else { decimal.significant() }
}
