//! Other formulas for the same value. Most are unstable: they cancel, or overflow.

use congruence_schema::CauseName::{ApproximateFunction, Cancellation, ReductionOrder};

use crate::diagnose::replay::Account;

const RATIO_REMEDY: &str = "Use a form that keeps its digits near zero and cannot overflow, as the strict kernel does. Some drivers' own tanh is this ratio.";
const TANH_REMEDY: &str = "Built from exp like this, as some drivers' own tanh is, it loses its digits near zero. Use a precise tanh, such as the strict kernel's.";
const SOFTPLUS_REMEDY: &str = "Use max(x, 0) + log1p(exp(−|x|)).";
const SOUND_REMEDY: &str = "Both formulas are sound. For the same bits, use the same one.";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Formula {
    ExpRatio,
    OneMinus,
    BothExps,
    ThroughTanh,
    LogOfOnePlus,
    LogOfOnePlusUpToTwenty,
    Unguarded,
    NoShift,
    LogOfSoftmax,
    Streaming,
    ThreePass,
    /// Attention that takes so many keys at a time.
    Blocked(usize),
    OnePass,
    Welford,
}

impl Formula {
    pub(in crate::diagnose) fn is_stable(self) -> bool {
        matches!(self, Self::Streaming | Self::ThreePass | Self::Blocked(_) | Self::Welford)
    }

    /// Where one overflows, that is its cause instead.
    pub(in crate::diagnose) fn account(self) -> Account {
        let does = match self {
            Self::ExpRatio => "takes a ratio of growing exponentials, such as (e − 1)/(e + 1)",
            Self::OneMinus => "takes tanh as 1 − 2/(exp(2x) + 1)",
            Self::BothExps => "takes tanh as (exp(x) − exp(−x))/(exp(x) + exp(−x))",
            Self::ThroughTanh => "takes the sigmoid as (1 + tanh(x/2))/2",
            Self::LogOfOnePlus => "takes log(1 + exp(x)) as it is written",
            Self::LogOfOnePlusUpToTwenty => "takes log(1 + exp(x)) as it is written, up to x = 20",
            Self::Unguarded => "takes log1p(exp(x)) for every x",
            Self::NoShift => "takes exp without subtracting the row's maximum",
            Self::LogOfSoftmax => "takes the log of the softmax",
            Self::Streaming => "rescales a running sum at each new maximum",
            Self::ThreePass => "takes the whole softmax before it weighs the values",
            Self::Blocked(keys) => &format!("takes {keys} keys at a time"),
            Self::OnePass => "takes the variance as mean(x²) − mean(x)²",
            Self::Welford => "keeps a running mean and variance, by Welford's method",
        };
        let remedy = match self {
            Self::ExpRatio => RATIO_REMEDY,
            Self::OneMinus | Self::BothExps => TANH_REMEDY,
            Self::ThroughTanh => "Use 1/(1 + exp(−x)), which keeps its digits for negative x.",
            Self::LogOfOnePlus | Self::LogOfOnePlusUpToTwenty | Self::Unguarded => SOFTPLUS_REMEDY,
            Self::NoShift => "Subtract each row's maximum before exp.",
            Self::LogOfSoftmax => "Subtract the log of the sum from the shifted logits.",
            Self::OnePass => "Subtract the mean before squaring, or use Welford's method.",
            Self::Streaming | Self::ThreePass | Self::Blocked(_) | Self::Welford => SOUND_REMEDY,
        };
        let cause = match self {
            Self::Unguarded | Self::NoShift => ApproximateFunction,
            _ if self.is_stable() => ReductionOrder,
            _ => Cancellation,
        };
        Account::new(cause, does, remedy)
    }
}
