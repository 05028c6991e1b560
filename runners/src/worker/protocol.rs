//! What a collector and a worker say to each other. `docs/worker-protocol.md` is the contract.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use congruence_numerics::{Call, Declaration, Patterns, Tensor};
use congruence_schema::{Attributes, Compilation, Device, Dtype, Unavailable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Adapter, Breach, Program, Spent};

pub(super) const VERSION: u32 = 1;

/// Keeps a stray length from turning into a huge allocation.
const MAX_HEADER: u32 = 16 << 20;

/// The worker speaks first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Hello {
    pub protocol: u32,
    /// When it was asked for the list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adapters: Vec<Adapter>,
    /// Whether it takes a request's `patterns`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub makes_patterns: bool,
    /// Whether its device admits one process at a time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
    /// A hash of the user's code that it has loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modules_sha256: Option<String>,
    #[serde(flatten)]
    pub device: Option<Device>,
    #[serde(flatten)]
    pub unavailable: Option<Unavailable>,
}

/// Followed by the bytes of each input, and then those of each poisoned output.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub program: Program,
    pub op: String,
    pub attributes: Attributes,
    /// The op's attributes that the case leaves alone and that earlier cases never had, and `return_NAME` for
    /// each optional output.
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    pub defaults: Attributes,
    pub sizes: BTreeMap<String, usize>,
    pub inputs: Vec<Described>,
    pub output: Described,
    /// The op's other outputs, if it has several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_outputs: Vec<Described>,
    /// The dtype of the case.
    pub dtype: Dtype,
    /// A user's op, for a built-in worker.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declarations: Vec<Declaration>,
    /// With these no bytes follow: the worker makes the one input of them, and poisons the output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patterns: Option<Patterns>,
    /// Whether the run is for its time, so that the device's timer is wanted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed: bool,
    /// Whether a built-in worker is only to compile the program. Its reply then has no output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compile_only: bool,
}

impl Request {
    pub(super) fn new(program: &Program, call: &Call) -> Self {
        let described = |(name, dtype, shape): (&str, _, &[usize])| Described {
            name: name.to_owned(),
            dtype,
            shape: shape.to_vec(),
            view: call.view(name).map(|it| Placed {
                offset: it.offset,
                strides: it.strides.clone(),
                storage: it.storage.len(),
            }),
        };
        let inputs = call
            .given_to_kernels()
            .zip(call.inputs())
            .map(|((name, x), (_, dense))| (name, x.dtype(), dense.shape()));
        let (attributes, mut defaults) = (call.stated_attributes(), call.attributes().clone());
        defaults.retain(|name, _| !attributes.contains_key(name));
        let specs = call.op().signature().outputs;
        for name in specs.iter().filter(|it| it.optional).map(|it| it.name) {
            defaults.insert(format!("return_{name}"), call.outputs().any(|it| it.0 == name).into());
        }
        let mut outputs = Vec::from_iter(call.outputs().map(described));
        let (mut output, is_built_in) = (outputs.remove(0), !matches!(program, Program::Command));
        if specs.len() == 1 {
            output.name = "out".to_owned();
        }
        Self {
            program: program.clone(),
            op: call.op().as_str().to_owned(),
            attributes,
            defaults,
            sizes: call.sizes().iter().map(|&(name, size)| (name.to_owned(), size)).collect(),
            inputs: inputs.map(described).collect(),
            output,
            more_outputs: outputs,
            dtype: call.dtype(),
            declarations: if is_built_in { call.op().declarations().to_vec() } else { Vec::new() },
            patterns: None,
            timed: false,
            compile_only: false,
        }
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Described> {
        [&self.output].into_iter().chain(&self.more_outputs)
    }
}

/// An error, or outputs that are followed by their bytes. A guard that is left out did not run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether the worker can go on after that error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub healthy: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Described>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_outputs: Vec<Described>,
    /// The hash of each input, read back after the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_sha256: Option<BTreeMap<String, String>>,
    /// In its place, the inputs that no longer have the bytes that they came with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_inputs: Option<Vec<String>>,
    /// Or after `patterns`, whether the input still holds them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patterns_kept: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Spent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaches: Option<Vec<Breach>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compilation: Option<Compilation>,
    /// As in the greeting, now that the kernel has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modules_sha256: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Described {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Where the elements of an input lie, unless they are contiguous.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<Placed>,
}

/// All three count elements. The bytes that follow are those of the whole storage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Placed {
    pub offset: usize,
    pub strides: Vec<usize>,
    pub storage: usize,
}

impl Described {
    pub(super) fn read(&self, channel: &mut impl Read) -> io::Result<Tensor> {
        let shape =
            self.view.as_ref().map_or(&self.shape[..], |it| std::slice::from_ref(&it.storage));
        let mut tensor = Tensor::filled(self.dtype, shape, 0).map_err(invalid)?;
        channel.read_exact(tensor.bytes_mut())?;
        Ok(tensor)
    }
}

pub(super) fn send<'a>(
    channel: &mut impl Write,
    header: &impl Serialize,
    tensors: impl IntoIterator<Item = &'a [u8]>,
) -> io::Result<()> {
    let header = serde_json::to_vec(header)?;
    channel.write_all(&u32::try_from(header.len()).map_err(invalid)?.to_le_bytes())?;
    channel.write_all(&header)?;
    tensors.into_iter().try_for_each(|bytes| channel.write_all(bytes))?;
    channel.flush()
}

pub(super) fn receive<T: DeserializeOwned>(channel: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    channel.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MAX_HEADER {
        return Err(invalid(format!(
            "a header of {length} bytes is over the limit of {MAX_HEADER}"
        )));
    }
    let mut header = vec![0; length as usize];
    channel.read_exact(&mut header)?;
    serde_json::from_slice(&header).map_err(invalid)
}

pub(super) fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}
