//! Inputs, an accumulator or the result were held in a narrower type.

use congruence_schema::CauseName::ReducedPrecision;
use itertools::iproduct;

use super::overflow;
use crate::Rounding::{NearestAway, NearestEven, TowardZero};
use crate::diagnose::{Account, Choice, Finding, Mismatch, Side, Traits, spread};
use crate::tensor::decode::{RUN, runs};
use crate::tensor::{index_of, same_value};
use crate::{Call, Format, Op, Rounding, Tensor};

const REMEDY: &str = "Compute in full precision and round once at the store, or state the tolerance that you accept.";
const TF32_REMEDY: &str = "Turn TF32 off, or state the tolerance that you accept.";
const ELEVEN_BITS_REMEDY: &str = "Keep the inputs in f32: remove any cast to f16, and on an NVIDIA GPU disable TF32. Or state the tolerance that you accept.";
const SUM_REMEDY: &str = "Keep the terms, the accumulator and the partial sums in f32, or state the tolerance that you accept.";
pub(in crate::diagnose) const PROMOTION_REMEDY: &str = "Add the matrix unit's result into an f32 every 128 terms or so, or state the tolerance that you accept.";
const ANGLE_REMEDY: &str =
    "Work the angles out in f32. A cast of the whole model also casts its table of frequencies.";
const INPUT_REMEDY: &str = "If the kernel was meant to get narrower inputs, check it with those. Otherwise remove the cast, or state the tolerance that you accept.";

/// Widest first.
const NARROW: [Format; 6] =
    [Format::F32, Format::Tf32, Format::F16, Format::Bf16, Format::E4m3, Format::E5m2];

/// Inputs are rounded before they are used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) struct Narrowing {
    pub format: Format,
    pub rounding: Rounding,
    which: Which,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Which {
    All,
    /// All but the bias and the mask, which matrix units never see.
    Factors,
    /// Attention's q and k, and its k and v.
    Scores,
    Cache,
    Only(&'static str),
}

impl Narrowing {
    /// Of what a matrix unit takes.
    pub(in crate::diagnose) fn of_factors(
        format: Format,
        rounding: Rounding,
        has_bias: bool,
    ) -> Self {
        Self { format, rounding, which: if has_bias { Which::Factors } else { Which::All } }
    }

    pub(in crate::diagnose) fn applies_to(self, input: &str) -> bool {
        match self.which {
            Which::All => true,
            Which::Factors => !matches!(input, "bias" | "mask"),
            Which::Scores => matches!(input, "q" | "k"),
            Which::Cache => matches!(input, "k" | "v"),
            Which::Only(name) => name == input,
        }
    }

    pub(in crate::diagnose) fn account(self) -> Account {
        let remedy = if self.format == Format::Tf32 { TF32_REMEDY } else { INPUT_REMEDY };
        Account::new(ReducedPrecision, narrows(self.what(), self.format, self.rounding), remedy)
    }

    /// The same, if these inputs cannot tell f16 from TF32. The two differ only in their range and in how
    /// they break a tie, and only a replay that gives every bit shows those.
    pub(in crate::diagnose) fn account_as_either(
        self,
        call: &Call,
        is_exact: bool,
    ) -> Option<Account> {
        let twin = match self.format {
            Format::F16 if has_matrix_unit(call.op()) => Format::Tf32,
            Format::Tf32 => Format::F16,
            _ => return None,
        };
        let rounding = if self.rounding == NearestAway { NearestEven } else { self.rounding };
        let inputs =
            call.inputs().filter(|(name, x)| self.applies_to(name) && x.dtype().is_float());
        let (mut count, mut apart, mut values) = (0, 0, [[0.0; RUN]; 2]);
        for (input, run) in inputs.flat_map(|(_, x)| runs(0..x.len()).map(move |run| (x, run))) {
            let [own, other] = values.each_mut().map(|it| &mut it[..run.len()]);
            input.decode(run.start, own);
            other.copy_from_slice(own);
            self.format.round_all(own, self.rounding);
            twin.round_all(other, rounding);
            count += run.len();
            apart += own.iter().zip(other).filter(|(a, b)| !same_value(**a, **b)).count();
            (!is_exact || apart == 0).then_some(())?;
        }
        let verb = if self.rounding == TowardZero { "truncates" } else { "rounds" };
        let does =
            format!("{verb} {} to 11 significant bits, as both f16 and TF32 have", self.what());
        let is_alike = if is_exact { apart == 0 } else { 20 * apart < count };
        is_alike.then_some(Account { cause: ReducedPrecision, does, remedy: ELEVEN_BITS_REMEDY })
    }

    fn what(self) -> &'static str {
        match self.which {
            Which::All => "its inputs",
            Which::Factors => "its factors",
            Which::Scores => "q and k",
            Which::Cache => "k and v",
            Which::Only(name) => name,
        }
    }
}

