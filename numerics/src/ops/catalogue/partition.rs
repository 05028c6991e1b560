//! The components of a graph or of a mask, and whether other labels name the same ones.

use std::collections::HashMap;

use crate::Tensor;
use crate::tensor::index_of;

/// For each node, the least one that it is joined to.
pub(super) fn least_nodes(nodes: usize, edges: impl Iterator<Item = [usize; 2]>) -> Vec<usize> {
    let mut parents = Vec::from_iter(0..nodes);
    for edge in edges {
        let [a, b] = edge.map(|mut node| {
            while parents[node] != node {
                parents[node] = parents[parents[node]];
                node = parents[node];
            }
            node
        });
        parents[a.max(b)] = a.min(b);
    }
    (0..nodes).for_each(|node| parents[node] = parents[parents[node]]);
    parents
}

/// A label is right if it is the one that its component first had, and no other component had it before. With
/// `has_background`, zero must stay zero.
pub(super) fn right_labels(
    [output, reference]: [&Tensor; 2],
    len: usize,
    has_background: bool,
) -> Vec<bool> {
    let of_row = |start: usize| {
        let fixed = || HashMap::<_, _>::from_iter(has_background.then_some((Some(0), Some(0))));
        let (mut labels, mut components) = (fixed(), fixed());
        (start..start + len).map(move |at| {
            let (label, component) = (output.whole(at), reference.whole(at));
            *labels.entry(component).or_insert(label) == label
                && *components.entry(label).or_insert(component) == component
        })
    };
    (0..output.len()).step_by(len).flat_map(of_row).collect()
}

/// The first wrong label, beside an earlier place that it is at odds with.
pub(super) fn label_flaw(
    sides @ [output, reference]: [&Tensor; 2],
    len: usize,
    has_background: bool,
) -> Option<String> {
    let at = right_labels(sides, len, has_background).iter().position(|is_right| !is_right)?;
    let is_alike = |side: &Tensor, other: usize| side.bits(other) == side.bits(at);
    let (place, label) = (|at| index_of(at, output.shape()), output.whole(at)?);
    if has_background && (label == 0 || reference.bits(at) == 0) {
        return Some(format!(
            "has {label} at {:?}, and 0 is the background's label and no other's",
            place(at)
        ));
    }
    let other = (at / len * len..at).find(|&it| is_alike(output, it) != is_alike(reference, it))?;
    let (first, second) = (place(other), place(at));
    Some(match is_alike(output, other) {
        true => format!(
            "gives the label {label} to both {first:?} and {second:?}, which are not connected"
        ),
        false => format!("gives two labels to {first:?} and {second:?}, which are connected"),
    })
}

pub(super) const OTHER_LABELS: [&str; 2] = [
    "give the same components other labels",
    "Either is right. To have the same labels, take the components in the order of their first members.",
];
