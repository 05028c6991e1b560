//! A neighbouring definition of the op. Each model says which of these it knows.

use congruence_schema::CauseName::{
    self, IndexError, NanDropped, NanIntroduced, ScaleOrOffset, Tail, WrongVariant,
};

use super::{index_error, nan, tail};
use crate::Op;
use crate::diagnose::{Account, Finding, Mismatch};
use crate::tensor::strides;

pub(super) const REMEDY: &str = "Change the kernel to the op's definition, or check it as the op and attributes that it computes.";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Variant {
    OtherOp(Op),
    /// One of those that the op's definition lists: its place there, and what it does.
    Listed(usize, &'static str),
    /// Another value of a real attribute.
    Attribute(&'static str, f64),
    /// A constant of the formula, and another value in its place.
    Constant(f64, f64),
    QuickGelu,
    HardSigmoid,
    HardSwish,
    Relu6,
    Slope(f64),
    BaseTwo,
    Subtracts,
    Swapped,
    DropsNan,
    DropsNanUpward,
    NoMask,
    /// Each key takes the mask of the one so many places on, where that shows more or else hides more.
    MaskEdge {
        by: isize,
        shows: bool,
    },
    MaskedRowIsNan,
    ShortScores(usize),
    Unbiased,
    EpsOutside,
    UnbiasedEpsOutside,
    Eps(f64),
    OnePlusWeight,
    NoWeight,
    NoBias,
    BiasTwice,
    BiasByRow,
    ReluBeforeBias,
    EdgePadding,
    ReflectedPadding,
    WrappedPadding,
    ZeroPadding,
    PaddedAfter,
    RowsRunOn,
    FlippedKernel,
    StartsFromZero,
    Magnitudes,
    Averages,
    AlignedCorners,
    RoundedIndex,
    IdsOff(isize),
    Causal(bool),
    Diagonal(isize),
    FromTheEnd,
    MasksThePast,
    MaskValue(f64),
    LogitScale(f64),
    OtherPairing,
    TurnsBackward,
    HalfExponent,
    PositionOff(isize),
    Base(f64),
}

impl Variant {
    pub(in crate::diagnose) fn account(self) -> Account {
        let remedy = match self.cause() {
            NanDropped => nan::DROPPED_REMEDY,
            NanIntroduced => {
                "Where every score is −∞, store zeros and do not subtract the maximum."
            }
            Tail => tail::REMEDY,
            IndexError => index_error::REMEDY,
            ScaleOrOffset => "Apply each weight, bias and count exactly once.",
            _ => REMEDY,
        };
        Account { cause: self.cause(), does: self.does(), remedy }
    }

    /// The real number that it has another value of, and the same look-alike with any value of that.
    pub(in crate::diagnose) fn adjusted(self) -> Option<(f64, impl Fn(f64) -> Self)> {
        use Variant::*;
        let (Slope(own)
        | Eps(own)
        | LogitScale(own)
        | Base(own)
        | Attribute(_, own)
        | Constant(_, own)) = self
        else {
            return None;
        };
        Some((own, move |value| match self {
            Slope(_) => Slope(value),
            Eps(_) => Eps(value),
            LogitScale(_) => LogitScale(value),
            Attribute(name, _) => Attribute(name, value),
            Constant(right, _) => Constant(right, value),
            _ => Base(value),
        }))
    }

    /// Some look-alikes are better known by what they do to the result.
    fn cause(self) -> CauseName {
        use Variant::*;
        match self {
            DropsNan | DropsNanUpward => NanDropped,
            Listed(_, does) => listed(does).0,
            MaskedRowIsNan => NanIntroduced,
            ShortScores(_) => Tail,
            BiasByRow | AlignedCorners | RoundedIndex | IdsOff(_) | PositionOff(_) => IndexError,
            NoWeight | NoBias | BiasTwice | OtherOp(Op::ReduceSum | Op::ReduceMean) => {
                ScaleOrOffset
            }
            _ => WrongVariant,
        }
    }

    fn does(self) -> String {
        use Variant::*;
        let does = match self {
            OtherOp(op) => &format!("computes {op}"),
            Slope(slope) => &format!("has a slope of {slope} below zero"),
            Eps(eps) => &format!("has an eps of {:e}", eps as f32),
            IdsOff(by) => &format!("looks up id {by:+}"),
            Diagonal(by) => &format!("puts the causal edge {by:+} from the diagonal"),
            MaskValue(value) => &format!("masks with {:e} in place of −∞", value as f32),
            LogitScale(scale) => &format!("scales the scores by {}", scale as f32),
            PositionOff(by) => &format!("takes each position {by:+}"),
            ShortScores(rest) => &format!("leaves out the last {rest} of the terms of each score"),
            Base(base) => &format!("has a base of {base}"),
            Attribute(name, value) => &format!("has {name} = {:?}", value as f32),
            Constant(right, value) => {
                &format!("has {:?} in place of the constant {:?}", value as f32, right as f32)
            }
            Listed(_, does) => listed(does).1,
            QuickGelu => "computes x · sigmoid(1.702 x)",
            HardSigmoid => "computes the hard sigmoid, relu6(x + 3) / 6",
            HardSwish => "computes the hard swish, x · relu6(x + 3) / 6",
            Relu6 => "cuts off at 6",
            BaseTwo => "takes 2^x in place of e^x",
            Subtracts => "subtracts b",
            Swapped => "divides b by a",
            DropsNan => "passes over NaN, as fmax does",
            DropsNanUpward => "passes over NaN, as fmin does",
            MaskEdge { shows: true, .. } => "lets one key too many through an edge of its mask",
            MaskEdge { shows: false, .. } => "hides one key too many at an edge of its mask",
            RowsRunOn => "reads the neighbouring row in place of the padding at a row's ends",
            NoMask => "leaves out the mask",
            MaskedRowIsNan => "takes the softmax of a fully masked row, which is NaN",
            Unbiased => "divides by n − 1",
            EpsOutside => "adds eps after the root",
            UnbiasedEpsOutside => "divides by n − 1, and adds eps after the root",
            OnePlusWeight => "multiplies by 1 + weight",
            NoWeight => "leaves out the weight",
            NoBias => "leaves out the bias",
            BiasTwice => "adds the bias twice",
            BiasByRow => "indexes the bias by row",
            ReluBeforeBias => "takes the relu before it adds the bias",
            EdgePadding => "pads by repeating the edge",
            ReflectedPadding => "pads by reflection",
            WrappedPadding => "pads by wrapping around",
            ZeroPadding => "pads with zeros, which can win",
            PaddedAfter => "puts all its padding after the image",
            FlippedKernel => "flips the kernel",
            StartsFromZero => "starts its maximum from zero",
            Magnitudes => "takes the largest magnitude",
            Averages => "takes the mean of each window",
            AlignedCorners => "aligns the corners",
            RoundedIndex => "rounds the source index to nearest, not down",
            Causal(true) => "applies a causal mask",
            Causal(false) => "applies no causal mask",
            FromTheEnd => "aligns the causal mask with the last column",
            MasksThePast => "masks the lower triangle",
            OtherPairing => "has the other layout of pairs, of half and interleaved",
            TurnsBackward => "turns the other way",
            HalfExponent => "takes the frequency as base^(−i/dim)",
        };
        does.to_owned()
    }
}

/// The cause and the words of one of an op's own look-alikes, which may begin like `tail: `.
pub(super) fn listed(does: &str) -> (CauseName, &str) {
    let named = does.split_once(": ").and_then(|(cause, does)| Some((cause.parse().ok()?, does)));
    named.unwrap_or((WrongVariant, does))
}

/// A softmax along the wrong axis.
pub(super) fn inspect(mismatch: &Mismatch) -> Option<Finding> {
    let (shape, logarithmic) = (mismatch.shape(), tail::probability_rows(mismatch)?);
    let sums_to_one = |axis: (usize, usize)| {
        let whole = |at| (tail::mass(mismatch.suspect, at, axis, logarithmic) - 1.0).abs() < 0.02;
        axis.0 > 1 && mismatch.some_wrong(16).all(whole)
    };
    let axis = shape.iter().copied().zip(strides(shape)).rposition(sums_to_one)?;
    (axis + 1 < shape.len()).then_some(())?;
    let evidence = format!(
        "The probabilities of the {} sum to 1 along axis {axis}, and those of {} along the last.",
        mismatch.side, mismatch.against
    );
    Some(mismatch.likely(WrongVariant, evidence, "Normalise along the last axis."))
}
