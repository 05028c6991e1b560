//! Arithmetic as a recipe has it. Values are held as f64, and rounded after every step.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Recipe, Settings, Traits};
use crate::diagnose::View;
use crate::diagnose::causes::{Fusion, Narrowing, Variant};
use crate::float::format::with_format;
use crate::{Call, Dtype, Format, Rounding, Tensor};

pub(super) struct Machine<'a> {
    pub call: &'a Call,
    pub traits: &'a Traits,
    pub settings: Settings,
    /// Each input as it is loaded, once `preload` has worked that out.
    loaded: Vec<(&'static str, Vec<f64>)>,
    /// A product's second factor, column by column, once it is loaded.
    columns: Vec<f64>,
    left_range: AtomicBool,
    /// If it is kept, how many steps each sum was from the rounded exact one, by the bits of that.
    pub misrounded: Option<Mutex<BTreeMap<u64, f64>>>,
}

/// One input, as the machine loads it.
pub(super) struct Operand<'m> {
    machine: &'m Machine<'m>,
    tensor: &'m Tensor,
    view: Option<&'m View>,
    narrowing: Option<Narrowing>,
    loaded: Option<&'m [f64]>,
    /// Its elements, if loading leaves them as they are.
    plain: Option<&'m [f32]>,
}

impl Operand<'_> {
    /// What lies past the end reads as zero.
    #[inline]
    pub(super) fn at(&self, at: usize) -> f64 {
        match (self.plain, self.loaded) {
            (Some(plain), _) => plain.get(at).copied().unwrap_or(0.0).into(),
            (_, Some(loaded)) => loaded.get(at).copied().unwrap_or(0.0),
            _ => self.load(at),
        }
    }

    /// Appends consecutive elements to a buffer.
    #[inline]
    pub(super) fn append(&self, places: Range<usize>, buffer: &mut Vec<f64>) {
        let start = buffer.len();
        match self.plain.and_then(|plain| plain.get(places.clone())) {
            Some(plain) => buffer.extend(plain.iter().map(|&x| f64::from(x))),
            None if self.loaded.is_none()
                && self.view.is_none()
                && places.end <= self.tensor.len() =>
            {
                buffer.resize(start + places.len(), 0.0);
                self.tensor.decode(places.start, &mut buffer[start..]);
                self.convert(&mut buffer[start..]);
            }
            None => buffer.extend(places.map(|at| self.at(at))),
        }
    }

    /// Appends some of its elements that were gathered beforehand, unless it does not read them as they lie.
    pub(super) fn append_gathered(&self, elements: &[f32], buffer: &mut Vec<f64>) -> Option<()> {
        (self.view.is_none() && self.tensor.dtype() == Dtype::Float32).then_some(())?;
        let start = buffer.len();
        buffer.extend(elements.iter().map(|&x| f64::from(x)));
        self.convert(&mut buffer[start..]);
        Some(())
    }

    fn load(&self, at: usize) -> f64 {
        let len = self.tensor.len();
        let source = self.view.map_or(Some(at), |view| view.source(at, len));
        source.filter(|_| at < len).map_or(0.0, |source| self.converted(self.tensor.value(source)))
    }

    fn converted(&self, x: f64) -> f64 {
        let machine = self.machine;
        if !self.tensor.dtype().is_float() {
            return x;
        }
        let x = self.narrowing.map_or(x, |to| machine.round_to(to.format, x, to.rounding));
        let x = machine.settings.flush.map_or(x, |flush| flush.input(machine.flushed_format(), x));
        machine.round_to(machine.settings.work, x, Rounding::NearestEven)
    }

    /// The same for many, in vectors where it is one rounding or none.
    fn convert(&self, values: &mut [f64]) {
        let Settings { work, flush, .. } = self.machine.settings;
        let is_plain = flush.is_none() && self.tensor.dtype() == Dtype::Float32;
        let (format, rounding) = match self.narrowing {
            None if is_plain && work.holds(Format::F32) => return,
            None if is_plain => (work, Rounding::NearestEven),
            Some(to) if is_plain && work.holds(to.format) => (to.format, to.rounding),
            _ => return values.iter_mut().for_each(|x| *x = self.converted(*x)),
        };
        let finite = |values: &[f64]| values.iter().filter(|x| x.abs() < f64::INFINITY).count();
        let before = finite(values);
        format.round_all(values, rounding);
        let has_left_range = finite(values) < before;
        if has_left_range {
            self.machine.note_left_range();
        }
    }
}

