//! A call's tensors as a kernel has them, and the names that its launch may use.

use congruence_schema::Dtype;

use super::{Call, CallError};
use crate::ir::{Element, TensorSpec, dtype_code};
use crate::{POISON, Tensor};

impl Call {
    /// The dtype that a kernel has one of the op's tensors in.
    pub fn dtype_of(&self, tensor: &TensorSpec) -> Dtype {
        let own = self.retyped.get(tensor.name).copied();
        own.unwrap_or_else(|| tensor.element.dtype(self.dtype, self.attributes()))
    }

    /// The dtype of its cell: that of its floats, or of its first output if it has none.
    pub fn cell_dtype(&self) -> Dtype {
        self.entry.own_dtype().unwrap_or(self.dtype)
    }

    /// Each of the op's inputs in order, as a kernel takes it, unless it was left out. Of one that has
    /// a [`View`](super::View), this is the storage.
    pub fn kernel_inputs(&self) -> impl Iterator<Item = (&'static str, Option<&Tensor>)> {
        self.entry.inputs.iter().map(|input| {
            let stored = self.stored.get(input.name).filter(|x| x.dtype() == self.dtype_of(input));
            let viewed = self.view(input.name).map(|view| &view.storage);
            (input.name, viewed.or(stored).or(self.input(input.name)))
        })
    }

    /// Those of them that were given.
    pub fn given_to_kernels(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        self.kernel_inputs().filter_map(|(name, tensor)| Some((name, tensor?)))
    }

    /// The places among the op's outputs of those that this call has.
    pub fn output_places(&self) -> impl Iterator<Item = usize> {
        (0..self.has_output.len()).filter(|&at| self.has_output[at])
    }

    /// The name, dtype and shape of each of those.
    pub fn outputs(&self) -> impl Iterator<Item = (&'static str, Dtype, &[usize])> {
        self.output_places().map(|at| {
            let output = &self.entry.outputs[at];
            (output.name, self.dtype_of(output), &self.geometry.outputs[at][..])
        })
    }

    /// The place of its own output among those.
    pub fn output_place(&self) -> usize {
        self.output_places().take_while(|&at| at < self.output).count()
    }

    /// Each of its outputs, with [`POISON`] in every element, or as much of that as an element holds.
    pub fn poisoned_outputs(&self) -> Vec<Tensor> {
        let poisoned = |(_, dtype, shape)| {
            Tensor::poisoned(dtype, shape).or_else(|| Tensor::filled(dtype, shape, POISON).ok())
        };
        self.outputs().map(|output| poisoned(output).expect("`new` has checked the size")).collect()
    }

    /// Its own output, likewise.
    pub fn poisoned_output(&self) -> Tensor {
        self.poisoned_outputs().swap_remove(self.output_place())
    }

    /// The same call for each of the passes that a generated kernel is launched for.
    pub fn each_pass(&self) -> impl Iterator<Item = Self> {
        let scratch = self.entry.scratch.len();
        let passes = (0..scratch).chain(self.output_places().map(move |at| scratch + at));
        passes.map(|pass| Self { pass, ..self.clone() })
    }

    /// The number of 32-bit words in all its scratch tensors.
    pub fn scratch_len(&self) -> usize {
        self.entry.scratch.iter().map(|it| self.geometry.words(it)).sum()
    }

    /// The value of an expression over the numbers of [`Call::find_number`], each tensor's `NAME_len`,
    /// and each input's `NAME_offset` and `NAME_stride_AXIS`.
    pub fn size(&self, expression: &str) -> Result<i64, CallError> {
        let others = |name: &str| self.of_passes(name).or_else(|| self.of_views(name));
        let size = self.geometry.size(expression, &others);
        size.map_err(|problem| CallError { op: self.op(), problem })
    }

    /// What only a generated kernel needs: its pass, where a scratch tensor starts, and the code of a dtype.
    fn of_passes(&self, name: &str) -> Option<usize> {
        let (scratch, mut tensors) =
            (&self.entry.scratch, self.entry.inputs.iter().chain(&self.entry.outputs));
        match name.rsplit_once('_') {
            Some((name, "start")) => {
                let before = &scratch[..scratch.iter().position(|it| it.name == name)?];
                Some(before.iter().map(|it| self.geometry.words(it)).sum())
            }
            Some((name, "code")) => {
                let tensor = tensors.find(|it| it.name == name && it.element != Element::Any)?;
                Some(dtype_code(self.dtype_of(tensor)))
            }
            _ => (name == "pass" && self.entry.is_in_passes()).then_some(self.pass),
        }
    }
}