/// Whether an op runs on tensor cores, the only place where TF32 exists.
fn has_matrix_unit(op: Op) -> bool {
    let name = op.as_str();
    ["matmul", "vecmat", "conv", "attention"].iter().any(|part| name.contains(part))
}

/// What is held in a narrow format while the rest is not.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Held {
    Accumulator,
    /// Each term, and the accumulator.
    Terms,
    /// Each product, square or exponential.
    Products,
    /// Each partial sum of a block or a lane, and their total.
    Partials,
    /// The total, after each partial sum is added to it.
    Carry,
    /// Each partial sum, and not their total.
    Splits,
    /// The accumulator of each lane or block, and not their total.
    Lanes,
    /// An accumulator that keeps so many bits, and drops the rest.
    Cut(u32),
    /// What one stage of the op hands to the next.
    Intermediates,
    /// What rope multiplies to get its angles, and then all three.
    Frequencies,
    Positions,
    Angles,
}

impl Held {
    pub(in crate::diagnose) fn account(self, format: Format) -> Account {
        let what = match self {
            Self::Accumulator => "its accumulator",
            Self::Terms => "each term and its accumulator",
            Self::Products => "each term of its sums",
            Self::Partials => "its partial sums and their total",
            Self::Splits => "its partial sums",
            Self::Lanes => "the accumulators of its partial sums",
            Self::Cut(bits) => {
                let does = format!("cuts its accumulator to {bits} bits");
                return Account { cause: ReducedPrecision, does, remedy: PROMOTION_REMEDY };
            }
            Self::Carry => "the total of its partial sums",
            Self::Intermediates => "its intermediate results",
            Self::Frequencies => "its frequencies",
            Self::Positions => "its positions",
            Self::Angles => "its positions, frequencies and angles",
        };
        let remedy = match self {
            Self::Intermediates => REMEDY,
            Self::Frequencies | Self::Positions | Self::Angles => ANGLE_REMEDY,
            _ => SUM_REMEDY,
        };
        Account::new(ReducedPrecision, format!("holds {what} in {format}"), remedy)
    }
}

pub(in crate::diagnose) fn arithmetic(format: Format) -> Account {
    Account::new(ReducedPrecision, format!("does every step in {format}"), REMEDY)
}

pub(in crate::diagnose) fn through(format: Format, rounding: Rounding) -> Account {
    Account::new(ReducedPrecision, narrows("its result", format, rounding), REMEDY)
}

fn narrows(what: &str, format: Format, rounding: Rounding) -> String {
    match rounding {
        NearestEven => format!("rounds {what} to {format}"),
        TowardZero => format!("truncates {what} to {format}"),
        _ => format!("rounds {what} to {format}, {rounding}"),
    }
}

/// The ways in which values are cut to formats that do not hold `wide`.
fn cuts(wide: Format) -> impl Iterator<Item = (Format, Rounding)> + Clone {
    let formats = NARROW.into_iter().filter(move |format| !format.holds(wide));
    formats.flat_map(|format| {
        let roundings: &[Rounding] = match format {
            Format::Tf32 | Format::Bf16 => &[NearestEven, TowardZero, NearestAway],
            Format::F16 => &[NearestEven, TowardZero],
            _ => &[NearestEven],
        };
        roundings.iter().map(move |&rounding| (format, rounding))
    })
}

