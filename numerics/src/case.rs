//! Cases: everything that fixes a kernel's input bytes.

use congruence_schema::{Dtype, Op, Profile, Suite};

use crate::draw::{Fill, Lines, draw};
use crate::layout::Layout;
use crate::{Call, Tensor, ops, shape_text};

/// What the `nightly` profile stores its inputs and outputs in.
const DTYPES: [Dtype; 3] = [Dtype::Float32, Dtype::Float16, Dtype::Bfloat16];

/// An op, a dtype, input shapes and attributes, a suite and a seed. It gives the same bytes on
/// every host.
#[derive(Debug, Clone)]
pub struct Case {
    pub(crate) op: Op,
    pub(crate) dtype: Dtype,
    pub(crate) layout: Layout,
    pub(crate) seed: u64,
}

impl Case {
    /// The op's cases in the `quick` profile.
    pub fn quick(op: Op, seed: u64) -> Vec<Self> {
        Self::of_profile(Profile::Quick, op, seed)
    }

    /// The op's cases in a profile. Those of `nightly` begin with those of `quick`.
    pub fn of_profile(profile: Profile, op: Op, seed: u64) -> Vec<Self> {
        let definition = ops::definition(op);
        let (dtypes, layouts) = match profile {
            Profile::Quick => (&DTYPES[..1], (definition.quick)()),
            Profile::Nightly => {
                (&DTYPES[..], [(definition.quick)(), (definition.nightly)()].concat())
            }
        };
        let stored_as = |&dtype: &Dtype| {
            let fitting =
                layouts.iter().filter(move |layout| layout.only.is_none_or(|only| only == dtype));
            fitting.map(move |layout| Self { op, dtype, layout: layout.clone(), seed })
        };
        dtypes.iter().flat_map(stored_as).collect()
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
        self.layout.suite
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
        let Self { op, dtype, layout, seed } = self;
        let call = self.call_on(|name, shape, fill| {
            draw(&stream(op.as_str(), layout.suite, name, shape, *seed), *dtype, shape, fill)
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

    fn call_on(&self, make: impl Fn(&str, &[usize], Fill) -> Tensor) -> Call {
        let inputs = self.layout.inputs.iter();
        let inputs =
            inputs.map(|(name, shape, fill)| ((*name).to_owned(), make(name, shape, *fill)));
        Call::of_stored(self.op, inputs.collect(), &self.layout.attributes)
            .expect("cases fit their ops")
    }

    /// Draws one input of an op outside the catalogue, in lines along its last axis.
    ///
    /// # Panics
    /// Unless the dtype is a float, and the shape has an axis and from 1 to
    /// [`MAX_ELEMENTS`](crate::MAX_ELEMENTS) elements.
    pub fn foreign_input(
        [op, name]: [&str; 2],
        suite: Suite,
        dtype: Dtype,
        shape: &[usize],
        seed: u64,
    ) -> Tensor {
        let layout = Layout::new(suite).terms("", shape, Lines::of(shape[shape.len() - 1]));
        draw(&stream(op, suite, name, shape, seed), dtype, shape, layout.inputs[0].2)
    }
}

/// Each input has a stream of its own, so that adding a case moves no other.
fn stream(op: &str, suite: Suite, name: &str, shape: &[usize], seed: u64) -> String {
    format!("{op} {suite} {name} {} {seed}", shape_text(shape))
}
