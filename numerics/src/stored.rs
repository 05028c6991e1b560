//! Calls on inputs as users hold them: in any dtype, and not yet broadcast.

use std::collections::BTreeMap;

use congruence_schema::{Attributes, Dtype, Op};

use crate::tensor::{index_of, poison, strides};
use crate::{Call, CallError, Signature, Tensor, element_count};

impl Call {
    /// As [`Call::new`], for inputs of any float dtype and indices of any integer dtype. The
    /// operands of `add`, `mul` and `div` broadcast, a product's `a` may have leading axes,
    /// and attention's mask may be boolean.
    pub fn of_stored(
        op: Op,
        mut inputs: BTreeMap<String, Tensor>,
        attributes: &Attributes,
    ) -> Result<Self, CallError> {
        let refuse = |problem| CallError { op, problem };
        if let Op::Add | Op::Mul | Op::Div = op {
            broadcast(&mut inputs).map_err(refuse)?;
        }
        if let (Op::Matmul | Op::FusedMatmulBiasRelu, Some(a)) = (op, inputs.get_mut("a"))
            && let [_, _, .., k] = *a.shape()
            && k > 0
        {
            *a = a.clone().reshaped(&[a.len() / k, k]).expect("the count is unchanged");
        }
        let mut stored = BTreeMap::new();
        for input in Signature::of(op).inputs {
            let Some(given) = inputs.get_mut(input.name) else { continue };
            if given.dtype() == input.dtype {
                continue;
            }
            let usable = match (given.dtype(), input.name) {
                (Dtype::Bool, "mask") if op == Op::Attention => additive(given),
                (dtype, _) if dtype.is_float() && input.dtype.is_float() => given.cast(input.dtype),
                (dtype, name) if dtype.is_float() || input.dtype.is_float() => {
                    let kind = if dtype.is_float() { "integers" } else { "floats" };
                    return Err(refuse(format!("{name} must hold {kind}, not {dtype}")));
                }
                (_, name) => (given.exactly_as(input.dtype))
                    .ok_or_else(|| refuse(format!("{name} holds an index past 2^31")))?,
            };
            stored.insert(input.name.to_owned(), std::mem::replace(given, usable));
        }
        let mut call = Self::new(op, inputs, attributes)?;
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
            if dtype != Dtype::Float32 {
                let narrow = given.filter(|x| x.dtype() == dtype);
                let narrow = narrow.unwrap_or_else(|| usable.cast(dtype));
                *usable = narrow.cast(Dtype::Float32);
                self.stored.insert((*name).to_owned(), narrow);
            }
        }
        self.dtype = dtype;
        Ok(self)
    }

    /// Whether its op takes one input, and gives each element of it a result of its own.
    pub fn is_unary(&self) -> bool {
        Signature::of(self.op()).inputs.len() == 1 && self.sizes().iter().all(|it| it.0 == "n")
    }

    /// The same unary op and attributes on another input, whose dtype the output takes.
    pub fn on_input(&self, x: Tensor) -> Result<Self, CallError> {
        let (dtype, inputs) = (x.dtype(), [("x".to_owned(), x)].into());
        Self::of_stored(self.op(), inputs, self.attributes())?.stored_as(dtype)
    }

    /// Whether its first two inputs hold only values that a tensor core takes whole.
    pub(crate) fn has_narrow_factors(&self) -> bool {
        let fits = |x: &f32| x.to_bits().trailing_zeros() >= 13;
        self.inputs().take(2).all(|(_, x)| x.as_f32().is_some_and(|x| x.iter().all(fits)))
    }

    /// The inputs in the dtypes that they were given in, in the op's order.
    pub fn stored_inputs(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        self.inputs().map(|(name, usable)| (name, self.stored.get(name).unwrap_or(usable)))
    }
}

impl Tensor {
    /// The same values in another dtype, if it holds them all.
    pub(crate) fn exactly_as(&self, dtype: Dtype) -> Option<Self> {
        let cast = self.cast(dtype);
        let kept = |at: usize| match self.whole(at).zip(cast.whole(at)) {
            Some((before, after)) => before == after,
            None => same_value(self.value(at), cast.value(at)),
        };
        (0..self.len()).all(kept).then_some(cast)
    }
}

/// Equal, or both NaN.
#[inline]
pub(crate) fn same_value(a: f64, b: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan())
}

/// PyTorch's boolean attention mask is true where a key takes part.
fn additive(mask: &Tensor) -> Tensor {
    let values = mask.values().map(|kept| if kept == 0.0 { f32::NEG_INFINITY } else { 0.0 });
    Tensor::from_f32(mask.shape(), values.collect()).expect("the shape is unchanged")
}

/// Repeats each operand along the axes that it lacks, by NumPy's rules.
fn broadcast(operands: &mut BTreeMap<String, Tensor>) -> Result<(), String> {
    let rank = operands.values().map(|operand| operand.shape().len()).max().unwrap_or(0);
    let padded = |x: &Tensor| [&vec![1; rank - x.shape().len()], x.shape()].concat();
    let shapes: Vec<Vec<usize>> = operands.values().map(padded).collect();
    let longest = |axis: usize| shapes.iter().map(|shape| shape[axis]).max().unwrap_or(1);
    let whole: Vec<usize> = (0..rank).map(longest).collect();
    let count = element_count(&whole).map_err(|error| error.to_string())?;
    for (operand, shape) in operands.values_mut().zip(&shapes) {
        if shape.iter().zip(&whole).any(|(length, full)| length != full && *length != 1) {
            return Err(format!("the shapes {shapes:?} do not broadcast"));
        }
        if operand.shape() != whole {
            let steps = strides(shape);
            let source = |at| {
                let axes = index_of(at, &whole).into_iter().zip(shape).zip(&steps);
                axes.map(|((index, length), step)| index % length * step).sum()
            };
            let bits = (0..count).map(|at| operand.bits(source(at)));
            *operand = Tensor::from_bits(operand.dtype(), &whole, bits).expect("counted above");
        }
    }
    Ok(())
}
