//! Which op of the catalogue a function is, going by its true result.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use congruence_schema::{Attributes, Dtype, Value};

use crate::compare::gap;
use crate::ir::{Element, TensorSpec};
use crate::{Attribute, Call, Kind, Library, Op, Tensor};

/// The relative RMS distance within which two truths are one function. Attributes are rounded to f32.
const SAME: f64 = 3e-7;

/// An op's f32 reference is at least this near to its truth, and is far cheaper.
const NEAR: f64 = 1e-2;

/// The most settings of one op's attributes that are tried.
const MAX_SETTINGS: usize = 256;

/// The most operations of a call that is tried.
const MAX_WORK: usize = 1 << 32;

/// The same for what must be computed to rule a call out.
const MAX_WORK_AT_ONCE: usize = 1 << 24;

/// The same for all the orders and settings of one op together.
const MAX_WORK_OF_AN_OP: usize = 1 << 26;

impl Call {
    /// The call of a built-in op on all of these inputs, in any order, whose first output has this true
    /// value. An attribute may have its default, or one of the `numbers` that the function was seen to use.
    pub fn recognise(inputs: &[Tensor], truth: &Tensor, numbers: &[f64]) -> Option<Self> {
        // Many ops can give their input back, as a clamp without limits does, so that shows none.
        let is_copied = |x: &Tensor| {
            x.len() == truth.len()
                && (0..x.len()).all(|at| gap(x.value(at), truth.value(at)) == 0.0)
        };
        if inputs.iter().any(is_copied) {
            return None;
        }
        let widened = |x: &Tensor| match x.dtype().is_float() && x.dtype() != Dtype::Float32 {
            true => x.cast(Dtype::Float32).into_shared(),
            false => x.clone().into_shared(),
        };
        let wide = Vec::from_iter(inputs.iter().map(widened));
        let bind = |op, order: &[(&str, usize)], inputs: &[Tensor], attributes: &Attributes| {
            let named = order.iter().map(|&(name, at)| (name.to_owned(), inputs[at].clone()));
            Self::of_stored(op, BTreeMap::from_iter(named), attributes).ok()
        };
        let mut found = Vec::new();
        let rank = inputs.iter().map(|x| x.shape().len()).max().unwrap_or(0);
        let gives_floats = |op: &&Op| op.signature().outputs[0].element == Element::Float;
        for &op in Op::all().iter().filter(|op| op.is_in_pytorch()).filter(gives_floats) {
            let settings = LazyCell::new(|| settings(op, numbers, rank));
            let mut budget = MAX_WORK_OF_AN_OP;
            for order in orders(op.signature().inputs, inputs, &Vec::from_iter(0..inputs.len())) {
                for attributes in &*settings {
                    let call = bind(op, &order, &wide, attributes);
                    let distance = call.and_then(|call| call.distance_of_a_row(truth, &mut budget));
                    found.extend(distance.map(|it| (it, op, order.clone(), attributes.clone())));
                }
            }
        }
        // Of those that fit as well, the first in the catalogue and with the most defaults.
        found.sort_by(|a, b| a.0.max(SAME / 8.0).total_cmp(&b.0.max(SAME / 8.0)));
        let calls =
            found.iter().take(8).filter_map(|(_, op, order, it)| bind(*op, order, inputs, it));
        calls.into_iter().find(|call| call.distance(truth, 0) <= SAME)
    }

    /// The distance on as little of the output as can be computed by itself, if that is the same.
    fn distance_of_a_row(&self, truth: &Tensor, budget: &mut usize) -> Option<f64> {
        let len = self.output_shape().iter().product::<usize>();
        (len == truth.len() && self.output_dtype().is_float() && self.work() <= MAX_WORK)
            .then_some(())?;
        let alone = self.row_alone().filter(|_| self.work() > 1 << 16);
        let (call, start) = alone.as_ref().map_or((self, 0), |(row, part)| (row, part.start));
        (call.work() <= MAX_WORK_AT_ONCE).then_some(())?;
        *budget = budget.checked_sub(call.work())?;
        (relative_distance(call.reference().values(), truth, start) <= NEAR).then_some(())?;
        Some(call.distance(truth, start)).filter(|&distance| distance <= SAME)
    }

