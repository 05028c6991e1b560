//! Sums and dot products on a machine.

use std::ops::Range;

use super::mma::OnUnit;
use super::order::{Numbers, Order, Terms};
use super::steps::Step;
use super::{Machine, Settings};
use crate::compare::gap;
use crate::diagnose::causes::{Bias, Fusion, Held};
use crate::float::WideSum;
use crate::float::simd::widest;
use crate::{Format, Rounding};

impl Machine<'_> {
    pub(super) fn sum(&self, terms: &[f64]) -> f64 {
        self.add_up(Factors::new(terms, None))
    }

    pub(super) fn dot(&self, a: &[f64], b: &[f64], bias: Option<f64>) -> f64 {
        let [start, carry] = self.starts(bias);
        self.biased(self.add_up(Factors { a, b: Some(b), start, carry }), bias)
    }

    /// What a dot product's accumulator starts from, and what the sum of its blocks does.
    pub(super) fn starts(&self, bias: Option<f64>) -> [f64; 2] {
        let is_split = self.settings.mma.is_some_and(|it| it.schedule.split.is_some());
        let has_blocks = is_split || matches!(self.settings.order, Order::Blocks { .. });
        match (bias, self.settings.bias) {
            (Some(bias), Some(Bias::BeforeBlocks)) if has_blocks => [0.0, bias],
            (Some(bias), Some(_)) => [bias, 0.0],
            _ => [0.0; 2],
        }
    }

    /// A dot product with its bias, unless it started from that.
    pub(super) fn biased(&self, sum: f64, bias: Option<f64>) -> f64 {
        let last = bias.filter(|_| self.settings.bias.is_none());
        last.map_or(sum, |bias| self.add(self.stored(Step::Main, sum), bias))
    }

    /// One step of a streaming sum: sum · rescale + a, or sum · rescale + a · b.
    pub(super) fn rescale_and_add(&self, sum: f64, rescale: f64, a: f64, b: Option<f64>) -> f64 {
        self.accumulated(match (b, self.settings.fused) {
            (None, _) => self.mul_add(sum, rescale, a),
            (Some(b), Some(Fusion::Second | Fusion::InSums)) => {
                self.mul_add_if(true, a, b, self.mul(sum, rescale))
            }
            (Some(b), _) => self.mul_add(sum, rescale, self.term(self.mul(a, b))),
        })
    }

    /// That step for a row of sums, each with its own `b`.
    pub(super) fn rescale_and_add_row(&self, sums: &mut [f64], rescale: f64, a: f64, row: &[f64]) {
        let pairs = sums.iter_mut().zip(row);
        match (self.plain_format(), self.settings.fused) {
            (Some(Format::F32), None) => {
                let (rescale, a) = (rescale as f32, a as f32);
                pairs.for_each(|(sum, &b)| *sum = (*sum as f32 * rescale + a * b as f32).into());
            }
            (Some(Format::F64), None) => pairs.for_each(|(sum, &b)| *sum = *sum * rescale + a * b),
            _ => pairs.for_each(|(sum, &b)| *sum = self.rescale_and_add(*sum, rescale, a, Some(b))),
        }
    }

    fn accumulated(&self, sum: f64) -> f64 {
        if let Some((Held::Cut(bits), _)) = self.settings.held {
            return f64::from_bits(sum.to_bits() & u64::MAX << (f64::MANTISSA_DIGITS - bits));
        }
        self.held_if(|held| matches!(held, Held::Accumulator | Held::Terms), sum)
    }

    /// The sum of two partial sums.
    pub(super) fn joined(&self, a: f64, b: f64) -> f64 {
        let sum =
            self.add(a, self.held_if(|held| matches!(held, Held::Partials | Held::Splits), b));
        self.accumulated(self.held_if(|held| matches!(held, Held::Partials | Held::Carry), sum))
    }

    /// A term, as it is held before it is added.
    #[inline]
    pub(super) fn term(&self, x: f64) -> f64 {
        self.held_if(|held| matches!(held, Held::Products | Held::Terms), x)
    }

    /// A value that one stage of the op hands to the next.
    #[inline]
    pub(super) fn stored(&self, step: Step, x: f64) -> f64 {
        let is_intermediate = matches!(step, Step::Main | Step::Sum);
        match self.settings.steps.filter(|steps| steps.places.contains(&step)) {
            Some(steps) => self.round_to(steps.format, x, Rounding::NearestEven),
            None => self.held_if(|held| held == Held::Intermediates && is_intermediate, x),
        }
    }

    /// What an accumulator holds after a block of terms has joined it.
    pub(super) fn carried(&self, sum: f64, is_total: bool) -> f64 {
        self.accumulated(self.held_if(|held| held == Held::Carry && !is_total, sum))
    }

    /// A block's dot product, in a kernel whose narrow accumulator takes whole blocks.
    pub(super) fn wide_dot(&self, a: &[f64], b: Option<&[f64]>) -> f64 {
        self.fit(Order::Forward.sum(&Single::<false>(Factors::new(a, b))).into())
    }

    #[inline]
    pub(super) fn held_if(&self, applies: impl Fn(Held) -> bool, x: f64) -> f64 {
        let held = self.settings.held.filter(|&(held, _)| applies(held));
        held.map_or(x, |(_, format)| self.round_to(format, x, Rounding::NearestEven))
    }

    /// Whether two orders are one under two names: they agree on terms that are all nonzero.
    pub(super) fn are_one_order(len: usize, orders: [Order; 2]) -> bool {
        (0..16).all(|seed| {
            let terms: Vec<f64> = (0..len)
                .map(|at| f64::from(libm::sin((at * 16 + seed + 1) as f64 * 12.9898) as f32))
                .collect();
            let [a, b] =
                orders.map(|order| order.sum(&Single::<false>(Factors::new(&terms, None))));
            a == b
        })
    }

    /// Whether sums take the fast path.
    pub(super) fn sums_plainly(&self) -> bool {
        self.plain_format() == Some(Format::F32)
    }

    /// The format of its sums, if they round to that and do nothing else.
    pub(super) fn plain_format(&self) -> Option<Format> {
        let Settings { work, rounding, held, flush, .. } = self.settings;
        (rounding == Rounding::NearestEven && held.is_none() && flush.is_none()).then_some(work)
    }

    fn note_misrounding(&self, Factors { a, b, .. }: Factors, sum: f64) {
        let Some(mut misrounded) = self.misrounded.as_ref().and_then(|it| it.lock().ok()) else {
            return;
        };
        let format = self.settings.held.map_or(self.settings.work, |(_, format)| format);
        let terms = (0..a.len()).map(|at| b.map_or(a[at], |b| self.term(self.mul(a[at], b[at]))));
        let exact = format.round(terms.clone().sum());
        // A sum that cancels is measured in the steps of its partial sums.
        let size = exact.abs().max(terms.map(|term| term * term).sum::<f64>().sqrt());
        let steps = misrounded.entry(exact.to_bits()).or_default();
        *steps = steps.max(gap(sum, exact) / format.spacing(size));
    }

    fn add_up(&self, factors: Factors) -> f64 {
        let Settings { order, fused, mma, .. } = self.settings;
        if let (Some(mma), Factors { a, b: Some(b), start, carry }) = (mma, factors) {
            return OnUnit { machine: self, mma, factors: [a, b], start, carry }.sum();
        }
        if (self.plain_format(), order, fused) == (Some(Format::F64), Order::Forward, None) {
            let Factors { a, b, start, .. } = factors;
            let sum = match b {
                Some(b) => a.iter().zip(b).fold(start, |sum, (a, b)| sum + a * b),
                None => a.iter().fold(start, |sum, a| sum + a),
            };
            // The general path notes an overflow.
            if sum.is_finite() {
                return sum;
            }
        }
        if !self.sums_plainly() {
            let sum = order.sum(&General { machine: self, factors });
            self.note_misrounding(factors, sum);
            return sum;
        }
        let sum = match self.fuses_sums() {
            true => order.sum(&Single::<true>(factors)),
            false => order.sum(&Single::<false>(factors)),
        };
        if !sum.is_finite() && factors.exact(0.0, 0..factors.a.len()).is_finite() {
            self.note_left_range();
        }
        sum.into()
    }
}

