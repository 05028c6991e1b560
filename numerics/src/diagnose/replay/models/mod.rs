//! Ops on a machine, so that any recipe can be replayed. Every op has the model that its formula gives.
//! The most used ones have a specialised model, which also knows the other algorithms for them.

mod attention;
mod dots;
mod generic;
mod norm;
mod patches;
mod pointwise;
mod rope;
mod scaled;
mod select;
mod softmax;

use std::ops::Range;

use super::Machine;
use super::order::Order;
use super::steps::Step;
use crate::diagnose::causes::{Formula, Variant, tail};
use crate::{Call, Op, Tensor};

/// An op's outputs are computed in units, such as rows, and each unit in two steps. The search
/// tries thousands of orders on one staged unit.
pub(super) trait Model: Sync {
    /// What does not depend on the order of a sum, on fusing, or on where the bias goes.
    fn stage(&self, _: &Machine, _unit: usize, _: &mut Staged) {}

    /// Appends the unit's results at those offsets, before the store's rounding.
    fn finish(&self, m: &Machine, staged: &Staged, span: Range<usize>, out: &mut Vec<f64>);

    /// A far quicker way than unit by unit to hold all of a machine's results against an output, if it has one.
    fn in_bulk<'m>(&'m self, _: &'m Machine) -> Option<Bulk<'m>> {
        None
    }

    /// Appends all the results of some units.
    fn run(&self, m: &Machine, units: Range<usize>, staged: &mut Staged, out: &mut Vec<f64>) {
        for unit in units {
            staged.unit = unit;
            self.stage(m, unit, staged);
            self.finish(m, staged, 0..m.traits.unit, out);
        }
    }
}

/// It gives a position at which they are not that output's.
type Bulk<'m> = Box<dyn Fn(&Tensor) -> Option<usize> + 'm>;

pub(super) type Modelled<'a> = (Box<dyn Model + 'a>, Traits);

/// The model of an op that has no sum to stage, from what it gives at each position.
fn each_alone<'a>(traits: Traits, at: impl Fn(&Machine, usize) -> f64 + Sync + 'a) -> Modelled<'a> {
    struct EachAlone<F>(F);
    impl<F: Fn(&Machine, usize) -> f64 + Sync> Model for EachAlone<F> {
        fn finish(&self, m: &Machine, staged: &Staged, _: Range<usize>, out: &mut Vec<f64>) {
            out.push(self.0(m, staged.unit));
        }
    }
    (Box::new(EachAlone(at)), traits)
}

/// What lies between a unit's two steps. Each model gives the fields its own meaning.
#[derive(Default)]
pub(super) struct Staged {
    pub unit: usize,
    pub a: Vec<f64>,
    pub b: Vec<f64>,
    pub extra: Option<f64>,
}

impl Staged {
    /// The two factors of each term, where the unit is one sum.
    pub(super) fn factors(&self) -> impl ExactSizeIterator<Item = (f64, f64)> + Clone {
        self.a.iter().enumerate().map(|(at, &a)| (a, self.b.get(at).copied().unwrap_or(1.0)))
    }
}

/// What an op's formula holds, and so which choices can change its result.
#[derive(Debug, Clone)]
pub(in crate::diagnose) struct Traits {
    /// The consecutive outputs in a unit.
    pub unit: usize,
    /// The terms that a unit reduces, or zero.
    pub terms: usize,
    /// The most of them in one dot product. It is fewer where scales change along k.
    pub run: usize,
    /// Roughly how many operations a unit takes.
    pub work: usize,
    pub sums: bool,
    /// The reference's order.
    pub order: Order,
    /// Whether it does any arithmetic.
    pub rounds: bool,
    pub fuses: bool,
    pub divides: bool,
    pub functions: bool,
    /// Whether a bias ends a dot product.
    pub bias: bool,
    /// A convolution's input channels, or zero.
    pub channels: usize,
    pub variants: Vec<Variant>,
    /// The look-alikes that have another value of a real number, each with the right value.
    pub adjustable: Vec<Variant>,
    pub formulas: &'static [Formula],
    /// Words that follow "The candidate", for each way to regroup the formula.
    pub groupings: &'static [&'static str],
}

impl Traits {
    pub(super) const SINGLE: Self = Self {
        unit: 1,
        terms: 0,
        run: 0,
        work: 4,
        sums: false,
        order: Order::Forward,
        rounds: true,
        fuses: false,
        divides: false,
        functions: false,
        bias: false,
        channels: 0,
        variants: Vec::new(),
        adjustable: Vec::new(),
        formulas: &[],
        groupings: &[],
    };

    /// Whether each output is one sum and nothing else.
    pub(in crate::diagnose) fn only_sums(&self) -> bool {
        self.sums && self.unit == 1 && !self.functions
    }
}

/// With none, an op's divergences are diagnosed by their structure alone.
pub(super) fn of(call: &Call) -> Option<Modelled<'_>> {
    specialised(call).or_else(|| generic::of(call))
}

pub(super) fn specialised(call: &Call) -> Option<Modelled<'_>> {
    Some(match call.op() {
        Op::Abs | Op::Neg | Op::Scale | Op::Add | Op::Mul | Op::Div => pointwise::of(call),
        Op::Sqrt | Op::Exp | Op::Log | Op::Sigmoid | Op::Tanh => pointwise::of(call),
        Op::Relu | Op::LeakyRelu | Op::Clamp => pointwise::of(call),
        Op::Silu | Op::Mish | Op::Softplus | Op::GeluErf | Op::GeluTanh => pointwise::of(call),
        Op::ReduceSum | Op::ReduceMean | Op::CompensatedSum => dots::of(call),
        Op::Matmul | Op::Vecmat | Op::FusedMatmulBiasRelu => dots::of(call),
        op if op.domain() == "convolution" => dots::of(call),
        op if op == "scaled_matmul" && op.is_product() => scaled::of(call),
        Op::ReduceMax => select::reduce_max(call),
        Op::MaxPool2d => select::max_pool(call),
        Op::CausalMask => select::causal_mask(call),
        Op::Upsample => select::upsample(call),
        Op::Embed => select::embed(call),
        Op::Softmax | Op::LogSoftmax => softmax::of(call),
        Op::LayerNorm | Op::RmsNorm | Op::GroupNorm => norm::of(call),
        Op::Rope => rope::of(call),
        Op::Attention if call.output == 0 => attention::of(call),
        _ => return None,
    })
}

/// The one real attribute of a specialised model, or the value that a look-alike has in its place.
fn adjusted(m: &Machine, name: &str) -> f64 {
    m.settings.variant.and_then(Variant::adjusted).map_or(m.call.wide_real(name), |it| it.0)
}

/// The terms that a reduction takes from one row of x.
fn row<'m>(m: &'m Machine, number: usize) -> impl Iterator<Item = f64> + 'm {
    let (x, len) = (m.input("x"), m.traits.terms);
    tail::kept(m.settings.tail, len).map(move |at| at.map_or(0.0, |at| x.at(number * len + at)))
}

/// The larger of the two. A NaN wins, and of equal values the earlier does.
fn larger(earlier: f64, later: f64) -> f64 {
    if later > earlier || later.is_nan() { later } else { earlier }
}

fn peak(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, larger)
}

/// Refills a staged buffer.
fn fill(buffer: &mut Vec<f64>, values: impl Iterator<Item = f64>) {
    buffer.clear();
    buffer.extend(values);
}
