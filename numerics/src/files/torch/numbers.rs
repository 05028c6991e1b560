//! Python's numbers, and regular lists of them, as tensors.

use congruence_schema::Dtype;

use super::pickle::{Id, Node};
use crate::Tensor;
use crate::files::brackets::Nest;

#[derive(Clone, Copy)]
enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
}

/// The tensor that this node spells, if it does. Each node that is looked at takes one of `budget`.
pub(super) fn tensor(nodes: &[Node], id: Id, budget: &mut usize) -> Option<Tensor> {
    let (mut nest, mut numbers) = (Nest::default(), Vec::new());
    flatten(nodes, id, &mut nest, &mut numbers, budget)?;
    of_numbers(&nest.shape(), &numbers)
}

/// The same for the items of a set, in order of value, since equal sets may be saved in any order.
pub(super) fn set(nodes: &[Node], items: &[Id], budget: &mut usize) -> Option<Tensor> {
    *budget = budget.saturating_sub(items.len());
    let numbers = items.iter().map(|&item| Number::of(&nodes[item]));
    let mut numbers: Vec<Number> = numbers.collect::<Option<_>>()?;
    numbers.sort_by(|a, b| a.float().total_cmp(&b.float()).then(a.whole().cmp(&b.whole())));
    of_numbers(&[numbers.len()], &numbers)
}

fn flatten(
    nodes: &[Node],
    id: Id,
    nest: &mut Nest,
    numbers: &mut Vec<Number>,
    budget: &mut usize,
) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    let Node::Sequence(items) = &nodes[id] else {
        numbers.push(Number::of(&nodes[id])?);
        return nest.number().then_some(());
    };
    nest.open().then_some(())?;
    items.iter().try_for_each(|&item| flatten(nodes, item, nest, numbers, budget))?;
    nest.close().then_some(())
}

fn of_numbers(shape: &[usize], numbers: &[Number]) -> Option<Tensor> {
    let all = |holds: fn(i128) -> bool| numbers.iter().all(|it| it.whole().is_some_and(holds));
    let dtype = if numbers.iter().all(|it| matches!(it, Number::Bool(_))) && !numbers.is_empty() {
        Dtype::Bool
    } else if all(|whole| i64::try_from(whole).is_ok()) {
        Dtype::Int64
    } else if all(|whole| u64::try_from(whole).is_ok()) {
        Dtype::Uint64
    } else {
        // In `(step, loss)` the step would get a tolerance, and set the scale of the loss's. A bare
        // 0 or 1 among floats is only what `max(0, x)` leaves.
        let is_float = |it: &Number| it.whole().is_none_or(|whole| (-1..=1).contains(&whole));
        let values = numbers.iter().map(|it| is_float(it).then(|| it.float()));
        return Tensor::from_f64(shape, values.collect::<Option<_>>()?).ok();
    };
    Tensor::from_bits(dtype, shape, numbers.iter().filter_map(|it| Some(it.whole()? as u64))).ok()
}

impl Number {
    fn of(node: &Node) -> Option<Self> {
        match *node {
            Node::Bool(value) => Some(Self::Bool(value)),
            Node::Int(value) => Some(Self::Int(value)),
            Node::Float(value) => Some(Self::Float(value)),
            _ => None,
        }
    }

    fn whole(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            Self::Float(_) => None,
        }
    }

    fn float(self) -> f64 {
        match self {
            Self::Float(value) => value,
            _ => self.whole().unwrap_or_default() as f64,
        }
    }
}