#[derive(Clone, Copy)]
struct Factors<'a> {
    a: &'a [f64],
    b: Option<&'a [f64]>,
    start: f64,
    carry: f64,
}

impl<'a> Factors<'a> {
    fn new(a: &'a [f64], b: Option<&'a [f64]>) -> Self {
        Self { a, b, start: 0.0, carry: 0.0 }
    }

    fn exact(self, sum: f64, terms: Range<usize>) -> f64 {
        let terms = terms.map(|at| self.a[at] * self.b.map_or(1.0, |b| b[at]));
        WideSum::of(terms.chain([sum])).value()
    }
}

/// Plain f32, which most sums are.
struct Single<'a, const FUSED: bool>(Factors<'a>);

impl<const FUSED: bool> Terms for Single<'_, FUSED> {
    type Sum = f32;

    const ZERO: f32 = 0.0;

    fn len(&self) -> usize {
        self.0.a.len()
    }

    fn start(&self) -> f32 {
        self.0.start as f32
    }

    fn carry(&self) -> f32 {
        self.0.carry as f32
    }

    #[inline]
    fn step(&self, sum: f32, at: usize) -> f32 {
        let a = self.0.a[at] as f32;
        match self.0.b {
            None => sum + a,
            Some(b) if FUSED => a.mul_add(b[at] as f32, sum),
            Some(b) => sum + a * b[at] as f32,
        }
    }

    fn steps(&self, sum: f32, terms: Range<usize>) -> f32 {
        let Some(b) = self.0.b.filter(|_| FUSED) else {
            return terms.fold(sum, |sum, at| self.step(sum, at));
        };
        let factors = self.0.a[terms.clone()].iter().zip(&b[terms]);
        // Outside such a call, each fused step is a call into the math library.
        widest(
            #[inline(always)]
            || {
                let mut sum = sum;
                for (&a, &b) in factors {
                    sum = (a as f32).mul_add(b as f32, sum);
                }
                sum
            },
        )
    }

    fn join(&self, a: f32, b: f32) -> f32 {
        a + b
    }
}

