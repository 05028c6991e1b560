//! A recipe's choices, unpacked into the settings that a machine reads at every step.

use super::order::Order;
use super::recipe::{Choice, Recipe};
use super::steps::Steps;
use crate::diagnose::causes::approximate_function::Functions;
use crate::diagnose::causes::cancellation::Formula;
use crate::diagnose::causes::denormal_flush::Flush;
use crate::diagnose::causes::fma_contraction::Fusion;
use crate::diagnose::causes::layout::Misread;
use crate::diagnose::causes::reduced_precision::{Held, Narrowing};
use crate::diagnose::causes::reduction_order::Bias;
use crate::diagnose::causes::tail::Tail;
use crate::diagnose::causes::wrong_variant::Variant;
use crate::{Format, Rounding};

#[derive(Clone)]
pub(super) struct Settings {
    pub variant: Option<Variant>,
    pub misread: Option<Misread>,
    pub tail: Option<Tail>,
    pub inputs: Option<Narrowing>,
    pub work: Format,
    pub held: Option<(Held, Format)>,
    pub steps: Option<Steps>,
    pub through: Option<(Format, Rounding)>,
    pub stored: Format,
    pub store: Rounding,
    pub saturating: bool,
    pub rounding: Rounding,
    pub flush: Option<Flush>,
    pub formula: Option<Formula>,
    pub grouping: Option<usize>,
    pub functions: Option<Functions>,
    pub reciprocal: bool,
    pub single_attributes: bool,
    pub order: Order,
    pub channels: usize,
    pub bias: Option<Bias>,
    pub fused: Option<Fusion>,
}

impl Settings {
    pub(super) fn new(stored: Format, order: Order, recipe: &Recipe) -> Self {
        let mut settings = Self {
            variant: None,
            misread: None,
            tail: None,
            inputs: None,
            work: if stored == Format::F64 { Format::F64 } else { Format::F32 },
            held: None,
            steps: None,
            through: None,
            stored,
            store: Rounding::NearestEven,
            saturating: false,
            rounding: Rounding::NearestEven,
            flush: None,
            formula: None,
            grouping: None,
            functions: None,
            reciprocal: false,
            single_attributes: false,
            order,
            channels: 1,
            bias: None,
            fused: None,
        };
        recipe.0.iter().for_each(|choice| settings.set(choice));
        settings
    }

    /// Takes back the choices that [`Model::stage`](super::models::Model::stage) does not see.
    pub(super) fn reset_sums(&mut self, plain: &Self) {
        (self.order, self.bias, self.fused) = (plain.order, plain.bias, plain.fused);
    }
    pub(super) fn set(&mut self, choice: &Choice) {
        match *choice {
            Choice::Variant(variant) => self.variant = Some(variant),
            Choice::Misread(ref misread) => self.misread = Some(misread.clone()),
            Choice::Tail(tail) => self.tail = Some(tail),
            Choice::Inputs(narrowing) => self.inputs = Some(narrowing),
            Choice::Arithmetic(format) => self.work = format,
            Choice::Held(held, format) => self.held = Some((held, format)),
            Choice::Steps(steps) => self.steps = Some(steps),
            Choice::Through(format, rounding) => self.through = Some((format, rounding)),
            Choice::Store(rounding) => self.store = rounding,
            Choice::Saturating => self.saturating = true,
            Choice::Rounding(rounding) => self.rounding = rounding,
            Choice::Flush(flush) => self.flush = Some(flush),
            Choice::Formula(formula) => self.formula = Some(formula),
            Choice::Grouping(at) => self.grouping = Some(at),
            Choice::Functions(functions) => self.functions = Some(functions),
            Choice::Reciprocal => self.reciprocal = true,
            Choice::SingleAttributes => self.single_attributes = true,
            Choice::Order(order) => self.order = order,
            Choice::Channels(block) => self.channels = block,
            Choice::Bias(bias) => self.bias = Some(bias),
            Choice::Fused(fusion) => self.fused = Some(fusion),
        }
    }
}
