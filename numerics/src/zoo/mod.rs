//! Specimens: small kernels that each have one known fault, for trying the diagnosis and for
//! learning what a cause looks like. They are plain Rust, and share no code with replay.

mod arithmetic;
mod structure;

use std::collections::BTreeMap;

use congruence_schema::{Attributes, CauseName, Dtype, UnknownName};

use crate::draw::{Fill, draw};
use crate::{Call, Check, Checked, Op, Tensor};

/// A kernel with one known fault.
#[derive(Debug, Clone, Copy)]
pub struct Specimen {
    /// Its name on the command line.
    pub name: &'static str,
    /// What the diagnosis must name first.
    pub cause: CauseName,
    /// What the kernel does.
    pub story: &'static str,
    make: fn(&Draws) -> Outputs,
}

/// One run of a specimen.
#[derive(Debug, Clone)]
pub struct Outputs {
    /// The op and its inputs, unless the specimen is to be told from its outputs alone.
    pub call: Option<Call>,
    /// What the candidate is held against.
    pub reference: Tensor,
    /// What the kernel gave.
    pub candidate: Tensor,
    /// What it gave on a second run, where that matters.
    pub rerun: Option<Tensor>,
}

impl Specimen {
    /// Every specimen, in the order of their causes.
    pub fn all() -> Vec<Self> {
        let mut all = [structure::SPECIMENS, arithmetic::SPECIMENS].concat();
        all.sort_by_key(|specimen| specimen.cause);
        all
    }

    /// The specimen of that name.
    pub fn named(name: &str) -> Result<Self, UnknownName> {
        let all = Self::all();
        let found = all.iter().find(|specimen| specimen.name == name).copied();
        found.ok_or_else(|| {
            UnknownName::new("specimen", name, all.iter().map(|specimen| specimen.name))
        })
    }

    /// Draws inputs from the seed, and runs the kernel on them.
    pub fn run(&self, seed: u64) -> Outputs {
        (self.make)(&Draws { specimen: self.name, seed })
    }

    /// Whether a check of its outputs names its cause first.
    pub fn is_recovered_by(&self, checked: &Checked) -> bool {
        checked.verdict().causes.first().is_some_and(|first| first.cause == self.cause.as_str())
    }
}

impl Outputs {
    /// Checks them as `congruence check` would, knowing nothing of the specimen.
    pub fn check(&self) -> Checked {
        let check = Check::new(&self.reference, &self.candidate);
        let check = self.call.as_ref().map_or(check, |call| check.of(call));
        let check = self.rerun.as_ref().map_or(check, |rerun| check.rerun(rerun));
        check.run().expect("a specimen's outputs fit each other and its op")
    }

    /// The built-in reference, and what a kernel gives for each position.
    fn of(call: Call, kernel: impl Fn(&Call, usize) -> f32) -> Self {
        let reference = call.reference();
        let candidate = tensor(reference.shape(), |at| kernel(&call, at));
        Self { call: Some(call), reference, candidate, rerun: None }
    }

    /// The same for a function of each element of x.
    fn unary(op: Op, x: Tensor, kernel: impl Fn(f32) -> f32) -> Self {
        Self::of(on(op, x), |call, at| kernel(call.floats("x")[at]))
    }

    /// The same for a function of each element and its row.
    fn in_rows(op: Op, x: Tensor, kernel: impl Fn(f32, &[f32]) -> f32) -> Self {
        let cols = x.shape()[1];
        Self::of(on(op, x), |call, at| kernel(call.floats("x")[at], row(call, at / cols)))
    }

    /// A tensor, and what becomes of it at each position, with no op.
    fn bare(reference: Tensor, change: impl Fn(&[f32], usize) -> f32) -> Self {
        let candidate = tensor(reference.shape(), |at| change(floats(&reference), at));
        Self { call: None, reference, candidate, rerun: None }
    }
}

/// The seeded inputs of one specimen.
struct Draws {
    specimen: &'static str,
    seed: u64,
}

impl Draws {
    fn spread(&self, name: &str, shape: &[usize], mean: f32, deviation: f32) -> Tensor {
        let stream = format!("zoo {} {name} {}", self.specimen, self.seed);
        draw(&stream, Dtype::Float32, shape, Fill::Normal { mean, deviation }, &|_| 0)
    }

    fn normal(&self, name: &str, shape: &[usize]) -> Tensor {
        self.spread(name, shape, 0.0, 1.0)
    }

    /// A call on standard normal inputs of those shapes.
    fn call(&self, op: Op, shapes: &[(&str, &[usize])]) -> Call {
        let inputs = shapes.iter().map(|&(name, shape)| (name, self.normal(name, shape)));
        call(op, inputs, &Attributes::new())
    }

    fn product(&self, [m, k, n]: [usize; 3]) -> Call {
        self.call(Op::Matmul, &[("a", &[m, k]), ("b", &[k, n])])
    }
}

fn call<'a>(
    op: Op,
    inputs: impl IntoIterator<Item = (&'a str, Tensor)>,
    attributes: &Attributes,
) -> Call {
    let inputs: BTreeMap<_, _> =
        inputs.into_iter().map(|(name, tensor)| (name.to_owned(), tensor)).collect();
    Call::of_stored(op, inputs, attributes).expect("a specimen's inputs fit its op")
}

fn on(op: Op, x: Tensor) -> Call {
    call(op, [("x", x)], &Attributes::new())
}

fn tensor(shape: &[usize], element: impl Fn(usize) -> f32) -> Tensor {
    Tensor::from_f32(shape, (0..shape.iter().product()).map(element).collect())
        .expect("specimens are small")
}

fn floats(tensor: &Tensor) -> &[f32] {
    tensor.as_f32().expect("specimens are drawn as f32")
}

/// The pairs of factors of one element of a matrix product.
fn factors(call: &Call, at: usize) -> impl Iterator<Item = (f32, f32)> {
    let [n, k] = call.numbers(["n", "k"]);
    (0..k)
        .map(move |term| (call.floats("a")[at / n * k + term], call.floats("b")[term * n + at % n]))
}

/// One row of x.
fn row(call: &Call, number: usize) -> &[f32] {
    let [cols] = call.numbers(["cols"]);
    &call.floats("x")[number * cols..][..cols]
}

fn dot(factors: impl Iterator<Item = (f32, f32)>) -> f32 {
    sum(factors.map(|(a, b)| a * b))
}

fn sum(terms: impl Iterator<Item = f32>) -> f32 {
    terms.fold(0.0, |sum, term| sum + term)
}
