//! Arithmetic on a true value and its allowance, which gives any formula a truth and a bound.
//!
//! This is a running error analysis (Higham, "Accuracy and Stability of Numerical Algorithms", 2nd ed.,
//! section 3.3): each step carries its operands' allowances, and adds its own rounding.

use super::{Arithmetic, Function, Operation, Single, each, each_pair};
use crate::float::bound::Truth;
use crate::float::{PartialSums, ROUNDOFF, Rules, WideSum, growth};

/// How many standard deviations of a sum's error count as likely.
const DEVIATIONS: f64 = 8.0;

/// Which errors an allowance holds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Estimate {
    /// The worst that any order of a sum can give, and a rounding between any two steps.
    Worst,
    /// The same, with only the likely error of each sum.
    Likely,
    /// The same again, with only those roundings between steps that many outputs share.
    Shared,
}

pub(crate) struct Bounds<'a> {
    pub single: Single<'a>,
    pub rules: Rules,
    pub estimate: Estimate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    None,
    /// A step has left the range of f32, so the formula as written may give something else.
    Overflowed,
    /// A step has left the range of f64 too, or met a pole.
    Infinite,
    /// A step was so near a pole or the end of a domain that it has no bound.
    Unbounded,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounded {
    truth: Truth,
    /// What the reference has here.
    written: f32,
    doubt: Doubt,
    /// Whether it is a result of arithmetic, which a kernel may store.
    is_computed: bool,
    /// Whether it depends on no element but through a reduction, so that many outputs share its error.
    is_shared: bool,
    has_finite_inputs: bool,
    /// If it is a sum: how many terms it has, and the sum of their sizes.
    terms: (u32, f64),
}

impl Bounded {
    /// Its truth as a final result.
    pub(crate) fn truth(self) -> Truth {
        let Self { truth, written, doubt, .. } = self;
        let is_met = written == truth.value as f32 || (written.is_nan() && truth.value.is_nan());
        let reach = (f64::from(written) - truth.value).abs();
        match doubt {
            _ if !truth.allowance.is_finite() => Truth::UNDEFINED,
            Doubt::None => truth,
            Doubt::Overflowed if is_met => truth,
            Doubt::Overflowed | Doubt::Infinite if reach.is_finite() => truth.widened(reach),
            _ => Truth::UNDEFINED,
        }
    }

    /// A result whose bound is known by other means.
    pub(crate) fn given(truth: Truth) -> Self {
        let element = Self { is_shared: false, ..Self::exact(truth.value) };
        element.with(element, truth, element.written)
    }

    fn exact(value: f64) -> Self {
        Self {
            truth: Truth::exact(value),
            written: value as f32,
            doubt: Doubt::None,
            is_computed: false,
            is_shared: true,
            has_finite_inputs: value.is_finite(),
            terms: (1, value.abs()),
        }
    }

    /// A result of arithmetic on this value and another.
    fn with(self, other: Self, truth: Truth, written: f32) -> Self {
        let doubt = self.doubt.max(other.doubt);
        Self {
            truth,
            written,
            doubt: if truth.allowance.is_finite() { doubt } else { Doubt::Unbounded },
            is_computed: true,
            is_shared: self.is_shared && other.is_shared,
            has_finite_inputs: self.has_finite_inputs && other.has_finite_inputs,
            terms: (1, truth.value.abs()),
        }
    }

    fn unbounded_if(self, is_unbounded: bool) -> Self {
        if is_unbounded { Self { doubt: Doubt::Unbounded, ..self } } else { self }
    }

    /// Whether rounding may have put it on the other side of a limit.
    fn straddles(self, limit: f64) -> bool {
        self.truth.allowance > 0.0 && (self.truth.value - limit).abs() <= self.truth.allowance
    }
}

/// A sum that is under way.
#[derive(Clone, Default)]
pub(crate) struct Sum {
    terms: Vec<f64>,
    /// The sum of the terms' allowances.
    carried: f64,
    /// What the terms have in common, with the reference's sum so far.
    so_far: Option<Bounded>,
}

