//! The assignment problem on a sparse bipartite graph, by successive shortest paths.

use std::collections::HashMap;

use congruence_schema::Attributes;
use congruence_schema::Suite::{self, Normal, Ragged, Special};
use itertools::Itertools;

use super::super::{first_flaw, right_rows};
use super::graphs::{check_nodes, each_graph, past_last};
use super::{Definition, INTEGERS, held};
use crate::draw::{Fill, Template};
use crate::ops::row::Row;
use crate::{Attribute, Call};

pub(in crate::ops) const OPS: &[Definition] = &[Definition {
    name: "sparse_assignment",
    meaning: "The target of each source, or −1, along edges that each lead from a source to a target. As many as can be have one, no two the same, at the least sum of their costs.",
    inputs: &["edges[rows..., m, 2]: int32", "costs[rows..., m]: int32"],
    outputs: &["out[rows..., sources]: int32"],
    // Each source's edge, and each target's distance, the edge that it was reached by, and whether it is taken.
    scratch: &["work[rows..., fields, places]: int64"],
    attributes: &[Attribute::required("sources"), Attribute::required("targets")],
    sizes: &[("fields", "4"), ("places", "max(sources, targets)"), ("rounds", "sources")],
    requires: &[("sources * (m + targets) <= 1073741824", "the sources times the edges and targets must be at most 2^30")],
    infer: |inputs, _| Attributes::from([("sources", 0), ("targets", 1)].map(|(name, side)| (name.to_owned(), past_last(inputs, &[side])))),
    check: |call| check_nodes(call, ["sources", "targets"]),
    formula: "far = int64(0x4000000000000000)
        var work = -1
        for sources {
            work[@rows, 1, @places] = far
            var is_moving = m > 0
            for rounds { if is_moving {
                is_moving = m < 0
                for m {
                    target = edges[@rows, @m, 1]
                    own = int32(work[@rows, 0, edges[@rows, @m, 0]])
                    behind = work[@rows, 1, edges[@rows, own, 1]]
                    reach = where(own < 0, 0, behind - costs[@rows, own]) + costs
                    if (own < 0 or behind < far) and reach < work[@rows, 1, target] {
                        work[@rows, 1, target] = reach
                        work[@rows, 2, target] = @m
                        is_moving = m > 0
                    }
                }
            } }
            var end = -1
            var nearest = far
            for targets {
                distance = work[@rows, 1, @targets]
                if work[@rows, 3, @targets] < 0 and distance < nearest { nearest = distance; end = @targets }
            }
            work[@rows, 3, end] = 1
            for rounds { if end >= 0 {
                edge = int32(work[@rows, 2, end])
                before = int32(work[@rows, 0, edges[@rows, edge, 0]])
                work[@rows, 0, edges[@rows, edge, 0]] = edge
                end = where(before < 0, -1, edges[@rows, before, 1])
            } }
        }
        chosen = int32(work[@rows, 0, @sources])
        where(chosen < 0, -1, edges[@rows, chosen, 1])",
    look_alikes: &[
        ("is greedy: it takes the cheapest edge that is free, and never moves one", "(own < 0 or behind < far) => own < 0"),
        ("takes the greatest sum", "- costs[@rows, own]) + costs => + costs[@rows, own]) - costs"),
        ("takes an edge that costs zero to be missing", "and reach < => and costs != 0 and reach <"),
    ],
    direct: Some(|call| held(call, problems(call).flat_map(|(edges, costs)| assigned(call, &edges, costs)))),
    right_answers: Some(|call, output, reference| right_rows([output, reference], call.numbers(["sources"])[0], &flaw(call))),
    flaw: Some(|call, output, reference| first_flaw([output, reference], call.numbers(["sources"])[0], &flaw(call))),
    ties: Some(["have other assignments of the same size and cost", "Either is right. Only costs that make the best one unique give the same targets."]),
    row: Some(|call| Row::last(call, &["edges"], 2).and(Row::last(call, &["costs"], 1))),
    quick: || vec![gated(Normal, [128, 8, 8, 32]), gated(Ragged, [113, 9, 11, 23])],
    nightly: || vec![gated(Ragged, [335, 3, 2, 3]), gated(Ragged, [3, 17, 15, 67]), gated(Special, [143, 7, 7, 21])],
    ..INTEGERS
}];

