//! Graphs as lists of edges, each of two nodes that count from 0.

use congruence_schema::Suite::{self, Normal, Ragged, Special};
use congruence_schema::{Attributes, Value};

use super::super::partition::{OTHER_LABELS, label_flaw, least_nodes, right_labels};
use super::{Definition, INTEGERS, Inputs, held};
use crate::draw::{Fill, Stream, Template};
use crate::ops::row::Row;
use crate::{Attribute, Call};

const GRAPH: Definition = Definition {
    inputs: &["edges[rows..., m, 2]: int32"],
    outputs: &["out[rows..., nodes]: int32"],
    scratch: &["work[rows..., nodes]: int32"],
    attributes: &[Attribute::required("nodes")],
    infer: |inputs, _| Attributes::from([("nodes".to_owned(), past_last(inputs, &[0, 1]))]),
    check: |call| check_nodes(call, ["nodes"; 2]),
    row: Some(|call| Row::last(call, &["edges"], 2)),
    quick: || vec![graphs(Normal, [32, 32, 32]), graphs(Ragged, [29, 35, 27])],
    nightly: || {
        vec![
            graphs(Ragged, [335, 3, 2]),
            graphs(Ragged, [3, 131, 149]),
            graphs(Special, [31, 33, 31]),
        ]
    },
    ..INTEGERS
};

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "connected_components",
        meaning: "For each node of an undirected graph, the least node that it is joined to. Any other labels for the same components are right too.",
        formula: "var work = @nodes
            for m {
                a = work[@rows, edges[@rows, @m, 0]]
                b = work[@rows, edges[@rows, @m, 1]]
                work = where(work == max(a, b), min(a, b), work)
            }
            work",
        look_alikes: &[
            (
                "relabels an edge's own ends, and not their components",
                "work == max(a, b) => (@nodes == edges[@rows, @m, 0] or @nodes == edges[@rows, @m, 1])",
            ),
            (
                "tail: leaves out the last edge",
                "work == max(a, b) => work == max(a, b) and @m + 1 < m",
            ),
        ],
        direct: Some(|call| {
            let [nodes] = call.numbers(["nodes"]);
            held(
                call,
                each_graph(call)
                    .flat_map(|edges| least_nodes(nodes, edges.into_iter()))
                    .map(|it| it as u64),
            )
        }),
        right_answers: Some(|call, output, reference| {
            right_labels([output, reference], call.numbers(["nodes"])[0], false)
        }),
        flaw: Some(|call, output, reference| {
            label_flaw([output, reference], call.numbers(["nodes"])[0], false)
        }),
        ties: Some(OTHER_LABELS),
        ..GRAPH
    },
    Definition {
        name: "topological_levels",
        meaning: "The most edges on a path to each node, where an edge leads from its first node to its second. A node that is on a cycle, or after one, has −1.",
        sizes: &[("rounds", "nodes")],
        formula: "var work = 0
            var is_moving = m > 0
            for rounds { if is_moving {
                is_moving = m < 0
                for m {
                    to = edges[@rows, @m, 1]
                    level = minimum(work[@rows, edges[@rows, @m, 0]] + 1, nodes)
                    if level > work[@rows, to] { work[@rows, to] = level; is_moving = m > 0 }
                }
            } }
            where(work < nodes, work, -1)",
        look_alikes: &[
            (
                "follows the edges backward",
                "@m, 1] => @m, 2 - 2]
                @m, 0] => @m, 1]",
            ),
            ("goes over the edges only once", "if is_moving => if @rounds == 0"),
            ("counts the levels from 1", "nodes, work, -1 => nodes, work + 1, -1"),
            (
                "passes over an edge from a node to itself",
                "if level > => if to != edges[@rows, @m, 0] and level >",
            ),
        ],
        direct: Some(|call| {
            held(call, each_graph(call).flat_map(|edges| levels(call.numbers(["nodes"])[0], edges)))
        }),
        ..GRAPH
    },
];

