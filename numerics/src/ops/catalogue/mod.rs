//! The built-in ops, a family to a file. An op is one [`Definition`] in its family's `OPS`.

mod activation;
mod algebra;
pub(crate) mod attention;
mod binary;
mod causal_mask;
mod conv;
pub(super) mod elementwise;
mod exact;
mod gradients;
mod indexing;
mod integers;
mod layout;
mod logic;
mod loss;
mod math;
mod matmul;
mod norm;
mod order;
mod partition;
mod pool;
pub(crate) mod product;
mod quantised;
mod reduce;
mod resample;
pub(crate) mod rope;
pub(super) mod rows;
mod scan;
mod science;
mod signals;
mod softmax;
mod tracking;
mod volumes;
mod windows;

use self::exact::{CAPACITY, first_flaw, held, right_rows, some_capacity};
use super::definition::{AXIS, Definition, Inputs, Measure, Rounds};

pub(super) const FAMILIES: &[&[Definition]] = &[
    elementwise::OPS,
    binary::OPS,
    math::OPS,
    logic::OPS,
    activation::OPS,
    reduce::OPS,
    scan::OPS,
    order::OPS,
    softmax::OPS,
    norm::OPS,
    loss::OPS,
    matmul::OPS,
    conv::OPS,
    pool::OPS,
    resample::OPS,
    layout::OPS,
    indexing::OPS,
    causal_mask::OPS,
    rope::OPS,
    attention::OPS,
    attention::packed::OPS,
    quantised::linear::OPS,
    quantised::nibbles::OPS,
    quantised::ggml::OPS,
    gradients::OPS,
    softmax::BACKWARD,
    norm::backward::OPS,
    loss::BACKWARD,
    matmul::BACKWARD,
    conv::BACKWARD,
    indexing::BACKWARD,
    attention::backward::OPS,
    signals::fourier::OPS,
    signals::cosine::OPS,
    signals::frames::OPS,
    signals::constant_q::OPS,
    signals::onset::OPS,
    signals::filter::OPS,
    algebra::cholesky::OPS,
    algebra::lu::OPS,
    algebra::qr::OPS,
    algebra::sparse::OPS,
    science::OPS,
    tracking::kalman::OPS,
    tracking::smoother::OPS,
    tracking::mixtures::OPS,
    volumes::filters::OPS,
    volumes::affine::OPS,
    volumes::roi_align::OPS,
    volumes::histogram::OPS,
    volumes::cubes::OPS,
    volumes::boxes::OPS,
    volumes::distance::OPS,
    volumes::surface::OPS,
    volumes::regions::OPS,
    integers::hashes::OPS,
    integers::encodings::OPS,
    integers::cbor::OPS,
    integers::sorting::OPS,
    integers::spans::OPS,
    integers::graphs::OPS,
    integers::assignment::OPS,
];