pub(super) fn choices(call: &Call, traits: &Traits, stored: Format) -> Vec<Choice> {
    let work = if stored == Format::F64 { Format::F64 } else { Format::F32 };
    let names: Vec<&str> =
        call.inputs().filter(|(_, input)| input.dtype().is_float()).map(|(name, _)| name).collect();
    // e4m3 would make a NaN of a mask, and so mimic whatever else gives one.
    let infinite = call.inputs().any(|(_, input)| input.values().any(f64::is_infinite));
    let mut which = vec![Which::All];
    let has_addend = names.iter().any(|name| matches!(*name, "bias" | "mask"));
    which.extend(has_addend.then_some(Which::Factors));
    if call.op() == Op::Attention {
        which.extend([Which::Scores, Which::Cache]);
    }
    which.extend(names.iter().filter(|_| names.len() > 1).map(|name| Which::Only(name)));
    let mut all = Vec::new();
    let is_narrow_already = |format: Format| {
        call.stored_inputs().all(|(_, x)| Format::of(x.dtype()).is_none_or(|it| format.holds(it)))
    };
    let of_inputs = cuts(work).filter(|&(format, _)| match format {
        _ if is_narrow_already(format) => false,
        Format::E4m3 => !infinite,
        Format::Tf32 => has_matrix_unit(call.op()),
        _ => true,
    });
    for (which, (format, rounding)) in iproduct!(which, of_inputs) {
        all.push(Choice::Inputs(Narrowing { format, rounding, which }));
    }
    let of_result = cuts(stored).filter(|&(format, _)| {
        format != Format::Tf32 && (stored.holds(format) || format.digits() < 12)
    });
    all.extend(of_result.map(|(format, rounding)| Choice::Through(format, rounding)));
    let mut held = Vec::new();
    if traits.sums {
        use Held::*;
        held.extend([Accumulator, Terms, Products, Partials, Carry, Splits]);
    }
    if call.op() == Op::Rope {
        held.extend([Held::Frequencies, Held::Positions, Held::Angles]);
    }
    held.extend((traits.unit > 1 || (traits.fuses && !traits.sums)).then_some(Held::Intermediates));
    let formats = [Format::F32, Format::F16, Format::Bf16].into_iter();
    for format in formats.filter(|&format| format != work && traits.rounds) {
        all.extend(held.iter().map(|&held| Choice::Held(held, format)));
        all.push(Choice::Arithmetic(format));
    }
    all
}

/// The suspect is the baseline, cut to a narrower format.
pub(super) fn inspect_copy(mismatch: &Mismatch) -> Option<Finding> {
    let stored = mismatch.format?;
    let wide = mismatch.comparison.unrounded.filter(|_| mismatch.against == "the reference");
    // Small values round to zero in a narrow format, but zeros are no sign of one.
    let zeros = mismatch.some_wrong(64).filter(|&at| mismatch.suspect.value(at) == 0.0);
    (2 * zeros.count() < mismatch.some_wrong(64).count()).then_some(())?;
    let mut cuts: Vec<_> = cuts(stored).collect();
    // The two agree but for range, and no result is ever stored as TF32.
    cuts.sort_by_key(|&(format, _)| format == Format::Tf32);
    let tested = cuts.into_iter().filter_map(|(format, rounding)| {
        let source = wide.unwrap_or(mismatch.baseline);
        let found =
            mismatch.test(|at| Some(stored.round(format.round_by(source.value(at), rounding))))?;
        Some((found, format, rounding))
    });
    let (found, format, rounding) =
        tested.reduce(|best, next| if next.0.outranks(best.0) { next } else { best })?;
    let how = match rounding {
        NearestEven => format!("rounded to {format}"),
        _ => format!("rounded to {format} {rounding}"),
    };
    let copy = mismatch.matched(ReducedPrecision, &how, found, REMEDY);
    let is_lost = |(suspect, baseline): (f64, f64)| baseline.is_finite() && !suspect.is_finite();
    let past_range = mismatch.wrong().find(|&at| is_lost(mismatch.values(at)));
    let overflow = past_range.map(|at| overflow::within(&copy, &index_of(at, mismatch.shape())));
    overflow.or(Some(copy))
}

