//! How far from the oracle or from truth a kernel may be.

use std::fmt;

use super::difference::{same_bits, ulp_distance};
use crate::{Library, Truth};

/// What a kernel promises. Each is decided element by element, so a result that is further off
/// everywhere can never pass where a nearer one failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tolerance {
    /// The oracle's bits.
    Exact,
    /// At most so many steps from the oracle.
    Ulp(u64),
    /// At most `abs + rel · |oracle|` from the oracle.
    Close {
        /// The absolute part.
        abs: f64,
        /// The relative part.
        rel: f64,
    },
    /// Within each element's derived allowance of truth, given that library's functions.
    Bound(Library),
}

impl Tolerance {
    /// Who promises this tolerance, where it is a vendor's.
    pub fn source(self) -> Option<&'static str> {
        (self == Self::Bound(Library::Wgsl))
            .then_some("WGSL specification, Floating Point Accuracy")
    }

    /// Whether one element passes. For a bound, `truth` must be that of its library.
    pub(super) fn admits(self, ours: f32, stock: f32, truth: Truth) -> bool {
        match self {
            Self::Exact => same_bits(ours, stock),
            Self::Bound(_) => truth.admits(ours),
            _ if !(ours.is_finite() && stock.is_finite()) => {
                ours == stock || (ours.is_nan() && stock.is_nan())
            }
            Self::Ulp(most) => ulp_distance(ours, stock).is_some_and(|ulp| ulp <= most),
            Self::Close { abs, rel } => {
                let stock = f64::from(stock);
                (f64::from(ours) - stock).abs() <= abs + rel * stock.abs()
            }
        }
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exact => f.write_str("exact"),
            Self::Ulp(most) => write!(f, "ulp:{most}"),
            Self::Close { abs, rel: 0.0 } => write!(f, "abs:{abs:e}"),
            Self::Close { abs: 0.0, rel } => write!(f, "rel:{rel:e}"),
            Self::Close { abs, rel } => write!(f, "abs:{abs:e},rel:{rel:e}"),
            Self::Bound(Library::Standard) => f.write_str("bound"),
            Self::Bound(Library::Wgsl) => f.write_str("bound:wgsl"),
        }
    }
}
