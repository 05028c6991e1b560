//! Cases: everything that fixes a kernel's input bytes.

mod fit;
mod shapes;

use congruence_schema::{Dtype, Profile, Suite};
use itertools::iproduct;

pub use self::fit::{MAX_CASE_ELEMENTS, Tailoring};
pub use self::shapes::Shapes;
use crate::draw::{Fill, Template, draw};
use crate::{Call, Op, STORAGE_DTYPES, Tensor, shape_text};

/// An op, a dtype, input shapes and attributes, a suite and a seed. It gives the same bytes on
/// every host. An op with several outputs has a case for each, on the same inputs.
#[derive(Debug, Clone)]
pub struct Case {
    pub(crate) op: Op,
    pub(crate) dtype: Dtype,
    pub(crate) template: Template,
    pub(crate) seed: u64,
    /// Its place among the op's outputs.
    pub(crate) output: usize,
}

impl Case {
    /// The op's cases in the `quick` profile.
    pub fn quick(op: Op, seed: u64) -> Vec<Self> {
        Self::of_profile(Profile::Quick, op, seed)
    }

    /// The op's cases in a profile. Those of `nightly` begin with those of `quick`.
    pub fn of_profile(profile: Profile, op: Op, seed: u64) -> Vec<Self> {
        let quick = op.entry().templates(Profile::Quick);
        let (dtypes, templates) = match profile {
            Profile::Quick => (&STORAGE_DTYPES[..1], quick),
            Profile::Nightly => {
                (&STORAGE_DTYPES[..], [quick, op.entry().templates(profile)].concat())
            }
        };
        let all = iproduct!(dtypes.iter().copied(), templates);
        let fitting = all.filter(|(dtype, it)| it.runs_in(*dtype));
        fitting.flat_map(|(dtype, it)| Self::for_each_output(op, dtype, it, seed)).collect()
    }

    fn for_each_output(op: Op, dtype: Dtype, template: Template, seed: u64) -> Vec<Self> {
        let case = |output| Self { op, dtype, template: template.clone(), seed, output };
        (0..op.signature().outputs.len()).map(case).collect()
    }

    /// The op.
    pub fn op(&self) -> Op {
        self.op
    }

    /// The element type of the float inputs and of the output.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// How the inputs are drawn.
    pub fn suite(&self) -> Suite {
        self.template.suite
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The same case with other inputs.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Draws the inputs.
    pub fn call(&self) -> Call {
        let Self { op, dtype, template, seed, .. } = self;
        let call = self.call_on(|name, shape, fill| {
            draw(&stream(op.as_str(), template.suite, name, shape, *seed), *dtype, shape, fill)
        });
        call.stored_as(*dtype).expect("a case has a dtype that kernels store")
    }

    /// A call with its shapes and attributes, on float32 zeros. It costs no drawing.
    pub fn blank(&self) -> Call {
        self.call_on(|_, shape, fill| {
            let indices = matches!(fill, Fill::Indices { .. });
            let dtype = if indices { Dtype::Int32 } else { Dtype::Float32 };
            Tensor::filled(dtype, shape, 0).expect("cases are within the size limit")
        })
    }

    /// Standard normal samples in f32, from the stream that these words name.
    pub fn samples([op, name]: [&str; 2], count: usize, seed: u64) -> Tensor {
        let stream = stream(op, Suite::Normal, name, &[count], seed);
        draw(&stream, Dtype::Float32, &[count], Fill::STANDARD)
    }

    fn call_on(&self, make: impl Fn(&str, &[usize], Fill) -> Tensor) -> Call {
        let Template { inputs, attributes, sizes, .. } = &self.template;
        let inputs = inputs
            .iter()
            .map(|&(name, ref shape, fill)| (name.to_owned(), make(name, shape, fill)));
        let call = Call::with_sizes(self.op, inputs.collect(), attributes, sizes);
        let mut call = call.expect("cases fit their ops");
        call.output = self.output;
        call
    }
}

/// Each input has a stream of its own, so that adding a case moves no other.
fn stream(op: &str, suite: Suite, name: &str, shape: &[usize], seed: u64) -> String {
    format!("{op} {suite} {name} {} {seed}", shape_text(shape))
}
