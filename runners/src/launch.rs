//! Launch descriptions: a kernel's arguments and grid, in terms of its op's inputs and sizes.

use congruence_numerics::{Call, Signature};
use congruence_schema::{UnknownName, Value};
use serde::{Deserialize, Serialize};

/// What a launch calls the one buffer that holds every scratch tensor.
pub(crate) const SCRATCH: &str = "scratch";

/// The size that tells a kernel of several passes which one it is launched for.
pub(crate) const PASS: &str = "pass";

const SCALAR_TYPES: [&str; 6] = ["i32", "u32", "i64", "u64", "f32", "f64"];

/// How a GPU kernel is given its arguments and its grid.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launch {
    /// The function to call.
    pub entry: String,
    /// In order: a tensor's name, `out` for the first output, `null`, or a scalar such as `u32:rows` or `f32:eps`.
    pub args: Vec<String>,
    /// The number of workgroups along each axis, as expressions.
    pub grid: [String; 3],
}

/// One argument, resolved for one call.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Argument {
    /// A tensor, by its place among the buffers of a [`Memory`](crate::memory::Memory).
    Tensor(usize),
    Null,
    Scalar(Scalar),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Scalar {
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
}

impl Scalar {
    /// Its bits, in the low bytes.
    pub(crate) fn bits(self) -> u64 {
        match self {
            Self::I32(whole) => whole.cast_unsigned().into(),
            Self::U32(whole) => whole.into(),
            Self::I64(whole) => whole.cast_unsigned(),
            Self::U64(whole) => whole,
            Self::F32(real) => real.to_bits().into(),
            Self::F64(real) => real.to_bits(),
        }
    }

    /// The same, if it is 32 bits wide.
    pub(crate) fn word(self) -> Option<u32> {
        matches!(self, Self::I32(_) | Self::U32(_) | Self::F32(_)).then(|| self.bits() as u32)
    }
}

impl Launch {
    /// Checks that an argument means something in a call. The error is a clause.
    pub fn check_argument(text: &str, call: &Call) -> Result<(), String> {
        argument(text, call).map(drop)
    }

    /// The value of an expression over a call's sizes, its whole attributes, and each tensor's
    /// `NAME_len`. The error is a clause.
    pub fn size(text: &str, call: &Call) -> Result<u32, String> {
        fitted(whole(text, call)?, "u32")
    }

    /// Whether it is launched once for each of its op's passes.
    pub(crate) fn has_passes(&self) -> bool {
        self.args.iter().any(|it| it == SCRATCH || it.strip_prefix("i32:") == Some(PASS))
    }

    pub(crate) fn arguments(&self, call: &Call) -> Result<Vec<Argument>, String> {
        arguments(&self.args, call)
    }

    /// The arguments as a shader takes them: the buffer of each tensor, and the words of the scalars.
    pub(crate) fn bindings(&self, call: &Call) -> Result<(Vec<usize>, Vec<u32>), String> {
        let (mut tensors, mut scalars) = (Vec::new(), Vec::new());
        for (argument, text) in self.arguments(call)?.into_iter().zip(&self.args) {
            let refused = || format!("A shader cannot take the argument `{text}`.");
            match argument {
                Argument::Tensor(at) => tensors.push(at),
                Argument::Scalar(scalar) => scalars.push(scalar.word().ok_or_else(refused)?),
                Argument::Null => return Err(refused()),
            }
        }
        // OpenGL rounds a uniform block up to 16 bytes.
        scalars.resize(scalars.len().next_multiple_of(4), 0);
        Ok((tensors, scalars))
    }

    pub(crate) fn groups(&self, call: &Call) -> Result<[u32; 3], String> {
        sizes("grid", &self.grid, call)
    }
}

pub(crate) fn arguments(args: &[String], call: &Call) -> Result<Vec<Argument>, String> {
    let named = |text: &String| {
        argument(text, call).map_err(|why| format!("The argument `{text}` is wrong: {why}."))
    };
    args.iter().map(named).collect()
}

fn argument(text: &str, call: &Call) -> Result<Argument, String> {
    let Some((kind, text)) = text.split_once(':') else {
        let Signature { inputs, outputs, .. } = call.op().signature();
        let tensors = || inputs.iter().chain(outputs).map(|it| it.name);
        return match tensors().position(|name| name == text) {
            Some(at) => Ok(Argument::Tensor(at)),
            None if text == "out" => Ok(Argument::Tensor(call.kernel_inputs().count())),
            None if text == SCRATCH && call.scratch_len() > 0 => {
                Ok(Argument::Tensor(tensors().count()))
            }
            None if text == "null" => Ok(Argument::Null),
            None if real(text, call).is_ok() => {
                Err(format!("a scalar needs its type, as in `i32:{text}` or `f32:{text}`"))
            }
            None => Err(UnknownName::new("tensor", text, tensors()).to_string()),
        };
    };
    Ok(Argument::Scalar(match kind {
        "i32" => Scalar::I32(fitted(whole(text, call)?, kind)?),
        "u32" => Scalar::U32(fitted(whole(text, call)?, kind)?),
        "i64" => Scalar::I64(whole(text, call)?),
        "u64" => Scalar::U64(fitted(whole(text, call)?, kind)?),
        "f32" => Scalar::F32(real(text, call)? as f32),
        "f64" => Scalar::F64(real(text, call)?),
        _ => return Err(UnknownName::new("scalar type", kind, SCALAR_TYPES).to_string()),
    }))
}

pub(crate) fn size(what: &str, text: &str, call: &Call) -> Result<u32, String> {
    Launch::size(text, call).map_err(|why| format!("The {what} size `{text}` is wrong: {why}."))
}

pub(crate) fn sizes(what: &str, axes: &[String; 3], call: &Call) -> Result<[u32; 3], String> {
    let [x, y, z] = axes.each_ref().map(|text| size(what, text, call));
    Ok([x?, y?, z?])
}

fn fitted<T: TryFrom<i64>>(value: i64, kind: &str) -> Result<T, String> {
    value.try_into().map_err(|_| format!("{value} does not fit in a {kind}"))
}

/// A real attribute as the reference takes it, a number, or a whole expression.
fn real(text: &str, call: &Call) -> Result<f64, String> {
    match (call.attributes().get(text.trim()), text.trim().parse()) {
        (Some(&Value::Real(value)), _) => Ok((value as f32).into()),
        (_, Ok(number)) => Ok(number),
        _ => whole(text, call).map(|value| value as f64),
    }
}

fn whole(text: &str, call: &Call) -> Result<i64, String> {
    call.size(text).map_err(|error| error.problem)
}