impl Bounds<'_> {
    /// A value as the next step takes it, after a kernel may have stored it.
    fn taken(&self, x: Bounded) -> Bounded {
        if !x.is_computed {
            return x;
        }
        let Truth { value, allowance } = x.truth;
        let is_past_f32 = value.abs() + allowance > f32::MAX.into();
        let doubt = match x.has_finite_inputs {
            true if value.is_infinite() => Doubt::Infinite,
            _ if value.is_finite() && is_past_f32 => Doubt::Overflowed,
            _ => Doubt::None,
        };
        let is_stored = x.is_shared || self.estimate != Estimate::Shared;
        let truth = if is_stored { self.rules.stored(x.truth) } else { x.truth };
        Bounded { truth, doubt: doubt.max(x.doubt), ..x }
    }

    /// The relative error of so many additions.
    fn growth(&self, additions: u32) -> f64 {
        let likely = DEVIATIONS * ROUNDOFF * f64::from(additions).sqrt();
        let worst = growth(additions);
        if self.estimate == Estimate::Worst { worst } else { worst.min(likely) }
    }

    fn add(&self, a: Bounded, b: Bounded) -> Bounded {
        let ((count_a, size_a), (count_b, size_b)) = (a.terms, b.terms);
        // A kernel may add these terms in another order, as when a sum starts from its bias.
        let reordered = match count_a.saturating_add(count_b) {
            2 => 0.0,
            _ => self.growth(count_b) * size_a + self.growth(count_a) * size_b,
        };
        let sum = a.with(b, (a.truth + b.truth).widened(reordered), a.written + b.written);
        Bounded { terms: (count_a.saturating_add(count_b), size_a + size_b), ..sum }
    }

    fn larger(&self, a: Bounded, b: Bounded) -> Bounded {
        let (chosen, other) =
            if b.truth.value > a.truth.value || b.truth.value.is_nan() { (b, a) } else { (a, b) };
        let top = other.truth.value + other.truth.allowance - chosen.truth.value;
        let truth = chosen.truth.or_formula(Truth::exact(0.0).widened(top.max(0.0)));
        let written = crate::float::math::larger(a.written, b.written);
        Bounded { is_computed: chosen.is_computed, ..a.with(b, truth.widened(0.0), written) }
    }
}

fn negated(x: Bounded) -> Bounded {
    Bounded { truth: -x.truth, written: -x.written, ..x }
}

