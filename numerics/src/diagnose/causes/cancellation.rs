//! Other formulas for the same value. Most are unstable: they cancel, or overflow.

use congruence_schema::CauseName::{ApproximateFunction, Cancellation, ReductionOrder};

use crate::diagnose::replay::Account;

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
        const TANH: &str = "Built from exp like this, as some drivers' own tanh is, it loses its digits near zero. Use a precise tanh, such as the strict kernel's.";
        const SAME: &str = "Both formulas are sound. For the same bits, use the same one.";
        const SOFTPLUS: &str = "Use max(x, 0) + log1p(exp(−|x|)).";
        let (cause, does, remedy) = match self {
            Self::ExpRatio => (
                Cancellation,
                "takes a ratio of growing exponentials, such as (e − 1)/(e + 1)",
                "Use a form that keeps its digits near zero and cannot overflow, as the strict kernel does. Some drivers' own tanh is this ratio.",
            ),
            Self::OneMinus => (Cancellation, "takes tanh as 1 − 2/(exp(2x) + 1)", TANH),
            Self::BothExps => {
                (Cancellation, "takes tanh as (exp(x) − exp(−x))/(exp(x) + exp(−x))", TANH)
            }
            Self::ThroughTanh => (
                Cancellation,
                "takes the sigmoid as (1 + tanh(x/2))/2",
                "Use 1/(1 + exp(−x)), which keeps its digits for negative x.",
            ),
            Self::LogOfOnePlus => {
                (Cancellation, "takes log(1 + exp(x)) as it is written", SOFTPLUS)
            }
            Self::LogOfOnePlusUpToTwenty => {
                (Cancellation, "takes log(1 + exp(x)) as it is written, up to x = 20", SOFTPLUS)
            }
            Self::Unguarded => (ApproximateFunction, "takes log1p(exp(x)) for every x", SOFTPLUS),
            Self::NoShift => (
                ApproximateFunction,
                "takes exp without subtracting the row's maximum",
                "Subtract each row's maximum before exp.",
            ),
            Self::LogOfSoftmax => (
                Cancellation,
                "takes the log of the softmax",
                "Subtract the log of the sum from the shifted logits.",
            ),
            Self::Streaming => (ReductionOrder, "rescales a running sum at each new maximum", SAME),
            Self::ThreePass => {
                (ReductionOrder, "takes the whole softmax before it weighs the values", SAME)
            }
            Self::Blocked(keys) => {
                return Account::new(ReductionOrder, format!("takes {keys} keys at a time"), SAME);
            }
            Self::OnePass => (
                Cancellation,
                "takes the variance as mean(x²) − mean(x)²",
                "Subtract the mean before squaring, or use Welford's method.",
            ),
            Self::Welford => {
                (ReductionOrder, "keeps a running mean and variance, by Welford's method", SAME)
            }
        };
        Account::new(cause, does, remedy)
    }
}
