//! A kernel: a program, and how to launch it.

use congruence_numerics::{Call, Signature, Tensor};
use congruence_schema::{Backend, Op, Variant};
use serde::{Deserialize, Serialize};

use crate::{expression, webgpu};

/// The backends that have built-in kernels.
pub const BUILT_IN_BACKENDS: [Backend; 2] = [Backend::Cpu, Backend::Webgpu];

/// The ops that have them: the catalogue up to `rope`.
pub const BUILT_IN_OPS: &[Op] = Op::ALL.split_at(Op::Rope as usize + 1).0;

/// One implementation of an op on one backend.
#[derive(Debug, Clone)]
pub struct Kernel {
    /// Its name in cells.
    pub name: String,
    /// What it computes.
    pub op: Op,
    /// Where it runs.
    pub backend: Backend,
    /// What a built-in kernel aims at.
    pub variant: Option<Variant>,
    /// What runs.
    pub program: Program,
}

impl Kernel {
    /// Every built-in kernel.
    pub fn built_in() -> Vec<Self> {
        let both = |&op: &Op| {
            let cpu = Self {
                name: format!("{op}_cpu"),
                op,
                backend: Backend::Cpu,
                variant: Some(Variant::Strict),
                program: Program::Rust,
            };
            let webgpu = Self {
                name: format!("k_{op}"),
                op,
                backend: Backend::Webgpu,
                variant: Some(Variant::Native),
                program: webgpu::kernels::native(op),
            };
            [cpu, webgpu]
        };
        BUILT_IN_OPS.iter().flat_map(both).collect()
    }
}

/// What a worker is asked to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "language", rename_all = "snake_case")]
pub enum Program {
    /// The op's CPU kernel, which is compiled into the worker.
    Rust,
    /// A compute shader.
    Wgsl {
        /// Its text.
        source: String,
        /// How to launch it.
        launch: Launch,
    },
}

/// How a GPU kernel is given its arguments and its grid.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    /// The function to call.
    pub entry: String,
    /// In order: an input's name, `out`, `u32:EXPRESSION` or `f32:ATTRIBUTE`.
    pub args: Vec<String>,
    /// The number of workgroups along each axis, as expressions.
    pub grid: [String; 3],
}

/// One argument, resolved for one call.
#[derive(Debug)]
pub(crate) enum Argument<'a> {
    /// An input, unless it is optional and was left out.
    Input(Option<&'a Tensor>),
    Output,
    /// A scalar's bits.
    Scalar(u32),
}

impl Launch {
    pub(crate) fn arguments<'a>(&self, call: &'a Call) -> Result<Vec<Argument<'a>>, String> {
        let resolve = |arg: &String| match arg.split_once(':') {
            None if arg == "out" => Ok(Argument::Output),
            None => input(arg, call).map(Argument::Input).ok_or("it is no input".to_owned()),
            Some(("u32", text)) => number(text, call).map(Argument::Scalar),
            Some(("f32", name)) => match call.find_real(name) {
                Some(value) => Ok(Argument::Scalar(value.to_bits())),
                None => Err("it is no real attribute".to_owned()),
            },
            Some(_) => Err("a scalar is u32 or f32".to_owned()),
        };
        let named =
            |arg| resolve(arg).map_err(|why| format!("The argument `{arg}` is wrong: {why}."));
        self.args.iter().map(named).collect()
    }

    pub(crate) fn groups(&self, call: &Call) -> Result<[u32; 3], String> {
        let [x, y, z] = self.grid.each_ref().map(|text| {
            number(text, call).map_err(|why| format!("The grid size `{text}` is wrong: {why}."))
        });
        Ok([x?, y?, z?])
    }
}

/// Evaluates an expression over the op's sizes, its whole attributes, and each tensor's `NAME_len`.
fn number(text: &str, call: &Call) -> Result<u32, String> {
    expression::evaluate(text, &|name| match name.strip_suffix("_len") {
        Some("out") => Some(call.output_shape().iter().product()),
        Some(name) => Some(input(name, call)?.map_or(0, Tensor::len)),
        None => call.find_number(name),
    })
}

/// Looks up one of the op's inputs, which may have been left out.
fn input<'a>(name: &str, call: &'a Call) -> Option<Option<&'a Tensor>> {
    Signature::of(call.op()).inputs.iter().any(|input| input.name == name).then(|| call.input(name))
}