fn problems(call: &Call) -> impl Iterator<Item = (Vec<[usize; 2]>, &[i32])> {
    each_graph(call).zip(call.wholes("costs").chunks(call.numbers(["m"])[0]))
}

/// The formula's own steps, so that it takes the same one of equal assignments.
fn assigned(call: &Call, edges: &[[usize; 2]], costs: &[i32]) -> Vec<u64> {
    let [sources, targets] = call.numbers(["sources", "targets"]);
    let (mut chosen, mut is_taken) = (vec![None::<usize>; sources], vec![false; targets]);
    loop {
        // Each target's distance, and the edge that it was reached by.
        let (mut paths, mut is_moving) = (vec![None::<(i64, usize)>; targets], true);
        while std::mem::take(&mut is_moving) {
            for (edge, &[source, target]) in edges.iter().enumerate() {
                let behind = |own: usize| Some(paths[edges[own][1]]?.0 - i64::from(costs[own]));
                let reach =
                    chosen[source].map_or(Some(0), behind).map(|it| it + i64::from(costs[edge]));
                if let Some(reach) =
                    reach.filter(|&it| paths[target].is_none_or(|path| it < path.0))
                {
                    (paths[target], is_moving) = (Some((reach, edge)), true);
                }
            }
        }
        let free =
            (0..targets).filter(|&it| !is_taken[it]).filter_map(|it| Some((paths[it]?.0, it)));
        let Some((_, end)) = free.min() else { break };
        is_taken[end] = true;
        let mut path = paths[end];
        while let Some((_, edge)) = path {
            path = chosen[edges[edge][0]].replace(edge).and_then(|before| paths[edges[before][1]]);
        }
    }
    chosen.into_iter().map(|edge| edge.map_or(u64::MAX, |it| edges[it][1] as u64)).collect()
}

/// An assignment is right if it has the reference's size and cost.
fn flaw(call: &Call) -> impl Fn(usize, [&[i128]; 2]) -> Option<String> {
    let all = Vec::from_iter(problems(call));
    move |row, both| {
        let (edges, costs) = &all[row];
        let cheapest: HashMap<_, i32> =
            edges.iter().copied().zip(costs.iter().copied()).into_grouping_map().min();
        let [ours, due] = both.map(|targets| {
            let pairs = targets.iter().copied().enumerate().filter(|it| it.1 != -1);
            if let Some(target) = pairs.clone().map(|it| it.1).duplicates().next() {
                return Err(format!("gives target {target} to two sources"));
            }
            let cost = |(source, target): (usize, i128)| {
                let cost =
                    usize::try_from(target).ok().and_then(|target| cheapest.get(&[source, target]));
                cost.map(|&it| i64::from(it)).ok_or_else(|| {
                    format!("gives source {source} the target {target}, which no edge leads to")
                })
            };
            Ok((pairs.clone().count(), pairs.map(cost).sum::<Result<i64, _>>()?))
        });
        match (ours, due.ok()?) {
            (Ok(ours), due) if ours == due => None,
            (Ok((size, cost)), (most, least)) => Some(format!(
                "assigns {size} sources at a cost of {cost}, where {most} can be at {least}"
            )),
            (Err(flaw), _) => Some(flaw),
        }
    }
}

/// Special costs are few, so that many assignments tie, and so large that their sums need 64 bits.
fn gated(suite: Suite, [rows, sources, targets, m]: [usize; 4]) -> Template {
    let edges = Fill::Integers(|stream, numbers, count| {
        (0..count).map(|at| stream.below(numbers(["sources", "targets"][at % 2])) as i64).collect()
    });
    let costs = match suite {
        Special => {
            Fill::Each(|stream, _| stream.pick(&[0, 0, 1, 1, -1, i32::MAX, i32::MIN]).into())
        }
        _ => Fill::Uniform(0.0, 100.0),
    };
    let case = Template::new(suite).filled("edges", &[rows, m, 2], edges).filled(
        "costs",
        &[rows, m],
        costs,
    );
    case.attributes(&[("sources", sources as u32), ("targets", targets as u32)])
}
