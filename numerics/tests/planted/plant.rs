//! What a plant is, and the bench that it works on.

use congruence_numerics::{Dtype, Op};

use crate::arithmetic::{Bug, Kernel};
use crate::problem::{Array, Problem};
use crate::random::Random;

pub const EXACT: &[Op] =
    &[Op::Abs, Op::Neg, Op::Relu, Op::Clamp, Op::ReduceMax, Op::MaxPool2d, Op::Upsample, Op::Embed];
pub const ONE_ROUNDING: &[Op] = &[Op::Add, Op::Mul, Op::Div, Op::Scale, Op::LeakyRelu, Op::Sqrt];
pub const FUNCTIONS: &[Op] = &[
    Op::Exp,
    Op::Log,
    Op::Tanh,
    Op::Sigmoid,
    Op::Silu,
    Op::Mish,
    Op::Softplus,
    Op::GeluErf,
    Op::GeluTanh,
];
pub const SUMS: &[Op] = &[Op::ReduceSum, Op::ReduceMean];
pub const SOFTMAXES: &[Op] = &[Op::Softmax, Op::LogSoftmax];
pub const NORMS: &[Op] = &[Op::LayerNorm, Op::RmsNorm, Op::GroupNorm];
pub const PRODUCTS: &[Op] =
    &[Op::Matmul, Op::Matmul, Op::Matmul, Op::Vecmat, Op::FusedMatmulBiasRelu];
pub const CONVS: &[Op] = &[Op::Conv2d, Op::Conv2d, Op::Conv3d, Op::ConvTranspose2d];

/// Ops by family. A family is drawn first, so that the large ones do not crowd out the small.
pub type Families = &'static [&'static [Op]];
pub const SUMMING: Families = &[SUMS, SOFTMAXES, NORMS, PRODUCTS, CONVS, &[Op::Attention]];
pub const FUSING: Families = &[PRODUCTS, PRODUCTS, CONVS, NORMS, &[Op::Rope, Op::Attention]];
pub const ROUNDING: Families =
    &[ONE_ROUNDING, FUNCTIONS, SUMS, SOFTMAXES, NORMS, PRODUCTS, CONVS, &[Op::Rope, Op::Attention]];
pub const EVERY: Families = &[
    EXACT,
    ONE_ROUNDING,
    FUNCTIONS,
    SUMS,
    SOFTMAXES,
    NORMS,
    PRODUCTS,
    CONVS,
    &[Op::Rope, Op::Attention],
];

/// Dtypes, each with its weight.
pub type Dtypes = &'static [(Dtype, usize)];
pub const SINGLE: Dtypes = &[(Dtype::Float32, 1)];
pub const WIDE: Dtypes = &[(Dtype::Float32, 6), (Dtype::Float64, 1)];
pub const NO_FP8: Dtypes = &[(Dtype::Float32, 4), (Dtype::Float16, 1), (Dtype::Bfloat16, 1)];
pub const NARROW: Dtypes =
    &[(Dtype::Float16, 4), (Dtype::Bfloat16, 4), (Dtype::Float8E4m3, 1), (Dtype::Float8E5m2, 1)];
const ANY: Dtypes = &[
    (Dtype::Float32, 26),
    (Dtype::Float16, 4),
    (Dtype::Bfloat16, 4),
    (Dtype::Float64, 4),
    (Dtype::Float8E4m3, 1),
    (Dtype::Float8E5m2, 1),
];

/// One way for two outputs to differ.
pub struct Plant {
    pub cause: &'static str,
    pub name: &'static str,
    pub ops: Families,
    pub dtypes: Dtypes,
    /// Other names that the table of causes gives the same fault.
    pub synonyms: &'static [&'static str],
    /// What the fault also truly is or brings, but which must not come first.
    pub effects: &'static [&'static str],
    /// Whether the kernel is still a correct one.
    pub correct: bool,
    /// Whether the two outputs alone hold the evidence, so that the op may be withheld.
    pub shows_without_op: bool,
    /// Prepares the inputs, and returns the planted kernel's output.
    pub run: fn(&mut Bench) -> Vec<f64>,
}

pub fn plant(
    cause: &'static str,
    name: &'static str,
    ops: Families,
    run: fn(&mut Bench) -> Vec<f64>,
) -> Plant {
    let (dtypes, synonyms, effects) = (ANY, &[], &[]);
    Plant {
        cause,
        name,
        ops,
        dtypes,
        synonyms,
        effects,
        correct: false,
        shows_without_op: false,
        run,
    }
}

impl Plant {
    pub fn dtypes(self, dtypes: Dtypes) -> Self {
        Self { dtypes, ..self }
    }

    pub fn or(self, synonyms: &'static [&'static str]) -> Self {
        Self { synonyms, ..self }
    }

    pub fn brings(self, effects: &'static [&'static str]) -> Self {
        Self { effects, ..self }
    }

    pub fn correct(self) -> Self {
        Self { correct: true, ..self }
    }

    pub fn even_without_op(self) -> Self {
        Self { shows_without_op: true, ..self }
    }
}

pub struct Bench {
    pub random: Random,
    pub problem: Problem,
    /// The kernel without its fault.
    pub kernel: Kernel,
    pub rerun: Option<Vec<f64>>,
    /// The parameters that were drawn, for the report of a miss.
    pub detail: String,
}

impl Bench {
    pub fn pick<T: Copy + std::fmt::Debug>(&mut self, choices: &[T]) -> T {
        let choice = self.random.pick(choices);
        self.detail += &format!(" {choice:?}");
        choice
    }

    pub fn healthy(&self) -> Vec<f64> {
        self.kernel.run(&self.problem)
    }

    pub fn with(&mut self, bug: Bug) -> Vec<f64> {
        Kernel { bug: Some(self.pick(&[bug])), ..self.kernel }.run(&self.problem)
    }

    /// Runs on what the kernel takes its problem to be.
    pub fn misreading(&self, change: impl FnOnce(&mut Problem)) -> Vec<f64> {
        let mut problem = self.problem.clone();
        change(&mut problem);
        self.kernel.run(&problem)
    }

    /// Runs with one operand loaded wrongly.
    pub fn misloading(&mut self, load: impl FnOnce(&Array) -> Vec<f64>) -> Vec<f64> {
        let mut names = self.problem.operands();
        names.retain(|name| self.problem.shape(name).len() > 1);
        let name = self.pick(&names);
        let values = load(&self.problem.inputs[name]);
        self.misreading(|problem| problem.edit(name, |at, _| values[at]))
    }

    pub fn output(&self) -> Array {
        Array { shape: self.problem.call().output_shape().to_vec(), values: self.healthy() }
    }

    /// Runs, and then changes each element from its position and value.
    pub fn then(&mut self, mut change: impl FnMut(&mut Random, usize, f64) -> f64) -> Vec<f64> {
        let output = self.healthy().into_iter().enumerate();
        output.map(|(at, y)| change(&mut self.random, at, y)).collect()
    }

    /// Changes the first operand, for both sides.
    pub fn feed(&mut self, mut change: impl FnMut(&mut Random, usize, f64) -> f64) {
        let name = self.problem.operands()[0];
        self.problem.edit(name, |at, x| change(&mut self.random, at, x));
    }
}