pub(in crate::diagnose) fn is_fp8(choice: &Choice) -> bool {
    match choice {
        Choice::Inputs(Narrowing { format, .. }) | Choice::Through(format, _) => {
            format.digits() < 8
        }
        _ => false,
    }
}

/// The narrowest format, under the one that a tensor is stored in, that holds all its values.
pub(in crate::diagnose) fn grid(tensor: &Tensor, stored: Format) -> Option<Format> {
    let mut narrower = NARROW.into_iter().rev().filter(|format| format.digits() < stored.digits());
    // Zeros fit any format.
    tensor.values().find(|&x| x != 0.0)?;
    narrower.find(|format| tensor.values().all(|x| same_value(format.round(x), x)))
}

/// A sum that cancels has all its digits if it was taken in f32. One of narrow partial sums has only
/// the few that those leave, and so ends in zeros.
pub(in crate::diagnose) fn inspect_cancelled(mismatch: &Mismatch) -> Option<Finding> {
    let format = mismatch.format.filter(|format| matches!(format, Format::F16 | Format::Bf16))?;
    let is_small = |&at: &usize| {
        let (suspect, baseline) = mismatch.values(at);
        suspect != 0.0 && suspect.abs().max(baseline.abs()) < mismatch.typical / 4.0
    };
    let small: Vec<usize> = spread(mismatch.len(), 1 << 14).filter(is_small).collect();
    let round = |side: &Tensor| {
        small.iter().filter(|&&at| side.bits(at).is_multiple_of(2)).count() as f64
            - small.len() as f64 / 2.0
    };
    let near = |at| is_near(mismatch, at, 64.0 * format.epsilon());
    // By chance half of them are even, give or take half the root of their count.
    let is_coarse = round(mismatch.suspect)
        >= (small.len() as f64 / 4.0).max(2.0 * (small.len() as f64).sqrt());
    (is_coarse && small.len() >= 16 && round(mismatch.baseline) < round(mismatch.suspect) / 2.0 && mismatch.wrong().all(near)).then(|| {
        let evidence = format!(
            "Where the result is small, the values of the {} end in zero bits, as when larger {format} values cancel. Its errors are of that size.",
            mismatch.side
        );
        mismatch.likely(ReducedPrecision, evidence, SUM_REMEDY)
    })
}

/// Whether an element errs by no more than a share of its own size and the typical one.
fn is_near(mismatch: &Mismatch, at: usize, share: f64) -> bool {
    mismatch.gap(at) <= share * (mismatch.typical + mismatch.baseline.value(at).abs())
}

/// Steps are rounded to a narrow format, though replay cannot say which.
pub(in crate::diagnose) fn steps(side: Side, format: Format, size: f64) -> Finding {
    let evidence = format!(
        "The {side} has errors of the size that rounding intermediate results to {format} gives. No replay gives its bits."
    );
    Finding::likely(ReducedPrecision, side, size, evidence, REMEDY)
}

/// Every value of the suspect fits a narrower format, and is about as far off as that allows.
pub(super) fn inspect_grid(mismatch: &Mismatch) -> Option<Finding> {
    let format = grid(mismatch.suspect, mismatch.format?)?;
    let finer = |&at: &usize| {
        !same_value(format.round(mismatch.baseline.value(at)), mismatch.baseline.value(at))
    };
    (spread(mismatch.len(), 256).filter(finer).count() >= 8).then_some(())?;
    let near = |&at: &usize| is_near(mismatch, at, (64.0 * format.epsilon()).min(0.25));
    let some = mismatch.some_wrong(256);
    (10 * some.clone().filter(near).count() >= 9 * some.count()).then_some(())?;
    let evidence = format!(
        "Every value of the {} fits in {format}, and is near to {}, whose values do not.",
        mismatch.side, mismatch.against
    );
    Some(mismatch.likely(ReducedPrecision, evidence, REMEDY))
}
