//! How far from the oracle or from truth a kernel may be.

use std::fmt;
use std::str::FromStr;

use congruence_schema::Dtype;

use super::difference::{Difference, Line};
use super::scaled::Limits;
use super::{OutputTruth, Pair, Survey};
use crate::{Format, Library, Tensor};

/// How many elements are held against zeros at a time.
const FEW: usize = 1 << 12;

/// What a kernel promises.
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
    /// The RMS difference is at most this share of the oracle's RMS.
    Rms(f64),
    /// As near to the oracle as two correct kernels are, for the dtype and the size of the data.
    Scaled,
    /// Each element is within its derived allowance of truth, given that library's promises, and the
    /// errors as a whole are those of a correct kernel.
    Bound(Library),
}

/// Text that names no tolerance.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is no tolerance\nhelp: write exact, ulp:N, abs:A, rel:R, abs:A,rel:R, rms:R, scaled, bound, bound:once or bound:wgsl, with finite numbers that are not negative"
)]
pub struct InvalidTolerance(String);

impl Tolerance {
    /// The default where there is no truth.
    pub(crate) fn without_truth(dtype: Dtype) -> Self {
        if dtype.is_float() { Self::Scaled } else { Self::Exact }
    }

    /// What `torch.testing.assert_close` allows a dtype. It holds fp8 and integers to equality.
    pub fn usual(dtype: Dtype) -> Self {
        match dtype {
            Dtype::Float64 => Self::Close { abs: 1e-7, rel: 1e-7 },
            Dtype::Float32 => Self::Close { abs: 1e-5, rel: 1.3e-6 },
            Dtype::Float16 => Self::Close { abs: 1e-5, rel: 1e-3 },
            Dtype::Bfloat16 => Self::Close { abs: 1e-5, rel: 1.6e-2 },
            Dtype::Float8E4m3 | Dtype::Float8E5m2 => Self::Ulp(0),
            _ => Self::Exact,
        }
    }

    /// Who promises this tolerance, where it is a vendor's.
    pub fn source(self) -> Option<&'static str> {
        (self == Self::Bound(Library::Wgsl))
            .then_some("WGSL specification, Floating Point Accuracy")
    }

    /// The limit that the survey holds each gap to. `Scaled` is met wherever it is not crossed.
    pub(super) fn line(self, dtype: Dtype) -> Option<Line> {
        match self {
            Self::Close { abs, rel } => Some(Line { abs, rel }),
            Self::Scaled => {
                let rel = Format::of(dtype).map_or(0.0, |format| Limits::of(format).harmless());
                Some(Line { abs: 0.0, rel })
            }
            _ => None,
        }
    }

    /// Whether every element passes, given the figures that were taken against this tolerance. With
    /// no truth, no bound is met. `Rms` and `Scaled` ask more of the whole.
    pub(super) fn passes(
        self,
        ours: &Tensor,
        found: &Difference,
        truth: Option<&OutputTruth>,
    ) -> bool {
        match self {
            Self::Exact => found.diverged == 0,
            Self::Ulp(most) => found.widest_gap().is_finite() && found.max_ulp <= most,
            Self::Close { .. } | Self::Scaled => !found.crossed,
            Self::Rms(_) => found.widest_gap().is_finite(),
            Self::Bound(library) => truth.is_some_and(|it| it.admits_all(library, it.values(ours))),
        }
    }

    /// How many elements miss it, for one that is decided element by element.
    pub(super) fn misses(
        self,
        pair: Pair,
        survey: &Survey,
        truth: Option<&OutputTruth>,
    ) -> Option<u64> {
        let count = |misses: &(dyn Fn(usize) -> bool + Sync)| survey.apart.filter(misses).len();
        let count = match self {
            Self::Exact => return Some(survey.difference.diverged),
            Self::Ulp(most) => count(&|at| {
                pair.gap(at).is_infinite() || pair.steps(at).is_none_or(|steps| steps > most)
            }),
            Self::Close { abs, rel } => {
                count(&|at| !Line { abs, rel }.admits(pair.gap(at), pair.stock.value(at)))
            }
            Self::Bound(library) => truth?.outside(library, truth?.values(pair.ours)).count(),
            Self::Rms(_) | Self::Scaled => return None,
        };
        Some(count as u64)
    }

    /// Whether an output of zeros would pass.
    pub(super) fn passes_zeros(self, stock: &Tensor, truth: Option<&OutputTruth>) -> bool {
        match self {
            Self::Bound(library) => return truth.is_some_and(|it| it.admits_zeros(library)),
            Self::Rms(share) => return share >= 1.0 && stock.values().all(f64::is_finite),
            _ => {}
        }
        // Nearly every output is told from zeros by its first few elements.
        (0..stock.len()).step_by(FEW).all(|from| {
            let stock = &stock.part(from..stock.len().min(from + FEW));
            let ours = &Tensor::filled(stock.dtype(), stock.shape(), 0).expect("they are few");
            self.passes(ours, &Difference::of(Pair { ours, stock }, self), None)
        })
    }

    /// The tightest tolerance of each kind that lets a pair pass. The one with both parts keeps
    /// the dtype's usual relative part.
    pub(super) fn tightest(dtype: Dtype, found: &Difference, rms: f64) -> Vec<Self> {
        let usual = Self::usual(dtype).line(dtype).map_or(0.0, |line| line.rel);
        let (abs, rel, rest) = (found.widest_gap(), found.rel_max, found.rest_max);
        if abs.is_infinite() {
            return Vec::new();
        }
        let close = |abs, rel| Self::Close { abs: rounded_up(abs), rel };
        let mut all = vec![Self::Ulp(found.max_ulp), close(abs, 0.0)];
        all.extend((rel > 0.0 && rounded_up(rel).is_finite()).then(|| close(0.0, rounded_up(rel))));
        all.extend((rest > 0.0 && usual > 0.0).then(|| close(rest, usual)));
        all.extend((rms > 0.0 && rounded_up(rms).is_finite()).then(|| Self::Rms(rounded_up(rms))));
        all
    }
}

