//! From kernels' names to the canonical names of their ops.

use std::collections::{BTreeMap, BTreeSet};

/// Kernel names that the `OP_cpu`, `OP_cpu_native`, `k_OP` and `k_OP_strict` patterns do not cover.
pub const ALIASES: &[(&str, &str)] = &[
    ("sgemm_cpu", "matmul"),
    ("linear_cpu", "matmul"),
    ("k_sgemv_substrate_native", "matmul"),
    ("k_sgemv_cublas_match", "matmul"),
    ("fused_mm_bias_relu_cpu", "fused_matmul_bias_relu"),
    ("gelu_cpu", "gelu_erf"),
    ("k_vecmat_gelu", "gelu_tanh"),
    ("k_vecmat_relu", "relu"),
    ("k_vecmat_silu", "silu"),
    ("layernorm_cpu", "layer_norm"),
    ("maxpool2d_cpu", "max_pool2d"),
];

/// The ops that there are, the built-in alias table, and a config's own names before it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Aliases {
    ops: BTreeSet<String>,
    own: BTreeMap<String, String>,
}

impl Aliases {
    /// `own` pairs a kernel's name with its op.
    pub fn new(
        ops: impl IntoIterator<Item = String>,
        own: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        Self { ops: ops.into_iter().collect(), own: own.into_iter().collect() }
    }

    /// Whether this is the canonical name of an op.
    pub fn is_op(&self, name: &str) -> bool {
        self.ops.contains(name)
    }

    /// The op that a kernel's name stands for. A name outside both tables is never guessed at.
    pub fn op_of(&self, kernel: &str) -> Option<String> {
        let listed = ALIASES.iter().find(|(alias, _)| *alias == kernel).map(|&(_, op)| op);
        let on_cpu = kernel.strip_suffix("_cpu").or(kernel.strip_suffix("_cpu_native"));
        let on_gpu = kernel.strip_prefix("k_").map(|op| op.strip_suffix("_strict").unwrap_or(op));
        let built_in = listed.or(on_cpu.or(on_gpu).filter(|op| self.is_op(op)));
        self.own.get(kernel).map(String::as_str).or(built_in).map(str::to_owned)
    }
}