    fn distance(&self, truth: &Tensor, start: usize) -> f64 {
        relative_distance(self.truth(Library::Standard).iter().map(|it| it.value), truth, start)
    }
}

/// From the stretch of `truth` that begins at `start`.
fn relative_distance(values: impl Iterator<Item = f64>, truth: &Tensor, start: usize) -> f64 {
    let (mut gaps, mut sizes) = (0.0, 0.0);
    for (x, due) in values.zip((start..).map(|at| truth.value(at))) {
        gaps += gap(x, due).powi(2);
        sizes += if due.is_finite() { due * due } else { 0.0 };
    }
    if gaps == 0.0 { 0.0 } else { (gaps / sizes).sqrt() }
}

/// Every way to give all of some tensors to an op's inputs, as far as their dtypes and ranks allow.
pub(super) fn orders(
    specs: &'static [TensorSpec],
    all: &[Tensor],
    left: &[usize],
) -> Vec<Vec<(&'static str, usize)>> {
    let Some((spec, later)) = specs.split_first().filter(|_| left.len() <= specs.len()) else {
        return Vec::from_iter(left.is_empty().then(Vec::new));
    };
    let fits = |x: &Tensor| {
        let is_its_kind = match spec.element {
            Element::Float => x.dtype().is_float() || ["mask", "a", "b", "x"].contains(&spec.name),
            Element::Fixed(dtype) => {
                dtype.is_float() == x.dtype().is_float() || x.dtype().size() == 1
            }
            _ => x.dtype().size() == 1,
        };
        let fixed = spec.each_axis().filter(|axis| !axis.is_many).count();
        // An op may fold or add axes of a matrix, and of nothing larger.
        is_its_kind
            && (fixed <= 2
                || x.shape().len() == fixed
                || (x.shape().len() > fixed && fixed < spec.each_axis().count()))
    };
    let mut orders_so_far = Vec::new();
    for &at in left.iter().filter(|&&at| fits(&all[at])) {
        let others = Vec::from_iter(left.iter().copied().filter(|&other| other != at));
        orders_so_far.extend(
            orders(later, all, &others).into_iter().map(|it| [vec![(spec.name, at)], it].concat()),
        );
    }
    orders_so_far.extend(if spec.optional { orders(later, all, left) } else { Vec::new() });
    orders_so_far
}

/// The combinations of values that are worth a try, those with the fewest first.
fn settings(op: Op, numbers: &[f64], rank: usize) -> Vec<Attributes> {
    let mut all = vec![Attributes::new()];
    // Each rare number, such as a window or a soft cap, would multiply the settings.
    let is_common = |it: &&Attribute| {
        matches!(it.kind, Kind::Axis { .. } | Kind::Switch { .. })
            || !op.entry().definition.quiet.contains(&it.name)
    };
    for Attribute { name, kind } in op.signature().attributes.iter().filter(is_common) {
        let numbers = numbers.iter().copied();
        let is_whole = |x: &f64| f64::from(*x as u32) == *x;
        let values: Vec<Value> = match *kind {
            Kind::Switch { default } => vec![(!default).into()],
            Kind::Choice(words) => words[1..].iter().map(|&word| word.into()).collect(),
            Kind::SwitchOr(words) => {
                [true.into()].into_iter().chain(words.iter().map(|&word| word.into())).collect()
            }
            Kind::Axis { .. } => (0..rank as u32).map(Value::from).collect(),
            Kind::Whole { .. } | Kind::PerAxis { .. } => {
                numbers.filter(is_whole).map(|x| Value::from(x as u32)).collect()
            }
            // A library may put half of the scale on each factor.
            Kind::InverseRoot(_) => {
                numbers.filter(|x| !is_whole(x)).flat_map(|x| [x, x * x]).map(Value::from).collect()
            }
            _ => numbers.map(Value::from).collect(),
        };
        let values = values.into_iter().filter(|value| kind.accept(value).is_ok());
        let with = |value: Value| {
            let given = all.iter().cloned();
            given.map(move |it| {
                it.into_iter().chain([((*name).to_owned(), value.clone())]).collect()
            })
        };
        all.extend(Vec::from_iter(values.flat_map(with)));
        all.sort_by_key(Attributes::len);
        all.truncate(MAX_SETTINGS);
    }
    all
}
