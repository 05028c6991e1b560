//! A call along any axis is the same call along the last, on tensors that have that axis moved there.

use super::Call;
use crate::Tensor;
use crate::tensor::{moved, moved_places};

impl Call {
    /// The axis that it works along, and the last, if those differ.
    pub(crate) fn inner_axis(&self) -> Option<(usize, usize)> {
        let axis = self.find_number("axis").filter(|_| self.entry.has_axis())?;
        Some((axis, self.first_input().shape().len() - 1)).filter(|(axis, last)| axis < last)
    }

    /// The same call along the last axis, unless it is that.
    pub(crate) fn along_last(&self) -> Option<Self> {
        let ((axis, last), specs) = (self.inner_axis()?, &self.entry.inputs);
        let turned = |name: &str, x: &Tensor| match specs.iter().find(|it| it.name == name) {
            Some(spec) if spec.has_rows() => x.with_axis_moved(axis, last),
            Some(spec) if spec.axes.is_none() => {
                let whole = x.broadcast_to(self.first_input().shape());
                whole.expect("the first input has that shape").with_axis_moved(axis, last)
            }
            _ => x.clone(),
        };
        let mut given = self.given.clone();
        given.insert("axis".to_owned(), (last as u32).into());
        let inputs = self.inputs().map(|(name, x)| (name, turned(name, x))).collect();
        let mut call = self.changed(inputs, &given).expect("it has the same sizes");
        call.stored.iter_mut().for_each(|(name, x)| *x = turned(name, x));
        Some(call)
    }

    /// Where that call has each element of one of this one's outputs.
    pub(crate) fn places_along_last(&self, output: usize) -> Vec<usize> {
        let shape = &self.geometry.outputs[output];
        match self.inner_axis().filter(|_| self.entry.outputs[output].has_rows()) {
            Some((axis, last)) => moved_places(&moved(shape, axis, last), last, axis).collect(),
            None => (0..shape.iter().product()).collect(),
        }
    }

    /// Something for each element of its output, from the same for that call's.
    pub(crate) fn moved_back<T: Copy>(&self, along_last: &[T]) -> Vec<T> {
        self.places_along_last(self.output).into_iter().map(|at| along_last[at]).collect()
    }

    /// One of its outputs, as that call would give it.
    pub(crate) fn output_along_last(&self, output: &Tensor) -> Tensor {
        let shaped =
            output.clone().reshaped(self.output_shape()).expect("it is an output of the call");
        match self.inner_axis().filter(|_| self.entry.outputs[self.output].has_rows()) {
            Some((axis, last)) => shaped.with_axis_moved(axis, last),
            None => shaped,
        }
    }
}
