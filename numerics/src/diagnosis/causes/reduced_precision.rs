//! Inputs, an accumulator or the result were held in a narrower type.

use congruence_schema::CauseName::ReducedPrecision;

use super::overflow;
use crate::Rounding::{self, NearestAway, NearestEven, TowardZero};
use crate::diagnosis::finding::{Finding, Side};
use crate::diagnosis::replay::{Account, Choice, Traits};
use crate::diagnosis::scene::Scene;
use crate::diagnosis::spread;
use crate::stored::same_value;
use crate::tensor::index_of;
use crate::{Call, Format, Tensor};

const REMEDY: &str = "Compute in full precision and round once at the store, or state the tolerance that you accept.";
const TF32_REMEDY: &str = "Turn TF32 off, or state the tolerance that you accept.";
const INPUT_REMEDY: &str = "If the kernel was meant to get narrower inputs, check it with those. Otherwise remove the cast, or state the tolerance that you accept.";

/// Widest first.
const NARROW: [Format; 6] =
    [Format::F32, Format::Tf32, Format::F16, Format::Bf16, Format::E4m3, Format::E5m2];

/// Inputs are rounded before they are used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnosis) struct Narrowing {
    pub format: Format,
    pub rounding: Rounding,
    which: Which,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Which {
    All,
    /// All but the bias and the mask, which matrix units never see.
    Factors,
    Only(&'static str),
}

impl Narrowing {
    pub(in crate::diagnosis) fn applies_to(self, input: &str) -> bool {
        match self.which {
            Which::All => true,
            Which::Factors => !matches!(input, "bias" | "mask"),
            Which::Only(name) => name == input,
        }
    }

    pub(in crate::diagnosis) fn account(self) -> Account {
        let what = match self.which {
            Which::All => "its inputs",
            Which::Factors => "its factors",
            Which::Only(name) => name,
        };
        let remedy = if self.format == Format::Tf32 { TF32_REMEDY } else { INPUT_REMEDY };
        Account { cause: ReducedPrecision, does: narrows(what, self.format, self.rounding), remedy }
    }
}

/// What is held in a narrow format while the rest is not.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnosis) enum Held {
    Accumulator,
    /// Each term, and the accumulator.
    Terms,
    /// Each product, square or exponential.
    Products,
    /// Each partial sum of a block or a lane, and their total.
    Partials,
    /// The total, after each partial sum is added to it.
    Carry,
    /// What one stage of the op hands to the next.
    Intermediates,
}

impl Held {
    pub(in crate::diagnosis) fn account(self, format: Format) -> Account {
        let what = match self {
            Self::Accumulator => "its accumulator",
            Self::Terms => "each term and its accumulator",
            Self::Products => "each term of its sums",
            Self::Partials => "its partial sums",
            Self::Carry => "the total of its partial sums",
            Self::Intermediates => "its intermediate results",
        };
        Account {
            cause: ReducedPrecision,
            does: format!("holds {what} in {format}"),
            remedy: REMEDY,
        }
    }
}

pub(in crate::diagnosis) fn arithmetic(format: Format) -> Account {
    Account {
        cause: ReducedPrecision,
        does: format!("does every step in {format}"),
        remedy: REMEDY,
    }
}

pub(in crate::diagnosis) fn through(format: Format, rounding: Rounding) -> Account {
    Account {
        cause: ReducedPrecision,
        does: narrows("its result", format, rounding),
        remedy: REMEDY,
    }
}

fn narrows(what: &str, format: Format, rounding: Rounding) -> String {
    match rounding {
        NearestEven => format!("rounds {what} to {format}"),
        TowardZero => format!("truncates {what} to {format}"),
        _ => format!("rounds {what} to {format}, {rounding}"),
    }
}

/// The ways in which values are cut to formats that do not hold `wide`.
fn cuts(wide: Format) -> impl Iterator<Item = (Format, Rounding)> {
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
    which.extend(
        names.iter().any(|name| matches!(*name, "bias" | "mask")).then_some(Which::Factors),
    );
    which.extend(names.iter().filter(|_| names.len() > 1).map(|name| Which::Only(name)));
    let mut all = Vec::new();
    for which in which {
        all.extend(
            cuts(work)
                .filter(|&(format, _)| format != Format::E4m3 || !infinite)
                .map(|(format, rounding)| Choice::Inputs(Narrowing { format, rounding, which })),
        );
    }
    all.extend(
        cuts(stored)
            .filter(|&(format, _)| stored.holds(format) || format.digits() < 12)
            .map(|(format, rounding)| Choice::Through(format, rounding)),
    );
    let mut held = Vec::new();
    if traits.sums {
        held.extend([Held::Accumulator, Held::Terms, Held::Products, Held::Partials, Held::Carry]);
    }
    held.extend((traits.unit > 1 || (traits.fuses && !traits.sums)).then_some(Held::Intermediates));
    for format in [Format::F32, Format::F16, Format::Bf16]
        .into_iter()
        .filter(|&format| format != work && traits.rounds)
    {
        all.extend(held.iter().map(|&held| Choice::Held(held, format)));
        all.push(Choice::Arithmetic(format));
    }
    all
}

