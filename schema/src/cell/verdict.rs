//! What a runtime cell claims, and the figures behind the claim.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AccuracyClass, Cause, Claim, Compilation, Excerpt, Flag, Guard, Id, Outcome, Real, Status,
    Sweep, Timing,
};

/// A verdict over fewer floats than this is flagged [`Flag::UnderExercised`].
pub const UNDER_EXERCISED_BELOW: u64 = 1000;

/// One output against the oracle and against truth.
///
/// Its constructors keep the rules. One that was read from JSON may break them, so colour always
/// comes from [`Verdict::outcome`], never from `status` alone. The default is an error with no reason.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Verdict {
    /// The verdict in a word.
    pub status: Status,
    /// The tolerance that was met, or for `FAIL` missed, such as `exact`, `bound` or `bound:wgsl`.
    pub tolerance: Option<String>,
    /// Who promises the tolerance, where it is a vendor's.
    pub tolerance_source: Option<String>,
    /// Why there is no measurement.
    pub reason: Option<String>,
    /// How many elements were compared.
    pub total_floats: Option<u64>,
    /// How many elements have other bits than the oracle's.
    pub diverged_count: Option<u64>,
    /// How many elements made it fail. A cell that passed, or that only its whole output fails, lacks the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_count: Option<u64>,
    /// The most steps between kernel and oracle, over pairs with no NaN.
    pub max_ulp: Option<u64>,
    /// The largest difference between kernel and oracle, over pairs with no NaN.
    pub abs_max: Option<Real>,
    /// Diverged pairs with no NaN, counted by the bit length of their ULP distance.
    pub ulp_histogram: Vec<u64>,
    /// How the kernel's distance from truth compares with the oracle's.
    pub accuracy_class: AccuracyClass,
    /// The kernel's mean distance from truth.
    pub mean_abs_err_ours: Option<Real>,
    /// The oracle's mean distance from truth.
    pub mean_abs_err_stock: Option<Real>,
    /// How many of the kernel's elements equal the rounded truth.
    pub correctly_rounded_ours: Option<u64>,
    /// How many of the oracle's elements equal the rounded truth.
    pub correctly_rounded_stock: Option<u64>,
    /// How many of the kernel's elements lie outside the default bound.
    pub outside_bound_count: Option<u64>,
    /// The kernel's largest error as a share of its allowance under the default bound.
    pub max_bound_ratio: Option<Real>,
    /// The kernel's RMS error over that of the correctly rounded result. A cell with no truth or no difference lacks the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rounding_cost: Option<Real>,
    /// The hash of the input bytes, in the op's order.
    pub input_sha256: Option<String>,
    /// The hash of the kernel's output bytes.
    pub output_sha256: Option<String>,
    /// The hash of the oracle's output bytes.
    pub oracle_sha256: Option<String>,
    /// What a reader should know before trusting `status`.
    pub flags: BTreeSet<Flag>,
    /// Why the bits differ, or leave the bound; best first.
    pub causes: Vec<Cause>,
    /// The proof that this comparison could have failed.
    pub control: Option<Control>,
    /// The elements furthest from their allowance, or with no truth from the oracle; worst first.
    pub worst: Vec<Element>,
    /// The first element whose bits differ, in row-major order.
    pub first: Option<Element>,
    /// The tightest tolerance of each kind that a differing output would pass.
    #[serde(default)]
    pub tightest: Vec<String>,
    /// What was assumed or converted before comparing, and what a tripped guard saw; a sentence each.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The guards that ran. Each that tripped has raised its flag.
    #[serde(default)]
    pub guards: BTreeSet<Guard>,
    /// How the kernel was compiled, on CUDA and Metal.
    pub compilation: Option<Compilation>,
    /// Who answers for the kernel.
    pub owner: Option<String>,
    /// The hash of the source file or library of a user's kernel.
    pub source_sha256: Option<String>,
    /// A hash of what that file imports or includes, of the files that its command names, and of those under `watch`. A built-in kernel's cell lacks the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dependencies_sha256: Option<String>,
    /// A hash of how the config launches a user's kernel. Other cells lack the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings_sha256: Option<String>,
    /// The tolerance that a check was held to; or the one that the config gives a user's kernel, or `default`. Other cells lack the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared_tolerance: Option<String>,
    /// Who claims this result, if it was imported.
    pub claim: Option<Claim>,
    /// Whether the seed is the day's fresh one. Such a cell has a key of its own.
    #[serde(default)]
    pub fresh_seed: bool,
    /// The id of the `sample` entry that holds both outputs around the worst element.
    pub sample: Option<Id>,
    /// What a sweep covered, and its worst inputs. Other cells lack the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Box<Sweep>>,
    /// What the kernel costs beside a baseline. A cell that was not timed lacks the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timing: Option<Box<Timing>>,
    /// The sample, until [`Verdict::take_sample`] makes an entry of it.
    #[serde(skip)]
    pub excerpt: Option<Excerpt>,
}