impl Arithmetic for Bounds<'_> {
    type Real = Bounded;
    type Sum = Sum;

    /// A kernel holds a constant in f32, or for packed arithmetic in 16 bits.
    fn constant(&self, x: f64) -> Bounded {
        let held = [Some(f64::from(x as f32)), self.rules.steps.map(|format| format.round(x))];
        let errors = held.into_iter().flatten().map(|held| (held - x).abs());
        // A constant that 16 bits cannot hold at all, such as an eps of 1e-12, must stay in f32.
        let is_held = |error: &f64| {
            *error <= self.rules.step().max(ROUNDOFF) * x.abs() || (x as f32).is_subnormal()
        };
        let error = errors.filter(is_held).fold(0.0, f64::max);
        Bounded { truth: Truth::exact(x).widened(error), ..Bounded::exact(x) }
    }

    fn attribute(&self, name: &str) -> Bounded {
        self.constant(self.single.attribute(name).into())
    }

    fn load(&self, input: usize, offsets: &[i32]) -> Vec<Bounded> {
        let element = |x: f32| Bounded { is_shared: false, ..Bounded::exact(x.into()) };
        each(&self.single.load(input, offsets), element)
    }

    fn unary(&self, operation: Operation, x: &[Bounded]) -> Vec<Bounded> {
        each(x, |x| match operation {
            Operation::Neg => negated(x),
            Operation::Abs => {
                let truth = Truth { value: x.truth.value.abs(), ..x.truth };
                Bounded { truth, written: x.written.abs(), terms: (1, truth.value), ..x }
            }
            _ => {
                let x = self.taken(x);
                let may_be_negative = x.truth.value < 0.0 || x.written < 0.0;
                let root = x.with(x, self.rules.sqrt(x.truth), x.written.sqrt());
                root.unbounded_if(may_be_negative && x.straddles(0.0))
            }
        })
    }

    fn binary(&self, operation: Operation, a: &[Bounded], b: &[Bounded]) -> Vec<Bounded> {
        if operation == Operation::Max {
            return each_pair(a, b, |a, b| self.larger(a, b));
        }
        each_pair(a, b, |a, b| {
            let (a, b) = (self.taken(a), self.taken(b));
            match operation {
                Operation::Add => self.add(a, b),
                Operation::Sub => self.add(a, negated(b)),
                Operation::Mul => {
                    // Infinity times what may have underflowed is infinite or NaN.
                    let is_open =
                        |a: Bounded, b: Bounded| a.truth.value.is_infinite() && b.straddles(0.0);
                    let product = a.with(b, a.truth * b.truth, a.written * b.written);
                    product.unbounded_if(is_open(a, b) || is_open(b, a))
                }
                _ => {
                    let quotient = self.rules.quotient(a.truth, b.truth);
                    a.with(b, quotient, a.written / b.written).unbounded_if(b.straddles(0.0))
                }
            }
        })
    }

    fn call(&self, function: &Function, x: &[Bounded], y: &[Bounded]) -> Vec<Bounded> {
        let written = self.single.call(function, &each(x, |x| x.written), &each(y, |y| y.written));
        let result = |((&x, &y), written): ((&Bounded, &Bounded), f32)| {
            let (x, y) = (self.taken(x), self.taken(y));
            let result = x.with(y, (function.bound)(x.truth, y.truth, self.rules), written);
            let is_near_its_end = function.lowest.is_some_and(|lowest| x.straddles(lowest));
            Bounded { is_computed: function.rounds() || x.is_computed, ..result }
                .unbounded_if(is_near_its_end)
        };
        x.iter().zip(y).zip(written).map(result).collect()
    }

    fn add_to(&self, sum: &mut Sum, term: Bounded) {
        let term = self.taken(term);
        let (so_far, allowance) = (sum.so_far.unwrap_or(Bounded::exact(0.0)), term.truth.allowance);
        sum.terms.push(term.truth.value);
        sum.carried += allowance;
        sum.so_far = Some(so_far.with(term, term.truth, so_far.written + term.written));
    }

    fn total(&self, Sum { terms, carried, so_far }: Sum) -> Bounded {
        let (wide, count) = (WideSum::of(terms.iter().copied()), terms.len() as u32);
        let mut truth = wide.as_sum();
        if self.estimate != Estimate::Worst {
            let noise = PartialSums::of(terms).noise(false);
            truth.allowance = truth.allowance.min(DEVIATIONS * noise.spread + noise.drift);
        }
        let so_far = so_far.unwrap_or(Bounded::exact(0.0));
        let total =
            so_far.with(so_far, truth.widened(carried * (1.0 + growth(count))), so_far.written);
        // Another order may overflow where this one does not.
        let may_overflow = total.doubt == Doubt::None
            && wide.magnitude > f32::MAX.into()
            && truth.value.is_finite();
        let doubt = if may_overflow { Doubt::Overflowed } else { total.doubt };
        Bounded { is_shared: true, terms: (count, wide.magnitude), doubt, ..total }
    }

    fn holding(whole: i32) -> Bounded {
        Bounded::exact(whole.into())
    }

    fn value(x: Bounded) -> f64 {
        x.truth.value
    }

    fn is_close(&self, a: Bounded, b: Bounded) -> bool {
        let (a, b) = (self.taken(a), self.taken(b));
        let reach = a.truth.allowance + b.truth.allowance;
        let is_doubted = a.doubt != Doubt::None || b.doubt != Doubt::None;
        is_doubted || (reach > 0.0 && (a.truth.value - b.truth.value).abs() <= reach)
    }

    fn either(&self, chosen: Bounded, other: Bounded) -> Bounded {
        let reach = (other.truth.value - chosen.truth.value).abs() + other.truth.allowance;
        let is_alike = other.truth.value == chosen.truth.value && !chosen.truth.value.is_finite();
        let truth =
            chosen.truth.or_formula(Truth::exact(0.0).widened(if is_alike { 0.0 } else { reach }));
        let either = chosen.with(other, truth, chosen.written);
        either.unbounded_if(!is_alike && !reach.is_finite())
    }
}