/// One more than the last node on these sides of the edges.
pub(super) fn past_last(inputs: &Inputs, sides: &[usize]) -> Value {
    let nodes = inputs.get("edges").into_iter().flat_map(|it| it.values()).enumerate();
    let last = nodes.filter(|(at, _)| sides.contains(&(at % 2))).map(|it| it.1).fold(0.0, f64::max);
    (last as u32).saturating_add(1).into()
}

/// `limits` name the counts of the nodes that an edge may start and end at.
pub(super) fn check_nodes(call: &Call, limits: [&str; 2]) -> Result<(), String> {
    let (counts, mut nodes) = (call.numbers(limits), call.wholes("edges").iter().enumerate());
    match nodes.find(|&(at, &node)| node < 0 || node as usize >= counts[at % 2]) {
        Some((at, node)) => Err(format!(
            "edge {} names {node}, and the {} are 0 to {}",
            at / 2,
            limits[at % 2],
            counts[at % 2] - 1
        )),
        None => Ok(()),
    }
}

pub(super) fn each_graph(call: &Call) -> impl Iterator<Item = Vec<[usize; 2]>> {
    let graphs = call.wholes("edges").as_chunks().0.chunks(call.numbers(["m"])[0]);
    graphs.map(|edges| edges.iter().map(|edge| edge.map(|it| it as usize)).collect())
}

/// Kahn's algorithm.
fn levels(nodes: usize, mut edges: Vec<[usize; 2]>) -> impl Iterator<Item = u64> {
    let (mut waiting, mut levels) = (vec![0; nodes], vec![0; nodes]);
    edges.iter().for_each(|&[_, to]| waiting[to] += 1);
    edges.sort_unstable();
    let mut ready = Vec::from_iter((0..nodes).filter(|&node| waiting[node] == 0));
    while let Some(node) = ready.pop() {
        let leaving = edges[edges.partition_point(|it| it[0] < node)..].iter();
        for &[_, to] in leaving.take_while(|it| it[0] == node) {
            (levels[to], waiting[to]) = (levels[to].max(levels[node] + 1), waiting[to] - 1);
            ready.extend((waiting[to] == 0).then_some(to));
        }
    }
    levels.into_iter().zip(waiting).map(|(level, left)| if left == 0 { level } else { u64::MAX })
}

/// Edges that go forward in a shuffled order of the nodes. Special graphs are a chain that is listed from its
/// end, a star, or have cycles, loops and edges twice.
fn edges<const IS_SPECIAL: bool>(stream: &mut Stream, [nodes, m, count]: [usize; 3]) -> Vec<i64> {
    let graph = |number: usize| {
        let mut order = Vec::from_iter(0..nodes as i64);
        (1..nodes).for_each(|at| order.swap(at, stream.below(at + 1)));
        let edge = |at: usize| {
            let [a, b] = [(); 2].map(|()| stream.below(nodes));
            let ends = match number % 4 {
                0 if IS_SPECIAL => [m - 1 - at, m - at].map(|it| it.min(nodes - 1)),
                1 if IS_SPECIAL => [0, b],
                _ if IS_SPECIAL || stream.one_in(4 * m) => [a, b],
                _ => [a.min(b).saturating_sub((a == b).into()), a.max(b)],
            };
            ends.map(|it| order[it])
        };
        Vec::from_iter((0..m).flat_map(edge))
    };
    (0..count / (2 * m)).flat_map(graph).collect()
}

fn graphs(suite: Suite, [rows, nodes, m]: [usize; 3]) -> Template {
    let fill = match suite {
        Special => Fill::Integers(|stream, numbers, count| {
            edges::<true>(stream, [numbers("nodes"), numbers("m"), count])
        }),
        _ => Fill::Integers(|stream, numbers, count| {
            edges::<false>(stream, [numbers("nodes"), numbers("m"), count])
        }),
    };
    Template::new(suite).filled("edges", &[rows, m, 2], fill).attribute("nodes", nodes as u32)
}
