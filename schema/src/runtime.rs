//! The runtime axis: one kernel on one case and device.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Attributes, Verdict};

/// One kernel on one case and device, against one oracle and against truth.
///
/// A cell with no `device` speaks for its backend as a whole, which was absent or would not start.
/// It has no case either.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuntimeCell {
    /// The canonical op name; null for a kernel whose name maps to none.
    pub op: Option<String>,
    /// The kernel's name.
    pub kernel: String,
    /// Which of a built-in kernel's two forms ran.
    pub variant: Option<Variant>,
    /// Where it ran.
    pub backend: Backend,
    /// The device model.
    pub device: Option<String>,
    /// The driver and its version.
    pub driver: Option<String>,
    /// Whether the device emulates a GPU on the CPU.
    pub software_device: bool,
    /// The element type.
    pub dtype: Option<Dtype>,
    /// The case's size, as text.
    pub shape: Option<String>,
    /// The shape of each input that was given.
    pub inputs: BTreeMap<String, Vec<usize>>,
    /// Every attribute, defaults included.
    pub attributes: Attributes,
    /// How the inputs were drawn.
    pub suite: Option<Suite>,
    /// The seed of the inputs.
    pub seed: Option<u64>,
    /// What the kernel should reproduce.
    pub oracle: String,
    /// The oracle's version.
    pub oracle_version: Option<String>,
    /// What came of it.
    #[serde(flatten)]
    pub verdict: Verdict,
}

vocabulary! {
    /// A way to run kernels.
    Backend("backend") {
        Cpu = "cpu": "CPU",
        Cuda = "cuda": "CUDA",
        Metal = "metal": "Metal",
        Webgpu = "webgpu": "WebGPU",
    }
}

vocabulary! {
    /// What a built-in kernel aims at.
    Variant("variant") {
        Strict = "strict": "Keeps the reference's operations and order, and must give its bits.",
        Native = "native": "Uses the platform's built-in functions, as a plain port does.",
    }
}

vocabulary! {
    /// The type of a tensor's elements.
    Dtype("dtype") {
        Float32 = "float32" | "f32": "IEEE 754 binary32.",
        Int32 = "int32" | "i32": "A signed 32-bit integer, for indices.",
    }
}

vocabulary! {
    /// How a case's inputs are drawn.
    Suite("suite") {
        Normal = "normal": "Standard normal samples at round sizes.",
        Ragged = "ragged": "Normal samples at sizes that no vector or tile divides. Some are spread or shifted, to reach clamps, overflow and cancellation.",
        Sparse = "sparse": "About 16 terms per output count, at both ends and at tile edges among them.",
    }
}
