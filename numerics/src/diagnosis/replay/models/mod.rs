//! Each op's formula, written over a machine so that any recipe can be replayed.

mod attention;
mod dots;
mod norm;
mod pointwise;
mod rope;
mod select;
mod softmax;
mod window;

use std::ops::Range;

use congruence_schema::{Op, Value};

use super::machine::Machine;
use super::order::Order;
use super::steps::Step;
use crate::Call;
use crate::diagnosis::causes::cancellation::Formula;
use crate::diagnosis::causes::wrong_variant::Variant;

/// An op's outputs are computed in units, such as rows, and each unit in two steps. The search
/// tries thousands of orders on one staged unit.
pub(super) trait Model: Sync {
    fn traits(&self) -> &Traits;

    /// What does not depend on the order of a sum, on fusing, or on where the bias goes.
    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged);

    /// Appends the unit's results at those offsets, before the store's rounding.
    fn finish(&self, m: &Machine, staged: &Staged, span: Range<usize>, out: &mut Vec<f64>);
}

/// What lies between a unit's two steps. Each model gives the fields its own meaning.
#[derive(Default)]
pub(super) struct Staged {
    pub unit: usize,
    pub a: Vec<f64>,
    pub b: Vec<f64>,
    pub extra: Option<f64>,
}

type WithValue = fn(f64) -> Variant;

/// What an op's formula holds, and so which choices can change its result.
#[derive(Debug, Clone)]
pub(in crate::diagnosis) struct Traits {
    /// The consecutive outputs in a unit.
    pub unit: usize,
    /// The terms that a unit reduces, or zero.
    pub terms: usize,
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
    /// The look-alike that has another value of a real attribute, and the value that was given.
    pub attribute: Option<(WithValue, f64)>,
    pub formulas: &'static [Formula],
    /// Words that follow "The candidate", for each way to regroup the formula.
    pub groupings: &'static [&'static str],
}

impl Traits {
    pub(super) const SINGLE: Self = Self {
        unit: 1,
        terms: 0,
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
        attribute: None,
        formulas: &[],
        groupings: &[],
    };

    /// Whether each output is one sum and nothing else.
    pub(in crate::diagnosis) fn only_sums(&self) -> bool {
        self.sums && self.unit == 1 && !self.functions
    }
}

/// An op need not have one. Its divergences are then diagnosed by their structure alone.
pub(super) fn of(call: &Call) -> Option<Box<dyn Model + '_>> {
    use Op::*;
    Some(match call.op() {
        Abs | Neg | Exp | Relu | Sigmoid | Tanh | Silu | Mish | GeluErf | GeluTanh | Log | Sqrt
        | Softplus | Scale | LeakyRelu | Clamp | Add | Mul | Div => {
            Box::new(pointwise::Pointwise::new(call))
        }
        ReduceSum | ReduceMean | CompensatedSum | Matmul | Vecmat | FusedMatmulBiasRelu
        | Conv2d | Conv3d | ConvTranspose2d => Box::new(dots::Dots::new(call)),
        ReduceMax | MaxPool2d | CausalMask | Upsample | Embed => {
            Box::new(select::Select::new(call))
        }
        Softmax | LogSoftmax => Box::new(softmax::Softmax::new(call)),
        LayerNorm | RmsNorm | GroupNorm => Box::new(norm::Norm::new(call)),
        Rope => Box::new(rope::Rope::new(call)),
        Attention => Box::new(attention::Attention::new(call)),
        #[allow(unreachable_patterns)]
        _ => return None,
    })
}

/// A real attribute with all its digits.
fn real(call: &Call, name: &str) -> f64 {
    match call.attributes().get(name) {
        Some(&Value::Real(value)) => value,
        _ => 0.0,
    }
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