/// The suspect is the baseline, cut to a narrower format.
pub(super) fn inspect_copy(scene: &Scene) -> Option<Finding> {
    let (stored, wide) =
        (scene.format?, scene.inquiry.unrounded.filter(|_| scene.against == "the reference"));
    // Small values round to zero in a narrow format, but zeros are no sign of one.
    let zeros = scene.some_wrong(64).filter(|&at| scene.suspect.value(at) == 0.0);
    (2 * zeros.count() < scene.some_wrong(64).count()).then_some(())?;
    let mut cuts: Vec<_> = cuts(stored).collect();
    // The two agree but for range, and no result is ever stored as TF32.
    cuts.sort_by_key(|&(format, _)| format == Format::Tf32);
    let tested = cuts.into_iter().filter_map(|(format, rounding)| {
        let source = wide.unwrap_or(scene.baseline);
        let found =
            scene.test(|at| Some(stored.round(format.round_by(source.value(at), rounding))))?;
        Some((found, format, rounding))
    });
    let (found, format, rounding) =
        tested.reduce(|best, next| if next.0.outranks(best.0) { next } else { best })?;
    let how = if rounding == NearestEven {
        format!("rounded to {format}")
    } else {
        format!("rounded to {format} {rounding}")
    };
    let copy = scene.matched(ReducedPrecision, &how, found, REMEDY);
    let past_range =
        scene.wrong().find(|&at| scene.values(at).1.is_finite() && !scene.values(at).0.is_finite());
    Some(
        past_range.map_or(copy.clone(), |at| overflow::within(&copy, &index_of(at, scene.shape()))),
    )
}

pub(in crate::diagnosis) fn is_fp8(choice: &Choice) -> bool {
    match choice {
        Choice::Inputs(Narrowing { format, .. }) | Choice::Through(format, _) => {
            format.digits() < 8
        }
        _ => false,
    }
}

/// The narrowest format, under the one that a tensor is stored in, that holds all its values.
pub(in crate::diagnosis) fn grid(tensor: &Tensor, stored: Format) -> Option<Format> {
    let mut narrower = NARROW.into_iter().rev().filter(|format| format.digits() < stored.digits());
    // Zeros fit any format.
    tensor.values().find(|&x| x != 0.0)?;
    narrower.find(|format| tensor.values().all(|x| same_value(format.round(x), x)))
}

/// A narrow output of an op with several steps, a few of its own roundings from truth.
pub(in crate::diagnosis) fn inspect_steps(scene: &Scene, traits: &Traits) -> Option<Finding> {
    let format =
        scene.format.filter(|format| format.digits() < 12 && (traits.sums || traits.functions))?;
    let near = |at: usize| {
        scene.gap(at) <= 4.0 * format.epsilon() * (scene.typical + scene.baseline.value(at).abs())
    };
    (scene.wrong().all(near) && 100 * scene.wrong.len() >= scene.len())
        .then(|| steps(scene.side, format, scene.largest_error()))
}

/// Steps are rounded to a narrow format, though replay cannot say which.
pub(in crate::diagnosis) fn steps(side: Side, format: Format, size: f64) -> Finding {
    let evidence = format!(
        "The {side} has errors of the size that rounding intermediate results to {format} gives. No replay gives its bits."
    );
    Finding::likely(ReducedPrecision, side, size, evidence, REMEDY)
}

/// Every value of the suspect fits a narrower format, and is about as far off as that allows.
pub(super) fn inspect_grid(scene: &Scene) -> Option<Finding> {
    let stored = scene.format?;

    let format = grid(scene.suspect, stored)?;
    let finer =
        |&at: &usize| !same_value(format.round(scene.baseline.value(at)), scene.baseline.value(at));
    (spread(scene.len(), 256).filter(finer).count() >= 8).then_some(())?;
    let near = |&at: &usize| {
        scene.gap(at)
            <= (64.0 * format.epsilon()).min(0.25)
                * (scene.typical + scene.baseline.value(at).abs())
    };
    (10 * scene.some_wrong(256).filter(near).count() >= 9 * scene.some_wrong(256).count()).then(
        || {
            let evidence = format!(
                "Every value of the {} fits in {format}, and is near to {}, whose values do not.",
                scene.side, scene.against
            );
            Finding::likely(ReducedPrecision, scene.side, scene.largest_error(), evidence, REMEDY)
        },
    )
}
