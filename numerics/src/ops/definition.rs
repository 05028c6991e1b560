//! Everything that makes an op. Only its name, its tensors, its formula and its cases are needed: the rest
//! follows from those, unless the op knows better.

use std::collections::BTreeMap;

use super::geometry::Sizes;
use super::row::Row;
use super::{Attribute, Call};
use crate::draw::Template;
use crate::float::{Noise, Rules};
use crate::{Tensor, Truth};

pub(crate) type Inputs = BTreeMap<String, Tensor>;

/// Something for each element of a call's output.
type ForEach<T> = fn(&Call, Rules) -> Vec<T>;

#[derive(Clone, Copy)]
pub(crate) struct Definition {
    pub name: &'static str,
    /// The kind of work that it does, by which `ops` groups it.
    pub domain: &'static str,
    /// What it computes, as a sentence.
    pub meaning: &'static str,
    /// Each is like `bias?[n]` or `ids[tokens...]: int32`.
    pub inputs: &'static [&'static str],
    pub outputs: &'static [&'static str],
    pub attributes: &'static [Attribute],
    /// The sizes that are no input's axis, each with its expression.
    pub sizes: &'static [(&'static str, &'static str)],
    /// Conditions on the sizes, each with what to say otherwise. That may quote a size, as `{dim}`.
    pub requires: &'static [(&'static str, &'static str)],
    /// Only a user's op can have none. It then has no reference, truth or kernels.
    pub formula: &'static str,
    /// Mistakes that replay should know: words that follow "The candidate", and a formula.
    pub look_alikes: &'static [(&'static str, &'static str)],
    /// The cases of the `quick` profile.
    pub quick: fn() -> Vec<Template>,
    /// The cases that the `nightly` profile adds. It runs both lists in every dtype.
    pub nightly: fn() -> Vec<Template>,

    /// The sizes that a cell spells as its shape, if those are not the first input's axes.
    pub label: &'static [&'static str],
    /// Brings inputs as users hold them into the form that the op takes.
    pub prepare: fn(&mut Inputs) -> Result<(), String>,
    /// Sizes that no expression gives, from the inputs' shapes.
    pub measure: Option<Measure>,
    /// Checks the values of the inputs.
    pub check: fn(&Call) -> Result<(), String>,
    /// A truth and a bound in place of the formula's own, where those would be too loose or too tight
    /// for the kernels that people ship.
    pub truth: Option<ForEach<Truth>>,
    /// With such a truth, how far correct kernels land from it, if its bound allows for the worst order of a sum.
    pub noise: Option<ForEach<Noise>>,
    pub rounds: Rounds,
    /// Whether every one of a call's sums comes to the same bits in any order.
    pub order_blind: fn(&Call) -> bool,
    /// The last row of a call's batch, if its axes do not show that.
    pub row: Option<fn(&Call) -> Row>,
    /// Which elements of an output of whole numbers are right, where more than one answer is.
    pub right_answers: Option<fn(&Call, &Tensor) -> Vec<bool>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Measure {
    pub names: &'static [&'static str],
    /// Gives a value for each name.
    pub values: fn(&Sizes) -> Result<Vec<usize>, String>,
}

/// When mainstream kernels of an op round to a 16-bit dtype between their steps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounds {
    Never,
    /// If the output has that dtype.
    InOutputDtype,
    /// The same, but only before a bias.
    BeforeBias,
    /// If the output has it, or the first input does.
    InModelDtype,
}

impl Definition {
    pub(crate) const DEFAULT: Self = Self {
        name: "",
        domain: "",
        meaning: "",
        inputs: &[],
        outputs: &[],
        attributes: &[],
        sizes: &[],
        requires: &[],
        formula: "",
        look_alikes: &[],
        quick: Vec::new,
        nightly: Vec::new,
        label: &[],
        prepare: |_| Ok(()),
        measure: None,
        check: |_| Ok(()),
        truth: None,
        noise: None,
        rounds: Rounds::InOutputDtype,
        order_blind: |_| false,
        row: None,
        right_answers: None,
    };
}