impl Verdict {
    /// A comparison over `population` elements. The caller fills in the remaining figures.
    pub fn measured(agreement: Agreement, population: NonZeroU64) -> Self {
        let (status, accuracy) = match agreement {
            Agreement::Identical(shared) => {
                (Status::BitIdentical, (AccuracyClass::Matched, shared.map(|both| (both, both))))
            }
            Agreement::WithinUlp(accuracy) => (Status::PassUlpTolerance, accuracy.parts()),
            Agreement::WithinAbs(accuracy) => (Status::PassAbsTolerance, accuracy.parts()),
            Agreement::WithinBound(accuracy) => (Status::PassErrorBound, accuracy.parts()),
            Agreement::Fails(accuracy) => (Status::Fail, accuracy.parts()),
        };
        let (accuracy_class, evidence) = accuracy;
        let (ours, stock) = evidence.unzip();
        let few = population.get() < UNDER_EXERCISED_BELOW;
        Self {
            status,
            total_floats: Some(population.get()),
            accuracy_class,
            mean_abs_err_ours: ours.map(|side| Real(side.mean_abs_err)),
            mean_abs_err_stock: stock.map(|side| Real(side.mean_abs_err)),
            correctly_rounded_ours: ours.map(|side| side.correctly_rounded),
            correctly_rounded_stock: stock.map(|side| side.correctly_rounded),
            flags: few.then_some(Flag::UnderExercised).into_iter().collect(),
            ..Self::default()
        }
    }

    /// The kernel was meant to run, and no result came of it.
    pub fn error(reason: impl Into<String>) -> Self {
        Self { status: Status::Error, reason: Some(reason.into()), ..Self::default() }
    }

    /// The kernel could not run here.
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self { status: Status::Skipped, ..Self::error(reason) }
    }

    /// Records that a guard ran, and what it saw if it tripped. `invariant` says whether the kernel
    /// claims the same bits on every run and in every batch.
    pub fn guard(&mut self, guard: Guard, tripped: Option<String>, invariant: bool) {
        self.guards.insert(guard);
        let Some(seen) = tripped else { return };
        self.flags.insert(guard.flag());
        self.notes.push(seen);
        if (guard.watches_memory() || invariant) && self.diverged_count.is_some() {
            self.status = Status::Fail;
        }
    }

    /// Whether the outputs differ, and only in the sign of a zero or where one of them is NaN.
    pub fn differs_only_at_zeros_or_nans(&self) -> bool {
        self.diverged_count.is_some_and(|count| count > 0)
            && self.max_ulp.is_none_or(|ulp| ulp == 0)
    }

    /// How many of the elements that differ are NaN on either side. A claim need not give its histogram.
    pub fn nan_count(&self) -> Option<u64> {
        let with_distance = self.ulp_histogram.iter().copied().fold(0, u64::saturating_add);
        Some(self.diverged_count.filter(|_| self.claim.is_none())?.saturating_sub(with_distance))
    }

    /// The first guard that tripped.
    pub fn tripped(&self) -> Option<Guard> {
        Guard::ALL.iter().copied().find(|guard| self.flags.contains(&guard.flag()))
    }

    /// The colour that this verdict has earned.
    pub fn outcome(&self) -> Outcome {
        match self.status {
            Status::Skipped => Outcome::Skipped,
            Status::Error => Outcome::Error,
            Status::Fail => Outcome::Failed,
            _ if self.flags.iter().any(|flag| flag.fails()) => Outcome::Failed,
            _ if self.contradiction().is_some() => Outcome::Error,
            _ if self.flags.iter().any(|flag| flag.blinds()) => Outcome::Inconclusive,
            Status::BitIdentical if !self.flags.iter().any(|flag| flag.varies()) => {
                Outcome::Identical
            }
            _ => Outcome::Close,
        }
    }

    /// Whether the output met its tolerance, and nothing shows or suggests that it is wrong.
    pub fn agrees(&self) -> bool {
        (Outcome::Identical..=Outcome::Inconclusive).contains(&self.outcome())
            && !self.flags.iter().any(|flag| flag.withholds_a_pass())
    }

    /// The first way in which the verdict disagrees with its own figures.
    pub fn contradiction(&self) -> Option<&'static str> {
        if let Status::Error | Status::Skipped = self.status {
            return None;
        }
        // A guard can fail an output that has the oracle's bits.
        let identical = self.status == Status::BitIdentical
            || (self.tripped().is_some() && self.diverged_count == Some(0));
        let differs = self.diverged_count.is_some_and(|count| count > 0)
            || self.max_ulp.is_some_and(|ulp| ulp > 0)
            || self.output_sha256 != self.oracle_sha256;
        let evidenced = self.mean_abs_err_ours.and(self.mean_abs_err_stock).is_some()
            && self.correctly_rounded_ours.and(self.correctly_rounded_stock).is_some();
        let compared =
            !matches!(self.accuracy_class, AccuracyClass::Matched | AccuracyClass::Unmeasured);
        let lacks = |flag| !self.flags.contains(&flag);
        let is_few = self.total_floats.is_some_and(|count| count < UNDER_EXERCISED_BELOW);
        let is_outside = self.outside_bound_count.is_some_and(|count| count > 0);
        let unflagged = (self.total_floats.is_none() && lacks(Flag::PopulationUnknown))
            || (is_few && lacks(Flag::UnderExercised))
            || (identical && is_outside && lacks(Flag::OutsideBound));
        let control_missed = self.control.is_some_and(|control| !control.detected);
        [
            (self.total_floats == Some(0), "no floats were compared"),
            (identical && differs, "it claims the same bits, and its figures show a difference"),
            (
                identical != (self.accuracy_class == AccuracyClass::Matched),
                "MATCHED goes with the same bits, and only with them",
            ),
            (compared && !evidenced, "its accuracy class lacks the four evidence numbers"),
            (unflagged, "it lacks a flag that its figures call for"),
            (control_missed, "the comparison did not notice a flipped bit"),
            (self.flags.contains(&Flag::BrokenMeasurement), "it is flagged as broken"),
        ]
        .into_iter()
        .find_map(|(broken, how)| broken.then_some(how))
    }
}