impl<const FUSED: bool> Numbers for Single<'_, FUSED> {
    fn gulp(&self, sum: f32, terms: Range<usize>) -> f32 {
        self.0.exact(sum.into(), terms) as f32
    }
}

struct General<'a> {
    machine: &'a Machine<'a>,
    factors: Factors<'a>,
}

impl Terms for General<'_> {
    type Sum = f64;

    const ZERO: f64 = 0.0;

    fn len(&self) -> usize {
        self.factors.a.len()
    }

    fn start(&self) -> f64 {
        self.machine.accumulated(self.factors.start)
    }

    fn carry(&self) -> f64 {
        self.machine.accumulated(self.factors.carry)
    }

    fn step(&self, sum: f64, at: usize) -> f64 {
        let (m, a) = (self.machine, self.factors.a[at]);
        let sum = m.accumulated(match (self.factors.b, m.settings.held) {
            (None, _) => m.add(sum, m.held_if(|held| held == Held::Terms, a)),
            (Some(b), Some((Held::Products | Held::Terms, _))) => {
                m.add(sum, m.term(m.mul(a, b[at])))
            }
            (Some(b), _) => m.mul_add_if(m.fuses_sums(), a, b[at], sum),
        });
        m.held_if(|held| held == Held::Lanes, sum)
    }

    fn join(&self, a: f64, b: f64) -> f64 {
        self.machine.joined(a, b)
    }
}

impl Numbers for General<'_> {
    fn gulp(&self, sum: f64, terms: Range<usize>) -> f64 {
        self.machine.accumulated(self.machine.fit(self.factors.exact(sum, terms)))
    }
}
