//! Cases: everything that fixes a kernel's input bytes.

use congruence_schema::{Attributes, Dtype, Op, Suite, Value};

use crate::draw::{Fill, draw};
use crate::{Call, ops, shape_text};

/// An op, its input shapes and attributes, a suite and a seed. It gives the same bytes on every
/// host.
#[derive(Debug, Clone)]
pub struct Case {
    op: Op,
    layout: Layout,
    seed: u64,
}

impl Case {
    /// The op's cases in the `quick` profile.
    pub fn quick(op: Op, seed: u64) -> Vec<Self> {
        (ops::definition(op).quick)().into_iter().map(|layout| Self { op, layout, seed }).collect()
    }

    /// The op.
    pub fn op(&self) -> Op {
        self.op
    }

    /// The element type of the output.
    pub fn dtype(&self) -> Dtype {
        Dtype::Float32
    }

    /// How the inputs are drawn.
    pub fn suite(&self) -> Suite {
        self.layout.suite
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Draws the inputs.
    pub fn call(&self) -> Call {
        let Self { op, layout, seed } = self;
        let inputs = layout.inputs.iter().map(|(name, shape, fill)| {
            // Each input has a stream of its own, so that adding a case moves no other.
            let stream = format!("{op} {} {name} {} {seed}", layout.suite, shape_text(shape));
            ((*name).to_owned(), draw(&stream, shape, *fill))
        });
        Call::new(*op, inputs.collect(), &layout.attributes).expect("built-in cases fit their ops")
    }
}

/// A case without its op and seed, as an op's module lists it.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    suite: Suite,
    inputs: Vec<(&'static str, Vec<usize>, Fill)>,
    attributes: Attributes,
}

impl Layout {
    pub(crate) fn new(suite: Suite) -> Self {
        Self { suite, inputs: Vec::new(), attributes: Attributes::new() }
    }

    /// Adds an input of standard normal samples.
    pub(crate) fn input(self, name: &'static str, shape: &[usize]) -> Self {
        self.filled(name, shape, Fill::STANDARD)
    }

    /// Adds the input that carries a reduction's terms, which the `sparse` suite thins out.
    pub(crate) fn terms(self, name: &'static str, shape: &[usize], sparse: Fill) -> Self {
        let fill = if self.suite == Suite::Sparse { sparse } else { Fill::STANDARD };
        self.filled(name, shape, fill)
    }

    pub(crate) fn filled(mut self, name: &'static str, shape: &[usize], fill: Fill) -> Self {
        self.inputs.push((name, shape.to_vec(), fill));
        self
    }

    pub(crate) fn attribute(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.attributes.insert(name.to_owned(), value.into());
        self
    }
}