/// How a kernel's output stands to the oracle's. The same bits cannot have another error.
#[derive(Debug, Clone, Copy)]
pub enum Agreement {
    /// The same bits, with the error that both sides share if there is a truth.
    Identical(Option<ErrorSummary>),
    /// Within a ULP tolerance of the oracle.
    WithinUlp(Accuracy),
    /// Within an absolute or relative tolerance of the oracle.
    WithinAbs(Accuracy),
    /// Within the derived bound of truth.
    WithinBound(Accuracy),
    /// Outside the tolerance.
    Fails(Accuracy),
}

/// Two differing outputs against truth. A measured class cannot exist without its evidence.
#[derive(Debug, Clone, Copy)]
pub enum Accuracy {
    /// There is no truth.
    Unmeasured,
    /// Both sides were measured.
    Measured {
        /// Which side is nearer.
        class: MeasuredClass,
        /// The kernel's error.
        ours: ErrorSummary,
        /// The oracle's error.
        stock: ErrorSummary,
    },
}

impl Accuracy {
    fn parts(self) -> (AccuracyClass, Option<(ErrorSummary, ErrorSummary)>) {
        let Self::Measured { class, ours, stock } = self else {
            return (AccuracyClass::Unmeasured, None);
        };
        let class = match class {
            MeasuredClass::Improved => AccuracyClass::Improved,
            MeasuredClass::Comparable => AccuracyClass::Comparable,
            MeasuredClass::Inaccurate => AccuracyClass::Inaccurate,
        };
        (class, Some((ours, stock)))
    }
}

/// The accuracy classes that need evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MeasuredClass {
    /// The kernel is nearer to truth.
    Improved,
    /// Neither side is significantly nearer.
    Comparable,
    /// The oracle is nearer to truth.
    Inaccurate,
}

/// One side's distance from truth.
#[derive(Debug, Clone, Copy)]
pub struct ErrorSummary {
    /// The mean over all elements; infinite if a NaN or an infinity stands where truth has none.
    pub mean_abs_err: f64,
    /// How many elements equal the rounded truth.
    pub correctly_rounded: u64,
}

/// A copy of the oracle's output with one bit flipped, put through the same comparison.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Control {
    /// The row-major position of the changed element.
    pub flipped: u64,
    /// Whether the comparison found that one difference.
    pub detected: bool,
}

/// One element of an output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Element {
    /// The element's coordinates.
    pub index: Vec<usize>,
    /// The kernel's bits, in hex.
    pub ours: String,
    /// The oracle's bits, in hex.
    pub stock: String,
    /// Steps between kernel and oracle; null if either is NaN.
    pub ulp: Option<u64>,
    /// The true value.
    pub truth: Option<Real>,
    /// How far from truth the default bound lets this element lie.
    pub allowance: Option<Real>,
}
