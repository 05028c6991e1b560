//! Arithmetic as a recipe has it. Values are held as f64, and rounded after every step.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::order::Order;
use super::recipe::{Choice, Recipe};
use crate::diagnosis::causes::approximate_function::Functions;
use crate::diagnosis::causes::cancellation::Formula;
use crate::diagnosis::causes::denormal_flush::Flush;
use crate::diagnosis::causes::fma_contraction::Fusion;
use crate::diagnosis::causes::layout::Misread;
use crate::diagnosis::causes::reduced_precision::{Held, Narrowing};
use crate::diagnosis::causes::reduction_order::Bias;
use crate::diagnosis::causes::tail::Tail;
use crate::diagnosis::causes::wrong_variant::Variant;
use crate::diagnosis::view::View;
use crate::{Call, Format, Rounding, Tensor, math};

pub(super) struct Machine<'a> {
    call: &'a Call,
    pub dials: Dials,
    /// Each input as it is loaded, once `preload` has worked that out.
    loaded: Vec<(&'static str, Vec<f64>)>,
    /// A product's second factor, column by column, once it is loaded.
    columns: Vec<f64>,
    left_range: AtomicBool,
}

/// A recipe's choices, unpacked.
#[derive(Clone)]
pub(super) struct Dials {
    pub variant: Option<Variant>,
    misread: Option<Misread>,
    pub tail: Option<Tail>,
    inputs: Option<Narrowing>,
    pub work: Format,
    pub held: Option<(Held, Format)>,
    through: Option<(Format, Rounding)>,
    stored: Format,
    store: Rounding,
    saturating: bool,
    pub rounding: Rounding,
    pub flush: Option<Flush>,
    pub formula: Option<Formula>,
    pub grouping: Option<usize>,
    functions: Option<Functions>,
    pub reciprocal: bool,
    single_attributes: bool,
    pub order: Order,
    pub channels: usize,
    pub bias: Option<Bias>,
    pub fused: Option<Fusion>,
}

impl Dials {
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

/// One input, as the machine loads it.
pub(super) struct Operand<'m> {
    machine: &'m Machine<'m>,
    tensor: &'m Tensor,
    view: Option<&'m View>,
    narrowing: Option<Narrowing>,
    loaded: Option<&'m [f64]>,
}

impl Operand<'_> {
    /// What lies past the end reads as zero.
    #[inline]
    pub(super) fn at(&self, at: usize) -> f64 {
        match self.loaded {
            Some(loaded) => loaded.get(at).copied().unwrap_or(0.0),
            None => self.load(at),
        }
    }

    fn load(&self, at: usize) -> f64 {
        let (machine, len) = (self.machine, self.tensor.len());
        let source = self.view.map_or(Some(at), |view| view.source(at, len));
        let Some(source) = source.filter(|_| at < len) else { return 0.0 };
        let x = self.tensor.value(source);
        if !self.tensor.dtype().is_float() {
            return x;
        }
        let x = self.narrowing.map_or(x, |to| machine.round_to(to.format, x, to.rounding));
        let x = machine.dials.flush.map_or(x, |flush| flush.input(machine.flushed_format(), x));
        machine.round_to(machine.dials.work, x, Rounding::NearestEven)
    }
}

