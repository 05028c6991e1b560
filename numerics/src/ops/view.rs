//! Inputs that are not contiguous: views of a larger or smaller storage.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Call;
use super::geometry::Sizes;
use crate::tensor::{strided_places, strides};
use crate::{Format, Tensor};

/// Where an input's elements lie. Offsets and strides count elements.
#[derive(Debug, Clone)]
pub struct View {
    /// The place of its first element.
    pub offset: usize,
    /// The step along each axis.
    pub strides: Vec<usize>,
    /// A flat tensor, with NaN wherever no element lies.
    pub storage: Tensor,
}

impl View {
    /// Lays out a tensor of floats. Of the elements that share a place, the last stays.
    pub(crate) fn of(tensor: &Tensor, offset: usize, strides: Vec<usize>) -> Self {
        let places = Vec::from_iter(strided_places(tensor.shape().to_vec(), strides.clone()));
        let len = offset + places.last().map_or(0, |last| last + 1);
        let mut bits = vec![Format::of(tensor.dtype()).map_or(0, |it| it.encode(f64::NAN)); len];
        places
            .into_iter()
            .enumerate()
            .for_each(|(at, place)| bits[offset + place] = tensor.bits(at));
        let storage = Tensor::from_bits(tensor.dtype(), &[len], bits);
        Self { offset, strides, storage: storage.expect("a case is far within the size limit") }
    }

    /// The tensor of this shape that it shows, unless it reaches past its storage.
    pub fn gathered(&self, shape: &[usize]) -> Option<Tensor> {
        (shape.len() == self.strides.len() && crate::element_count(shape).is_ok()).then_some(())?;
        let bits = |place: usize| {
            Some(self.offset + place)
                .filter(|&at| at < self.storage.len())
                .map(|at| self.storage.bits(at))
        };
        let bits: Option<Vec<u64>> =
            strided_places(shape.to_vec(), self.strides.clone()).map(bits).collect();
        Tensor::from_bits(self.storage.dtype(), shape, bits?).ok()
    }
}

impl Call {
    /// How an input lies, unless it is contiguous.
    pub fn view(&self, input: &str) -> Option<&View> {
        self.views.get(input)
    }

    /// The same call, with these views of its inputs for a kernel to take.
    #[must_use]
    pub fn with_views(self, views: BTreeMap<String, View>) -> Self {
        Self { views, ..self }
    }

    /// The same call with none.
    pub fn contiguous(&self) -> Cow<'_, Self> {
        if self.views.is_empty() {
            Cow::Borrowed(self)
        } else {
            Cow::Owned(self.clone().with_views([].into()))
        }
    }

    /// Each axis that the op gives an input, with those of the tensor that it stands for.
    pub(crate) fn named_axes(&self, input: &str) -> Option<Vec<(&'static str, Range<usize>)>> {
        let (inputs, rank) = (&self.entry.inputs, self.input(input)?.shape().len());
        let spec = inputs.iter().find(|it| it.name == input)?;
        let Some(axes) = Sizes::new(self.entry, self.attributes()).axes(spec) else {
            return Some((0..rank).map(|axis| ("", axis..axis + 1)).collect());
        };
        let (spare, mut start) = (rank + 1 - axes.len(), 0);
        let span = |axis: &crate::ir::Axis| {
            let first = start;
            start += if axis.is_many { spare } else { 1 };
            (axis.size, first..start)
        };
        Some(axes.iter().map(span).collect())
    }

    /// `NAME_offset`, or `NAME_stride_AXIS` with the name or the number of one of the op's axes.
    pub(super) fn of_views(&self, name: &str) -> Option<usize> {
        let is_input = |name: &str| self.entry.inputs.iter().any(|it| it.name == name);
        if let Some(input) = name.strip_suffix("_offset").filter(|it| is_input(it)) {
            return Some(self.view(input).map_or(0, |view| view.offset));
        }
        let (input, axis) = name.split_once("_stride_").filter(|it| is_input(it.0))?;
        let Some(axes) = self.named_axes(input) else { return Some(0) };
        let (_, span) = axes
            .iter()
            .find(|it| it.0 == axis)
            .or_else(|| axes.get(axis.parse::<usize>().ok()?))?;
        let shape = self.shape(input);
        let steps = self.view(input).map_or_else(|| strides(shape), |view| view.strides.clone());
        // An axis that stands for none has one place, and steps over the whole tensor.
        Some(span.clone().last().map_or(shape[span.start..].iter().product(), |last| steps[last]))
    }
}
