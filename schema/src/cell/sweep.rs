//! What a sweep of every bit pattern adds to a verdict.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Real;

/// Among a cell's attributes, the one that marks a sweep. It is `all`, or a shard's `I/N`. This is
/// also the profile of a sweep's run.
pub const SWEEP: &str = "sweep";

/// A unary kernel on every bit pattern of its dtype, or on one shard of them.
///
/// In such a cell an element's index is the bits of its input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sweep {
    /// The bits of the first input.
    pub first: u64,
    /// What each further input adds to them: 1, or the number of shards.
    pub step: u64,
    /// The kernel's largest distance from truth, in steps of the dtype at the true value; null with no truth.
    pub max_error_ulp: Option<Real>,
    /// The input with that error, and then those of the next worst stretches of 8,192 inputs.
    pub worst_inputs: Vec<WorstInput>,
}

/// An input at which a swept kernel is far from truth.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorstInput {
    /// The input's bits, in hex.
    pub input: String,
    /// The kernel's bits, in hex.
    pub ours: String,
    /// The true value.
    pub truth: Real,
    /// How far apart those two are, in steps of the dtype.
    pub error_ulp: Real,
}

impl Sweep {
    /// From its parts. With no truth there are no worst inputs.
    pub fn new(first: u64, step: u64, worst_inputs: Option<Vec<WorstInput>>) -> Self {
        let largest = |all: &Vec<WorstInput>| all.first().map_or(Real(0.0), |it| it.error_ulp);
        let max_error_ulp = worst_inputs.as_ref().map(largest);
        Self { first, step, max_error_ulp, worst_inputs: worst_inputs.unwrap_or_default() }
    }
}
