//! The built-in ops, a family to a file. An op is one [`Definition`] in its family's `OPS`.

mod activation;
mod attention;
mod causal_mask;
mod conv;
pub(super) mod elementwise;
mod layout;
mod matmul;
mod norm;
mod reduce;
mod rope;
pub(super) mod rows;
mod softmax;
mod topk;

use super::definition::{Definition, Inputs, Measure, Rounds};

pub(super) const FAMILIES: &[&[Definition]] = &[
    elementwise::OPS,
    activation::OPS,
    reduce::OPS,
    topk::OPS,
    softmax::OPS,
    norm::OPS,
    matmul::OPS,
    conv::OPS,
    layout::OPS,
    causal_mask::OPS,
    rope::OPS,
    attention::OPS,
];
