//! The op catalogue. Each op's signature, shapes, reference, truth, bound and cases are in one place.

mod activation;
mod attention;
mod causal_mask;
mod conv;
mod elementwise;
mod embed;
mod matmul;
mod max_pool2d;
mod norm;
mod reduce;
mod rope;
mod rows;
mod softmax;
mod upsample;
mod window;

use congruence_schema::{Attributes, Op};

use crate::layout::Layout;
use crate::noise::Noise;
use crate::row::Row;
use crate::rules::Rules;
use crate::{Attribute, Call, Input, Truth};

pub(crate) fn definition(op: Op) -> &'static Definition {
    match op {
        Op::Abs => &elementwise::ABS,
        Op::Neg => &elementwise::NEG,
        Op::Exp => &activation::EXP,
        Op::Relu => &activation::RELU,
        Op::Sigmoid => &activation::SIGMOID,
        Op::Tanh => &activation::TANH,
        Op::Silu => &activation::SILU,
        Op::Mish => &activation::MISH,
        Op::GeluErf => &activation::GELU_ERF,
        Op::GeluTanh => &activation::GELU_TANH,
        Op::Scale => &elementwise::SCALE,
        Op::Add => &elementwise::ADD,
        Op::Mul => &elementwise::MUL,
        Op::ReduceSum => &reduce::SUM,
        Op::ReduceMean => &reduce::MEAN,
        Op::ReduceMax => &reduce::MAX,
        Op::Softmax => &softmax::SOFTMAX,
        Op::CausalMask => &causal_mask::CAUSAL_MASK,
        Op::LayerNorm => &norm::LAYER_NORM,
        Op::RmsNorm => &norm::RMS_NORM,
        Op::Matmul => &matmul::MATMUL,
        Op::Vecmat => &matmul::VECMAT,
        Op::FusedMatmulBiasRelu => &matmul::FUSED_BIAS_RELU,
        Op::Conv2d => &conv::CONV2D,
        Op::MaxPool2d => &max_pool2d::MAX_POOL2D,
        Op::Upsample => &upsample::UPSAMPLE,
        Op::Embed => &embed::EMBED,
        Op::Rope => &rope::ROPE,
        Op::Log => &elementwise::LOG,
        Op::Sqrt => &elementwise::SQRT,
        Op::Softplus => &activation::SOFTPLUS,
        Op::LeakyRelu => &activation::LEAKY_RELU,
        Op::Clamp => &activation::CLAMP,
        Op::Div => &elementwise::DIV,
        Op::CompensatedSum => &reduce::COMPENSATED_SUM,
        Op::LogSoftmax => &softmax::LOG_SOFTMAX,
        Op::GroupNorm => &norm::GROUP_NORM,
        Op::Conv3d => &conv::CONV3D,
        Op::ConvTranspose2d => &conv::CONV_TRANSPOSE2D,
        Op::Attention => &attention::ATTENTION,
    }
}

/// Everything that makes an op.
pub(crate) struct Definition {
    pub inputs: &'static [Input],
    pub attributes: &'static [Attribute],
    /// Checks the shapes. The call has no sizes yet when this runs.
    pub geometry: fn(&Call) -> Result<Geometry, String>,
    pub reference: fn(&Call) -> Vec<f32>,
    pub truth: fn(&Call, Rules) -> Vec<Truth>,
    /// How far correct kernels land from truth, for an op whose bound allows for the worst order of a sum.
    pub noise: Option<fn(&Call, Rules) -> Vec<Noise>>,
    pub order_blind: fn(&Call) -> bool,
    /// The last row of a call's batch.
    pub row: fn(&Call) -> Row,
    /// The cases of the `quick` profile.
    pub quick: fn() -> Vec<Layout>,
    /// The cases that the `nightly` profile adds. It runs both lists in every dtype.
    pub nightly: fn() -> Vec<Layout>,
}

/// What follows from a call's shapes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Geometry {
    pub output: Vec<usize>,
    pub sizes: Vec<(&'static str, usize)>,
    /// The case's size in a cell, where the first input's shape does not say it.
    pub label: Option<Vec<usize>>,
    /// How many neighbouring outputs are scaled by one sum, and so share its error.
    pub coupled: usize,
    /// The defaults of those attributes that were left out and depend on the shapes.
    pub defaults: Attributes,
}

impl Geometry {
    fn new(output: &[usize], sizes: &[(&'static str, usize)]) -> Self {
        Self { output: output.to_vec(), sizes: sizes.to_vec(), coupled: 1, ..Self::default() }
    }
}

/// The truth of an op that only selects, moves or negates values: its reference, with no allowance.
fn no_arithmetic(call: &Call, _: Rules) -> Vec<Truth> {
    (definition(call.op()).reference)(call).into_iter().map(Truth::exact).collect()
}

fn no_sum(_: &Call) -> bool {
    false
}
