//! Calls on inputs as users hold them: in any dtype, and not yet broadcast.

use std::collections::BTreeMap;

use congruence_schema::{Attributes, Dtype};

use super::{Call, CallError, Op};
use crate::Tensor;
use crate::ir::Element;
use crate::tensor::poison;

impl Call {
    /// As [`Call::new`], for inputs of any float dtype and indices of any integer dtype. The
    /// operands of `add`, `mul` and `div` broadcast, a product's `a` may have leading axes,
    /// and attention's mask may be boolean.
    pub fn of_stored(
        op: Op,
        inputs: BTreeMap<String, Tensor>,
        attributes: &Attributes,
    ) -> Result<Self, CallError> {
        Self::with_sizes(op, inputs, attributes, &[])
    }

    /// The same, with the values of some sizes. An op with no formula may have sizes that no shape shows.
    pub fn with_sizes(
        op: Op,
        mut inputs: BTreeMap<String, Tensor>,
        attributes: &Attributes,
        sizes: &[(String, usize)],
    ) -> Result<Self, CallError> {
        let (refuse, entry) = (|problem| CallError { op, problem }, op.entry());
        (entry.definition.prepare)(&mut inputs).map_err(refuse)?;
        let mut stored = BTreeMap::new();
        for input in entry.inputs.iter().filter(|input| input.element != Element::Any) {
            let (name, wanted) = (input.name, input.element.dtype(Dtype::Float32));
            let Some(given) = inputs.get_mut(name).filter(|it| it.dtype() != wanted) else {
                continue;
            };
            let usable = match given.dtype() {
                Dtype::Bool if op == Op::Attention && name == "mask" => additive(given),
                dtype if dtype.is_float() && wanted.is_float() => given.cast(wanted),
                dtype if dtype.is_float() || wanted.is_float() => {
                    let kind = if dtype.is_float() { "integers" } else { "floats" };
                    return Err(refuse(format!("{name} must hold {kind}, not {dtype}")));
                }
                _ => given
                    .exactly_as(wanted)
                    .ok_or_else(|| refuse(format!("{name} holds an index past 2^31")))?,
            };
            stored.insert(name.to_owned(), std::mem::replace(given, usable));
        }
        let mut call = Self::bind(op, inputs, attributes, sizes).map_err(refuse)?;
        call.stored = stored;
        Ok(call)
    }

    /// The same call with its float inputs rounded to float32, float16 or bfloat16, and its output
    /// stored so too. The arithmetic between them stays f32.
    pub fn stored_as(mut self, dtype: Dtype) -> Result<Self, CallError> {
        if poison(dtype).is_none() {
            let problem = format!("a kernel stores float32, float16 or bfloat16, not {dtype}");
            return Err(CallError { op: self.op(), problem });
        }
        for (name, usable) in self.inputs.iter_mut().filter(|(_, x)| x.dtype().is_float()) {
            let given = self.stored.remove(*name);
            let is_narrowed =
                self.entry.inputs.iter().any(|it| it.name == *name && it.element == Element::Float);
            if dtype != Dtype::Float32 && is_narrowed {
                let narrow = given.filter(|x| x.dtype() == dtype);
                let narrow = narrow.unwrap_or_else(|| usable.cast(dtype));
                *usable = narrow.cast(Dtype::Float32);
                self.stored.insert((*name).to_owned(), narrow);
            }
        }
        self.dtype = dtype;
        Ok(self)
    }

    /// Whether its op takes one input, and gives each element of it a result of its own. An op with no
    /// formula is taken to, if its output has the dtype and the shape of its one input.
    pub fn is_unary(&self) -> bool {
        let (_, x) = &self.inputs[0];
        let is_alike = || (x.dtype(), x.shape()) == (self.output_dtype(), self.output_shape());
        let (inputs, outputs) = (self.entry.inputs.len(), self.entry.outputs.len());
        (inputs, outputs) == (1, 1)
            && if self.entry.has_formula() { self.entry.is_elementwise() } else { is_alike() }
    }

    /// The same unary op and attributes on another input, whose dtype the output takes.
    pub fn on_input(&self, x: Tensor) -> Result<Self, CallError> {
        let (dtype, inputs) = (x.dtype(), [(self.inputs[0].0.to_owned(), x)].into());
        let sizes =
            Vec::from_iter(self.sizes().iter().map(|&(name, size)| (name.to_owned(), size)));
        Self::with_sizes(self.op(), inputs, self.attributes(), &sizes)?.stored_as(dtype)
    }

    /// Whether its first two inputs hold only values that a tensor core takes whole.
    pub(crate) fn has_narrow_factors(&self) -> bool {
        let fits = |x: &f32| x.to_bits().trailing_zeros() >= 13;
        self.inputs().take(2).all(|(_, x)| x.as_f32().is_some_and(|x| x.iter().all(fits)))
    }

    /// Each of the op's inputs in order, as a kernel takes it, unless it was left out.
    pub fn kernel_inputs(&self) -> impl Iterator<Item = (&'static str, Option<&Tensor>)> {
        self.entry.inputs.iter().map(|input| {
            let dtype = input.element.dtype(self.dtype);
            let stored = self.stored.get(input.name).filter(|x| x.dtype() == dtype);
            (input.name, stored.or(self.input(input.name)))
        })
    }

    /// Those of them that were given.
    pub fn given_to_kernels(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        self.kernel_inputs().filter_map(|(name, tensor)| Some((name, tensor?)))
    }

    /// The inputs in the dtypes that they were given in, in the op's order.
    pub fn stored_inputs(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        self.inputs().map(|(name, usable)| (name, self.stored.get(name).unwrap_or(usable)))
    }
}

/// PyTorch's boolean attention mask is true where a key takes part.
fn additive(mask: &Tensor) -> Tensor {
    let values = mask.values().map(|kept| if kept == 0.0 { f32::NEG_INFINITY } else { 0.0 });
    Tensor::from_f32(mask.shape(), values.collect()).expect("the shape is unchanged")
}
