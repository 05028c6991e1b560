//! Everything that makes an op. Only its name, its tensors, its formula and its cases are needed: the rest
//! follows from those, unless the op knows better.

use std::collections::BTreeMap;

use congruence_schema::{Across, Attributes};

use super::geometry::Sizes;
use super::row::Row;
use super::{Attribute, Call};
use crate::draw::Template;
use crate::float::{Noise, Rules};
use crate::{Tensor, Truth};

pub(crate) type Inputs = BTreeMap<String, Tensor>;

/// The axis that an op works along.
pub(crate) const AXIS: Attribute = Attribute::axis("axis", -1);

/// Something for each element of a call's output.
type ForEach<T> = fn(&Call, Rules) -> Vec<T>;

/// The residual of one of an output's `rows` matrices, over its limit. It takes the matrix's number and its
/// elements, each with what storing it may have cost.
pub(crate) type Residual = fn(&Call, usize, &[Truth]) -> f64;

/// The same for two outputs.
pub(crate) type Together = fn(&Call, usize, [&[Truth]; 2]) -> f64;

type RightAnswers = fn(&Call, &Tensor, &Tensor) -> Vec<bool>;
type Flaw = fn(&Call, &Tensor, &Tensor) -> Option<String>;
type RightItems = fn(&Call, &[Truth]) -> Vec<bool>;

#[derive(Clone, Copy)]
pub(crate) struct Definition {
    pub name: &'static str,
    /// The kind of work that it does, by which `ops` groups it.
    pub domain: &'static str,
    /// What it computes, as a sentence.
    pub meaning: &'static str,
    /// Each is like `bias?[n]` or `ids[tokens...]: int32`.
    pub inputs: &'static [&'static str],
    /// An optional one is made when it is asked for, or for `grad_NAME` when `NAME` is given.
    pub outputs: &'static [&'static str],
    /// Intermediate tensors, in f32 unless they name a dtype of 32 or 64 bits, which the formula assigns in this order. With any, each of these and each
    /// output is computed in a pass of its own. One that starts with `var` may change in place, as `ir/in_place.rs` says.
    pub scratch: &'static [&'static str],
    /// Whether it runs in passes though it has no scratch, since its outputs have different axes.
    pub in_passes: bool,
    /// One named `axis` says where the last axis of each tensor like `x[rows..., cols]` really lies.
    pub attributes: &'static [Attribute],
    /// Those that a cell and a worker are not told of while they have their defaults, so that the keys
    /// of cells from before the op had them still hold.
    pub quiet: &'static [&'static str],
    /// The sizes that are no input's axis, each with its expression.
    pub sizes: &'static [(&'static str, &'static str)],
    /// Conditions on the sizes, each with what to say otherwise. That may quote a size, as `{dim}`.
    pub requires: &'static [(&'static str, &'static str)],
    /// Only a user's op can have none. It then has no reference, truth or kernels.
    pub formula: &'static str,
    /// Mistakes that replay should know: words that follow "The candidate", after `CAUSE: ` unless that is
    /// `wrong_variant`, and a formula. That may be
    /// edits of the op's own, a line each, like `x / d => x * d`.
    pub look_alikes: &'static [(&'static str, &'static str)],
    /// The cases of the `quick` profile.
    pub quick: fn() -> Vec<Template>,
    /// The cases that the `nightly` profile adds. It runs both lists in every dtype.
    pub nightly: fn() -> Vec<Template>,

    /// The sizes that a cell spells as its shape, if those are not the first input's axes.
    pub label: &'static [&'static str],
    /// Brings inputs as users hold them into the form that the op takes.
    pub prepare: fn(&mut Inputs) -> Result<(), String>,
    /// Attributes that the inputs and the given ones show, where those are not given too.
    pub infer: fn(&Inputs, &Attributes) -> Attributes,
    /// Sizes that no expression gives, from the inputs' shapes.
    pub measure: Option<Measure>,
    /// Checks the values of the inputs.
    pub check: fn(&Call) -> Result<(), String>,
    /// The formula's result by a faster way, where the formula searches for what this can put in its place.
    pub direct: Option<fn(&Call) -> Vec<f32>>,
    /// A truth and a bound in place of the formula's own, where those would be too loose or too tight
    /// for the kernels that people ship.
    pub truth: Option<ForEach<Truth>>,
    /// With such a truth, how far correct kernels land from it, if its bound allows for the worst order of a sum.
    pub noise: Option<ForEach<Noise>>,
    /// Which outputs are one signal, if they are signals.
    pub signals: Option<fn(&Call) -> Signals>,
    /// Whether each allowance of its own truth is for the norm of a whole signal's error.
    pub by_norm: bool,
    /// What a cell's picture of a signal runs across, if it has one.
    pub picture: Option<Across>,
    /// How many of its output's last axes a cell draws as an image or a volume.
    pub image_axes: usize,
    /// Whether its first output is a list and its second a count, as `ops/lists.rs` says.
    pub is_counted: bool,
    /// A truth and a bound for one scratch tensor, from which the formula carries on. Those before it serve only it.
    pub known: Option<(&'static str, ForEach<Truth>)>,
    /// What decides whether a factorisation or a solution is right. Its truth then only shows where one is wrong.
    pub residual: Option<Residual>,
    /// The same for its two outputs together, each of which may be right alone.
    pub together: Option<Together>,
    /// Words that follow "the two sides" for right answers that differ, and how to have the same.
    pub ties: Option<[&'static str; 2]>,
    pub rounds: Rounds,
    /// Whether every one of a call's sums comes to the same bits in any order.
    pub order_blind: fn(&Call) -> bool,
    /// The last row of a call's batch, if its axes do not show that.
    pub row: Option<fn(&Call) -> Row>,
    /// Which elements of an output of whole numbers are right, where more than one answer is. It takes the
    /// output and the reference.
    pub right_answers: Option<RightAnswers>,
    /// Why such an output is wrong, in words that follow "The candidate".
    pub flaw: Option<Flaw>,
    /// As `right_answers`, for a list of reals in any order. It takes each with what storing it may have cost.
    pub right_items: Option<RightItems>,
    /// For an output of packed bits, edits of the formula that correct kernels have.
    pub also_right: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(crate) struct Measure {
    pub names: &'static [&'static str],
    /// Gives for each name the axes that it stands for. Its value is their product.
    pub values: fn(&Sizes) -> Result<Vec<Vec<usize>>, String>,
}

/// An output seen as `[_, span, between, parts]`, in which one signal lies along `span` and `parts`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Signals {
    pub span: usize,
    pub between: usize,
    pub parts: usize,
}