impl<'a> Machine<'a> {
    /// For an output that is stored in `stored`, of an op whose plain order is `order`.
    pub(super) fn new(call: &'a Call, stored: Format, order: Order, recipe: &Recipe) -> Self {
        let mut dials = Dials {
            variant: None,
            misread: None,
            tail: None,
            inputs: None,
            work: if stored == Format::F64 { Format::F64 } else { Format::F32 },
            held: None,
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
        recipe.0.iter().for_each(|choice| dials.set(choice));
        Self {
            call,
            dials,
            loaded: Vec::new(),
            columns: Vec::new(),
            left_range: AtomicBool::new(false),
        }
    }

    /// Loads every input once, for a replay that will read each element many times.
    pub(super) fn preload(&mut self) {
        let load = |(name, tensor): (&'static str, &Tensor)| {
            let operand = self.input(name);
            (name, (0..tensor.len()).map(|at| operand.at(at)).collect())
        };
        self.loaded = self.call.inputs().map(load).collect();
        if let (Some((_, b)), Some(n), Some(k)) =
            (self.loaded.get(1), self.call.find_number("n"), self.call.find_number("k"))
        {
            self.columns = (0..n * k).map(|at| b[at % k * n + at / k]).collect();
        }
    }

    /// `len` consecutive elements of a row, or of a column of b, if they are loaded and all taken.
    pub(super) fn loaded_line(
        &self,
        name: &str,
        first: usize,
        step: usize,
        len: usize,
    ) -> Option<&[f64]> {
        let (_, rows) =
            self.loaded.iter().find(|(known, _)| *known == name && self.dials.tail.is_none())?;
        if step == 1 {
            rows.get(first..first + len)
        } else {
            self.columns.get(first * len..(first + 1) * len)
        }
    }

    pub(super) fn optional(&self, name: &str) -> Option<Operand<'_>> {
        let stored = self.call.stored.get(name).filter(|stored| stored.dtype().is_float());
        Some(Operand {
            machine: self,
            tensor: stored.or(self.call.input(name))?,
            view: self
                .dials
                .misread
                .as_ref()
                .filter(|wrong| wrong.input == name)
                .map(|wrong| &wrong.view),
            narrowing: self.dials.inputs.filter(|narrowing| narrowing.applies_to(name)),
            loaded: self.loaded.iter().find(|(known, _)| *known == name).map(|(_, x)| &x[..]),
        })
    }

