//! Calls on inputs as users hold them: in any dtype, and not yet broadcast.

use std::collections::BTreeMap;

use congruence_schema::{Attributes, Dtype};

use super::{Call, CallError, Op};
use crate::Tensor;
use crate::ir::Element;
use crate::tensor::{poison, saturating_bits};

impl Call {
    /// As [`Call::new`], for inputs of any float dtype and indices of any integer dtype. Operands
    /// broadcast as in PyTorch, and attention's mask may be boolean.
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
        inputs: BTreeMap<String, Tensor>,
        attributes: &Attributes,
        sizes: &[(String, usize)],
    ) -> Result<Self, CallError> {
        let call = Self::unchecked(op, inputs, attributes, sizes).and_then(Self::checked);
        call.map_err(|problem| CallError { op, problem })
    }

    /// The same, whatever the values of its inputs.
    pub(crate) fn unchecked(
        op: Op,
        mut inputs: BTreeMap<String, Tensor>,
        attributes: &Attributes,
        sizes: &[(String, usize)],
    ) -> Result<Self, String> {
        let (entry, mut attributes) = (op.entry(), attributes.clone());
        (entry.definition.prepare)(&mut inputs)?;
        let mut stored = BTreeMap::new();
        for input in entry.inputs.iter().filter(|input| input.element != Element::Any) {
            let (name, held) = (input.name, input.element.held_as());
            let Some(given) = inputs.get_mut(name) else { continue };
            if let Element::Chosen(attribute) = input.element {
                let known = entry.definition.attributes.iter().find(|it| it.name == attribute);
                let value =
                    attributes.get(attribute).cloned().unwrap_or(given.dtype().as_str().into());
                let value = known.expect("it has the attribute").kind.accept(&value);
                let value = value
                    .map_err(|want| format!("{name} must be {want}, not {}", given.dtype()))?;
                attributes.insert(attribute.to_owned(), value);
            }
            if input.element == Element::Float && name == "mask" && op.domain() == "attention" {
                stored.extend(make_additive(given).map(|mask| (name.to_owned(), mask)));
            }
            let wanted = input.element.dtype(Dtype::Float32, &attributes);
            let converted = converted(name, given, wanted, wanted == held)?;
            if wanted != held {
                let kept = converted.unwrap_or_else(|| given.clone());
                *given = kept.cast(held);
                stored.insert(name.to_owned(), kept);
            } else if let Some(usable) = converted {
                stored.insert(name.to_owned(), std::mem::replace(given, usable));
            }
        }
        let mut call = Self::bind(op, inputs, &attributes, sizes)?;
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
        let specs = &self.entry.inputs;
        let is_narrowed =
            |name| specs.iter().any(|it| it.name == name && it.element == Element::Float);
        for (name, usable) in self.inputs.iter_mut().filter(|(name, _)| is_narrowed(*name)) {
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

    /// Whether its op takes one input, and gives each element of it a result of its own. An op with no
    /// formula is taken to, if its output has the dtype and the shape of its one input.
    pub fn is_unary(&self) -> bool {
        let (_, x) = &self.inputs[0];
        let is_alike = || (x.dtype(), x.shape()) == (self.output_dtype(), self.output_shape());
        let (inputs, outputs) = (self.entry.inputs.len(), self.entry.outputs.len());
        (inputs, outputs) == (1, 1)
            && if self.entry.has_formula() { self.entry.is_unary() } else { is_alike() }
    }

    /// The same unary op and attributes on another input, whose dtype the output takes.
    pub fn on_input(&self, x: Tensor) -> Result<Self, CallError> {
        let (name, own) = &self.inputs[0];
        let is_plain = self.stored.is_empty() && self.views.is_empty() && self.retyped.is_empty();
        if is_plain && (x.dtype(), x.dtype(), x.shape()) == (self.dtype, own.dtype(), own.shape()) {
            // Its sizes stand, and a sweep would spend a twentieth of its time on binding them again.
            let call = Self { inputs: vec![(name, x)], ..self.clone() };
            (self.entry.definition.check)(&call)
                .map_err(|problem| CallError { op: self.op(), problem })?;
            return Ok(call);
        }
        let (dtype, inputs) = (x.dtype(), [(self.inputs[0].0.to_owned(), x)].into());
        let sizes =
            Vec::from_iter(self.sizes().iter().map(|&(name, size)| (name.to_owned(), size)));
        Self::with_sizes(self.op(), inputs, self.attributes(), &sizes)?.stored_as(dtype)
    }

    /// The inputs in the dtypes that they were given in, in the op's order.
    pub fn stored_inputs(&self) -> impl Iterator<Item = (&'static str, &Tensor)> {
        self.inputs().map(|(name, usable)| (name, self.stored.get(name).unwrap_or(usable)))
    }
}

impl Op {
    /// The most that an input grows to when these broadcast, as a shape. A server asks before it makes a call.
    pub fn broadcast_extent(self, inputs: &BTreeMap<String, Tensor>) -> Vec<usize> {
        let kept = match self.as_str() {
            _ if self.entry().is_elementwise() => 0,
            "matmul" => 2,
            _ => return Vec::new(),
        };
        let length =
            |back| inputs.values().filter_map(|x| x.shape().iter().nth_back(back)).max().copied();
        let matrix = inputs.values().map(|x| x.shape().iter().rev().take(kept).product()).max();
        let mut extent = Vec::from_iter(
            matrix.filter(|_| kept > 0).into_iter().chain((kept..).map_while(length)),
        );
        extent.reverse();
        extent
    }
}

/// An input in the dtype that kernels take it in, unless it has that.
fn converted(
    name: &str,
    given: &Tensor,
    wanted: Dtype,
    may_round: bool,
) -> Result<Option<Tensor>, String> {
    Ok(Some(match given.dtype() {
        dtype if dtype == wanted => return Ok(None),
        dtype if dtype.is_float() && wanted.is_float() && may_round => given.cast(wanted),
        _ if wanted == Dtype::Bool => {
            let bits = given.values().map(|x| saturating_bits(wanted, x));
            Tensor::from_bits(wanted, given.shape(), bits).map_err(|error| error.to_string())?
        }
        // NumPy has no fp8, so its bits are saved as bytes.
        Dtype::Uint8 | Dtype::Int8 if wanted.is_float() && wanted.size() == 1 => {
            given.reread_as(wanted)
        }
        dtype if dtype.is_float() != wanted.is_float() => {
            let kind = if dtype.is_float() { "integers" } else { "floats" };
            return Err(format!("{name} must hold {kind}, not {dtype}"));
        }
        _ => given.exactly_as(wanted).ok_or_else(|| match wanted {
            Dtype::Int32 => format!("{name} holds a value past 2^31"),
            _ => format!("{name} holds a value that {wanted} does not have"),
        })?,
    }))
}

/// PyTorch's boolean attention mask is true where a key takes part. This gives back such a mask.
fn make_additive(mask: &mut Tensor) -> Option<Tensor> {
    (mask.dtype() == Dtype::Bool).then_some(())?;
    let values = mask.values().map(|kept| if kept == 0.0 { f32::NEG_INFINITY } else { 0.0 });
    let additive = Tensor::from_f32(mask.shape(), values.collect()).ok()?;
    Some(std::mem::replace(mask, additive))
}
