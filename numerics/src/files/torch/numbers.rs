//! Python's numbers, and regular lists of them, as tensors.

use congruence_schema::Dtype;

use super::opcodes::{Id, Node};
use crate::Tensor;
use crate::files::brackets::Nest;

/// The tensor that this node spells, if it does. Each node that is looked at takes one of `budget`.
pub(super) fn tensor(nodes: &[Node], id: Id, budget: &mut usize) -> Option<Tensor> {
    let (mut nest, mut numbers) = (Nest::default(), Vec::new());
    flatten(nodes, id, &mut nest, &mut numbers, budget)?;
    of_numbers(&nest.shape(), &numbers)
}

/// The same for the items of a set, in order of value, since equal sets may be saved in any order.
pub(super) fn set(nodes: &[Node], items: &[Id], budget: &mut usize) -> Option<Tensor> {
    *budget = budget.saturating_sub(items.len());
    let numbers = items.iter().map(|&item| float(&nodes[item]).map(|value| (value, &nodes[item])));
    let mut numbers: Vec<_> = numbers.collect::<Option<_>>()?;
    numbers.sort_by(|a, b| a.0.total_cmp(&b.0).then(whole(a.1).cmp(&whole(b.1))));
    of_numbers(&[numbers.len()], &Vec::from_iter(numbers.iter().map(|it| it.1)))
}

fn flatten<'a>(
    nodes: &'a [Node],
    id: Id,
    nest: &mut Nest,
    numbers: &mut Vec<&'a Node<'a>>,
    budget: &mut usize,
) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    let Node::Sequence(items) = &nodes[id] else {
        numbers.push(float(&nodes[id]).map(|_| &nodes[id])?);
        return nest.number().then_some(());
    };
    nest.open().then_some(())?;
    items.iter().try_for_each(|&item| flatten(nodes, item, nest, numbers, budget))?;
    nest.close().then_some(())
}

fn of_numbers(shape: &[usize], numbers: &[&Node]) -> Option<Tensor> {
    let all = |holds: fn(i128) -> bool| numbers.iter().all(|it| whole(it).is_some_and(holds));
    let dtype = if numbers.iter().all(|it| matches!(it, Node::Bool(_))) && !numbers.is_empty() {
        Dtype::Bool
    } else if all(|whole| i64::try_from(whole).is_ok()) {
        Dtype::Int64
    } else if all(|whole| u64::try_from(whole).is_ok()) {
        Dtype::Uint64
    } else {
        // In `(step, loss)` the step would get a tolerance, and set the scale of the loss's. A bare
        // 0 or 1 among floats is only what `max(0, x)` leaves.
        let is_float = |it: &Node| whole(it).is_none_or(|whole| (-1..=1).contains(&whole));
        let values = numbers.iter().map(|it| float(it).filter(|_| is_float(it)));
        return Tensor::from_f64(shape, values.collect::<Option<_>>()?).ok();
    };
    Tensor::from_bits(dtype, shape, numbers.iter().filter_map(|it| Some(whole(it)? as u64))).ok()
}

fn whole(node: &Node) -> Option<i128> {
    match *node {
        Node::Bool(value) => Some(value.into()),
        Node::Int(value) => Some(value),
        _ => None,
    }
}

/// The value of any number.
fn float(node: &Node) -> Option<f64> {
    if let Node::Float(value) = *node { Some(value) } else { whole(node).map(|it| it as f64) }
}