    pub(super) fn input(&self, name: &str) -> Operand<'_> {
        self.optional(name).expect("a call has its required inputs")
    }

    /// A real attribute.
    pub(super) fn attribute(&self, x: f64) -> f64 {
        if self.dials.single_attributes { Format::F32.round(x) } else { self.constant(x) }
    }

    /// A constant of the formula.
    pub(super) fn constant(&self, x: f64) -> f64 {
        // A kernel gets its scalars as f32 even where it computes in a narrower type.
        if self.dials.work == Format::F64 { x } else { Format::F32.round(x) }
    }

    pub(super) fn is(&self, variant: Variant) -> bool {
        self.dials.variant == Some(variant)
    }

    pub(super) fn note_left_range(&self) {
        self.left_range.store(true, Relaxed);
    }

    /// Whether any value so far has left its format's range.
    pub(super) fn has_left_range(&self) -> bool {
        self.left_range.load(Relaxed)
    }

    #[inline]
    pub(super) fn round_to(&self, format: Format, x: f64, rounding: Rounding) -> f64 {
        let nearest = rounding == Rounding::NearestEven;
        let rounded = if nearest { format.round(x) } else { format.round_by(x, rounding) };
        if !rounded.is_finite() && x.is_finite() {
            self.note_left_range();
        }
        rounded
    }

    /// The result of one step.
    #[inline]
    pub(super) fn fit(&self, x: f64) -> f64 {
        let x = self.round_to(self.dials.work, x, self.dials.rounding);
        self.dials.flush.map_or(x, |flush| flush.result(self.dials.work, x))
    }

    /// The format whose subnormal inputs are flushed.
    fn flushed_format(&self) -> Format {
        if self.dials.stored == Format::F16 { Format::F16 } else { self.dials.work }
    }

    /// The result as the output holds it.
    pub(super) fn store(&self, x: f64) -> f64 {
        let Dials { through, stored, store, saturating, flush, .. } = self.dials;
        let x = through.map_or(x, |(format, rounding)| self.round_to(format, x, rounding));
        let x = if saturating { x.clamp(-stored.greatest(), stored.greatest()) } else { x };
        let x = self.round_to(stored, x, store);
        flush.map_or(x, |flush| flush.result(stored, x))
    }

    #[inline]
    pub(super) fn add(&self, a: f64, b: f64) -> f64 {
        self.fit(a + b)
    }

    #[inline]
    pub(super) fn mul(&self, a: f64, b: f64) -> f64 {
        self.fit(a * b)
    }

    /// a · b + c outside a sum, with one rounding where the recipe fuses.
    pub(super) fn mul_add(&self, a: f64, b: f64, c: f64) -> f64 {
        self.mul_add_if(self.dials.fused.is_some_and(|fusion| fusion != Fusion::InSums), a, b, c)
    }

    pub(super) fn fuses_sums(&self) -> bool {
        self.dials.fused.is_some_and(|fusion| fusion != Fusion::OutsideSums)
    }

    #[inline]
    pub(super) fn mul_add_if(&self, fused: bool, a: f64, b: f64, c: f64) -> f64 {
        match (fused, self.dials.work) {
            (false, _) => self.add(self.mul(a, b), c),
            (_, Format::F64) => self.fit(a.mul_add(b, c)),
            // The product is exact. Rounding the sum to odd keeps the second rounding right.
            _ => {
                let (product, sum) = (a * b, a * b + c);
                let taken = sum - product;
                let lost = (product - (sum - taken)) + (c - taken);
                let inexact_and_even = lost != 0.0 && sum.is_finite() && sum.to_bits() & 1 == 0;
                let toward = if lost > 0.0 { sum.next_up() } else { sum.next_down() };
                self.fit(if inexact_and_even { toward } else { sum })
            }
        }
    }

    #[inline]
    pub(super) fn div(&self, a: f64, b: f64) -> f64 {
        if self.dials.reciprocal { self.mul(a, self.fit(b.recip())) } else { self.fit(a / b) }
    }

    pub(super) fn sqrt(&self, x: f64) -> f64 {
        self.fit(x.sqrt())
    }

    /// Whether the op is the built-in reference's own code.
    pub(super) fn has_reference_functions(&self) -> bool {
        self.dials.functions.is_none() && self.dials.work == Format::F32
    }

    /// A function, given as the reference has it, as the `libm` crate and this host have it in f32
    /// and f64.
    fn function(&self, x: f64, single: [fn(f32) -> f32; 3], double: [fn(f64) -> f64; 2]) -> f64 {
        let y = match (self.dials.functions, self.dials.work) {
            (None, Format::F32) => single[0](x as f32).into(),
            (Some(Functions::Musl), Format::F32) => single[1](x as f32).into(),
            (Some(Functions::Host), Format::F32) => single[2](x as f32).into(),
            (Some(Functions::Host), _) => double[1](x),
            _ => double[0](x),
        };
        if y == f64::INFINITY && x.is_finite() {
            self.note_left_range();
        }
        self.fit(y)
    }

    pub(super) fn exp(&self, x: f64) -> f64 {
        if self.dials.functions == Some(Functions::Exp2) {
            return self.fit(libm::exp2(self.mul(x, self.constant(std::f64::consts::LOG2_E))));
        }
        self.function(x, [math::exp, libm::expf, f32::exp], [libm::exp, f64::exp])
    }

    pub(super) fn log(&self, x: f64) -> f64 {
        if self.dials.functions == Some(Functions::Exp2) {
            return self.mul(self.fit(libm::log2(x)), self.constant(std::f64::consts::LN_2));
        }
        self.function(x, [math::log, libm::logf, f32::ln], [libm::log, f64::ln])
    }

    pub(super) fn log1p(&self, x: f64) -> f64 {
        self.function(x, [libm::log1pf, libm::log1pf, f32::ln_1p], [libm::log1p, f64::ln_1p])
    }

    pub(super) fn tanh(&self, x: f64) -> f64 {
        self.function(x, [math::tanh, libm::tanhf, f32::tanh], [libm::tanh, f64::tanh])
    }

    pub(super) fn erf(&self, x: f64) -> f64 {
        self.function(x, [libm::erff; 3], [libm::erf; 2])
    }

    pub(super) fn sin_cos(&self, x: f64) -> (f64, f64) {
        (
            self.function(x, [|x| math::sin_cos(x).0, libm::sinf, f32::sin], [libm::sin, f64::sin]),
            self.function(x, [|x| math::sin_cos(x).1, libm::cosf, f32::cos], [libm::cos, f64::cos]),
        )
    }

    /// For a base of at least 1 and an exponent of at most 1 in size.
    pub(super) fn power(&self, base: f64, exponent: f64) -> f64 {
        if self.has_reference_functions() {
            math::power(base as f32, exponent as f32).into()
        } else {
            self.fit(libm::pow(base, exponent))
        }
    }
}