impl<'a> Machine<'a> {
    /// For an output that is stored in `stored`.
    pub(super) fn new(call: &'a Call, traits: &'a Traits, stored: Format, recipe: &Recipe) -> Self {
        let settings = Settings::new(stored, traits.order, recipe);
        let (loaded, columns, left_range, misrounded) = Default::default();
        Self { call, traits, settings, loaded, columns, left_range, misrounded }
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
            && self.call.op().declarations().is_empty()
            && b.len() >= n * k
        {
            self.columns = (0..n * k).map(|at| b[at % k * n + at / k]).collect();
        }
    }

    pub(super) fn is_preloaded(&self) -> bool {
        !self.loaded.is_empty()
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
            self.loaded.iter().find(|(known, _)| *known == name && self.settings.tail.is_none())?;
        if step == 1 {
            rows.get(first..first + len)
        } else {
            self.columns.get(first * len..(first + 1) * len)
        }
    }

    pub(super) fn optional(&self, name: &str) -> Option<Operand<'_>> {
        // Every input but an f64 has been widened exactly.
        let wide = self.call.stored.get(name).filter(|stored| stored.dtype() == Dtype::Float64);
        let tensor = wide.or(self.call.input(name))?;
        let view = self.settings.misread.as_ref().filter(|it| it.input == name).map(|it| &it.view);
        let narrowing = self.settings.inputs.filter(|narrowing| narrowing.applies_to(name));
        let is_plain = view.is_none() && narrowing.is_none() && self.settings.flush.is_none();
        Some(Operand {
            machine: self,
            tensor,
            view,
            narrowing,
            loaded: self.loaded.iter().find(|(known, _)| *known == name).map(|(_, x)| &x[..]),
            plain: tensor.as_f32().filter(|_| is_plain && self.settings.work.holds(Format::F32)),
        })
    }

    pub(super) fn input(&self, name: &str) -> Operand<'_> {
        self.optional(name).expect("a call has its required inputs")
    }

    /// A real attribute.
    pub(super) fn attribute(&self, x: f64) -> f64 {
        if self.settings.single_attributes { Format::F32.round(x) } else { self.constant(x) }
    }

    /// A constant of the formula.
    pub(super) fn constant(&self, x: f64) -> f64 {
        // A kernel gets its scalars as f32 even where it computes in a narrower type.
        if self.settings.work == Format::F64 { x } else { Format::F32.round(x) }
    }

    pub(super) fn is(&self, variant: Variant) -> bool {
        self.settings.variant == Some(variant)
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
        let rounded = match format {
            Format::F32 if nearest => (x as f32).into(),
            _ => rounded(format, x, rounding),
        };
        if !rounded.is_finite() && x.is_finite() {
            self.note_left_range();
        }
        rounded
    }

    /// The result of one step.
    #[inline]
    pub(super) fn fit(&self, x: f64) -> f64 {
        let x = self.round_to(self.settings.work, x, self.settings.rounding);
        self.settings.flush.map_or(x, |flush| flush.result(self.settings.work, x))
    }

    /// The format whose subnormal inputs are flushed.
    fn flushed_format(&self) -> Format {
        if self.settings.stored == Format::F16 { Format::F16 } else { self.settings.work }
    }

    /// The result as the output holds it.
    pub(super) fn store(&self, x: f64) -> f64 {
        let Settings { through, stored, store, saturating, flush, .. } = self.settings;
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
        self.mul_add_if(self.settings.fused.is_some_and(|fusion| fusion != Fusion::InSums), a, b, c)
    }

    pub(super) fn fuses_sums(&self) -> bool {
        self.settings.fused.is_some_and(|fusion| fusion != Fusion::OutsideSums)
    }

    #[inline]
    pub(super) fn mul_add_if(&self, fused: bool, a: f64, b: f64, c: f64) -> f64 {
        match (fused, self.settings.work) {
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
        if self.settings.reciprocal { self.mul(a, self.fit(b.recip())) } else { self.fit(a / b) }
    }

    pub(super) fn sqrt(&self, x: f64) -> f64 {
        self.fit(x.sqrt())
    }
}

/// Apart from its callers, so that the commonest rounding stays small enough to be inlined.
#[inline(never)]
fn rounded(format: Format, x: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven => with_format!(format, format => format.round(x)),
        _ => format.round_by(x, rounding),
    }
}
