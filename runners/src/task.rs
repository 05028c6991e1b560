//! What one run of a kernel is given: a call of an op in the catalogue, or of one outside it.

use std::collections::BTreeSet;
use std::sync::Mutex;

use congruence_numerics::{Call, Signature, Tensor};
use congruence_schema::{Attributes, Dtype, Value};

/// An op's inputs, attributes and sizes, and the form of its output.
pub trait Task: Sync {
    /// The op's name.
    fn op_name(&self) -> &str;

    /// The call, if the op is in the catalogue.
    fn known(&self) -> Option<&Call>;

    /// Each of the op's inputs in order, as a kernel takes it, unless it was left out.
    fn slots(&self) -> Vec<(&'static str, Option<&Tensor>)>;

    /// Every attribute.
    fn attributes(&self) -> &Attributes;

    /// The named sizes.
    fn sizes(&self) -> &[(&'static str, usize)];

    /// The output's dtype.
    fn dtype(&self) -> Dtype;

    /// The output's shape.
    fn output_shape(&self) -> &[usize];

    /// A size or a whole attribute. A switch is 0 or 1, and a choice its place in the list.
    fn find_number(&self, name: &str) -> Option<usize>;

    /// The inputs that were given.
    fn given(&self) -> Vec<(&'static str, &Tensor)> {
        self.slots().into_iter().filter_map(|(name, tensor)| Some((name, tensor?))).collect()
    }
}

impl Task for Call {
    fn op_name(&self) -> &str {
        self.op().as_str()
    }

    fn known(&self) -> Option<&Call> {
        Some(self)
    }

    /// Floats are in the call's dtype, and indices are int32.
    fn slots(&self) -> Vec<(&'static str, Option<&Tensor>)> {
        let stored = |name| self.stored_inputs().find(|it| it.0 == name).map(|it| it.1);
        let taken = |name| stored(name).filter(|x| x.dtype() == self.dtype()).or(self.input(name));
        Signature::of(self.op())
            .inputs
            .iter()
            .map(|input| (input.name, taken(input.name)))
            .collect()
    }

    fn attributes(&self) -> &Attributes {
        self.attributes()
    }

    fn sizes(&self) -> &[(&'static str, usize)] {
        self.sizes()
    }

    fn dtype(&self) -> Dtype {
        self.dtype()
    }

    fn output_shape(&self) -> &[usize] {
        self.output_shape()
    }

    fn find_number(&self, name: &str) -> Option<usize> {
        self.find_number(name)
    }
}

/// A call of an op outside the catalogue. Only another kernel can say what it should give.
#[derive(Debug, Clone)]
pub struct Foreign {
    op: String,
    inputs: Vec<(&'static str, Tensor)>,
    attributes: Attributes,
    sizes: Vec<(&'static str, usize)>,
    dtype: Dtype,
    output_shape: Vec<usize>,
}

impl Foreign {
    /// From its parts. The inputs may have any dtypes.
    pub fn new(
        op: String,
        inputs: Vec<(String, Tensor)>,
        attributes: Attributes,
        sizes: impl IntoIterator<Item = (String, usize)>,
        (dtype, output_shape): (Dtype, Vec<usize>),
    ) -> Self {
        let inputs = inputs.into_iter().map(|(name, tensor)| (lasting(name), tensor)).collect();
        let sizes = sizes.into_iter().map(|(name, size)| (lasting(name), size)).collect();
        Self { op, inputs, attributes, sizes, dtype, output_shape }
    }

    /// The same task on another first input, of the same shape.
    #[must_use]
    pub fn on_input(&self, x: Tensor) -> Self {
        let inputs = self.inputs.first().map(|&(name, _)| (name, x)).into_iter();
        Self { inputs: inputs.chain(self.inputs.iter().skip(1).cloned()).collect(), ..self.clone() }
    }
}

impl Task for Foreign {
    fn op_name(&self) -> &str {
        &self.op
    }

    fn known(&self) -> Option<&Call> {
        None
    }

    fn slots(&self) -> Vec<(&'static str, Option<&Tensor>)> {
        self.inputs.iter().map(|(name, tensor)| (*name, Some(tensor))).collect()
    }

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn sizes(&self) -> &[(&'static str, usize)] {
        &self.sizes
    }

    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    fn find_number(&self, name: &str) -> Option<usize> {
        match self.attributes.get(name) {
            Some(&Value::Bool(on)) => Some(on.into()),
            Some(&Value::Whole(whole)) => Some(whole as usize),
            _ => self.sizes.iter().find_map(|&(known, size)| (known == name).then_some(size)),
        }
    }
}

/// A name that lasts as the catalogue's do. Each distinct one is kept once, and a config has few.
fn lasting(name: String) -> &'static str {
    static KEPT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let name = kept.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
    kept.insert(name);
    name
}