/// The least number of three digits that is over `x` by enough to survive a rounded product.
fn rounded_up(x: f64) -> f64 {
    let three_digits = |x: f64| format!("{x:.2e}").parse().unwrap_or(x);
    if x.fract() == 0.0 && x < 1e3 {
        return x;
    }
    let least = x * (1.0 + 1e-9);
    let mut nudged = (0..20).map(|step| three_digits(least * (1.0 + 5e-4 * f64::from(step))));
    nudged.find(|&short| short >= least).unwrap_or(least)
}

impl FromStr for Tolerance {
    type Err = InvalidTolerance;

    fn from_str(text: &str) -> Result<Self, InvalidTolerance> {
        let parts: Vec<&str> = text.split([',', ':']).map(str::trim).collect();
        let amount = |text: &str| text.parse().ok().filter(|x| (0.0..f64::INFINITY).contains(x));
        let close = |abs, rel| Some(Self::Close { abs: amount(abs)?, rel: amount(rel)? });
        match parts[..] {
            ["exact"] => Some(Self::Exact),
            ["bound"] => Some(Self::Bound(Library::Standard)),
            ["bound", "once"] => Some(Self::Bound(Library::Precise)),
            ["scaled"] => Some(Self::Scaled),
            ["rms", share] => amount(share).map(Self::Rms),
            ["bound", "wgsl"] => Some(Self::Bound(Library::Wgsl)),
            ["ulp", most] => most.parse().ok().map(Self::Ulp),
            ["abs", abs] => close(abs, "0"),
            ["rel", rel] => close("0", rel),
            ["abs", abs, "rel", rel] | ["rel", rel, "abs", abs] => close(abs, rel),
            _ => None,
        }
        .ok_or_else(|| InvalidTolerance(text.to_owned()))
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
            Self::Rms(share) => write!(f, "rms:{share:e}"),
            Self::Scaled => f.write_str("scaled"),
            Self::Bound(Library::Precise) => f.write_str("bound:once"),
            Self::Bound(Library::Standard) => f.write_str("bound"),
            Self::Bound(Library::Wgsl) => f.write_str("bound:wgsl"),
        }
    }
}
