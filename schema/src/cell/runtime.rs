//! The runtime axis: one kernel on one case and device.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Attributes, FILES, SWEEP, Value, Verdict};

/// One kernel on one case and device, against one oracle and against truth.
///
/// Unless it is a claim, a cell with no `device` speaks for its backend as a whole, which was absent
/// or would not start. It has no case either.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

impl RuntimeCell {
    /// Whether it says that its backend was absent here, or would not start.
    pub fn speaks_for_backend(&self) -> bool {
        self.device.is_none() && self.verdict.claim.is_none()
    }

    /// What tells its case from another of the same shape: attributes, and inputs that may be left out.
    pub fn settings(&self) -> Option<String> {
        let optional = ["weight", "bias", "mask"].into_iter();
        let inputs = optional.filter(|name| self.inputs.contains_key(*name)).map(str::to_owned);
        let attributes = self.attributes.iter().map(|(name, value)| format!("{name}={value}"));
        Some(Vec::from_iter(inputs.chain(attributes)).join(", ")).filter(|it| !it.is_empty())
    }

    /// If it is a sweep's, `all` or its shard. A case's own attribute may have the same name.
    pub fn swept_part(&self) -> Option<&str> {
        let has_case = self.suite.is_some() || self.attributes.contains_key(FILES);
        match self.attributes.get(SWEEP)? {
            Value::Text(part) if !has_case => Some(part),
            _ => None,
        }
    }
}

/// How a kernel's source became code, where the backend compiles it and can say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Compilation {
    /// The compiler and its version.
    pub compiler: String,
    /// The options that it was given.
    pub options: Vec<String>,
    /// The CUDA device's compute capability, such as `9.0`.
    pub compute_capability: Option<String>,
    /// The registers that one CUDA thread uses.
    pub registers: Option<u32>,
    /// The bytes of local memory that one CUDA thread uses.
    pub local_bytes: Option<u32>,
}

impl Compilation {
    /// With nothing known but the compiler and its options.
    pub fn new(compiler: String, options: Vec<String>) -> Self {
        Self { compiler, options, ..Self::default() }
    }
}

vocabulary! {
    /// A way to run kernels.
    #[derive(Default)]
    Backend("backend") {
        #[default]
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
        Float64 = "float64" | "f64": "IEEE 754 binary64.",
        Float16 = "float16" | "f16" | "fp16": "IEEE 754 binary16.",
        Bfloat16 = "bfloat16" | "bf16": "The upper half of a binary32.",
        Float8E4m3 = "float8_e4m3fn" | "float8_e4m3" | "f8e4m3" | "e4m3": "Four exponent bits and three of fraction, up to 448, with no infinity.",
        Float8E5m2 = "float8_e5m2" | "f8e5m2" | "e5m2": "The upper half of a binary16.",
        Int8 = "int8" | "i8": "A signed 8-bit integer.",
        Int16 = "int16" | "i16": "A signed 16-bit integer.",
        Int64 = "int64" | "i64": "A signed 64-bit integer.",
        Uint8 = "uint8" | "u8": "An unsigned 8-bit integer.",
        Uint16 = "uint16" | "u16": "An unsigned 16-bit integer.",
        Uint32 = "uint32" | "u32": "An unsigned 32-bit integer.",
        Uint64 = "uint64" | "u64": "An unsigned 64-bit integer.",
        Bool = "bool": "One byte, 0 or 1.",
    }
}

impl Dtype {
    /// The bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        use Dtype::*;
        match self {
            Float8E4m3 | Float8E5m2 | Int8 | Uint8 | Bool => 1,
            Float16 | Bfloat16 | Int16 | Uint16 => 2,
            Float32 | Int32 | Uint32 => 4,
            Float64 | Int64 | Uint64 => 8,
        }
    }

    /// Whether it is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        use Dtype::*;
        matches!(self, Float64 | Float32 | Float16 | Bfloat16 | Float8E4m3 | Float8E5m2)
    }
}

vocabulary! {
    /// How a case's inputs are drawn.
    Suite("suite") {
        Normal = "normal": "Normal samples at round sizes, and at those of real models.",
        Ragged = "ragged": "Normal samples at sizes that no vector or tile divides. Some are spread or shifted, to reach clamps, overflow and cancellation.",
        Sparse = "sparse": "About 16 terms per output count, at both ends and at tile edges among them.",
        Wide = "wide": "Magnitudes over many orders, with outliers.",
        Special = "special": "The dtype's signed zeros, subnormals, greatest values, infinities, NaNs and ties.",
        Cancelling = "cancelling": "Terms that nearly cancel, and arguments at which a textbook formula does.",
        Strided = "strided": "Transposed, sliced, offset and broadcast inputs, for a kernel that takes strides.",
    }
}