impl Signals {
    /// The elements of one.
    pub(crate) fn len(self) -> usize {
        self.span * self.parts
    }

    /// The number of the one that holds an element.
    pub(crate) fn holding(self, at: usize) -> usize {
        at / (self.len() * self.between) * self.between + at / self.parts % self.between
    }

    /// The positions of one.
    pub(crate) fn places(self, number: usize) -> impl Iterator<Item = usize> {
        let Self { between, parts, .. } = self;
        let first = number / between * self.len() * between + number % between * parts;
        (0..self.len()).map(move |at| first + at / parts * between * parts + at % parts)
    }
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
        scratch: &[],
        in_passes: false,
        attributes: &[],
        quiet: &[],
        sizes: &[],
        requires: &[],
        formula: "",
        look_alikes: &[],
        quick: Vec::new,
        nightly: Vec::new,
        label: &[],
        prepare: |_| Ok(()),
        infer: |_, _| Attributes::new(),
        measure: None,
        check: |_| Ok(()),
        direct: None,
        truth: None,
        noise: None,
        signals: None,
        by_norm: false,
        picture: None,
        image_axes: 0,
        is_counted: false,
        known: None,
        residual: None,
        together: None,
        ties: None,
        rounds: Rounds::InOutputDtype,
        order_blind: |_| false,
        row: None,
        right_answers: None,
        flaw: None,
        right_items: None,
        also_right: &[],
    };

    /// A look-alike's text as a whole formula.
    pub(crate) fn edited(&self, text: &str) -> String {
        let edits = text.lines().filter_map(|line| line.trim().split_once(" => "));
        let edit = |formula: String, (from, to)| {
            assert!(formula.contains(from), "{} has no `{from}`", self.name);
            formula.replace(from, to)
        };
        if text.contains(" => ") {
            edits.fold(self.formula.to_owned(), edit)
        } else {
            text.to_owned()
        }
    }
}
